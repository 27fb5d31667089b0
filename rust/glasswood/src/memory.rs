//! Allocations whose size the caller's data decides.

use std::fmt::Arguments;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Zeroable;
use sysinfo::System;

use crate::error::{Error, Result};

/// Asking the system takes a tenth of a millisecond, which smaller requests would notice.
const MIN_CHECKED_BYTES: f64 = (128 << 20) as f64;

/// Zeros for every row, or an error that gives the size where `vec!` would abort.
pub(crate) fn zeros<T: Zeroable>(rows: usize, per_row: usize) -> Result<Vec<T>> {
    let bytes = rows as f64 * per_row as f64 * size_of::<T>() as f64;
    let what = format_args!("{rows} rows of {per_row} values");
    check_room(bytes, what)?;
    let mut values = bytemuck::try_zeroed_vec(rows * per_row).map_err(|()| no_room(bytes, what))?;
    prefer_huge_pages(&mut values);
    Ok(values)
}

/// Refuses what does not fit. An allocation alone would not tell: Linux grants more than it has,
/// and ends the process once the pages are used.
pub(crate) fn check_room(bytes: f64, what: Arguments) -> Result<()> {
    let is_granted =
        || std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(bytes as usize).is_ok();
    let fits = bytes < MIN_CHECKED_BYTES || (bytes <= available_bytes() as f64 && is_granted());
    if fits { Ok(()) } else { Err(no_room(bytes, what)) }
}

/// Memory that is taken piece by piece, and that later steps need as much of again.
#[derive(Default)]
pub(crate) struct Growth(AtomicUsize);

impl Growth {
    pub fn add(&self, bytes: usize, what: &str) -> Result<()> {
        let (before, step) =
            (self.0.fetch_add(bytes, Ordering::Relaxed), MIN_CHECKED_BYTES as usize);
        if (before + bytes) / step == before / step {
            return Ok(());
        }
        check_room((before + bytes + step) as f64, format_args!("{what}"))
    }
}

fn no_room(bytes: f64, what: Arguments) -> Error {
    Error::TooLarge(format!("{what} would take {:.1} GB, which is not available", bytes * 1e-9))
}

/// Within the limit of the process's container, if it has one.
fn available_bytes() -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory();
    if system.total_memory() == 0 {
        return u64::MAX;
    }
    // Unlike Linux, other systems add swap space as they need it.
    if !cfg!(target_os = "linux") {
        return system.total_memory() + system.total_swap();
    }
    let allowed =
        system.cgroup_limits().map_or(u64::MAX, |own| own.total_memory.saturating_sub(own.rss));
    system.available_memory().min(allowed) + system.free_swap()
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
