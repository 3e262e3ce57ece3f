//! A map for keys that are few or seldom added. Each kind of `BTreeMap` adds about 7 kB to every program.

/// Its pairs, in the order of their keys.
pub struct ShortMap<K, V>(pub Vec<(K, V)>);

impl<K, V> Default for ShortMap<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Ord, V> ShortMap<K, V> {
    fn find(&self, key: &K) -> Result<usize, usize> {
        self.0.binary_search_by(|pair| pair.0.cmp(key))
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.find(key).ok().map(|place| &self.0[place].1)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let (Ok(place) | Err(place)) = self.find(&key).inspect_err(|&place| self.0.insert(place, (key, make())));
        &mut self.0[place].1
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.find(key).ok().map(|place| self.0.remove(place).1)
    }
}
