//! How a schema reads its columns, restated for engines that only compare.

use std::collections::{BTreeMap, BTreeSet};

use crate::data::{Category, Convention, DAY, FeatureKind, Quantity, Schema};
use crate::error::{Error, Result, ensure};
use crate::math::{from_sort_key, sort_key};
use crate::tree::{Rule, Split};

/// What a column must equal to be each of a feature's categories.
#[derive(Clone, Debug, PartialEq)]
pub enum Levels {
    /// This text.
    Texts(Vec<String>),
    /// One of these numbers: a decimal fraction has a float32 and a float64.
    Numbers(Vec<Vec<f64>>),
    /// This whole number. Some are past what floats tell apart.
    Integers(Vec<i128>),
    /// A number from `lowest` and below `count` is cut to its category; all others are `count`.
    Codes {
        /// The lowest number that is cut to zero.
        lowest: f64,
        /// The category of all other numbers.
        count: u32,
    },
}

/// The least float that passes a test which all higher ones pass too; infinity if no other does.
pub(super) fn least(passes: impl Fn(f64) -> bool) -> f64 {
    let [mut low, mut high] = [f64::NEG_INFINITY, f64::INFINITY].map(sort_key);
    while low < high {
        let middle = low.midpoint(high);
        if passes(from_sort_key(middle)) { high = middle } else { low = middle + 1 }
    }
    from_sort_key(low) + 0.0
}

/// The least float32 that is at least `cut`.
pub(super) fn single_cut(cut: f64) -> f32 {
    if f64::from(cut as f32) < cut { (cut as f32).next_up() } else { cut as f32 }
}

impl Schema {
    /// The least value of a column that is read as at least `cut`.
    pub(super) fn raw_cut(&self, feature: usize, cut: f64) -> f64 {
        match (&self.kinds[feature], self.convention) {
            (FeatureKind::Ordered(Quantity::Date), _) => (cut / DAY).ceil() * DAY,
            (_, Convention::Xgboost | Convention::Lightgbm) => {
                least(|value| self.convention.read(value) >= cut)
            }
            _ => cut,
        }
    }

    /// The closed ranges of numbers that count as missing.
    pub(super) fn marked(&self) -> Vec<[f64; 2]> {
        let Some(marker) = self.missing else { return Vec::new() };
        let read = |value| self.convention.read(value);
        let end =
            if marker == f64::INFINITY { marker } else { least(|x| read(x) > marker).next_down() };
        let (own, single) = ([least(|value| read(value) >= marker), end], f64::from(marker as f32));
        // In a float32 column it arrives rounded.
        let differs = (marker as f32).is_normal() && !(own[0]..=own[1]).contains(&single);
        [own].into_iter().chain(differs.then_some([single; 2])).collect()
    }

    pub(super) fn levels(&self, feature: usize) -> Result<Levels> {
        let kind = &self.kinds[feature];
        if let FeatureKind::Truncated(count) = *kind {
            let is_lightgbm = self.convention == Convention::Lightgbm;
            return Ok(Levels::Codes {
                lowest: if is_lightgbm { (-1f64).next_up() } else { 0.0 },
                count,
            });
        }
        let all = kind.categories().unwrap_or_default();
        let texts = Vec::from_iter(all.iter().map(Category::to_string));
        let numbers = Vec::from_iter(texts.iter().filter_map(|text| text.parse::<f64>().ok()));
        // InterpretML names every category by text, whatever its column holds.
        let is_padded = |text: &String| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
        let spells_numbers = self.convention == Convention::Interpret
            && !texts.iter().any(is_padded)
            && BTreeSet::from_iter(numbers.iter().filter(|x| x.is_finite()).map(|&x| sort_key(x)))
                .len()
                == all.len();
        if matches!(all.last(), Some(Category::Text(_))) && !spells_numbers {
            ensure!(
                matches!(kind, FeatureKind::Categorical(_)),
                Export,
                "{} has times as categories; make them strings before the fit",
                self.label(feature)
            );
            return Ok(Levels::Texts(texts));
        }
        let integers =
            texts.iter().map(|text| text.parse::<i128>().ok()).collect::<Option<Vec<_>>>();
        if let Some(all) = integers.filter(|all| all.iter().any(|id| id.unsigned_abs() >= 1 << 53))
        {
            return Ok(Levels::Integers(all));
        }
        ensure!(
            numbers.len() == all.len(),
            Export,
            "{} has categories of several types",
            self.label(feature)
        );
        let spellings = |number: f64| {
            let single = f64::from(number as f32);
            let is_same =
                single != number && Category::from_number(single) == Category::from_number(number);
            [number].into_iter().chain(is_same.then_some(single)).collect()
        };
        Ok(Levels::Numbers(numbers.into_iter().map(spellings).collect()))
    }

    /// Refuses thresholds of plain numbers that float32 inputs could not tell apart or reach.
    pub(super) fn check_single<'a>(
        &self,
        cuts: impl Iterator<Item = (usize, &'a Split)>,
    ) -> Result<()> {
        if self.convention == Convention::Xgboost {
            return Ok(());
        }
        // Rounding errors part cuts that no two measurements lie between. Counts have none.
        let are_alike = |a: f64, b: f64| {
            a == b || ((a - b).abs() < 1e-12 * a.abs() && [a, b].iter().any(|cut| cut % 0.5 != 0.0))
        };
        let mut seen = BTreeMap::new();
        for (feature, split) in cuts {
            let (Rule::Threshold(cut), FeatureKind::Ordered(Quantity::Number)) =
                (&split.rule, &self.kinds[feature])
            else {
                continue;
            };
            let refuse = |fault: String| {
                Error::Export(format!(
                    "{} has {fault}; shift or scale it, or round it to float32, before the fit",
                    self.label(feature)
                ))
            };
            let other = *seen.entry((feature, (single_cut(*cut) + 0.0).to_bits())).or_insert(*cut);
            if !are_alike(other, *cut) {
                return Err(refuse(format!(
                    "the cuts {other:?} and {cut:?}, which float32 cannot tell apart"
                )));
            }
            if cut.is_finite() && cut.abs() > f64::from(f32::MAX) {
                return Err(refuse(format!("the cut {cut:e}, which is past the range of float32")));
            }
        }
        Ok(())
    }
}
