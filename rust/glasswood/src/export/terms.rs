//! An EBM's tables as trees.

use foldhash::HashMap;

use super::portable::{Portable, Reading};
use crate::additive::Ebm;
use crate::data::FeatureKind;
use crate::error::{Result, ensure};
use crate::predict::Output;
use crate::tree::{Node, Rule, Split, Tree};

/// A tree parts off one of so many ranges after another, which SQL writes as one `CASE`. Halves
/// would nest deeper than SQLite allows.
const FAN: usize = 8;

/// One axis of a table.
struct Axis {
    signal: usize,
    /// The threshold from which each bin but the first starts. With cuts, the first is for missing
    /// values, and the one for unknown values cannot be reached.
    starts: Vec<f64>,
    length: usize,
}

impl<Scores: AsRef<[f64]>> Ebm<Scores> {
    /// The form for exports of this output.
    pub fn portable(&self, output: Output) -> Result<Portable> {
        let (schema, outputs) = (self.schema(), self.outputs());
        let mut model = Portable::new(schema, &self.intercepts, self.transform_for(output));
        model.needs_offset = self.structure.needs_base_margin;
        ensure!(
            self.intercepts.iter().all(|x| x.is_finite()),
            Export,
            "the intercept is not finite"
        );
        let mut signals = HashMap::default();
        for term in 0..self.scores.len() {
            let (scores, name) = (self.scores(term), || self.term_name(term));
            ensure!(
                scores.iter().all(|x| x.is_finite()),
                Export,
                "term {:?} has a score that is not finite",
                name()
            );
            let axis = |(feature, level): (usize, usize)| {
                let bins = self.bins_at((feature, level));
                let (length, absent) = (bins.count(), Some([0, bins.count() as u32 - 1]));
                let starts = match bins.cuts() {
                    _ if schema.kinds[feature] == FeatureKind::Empty => {
                        return Axis { signal: 0, starts: Vec::new(), length };
                    }
                    Some(cuts) => [f64::NEG_INFINITY]
                        .iter()
                        .chain(cuts)
                        .map(|&cut| schema.raw_cut(feature, cut))
                        .collect(),
                    None => (1..length).map(|bin| bin as f64).collect(),
                };
                let lookup = |values: &[u32]| Reading::Lookup { values: values.to_vec(), absent };
                let add =
                    || model.add_signal(feature, bins.categories().map_or(Reading::Value, lookup));
                let signal =
                    *signals.entry((feature, bins.categories().map(|_| level))).or_insert_with(add);
                Axis { signal, starts, length }
            };
            let axes = Vec::from_iter(self.axes(term).map(axis));
            for output in 0..outputs {
                let table = Vec::from_iter(scores[output..].iter().step_by(outputs).copied());
                let mut nodes = vec![LEAF];
                grow(&mut nodes, 0, &axes, &table);
                model.trees.push((output, Tree { nodes, numbers: Vec::new() }));
            }
        }
        Ok(model)
    }
}

const LEAF: Node = Node { value: 0.0, cover: 0.0, split: None };

/// Makes a node the root of a tree that looks up `table`.
fn grow(nodes: &mut Vec<Node>, node: usize, axes: &[Axis], table: &[f64]) {
    let Some(axis) = axes.first() else { return nodes[node].value = table[0] };
    let slices = Vec::from_iter(table.chunks(table.len() / axis.length));
    let changes = (0..=axis.starts.len()).filter(|&bin| bin == 0 || slices[bin] != slices[bin - 1]);
    divide(nodes, node, axes, &slices, &Vec::from_iter(changes));
}

/// The same for some runs of equal slices along the first axis, each given by its first bin.
fn divide(nodes: &mut Vec<Node>, node: usize, axes: &[Axis], slices: &[&[f64]], runs: &[usize]) {
    if let [only] = runs {
        return grow(nodes, node, &axes[1..], slices[*only]);
    }
    let ((low, high), left) = (runs.split_at(FAN.pow((runs.len() - 1).ilog(FAN))), nodes.len());
    let rule = Rule::Threshold(axes[0].starts[high[0] - 1]);
    // Missing values are in the first bin, and never come where it is not.
    let missing_goes_left = low[0] == 0;
    nodes[node].split =
        Some(Split { feature: axes[0].signal, rule, missing_goes_left, left, gain: 0.0 });
    nodes.extend([LEAF; 2]);
    divide(nodes, left, axes, slices, low);
    divide(nodes, left + 1, axes, slices, high);
}
