//! Which way a score may run in each feature, and which features may share a path.

use crate::data::{Direction, FeatureId, Schema};
use crate::error::{Result, ensure};
use crate::sampling::ColumnSample;

/// Monotone and interaction constraints, by position.
#[derive(Default)]
pub(crate) struct Constraints {
    /// 1, -1 or 0 for each feature; empty if none is constrained.
    signs: Vec<f64>,
    /// Each in ascending order.
    groups: Vec<Vec<usize>>,
}

impl Constraints {
    pub fn new(
        schema: &Schema,
        monotone: &[(FeatureId, Direction)],
        groups: &[Vec<FeatureId>],
    ) -> Result<Self> {
        let count = schema.kinds().len();
        let find = |feature: &FeatureId| feature.find(schema.names(), count);
        let mut signs = vec![0.0; if monotone.is_empty() { 0 } else { count }];
        for (feature, direction) in monotone {
            let at = find(feature)?;
            let column = schema.label(at);
            ensure!(
                schema.kinds()[at].category_count().is_none(),
                Parameter,
                "{column} is categorical, so it has no order to be monotone in; make it numeric"
            );
            ensure!(signs[at] != -direction.sign(), Parameter, "{column} is constrained both ways");
            signs[at] = direction.sign();
        }
        let sorted = |group: &Vec<FeatureId>| {
            let mut positions = group.iter().map(find).collect::<Result<Vec<_>>>()?;
            positions.sort_unstable();
            Ok(positions)
        };
        Ok(Constraints { signs, groups: groups.iter().map(sorted).collect::<Result<_>>()? })
    }

    #[inline(always)]
    pub fn sign(&self, feature: usize) -> f64 {
        self.signs.get(feature).copied().unwrap_or(0.0)
    }

    /// The features above a split's children. They are tracked only if they matter.
    pub(super) fn extended(&self, path: &[usize], feature: usize) -> Vec<usize> {
        let is_new = !self.groups.is_empty() && !path.contains(&feature);
        path.iter().copied().chain(is_new.then_some(feature)).collect()
    }

    /// Those of `columns` that are on the path, or in a group that holds all of it.
    pub(super) fn allow(&self, columns: ColumnSample, path: &[usize]) -> ColumnSample {
        if path.is_empty() {
            return columns;
        }
        let holds_path =
            |group: &&Vec<usize>| path.iter().all(|at| group.binary_search(at).is_ok());
        columns.among(self.groups.iter().filter(holds_path).flatten().chain(path).copied())
    }
}
