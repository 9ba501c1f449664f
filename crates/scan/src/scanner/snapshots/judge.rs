//! Judges one snapshot: that its files are there, and which columns are empty in which partitions.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream};
use gluedrift_cloud::service::Request;
use gluedrift_cloud::store::Store;
use gluedrift_core::columns::DeclaredColumns;
use gluedrift_core::error::Error;
use gluedrift_core::extent::Extent;
use gluedrift_core::kinds::Symptom;
use gluedrift_core::object::Example;
use gluedrift_core::rules::table_formats::Loss;
use gluedrift_core::rules::{self, Ledger, TableFindings, TableName};
use gluedrift_core::table::schema::{fields_of, judged};
use gluedrift_core::table::{Calendar, Partition, TableFormat};
use gluedrift_core::types::Field;
use gluedrift_core::verdict::ReadMode;
use itertools::Itertools;

use super::naming::Naming;
use super::partition::{SnapshotPartition, overruled};
use super::probe::Prober;
use crate::allowance::{Cost, Demand, TableQuota};
use crate::cache::Probed;
use crate::table_formats::presence::{FileState, Presence, PresenceCheck};
use crate::table_formats::tally::{LivePartition, NullCounter, Partitioned};
use crate::table_formats::{File, Snapshot};
use crate::turns::{ALWAYS_READ, COLD_AFTER, DAY};
use crate::{Coverage, Permits, Sample};

const PARALLEL_PROBES: usize = 16;
const MAX_WATCHED: usize = 1000;

pub(crate) struct SnapshotScan<'a> {
    pub name: &'a TableName,
    pub format: TableFormat,
    pub snapshot: &'a Snapshot,
    pub store: &'a Store,
    pub permits: &'a Permits,
    pub quota: &'a TableQuota,
    pub sample: &'a Sample,
    pub mode: ReadMode,
    pub calendar: Calendar,
    /// From earlier runs.
    pub probed: &'a BTreeMap<u64, Probed>,
    pub empty_files: &'a BTreeMap<u64, u64>,
}

pub(crate) struct SnapshotResult {
    pub verdicts: TableFindings,
    pub coverage: Coverage,
    pub read_error: Option<Error>,
    pub probed: BTreeMap<u64, Probed>,
    pub lost: BTreeSet<Box<str>>,
    pub is_settled: bool,
    /// Those that this run found.
    pub empty_files: Vec<(u64, u64)>,
}

/// The ledger's paths, and each one's place among the judged columns.
fn paths_of(columns: &[Field], naming: &Naming, counter: &NullCounter) -> (DeclaredColumns, Vec<Option<usize>>) {
    let judged: HashMap<&str, usize> = counter.judged.iter().map(|own| own.path.as_str()).zip(0..).collect();
    let mut paths = DeclaredColumns::new(columns, &naming.keys);
    let mut places = Vec::new();
    for path in &mut paths.all {
        let place = judged.get(path.path.as_str()).copied();
        path.is_added = place.is_some_and(|at| counter.is_added[at]);
        places.push(place);
    }
    (paths, places)
}

impl<'a> SnapshotScan<'a> {
    /// Lists the live files of these partitions and, if asked, the metadata files.
    pub(crate) async fn check_files(
        &self,
        groups: &[LivePartition<'a>],
        metadata: bool,
        watched: &BTreeSet<Box<str>>,
    ) -> Presence<'a> {
        let files = groups
            .iter()
            .flat_map(|group| group.data.iter().chain(&group.deletes))
            .copied();
        let support = self.snapshot.support.iter().filter(|_| metadata);
        let turn = xxhash_rust::xxh3::xxh3_64(&(self.calendar.now / DAY).to_le_bytes());
        let check = PresenceCheck {
            store: self.store,
            quota: self.quota,
            root: &self.snapshot.root(),
            watched,
            turn,
        };
        check.run(files.chain(support)).await
    }

    fn example(&self, file: &File) -> Example {
        Example::at(&file.uri(&self.snapshot.root()))
    }

