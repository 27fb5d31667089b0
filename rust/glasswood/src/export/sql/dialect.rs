//! How each engine spells names, literals and a few operations.

use std::fmt::Write;

use crate::data::Quantity;
use crate::error::{Result, ensure};
use crate::names::named_enum;

named_enum! {
    /// An engine's SQL.
    #[derive(Default)]
    pub enum Dialect {
        /// DuckDB.
        #[default]
        DuckDb = "duckdb",
        /// PostgreSQL, from version 14.
        PostgreSql = "postgresql",
        /// SQLite, from version 3.35 and with its mathematical functions.
        Sqlite = "sqlite",
    }
}
use Dialect::*;

/// PostgreSQL cuts longer names short.
const MAX_NAME_BYTES: usize = 63;
/// PostgreSQL's limit on the columns of a query; SQLite's is 2,000.
pub(super) const MAX_BOUND: usize = 1664;

fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.to_string().repeat(2)))
}

impl Dialect {
    /// The same for two names that the engine takes for one.
    pub(super) fn folded(self, name: &str) -> String {
        match self {
            PostgreSql => name
                .char_indices()
                .take_while(|(at, letter)| at + letter.len_utf8() <= MAX_NAME_BYTES)
                .map(|own| own.1)
                .collect(),
            DuckDb | Sqlite => name.to_ascii_lowercase(),
        }
    }

    pub(super) fn name(self, name: &str) -> Result<String> {
        let is_spelt = !name.contains('\0') && (self == Sqlite || !name.is_empty());
        ensure!(is_spelt, Export, "{self} has no name like {name:?}; give the column another");
        // SQLite reads a name in double quotes as text if no column has it.
        Ok(quoted(name, if self == Sqlite { '`' } else { '"' }))
    }

    /// `None` if no column can hold it.
    fn text(self, text: &str) -> Option<String> {
        let plain = quoted(text, '\'');
        match self {
            PostgreSql if text.contains('\0') => None,
            // This form means the same whatever `standard_conforming_strings` says.
            PostgreSql if text.contains('\\') => Some(format!("E{}", plain.replace('\\', "\\\\"))),
            PostgreSql => Some(plain),
            DuckDb => Some(plain.replace('\0', "' || chr(0) || '")),
            Sqlite => Some(plain.replace('\0', "' || char(0) || '")),
        }
    }

    /// A float, to within rounding.
    pub(super) fn number(self, value: f64) -> String {
        let sign = if value < 0.0 { "-" } else { "" };
        match self {
            _ if value.is_finite() => format!("{value:e}"),
            DuckDb => format!("'{sign}Infinity'::DOUBLE"),
            PostgreSql => format!("'{sign}Infinity'::float8"),
            Sqlite => format!("{sign}9e999"),
        }
    }

    /// A float, to the bit. SQLite may misread the last digit, so it gets a ratio of whole numbers.
    pub(super) fn exact(self, value: f64) -> String {
        if self != Sqlite || !value.is_finite() {
            return self.number(value);
        }
        const STEP: f64 = (1u64 << 52) as f64;
        let (mut whole, mut factors) = (value, String::new());
        while whole.abs() > 2.0 * STEP {
            let step = (1..=52)
                .map(|bits| (1u64 << bits) as f64)
                .rfind(|step| (whole / step).fract() == 0.0)
                .unwrap_or(2.0);
            whole /= step;
            _ = write!(factors, " * {step}");
        }
        while whole.fract() != 0.0 {
            let step = (1..=52)
                .map(|bits| (1u64 << bits) as f64)
                .find(|step| (whole * step).fract() == 0.0)
                .unwrap_or(STEP);
            whole *= step;
            _ = write!(factors, " / {step}");
        }
        if factors.is_empty() { whole.to_string() } else { format!("(1.0 * {whole}{factors})") }
    }

