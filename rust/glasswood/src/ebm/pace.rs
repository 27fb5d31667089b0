//! How far each bag goes in a pass, and when it stops.
//!
//! Greedy boosting with a small rate always steps where the gain is highest, so it holds all gains
//! under a level that slowly falls. A pass lowers that level, and each term steps on its histogram
//! until it is under it again. Terms then need no turns, and thousands of steps need few passes.
//!
//! An *amount* is a number of steps times the learning rate.

use fearless_simd::{f32x8, prelude::*};

use super::EbmParams;
use super::group::PerBag;
use super::watch::Stage;
use crate::simd::Lanes;

/// The amount of a pass in which all terms step alike. The first passes work up to it, since the
/// best model may come early.
const EVEN_AMOUNT: f64 = 0.4;
const RAMP_PASSES: f64 = 4.0;
/// The most that a term takes in one pass, as steps and as an amount, and from one tree.
const MAX_STEPS: f64 = 1000.0;
const MAX_AMOUNT: f64 = 4.0;
const MAX_SHARE: f32 = 0.25;
/// The share by which the level falls in a pass: at first, at least and at most.
const FIRST_FALL: f64 = 0.1;
const FALLS: (f64, f64) = (0.005, 0.2);
/// A pass may add this share of the steps so far, so that a long fit needs few more passes.
const GROWTH: f64 = 0.02;

/// Among very many correlated terms a pass adds few steps, so it uses up some patience regardless:
/// this many passes use 100 rounds of it, or all if there is less.
const MAX_IDLE_PASSES: f64 = 25.0;

/// What the terms are to do in a pass.
#[derive(Clone, Copy)]
pub(super) struct Orders {
    /// Whether to take the mean step over all cuts, by the amount `least`, instead of searching.
    pub is_smoothing: bool,
    /// The gain above which a term steps.
    level: Lanes,
    /// The amounts that a term takes whatever its gain, and at most.
    pub least: Lanes,
    most: Lanes,
    rate: f32,
}

/// A term's steps in the course of a pass.
#[derive(Clone, Copy, Default)]
pub(super) struct Steps {
    /// The highest gain that it has seen.
    gain: Lanes,
    pub amount: Lanes,
}

impl Steps {
    /// The share of a tree with this gain to add, unless no bag wants any. A greedy tree is taken
    /// for two steps or more at once, which saves searches and costs no accuracy.
    #[inline(always)]
    pub fn take<S: Simd>(&mut self, gain: f32x8<S>, orders: &Orders) -> Option<f32x8<S>> {
        let simd = gain.token();
        let (level, done, zero) =
            (orders.level.get(simd), self.amount.get(simd), f32x8::splat(simd, 0.0));
        self.gain.set(self.gain.get(simd).max(gain));
        // Adding a share s of a tree leaves (1 − s)² of its gain.
        let to_level = -(level / gain.max(level)).sqrt() + 1.0;
        let wanted = gain.simd_gt(level).select(to_level.max(2.0 * orders.rate), zero);
        let share = wanted.max(orders.least.get(simd) - done).min(orders.rate.max(MAX_SHARE));
        let share =
            gain.simd_gt(0.0).select(share.min(orders.most.get(simd) - done).max(0.0), zero);
        self.amount.add(share);
        share.simd_gt(0.0).any_true().then_some(share)
    }
}

/// One bag's course through a stage.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub is_running: bool,
    pub steps: f64,
    /// The amount of smoothing that is left.
    smoothing: f64,
    level: f64,
    fall: f64,
    /// Below this, gains are only the rounding of float32.
    lowest_level: f64,
    stops_early: bool,
    pub best_loss: f64,
    /// How many passes its best model includes.
    pub best_passes: usize,
    /// The loss when it last fell by more than the tolerance, and the rounds of patience used since.
    reference: f64,
    waited: f64,
}

/// The course of a group of bags.
pub(super) struct Schedule<'a> {
    params: &'a EbmParams,
    terms: f64,
    /// The amount of smoothing in one round.
    smoothing_rate: f64,
    pub passes: usize,
    pub paces: [Pace; Lanes::COUNT],
}

impl<'a> Schedule<'a> {
    pub fn new(
        params: &'a EbmParams,
        stage: Stage,
        terms: usize,
        bags: usize,
        losses: &PerBag,
    ) -> Self {
        let (rounds, cuts) = match stage {
            Stage::Mains => (params.smoothing_rounds, params.max_leaves - 1),
            Stage::Pairs => (params.interaction_smoothing_rounds, 1),
        };
        let smoothing_rate = params.learning_rate * cuts as f64;
        let pace = |lane: usize| Pace {
            is_running: lane < bags && params.max_rounds > 0,
            steps: 0.0,
            smoothing: rounds.min(params.max_rounds) as f64 * smoothing_rate,
            level: f64::from(f32::MAX),
            fall: FIRST_FALL,
            lowest_level: 1e-30,
            stops_early: params.early_stopping_rounds > 0 && !losses[lane].is_nan(),
            best_loss: losses[lane],
            best_passes: 0,
            reference: losses[lane],
            waited: 0.0,
        };
        Schedule {
            params,
            terms: terms as f64,
            smoothing_rate,
            passes: 0,
            paces: std::array::from_fn(pace),
        }
    }

