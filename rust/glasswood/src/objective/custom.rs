//! Losses that the caller differentiates.

use crate::data::Dataset;
use crate::error::{Error, Result};
use crate::memory::zeros;
use crate::sum::Pair;

/// A loss of your own. `Params::objective` still chooses the transform of the predictions and the
/// default metric.
///
/// ```
/// use glasswood::*;
///
/// /// The squared error, with too low a prediction costing nine times as much.
/// struct Lopsided;
///
/// impl CustomObjective for Lopsided {
///     fn derivatives(&self, margins: &[f64], data: &Dataset, out: &mut [[f64; 2]]) -> Result<()> {
///         for ((out, margin), label) in out.iter_mut().zip(margins).zip(data.labels()) {
///             let cost = if margin < label { 9.0 } else { 1.0 };
///             *out = [cost * (margin - label), cost];
///         }
///         Ok(())
///     }
/// }
///
/// let table = Table::row_major(&[0.0, 0.0], 1)?;
/// let trainer = Trainer::new(Params::default().n_estimators(99)).custom_objective(&Lopsided);
/// let model = trainer.fit(&Dataset::new(&table, &[0.0, 10.0])?)?.model;
/// assert!((model.predict(&table)?[0] - 9.0).abs() < 1e-5);
/// # Ok::<(), Error>(())
/// ```
pub trait CustomObjective: Sync {
    /// Writes the gradient and the hessian at each of `margins`, which hold each row's outputs in
    /// turn. Weights are yours to apply. A negative hessian counts as zero.
    fn derivatives(&self, margins: &[f64], data: &Dataset, out: &mut [[f64; 2]]) -> Result<()>;
}

/// The checked derivatives, output after output.
pub(crate) fn custom_derivatives(
    objective: &dyn CustomObjective,
    margins: &[f64],
    data: &Dataset,
) -> Result<Vec<Pair>> {
    let (rows, outputs) = (data.rows(), margins.len() / data.rows());
    let (mut given, mut pairs) = (zeros(rows, outputs)?, zeros::<Pair>(rows, outputs)?);
    objective.derivatives(margins, data, &mut given)?;
    for (row, given) in
        given.chunks_exact(outputs).enumerate().filter(|(row, _)| data.weight(*row) > 0.0)
    {
        for (output, &[gradient, hessian]) in given.iter().enumerate() {
            if !(gradient.is_finite() && hessian.is_finite()) {
                return Err(Error::Data(format!(
                    "the custom objective gave row {row} the gradient {gradient} and the hessian \
                     {hessian}; both must be finite"
                )));
            }
            pairs[output * rows + row] = Pair { gradient, hessian: hessian.max(0.0) };
        }
    }
    Ok(pairs)
}
