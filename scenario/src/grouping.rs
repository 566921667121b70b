//! Putting together what shares a key.

use indexmap::IndexMap;

/// Groups the values by their keys, in the order in which the keys first appear.
pub fn grouped<K: Eq + std::hash::Hash, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups = IndexMap::<K, Vec<V>>::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups.into_iter().collect()
}
