//! Has a table's partitions read side by side, and gathers what each showed.

use std::collections::HashSet;
use std::sync::Arc;

use gluedrift_core::error::Failure;
use gluedrift_core::table::Partition;
use gluedrift_core::verdict::ReadMode;
use tokio::task::JoinError;

use super::conclusion::{PartitionResult, Placement};
use super::partition::PartitionRead;
use super::shared::SharedScan;
use super::stock::{self, ListingEnd, PartitionListing};
use super::{PartitionScan, ScanProgress};
use crate::cache::{FolderCache, FolderKey, key_of};
use crate::turns::DAY;

/// Waiting partitions are judged once their profiles have so many nodes, which bounds their memory.
const MAX_WAITING_NODES: usize = 20_000;
pub(super) const MAX_SUFFIXES: usize = 16;

/// A folder that is listed on by its own task holds this many objects at a time.
const LONG_FOLDER: usize = 12_000;

pub(crate) enum Done {
    /// It has unread objects, which must be weighed against those of other partitions.
    Unplanned(PartitionRead),
    /// It has undeclared names that may be data, which only other partitions can tell.
    Waiting(PartitionRead),
    Judged(PartitionResult),
}

#[derive(Default)]
pub(crate) struct Waiting {
    partitions: Vec<PartitionRead>,
    folders: HashSet<FolderKey>,
    nodes: usize,
}

impl PartitionRead {
    /// Once nothing more of it will be read.
    fn finish(mut self, shared: &SharedScan) -> Done {
        if self.is_listed {
            self.close_backlog(shared);
        }
        if self.count_names(shared) {
            Done::Judged(self.conclude(shared))
        } else {
            Done::Waiting(self)
        }
    }
}

async fn examine(
    shared: &SharedScan,
    partition: Arc<Partition>,
    listing: PartitionListing,
    known: Arc<FolderCache>,
) -> Done {
    let (sample_size, newest) = (listing.sample_size, known.totals.newest);
    let mut read = stock::take(shared, partition, listing, known).await;
    match shared.mode {
        _ if read.backlog.candidates.is_empty() => {}
        ReadMode::Sample => read.read_sample(shared, sample_size, newest).await,
        ReadMode::Incremental => {
            read.rank_candidates(shared);
            return Done::Unplanned(read);
        }
        ReadMode::Full | ReadMode::Deep => {
            read.plan_all(shared);
            read.read_planned(shared).await;
        }
    }
    read.finish(shared)
}

