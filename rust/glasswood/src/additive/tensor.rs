//! Tables with an axis for each feature, flat with the last axis varying fastest.

/// For each cell of `shape`, its position in the table that has only the axes in the bits of `kept`.
pub(crate) fn projection(shape: &[usize], kept: usize) -> Vec<usize> {
    let mut positions = vec![0];
    for (axis, &length) in shape.iter().enumerate() {
        let is_kept = kept >> axis & 1 == 1;
        let along = |outer: usize| {
            (0..length).map(move |at| if is_kept { outer * length + at } else { outer })
        };
        positions = positions.into_iter().flat_map(along).collect();
    }
    positions
}

/// The sum of the weights in each bin of one axis.
pub(super) fn marginal(weights: &[f64], shape: &[usize], axis: usize) -> Vec<f64> {
    let (mut sums, inner) = (vec![0.0; shape[axis]], shape[axis + 1..].iter().product());
    for (run, bin) in weights.chunks(inner).zip((0..shape[axis]).cycle()) {
        sums[bin] += run.iter().sum::<f64>();
    }
    sums
}

/// For each cell, whether it lies in a bin for missing or unknown values that has no weight.
pub(crate) fn has_weightless_end(weights: &[f64], shape: &[usize]) -> Vec<bool> {
    let mut flags = vec![false; weights.len()];
    for (axis, &length) in shape.iter().enumerate() {
        let (sums, inner) = (marginal(weights, shape, axis), shape[axis + 1..].iter().product());
        for (run, bin) in flags.chunks_mut(inner).zip((0..length).cycle()) {
            if (bin == 0 || bin == length - 1) && sums[bin] == 0.0 {
                run.fill(true);
            }
        }
    }
    flags
}

/// The weighted mean of each output. Cells without weight play no part, even if they hold NaN.
pub(super) fn means(table: &[f64], weights: &[f64]) -> Vec<f64> {
    let (outputs, total) = (table.len() / weights.len(), weights.iter().sum::<f64>());
    let mut means = vec![0.0; outputs];
    for (scores, weight) in table.chunks_exact(outputs).zip(weights).filter(|cell| *cell.1 > 0.0) {
        means.iter_mut().zip(scores).for_each(|(mean, score)| *mean += score * (weight / total));
    }
    means
}

/// The table whose bin `at` along `axis` is `factor(at)` times the old bin `sources[at]`.
pub(super) fn gather(
    table: &[f64],
    shape: &[usize],
    axis: usize,
    sources: &[u32],
    factor: impl Fn(usize) -> f64,
) -> Vec<f64> {
    let inner = table.len() / shape[..=axis].iter().product::<usize>();
    let mut gathered = Vec::with_capacity(table.len() / shape[axis] * sources.len());
    for slab in table.chunks((shape[axis] * inner).max(1)) {
        for (at, &source) in sources.iter().enumerate() {
            gathered.extend(
                slab[source as usize * inner..][..inner].iter().map(|value| value * factor(at)),
            );
        }
    }
    gathered
}
