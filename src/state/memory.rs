//! One table's remembered profiles, kept by groups of like objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::folders::{Entry, Folders};
use super::packed::{self, Undecodable};
use crate::profile::{Outlines, Packed};

/// Far beyond any real size, count or time, and safe to add up.
const MAX_NUMBER: u64 = 1 << 56;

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

impl Remembered {
    /// Whether a run could have stored it, beside so many outlines.
    fn is_sound(&self, outlines: usize) -> bool {
        let times = self.groups.iter().flat_map(|group| &group.members).map(|member| member.modified);
        let mut numbers = times.chain([self.newest]).map(i64::unsigned_abs).chain([self.objects, self.bytes]);
        numbers.all(|number| number <= MAX_NUMBER)
            && self.groups.iter().all(|group| (group.profile.outline as usize) < outlines)
    }
}

#[derive(Clone, Default)]
pub struct TableMemory {
    pub outlines: Arc<Outlines>,
    pub folders: Folders,
    /// Key prefixes that are listed on every run, because a finding rests on their listing.
    pub watched: BTreeSet<String>,
    /// Folders that once were registered partitions, and that someone has dropped.
    pub removed: BTreeSet<String>,
    pub must_save: bool,
}

impl TableMemory {
    pub fn differs_from(&self, old: &Self) -> bool {
        old.must_save || (&self.folders, &self.watched, &self.removed) != (&old.folders, &old.watched, &old.removed)
    }

    /// Whether anything is remembered of a folder, however it was read.
    pub fn knows(&self, address: &str) -> bool {
        self.folders.starting_at(address).next().is_some_and(|((folder, _), _)| *folder == *address)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut used = BTreeSet::new();
        self.folders
            .iter()
            .for_each(|(_, folder)| used.extend(folder.groups.iter().map(|group| group.profile.outline)));
        // An outline that nothing uses any more leaves an empty slot, so that the others keep their numbers.
        let outlines: Vec<Arc<[u8]>> = (0..used.last().map_or(0, |last| last + 1))
            .map(|slot| self.outlines.encoded(slot).filter(|_| used.contains(&slot)).unwrap_or_default())
            .collect();
        packed::encode(&(outlines, &self.folders, &self.watched, &self.removed))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Undecodable> {
        packed::decode_with(bytes, |values| {
            let ((outlines, count), mut folders): ((Vec<_>, usize), _) = (values.next()?, Folders::default());
            for _ in 0..count {
                let (key, folder) = values.next().filter(|(_, folder): &Entry| folder.is_sound(outlines.len()))?;
                folders.insert(key, folder);
            }
            let ((watched, removed), outlines) = (values.next()?, Arc::new(Outlines::from_encoded(outlines)));
            Some(Self { outlines, folders, watched, removed, must_save: false })
        })
    }
}