    /// What makes a literal, and any `CASE` that ends with it, a float.
    pub(super) fn float_suffix(self) -> &'static str {
        if self == PostgreSql { "::float8" } else { "" }
    }

    /// A column as float64. PostgreSQL has no such cast of a boolean, so those go by way of text.
    pub(super) fn as_float(self, column: &str, may_be_boolean: bool) -> String {
        match self {
            DuckDb => format!("{column}::DOUBLE"),
            PostgreSql if may_be_boolean => format!(
                "CASE pg_typeof({column})::text WHEN 'boolean' THEN {column}::text::boolean::int \
                 WHEN 'real' THEN {column}::text::real ELSE {column}::text::float8 END"
            ),
            PostgreSql => format!("{column}::float8"),
            // A CSV file is imported as text, and a cast makes 0 of any that spells no number.
            Sqlite => format!(
                "CASE WHEN typeof({column}) <> 'text' OR {column} GLOB '*[0-9]*' THEN CAST({column} AS REAL) \
                 ELSE CASE lower({column}) WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 \
                 WHEN 'inf' THEN 9e999 WHEN '-inf' THEN -9e999 END END"
            ),
        }
    }

    /// NaN is above all numbers, in the engines that have it.
    pub(super) fn without_nan(self, float: &str) -> String {
        if self == Sqlite { float.to_owned() } else { format!("NULLIF({float}, 'NaN')") }
    }

    /// A column as text that is compared byte by byte, to find it among `levels`.
    pub(super) fn as_text(self, column: &str, levels: &[String]) -> String {
        match self {
            DuckDb => format!("{column}::text COLLATE \"C\""),
            // A cast would cut the spaces off the end of a `char(n)`.
            PostgreSql if levels.iter().any(|text| text.ends_with(' ')) => {
                format!("CASE WHEN {column} IS NOT NULL THEN concat({column}) END")
            }
            PostgreSql => format!("{column}::text"),
            Sqlite => format!("CAST({column} AS TEXT) COLLATE BINARY"),
        }
    }

    /// The literals for each of `levels`. pandas' booleans as categories have Python's names.
    pub(super) fn texts(self, levels: &[String]) -> Vec<String> {
        let are_booleans = levels.iter().all(|text| text == "True" || text == "False");
        let literals = |text: &String| match (are_booleans, self) {
            (false, _) => self.text(text).unwrap_or_default(),
            (true, Sqlite) => {
                format!("'{text}', '{}', '{}'", text.to_lowercase(), u8::from(text == "True"))
            }
            (true, _) => format!("'{text}', '{}'", text.to_lowercase()),
        };
        levels.iter().map(literals).collect()
    }

    /// A time as whole microseconds; `None` if the engine has no such type.
    pub(super) fn as_microseconds(self, column: &str, quantity: Quantity) -> Option<String> {
        // SQLite has times as ISO text, and its functions keep only milliseconds.
        let (origin, point) = match (self, quantity) {
            (DuckDb, _) => return Some(format!("epoch_us({column})")),
            (PostgreSql, _) => return Some(format!("EXTRACT(EPOCH FROM {column}) * 1000000")),
            (Sqlite, Quantity::Duration) => return None,
            (Sqlite, Quantity::Time) => (2_451_544.5, 9),
            (Sqlite, _) => (2_440_587.5, 20),
        };
        let fraction = format!(
            "CASE substr({column}, {point}, 1) WHEN '.' THEN CAST(substr({column}, {point}, 7) AS REAL) ELSE 0 END"
        );
        Some(format!(
            "CAST(round((julianday({column}) - {origin}) * 86400 - {fraction}) AS INTEGER) * 1000000 \
             + CAST(round({fraction} * 1e6) AS INTEGER)"
        ))
    }

    /// PostgreSQL raises an error where the others give zero or infinity.
    pub(super) fn exp(self, power: &str) -> String {
        match self {
            PostgreSql => format!("exp(LEAST(GREATEST({power}, -700), 700))"),
            DuckDb | Sqlite => format!("exp({power})"),
        }
    }

    /// The one of `values` at this place in ascending order, from 0.
    pub(super) fn ranked(self, values: &[String], place: usize) -> String {
        if self == DuckDb {
            return format!("list_sort([{}])[{}]", values.join(", "), place + 1);
        }
        let rows = values.join(" AS x UNION ALL SELECT ");
        format!("(SELECT x FROM (SELECT {rows} AS x) AS sorted ORDER BY x LIMIT 1 OFFSET {place})")
    }

    /// How the body of [`Self::binding`] refers to a value.
    pub(super) fn bound(self, scope: &str, number: usize) -> String {
        if self == DuckDb { format!("{scope}['v{number}']") } else { format!("{scope}{number}") }
    }

    /// `body`, in which `values` are computed once. No column's name starts with `scope`.
    pub(super) fn binding(
        self,
        scope: &str,
        values: &[(usize, String)],
        body: String,
    ) -> Result<String> {
        if values.is_empty() {
            return Ok(body);
        }
        let count = values.len();
        ensure!(
            self == DuckDb || count <= MAX_BOUND,
            Export,
            "the expression has {count} look-ups or classes, but {self} takes at most {MAX_BOUND}"
        );
        let field = |(number, value): &(usize, String)| match self {
            DuckDb => format!("'v{number}': {value}"),
            PostgreSql | Sqlite => format!("{value} AS {scope}{number}"),
        };
        let fields = Vec::from_iter(values.iter().map(field)).join(", ");
        Ok(match self {
            // DuckDB makes a join of a subquery, which may reorder the rows.
            DuckDb => format!("[{body} FOR {scope} IN [{{{fields}}}]][1]"),
            // The offset keeps the planner from writing each value out at every use.
            PostgreSql => format!("(SELECT {body} FROM (SELECT {fields} OFFSET 0) AS {scope})"),
            Sqlite => format!("(SELECT {body} FROM (SELECT {fields}))"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_cannot_end_a_name_or_a_text() -> Result<()> {
        let awkward = r#"a'"`\b"#;
        assert_eq!(DuckDb.name(awkward)?, r#""a'""`\b""#);
        assert_eq!(Sqlite.name(awkward)?, r#"`a'"``\b`"#);
        assert_eq!(DuckDb.text(awkward).unwrap(), r#"'a''"`\b'"#);
        assert_eq!(PostgreSql.text(awkward).unwrap(), r#"E'a''"`\\b'"#);
        assert!(PostgreSql.name("a\0").is_err() && PostgreSql.text("a\0").is_none());
        Ok(())
    }
}
