//! Each split's test, in terms of the columns.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::dialect::{Dialect, MAX_BOUND};
use crate::data::{FeatureKind, Quantity};
use crate::error::{Error, Result};
use crate::export::inputs::{Levels, least};
use crate::export::portable::{Portable, Reading, Signal};
use crate::tree::{Rule, Split};

/// With more categories on the other side of a split, one test for all known ones is shorter.
const MAX_OTHERS: usize = 32;

/// SQLite compares each constant of a comparison with all before it, which for 20,000 takes ten
/// seconds. It does not do so for a function's arguments, but those are slower in every row.
const MAX_SQLITE_CONSTANTS: usize = 4000;

/// A signal in SQL.
enum Source {
    /// The second form is null for NaN too.
    Number(String, String),
    Microseconds(String),
    /// Each category's literals; none where every number is its own category.
    Category(String, Option<Vec<String>>),
    /// Null where it is missing.
    Bound(String),
}

/// Writes tests, and remembers which values they need to have bound.
pub(super) struct Conditions<'a> {
    dialect: Dialect,
    scope: &'a str,
    compares_by_function: bool,
    sources: Vec<Source>,
    used: BTreeMap<usize, String>,
}

impl<'a> Conditions<'a> {
    /// `columns` has the quoted name of each feature that is read.
    pub fn new(
        model: &Portable,
        columns: &BTreeMap<usize, String>,
        dialect: Dialect,
        scope: &'a str,
    ) -> Result<Self> {
        let mut cuts = vec![HashSet::default(); model.signals.len()];
        for split in model.trees.iter().flat_map(|tree| &tree.1.nodes).flat_map(|node| &node.split)
        {
            if let Rule::Threshold(cut) = split.rule {
                cuts[split.feature].extend(cut.is_finite().then_some(cut.to_bits()));
            }
        }
        let compares_by_function = dialect == Dialect::Sqlite
            && cuts.iter().map(HashSet::len).sum::<usize>() > MAX_SQLITE_CONSTANTS;
        let source = |(signal, cuts): (&Signal, HashSet<u64>)| {
            let may_be_boolean =
                cuts.len() <= 1 && cuts.iter().all(|cut| (1..=1f64.to_bits()).contains(cut));
            Column { model, dialect, feature: signal.feature, name: &columns[&signal.feature] }
                .source(&signal.reading, may_be_boolean)
        };
        let sources = model.signals.iter().zip(cuts).map(source).collect::<Result<_>>()?;
        Ok(Conditions { dialect, scope, compares_by_function, sources, used: BTreeMap::new() })
    }

    /// The values that the tests since the last call refer to.
    pub fn take_bound(&mut self) -> Vec<(usize, String)> {
        std::mem::take(&mut self.used).into_iter().collect()
    }

    /// A test that is true for the rows that go to this side, and false or null for the others.
    pub fn of(&mut self, split: &Split, goes_right: bool) -> String {
        let (test, is_for_right) = self.test(split);
        if is_for_right == goes_right { test } else { format!("({test}) IS NOT TRUE") }
    }

    /// Also says whether it is true for the right side.
    fn test(&mut self, split: &Split) -> (String, bool) {
        let Conditions { dialect, scope, compares_by_function, sources, used } = self;
        let mut bind = |value: &dyn Fn() -> String| {
            used.entry(split.feature).or_insert_with(value);
            dialect.bound(scope, split.feature)
        };
        // SQLite's forms of numbers and times are long.
        let is_bound = *dialect == Dialect::Sqlite && sources.len() <= MAX_BOUND;
        let mut short =
            |value: &String| if is_bound { bind(&|| value.clone()) } else { value.clone() };
        // Null passes no test, so the test is for the side that missing values do not take.
        let (is_right, sign) = if split.missing_goes_left { (true, ">=") } else { (false, "<") };
        let (value, cut) = match (&sources[split.feature], &split.rule) {
            (Source::Number(plain, guarded), Rule::Threshold(cut)) => {
                (short(if is_right { guarded } else { plain }), dialect.exact(*cut))
            }
            (Source::Microseconds(value), Rule::Threshold(cut)) => {
                (short(value), first_microsecond(*cut).to_string())
            }
            (Source::Bound(value), Rule::Threshold(cut)) => {
                (bind(&|| value.clone()), cut.to_string())
            }
            (Source::Category(value, None), rule) => {
                let codes = Vec::from_iter(rule.categories().iter().map(u32::to_string));
                let test = among(value, codes.iter());
                return (
                    if is_right { test } else { format!("({test} OR {value} IS NULL)") },
                    true,
                );
            }
            (Source::Category(value, Some(all)), rule) => {
                let set = rule.categories();
                let own = || among(value, set.iter().map(|&code| &all[code as usize]));
                return if is_right {
                    (own(), true)
                } else if all.len() - set.len() <= MAX_OTHERS.max(set.len()) {
                    let others =
                        (0..).zip(all).filter(|(code, _)| set.binary_search(code).is_err());
                    (among(value, others.map(|other| other.1)), false)
                } else {
                    (format!("({} AND NOT ({}))", bind(&|| among(value, all.iter())), own()), false)
                };
            }
            (_, Rule::Categories(_)) => unreachable!("only categories are split by sets"),
        };
        if *compares_by_function {
            return (
                format!("max({value}, {cut}) {} {value}", if is_right { '=' } else { '>' }),
                is_right,
            );
        }
        (format!("{value} {sign} {cut}"), is_right)
    }
}

