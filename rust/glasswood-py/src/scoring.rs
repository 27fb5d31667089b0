//! Predictions and explanations of either family.

use std::sync::Arc;

use glasswood::{Axis, Error, ExplainOptions, Output, PredictOptions, Stages, Table};
use numpy::{
    PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::errors::raise;
use crate::model::{Model, ModelLoan, each_family};
use crate::sparse::Compressed;
use crate::table::{Lent, Loan, Matrix, PyBaseMargin, PyTable};
use crate::{gateway, objects, pandas};

/// Roughly in nanoseconds. Shorter calls cost less than handing over the GIL.
const MIN_DETACHED_WORK: usize = 10_000;
/// Shorter calls are over before Ctrl-C could be missed.
const MIN_INTERRUPTIBLE_WORK: usize = 10_000_000;

/// Runs `call` on this thread, without the GIL if that pays.
fn run_here<T: Send>(
    py: Python,
    work: usize,
    call: impl FnOnce() -> glasswood::Result<T> + Send,
) -> PyResult<T> {
    if work < MIN_DETACHED_WORK { call() } else { py.detach(call) }.map_err(raise)
}

/// The shortest way to the predictions, flat if there is one per row, from a matrix, a pandas
/// frame, or rows of plain Python values whose columns have these `names`. Returns `None` for anything else,
/// and for rows that do not suit the model: the long way converts them or says what is wrong.
#[pyfunction]
#[pyo3(signature = (scored, rows, output, threads, names=None))]
pub fn predict_directly<'py>(
    scored: &Bound<'py, PyAny>,
    rows: &Bound<'py, PyAny>,
    output: &str,
    threads: usize,
    names: Option<&Bound<'py, PyAny>>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (py, loan, output) = (rows.py(), ModelLoan::new(scored)?, output.parse().map_err(raise)?);
    let model = loan.lend()?;
    // A subclass, such as a masked array, may mean more than its values.
    let matrix =
        rows.is_exact_instance_of::<PyUntypedArray>().then(|| Matrix::borrow(rows)).flatten();
    let kind = matrix.is_none().then(|| rows.get_type().name()).transpose()?;
    let is_a = |name| kind.as_ref().is_some_and(|kind| kind == name);
    let sparse =
        (is_a("csr_matrix") || is_a("csr_array")).then(|| Compressed::of_few_rows(rows)).flatten();
    let owned = match &matrix {
        Some(_) if names.is_none() => None,
        _ if sparse.is_some() => None,
        // Which values a marker matches depends on their column's type, which a copy loses.
        _ if model.schema().missing().is_some() => return Ok(None),
        _ if is_a("DataFrame") => pandas::table(rows, model.schema()),
        _ => objects::table(rows, names, model.schema())?,
    };
    let viewed = matrix.as_ref().filter(|_| names.is_none()).and_then(Matrix::view);
    let viewed = viewed.or_else(|| sparse.as_ref()?.view().ok());
    let Some(table) = owned.as_ref().or(viewed.as_ref()) else { return Ok(None) };
    let (count, work) = (table.rows(), model.work([table.rows(), table.columns()]));
    let predict = move |model: &Model, table: &Table, options: &PredictOptions| match each_family!(model, model => model.predict_with(table, output, options))
    {
        Err(Error::Schema(_) | Error::Data(_)) => Ok(None),
        values => values.map(Some),
    };
    let values = if work < MIN_INTERRUPTIBLE_WORK {
        run_here(py, work, || {
            predict(&model, table, &PredictOptions { threads, ..PredictOptions::default() })
        })?
    } else if let Some(table) = owned {
        let table = Py::new(py, PyTable::from(table))?;
        PyRequest::new(scored.clone().unbind(), table, None, py.None(), threads)
            .run(py, 1, predict)?
    } else {
        None
    };
    let Some(values) = values else { return Ok(None) };
    // Copying a few values is quicker than making NumPy the owner of a vector.
    let values = if values.len() < 1024 {
        PyArray1::from_slice(py, &values)
    } else {
        PyArray1::from_vec(py, values)
    };
    Ok(Some(match model.values_per_row(output) {
        1 => values.into_any(),
        per_row => values.reshape([count, per_row])?.into_any(),
    }))
}

