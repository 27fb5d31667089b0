//! A model as SQL expressions.

mod conditions;
mod dialect;

use std::collections::BTreeMap;
use std::fmt::Write;

pub use dialect::Dialect;

use super::portable::Portable;
use crate::error::{Result, ensure};
use crate::memory::check_room;
use crate::transform::Transform;
use crate::tree::{Split, Tree};
use conditions::Conditions;

/// A chain of additions is as deep as it is long, and engines stop at a depth of 1,000.
const TERMS_PER_SUM: usize = 32;
/// Before version 3.46, SQLite's parser has room for 16 `CASE`s within each other and nothing else.
const MAX_SQLITE_NESTING: usize = 4;

/// The start of one output's margin.
#[derive(Clone, Debug, PartialEq)]
pub enum Offset {
    /// The column of this name. Where it is null or NaN, so is the result.
    Column(String),
    /// The same for every row.
    Constant(f64),
}

/// For [`Portable::to_sql`].
#[derive(Clone, Debug, Default)]
pub struct SqlOptions {
    /// The engine.
    pub dialect: Dialect,
    /// Each feature's column, if those are not named as in training.
    pub columns: Option<Vec<String>>,
    /// None, one for all outputs, or one for each. A model that was fitted with them needs them.
    pub offsets: Vec<Offset>,
}

impl Portable {
    /// An expression over the columns for each output.
    pub fn to_sql(&self, options: &SqlOptions) -> Result<Vec<String>> {
        let (dialect, outputs, given) =
            (options.dialect, self.intercepts.len(), options.offsets.len());
        self.check_offsets(given)?;
        let (columns, scope) = self.columns(options)?;
        let mut conditions = Conditions::new(self, &columns, dialect, &scope)?;
        let mut trees = vec![Vec::new(); outputs];
        self.trees.iter().for_each(|(output, tree)| trees[*output].push(tree));
        let (mut margins, mut offsets) = (Vec::new(), Vec::new());
        for (output, trees) in trees.into_iter().enumerate() {
            let mut terms = Vec::new();
            trees
                .into_iter()
                .for_each(|tree| Cases::write(tree, &mut conditions, dialect, &mut terms));
            let constant = |value: f64| dialect.number(value) + dialect.float_suffix();
            let offset = options.offsets.get(output % given.max(1));
            terms.extend(
                (offset.is_none() || !self.offset_replaces_intercept)
                    .then(|| constant(self.intercepts[output])),
            );
            match offset {
                Some(Offset::Constant(value)) => {
                    ensure!(
                        value.is_finite(),
                        Parameter,
                        "base_margin must be finite, not {value}"
                    );
                    terms.push(constant(*value));
                }
                Some(Offset::Column(name)) => {
                    terms.push(dialect.without_nan(&dialect.as_float(&dialect.name(name)?, false)));
                    offsets.extend(terms.last().map(|value| format!("{value} IS NOT NULL")));
                }
                None => {}
            }
            margins.push(dialect.binding(&scope, &conditions.take_bound(), sum(terms))?);
        }
        offsets.dedup();
        let guard = |value: String| match offsets.join(" AND ") {
            known if known.is_empty() => format!("({value})"),
            known => format!("(CASE WHEN {known} THEN {value} END)"),
        };
        Ok(self.linked(margins, dialect, &format!("{scope}m"))?.into_iter().map(guard).collect())
    }

    /// The quoted column of each feature that is read, and a word that starts no column's name.
    fn columns(&self, options: &SqlOptions) -> Result<(BTreeMap<usize, String>, String)> {
        let (dialect, count) = (options.dialect, self.schema.kinds.len());
        let given = options.columns.as_ref().map_or(count, Vec::len);
        ensure!(given == count, Parameter, "got {given} columns for {count} features");
        let name = |at: usize| {
            options.columns.as_ref().map_or_else(|| self.schema.name(at), |all| all[at].clone())
        };
        let mut names = Vec::from_iter((0..count).map(name));
        let mut columns = BTreeMap::new();
        for signal in &self.signals {
            columns.insert(signal.feature, dialect.name(&names[signal.feature])?);
        }
        let offset = |offset: &Offset| {
            if let Offset::Column(name) = offset { Some(name.clone()) } else { None }
        };
        names.extend(options.offsets.iter().filter_map(offset));
        let mut folded = BTreeMap::new();
        for name in &names {
            let other = *folded.entry(dialect.folded(name)).or_insert(name);
            ensure!(
                other == name,
                Export,
                "{dialect} takes {other:?} and {name:?} for one name; give one of the columns another"
            );
        }
        let is_free = |scope: &String| {
            folded.range(scope.clone()..).next().is_none_or(|next| !next.0.starts_with(scope))
        };
        let scope = (0..).map(|number| format!("gw{number}_")).find(is_free).unwrap_or_default();
        Ok((columns, scope))
    }