/// Literals that no column can hold are empty.
fn among<'a>(value: &str, literals: impl Iterator<Item = &'a String>) -> String {
    let literals = Vec::from_iter(literals.filter(|text| !text.is_empty()).map(String::as_str));
    if literals.is_empty() {
        "1 = 0".to_owned()
    } else {
        format!("{value} IN ({})", literals.join(", "))
    }
}

/// The first that is read as at least so many seconds.
fn first_microsecond(cut: f64) -> i64 {
    let seconds = crate::data::seconds_of::<1_000_000>;
    least(|ticks| seconds(ticks.floor() as i64) >= cut).floor().clamp(-9e18, 9e18) as i64
}

struct Column<'a> {
    model: &'a Portable,
    dialect: Dialect,
    feature: usize,
    name: &'a str,
}

impl Column<'_> {
    fn source(&self, reading: &Reading, may_be_boolean: bool) -> Result<Source> {
        let Column { model, dialect, feature, name } = *self;
        Ok(match (reading, &model.schema.kinds[feature]) {
            (Reading::Value, &FeatureKind::Ordered(quantity)) if quantity != Quantity::Number => {
                let refusal = || {
                    let column = model.schema.label(feature);
                    Error::Export(format!(
                        "{column} holds durations, which {dialect} lacks; make them numbers before the fit"
                    ))
                };
                Source::Microseconds(dialect.as_microseconds(name, quantity).ok_or_else(refusal)?)
            }
            (Reading::Value, _) => {
                let value = self.unmarked(dialect.as_float(name, may_be_boolean));
                Source::Number(value.clone(), dialect.without_nan(&value))
            }
            (Reading::Category, _) => {
                let (value, literals) = self.categories()?;
                Source::Category(value, literals)
            }
            (Reading::Lookup { values, absent }, _) => {
                let ((value, literals), mut groups) =
                    (self.categories()?, BTreeMap::<_, Vec<_>>::new());
                values
                    .iter()
                    .zip(literals.iter().flatten())
                    .for_each(|(at, text)| groups.entry(at).or_default().push(text));
                let case = |(at, texts): (_, Vec<_>)| {
                    format!(" WHEN {} THEN {at}", among(&value, texts.into_iter()))
                };
                let rest = absent.map(|[missing, unseen]| {
                    format!(" WHEN {value} IS NULL THEN {missing} ELSE {unseen}")
                });
                Source::Bound(format!(
                    "CASE{}{} END",
                    String::from_iter(groups.into_iter().map(case)),
                    rest.unwrap_or_default()
                ))
            }
        })
    }

    fn unmarked(&self, value: String) -> String {
        let is_marked = |ends: [f64; 2]| {
            let [low, high] = ends.map(|end| self.dialect.exact(end));
            format!("{value} BETWEEN {low} AND {high}")
        };
        match Vec::from_iter(self.model.missing_ranges().into_iter().map(is_marked)).join(" OR ") {
            marked if marked.is_empty() => value,
            marked => format!("CASE WHEN {marked} THEN NULL ELSE {value} END"),
        }
    }

    fn categories(&self) -> Result<(String, Option<Vec<String>>)> {
        let Column { model, dialect, feature, name } = *self;
        Ok(match model.levels(feature)? {
            Levels::Texts(all) => (dialect.as_text(name, &all), Some(dialect.texts(&all))),
            Levels::Integers(all) => {
                (name.to_owned(), Some(all.iter().map(i128::to_string).collect()))
            }
            Levels::Numbers(all) => {
                let may_be_boolean = all.iter().flatten().all(|number| [0.0, 1.0].contains(number));
                let literals = |own: &Vec<f64>| {
                    Vec::from_iter(own.iter().map(|&number| dialect.exact(number))).join(", ")
                };
                (
                    dialect.without_nan(&dialect.as_float(name, may_be_boolean)),
                    Some(all.iter().map(literals).collect()),
                )
            }
            Levels::Codes { lowest, count } => {
                let float = dialect.as_float(name, false);
                let value =
                    dialect.without_nan(&if lowest < 0.0 { float } else { self.unmarked(float) });
                let (lowest, code) = (dialect.exact(lowest), format!("trunc({value})"));
                (
                    format!(
                        "CASE WHEN {value} < {lowest} OR {value} >= {count} THEN {count} ELSE {code} END"
                    ),
                    None,
                )
            }
        })
    }
}
