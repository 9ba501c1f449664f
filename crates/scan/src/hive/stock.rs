//! Takes stock of one partition: lists its folder to the end, and finds what is known and what is still to be read.

use std::collections::HashSet;
use std::sync::Arc;

use gluedrift_cloud::service::Request;
use gluedrift_core::error::optional;
use gluedrift_core::object::{Object, Uri};
use gluedrift_core::table::Partition;
use gluedrift_core::verdict::ReadMode;

use super::backlog::Backlog;
use super::groups::Inspector;
use super::inventory::{Inventory, Passed, Recalled};
use super::partition::PartitionRead;
use super::shared::SharedScan;
use crate::allowance::Demand;
use crate::cache::{FolderCache, Member, StoppedListing};
use crate::listing::FolderPages;
use crate::turns::{ALWAYS_READ, has_gone_quiet};

/// What the walk has listed of a partition.
pub(crate) struct PartitionListing {
    /// Its first objects, in key order.
    pub objects: Vec<Object>,
    pub end: ListingEnd,
    /// Rows lie elsewhere too, as in Hudi's log files.
    pub has_other_rows: bool,
    /// How many partitions with objects came before it. Newer ones come first.
    pub rank: usize,
    /// For a sample: how many objects to read.
    pub sample_size: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListingEnd {
    Reached,
    /// More follow the last object.
    Ahead,
    /// Some were left out, and stay so.
    Capped,
}

/// Judges a partition that was not listed in this run by what is remembered.
pub(crate) fn replay(shared: &SharedScan, partition: Arc<Partition>, known: Arc<FolderCache>) -> PartitionRead {
    let mut read = PartitionRead::new(partition.clone(), &known, usize::MAX);
    let inspector = Inspector::of(&partition, &shared.columns);
    let recalled = Inventory::new(shared, folder_of(&partition), &known, false).recall(inspector, None);
    read.remembered.backlog += recalled.lost + shared.thawed(&known);
    read.remembered.totals.cold -= shared.thawed(&known);
    read.keep(recalled);
    if shared.mode == ReadMode::Incremental {
        let backlog = shared.backlog_price(&partition, &known, read.remembered.backlog);
        shared.quota.want(Demand {
            backlog,
            ..Demand::default()
        });
    }
    read
}

pub(super) fn folder_of(partition: &Partition) -> &Uri {
    partition
        .folder
        .as_ref()
        .expect("only partitions with a folder are read")
}

/// The time after which a folder's unread objects are new ones.
fn new_since(shared: &SharedScan, known: &FolderCache) -> i64 {
    let cold = known.totals.cold - shared.thawed(known);
    let known_objects = known.all_groups().map(|group| group.objects()).sum::<u64>() + cold;
    let was_all_read = known.is_listed_whole && known.backlog == 0 && known_objects >= known.totals.objects;
    match known.deferred {
        Some((run, since)) if run == shared.now => since,
        _ if was_all_read => i64::MIN,
        _ => shared.new_since.max(known.totals.newest),
    }
}

struct Stocktaking<'a> {
    shared: &'a SharedScan,
    partition: &'a Arc<Partition>,
    folder: &'a Uri,
    inventory: Inventory<'a>,
    read: PartitionRead,
    /// The folder may have grown, so only a budget stops its listing.
    may_have_grown: bool,
}

pub(crate) async fn take(
    shared: &SharedScan,
    partition: Arc<Partition>,
    mut listing: PartitionListing,
    known: Arc<FolderCache>,
) -> PartitionRead {
    let folder = folder_of(&partition);
    let may_resume = listing.end == ListingEnd::Ahead && shared.mode == ReadMode::Incremental;
    let resumed = known.stopped.as_deref().filter(|_| may_resume);
    let newest = listing
        .objects
        .iter()
        .map(|object| object.modified)
        .fold(known.totals.newest, i64::max);
    let mut stock = Stocktaking {
        shared,
        partition: &partition,
        folder,
        inventory: Inventory::new(shared, folder, &known, resumed.is_some()),
        read: PartitionRead::new(partition.clone(), &known, listing.rank),
        may_have_grown: listing.rank < ALWAYS_READ || !has_gone_quiet(newest, shared.now),
    };
    stock.read.backlog = Backlog {
        new_since: new_since(shared, &known),
        ..Backlog::default()
    };
    if listing.end == ListingEnd::Capped {
        stock.look_up_evidence(&mut listing.objects, &known).await;
    }
    let after = resumed.map_or("", |own| &own.after);
    let reached = stock.list(&listing, after, None, Inventory::take).await;
    let name = |key: &'_ str| key.strip_prefix(&folder.key).unwrap_or_default().to_owned();
    let (first, last) = (name(after), reached.as_deref().map(name));
    let passed = (listing.end != ListingEnd::Capped).then(|| Passed {
        after: &first,
        until: last.as_deref(),
    });
    let recalled = stock
        .inventory
        .recall(Inspector::of(&partition, &shared.columns), passed);
    stock.list_lost(&listing, &recalled).await;

    let Stocktaking {
        mut inventory,
        mut read,
        ..
    } = stock;
    let remembered = &mut read.remembered;
    remembered.totals = inventory.totals;
    remembered.archived = inventory.archived();
    remembered.backlog = resumed.map_or(0, |own| own.backlog);
    remembered.listed = resumed.map_or(shared.now, |_| known.listed);
    remembered.stopped = reached.map(|after| {
        StoppedListing {
            after,
            totals: inventory.totals,
            backlog: 0,
        }
        .into()
    });
    if remembered.stopped.is_some() && known.totals.objects > remembered.totals.objects {
        remembered.totals = known.totals;
    }
    // What an earlier run listed may have changed since. A tight budget would only stop a new listing again.
    let pages = 1 + remembered.totals.objects / shared.page() as u64;
    let is_ample = shared.store.meter.left().requests.is_none_or(|left| left > 4 * pages);
    let is_unfinished = remembered.stopped.is_some() || remembered.listed != shared.now && is_ample;
    if is_unfinished {
        shared.quota.want_pages(pages as usize);
    }
    read.is_listing_cut = listing.end == ListingEnd::Capped || is_unfinished;
    remembered.is_listed_whole = !read.is_listing_cut && !listing.has_other_rows;
    if let Some(resumed) = resumed.filter(|_| is_ample) {
        let backlog = shared.backlog_price(&partition, &known, resumed.backlog);
        shared.quota.want(Demand {
            backlog,
            ..Demand::default()
        });
    }
    read.is_listed = true;
    read.keep(recalled);
    read
}