impl ScanProgress<'_> {
    /// `objects` is how many the task holds, and `to_read` how many of those it reads.
    async fn spawn<F>(&mut self, objects: usize, to_read: usize, work: impl FnOnce(Arc<SharedScan>) -> F)
    where
        F: Future<Output = Done> + Send + 'static,
    {
        let permit = self.scan.shared.permits.partition(objects, to_read).await;
        let work = work(self.scan.shared.clone());
        self.tasks.spawn(async move {
            let _permit = permit;
            work.await
        });
        while let Some(done) = self.tasks.try_join_next() {
            self.take_done(done);
        }
    }

    pub(super) async fn spawn_listed(
        &mut self,
        partition: Arc<Partition>,
        listing: PartitionListing,
        known: Arc<FolderCache>,
    ) {
        let objects = if listing.end == ListingEnd::Ahead {
            LONG_FOLDER
        } else {
            listing.objects.len()
        };
        let to_read = match self.scan.shared.mode {
            ReadMode::Sample => listing.sample_size,
            ReadMode::Incremental => 0,
            ReadMode::Full | ReadMode::Deep => objects,
        };
        self.spawn(objects, to_read, |shared| async move {
            examine(&shared, partition, listing, known).await
        })
        .await;
        self.read_window_if_full().await;
    }

    pub(super) async fn spawn_unlisted(&mut self, partition: Arc<Partition>, known: Arc<FolderCache>) {
        self.spawn(0, 0, |shared| async move {
            stock::replay(&shared, partition, known).finish(&shared)
        })
        .await;
    }

    async fn read_window_if_full(&mut self) {
        while self.window.is_full {
            self.read_window(false).await;
        }
    }

    async fn read_window(&mut self, is_last: bool) {
        let (partitions, _room) = std::mem::take(&mut self.window).plan(&self.scan.shared, is_last);
        for mut read in partitions {
            let candidates = &read.backlog.candidates;
            let objects = candidates.len();
            let planned = candidates.iter().filter(|own| own.plan.is_some()).count();
            let work = move |shared: Arc<SharedScan>| async move {
                read.read_planned(&shared).await;
                if planned > 0 {
                    read.follow_up(&shared).await;
                }
                read.finish(&shared)
            };
            self.spawn(objects, planned, work).await;
        }
    }

    /// Once the listing has ended.
    pub(super) async fn join_all(&mut self) {
        loop {
            while let Some(done) = self.tasks.join_next().await {
                self.take_done(done);
                self.read_window_if_full().await;
            }
            if self.window.is_empty() {
                return;
            }
            self.read_window(true).await;
        }
    }

    pub(super) fn has_read(&self, folder: &FolderKey) -> bool {
        self.cache.folders.contains_key(folder) || self.waiting.folders.contains(folder)
    }

    fn take_done(&mut self, done: Result<Done, JoinError>) {
        match done {
            Ok(Done::Judged(result)) => self.collect(result),
            Ok(Done::Unplanned(read)) => self.window.push(&self.scan.shared, read),
            Ok(Done::Waiting(read)) => {
                self.waiting.nodes += read.nodes();
                self.waiting.folders.extend(key_of(&read.partition));
                self.waiting.partitions.push(read);
                if self.waiting.nodes > MAX_WAITING_NODES {
                    self.judge_waiting();
                }
            }
            Err(_) => self.miss(Failure::Invalid.because("gluedrift crashed on one partition; please report it")),
        }
    }

    pub(super) fn judge_waiting(&mut self) {
        let shared = &*self.scan.shared;
        shared.names.lock().unwrap().settle();
        for mut read in std::mem::take(&mut self.waiting).partitions {
            read.apply_names(shared);
            self.collect(read.conclude(shared));
        }
    }

    fn note_placement(&mut self, partition: &Arc<Partition>, placement: Placement) {
        let facts = &mut self.ledger.listing_facts;
        facts.archived.extend(placement.archived);
        facts.live.extend(placement.is_live.then(|| partition.clone()));
        facts.empty.extend(placement.was_empty.then(|| partition.clone()));
        if facts.suffixes.len() < MAX_SUFFIXES {
            facts.suffixes.extend(placement.suffix);
        }
    }

    fn collect(&mut self, result: PartitionResult) {
        let PartitionResult {
            partition,
            symptoms,
            stats,
            extent,
            coverage,
            undecoded,
            read_error,
            halt,
            placement,
            remembered,
        } = result;
        self.coverage += coverage;
        self.undecoded.unsupported += undecoded.unsupported;
        self.undecoded.encrypted += undecoded.encrypted;
        self.halt = self.halt.take().or(halt);
        if let Some(error) = read_error {
            self.miss(error);
            // Or else the next run, if it passed over the folder, would not know that it is still so.
            partition.folder.iter().for_each(|folder| self.watch(folder));
        }
        self.note_placement(&partition, placement);
        let is_harmed = symptoms.iter().any(|(symptom, _)| symptom.calls_for_repair());

        for (symptom, example) in symptoms {
            self.ledger.note(symptom, Some(&partition), Some(example));
        }
        if let Some((stats, rows, example)) = stats
            && !self.with_logs.contains(partition.prefix())
        {
            self.ledger.add_partition(&partition, &stats, rows, example, extent);
        }
        if let Some((mut remembered, key)) = remembered.zip(key_of(&partition)) {
            // The time of a listing is worth a write of the state only where it saves listings.
            let known = self.scan.cache.folders.get(&key);
            let is_dated = |known: &FolderCache| self.dates_listings && known.listed / DAY != remembered.listed / DAY;
            if let Some(known) = known.as_ref().filter(|known| !is_dated(known)) {
                let listed = std::mem::replace(&mut remembered.listed, known.listed);
                if remembered != **known {
                    remembered.listed = listed;
                }
            }
            let remembered = known
                .filter(|known| **known == remembered)
                .unwrap_or_else(|| Arc::new(remembered));
            self.cache.folders.insert(key, remembered.clone());
            if self.scan.keeps_details {
                self.details.push(PartitionScan {
                    partition,
                    remembered,
                    is_harmed,
                    extent,
                });
            }
        }
    }
}
