//! Any bytes give either an error that names the cause, or a model that can be used.

#![no_main]

#[path = "../../rust/glasswood/tests/damaged/exercise.rs"]
mod exercise;

use fastrand::Rng;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use serde_json::Value;

fuzz_target!(|bytes: &[u8]| drop(exercise::load_and_use(bytes)));

// Most changes of bytes only break the syntax, so most mutations change values instead.
fuzz_mutator!(|bytes: &mut [u8], size: usize, most: usize, seed: u32| {
    let rng = &mut Rng::with_seed(seed.into());
    match (rng.u8(..5) > 0).then(|| mutate_file(&bytes[..size], rng)).flatten() {
        Some(new) if new.len() <= most => {
            bytes[..new.len()].copy_from_slice(&new);
            new.len()
        }
        _ => fuzzer_mutate(bytes, size, most),
    }
});

const NUMBERS: &str = "0 1 2 3 -1 -2 -0.0 0.5 255 256 65535 65536 16777216 2147483647 2147483648 \
    4294967295 4294967296 9223372036854775808 18446744073709551615 3e38 1e308 -1e308 5e-324 \
    nan inf -inf";
const OTHERS: &str = r#"[null, true, false, "", [], {}, [[]], [0], "empty", {"truncated": 4294967295},
    {"truncated": 254}, {"coded": []}, {"categorical": []}, {"decimal": "nan"}, {"ordered": "date"},
    {"cuts": []}, {"categories": []}, "argmax", "sorted", "softmax", "mlogit", "lightgbm", "xgboost",
    "interpret", "ordinal"]"#;

fn mutate_file(bytes: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let text = std::str::from_utf8(bytes).ok()?;
    if !text.starts_with("tree") {
        let mut document =
            serde_json::from_str(&text.replace(",NaN", ",0").replace("[NaN", "[0")).ok()?;
        mutate(&mut document, rng);
        return serde_json::to_vec(&document).ok();
    }
    let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
    let line = rng.choice(&mut lines)?;
    if let Some(json) = line.strip_prefix("pandas_categorical:") {
        let json = String::from_utf8(mutate_file(json.as_bytes(), rng)?).ok()?;
        *line = format!("pandas_categorical:{json}");
    } else {
        let (key, words) = line.split_once('=')?;
        let mut words = Value::from_iter(words.split(' '));
        mutate(&mut words, rng);
        let words = words.to_string().replace(['[', ']', '"'], "").replace(',', " ");
        *line = format!("{key}={words}");
    }
    Some(lines.join("\n").into())
}

/// The JSON pointer of every value.
fn places(value: &Value, place: String, all: &mut Vec<String>) {
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        places(item, format!("{place}/{at}"), all);
    }
    for (key, item) in value.as_object().into_iter().flatten() {
        places(item, format!("{place}/{key}"), all);
    }
    all.push(place);
}

fn mutate(document: &mut Value, rng: &mut Rng) -> Option<()> {
    let mut all = Vec::new();
    places(document, String::new(), &mut all);
    let other = document.pointer(rng.choice(&all)?)?.clone();
    let value = document.pointer_mut(rng.choice(&all)?)?;
    let number = rng.choice(Vec::from_iter(NUMBERS.split(' ')))?;
    let parsed = serde_json::from_str(number).unwrap_or_else(|_| Value::from(number));
    match (rng.u8(..8), value) {
        (0, value) => *value = other,
        (1, value) => *value = rng.choice(serde_json::from_str::<Vec<Value>>(OTHERS).ok()?)?,
        (choice, Value::Array(items)) if !items.is_empty() => {
            let at = rng.usize(..items.len());
            match choice {
                2 => items.truncate(at),
                3 => _ = items.remove(at),
                4 => items.push(items[at].clone()),
                5 => items.swap(0, at),
                6 => items.clear(),
                _ => items.fill(parsed),
            }
        }
        (_, Value::Object(members)) => _ = members.remove(&rng.choice(members.keys())?.clone()),
        (_, Value::String(text)) => *text = number.to_owned(),
        (_, value) => *value = parsed,
    }
    Some(())
}
