//! A small cache through which ranks share what each of them would otherwise build for itself.
//!
//! A short record can stand for a list as long as its communicator. If every member built its own, time and
//! memory would grow with the square of the number of ranks.

use std::collections::VecDeque;

const KEPT: usize = 16;

/// The values that were last made, newest first.
pub struct RecentCache<K, V>(VecDeque<(K, V)>);

impl<K, V> Default for RecentCache<K, V> {
    fn default() -> Self {
        RecentCache(VecDeque::new())
    }
}

impl<K: PartialEq, V: Clone> RecentCache<K, V> {
    /// The value for `key`, which `make` builds unless it is among the most recent.
    pub fn get(&mut self, key: K, make: impl FnOnce() -> V) -> V {
        if let Some((_, value)) = self.0.iter().find(|(known, _)| *known == key) {
            return value.clone();
        }
        let value = make();
        self.0.truncate(KEPT - 1);
        self.0.push_front((key, value.clone()));
        value
    }
}
