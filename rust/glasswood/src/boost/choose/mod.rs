//! Parameters chosen from the data. `docs/defaults.md` gives the rules and their reasons.

mod holdout;
mod rules;
mod search;
mod shape;

use super::{Params, Setup};
use crate::callback::Flow;
use crate::data::Dataset;
use crate::error::{Error, Result, suggestion};
use crate::parallel::{Interrupt, with_threads};
use holdout::Division;
use rules::Rules;
use search::Search;
use shape::Shape;

type Watcher<'a> = Box<dyn FnMut(usize) -> Flow + Send + 'a>;

/// What a [`Chooser`] settles on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// For a [`Trainer`](crate::Trainer) on the same data.
    pub params: Params,
    /// The quick fits that were compared; none without a search.
    pub trials: Vec<Trial>,
}

/// A quick fit on part of the rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// With its best number of rounds.
    pub params: Params,
    /// The objective's own metric on the other rows, negated if larger is better. With several
    /// targets, the mean share of each one's loss that is left.
    pub loss: f64,
}

/// Chooses the parameters that you leave open: the rounds and the size of the trees by trials on
/// held-out rows, and the rest from the shape of the data.
///
/// ```
/// use glasswood::{Chooser, Dataset, Params, Table, Trainer};
///
/// let x = Vec::from_iter((0..200).map(|row| f64::from(row) / 30.0));
/// let y = Vec::from_iter(x.iter().map(|x| x.sin()));
/// let table = Table::row_major(&x, 1)?;
/// let data = Dataset::new(&table, &y)?;
///
/// let params = Chooser::new(Params::default().reg_lambda(2.0)).choose(&data)?.params;
/// assert!(params.reg_lambda == 2.0 && params.n_estimators > 10);
/// let model = Trainer::new(params).fit(&data)?.model;
/// assert!((model.predict(&table)?[50] - y[50]).abs() < 0.02);
/// # Ok::<(), glasswood::Error>(())
/// ```
pub struct Chooser<'a> {
    params: Params,
    kept: Vec<String>,
    stops_early: bool,
    watcher: Watcher<'a>,
    setup: Setup<'a>,
}

impl<'a> Chooser<'a> {
    /// Those of `params` that differ from their defaults are kept.
    pub fn new(params: Params) -> Self {
        Chooser {
            kept: params.differences(&Params::default()).map(str::to_owned).collect(),
            params,
            stops_early: false,
            watcher: Box::new(|_| Flow::Continue),
            setup: Setup::default(),
        }
    }

    /// Also keeps these parameters, although they are at their defaults. Keeping `n_estimators`
    /// turns the trials off.
    pub fn keep(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.kept.extend(names.into_iter().map(Into::into));
        self
    }

    /// For a fit that will stop early on an evaluation set: no trials, and rounds to spare.
    pub fn for_early_stopping(self) -> Self {
        Chooser { stops_early: true, ..self }
    }

    /// Calls this every few rounds of the trials, with their number so far. If it stops them, the
    /// choice rests on what is known by then.
    pub fn watch(self, watcher: impl FnMut(usize) -> Flow + Send + 'a) -> Self {
        Chooser { watcher: Box::new(watcher), ..self }
    }

    /// Lets another thread stop the choice.
    pub fn interrupt(mut self, interrupt: Interrupt) -> Self {
        self.setup.runtime.interrupt = interrupt;
        self
    }

    /// The choice is the same on any number of threads and any instruction set.
    pub fn choose(self, data: &Dataset) -> Result<Choice> {
        let Chooser { params, kept, stops_early, watcher, setup } = self;
        let first_name = |given: &String| {
            let names = Params::NAMES.iter().find(|names| names.contains(&given.as_str()));
            let hint = || suggestion(given, Params::NAMES.concat());
            let unknown = || Error::Parameter(format!("unknown parameter {given:?}{}", hint()));
            names.map(|names| names[0]).ok_or_else(unknown)
        };
        let kept = kept.iter().map(first_name).collect::<Result<Vec<_>>>()?;
        data.peers().refuse("the choice of parameters")?;
        with_threads(params.threads()?, || {
            let shape = Shape::of(data, &params, &setup)?;
            let rules = Rules { given: &params, kept: &kept, shape: &shape };
            if stops_early || kept.contains(&"n_estimators") {
                return Ok(Choice {
                    params: rules.without_trials(stops_early),
                    trials: Vec::new(),
                });
            }
            let division = Division::new(data, &shape.keys, &params);
            let mut search = Search::new((data, &division), &params, &setup, watcher)?;
            let mut trials = Vec::new();
            while let Some(params) = rules.next_trial(&trials).filter(|_| !search.is_stopped) {
                let Some(trial) = search.run(&params)? else { break };
                trials.push(trial);
            }
            let params = match trials.iter().min_by(|a, b| a.loss.total_cmp(&b.loss)) {
                Some(best) => rules.after(best, division.count),
                None => rules.without_trials(false),
            };
            Ok(Choice { params, trials })
        })
    }
}
