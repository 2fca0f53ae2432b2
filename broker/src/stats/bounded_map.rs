//! A map whose keys come from clients, and so must not grow without limit.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

/// A value for each of the first `LIMIT` keys that are used, and one that all later keys share.
pub(crate) struct BoundedMap<K, V, const LIMIT: usize>(RwLock<Entries<K, V>>);

struct Entries<K, V> {
    by_key: BTreeMap<K, Arc<V>>,
    shared: Option<Arc<V>>,
}

impl<K, V, const LIMIT: usize> Default for BoundedMap<K, V, LIMIT> {
    fn default() -> Self {
        BoundedMap(RwLock::new(Entries { by_key: BTreeMap::new(), shared: None }))
    }
}

impl<K: Clone + Ord, V: Default, const LIMIT: usize> BoundedMap<K, V, LIMIT> {
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<Arc<V>>
    where
        K: Borrow<Q>,
    {
        self.0.read().by_key.get(key).cloned()
    }

    pub fn get_or_insert(&self, key: &K) -> Arc<V> {
        if let Some(value) = self.get(key) {
            return value;
        }
        let entries = &mut *self.0.write();
        if entries.by_key.len() < LIMIT || entries.by_key.contains_key(key) {
            Arc::clone(entries.by_key.entry(key.clone()).or_default())
        } else {
            Arc::clone(entries.shared.get_or_insert_default())
        }
    }

    /// Every value, in the order of the keys. The shared one comes last, and has no key.
    pub fn entries(&self) -> Vec<(Option<K>, Arc<V>)> {
        let entries = self.0.read();
        let keyed =
            entries.by_key.iter().map(|(key, value)| (Some(key.clone()), Arc::clone(value)));
        keyed.chain(entries.shared.clone().map(|value| (None, value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;

    #[test]
    fn keys_past_the_limit_share_a_value() {
        let map = BoundedMap::<char, AtomicU32, 2>::default();
        for key in "abacdb".chars() {
            map.get_or_insert(&key).fetch_add(1, Relaxed);
        }
        let counts: Vec<_> =
            map.entries().into_iter().map(|(key, count)| (key, count.load(Relaxed))).collect();
        assert_eq!(counts, [(Some('a'), 2), (Some('b'), 2), (None, 2)]);
    }
}
