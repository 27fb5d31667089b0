//! Long lists of numbers as base64, which is half the size of decimals and many times as quick.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::extended::Numbers;

const MAX_LISTED: usize = 8;

cfg_select! {
    any(target_arch = "x86_64", target_arch = "aarch64") => {
        use base64::engine::{Simd, general_purpose::PAD};
        static BASE64: std::sync::LazyLock<Simd> = std::sync::LazyLock::new(|| Simd::standard(PAD));
    }
    _ => {
        use base64::prelude::BASE64_STANDARD as BASE64;
    }
}

/// A list on its way to or from a file. It is unpacked after parsing, where threads can share that.
pub(super) enum Packed<'a> {
    Numbers(Cow<'a, [f64]>),
    Text(Cow<'a, [u8]>),
}

impl Default for Packed<'_> {
    fn default() -> Self {
        Packed::Numbers(Cow::default())
    }
}

/// Each type's name and the type, from the narrowest up.
macro_rules! types {
    ($($name:literal $type:ty),+) => {
        fn pack(values: &[f64]) -> String {
            $(if values.iter().all(|&value| f64::from(value as $type).to_bits() == value.to_bits()) {
                let bytes = Vec::from_iter(values.iter().map(|&value| (value as $type).to_le_bytes()));
                let mut text = $name.to_owned();
                BASE64.encode_string(bytes.as_flattened(), &mut text);
                return text;
            })+
            unreachable!("the last type holds every value")
        }

        fn unpack(text: &[u8]) -> Option<Vec<f64>> {
            $(if let Some(text) = text.strip_prefix($name.as_bytes()) {
                const SIZE: usize = size_of::<$type>();
                let mut values = vec![<$type>::default(); base64::decoded_len_estimate(text.len()).div_ceil(SIZE)];
                let length = BASE64.decode_slice(text, bytemuck::cast_slice_mut(&mut values)).ok()?;
                values.truncate(length / SIZE);
                let widen = |value: $type| <$type>::from_le_bytes(value.to_ne_bytes()).into();
                return length.is_multiple_of(SIZE).then(|| values.into_iter().map(widen).collect());
            })+
            None
        }
    };
}
types!("u1:" u8, "u2:" u16, "f4:" f32, "f8:" f64);

impl<'a> Packed<'a> {
    pub fn of(values: &'a [f64]) -> Self {
        Packed::Numbers(values.into())
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Packed::Numbers(values) if values.is_empty())
    }

    pub fn into_vec(self) -> Result<Vec<f64>, &'static str> {
        match self {
            Packed::Numbers(values) => Ok(values.into_owned()),
            Packed::Text(text) => unpack(&text).ok_or("a packed list is damaged"),
        }
    }

    /// The same, for positions and counts.
    pub fn into_whole(self) -> Result<Vec<u32>, &'static str> {
        let values = self.into_vec()?;
        // Unlike a cast, this sum vectorises.
        let whole = Vec::from_iter(
            values.iter().map(|value| (value + (1u64 << 52) as f64).to_bits() as u32),
        );
        let are_exact = whole
            .iter()
            .zip(values)
            .fold(true, |all, (&whole, value)| all & (f64::from(whole) == value));
        are_exact.then_some(whole).ok_or("a position is not a whole number of 32 bits")
    }
}

impl<T: Into<f64>> FromIterator<T> for Packed<'_> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Packed::Numbers(values.into_iter().map(T::into).collect())
    }
}

impl Serialize for Packed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Packed::Numbers(few) if few.len() <= MAX_LISTED => {
                Numbers::of(few).serialize(serializer)
            }
            Packed::Numbers(values) => serializer.serialize_str(&pack(values)),
            Packed::Text(text) => serializer.serialize_str(&String::from_utf8_lossy(text)),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Packed<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // As bytes, a string is not checked twice. serde_json then takes a list too.
        deserializer.deserialize_bytes(Reader)
    }
}

struct Reader;

impl<'de> Visitor<'de> for Reader {
    type Value = Packed<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of numbers, or their base64")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Packed<'de>, A::Error> {
        Ok(Packed::Numbers(
            Numbers::deserialize(SeqAccessDeserializer::new(items))?.into_vec().into(),
        ))
    }

    fn visit_borrowed_bytes<E>(self, text: &'de [u8]) -> Result<Packed<'de>, E> {
        Ok(Packed::Text(text.into()))
    }

    fn visit_bytes<E>(self, text: &[u8]) -> Result<Packed<'de>, E> {
        Ok(Packed::Text(text.to_owned().into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_takes_the_narrowest_type_that_loses_no_bit() {
        let cases =
            [(255.0, "u1"), (256.0, "u2"), (-0.0, "f4"), (f64::INFINITY, "f4"), (0.1, "f8")];
        for (last, name) in cases.into_iter().chain([(f64::from_bits(u64::MAX), "f8")]) {
            let text = pack(&[0.0, 7.0, last]);
            assert_eq!(&text[..2], name);
            assert_eq!(unpack(text.as_bytes()).unwrap()[2].to_bits(), last.to_bits());
            assert_eq!(unpack(&text.as_bytes()[1..]), None);
        }
        assert_eq!(unpack(b"f8:AAAA"), None);
    }
}