    /// Without `presence` nothing was listed, so no file is opened either.
    pub(crate) async fn run(
        &self,
        partitioned: &Partitioned<'a>,
        presence: Option<Presence<'a>>,
        of_table: Vec<Symptom>,
    ) -> SnapshotResult {
        let Partitioned { specs, groups } = partitioned;
        let root = self.snapshot.root();
        let judged = judged(&self.snapshot.columns);
        let columns = fields_of(&self.snapshot.columns);
        let counter = NullCounter::new(self.snapshot, &judged);
        let naming = Naming::new(specs, &columns);
        let (paths, places) = paths_of(&columns, &naming, &counter);
        let partitions = groups.iter().map(|group| naming.partition(group)).collect_vec();
        let order = naming.order(&partitions, &self.calendar);
        let mut ledger = Ledger::new(self.name, &paths, &order, false);
        ledger.key_terms = naming.terms();
        for symptom in of_table {
            ledger.note(symptom, None, None);
        }
        let mut oldest_first = partitions.iter().cloned().zip(0..).collect_vec();
        order.sort(&mut oldest_first, |(partition, _)| &partition.values);

        let may_open = presence.is_some();
        let Presence {
            odd,
            mut read_error,
            unlisted,
        } = presence.unwrap_or_default();
        let lost = self.note_lost(&mut ledger, groups, &partitions, &odd);
        let (closed, cold) = self.closed_and_cold(&odd);
        let prober = &Prober {
            store: self.store,
            permits: self.permits,
            quota: self.quota,
            root: &root,
            columns: self.snapshot.columns.clone().into(),
            counter: &counter,
            sample: self.sample,
            mode: self.mode,
            known_empty: self.empty_files,
            found_empty: Mutex::default(),
            closed: &closed,
        };
        let examine = |(rank, &(_, at)): (usize, &(Arc<Partition>, usize))| {
            let may_open = may_open && (rank < ALWAYS_READ || !self.quota.is_spent());
            async move {
                (
                    at,
                    SnapshotPartition::of(&groups[at], prober, self.probed, may_open).await,
                )
            }
        };
        let mut examined = stream::iter(oldest_first.iter().rev().enumerate())
            .map(examine)
            .buffered(PARALLEL_PROBES);
        let mut coverage = Coverage {
            partitions_unlisted: unlisted as u64,
            ..Coverage::default()
        };
        let mut probed = BTreeMap::new();
        let mut is_settled = unlisted == 0;
        let overruled = overruled(partitioned, &counter);
        while let Some((at, own)) = examined.next().await {
            let files = &groups[at].data;
            let count_among = |paths: &HashSet<&str>| files.iter().filter(|file| paths.contains(&*file.path)).count();
            coverage += own.coverage(&groups[at], count_among(&cold));
            if own.rows > 0 {
                let stats = own.stats(&judged, overruled.get(&at));
                let stats = places
                    .iter()
                    .map(|at| at.map(|at| stats[at].clone()).unwrap_or_default())
                    .collect_vec();
                ledger.add_partition(
                    &partitions[at],
                    &stats,
                    own.rows,
                    self.example(files[0]),
                    Extent::whole_if(!own.is_sampled()),
                );
            }
            // What a lost or cold file kept from being known is tried again.
            let is_final = !own.is_waiting && (!own.is_sampled() || count_among(&closed) == 0);
            is_settled &= is_final && (self.mode == ReadMode::Sample || !own.is_sampled());
            match own.probed {
                Some(Ok(found)) if is_final => probed.extend([found]),
                Some(Err(error)) => drop(read_error.get_or_insert(error)),
                _ => {}
            }
        }
        if self.mode == ReadMode::Incremental {
            let wide = coverage.objects_unread as f64 * self.quota.weigh(Cost::of(Request::S3Get));
            self.quota.want(Demand {
                wide,
                ..Demand::default()
            });
        }
        let empty_files = std::mem::take(&mut *prober.found_empty.lock().unwrap());
        SnapshotResult {
            empty_files,
            verdicts: ledger.finish(),
            is_settled: is_settled && read_error.is_none(),
            coverage,
            read_error,
            probed,
            lost,
        }
    }

    /// The paths of the files that must not be opened, and of those among them that only cost too much.
    fn closed_and_cold(&self, odd: &[(&'a File, FileState)]) -> (HashSet<&'a str>, HashSet<&'a str>) {
        let mut closed = HashSet::new();
        let mut cold = HashSet::new();
        for (file, condition) in odd {
            match condition {
                FileState::Cold(written) if self.sample.cold || *written >= self.calendar.now - COLD_AFTER => continue,
                FileState::Cold(_) => cold.extend([&*file.path]),
                _ => {}
            }
            closed.insert(&*file.path);
        }
        (closed, cold)
    }

    /// Notes the files that queries cannot read, and returns an even spread of them.
    fn note_lost(
        &self,
        ledger: &mut Ledger,
        groups: &[LivePartition],
        partitions: &[Arc<Partition>],
        odd: &[(&File, FileState)],
    ) -> BTreeSet<Box<str>> {
        let mut lost: BTreeMap<&str, Loss> = odd
            .iter()
            .filter_map(|(file, state)| Some((&*file.path, loss_of(*state)?)))
            .collect();
        let watched = lost
            .keys()
            .step_by(lost.len() / MAX_WATCHED + 1)
            .map(|path| Box::from(*path))
            .collect();
        let in_partitions = groups.iter().zip(partitions).flat_map(|(group, partition)| {
            group
                .data
                .iter()
                .chain(&group.deletes)
                .map(move |file| (*file, Some(partition)))
        });
        for (file, partition) in in_partitions.chain(self.snapshot.support.iter().map(|file| (file, None))) {
            if let Some(loss) = lost.remove(&*file.path) {
                ledger.note(
                    rules::table_formats::lost_file(self.format, loss),
                    partition,
                    Some(self.example(file)),
                );
            }
        }
        watched
    }
}

fn loss_of(state: FileState) -> Option<Loss> {
    match state {
        FileState::Missing => Some(Loss::Missing),
        FileState::Resized => Some(Loss::Resized),
        FileState::Archived => Some(Loss::Archived),
        FileState::Cold(_) => None,
    }
}
