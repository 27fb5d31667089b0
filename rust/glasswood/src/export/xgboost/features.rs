//! The names, types and categories of the features.

use super::integers;
use crate::data::{Category, FeatureKind, Quantity, Schema};
use crate::error::{Error, Result, ensure};
use crate::export::document::Document::{self, Integer, List};

/// XGBoost holds a category's code in a float32.
pub(super) const MAX_CODE: i64 = 1 << 24;
const INT64: i32 = 15;

pub(super) struct Columns {
    pub names: Document,
    pub types: Document,
    pub categories: Document,
}

pub(super) fn describe(schema: &Schema) -> Result<Columns> {
    let (mut encodings, mut ends, mut order) = (Vec::new(), vec![0], Vec::new());
    for (feature, kind) in schema.kinds.iter().enumerate() {
        let refuse = |fault: &str| {
            Error::Export(format!("{} {fault} before the fit", schema.label(feature)))
        };
        let is_code = |category: &Category| matches!(category, Category::Integer(0..MAX_CODE));
        let named = match kind {
            FeatureKind::Ordered(quantity) if *quantity != Quantity::Number => {
                return Err(refuse("holds times, which XGBoost lacks; make them numbers"));
            }
            FeatureKind::Coded(all) if !all.iter().all(is_code) => {
                return Err(refuse(
                    "has codes that are not whole numbers from 0 to 2²⁴; make it a string column",
                ));
            }
            FeatureKind::Categorical(all) => &all[..],
            _ => &[],
        };
        let encoding = encoding(named, &mut order);
        encodings.push(encoding.ok_or_else(|| {
            refuse("has categories that are neither text nor integers; make them strings")
        })?);
        ends.push(order.len() as i64);
        ensure!(
            kind.category_count() <= Some(MAX_CODE as usize),
            Export,
            "{} has codes past 2²⁴",
            schema.label(feature)
        );
    }
    if order.is_empty() {
        (encodings, ends) = Default::default();
    }
    let has_types = schema.kinds.iter().any(|kind| kind.category_count().is_some());
    let type_of = |kind: &FeatureKind| {
        Document::text(if kind.category_count().is_some() { "c" } else { "float" })
    };
    Ok(Columns {
        names: List(schema.names().into_iter().flatten().map(Document::text).collect()),
        types: List(schema.kinds.iter().filter(|_| has_types).map(type_of).collect()),
        categories: Document::object([
            ("enc", List(encodings)),
            ("feature_segments", integers(b'l', ends)),
            ("sorted_idx", integers(b'l', order)),
        ]),
    })
}

/// Also appends the categories' codes in the order that XGBoost searches them in.
fn encoding(all: &[Category], order: &mut Vec<i64>) -> Option<Document> {
    let mut codes = Vec::from_iter(0..all.len() as i64);
    if let Some(Category::Integer(_)) = all.first() {
        let number = |category: &Category| {
            if let Category::Integer(value) = category { Some(*value) } else { None }
        };
        order.append(&mut codes);
        let values = integers(b'L', all.iter().map(number).collect::<Option<Vec<_>>>()?);
        return Some(Document::object([("type", Integer(INT64)), ("values", values)]));
    }
    // It holds and compares the bytes as signed.
    let bytes = |category: &Category| match category {
        Category::Text(text) => {
            Some(Vec::from_iter(text.bytes().map(|byte| i64::from(byte as i8))))
        }
        _ => None,
    };
    let texts = all.iter().map(bytes).collect::<Option<Vec<_>>>()?;
    codes.sort_by_key(|&code| &texts[code as usize]);
    order.append(&mut codes);
    let ends = texts.iter().scan(0, |end, text| {
        *end += text.len() as i64;
        Some(*end)
    });
    let offsets = (!all.is_empty()).then_some(0).into_iter().chain(ends);
    Some(Document::object([
        ("offsets", integers(b'l', offsets)),
        ("values", integers(b'i', texts.concat())),
    ]))
}
