//! Numbers that JSON can only say with a string: infinite ones, NaN, and bulk that no one reads.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use bytemuck::{Pod, Zeroable};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{DeserializeSeed, Error, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Extended(pub f64);

/// A list of them, borrowed for writing.
#[derive(Serialize, Deserialize)]
pub(super) struct Numbers<'a>(Cow<'a, [Extended]>);

impl<'a> Numbers<'a> {
    pub fn of(values: &'a [f64]) -> Self {
        Numbers(Cow::Borrowed(bytemuck::cast_slice(values)))
    }

    pub fn into_vec(self) -> Vec<f64> {
        bytemuck::cast_vec(self.0.into_owned())
    }
}

impl Serialize for Extended {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f64::INFINITY => serializer.serialize_str("inf"),
            f64::NEG_INFINITY => serializer.serialize_str("-inf"),
            value if value.is_nan() => serializer.serialize_str("nan"),
            value => serializer.serialize_f64(value),
        }
    }
}

impl<'de> Deserialize<'de> for Extended {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader).map(Extended)
    }
}

struct Reader;

impl Visitor<'_> for Reader {
    type Value = f64;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a number")
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<f64, E> {
        let value = text.parse().ok().filter(|value: &f64| !value.is_finite());
        value.ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}

/// Lists of lists of them, flattened as they are read. An untagged enum would hold a copy of the
/// whole for each level.
pub(super) struct Nested(Vec<f64>);

impl Nested {
    pub fn into_vec(self) -> Vec<f64> {
        self.0
    }
}

impl<'de> Deserialize<'de> for Nested {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut all = Nested(Vec::new());
        deserializer.deserialize_seq(&mut all)?;
        Ok(all)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Nested {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Nested {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("nested lists of numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.0.push(value);
        Ok(())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.visit_f64(Reader.visit_str(text)?)
    }
}

/// Numbers that are written as base64 of little-endian float64 if they are many: that is half the size
/// of decimals, and many times as quick.
#[derive(Default)]
pub(super) struct Packed<'a>(pub Cow<'a, [f64]>);

const MAX_LISTED: usize = 32;

cfg_select! {
    any(target_arch = "x86_64", target_arch = "aarch64") => {
        use base64::engine::{Simd, general_purpose::PAD};
        static BASE64: std::sync::LazyLock<Simd> = std::sync::LazyLock::new(|| Simd::standard(PAD));
    }
    _ => {
        use base64::prelude::BASE64_STANDARD as BASE64;
    }
}

impl Serialize for Packed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.len() <= MAX_LISTED {
            return Numbers::of(&self.0).serialize(serializer);
        }
        let bytes = Vec::from_iter(self.0.iter().map(|value| value.to_le_bytes()));
        serializer.serialize_str(&BASE64.encode(bytes.as_flattened()))
    }
}

impl<'de> Deserialize<'de> for Packed<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Unpacker).map(|values| Packed(values.into()))
    }
}

struct Unpacker;

impl<'de> Visitor<'de> for Unpacker {
    type Value = Vec<f64>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of numbers, or their base64")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<f64>, A::Error> {
        Vec::<Extended>::deserialize(SeqAccessDeserializer::new(items)).map(bytemuck::cast_vec)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<f64>, E> {
        let mut values = vec![0f64; base64::decoded_len_estimate(text.len()).div_ceil(8)];
        let length =
            BASE64.decode_slice(text, bytemuck::cast_slice_mut(&mut values)).map_err(E::custom)?;
        if !length.is_multiple_of(8) {
            return Err(E::invalid_length(length, &"a multiple of 8 bytes"));
        }
        values.truncate(length / 8);
        values.iter_mut().for_each(|value| *value = f64::from_le_bytes(value.to_ne_bytes()));
        Ok(values)
    }
}
