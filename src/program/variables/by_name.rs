//! A table that is quick to fill, for many names of which few are ever looked up.

use std::hash::{BuildHasher, RandomState};

/// It keeps no name, only a hash of each.
pub struct ByName<T> {
    hasher: RandomState,
    /// Apart from the items, as a search runs through all of them.
    hashes: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for ByName<T> {
    fn default() -> Self {
        Self { hasher: RandomState::new(), hashes: Vec::new(), items: Vec::new() }
    }
}

impl<T: Copy> ByName<T> {
    pub fn add(&mut self, name: &str, item: T) {
        self.hashes.push(self.hasher.hash_one(name) as u32);
        self.items.push(item);
    }

    /// All that have this name, in the order of adding. Now and then one of another name is among them.
    pub fn candidates(&self, name: &str) -> impl Iterator<Item = T> {
        let wanted = self.hasher.hash_one(name) as u32;
        self.hashes.iter().zip(self.all()).filter(move |(hash, _)| **hash == wanted).map(|(_, item)| item)
    }

    pub fn all(&self) -> impl Iterator<Item = T> {
        self.items.iter().copied()
    }
}
