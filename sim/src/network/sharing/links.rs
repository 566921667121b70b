//! The links' capacities, and a dense index for those that flows have used.
//!
//! The caller names a link by its `number`. The solvers keep state only for the links that have been
//! used, so that a small job on a large machine starts quickly, and find it by the index `at`.

use std::rc::Rc;

use crate::slots::NONE;

/// How many links there are, and the capacity of each by its number.
#[derive(Clone)]
pub struct Capacities<'a> {
    pub links: usize,
    pub of: Rc<dyn Fn(u32) -> f64 + 'a>,
}

impl Default for Capacities<'_> {
    fn default() -> Self {
        Capacities { links: 0, of: Rc::new(|_| f64::INFINITY) }
    }
}

#[derive(Default)]
pub struct LinkIndex<'a> {
    capacities: Capacities<'a>,
    /// By number: 0 before the link is used, then 1 + its index, or [`NONE`] if it is unlimited.
    indices: Vec<u32>,
    /// By index.
    numbers: Vec<u32>,
}

impl<'a> LinkIndex<'a> {
    pub fn new(capacities: Capacities<'a>) -> Self {
        LinkIndex { indices: vec![0; capacities.links], capacities, numbers: Vec::new() }
    }

    /// The index of a link, if it has been used and is limited.
    #[inline]
    pub fn get(&self, number: u32) -> Option<u32> {
        Some(self.indices[number as usize].wrapping_sub(1)).filter(|&at| (at as usize) < self.numbers.len())
    }

    /// The index of a link, if it is limited. `add` gets the capacity of one that is new.
    #[inline]
    pub fn get_or_add(&mut self, number: u32, add: impl FnOnce(f64)) -> Option<u32> {
        self.get(number).or_else(|| {
            add(self.add(number)?);
            Some(self.numbers.len() as u32 - 1)
        })
    }

    #[inline(never)]
    fn add(&mut self, number: u32) -> Option<f64> {
        let entry = &mut self.indices[number as usize];
        if std::mem::replace(entry, NONE) == NONE {
            return None;
        }
        let capacity = Some((self.capacities.of)(number)).filter(|capacity| capacity.is_finite())?;
        self.numbers.push(number);
        *entry = self.numbers.len() as u32;
        Some(capacity)
    }

    /// How many links have an index.
    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    /// The number of the link with an index; [`NONE`] for [`NONE`].
    pub fn number(&self, at: u32) -> u32 {
        self.numbers.get(at as usize).copied().unwrap_or(NONE)
    }
}
