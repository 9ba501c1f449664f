//! What the tasks that read one table's partitions share.

use std::collections::HashSet;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, OnceLock};

use gluedrift_cloud::store::Store;
use gluedrift_core::columns::DeclaredColumns;
use gluedrift_core::error::Error;
use gluedrift_core::object::{Object, Tier};
use gluedrift_core::profile::Outlines;
use gluedrift_core::table::Partition;
use gluedrift_core::verdict::ReadMode;
use gluedrift_formats::Depth;

use super::names::Names;
use crate::allowance::{TableQuota, Tariff};
use crate::cache::FolderCache;
use crate::turns::COLD_AFTER;
use crate::{Permits, Sample, reader};

pub(crate) struct SharedScan {
    pub store: Store,
    /// The same, but for a part of the budget, so that some is left to read with.
    pub listing_store: Store,
    pub permits: Arc<Permits>,
    pub quota: Arc<TableQuota>,
    pub columns: DeclaredColumns,
    pub sample: Sample,
    pub mode: ReadMode,
    /// When the run began, in seconds since 1970.
    pub now: i64,
    /// In a folder that is not known, objects that were written before this are backlog.
    pub new_since: i64,
    pub outlines: Arc<Outlines>,
    /// Objects that open findings rest on, which are always read.
    pub pinned: HashSet<String>,
    pub recall: Recall,
    /// Athena reads its restored objects.
    pub reads_restored: bool,
    /// By path: follow-ups in a row that found no values.
    pub fruitless: Vec<AtomicU32>,
    /// Denied reads since the last one that worked.
    pub denials: AtomicU32,
    /// It stands for the reads that are no longer tried.
    pub first_denial: OnceLock<Error>,
    pub names: Mutex<Names>,
    /// The table says that its objects are encrypted, which may mean before they were uploaded.
    pub may_be_encrypted: bool,
}

/// In how much detail the objects that were read are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recall {
    Nothing,
    /// Old and healthy ones shrink to digests.
    Digests,
    /// Each by its name, as a view needs them.
    Names,
}

impl SharedScan {
    /// How many objects make a lot, and the unit of every other count of objects.
    pub(crate) fn page(&self) -> usize {
        self.store.page_size().min(1000)
    }

    /// How deep a read goes where money is no limit.
    pub(crate) fn depth(&self) -> Depth {
        if self.mode == ReadMode::Deep {
            Depth::Deep
        } else {
            Depth::Whole
        }
    }

    pub(crate) fn is_pinned(&self, object: &Object) -> bool {
        !self.pinned.is_empty() && self.pinned.contains(&object.uri().to_string())
    }

    /// Whether an object is old, in a class that charges for retrieval, and so stays unread.
    pub(crate) fn is_cold(&self, object: &Object) -> bool {
        matches!(object.tier, Tier::Cold(_))
            && object.modified < self.now - COLD_AFTER
            && !self.sample.cold
            && !self.is_pinned(object)
    }

    /// How many objects this run would read that earlier ones left as cold.
    pub(crate) fn thawed(&self, known: &FolderCache) -> u64 {
        if self.sample.cold { known.totals.cold } else { 0 }
    }

    pub(crate) fn tariff(&self, partition: &Partition, object: &Object) -> Tariff {
        let format = partition.storage.spec.as_ref().ok().map(|spec| &spec.format);
        self.sample.tariff(self.mode, &self.store, format, object)
    }

    /// What a read is expected to take of the quota.
    pub(crate) fn price(&self, partition: &Partition, object: &Object, depth: Depth) -> f64 {
        let Ok(spec) = &partition.storage.spec else { return 0.0 };
        let (requests, bytes) = reader::estimate(&partition.storage, spec, object, depth);
        self.quota.weigh(self.tariff(partition, object).cost(requests, bytes))
    }

    /// The same for so many objects of a folder that has not been listed, by its average one.
    pub(crate) fn backlog_price(&self, partition: &Partition, known: &FolderCache, objects: u64) -> f64 {
        let Some(folder) = partition.folder.as_ref().filter(|_| objects > 0) else {
            return 0.0;
        };
        let example = known.all_groups().next().map(|group| &*group.members[0].name);
        let object = Object {
            bucket: folder.bucket.clone(),
            key: example.unwrap_or_default().into(),
            size: (known.totals.bytes / known.totals.objects.max(1)).max(1),
            ..Object::default()
        };
        objects as f64 * self.price(partition, &object, Depth::Whole)
    }
}
