//! The workers of one fit, and how they agree.
//!
//! All run the same code on their own rows, and meet wherever it needs all rows. What they merge there
//! is exact, so each goes on with the numbers that one machine would have.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result, ensure};
use crate::math::max;
use crate::parallel::lock;

/// One worker's line to the others. Messages from one worker to another must arrive in order.
///
/// If a worker's fit fails, the others' calls must fail too, or they would wait for it for ever.
pub trait Cluster: Send + Sync {
    /// This worker's number, from 0.
    fn rank(&self) -> usize;

    /// The number of workers.
    fn size(&self) -> usize;

    /// Must not wait for the other worker to receive it.
    fn send(&self, to: usize, message: &[u8]) -> Result<()>;

    /// Waits for the next message from a worker.
    fn receive(&self, from: usize) -> Result<Vec<u8>>;
}

struct Line {
    cluster: Arc<dyn Cluster>,
    has_failed: AtomicBool,
    failure: Mutex<Option<Error>>,
}

/// Once a meeting has failed, all give back what they were given, until [`Self::check`] ends the fit.
#[derive(Clone, Default)]
pub(crate) struct Peers(Option<Arc<Line>>);

pub(crate) static ALONE: Peers = Peers(None);

impl Peers {
    pub fn new(cluster: Arc<dyn Cluster>) -> Result<Self> {
        let (rank, size) = (cluster.rank(), cluster.size());
        ensure!(rank < size, Parameter, "there is no worker {rank}, only {size} workers");
        Ok(Peers(Some(Arc::new(Line { cluster, has_failed: false.into(), failure: None.into() }))))
    }

    #[inline(always)]
    pub fn are_there(&self) -> bool {
        self.0.is_some()
    }

    /// This worker's even share of so many things.
    pub fn share_of(&self, count: usize) -> std::ops::Range<usize> {
        let (rank, size) =
            self.0.as_ref().map_or((0, 1), |line| (line.cluster.rank(), line.cluster.size()));
        count * rank / size..count * (rank + 1) / size
    }

    /// For Rayon's `with_min_len`: work that meets the others must keep its order.
    pub fn min_task_length(&self) -> usize {
        if self.are_there() { usize::MAX } else { 1 }
    }

    pub fn refuse(&self, what: impl std::fmt::Display) -> Result<()> {
        ensure!(!self.are_there(), Parameter, "{what} is not supported on rows that workers share");
        Ok(())
    }

    #[inline(always)]
    pub fn have_failed(&self) -> bool {
        self.0.as_ref().is_some_and(|line| line.has_failed.load(Ordering::Relaxed))
    }

