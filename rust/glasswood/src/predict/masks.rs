//! A bit for each row of a block.
//!
//! Which bit stands for which row is whatever [`transpose`] makes of it. Going back to bytes undoes that.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{prelude::*, u32x8};

use super::BLOCK_ROWS;
use crate::simd::inlined;

/// A byte for each row.
pub(super) type Plane = [Mask; 8];

/// A set of rows in a register.
pub(super) type Rows<S> = u32x8<S>;

/// A set of rows in memory, or an eighth of a plane.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub(super) struct Mask([u32; BLOCK_ROWS / 32]);

/// Where a block's masks have the empty set.
pub(super) const NO_ROWS: u32 = 0;
/// As many as a byte can number.
pub(super) const MAX_EXITS: usize = 256;

/// Working memory for the way through a top. The first slot always holds all rows.
pub(super) struct Slots(pub [Mask; MAX_EXITS + 8]);

impl Default for Slots {
    fn default() -> Self {
        Slots([Mask([u32::MAX; _]); _])
    }
}

impl Mask {
    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S) -> Rows<S> {
        Rows::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, rows: Rows<S>) {
        rows.store_array(&mut self.0);
    }
}

#[inline(always)]
pub(super) fn bytes(plane: &Plane) -> &[u8; BLOCK_ROWS] {
    bytemuck::cast_ref(plane)
}

#[inline(always)]
pub(super) fn bytes_mut(plane: &mut Plane) -> &mut [u8; BLOCK_ROWS] {
    bytemuck::cast_mut(plane)
}

/// The rows whose byte has each bit, from the lowest up.
#[inline(always)]
pub(super) fn to_bits<S: Simd>(simd: S, plane: &Plane) -> [Rows<S>; 8] {
    let mut parts = [Rows::splat(simd, 0); 8];
    for (part, stored) in parts.iter_mut().zip(plane) {
        *part = stored.get(simd);
    }
    transpose(parts)
}

/// The inverse of [`to_bits`].
#[inline(always)]
pub(super) fn from_bits<S: Simd>(bits: [Rows<S>; 8], plane: &mut Plane) {
    store(transpose(bits), plane);
}

#[inline(always)]
pub(super) fn store<S: Simd>(all: [Rows<S>; 8], masks: &mut [Mask; 8]) {
    for (mask, rows) in masks.iter_mut().zip(all) {
        mask.set(rows);
    }
}

/// At each byte's place, swaps bit `i` of vector `j` with bit `j` of vector `i`.
#[inline(always)]
fn transpose<S: Simd>(mut square: [Rows<S>; 8]) -> [Rows<S>; 8] {
    let mut swap = inlined!(|distance: usize, kept: u32| {
        for pair in 0..4 {
            let low = pair / distance * 2 * distance + pair % distance;
            let change = ((square[low] >> distance as u32) ^ square[low + distance]) & kept;
            square[low] ^= change << distance as u32;
            square[low + distance] ^= change;
        }
    });
    swap(1, 0x5555_5555);
    swap(2, 0x3333_3333);
    swap(4, 0x0f0f_0f0f);
    square
}

/// Writes the rows whose byte is at least 0, at least 1 and so on, for as many as `masks` holds.
#[inline(always)]
pub(super) fn write_at_least<S: Simd>(simd: S, plane: &Plane, masks: &mut [[Mask; 16]]) {
    let bits = to_bits(simd, plane);
    let (low, high) = (at_least(simd, &bits[..4]), at_least(simd, &bits[4..]));
    for (masks, &[reaches, passes]) in masks.iter_mut().zip(high.array_windows()) {
        for (mask, &low) in masks.iter_mut().zip(&low) {
            mask.set(passes | (reaches & low));
        }
    }
}

/// For 0 to 16, the rows whose four bits make at least that number.
#[inline(always)]
fn at_least<S: Simd>(simd: S, bits: &[Rows<S>]) -> [Rows<S>; 17] {
    let mut rows = [Rows::splat(simd, 0); 17];
    rows[0] = Rows::splat(simd, u32::MAX);
    for (place, &bit) in bits.iter().enumerate() {
        for number in 0..1 << place {
            (rows[number], rows[number + (1 << place)]) = (rows[number] | bit, rows[number] & bit);
        }
    }
    rows
}
