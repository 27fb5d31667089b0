//! Strings that are read in place, and looked up among a feature's categories.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::UNKNOWN;
use super::chunks::Chunks;
use super::column::Category;

/// The most bytes that an Arrow string view holds in itself.
pub(super) const SHORT: usize = 12;

/// A string in the form that is quickest to hash and compare.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key<'a> {
    /// Its Arrow view, in halves: four bytes of length, then its bytes, then zeros.
    Short([u64; 2]),
    Long(&'a [u8]),
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub fn of_view(view: u128) -> Self {
        Key::Short([view as u64, (view >> 64) as u64])
    }

    /// The string at this place in a buffer.
    #[inline(always)]
    pub fn at(buffer: &'a [u8], place: Range<usize>) -> Self {
        let text = &buffer[place.clone()];
        if text.len() > SHORT {
            return Key::Long(text);
        }
        // Reading past its end and masking is quicker than a copy of unknown length.
        let bytes = buffer[place.start..]
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)));
        let own = u128::from_le_bytes(bytes) & ((1 << (8 * text.len())) - 1);
        Self::of_view(own << 32 | text.len() as u128)
    }

    pub fn of(text: &'a str) -> Self {
        Self::at(text.as_bytes(), 0..text.len())
    }

    pub fn to_category(self) -> Category {
        let text = |bytes: &[u8]| Category::Text(String::from_utf8_lossy(bytes).into_owned());
        match self {
            Key::Long(bytes) => text(bytes),
            Key::Short(halves) => {
                text(&halves.map(u64::to_le_bytes).as_flattened()[4..][..halves[0] as u32 as usize])
            }
        }
    }
}

/// One chunk of a column of strings.
pub(super) trait Strings: Send + Sync {
    /// `None` for a null.
    fn key(&self, row: usize) -> Option<Key<'_>>;

    /// Fills `out` with the codes from row `start` on.
    fn look_up(&self, start: usize, lexicon: &Lexicon, out: &mut [f64]) {
        for (row, code) in (start..).zip(out) {
            *code = match self.key(row) {
                Some(key) => lexicon.code(key),
                None => f64::NAN,
            };
        }
    }
}

pub(super) type Text = Chunks<Box<dyn Strings>>;

impl Text {
    /// Fills `out` with a number for each string from row `start` on, and NaN for a null.
    pub fn map(&self, start: usize, out: &mut [f64], number: impl Fn(Key) -> f64) {
        self.read(start, out, |chunk, first, out| {
            for (row, slot) in (first..).zip(out) {
                *slot = chunk.key(row).map_or(f64::NAN, &number);
            }
        });
    }

    pub fn keys(&self) -> impl Iterator<Item = Option<Key<'_>>> {
        self.iter().flat_map(|(rows, chunk)| (0..rows).map(|row| chunk.key(row)))
    }
}

/// The codes of a feature's categories that are text.
#[derive(Default)]
pub(super) struct Lexicon {
    short: HashMap<[u64; 2], f64>,
    long: HashMap<Box<[u8]>, f64>,
}

impl Lexicon {
    pub fn new(categories: &[Category]) -> Self {
        let mut lexicon = Lexicon::default();
        for (code, category) in categories.iter().enumerate() {
            if let Category::Text(text) = category {
                lexicon.add(text, code as f64);
            }
        }
        lexicon
    }

    /// A text that it has already keeps its code.
    pub fn add(&mut self, text: &str, code: f64) {
        match Key::of(text) {
            Key::Short(view) => self.short.entry(view).or_insert(code),
            Key::Long(bytes) => self.long.entry(bytes.into()).or_insert(code),
        };
    }

    #[inline(always)]
    pub fn code(&self, key: Key) -> f64 {
        *match key {
            Key::Short(view) => self.short.get(&view),
            Key::Long(bytes) => self.long.get(bytes),
        }
        .unwrap_or(&UNKNOWN)
    }
}

/// A schema's lexicons by feature, made on first use. A clone starts without them, because schemas
/// are cloned to be changed.
#[derive(Default)]
pub(crate) struct Lexicons(pub(super) OnceLock<HashMap<usize, OnceLock<Lexicon>>>);

impl Clone for Lexicons {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Lexicons {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for Lexicons {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("..")
    }
}