    pub fn check(&self) -> Result<()> {
        if self.have_failed() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The result of some work, unless a meeting failed on the way.
    pub fn vouch<T>(&self, result: Result<T>) -> Result<T> {
        let failure = self.0.as_ref().and_then(|line| lock(&line.failure).take());
        failure.map_or(result, Err).and_then(|value| self.check().map(|()| value))
    }

    /// Replaces `own` by that of all workers, which `append` joins in the order of their ranks. Pairs
    /// of workers swap what they have, and so double it at each step.
    fn merge<T: Pod>(&self, own: &mut Vec<T>, append: impl Fn(&mut Vec<T>, &[T]) -> Result<()>) {
        let Some(line) = self.0.as_ref().filter(|_| !self.have_failed()) else { return };
        let (cluster, rank, size) = (&line.cluster, line.cluster.rank(), line.cluster.size());
        let receive =
            |from| cluster.receive(from).map(|bytes| bytemuck::pod_collect_to_vec::<u8, T>(&bytes));
        let mut meet = || {
            // The first workers form pairs that act as one, until a power of two is left.
            let paired = size - (1 << size.ilog2());
            let is_paired = rank < 2 * paired;
            if is_paired && rank % 2 == 1 {
                cluster.send(rank - 1, bytemuck::cast_slice(own))?;
                return receive(rank - 1).map(|all| *own = all);
            }
            if is_paired {
                append(own, &receive(rank + 1)?)?;
            }
            let place = if is_paired { rank / 2 } else { rank - paired };
            for other in (0..size.ilog2()).map(|step| place ^ (1 << step)) {
                let other = other + other.min(paired);
                cluster.send(other, bytemuck::cast_slice(own))?;
                let mut theirs = receive(other)?;
                if other < rank {
                    append(&mut theirs, own)?;
                    *own = theirs;
                } else {
                    append(own, &theirs)?;
                }
            }
            if is_paired { cluster.send(rank + 1, bytemuck::cast_slice(own)) } else { Ok(()) }
        };
        if let Err(error) = meet() {
            *lock(&line.failure) = Some(error);
            line.has_failed.store(true, Ordering::Relaxed);
        }
    }

    /// Folds each value with those at its place on the other workers.
    pub fn fold_each(
        &self,
        mut values: Vec<f64>,
        fold: impl Fn(usize, f64, f64) -> f64,
    ) -> Vec<f64> {
        self.merge(&mut values, |own, others| {
            ensure!(own.len() == others.len(), Parameter, "{OUT_OF_STEP}");
            own.iter_mut()
                .zip(others)
                .enumerate()
                .for_each(|(at, (own, other))| *own = fold(at, *own, *other));
            Ok(())
        });
        values
    }

    /// The terms must add up exactly.
    pub fn add_each(&self, values: Vec<f64>) -> Vec<f64> {
        self.fold_each(values, |_, a, b| a + b)
    }

    pub fn fold<const N: usize>(
        &self,
        values: [f64; N],
        fold: impl Fn(usize, f64, f64) -> f64,
    ) -> [f64; N] {
        if self.are_there() {
            self.fold_each(values.into(), fold).try_into().unwrap_or(values)
        } else {
            values
        }
    }

    /// The terms must add up exactly.
    pub fn add<const N: usize>(&self, values: [f64; N]) -> [f64; N] {
        self.fold(values, |_, a, b| a + b)
    }

    pub fn count(&self, own: usize) -> usize {
        self.add([own as f64])[0] as usize
    }

    pub fn largest<const N: usize>(&self, values: [f64; N]) -> [f64; N] {
        self.fold(values, |_, a, b| max(a, b))
    }

    pub fn any(&self, holds: bool) -> bool {
        self.count(holds.into()) > 0
    }

    /// Whether any worker wants to stop. If none does, they must have the same `settings`.
    pub fn agree_to_stop(&self, stops: bool, settings: impl FnOnce() -> String) -> Result<bool> {
        if !self.are_there() {
            return Ok(stops);
        }
        let digest =
            f64::from(foldhash::quality::FixedState::default().hash_one(settings()) as u32);
        let [stops, highest, lowest] = self.largest([stops.into(), digest, -digest]);
        ensure!(
            stops > 0.0 || highest == -lowest,
            Parameter,
            "the workers' parameters differ; a callback must set the same ones on each"
        );
        Ok(stops > 0.0)
    }

    /// All workers' items, in the order of their ranks.
    pub fn concat<T: Pod>(&self, mut items: Vec<T>) -> Vec<T> {
        self.merge(&mut items, |own, others| {
            own.extend(others);
            Ok(())
        });
        items
    }

    /// [`Self::merge`] for a value of any shape.
    pub fn join<T: Serialize + DeserializeOwned>(
        &self,
        own: T,
        append: impl Fn(&mut T, T),
    ) -> Result<T> {
        if !self.are_there() {
            return Ok(own);
        }
        let out_of_step = |_| Error::Parameter(OUT_OF_STEP.to_owned());
        let read = |bytes: &[u8]| serde_json::from_slice(bytes).map_err(out_of_step);
        let mut bytes = serde_json::to_vec(&own).map_err(out_of_step)?;
        self.merge(&mut bytes, |bytes, others| {
            let mut own = read(bytes)?;
            append(&mut own, read(others)?);
            serde_json::to_vec(&own).map(|joined| *bytes = joined).map_err(out_of_step)
        });
        self.check().and_then(|()| read(&bytes))
    }
}

const OUT_OF_STEP: &str =
    "the workers are out of step; each needs the same parameters, and data of the same form";
