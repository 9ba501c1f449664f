//! What is remembered of one folder. Times are in seconds since 1970.

use std::sync::Arc;

use gluedrift_core::object::{Object, Uri};
use gluedrift_core::profile::Packed;
use gluedrift_formats::Depth;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Far beyond any real size, count or time, and safe to add up.
const MAX_NUMBER: u64 = 1 << 48;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FolderCache {
    /// The objects that are known by name: recent ones, faulty ones, and those that are only partly read.
    pub groups: Vec<SavedGroup>,
    /// No two of them overlap.
    pub digests: Vec<Digest>,
    pub totals: Totals,
    /// The objects that a later run should read, or read further.
    pub backlog: u64,
    /// Where a run left new objects unread: its time, and the time after which objects counted as new.
    pub deferred: Option<(i64, i64)>,
    pub listed: i64,
    pub is_listed_whole: bool,
    pub stopped: Option<Box<StoppedListing>>,
    pub archived: Option<Box<SavedArchived>>,
    /// It loses its oldest objects as time goes on, so each day keeps a digest of its own.
    pub expires: bool,
}

/// Of the objects that Athena reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub objects: u64,
    /// Those among them that are unread, and would be charged for.
    pub cold: u64,
    pub bytes: u64,
    pub newest: i64,
}

/// A listing that the next run goes on with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoppedListing {
    /// The last key that it reached.
    pub after: String,
    pub totals: Totals,
    pub backlog: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedArchived {
    pub newest: Member,
    pub objects: u64,
    /// A readable object is about as old, or older.
    pub among_live: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Its key below the partition's folder, or its whole address if it lies elsewhere.
    pub name: Box<str>,
    /// A hash of its ETag.
    pub version: u64,
    pub modified: i64,
    /// Zero where that is not known.
    pub rows: u64,
}

/// Objects of one day, or of a few in a wide table, and about a page of them at most. They become one digest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lot {
    /// Since 1970.
    pub day: i64,
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedGroup {
    /// What made its members alike, under the definition of the time.
    pub likeness: u64,
    pub lot: Lot,
    /// A deeper read than this could show more.
    pub depth: Depth,
    /// Its profile stands only until its members are read again.
    pub is_stale: bool,
    /// Its members differ in their shares of NULLs, or in the size of their integers.
    pub is_uneven: bool,
    /// It has lost members, whose peaks it may still hold.
    pub thinned: bool,
    /// Its members agree on their verdicts, but not on which columns have values.
    pub loose: bool,
    /// Line numbers in the profile are the first member's. In a digest, only one is named, as an example.
    pub members: Vec<Member>,
    pub unnamed: u64,
    pub profile: Packed,
}

/// Stands for the healthy objects that were written in a span of time, within a range of keys. A listing shows
/// whether they are still the same, and only they are read afresh if not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub written: (i64, i64),
    /// The first and last names. `None` is all of them.
    pub names: Option<(Box<str>, Box<str>)>,
    pub sum: Sum,
    /// What a stopped listing has found of it so far.
    pub found: Sum,
    pub groups: Vec<SavedGroup>,
}

/// A hash of a set of objects, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    pub objects: u64,
    hash: u64,
}

impl Sum {
    pub(crate) fn of(member: &Member) -> Self {
        Self {
            objects: 1,
            hash: xxh3_64_with_seed(member.name.as_bytes(), member.version),
        }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            objects: self.objects + other.objects,
            hash: self.hash.wrapping_add(other.hash),
        }
    }
}

impl Member {
    pub fn of(object: &Object, folder: &Uri) -> Self {
        Self {
            name: Self::name_in(folder, &object.bucket, &object.key),
            version: xxh3_64(object.etag.as_bytes()) ^ object.size,
            modified: object.modified,
            rows: 0,
        }
    }

    pub(crate) fn name_in(folder: &Uri, bucket: &Arc<str>, key: &str) -> Box<str> {
        let inside = key.strip_prefix(&folder.key).filter(|_| *bucket == folder.bucket);
        inside.map_or_else(
            || {
                Uri {
                    bucket: bucket.clone(),
                    key: key.into(),
                }
                .address()
                .into()
            },
            Into::into,
        )
    }

    pub fn uri(&self, folder: &Uri) -> Uri {
        Uri::location(&self.name).unwrap_or_else(|| folder.join(&self.name))
    }
}

impl SavedGroup {
    pub fn objects(&self) -> u64 {
        self.members.len() as u64 + self.unnamed
    }
}

impl Digest {
    pub(crate) fn covers(&self, member: &Member) -> bool {
        (self.written.0..=self.written.1).contains(&member.modified)
            && self
                .names
                .as_ref()
                .is_none_or(|(first, last)| (first..=last).contains(&&member.name))
    }
}

impl FolderCache {
    /// Those of its digests too.
    pub fn all_groups(&self) -> impl Iterator<Item = &SavedGroup> {
        self.groups
            .iter()
            .chain(self.digests.iter().flat_map(|digest| &digest.groups))
    }

    pub fn has_read_any(&self) -> bool {
        self.all_groups().next().is_some()
    }

    /// Whether a run could have stored it, beside so many outlines.
    pub(super) fn is_sound(&self, outlines: usize) -> bool {
        let totals = [Some(self.totals), self.stopped.as_ref().map(|own| own.totals)]
            .into_iter()
            .flatten();
        let members = self.all_groups().flat_map(|group| &group.members);
        let members = members.chain(self.archived.iter().map(|own| &own.newest));
        let times = (members.map(|member| member.modified))
            .chain(totals.clone().map(|own| own.newest))
            .chain(self.digests.iter().flat_map(|own| [own.written.0, own.written.1]))
            .chain(self.all_groups().map(|group| group.lot.day))
            .chain([self.listed]);
        let counts = (totals.clone().flat_map(|own| [own.objects, own.bytes >> 8]))
            .chain(self.digests.iter().flat_map(|own| [own.sum.objects, own.found.objects]))
            .chain(self.all_groups().map(|group| group.unnamed))
            .chain(self.stopped.iter().map(|own| own.backlog))
            .chain(self.archived.iter().map(|own| own.objects))
            .chain([self.backlog]);
        let is_whole = |group: &SavedGroup| (group.profile.outline as usize) < outlines && !group.members.is_empty();
        times
            .map(i64::unsigned_abs)
            .chain(counts)
            .all(|number| number <= MAX_NUMBER)
            && totals.clone().all(|own| own.cold <= own.objects)
            && self.all_groups().all(is_whole)
    }
}
