//! One table's remembered profiles, kept by groups of like objects.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::FORMAT_VERSION;
use crate::profile::{Outlines, Packed};

const MAGIC: &[u8; 9] = b"gluedrift";
const MAX_DECODED: u64 = 2 << 30;
/// A small file may expand this far, and a larger one by `MAX_RATIO`. Each member's hash keeps real ones well below.
const ALWAYS_DECODED: u64 = 64 << 20;
const MAX_RATIO: u64 = 1000;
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

pub enum Undecodable {
    Version(u32),
    Damaged,
}

impl TableMemory {
    pub fn differs_from(&self, old: &Self) -> bool {
        old.must_save || (&self.folders, &self.watched, &self.removed) != (&old.folders, &old.watched, &old.removed)
    }

    /// What is remembered of a folder, however it was read.
    pub fn of_folder(&self, address: &str) -> impl Iterator<Item = (&FolderKey, &Arc<Remembered>)> {
        self.folders.range((address.into(), 0)..=(address.into(), u64::MAX))
    }

    /// The magic, the version, then postcard in zstd with a checksum.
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
        let write = || {
            let mut encoder = zstd::Encoder::new([&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat(), 3)?;
            encoder.include_checksum(true)?;
            let buffered = postcard::to_io(&stored, std::io::BufWriter::new(encoder)).map_err(std::io::Error::other)?;
            buffered.into_inner().map_err(|error| error.into_error())?.finish()
        };
        write().expect("plain data, into memory")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Undecodable> {
        let (version, body) =
            bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or(Undecodable::Damaged)?;
        let version = u32::from_le_bytes(*version);
        if version > FORMAT_VERSION {
            return Err(Undecodable::Version(version));
        }
        let (mut plain, most) = (Vec::new(), (body.len() as u64 * MAX_RATIO).clamp(ALWAYS_DECODED, MAX_DECODED));
        zstd::Decoder::new(body)
            .and_then(|decoder| decoder.take(most).read_to_end(&mut plain))
            .map_err(|_| Undecodable::Damaged)?;
        let Stored { outlines, folders, watched, removed } =
            postcard::from_bytes(&plain).map_err(|_| Undecodable::Damaged)?;
        if !folders.iter().all(|(_, folder)| folder.is_sound(outlines.len())) {
            return Err(Undecodable::Damaged);
        }
        let outlines = Arc::new(Outlines::from_encoded(outlines));
        Ok(Self { outlines, folders: folders.into_iter().collect(), watched, removed, must_save: false })
    }
}
