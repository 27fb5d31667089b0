//! The closest monotone sequence, by pooling adjacent violators.

/// The non-decreasing sequence with the least weighted squared distance from `values`. It has their
/// weighted mean. The weights must be positive.
pub(super) fn rising(values: &[f64], weights: &[f64]) -> Vec<f64> {
    let mut pools: Vec<(f64, f64, usize)> = Vec::new();
    for (&value, &weight) in values.iter().zip(weights) {
        let (mut mean, mut total, mut length) = (value, weight, 1);
        while let Some((before, weight, count)) = pools.pop_if(|before| before.0 > mean) {
            total += weight;
            mean += (before - mean) * (weight / total);
            length += count;
        }
        pools.push((mean, total, length));
    }
    pools.into_iter().flat_map(|(mean, _, length)| std::iter::repeat_n(mean, length)).collect()
}
