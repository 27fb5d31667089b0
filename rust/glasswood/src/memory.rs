//! Allocations whose size the caller's data decides.

use bytemuck::Zeroable;

use crate::error::{Error, Result};

/// Zeros for every row, or an error that gives the size where `vec!` would abort.
pub(crate) fn zeros<T: Zeroable>(rows: usize, per_row: usize) -> Result<Vec<T>> {
    let mut values = bytemuck::try_zeroed_vec(rows.saturating_mul(per_row)).map_err(|()| {
        let gigabytes = rows as f64 * per_row as f64 * size_of::<T>() as f64 * 1e-9;
        Error::TooLarge(format!(
            "{rows} rows of {per_row} values need {gigabytes:.1} GB, which is not available"
        ))
    })?;
    prefer_huge_pages(&mut values);
    Ok(values)
}

/// Scattered rows of a large array otherwise miss the address cache as well as the data cache,
/// which costs about a tenth of a large fit.
pub(crate) fn prefer_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = values.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let length = size_of_val(values).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies within `values`, and this advice changes none of its contents.
        unsafe {
            libc::madvise(
                values.as_mut_ptr().byte_add(skipped).cast(),
                length,
                libc::MADV_HUGEPAGE,
            );
        }
    }
}
