//! The breakdown of an explained run, which is copied several times for each message and so must be small.
//!
//! A time for every cause would fill ten cache lines, but one run has few causes. So a breakdown is a small hash
//! table of 32-bit counters, in two cache lines. A time that outgrows its counter carries over into a second
//! one. When the table is full, it is emptied into a whole array, which all later copies share.

use std::rc::Rc;

use super::{Breakdown, Cause};
use crate::Time;

const COUNTERS: usize = 24;
/// The key of a counter that is not in use.
const FREE: u8 = u8::MAX;
/// Added to the number of a cause, it gives the key for the upper 32 bits of its time.
const UPPER: u8 = 0x80;

type AllCauses = [Time; Cause::ALL.len()];

#[derive(Clone)]
pub(crate) struct TimeByCause {
    /// What each counter counts. A key is in the first place, from its remainder on, that was free.
    keys: [u8; COUNTERS],
    counters: [u32; COUNTERS],
    /// What was charged before the table was last emptied.
    earlier: Option<Rc<AllCauses>>,
}

impl Default for TimeByCause {
    fn default() -> TimeByCause {
        TimeByCause { keys: [FREE; COUNTERS], counters: [0; COUNTERS], earlier: None }
    }
}

impl TimeByCause {
    #[inline(always)]
    fn counter(&mut self, key: u8) -> &mut u32 {
        let home = usize::from(key) % COUNTERS;
        let place = if self.keys[home] == key { home } else { self.place_from(home, key) };
        &mut self.counters[place]
    }

    /// The place of `key`, which gets one if it has none.
    #[inline(always)]
    fn place_from(&mut self, home: usize, key: u8) -> usize {
        let mut place = home;
        while self.keys[place] != key {
            if self.keys[place] == FREE {
                self.keys[place] = key;
                break;
            }
            place = if place + 1 == COUNTERS { 0 } else { place + 1 };
            if place == home {
                self.empty_table();
            }
        }
        place
    }

    #[cold]
    fn empty_table(&mut self) {
        *self = TimeByCause { earlier: Some(Rc::new(self.totals())), ..TimeByCause::default() };
    }

    /// Adds a multiple of 2^32 picoseconds. A sum that saturates is beyond the end of the clock.
    #[cold]
    fn carry(&mut self, cause: Cause, upper: u32) {
        let counter = self.counter(cause as u8 | UPPER);
        *counter = counter.saturating_add(upper);
    }

    fn totals(&self) -> AllCauses {
        let mut totals = self.earlier.as_deref().copied().unwrap_or([Time::ZERO; Cause::ALL.len()]);
        for (key, counter) in self.keys.into_iter().zip(self.counters).filter(|(key, _)| *key != FREE) {
            let shift = if key & UPPER == 0 { 0 } else { 32 };
            totals[usize::from(key & !UPPER)] += Time(u64::from(counter) << shift);
        }
        totals
    }
}

impl Breakdown for TimeByCause {
    const KEPT: bool = true;

    #[inline]
    fn charge(&mut self, cause: Cause, time: Time) {
        if time == Time::ZERO {
            return;
        }
        let counter = self.counter(cause as u8);
        let sum = time.0.saturating_add((*counter).into());
        *counter = sum as u32;
        if sum >> 32 != 0 {
            self.carry(cause, (sum >> 32) as u32);
        }
    }

    fn by_cause(&self) -> Vec<Time> {
        self.totals().to_vec()
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::generator;

    #[test]
    fn it_fills_two_cache_lines() {
        assert_eq!(size_of::<TimeByCause>(), 128);
    }

    /// Few causes stay in the table; all of them overflow it again and again.
    #[test]
    fn copies_that_go_their_own_ways_agree_with_plain_arrays() {
        for causes in [5, COUNTERS, Cause::ALL.len()] {
            let mut random = generator(1, "breakdowns", causes as u64);
            let mut clocks = vec![(TimeByCause::default(), vec![Time::ZERO; Cause::ALL.len()]); 4];
            for _ in 0..20_000 {
                let (one, other) = (random.random_range(0..4), random.random_range(0..4));
                if random.random_ratio(1, 20) {
                    clocks[one] = clocks[other].clone();
                }
                let cause = Cause::ALL[Cause::ALL.len() - 1 - random.random_range(0..causes)].0;
                let time = Time(random.random::<u64>() >> random.random_range(24..64));
                let (breakdown, plain) = &mut clocks[one];
                breakdown.charge(cause, time);
                plain[cause as usize] += time;
                assert_eq!(breakdown.by_cause(), *plain);
            }
        }
    }
}
