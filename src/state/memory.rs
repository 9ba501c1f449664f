//! One table's remembered profiles, kept by groups of like objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::packed::{self, Undecodable};
use crate::profile::{Outlines, Packed};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Its key below the partition's folder, or its whole address if it lies elsewhere.
    pub name: Box<str>,
    /// A hash of its ETag.
    pub version: u64,
    pub modified: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedGroup {
    /// What made its members alike, under the definition of the time.
    pub likeness: u64,
    /// It has lost members, whose peaks it may still hold.
    pub thinned: bool,
    /// Its members agree on their verdicts, but not on which columns have values.
    pub loose: bool,
    /// Line numbers in the profile are the first member's.
    pub members: Vec<Member>,
    pub profile: Packed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub groups: Vec<SavedGroup>,
    pub objects: u64,
    pub bytes: u64,
    /// When its newest object was written.
    pub newest: i64,
    /// Every object of the folder is in a group.
    pub exhaustive: bool,
}

/// A folder's address, and the fingerprint of the way it was read.
pub type FolderKey = (Box<str>, u64);

#[derive(Clone, Default)]
pub struct TableMemory {
    pub outlines: Arc<Outlines>,
    pub folders: BTreeMap<FolderKey, Arc<Remembered>>,
    /// Key prefixes that are listed on every run, because a finding rests on their listing.
    pub watched: BTreeSet<String>,
    /// Folders that once were registered partitions, and that someone has dropped.
    pub removed: BTreeSet<String>,
    pub must_save: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    outlines: Vec<Arc<[u8]>>,
    folders: Vec<(FolderKey, Arc<Remembered>)>,
    watched: BTreeSet<String>,
    removed: BTreeSet<String>,
}

impl TableMemory {
    pub fn differs_from(&self, old: &Self) -> bool {
        old.must_save || (&self.folders, &self.watched, &self.removed) != (&old.folders, &old.watched, &old.removed)
    }

    /// What is remembered of a folder, however it was read.
    pub fn of_folder(&self, address: &str) -> impl Iterator<Item = (&FolderKey, &Arc<Remembered>)> {
        self.folders.range((address.into(), 0)..=(address.into(), u64::MAX))
    }

    pub fn encode(&self) -> Vec<u8> {
        let used: BTreeSet<u32> =
            self.folders.values().flat_map(|folder| &folder.groups).map(|group| group.profile.outline).collect();
        let slots = 0..used.last().map_or(0, |last| last + 1);
        let stored = Stored {
            // An outline that nothing uses any more leaves an empty slot, so that the others keep their numbers.
            outlines: slots
                .map(|slot| self.outlines.encoded(slot).filter(|_| used.contains(&slot)).unwrap_or_default())
                .collect(),
            folders: self.folders.iter().map(|(key, folder)| (key.clone(), folder.clone())).collect(),
            watched: self.watched.clone(),
            removed: self.removed.clone(),
        };
        packed::encode(&stored)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Undecodable> {
        let Stored { outlines, folders, watched, removed } = packed::decode(bytes)?;
        let outlines = Arc::new(Outlines::from_encoded(outlines));
        Ok(Self { outlines, folders: folders.into_iter().collect(), watched, removed, must_save: false })
    }
}