/// A model, some rows, and how to score them.
struct Task {
    model: Py<PyAny>,
    table: Py<PyTable>,
    rounds: Option<(usize, usize)>,
    base_margin: Py<PyAny>,
    threads: usize,
}

#[pyclass(name = "Request", module = "glasswood._core")]
pub struct PyRequest {
    task: Arc<Task>,
    stages: Stages,
}

impl PyRequest {
    /// Runs `call`, which does `effort` predictions' worth of work, in the cheapest way that suits.
    fn run<T: Send + 'static>(
        &self,
        py: Python,
        effort: usize,
        call: impl FnOnce(&Model, &Table, &PredictOptions) -> glasswood::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.run_against(py, effort, None, |model, table, _, options| call(model, table, options))
    }

    /// The same with any background.
    fn run_against<T: Send + 'static>(
        &self,
        py: Python,
        effort: usize,
        background: Option<Py<PyTable>>,
        call: impl FnOnce(&Model, &Table, Option<&Table>, &PredictOptions) -> glasswood::Result<T>
        + Send
        + 'static,
    ) -> PyResult<T> {
        let task = self.task.clone();
        let work =
            self.with_model(py, |model| model.work(task.table.get().shape))?.saturating_mul(effort);
        let lend_and_call = move |py: Python, interrupt| {
            let (model, loan) = (ModelLoan::new(task.model.bind(py))?, task.table.get().loan(py)?);
            let other_loan = background.as_ref().map(|table| table.get().loan(py)).transpose()?;
            let (model, table) = (model.lend()?, loan.lend()?);
            let other = other_loan.as_ref().map(Loan::lend).transpose()?;
            let base_margin = task.base_margin.extract::<Option<PyBaseMargin>>(py)?;
            let options = PredictOptions {
                rounds: task.rounds.map(|(start, end)| start..end),
                base_margin: base_margin.as_ref().map(PyBaseMargin::lend).transpose()?,
                threads: task.threads,
                interrupt,
                ..PredictOptions::default()
            };
            run_here(py, work, || {
                call(&model, table.table(), other.as_ref().map(Lent::table), &options)
            })
        };
        if work < MIN_INTERRUPTIBLE_WORK {
            return lend_and_call(py, None);
        }
        gateway::run(
            py,
            |_| Ok(()),
            |caller| Python::attach(|py| lend_and_call(py, Some(caller.interrupt))),
        )
    }

    fn with_model<T>(&self, py: Python, read: impl FnOnce(&Model) -> T) -> PyResult<T> {
        Ok(read(&ModelLoan::new(self.task.model.bind(py))?.lend()?))
    }

    fn as_rows<'py>(
        &self,
        py: Python<'py>,
        values: Vec<f64>,
        output: Output,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let per_row = self.with_model(py, |model| model.values_per_row(output))?;
        let rows = values.len() / per_row;
        PyArray1::from_vec(py, values).reshape([rows, per_row])
    }
}

type Flat<'py> = Bound<'py, PyArray1<f64>>;

#[pymethods]
impl PyRequest {
    #[new]
    fn new(
        model: Py<PyAny>,
        table: Py<PyTable>,
        rounds: Option<(usize, usize)>,
        base_margin: Py<PyAny>,
        threads: usize,
    ) -> Self {
        PyRequest {
            task: Task { model, table, rounds, base_margin, threads }.into(),
            stages: Stages::default(),
        }
    }

