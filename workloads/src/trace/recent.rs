//! Lets ranks share what each of them would otherwise build for itself.
//!
//! A short record can stand for a list as long as its communicator. Built for every member, such
//! lists would take time and memory by the square of the ranks.

use std::collections::VecDeque;

use hopsim_sim::Result;

const KEPT: usize = 16;

/// The values that were last made, newest first.
pub struct Recent<K, V>(VecDeque<(K, V)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Recent(VecDeque::new())
    }
}

impl<K: PartialEq, V: Clone> Recent<K, V> {
    pub fn get(&mut self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        if let Some((_, value)) = self.0.iter().find(|(known, _)| *known == key) {
            return Ok(value.clone());
        }
        let value = make()?;
        self.0.truncate(KEPT - 1);
        self.0.push_front((key, value.clone()));
        Ok(value)
    }
}
