//! Numbers that JSON can only say with a string: infinite ones and NaN.

use std::borrow::Cow;
use std::fmt;

use bytemuck::{Pod, Zeroable};
use serde::de::{DeserializeSeed, Error, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Extended(pub f64);

/// A list of them, borrowed for writing.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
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
            value if f64::from(value as u32).to_bits() == value.to_bits() => {
                serializer.serialize_u32(value as u32)
            }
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
