//! Random choices keyed on what they are for, so that no result depends on the order of events.

use rand::SeedableRng;
pub use rand::rngs::Xoshiro256PlusPlus as Generator;

/// Well-mixed bits that depend on both `key` and `value`. Chain it to key on more values.
#[inline]
pub fn mix(key: u64, value: u64) -> u64 {
    // The output function of SplitMix64.
    let mut z = key.wrapping_add(value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// One of `0..count`, from the high half of mixed bits.
#[inline]
pub fn below(bits: u64, count: u32) -> u32 {
    (((bits >> 32) * u64::from(count)) >> 32) as u32
}

/// A generator for one `purpose`, independent of those for others.
pub fn generator(seed: u64, purpose: &str, index: u64) -> Generator {
    let key = purpose.bytes().fold(seed, |key, byte| mix(key, byte.into()));
    Generator::seed_from_u64(mix(key, index))
}
