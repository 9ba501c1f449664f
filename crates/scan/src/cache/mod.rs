//! One table's remembered profiles, kept by groups of like objects.

mod folder;
mod folders;
mod format_1;
mod snapshot;

use std::collections::BTreeSet;
use std::sync::Arc;

use gluedrift_cloud::state::State;
use gluedrift_cloud::state::packed::{self, Undecodable};
use gluedrift_core::profile::{Fault, Outlines, Profile};
use gluedrift_core::rules::TableName;
use gluedrift_core::table::Partition;

pub use self::folder::{Digest, FolderCache, Lot, Member, SavedArchived, SavedGroup, StoppedListing, Sum, Totals};
pub use self::folders::FolderKey;
pub(crate) use self::folders::key_of;
use self::folders::{FolderEntry, Folders};
pub use self::snapshot::{Probed, SnapshotCache};
use crate::listing::KeyRange;

const FOLDER: &str = "tables";
/// Raise it when a decoder comes to judge the same bytes otherwise. Older profiles stand until they are read again.
const DECODERS: u32 = 2;

#[derive(Clone, Default)]
pub struct TableCache {
    pub outlines: Arc<Outlines>,
    pub folders: Folders,
    /// Key prefixes that are listed on every run, because a finding rests on their listing.
    pub watched: BTreeSet<String>,
    /// Folders that once were registered partitions, and that someone has dropped.
    pub removed: BTreeSet<String>,
    /// When the table was created, in milliseconds since 1970.
    pub created: Option<i64>,
    /// What was due, and not listed, with the bucket of each range.
    pub owed: Vec<(Arc<str>, KeyRange)>,
    /// The last run reached none of what was already owed.
    pub is_stalled: bool,
    /// Its listing has passed what may be the metadata of a table format.
    pub saw_metadata: bool,
    pub must_save: bool,
    /// The stored one could not be fetched this time. It knows more than one run can, so it is not replaced.
    pub is_out_of_reach: bool,
}

impl TableCache {
    /// Fails only for a file from a newer release.
    pub async fn load(state: &State, name: &TableName) -> anyhow::Result<Self> {
        let path = State::path_of(FOLDER, name);
        let lost = Self {
            must_save: true,
            ..Self::default()
        };
        Ok(match state.fetch_cache(&path).await {
            Ok(None) => Self::default(),
            Ok(Some(bytes)) => state.unpack(&path, bytes, Self::decode).await?.unwrap_or(lost),
            Err(error) if error.may_pass() => Self {
                is_out_of_reach: true,
                ..Self::default()
            },
            Err(_) => lost,
        })
    }

    /// Returns whether it was saved.
    pub async fn save(&self, state: &State, name: &TableName) -> bool {
        state
            .save_cache(&State::path_of(FOLDER, name), self.encode(), name)
            .await
    }

    pub fn is_superseded_by(&self, new: &Self) -> bool {
        let is_same = (&self.watched, &self.removed, self.created) == (&new.watched, &new.removed, new.created)
            && (&self.owed, self.is_stalled) == (&new.owed, new.is_stalled)
            && (self.saw_metadata, &self.folders) == (new.saw_metadata, &new.folders);
        !self.is_out_of_reach && (self.must_save || !is_same)
    }

    pub(crate) fn of(&self, partition: &Partition) -> Option<Arc<FolderCache>> {
        self.folders.get(&key_of(partition)?)
    }

    /// Whether anything is remembered of a folder, however it was read.
    pub fn knows(&self, address: &str) -> bool {
        self.folders
            .starting_at(address)
            .next()
            .is_some_and(|((folder, _), _)| *folder == *address)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut used = BTreeSet::new();
        for (_, folder) in self.folders.iter() {
            used.extend(folder.all_groups().map(|group| group.profile.outline));
        }
        // An outline that nothing uses any more leaves an empty slot, so that the others keep their numbers.
        let outlines: Vec<Arc<[u8]>> = (0..used.last().map_or(0, |last| last + 1))
            .map(|slot| {
                self.outlines
                    .encoded(slot)
                    .filter(|_| used.contains(&slot))
                    .unwrap_or_default()
            })
            .collect();
        packed::encode(&(
            outlines,
            &self.folders,
            &self.watched,
            &self.removed,
            DECODERS,
            self.created,
            &self.owed,
            self.is_stalled,
            self.saw_metadata,
        ))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Undecodable> {
        packed::decode_with(bytes, |values| {
            let is_format_1 = values.version == 1;
            let (outlines, count): (Vec<_>, usize) = values.read()?;
            let mut cache = Self::default();
            for _ in 0..count {
                let entry = if is_format_1 {
                    values.read().map(format_1::migrate)
                } else {
                    values.read()
                };
                let (key, folder) = entry.filter(|(_, folder): &FolderEntry| folder.is_sound(outlines.len()))?;
                cache.folders.insert(key, folder);
            }
            cache.outlines = Arc::new(Outlines::from_encoded(outlines));
            (cache.watched, cache.removed) = values.read()?;
            let decoders: u32;
            if is_format_1 {
                // The first release's files end here.
                (decoders, cache.created) = values.read().unwrap_or_default();
            } else {
                (
                    decoders,
                    cache.created,
                    cache.owed,
                    cache.is_stalled,
                    cache.saw_metadata,
                ) = values.read()?;
            }
            if decoders < DECODERS {
                cache.outdate(decoders);
            }
            Some(cache)
        })
    }

    /// Has every object read again in its turn.
    fn outdate(&mut self, decoders: u32) {
        // Revision 0 stored a guessed header as a certain one, with cells that may be data.
        let may_be_guess = |group: &SavedGroup| {
            let has_header = |profile: Profile| profile.has(Fault::HeaderAsData) || profile.has(Fault::TitleLine);
            decoders == 0 && self.outlines.unpack(&group.profile).is_some_and(has_header)
        };
        for (key, folder) in std::mem::take(&mut self.folders).iter() {
            let mut folder = Arc::unwrap_or_clone(folder);
            if folder.groups.iter().any(may_be_guess) {
                folder.groups.clear();
            }
            for group in folder
                .groups
                .iter_mut()
                .chain(folder.digests.iter_mut().flat_map(|own| &mut own.groups))
            {
                group.is_stale = true;
            }
            folder.backlog = folder.totals.objects - folder.totals.cold;
            self.folders.insert(key, folder.into());
        }
        self.must_save = true;
    }
}
