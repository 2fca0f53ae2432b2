//! A message that is about to be stored, and the editing of its properties.

use std::borrow::Cow;
use std::net::SocketAddr;

use graymq_commitlog::{Draft, Record, properties};

use super::Posting;
use crate::gray::Mark;
use crate::group::EntryLabel;
use crate::model::{Lane, property};

/// All of a record but its place.
#[derive(Clone, Debug)]
pub(in crate::core) struct Letter<'a> {
    pub flag: i32,
    pub sys_flag: i32,
    pub born_time: i64,
    pub born_host: SocketAddr,
    pub store_host: SocketAddr,
    pub reconsume_times: i32,
    pub prepared_position: u64,
    pub body: &'a [u8],
    pub properties: Cow<'a, str>,
    /// The lane that `properties` name.
    pub mark: Lane,
}

impl<'a> From<&'a Record> for Letter<'a> {
    /// Everything carries over, the mark included.
    fn from(record: &'a Record) -> Letter<'a> {
        Letter {
            flag: record.flag(),
            sys_flag: record.sys_flag(),
            born_time: record.born_time(),
            born_host: record.born_host(),
            store_host: record.store_host(),
            reconsume_times: record.reconsume_times(),
            prepared_position: record.prepared_position(),
            body: record.body(),
            properties: record.properties().into(),
            mark: Mark::read(record.properties()).map(|mark| mark.lane).unwrap_or_default(),
        }
    }
}

impl Letter<'_> {
    pub fn get(&self, name: &str) -> Option<&str> {
        properties::get(&self.properties, name)
    }

    /// Adds a property that the letter is known not to have.
    pub fn add(&mut self, name: &str, value: &str) {
        properties::push(self.properties.to_mut(), name, value);
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.remove(&[name]);
        self.add(name, value);
    }

    pub fn set_if_absent(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            self.add(name, value);
        }
    }

    pub fn remove(&mut self, names: &[&str]) {
        if properties::pairs(&self.properties).any(|(name, _)| names.contains(&name)) {
            let mut kept = String::with_capacity(self.properties.len());
            let others =
                properties::pairs(&self.properties).filter(|(name, _)| !names.contains(name));
            others.for_each(|(name, value)| properties::push(&mut kept, name, value));
            self.properties = kept.into();
        }
    }

    /// Marks a letter that has no mark.
    pub fn mark(&mut self, mark: Mark) {
        mark.write(self.properties.to_mut());
        self.mark = mark.lane;
    }

    pub fn unmark(&mut self) {
        self.remove(&[property::LANE, property::MARKED_BY]);
        self.mark = Lane::NORMAL;
    }
}

impl Posting<'_> {
    pub(super) fn draft(&self) -> Draft<'_> {
        let letter = &self.letter;
        Draft {
            queue: &self.slot.queue,
            flag: letter.flag,
            sys_flag: letter.sys_flag,
            born_time: letter.born_time,
            born_host: letter.born_host,
            store_host: letter.store_host,
            reconsume_times: letter.reconsume_times,
            prepared_position: letter.prepared_position,
            body: letter.body,
            properties: &letter.properties,
            label: self.label,
            settles: self.settles,
            // A key query must find a message once, however many groups have a copy of it.
            keyed: !EntryLabel::from(self.label).is_copy(),
        }
    }
}
