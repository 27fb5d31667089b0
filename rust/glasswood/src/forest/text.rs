//! Trees as text.

use std::fmt::Write;

use super::Forest;
use crate::tree::{Node, Rule, Split, Tree};

/// Deeper nodes are not indented further, so that the text stays in proportion to the tree.
const MAX_INDENT: usize = 64;

impl Forest {
    /// Each tree in the layout of XGBoost's text dump, with numbers that read back exactly,
    /// and dates and times as such.
    pub fn dump(&self, with_stats: bool) -> Vec<String> {
        self.trees().map(|tree| self.dump_tree(tree, with_stats)).collect()
    }

    /// The categories that go right at a split, as text; none if it has a threshold.
    pub fn categories_of(&self, split: &Split) -> Vec<String> {
        let all = self.schema.kinds[split.feature].categories();
        let name = |&code: &u32| {
            all.map_or_else(|| code.to_string(), |all| all[code as usize].to_string())
        };
        split.rule.categories().iter().map(name).collect()
    }

    fn dump_tree(&self, tree: &Tree, with_stats: bool) -> String {
        let (mut text, mut waiting) = (String::new(), vec![(0, 0)]);
        while let Some((at, depth)) = waiting.pop() {
            let Node { value, cover, split } = &tree.nodes[at];
            let (body, gain) = match split {
                None => (format!("leaf={value:?}"), String::new()),
                Some(split) => {
                    waiting.extend([(split.left + 1, depth + 1), (split.left, depth + 1)]);
                    (self.describe(tree, split), format!(",gain={:?}", split.gain))
                }
            };
            let stats = if with_stats { format!("{gain},cover={cover:?}") } else { String::new() };
            let indent = "\t".repeat(MAX_INDENT.min(depth));
            _ = writeln!(text, "{indent}{}:{body}{stats}", tree.number(at));
        }
        text
    }

    fn describe(&self, tree: &Tree, split: &Split) -> String {
        let (name, [left, right]) =
            (self.schema.name(split.feature), [0, 1].map(|side| tree.number(split.left + side)));
        let missing = if split.missing_goes_left { left } else { right };
        match split.rule {
            Rule::Threshold(threshold) => {
                let threshold = self.schema.format_threshold(split.feature, threshold);
                format!("[{name}<{threshold}] yes={left},no={right},missing={missing}")
            }
            Rule::Categories(_) => {
                format!(
                    "[{name}:{{{}}}] yes={right},no={left},missing={missing}",
                    self.categories_of(split).join(",")
                )
            }
        }
    }
}
