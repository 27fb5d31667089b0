//! Randomness keyed by seed and position, so that no draw depends on the order of work.

/// A node in a tree of independent random streams.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key(u64);

impl Key {
    pub fn new(seed: u64) -> Self {
        Key(0).at(seed)
    }

    /// The key at `position` in this stream: one step of SplitMix64 (Steele, Lea and Flood, 2014).
    #[inline(always)]
    pub fn at(self, position: u64) -> Self {
        let x = self.0.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        Key(x ^ (x >> 31))
    }

    /// Uniform over all 64-bit values.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0
    }

    /// Uniform in [0, 1).
    #[inline(always)]
    pub fn uniform(self) -> f64 {
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }
}