type Take<'a> = fn(&mut Inventory<'a>, &Object, &mut Backlog);

impl<'a> Stocktaking<'a> {
    /// Gives `take` each object after one key, and up to another. Returns the key that it reached, if it stopped short.
    async fn list(
        &mut self,
        listing: &PartitionListing,
        after: &str,
        until: Option<&str>,
        take: Take<'a>,
    ) -> Option<String> {
        let shared = self.shared;
        let from = listing.objects.partition_point(|object| *object.key <= *after);
        self.take_all(&listing.objects[from..], take).await;
        let mut pages = FolderPages::after(
            self.folder,
            listing.objects.last().map_or("", |last| &last.key).max(after),
        );
        while listing.end == ListingEnd::Ahead && !pages.is_done && until.is_none_or(|until| pages.reached() < until) {
            if !self.may_have_grown && !shared.quota.may_list() {
                return Some(pages.reached().into());
            }
            shared.quota.charge_listing(Request::S3List);
            match pages.next(&shared.listing_store).await {
                Ok(objects) => self.take_all(&objects, take).await,
                Err(error) => {
                    self.read.read_error.get_or_insert(error);
                    return Some(pages.reached().into());
                }
            }
        }
        None
    }

    /// With no allowance, objects are read as they come. Otherwise only the most urgent are held.
    async fn take_all(&mut self, objects: &[Object], take: Take<'a>) {
        for page in objects.chunks(self.shared.page()) {
            for object in page {
                take(&mut self.inventory, object, &mut self.read.backlog);
            }
            match self.shared.mode {
                _ if !self.read.backlog.is_full(self.shared) => {}
                ReadMode::Sample => {}
                ReadMode::Incremental => self.read.backlog.trim(self.shared, self.partition),
                ReadMode::Full | ReadMode::Deep => self.read.read_early(self.shared).await,
            }
        }
    }

    /// Objects that turn out to need a new read were not kept, so their part of the folder is listed again.
    async fn list_lost(&mut self, listing: &PartitionListing, recalled: &Recalled) {
        let Some(names) = &recalled.lost_names else { return };
        let (after, until) = match names.as_ref().filter(|_| listing.end == ListingEnd::Ahead) {
            Some((first, last)) => {
                let before = &first[..first.floor_char_boundary(first.len().saturating_sub(1))];
                (self.folder.join(before).key, Some(self.folder.join(last).key))
            }
            None => (String::new(), None),
        };
        if self
            .list(listing, &after, until.as_deref(), Inventory::take_if_lost)
            .await
            .is_some()
        {
            self.read.backlog.left += recalled.lost;
        }
    }

    /// A capped listing does not show whether the objects behind a finding are still there, so this asks.
    async fn look_up_evidence(&mut self, objects: &mut Vec<Object>, known: &FolderCache) {
        let (shared, folder) = (self.shared, self.folder);
        let inspector = Inspector::of(self.partition, &shared.columns);
        let is_harmed = |profile| {
            inspector
                .inspect(&profile)
                .symptoms
                .iter()
                .any(|symptom| symptom.impact.harms_athena())
        };
        let harmed = known
            .groups
            .iter()
            .filter(|group| shared.outlines.unpack(&group.profile).is_some_and(is_harmed));
        let evidence = harmed
            .flat_map(|group| group.members.iter().take(4))
            .map(|member| member.uri(folder));
        let pinned = shared.pinned.iter().map(|address| Uri::typed(address));
        let mut wanted: HashSet<Uri> = evidence
            .chain(pinned.filter(|at| at.is_under(folder) && !at.key.ends_with('/')))
            .collect();
        for object in objects.iter() {
            wanted.remove(&object.uri());
        }
        for at in wanted {
            match optional(shared.store.head(&at).await) {
                Ok(Some(object)) => objects.extend((object.size > 0).then_some(object)),
                Ok(None) => self.inventory.note_gone(&Member::name_in(folder, &at.bucket, &at.key)),
                Err(error) => self.read.read_error = Some(error),
            }
        }
    }
}