    pub fn is_running(&self) -> bool {
        self.paces.iter().any(|pace| pace.is_running)
    }

    pub fn orders(&self) -> Orders {
        let EbmParams { learning_rate: rate, greedy_ratio, cyclic_progress, max_rounds, .. } =
            *self.params;
        let each = |of: &dyn Fn(&Pace) -> f64| {
            Lanes(self.paces.map(|pace| if pace.is_running { of(&pace) as f32 } else { 0.0 }))
        };
        let passes = self.passes as f64;
        let even_amount = EVEN_AMOUNT * ((passes + 1.0) / RAMP_PASSES).min(1.0);
        let is_smoothing = self.paces.iter().any(|pace| pace.is_running && pace.smoothing > 0.0);
        let is_cyclic =
            (cyclic_progress * (passes + 1.0)).floor() > (cyclic_progress * passes).floor();
        let rounds_left = |pace: &Pace| (max_rounds as f64 - pace.steps / self.terms).ceil();
        Orders {
            is_smoothing,
            level: Lanes(self.paces.map(|pace| pace.level as f32)),
            least: each(&|pace| match (is_smoothing, greedy_ratio == 0.0) {
                (true, _) => pace.smoothing.min(even_amount),
                (false, true) => even_amount.max(rate),
                (false, false) => rate * f64::from(is_cyclic),
            }),
            most: each(&|pace| (rounds_left(pace).min(MAX_STEPS) * rate).min(MAX_AMOUNT.max(rate))),
            rate: rate as f32,
        }
    }

    /// Takes in a pass. `factors` are the shares of the terms' updates that were added.
    pub fn observe(&mut self, orders: &Orders, steps: &[Steps], factors: Lanes, losses: &PerBag) {
        self.passes += 1;
        for (lane, &loss) in losses.iter().enumerate() {
            if !self.paces[lane].is_running {
                continue;
            }
            // A pass that adds almost nothing still counts, so that every fit ends.
            let (steps_before, credit) =
                (self.paces[lane].steps, f64::from(factors.0[lane]).max(0.1));
            if orders.is_smoothing {
                let (pace, amount) =
                    (&mut self.paces[lane], f64::from(orders.least.0[lane]) * credit);
                pace.smoothing =
                    if pace.smoothing > amount + 1e-3 { pace.smoothing - amount } else { 0.0 };
                pace.steps += amount / self.smoothing_rate * self.terms;
            } else {
                self.lower_level(lane, orders, steps, credit);
            }
            let rounds = (self.paces[lane].steps - steps_before) / self.terms;
            self.judge(lane, loss, rounds, orders.is_smoothing);
        }
    }

    /// The level falls faster while passes take too few steps, and waits for any term that is behind.
    fn lower_level(&mut self, lane: usize, orders: &Orders, steps: &[Steps], credit: f64) {
        let (EbmParams { learning_rate, greedy_ratio, .. }, pace) =
            (self.params, &mut self.paces[lane]);
        let amounts = steps.iter().map(|steps| steps.amount.0[lane]);
        let taken = amounts.clone().map(f64::from).sum::<f64>() / learning_rate;
        let is_behind = amounts.fold(0.0, f32::max) >= orders.most.0[lane];
        let top = f64::from(steps.iter().map(|steps| steps.gain.0[lane]).fold(0.0, f32::max));
        pace.steps += taken * credit;
        pace.lowest_level = pace.lowest_level.max(top * 1e-14);
        pace.is_running = top > pace.lowest_level;
        if *greedy_ratio > 0.0 {
            let wanted = (greedy_ratio * self.terms).max(pace.steps * GROWTH) * credit;
            pace.fall = (pace.fall * (wanted / taken).clamp(0.5, 1.5)).clamp(FALLS.0, FALLS.1);
            let kept = if is_behind { 1.0 } else { 1.0 - pace.fall };
            pace.level = (pace.level.min(top) * kept).max(pace.lowest_level);
        }
    }

    /// Keeps the best pass, and stops a bag that has run out of patience or of rounds.
    fn judge(&mut self, lane: usize, loss: f64, rounds: f64, is_smoothing: bool) {
        let (params, pace) = (self.params, &mut self.paces[lane]);
        if !pace.stops_early || loss < pace.best_loss {
            (pace.best_passes, pace.best_loss) = (self.passes, loss);
        }
        let patience = params.early_stopping_rounds as f64;
        pace.waited += rounds.max(patience.min(100.0) / MAX_IDLE_PASSES);
        if is_smoothing
            || loss < pace.reference - params.early_stopping_tolerance * pace.reference.abs()
        {
            (pace.reference, pace.waited) = (pace.best_loss, 0.0);
        }
        let has_stalled = pace.stops_early && pace.waited >= patience;
        pace.is_running &= !has_stalled && pace.steps + 0.5 < params.max_rounds as f64 * self.terms;
    }
}
