//! A map that forgets its oldest entries.

use std::sync::Mutex;

use lru::LruCache;

use crate::util::lock;

const MAX_ENTRIES: usize = 4096;

pub struct Recent<T>(Mutex<LruCache<String, T>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl<T: Clone> Recent<T> {
    pub fn insert(&self, key: &str, value: T) {
        let mut entries = lock(&self.0);
        entries.put(key.to_owned(), value);
        if entries.len() > MAX_ENTRIES {
            entries.pop_lru();
        }
    }

    pub fn get(&self, key: &str) -> Option<T> {
        lock(&self.0).peek(key).cloned()
    }
}

#[test]
fn the_entry_that_was_set_longest_ago_goes_first() {
    let recent = Recent::default();
    (0..MAX_ENTRIES).chain([0, MAX_ENTRIES]).for_each(|number| recent.insert(&number.to_string(), number));
    assert_eq!((recent.get("0"), recent.get("1"), recent.get("2")), (Some(0), None, Some(2)));
}
