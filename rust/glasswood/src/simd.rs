//! The choice of vector instructions, made at run time.

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, f32x8, mask8x16, prelude::*, u8x16};

/// An instruction set that this CPU supports. All levels give the same bits.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    pub(crate) level: Level,
    name: &'static str,
}

impl SimdLevel {
    /// Every level that this CPU supports, narrowest first.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            ("sse2", best.as_sse2().map(Level::Sse2)),
            ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
            ("avx2", best.as_avx2().map(Level::Avx2)),
            ("avx512", best.as_avx512().map(Level::Avx512)),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels =
            [(if cfg!(target_arch = "aarch64") { "neon" } else { "portable" }, Some(best))];
        levels.into_iter().filter_map(|(name, level)| Some(Self { level: level?, name })).collect()
    }

    /// `sse2`, `sse4.2`, `avx2`, `avx512`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        self.name
    }
}

impl Default for SimdLevel {
    /// The available level that the environment variable `GLASSWOOD_SIMD` names, else the widest.
    fn default() -> Self {
        static CHOSEN: LazyLock<SimdLevel> = LazyLock::new(|| {
            let wanted = std::env::var("GLASSWOOD_SIMD").unwrap_or_default();
            let named = SimdLevel::available().into_iter().find(|level| level.name == wanted);
            let baseline = SimdLevel { level: Level::baseline(), name: "portable" };
            named.or_else(|| SimdLevel::available().pop()).unwrap_or(baseline)
        });
        *CHOSEN
    }
}

/// Compiles an expression once per instruction set and runs the one for `$level`. Only functions
/// marked `#[inline(always)]` inherit the instruction set.
macro_rules! vectorized {
    ($level:expr, $simd:pat => $body:expr) => {
        fearless_simd::dispatch!($level.level, $simd => $body)
    };
}
pub(crate) use vectorized;

/// A closure that inherits the instruction set of the function that calls it.
macro_rules! inlined {
    ($closure:expr) => {
        std::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}
pub(crate) use inlined;

/// Eight floats as they are kept between kernels, whatever the instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(32))]
pub(crate) struct Lanes(pub [f32; Lanes::COUNT]);

impl Lanes {
    pub const COUNT: usize = 8;

    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S) -> f32x8<S> {
        f32x8::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, values: f32x8<S>) {
        values.store_array(&mut self.0);
    }

    #[inline(always)]
    pub fn add<S: Simd>(&mut self, values: f32x8<S>) {
        self.set(self.get(values.token()) + values);
    }
}

impl<S: Simd> From<f32x8<S>> for Lanes {
    #[inline(always)]
    fn from(values: f32x8<S>) -> Self {
        Lanes(values.to_array())
    }
}

/// The last few values of a slice, filled up with the first of them to make a whole step.
#[cold]
pub(crate) fn padded<T: Copy, const N: usize>(values: &[T]) -> [T; N] {
    std::array::from_fn(|at| *values.get(at).unwrap_or(&values[0]))
}

/// Starts loading `slice[index]` into the second-level cache. The index may be out of range.
#[inline(always)]
pub(crate) fn prefetch<T>(slice: &[T], index: usize) {
    let address = slice.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, and every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that never faults and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly));
    }
    let _ = address;
}

/// Turns 16 rows of 16 bytes into 16 columns.
#[inline(always)]
pub(crate) fn transpose<S: Simd>(square: [u8x16<S>; 16]) -> [u8x16<S>; 16] {
    /// Rotates each byte's 8-bit position (row, column) left by one bit.
    #[inline(always)]
    fn shuffle<S: Simd>(square: [u8x16<S>; 16]) -> [u8x16<S>; 16] {
        let mut shuffled = square;
        for at in 0..8 {
            (shuffled[2 * at], shuffled[2 * at + 1]) = square[at].interleave(square[at + 8]);
        }
        shuffled
    }
    shuffle(shuffle(shuffle(shuffle(square))))
}

/// A set of bytes, held in registers.
pub(crate) struct ByteSet<S: Simd> {
    low: u8x16<S>,
    high: u8x16<S>,
}

impl<S: Simd> ByteSet<S> {
    /// From a bit for each byte value.
    #[inline(always)]
    pub fn new(simd: S, bits: &[u8]) -> Self {
        ByteSet {
            low: u8x16::from_slice(simd, &bits[..16]),
            high: u8x16::from_slice(simd, &bits[16..32]),
        }
    }

    #[inline(always)]
    pub fn contains(&self, bytes: u8x16<S>) -> mask8x16<S> {
        let bit = u8x16::from_fn(self.low.token(), |lane| 1 << (lane % 8)).swizzle_dyn(bytes & 7);
        (self.low.concat_swizzle_dyn(self.high, bytes >> 3) & bit).simd_eq(bit)
    }
}
