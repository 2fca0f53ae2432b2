//! Stored rows that know which of them have changed.
//!
//! All stored state of a group is in a [`Table`]. A row can be changed only through a method that
//! marks it, so no change can miss the next save.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::effects::Save;

/// Copied on write, so that a clone of the group costs little.
pub(super) type Rows<K, V> = Arc<BTreeMap<K, Arc<V>>>;

/// For each row, its value before a change; `None` if the row did not exist.
type OldValues<K, V> = BTreeMap<K, Option<Arc<V>>>;

#[derive(Clone, Debug)]
pub(super) struct Table<K, V> {
    rows: Rows<K, V>,
    /// The rows that changed since the last [`Table::take_changes`].
    changed: BTreeSet<K>,
    /// The most urgent change since the last [`Table::take_urgency`].
    urgency: Save,
    /// How to undo the [`Save::Now`] changes that have not been taken yet.
    undo_untaken: OldValues<K, V>,
    /// How to undo those that have been taken, but are not known to be saved.
    undo_taken: OldValues<K, V>,
}

impl<K: Ord + Clone, V: Clone> Table<K, V> {
    pub fn new(rows: Rows<K, V>) -> Self {
        Table {
            rows,
            changed: BTreeSet::new(),
            urgency: Save::No,
            undo_untaken: BTreeMap::new(),
            undo_taken: BTreeMap::new(),
        }
    }

    pub fn rows(&self) -> Rows<K, V> {
        Arc::clone(&self.rows)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.rows.get(key).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.rows.iter().map(|(key, row)| (key, row.as_ref()))
    }

    pub fn range(&self, keys: RangeInclusive<K>) -> impl Iterator<Item = (&K, &V)> {
        self.rows.range(keys).map(|(key, row)| (key, row.as_ref()))
    }

    /// The keys of the rows that `is_wanted` chooses.
    pub fn keys_where(&self, is_wanted: impl Fn(&K, &V) -> bool) -> Vec<K> {
        self.iter().filter(|(key, row)| is_wanted(key, row)).map(|(key, _)| key.clone()).collect()
    }

    /// Marks a row as changed, and returns it. A missing row is created.
    pub fn change(&mut self, key: &K, save: Save) -> &mut V
    where
        V: Default,
    {
        self.mark(key, save);
        Arc::make_mut(Arc::make_mut(&mut self.rows).entry(key.clone()).or_default())
    }

    pub fn put(&mut self, key: &K, row: V, save: Save) {
        self.mark(key, save);
        Arc::make_mut(&mut self.rows).insert(key.clone(), Arc::new(row));
    }

    pub fn remove(&mut self, key: &K, save: Save) {
        if self.rows.contains_key(key) {
            self.mark(key, save);
            Arc::make_mut(&mut self.rows).remove(key);
        }
    }

    fn mark(&mut self, key: &K, save: Save) {
        if save == Save::Now {
            self.undo_untaken.entry(key.clone()).or_insert_with(|| self.rows.get(key).cloned());
        }
        self.urgency = self.urgency.max(save);
        self.changed.insert(key.clone());
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn take_urgency(&mut self) -> Save {
        mem::take(&mut self.urgency)
    }

    /// The rows that changed since the last call. A removed row has no value.
    pub fn take_changes(&mut self) -> impl Iterator<Item = (K, Option<V>)> {
        for (key, old) in mem::take(&mut self.undo_untaken) {
            self.undo_taken.entry(key).or_insert(old);
        }
        mem::take(&mut self.changed).into_iter().map(|key| {
            let row = self.get(&key).cloned();
            (key, row)
        })
    }

    /// Notes that all changes which have been taken are on disk.
    pub fn saved(&mut self) {
        self.undo_taken.clear();
    }

    /// Whether the row has a [`Save::Now`] change that is not known to be saved.
    pub fn can_undo(&self, key: &K) -> bool {
        self.undo_untaken.contains_key(key) || self.undo_taken.contains_key(key)
    }

    /// Puts each row back as it was before its first unsaved [`Save::Now`] change.
    pub fn undo_unsaved(&mut self) {
        let mut old_values = mem::take(&mut self.undo_untaken);
        // The values from before the taken changes are the older ones, so they win.
        old_values.append(&mut self.undo_taken);
        self.urgency = self.urgency.min(Save::AfterFlush);
        for (key, old) in old_values {
            // The old value may itself be unsaved, and may depend on the log.
            self.mark(&key, Save::AfterFlush);
            let rows = Arc::make_mut(&mut self.rows);
            match old {
                Some(old) => rows.insert(key, old),
                None => rows.remove(&key),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(table: &mut Table<char, u32>) -> Vec<(char, Option<u32>)> {
        table.take_changes().collect()
    }

    #[test]
    fn only_changed_rows_are_taken_and_only_once() {
        let mut table = Table::new(Arc::new([('a', 1.into()), ('b', 2.into())].into()));
        table.remove(&'a', Save::Later);
        table.remove(&'x', Save::Now);
        *table.change(&'c', Save::AfterFlush) += 3;
        assert_eq!(table.take_urgency(), Save::AfterFlush);
        assert_eq!(changes(&mut table), [('a', None), ('c', Some(3))]);
        assert_eq!(changes(&mut table), []);
    }

    #[test]
    fn an_undo_goes_back_to_before_the_oldest_unsaved_change() {
        let mut table = Table::new(Rows::default());
        table.put(&'a', 1, Save::Later);
        table.put(&'a', 2, Save::Now);
        changes(&mut table);
        table.put(&'a', 3, Save::Now);
        table.put(&'b', 4, Save::Now);
        table.undo_unsaved();
        assert_eq!(changes(&mut table), [('a', Some(1)), ('b', None)]);
    }

    #[test]
    fn a_change_made_during_a_save_can_still_be_undone() {
        let mut table = Table::new(Rows::default());
        table.put(&'a', 1, Save::Now);
        changes(&mut table);
        table.put(&'a', 2, Save::Now);
        table.saved();
        table.undo_unsaved();
        assert_eq!(table.get(&'a'), Some(&1));
    }
}