    fn predict<'py>(&self, py: Python<'py>, output: &str) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let output = output.parse().map_err(raise)?;
        let values =
            self.run(py, 1, move |model, table, options| each_family!(model, model => model.predict_with(table, output, options)))?;
        self.as_rows(py, values, output)
    }

    fn next_stage<'py>(
        &mut self,
        py: Python<'py>,
        output: &str,
    ) -> PyResult<Option<Bound<'py, PyArray2<f64>>>> {
        let (output, mut stages) =
            (output.parse().map_err(raise)?, std::mem::take(&mut self.stages));
        let values;
        (values, self.stages) = self.run(py, 1, move |model, table, options| {
            Ok((stages.next(model.forest()?, table, output, options)?, stages))
        })?;
        values.map(|values| self.as_rows(py, values, output)).transpose()
    }

    fn leaves<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<u32>>> {
        let (leaves, shape) = self.run(py, 5, |model, table, options| {
            let model = model.forest()?;
            let shape = [table.rows(), model.trees_in(options.rounds.clone())?.len()];
            Ok((model.predict_leaves(table, options)?, shape))
        })?;
        PyArray1::from_vec(py, leaves).reshape(shape)
    }

    /// Contributions and interaction values, flat.
    fn explain<'py>(
        &self,
        py: Python<'py>,
        background: Option<Py<PyTable>>,
        interactions: bool,
    ) -> PyResult<(Flat<'py>, Option<Flat<'py>>)> {
        let rows = background.as_ref().map_or(1, |table| table.get().shape[0]);
        let effort = self.with_model(py, |model| model.effort_to_explain())? * rows;
        let why =
            self.run_against(py, effort, background, move |model, table, background, options| {
                let what = ExplainOptions { background, interactions };
                each_family!(model, model => model.explain_with(table, what, options))
            })?;
        Ok((
            PyArray1::from_vec(py, why.contributions),
            why.interactions.map(|all| PyArray1::from_vec(py, all)),
        ))
    }

    fn eval_terms<'py>(&self, py: Python<'py>) -> PyResult<Flat<'py>> {
        let scores =
            self.run(py, 5, |model, table, options| model.ebm()?.eval_terms(table, options))?;
        Ok(PyArray1::from_vec(py, scores))
    }

    fn uncertainty<'py>(&self, py: Python<'py>) -> PyResult<Flat<'py>> {
        let pairs = self.run(py, 20, |model, table, options| {
            model.ebm()?.predict_with_uncertainty(table, options)
        })?;
        Ok(PyArray1::from_vec(py, pairs))
    }

    fn axis(&self, py: Python, feature: usize, points: usize) -> PyResult<Vec<f64>> {
        Ok(self
            .run(py, 1, move |model, table, _| model.schema().axis(table, feature, points))?
            .values)
    }

    fn partial_dependence<'py>(
        &self,
        py: Python<'py>,
        axes: Vec<(usize, Vec<f64>)>,
        output: &str,
    ) -> PyResult<Flat<'py>> {
        let output = output.parse().map_err(raise)?;
        let points = axes.iter().fold(1usize, |points, axis| points.saturating_mul(axis.1.len()));
        let axes: Vec<Axis> =
            axes.into_iter().map(|(feature, values)| Axis { feature, values }).collect();
        let means = self.run(py, points, move |model, table, options| {
            each_family!(model, model => model.partial_dependence(table, &axes, output, options))
        })?;
        Ok(PyArray1::from_vec(py, means))
    }
}

/// The chances of two classes from those of the second. NumPy would take longer than scoring a row.
#[pyfunction]
pub fn with_complements<'py>(
    chances: PyReadonlyArray1<'py, f64>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let mut both = Vec::new();
    both.try_reserve_exact(chances.len())
        .map_err(|error| PyMemoryError::new_err(error.to_string()))?;
    both.extend(chances.as_array().iter().map(|&chance| [1.0 - chance, chance]));
    PyArray1::from_vec(chances.py(), both.into_flattened()).reshape([chances.len(), 2])
}

/// For each row of a contiguous matrix, the positions of its values of largest magnitude.
#[pyfunction]
pub fn strongest<'py>(
    values: PyReadonlyArray2<'py, f64>,
    count: usize,
) -> PyResult<Bound<'py, PyArray2<usize>>> {
    let (py, [rows, width], all) =
        (values.py(), [values.shape()[0], values.shape()[1]], values.as_slice()?);
    let positions = py.detach(|| {
        all.chunks(width.max(1)).flat_map(|row| glasswood::strongest(row, count)).collect()
    });
    PyArray1::from_vec(py, positions).reshape([rows, count.min(width)])
}
