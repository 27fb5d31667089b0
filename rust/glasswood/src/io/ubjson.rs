//! Universal Binary JSON, which is XGBoost's default file format.

use serde_json::{Map, Value};

use crate::error::{Error, Result, ensure};

const MAX_DEPTH: usize = 64;

/// Numbers that JSON lacks become the strings that Rust parses them from.
pub(super) fn parse(mut bytes: &[u8]) -> Result<Value> {
    let [marker] = take(&mut bytes)?;
    value(marker, &mut bytes, 0)
}

fn cut_short() -> Error {
    Error::ModelFile("it is cut short".to_owned())
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
    *bytes = rest;
    Ok(*taken)
}

fn value(marker: u8, bytes: &mut &[u8], depth: usize) -> Result<Value> {
    let float = |x: f64| if x.is_finite() { x.into() } else { x.to_string().into() };
    Ok(match marker {
        b'Z' => Value::Null,
        b'T' | b'F' => (marker == b'T').into(),
        b'i' => i8::from_be_bytes(take(bytes)?).into(),
        b'U' | b'C' => u8::from_be_bytes(take(bytes)?).into(),
        b'I' => i16::from_be_bytes(take(bytes)?).into(),
        b'l' => i32::from_be_bytes(take(bytes)?).into(),
        b'L' => i64::from_be_bytes(take(bytes)?).into(),
        b'd' => float(f32::from_be_bytes(take(bytes)?).into()),
        b'D' => float(f64::from_be_bytes(take(bytes)?)),
        b'S' => text(bytes)?.into(),
        b'[' => {
            let mut items = Vec::new();
            container(bytes, b']', depth, |bytes, read| read(bytes).map(|item| items.push(item)))?;
            items.into()
        }
        b'{' => {
            let mut members = Map::new();
            container(bytes, b'}', depth, |bytes, read| {
                Ok(_ = members.insert(text(bytes)?, read(bytes)?))
            })?;
            members.into()
        }
        _ => {
            return Err(Error::ModelFile(format!(
                "{:?} is not a type of UBJSON",
                char::from(marker)
            )));
        }
    })
}

/// No length can pass the bytes that are left, so none makes a large allocation.
fn length(bytes: &mut &[u8]) -> Result<usize> {
    let [marker] = take(bytes)?;
    ensure!(b"iUIlL".contains(&marker), ModelFile, "a length is not a whole number");
    let length = value(marker, bytes, 0)?.as_u64().filter(|&length| length <= bytes.len() as u64);
    Ok(length.ok_or_else(cut_short)? as usize)
}

fn text(bytes: &mut &[u8]) -> Result<String> {
    let length = length(bytes)?;
    let text = std::str::from_utf8(bytes.split_off(..length).ok_or_else(cut_short)?);
    text.map(str::to_owned).map_err(|error| Error::ModelFile(error.to_string()))
}

/// Calls `item` for each element, with the function that reads its value.
fn container(
    bytes: &mut &[u8],
    end: u8,
    depth: usize,
    mut item: impl FnMut(&mut &[u8], &dyn Fn(&mut &[u8]) -> Result<Value>) -> Result<()>,
) -> Result<()> {
    ensure!(depth < MAX_DEPTH, ModelFile, "it is nested too deeply");
    let skip =
        |bytes: &mut &[u8], marker: u8| bytes.first() == Some(&marker) && take::<1>(bytes).is_ok();
    let shared_type = if skip(bytes, b'$') { Some(take::<1>(bytes)?[0]) } else { None };
    // Elements that take no bytes could multiply without bound.
    ensure!(
        shared_type.is_none_or(|marker| !b"ZTF".contains(&marker)),
        ModelFile,
        "a list has an empty type"
    );
    let read = |bytes: &mut &[u8]| {
        let [marker] = shared_type.map_or_else(|| take(bytes), |marker| Ok([marker]))?;
        value(marker, bytes, depth + 1)
    };
    if skip(bytes, b'#') {
        return (0..length(bytes)?).try_for_each(|_| item(bytes, &read));
    }
    while !skip(bytes, end) {
        item(bytes, &read)?;
    }
    Ok(())
}
