//! Trees as the flat lists of ONNX's `TreeEnsembleRegressor`.

use super::portable::{Portable, Reading, Signal};
use crate::error::Result;
use crate::memory::Growth;
use crate::sum::power_of_two_below;
use crate::tree::{Node, Rule, Tree};

/// The trees of a [`Portable`], as the lists of ONNX's `TreeEnsembleRegressor`.
///
/// A set of categories is a chain of tests for equality. These take the [`Portable::codes`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ensemble {
    /// Each node's tree.
    pub trees: Vec<i64>,
    /// Each node's number in its tree.
    pub numbers: Vec<i64>,
    /// `LEAF`, `BRANCH_GTE` or `BRANCH_EQ`.
    pub modes: Vec<&'static str>,
    /// The signal that it reads.
    pub signals: Vec<i64>,
    /// What it compares that with; for a leaf, its value over [`Self::scale`].
    pub values: Vec<f64>,
    /// The node that follows if the comparison holds.
    pub if_true: Vec<i64>,
    /// The node that follows otherwise.
    pub if_false: Vec<i64>,
    /// 1 if NaN passes.
    pub passes_nan: Vec<i64>,
    /// The output of its tree.
    pub outputs: Vec<i64>,
    /// A power of two near the largest leaf. The operator's sums are float32, whose range is small.
    pub scale: f64,
}

impl Portable {
    /// The number that the lists expect of a signal for each category, for an unseen one and for a
    /// missing value; or none if they take the value itself.
    pub fn codes(&self, signal: &Signal) -> Option<Vec<f64>> {
        match &signal.reading {
            Reading::Value => None,
            Reading::Category => {
                let count = self.schema.kinds()[signal.feature].category_count().unwrap_or(0);
                Some((1..=count + 1).chain([count + 1]).map(|code| code as f64).collect())
            }
            Reading::Lookup { values, absent } => {
                let rest = absent
                    .map_or([f64::NAN; 2], |[missing, unseen]| [unseen, missing].map(f64::from));
                Some(values.iter().copied().map(f64::from).chain(rest).collect())
            }
        }
    }

    /// The trees as flat lists.
    pub fn ensemble(&self) -> Result<Ensemble> {
        let nodes = self.trees.iter().flat_map(|tree| &tree.1.nodes);
        let largest = nodes
            .filter(|node| node.split.is_none())
            .fold(0.0, |most, leaf| leaf.value.abs().max(most));
        let (mut flat, growth) = (Ensemble::default(), Growth::default());
        flat.scale = power_of_two_below(largest);
        // The operator needs a tree.
        let zero =
            Tree { nodes: vec![Node { value: 0.0, cover: 0.0, split: None }], numbers: Vec::new() };
        let filler = self.trees.is_empty().then_some((0, zero));
        for (number, (output, tree)) in (0..).zip(self.trees.iter().chain(&filler)) {
            let first = flat.modes.len();
            self.flatten(tree, &mut flat);
            let count = flat.modes.len() - first;
            growth.add(200 * count, "listing the categories at every split")?;
            flat.numbers.extend(0..count as i64);
            flat.trees.resize(first + count, number);
            flat.outputs.resize(first + count, *output as i64);
        }
        Ok(flat)
    }

    fn flatten(&self, tree: &Tree, flat: &mut Ensemble) {
        // The values that each node compares with. No signal equals zero.
        let tests = Vec::from_iter(tree.nodes.iter().map(|node| {
            let Some(split) = &node.split else { return vec![node.value / flat.scale] };
            let (signal, set) = match &split.rule {
                Rule::Threshold(cut) => return vec![*cut],
                Rule::Categories(set) => (&self.signals[split.feature], set),
            };
            debug_assert_eq!(signal.reading, Reading::Category);
            let count = self.schema.kinds[signal.feature].category_count().unwrap_or(0) as u32;
            let codes = set.iter().copied().chain((!split.missing_goes_left).then_some(count));
            let mut values = Vec::from_iter(codes.map(|code| f64::from(code) + 1.0));
            values.resize(values.len().max(1), 0.0);
            values
        }));
        let starts = Vec::from_iter(
            tests
                .iter()
                .scan(0, |start, own| Some(std::mem::replace(start, *start + own.len() as i64))),
        );
        for (at, (node, values)) in tree.nodes.iter().zip(&tests).enumerate() {
            for (next, &value) in (1..).zip(values) {
                let (mode, signal, right, left, passes_nan) = match &node.split {
                    None => ("LEAF", 0, 0, 0, false),
                    Some(split) => {
                        let left = if next < values.len() {
                            starts[at] + next as i64
                        } else {
                            starts[split.left]
                        };
                        let is_cut = split.rule.set().is_none();
                        let mode = if is_cut { "BRANCH_GTE" } else { "BRANCH_EQ" };
                        (
                            mode,
                            split.feature,
                            starts[split.left + 1],
                            left,
                            is_cut && !split.missing_goes_left,
                        )
                    }
                };
                flat.modes.push(mode);
                flat.signals.push(signal as i64);
                flat.values.push(value);
                flat.if_true.push(right);
                flat.if_false.push(left);
                flat.passes_nan.push(passes_nan.into());
            }
        }
    }
}