    /// Applies the transform. Margins that it needs more than once are bound.
    fn linked(&self, margins: Vec<String>, dialect: Dialect, scope: &str) -> Result<Vec<String>> {
        let names = Vec::from_iter((0..margins.len()).map(|output| dialect.bound(scope, output)));
        let exp = |power: String| dialect.exp(&power);
        if matches!(self.transform, Transform::Softmax | Transform::Sorted) {
            let bytes =
                margins.iter().map(String::len).sum::<usize>() as f64 * margins.len() as f64;
            check_room(
                3.0 * bytes,
                format_args!("SQL in which each of {} outputs has all margins", margins.len()),
            )?;
            let bound = Vec::from_iter(margins.into_iter().enumerate());
            let body = |(output, own): (usize, &String)| match self.transform {
                Transform::Sorted => dialect.ranked(&names, output),
                _ => format!(
                    "1 / {}",
                    sum(names.iter().map(|other| exp(format!("{other} - {own}"))).collect())
                ),
            };
            return names
                .iter()
                .enumerate()
                .map(|own| dialect.binding(scope, &bound, body(own)))
                .collect();
        }
        let twice = |margin: String, body: String| dialect.binding(scope, &[(0, margin)], body);
        let link = |margin: String| match (self.transform, &names[0]) {
            (Transform::Sigmoid(factor), _) => {
                Ok(format!("1 / (1 + {})", exp(format!("{} * {margin}", dialect.number(-factor)))))
            }
            (Transform::Exp, _) => Ok(exp(margin)),
            (Transform::ExpMinusOne, _) => Ok(format!("{} - 1", exp(margin))),
            (Transform::Step, _) => Ok(format!(
                "CASE WHEN {margin} > 0 THEN 1e0 ELSE 0e0{} END",
                dialect.float_suffix()
            )),
            (Transform::SignedSquare, own) => twice(margin, format!("{own} * abs({own})")),
            (Transform::Softplus, own) => twice(
                margin,
                format!("({own} + abs({own})) / 2 + ln(1 + {})", exp(format!("-abs({own})"))),
            ),
            _ => Ok(margin),
        };
        margins.into_iter().map(link).collect()
    }
}

fn sum(mut terms: Vec<String>) -> String {
    loop {
        terms = terms.chunks(TERMS_PER_SUM).map(|some| format!("({})", some.join(" + "))).collect();
        if terms.len() <= 1 {
            return terms.concat();
        }
    }
}

/// Writes a tree as `CASE`s. Each follows the path that nests most and opens another for what
/// branches off, so that they nest no deeper than the logarithm of the leaves.
struct Cases<'a, 'c> {
    tree: &'a Tree,
    conditions: &'a mut Conditions<'c>,
    dialect: Dialect,
    /// How deep each node's would nest.
    nesting: Vec<usize>,
    /// The splits above the node at hand, and whether each went right.
    path: Vec<(&'a Split, bool)>,
    /// Nodes that would nest too deep, with their paths. Each becomes a term of its own.
    put_off: Vec<(usize, Vec<(&'a Split, bool)>)>,
}

impl<'a, 'c> Cases<'a, 'c> {
    fn write(
        tree: &'a Tree,
        conditions: &'a mut Conditions<'c>,
        dialect: Dialect,
        terms: &mut Vec<String>,
    ) {
        let mut nesting = vec![0; tree.nodes.len()];
        for (at, node) in tree.nodes.iter().enumerate().rev() {
            if let Some(split) = &node.split {
                let [left, right] = [0, 1].map(|side| nesting[split.left + side]);
                nesting[at] = left.max(right) + usize::from(left == right);
            }
        }
        let mut cases = Cases {
            tree,
            conditions,
            dialect,
            nesting,
            path: Vec::new(),
            put_off: vec![(0, Vec::new())],
        };
        while let Some((node, path)) = cases.put_off.pop() {
            let elsewhere = |&(split, went_right): &(&Split, bool)| {
                format!(" WHEN {} THEN 0e0", cases.conditions.of(split, !went_right))
            };
            let (mut text, guards) = (String::new(), String::from_iter(path.iter().map(elsewhere)));
            cases.path = path;
            cases.case(
                node,
                &guards,
                if dialect == Dialect::Sqlite { MAX_SQLITE_NESTING } else { usize::MAX },
                &mut text,
            );
            terms.push(text);
        }
    }

    fn case(&mut self, mut node: usize, guards: &str, room: usize, text: &mut String) {
        let (nodes, depth) = (&self.tree.nodes, self.path.len());
        if nodes[node].split.is_none() {
            return *text += &self.dialect.number(nodes[node].value);
        }
        if room == 0 {
            self.put_off.push((node, self.path.clone()));
            return *text += "0e0";
        }
        _ = write!(text, "CASE{guards}");
        while let Some(split) = &nodes[node].split {
            let (left, right) = (self.nesting[split.left], self.nesting[split.left + 1]);
            let opens_right = if left == right { split.missing_goes_left } else { right < left };
            _ = write!(text, " WHEN {} THEN ", self.conditions.of(split, opens_right));
            self.path.push((split, opens_right));
            self.case(split.left + usize::from(opens_right), "", room - 1, text);
            self.path.pop();
            self.path.push((split, !opens_right));
            node = split.left + usize::from(!opens_right);
        }
        _ = write!(
            text,
            " ELSE {}{} END",
            self.dialect.number(nodes[node].value),
            self.dialect.float_suffix()
        );
        self.path.truncate(depth);
    }
}
