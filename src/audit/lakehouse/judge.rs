//! Judges one snapshot: that its files are there, and which columns are empty in which partitions.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::naming::Naming;
use super::probe::{Prober, fingerprint};
use crate::audit::table::{ALWAYS_READ, COLD_AFTER, DAY};
use crate::catalog::model::Table;
use crate::config::Sample;
use crate::formats::Depth;
use crate::lakehouse::presence::{Check, Condition, Presence};
use crate::lakehouse::probe::Answer;
use crate::lakehouse::tally::{Counter, Deletes, Group, Partitioned, Tally};
use crate::lakehouse::{File, Judged, Snapshot, fields_of, judged};
use crate::layout::Share;
use crate::report::{Coverage, Example};
use crate::rules::{self, Ledger, Paths, Sight, Symptom, Verdicts};
use crate::service::Error;
use crate::state::Probed;
use crate::store::Store;
use crate::table::{Partition, TableFormat};

const PARALLEL_PROBES: usize = 16;
const MAX_WATCHED: usize = 1000;

pub struct Judge<'a> {
    pub catalog: &'a str,
    pub table: &'a Table,
    pub format: TableFormat,
    pub snapshot: &'a Snapshot,
    pub store: &'a Store,
    pub share: &'a Share,
    pub sample: &'a Sample,
    pub now: i64,
    /// From earlier runs.
    pub probed: &'a BTreeMap<u64, Probed>,
}

pub struct Judgement {
    pub verdicts: Verdicts,
    pub coverage: Coverage,
    pub gap: Option<Error>,
    pub probed: BTreeMap<u64, Probed>,
    pub lost: BTreeSet<Box<str>>,
    pub is_settled: bool,
}

/// One partition's counts, and what its files added to them.
struct Examined {
    rows: u64,
    tallies: Vec<Tally>,
    open: Vec<usize>,
    /// `None` if nothing was open, or if that must wait for another run.
    probed: Option<Result<(u64, Probed), Error>>,
    is_waiting: bool,
}

impl Examined {
    fn probe(&self) -> Option<&Probed> {
        self.probed.as_ref()?.as_ref().ok().map(|(_, probed)| probed)
    }

    /// By judged column. `overruled` ones have values in other partitions that lie within this one.
    fn sights(&self, judged: &[Judged], overruled: Option<&HashSet<usize>>) -> Vec<Sight> {
        let mut answers = self.open.iter().zip(self.probe().map_or(&[][..], |probed| &probed.answers)).peekable();
        let mut sights: Vec<Sight> = Vec::new();
        for (at, tally) in self.tallies.iter().enumerate() {
            let has_parent = judged[at].parent.is_none_or(|parent| sights[parent].values > 0);
            let (values, slots, is_rough) = match answers.next_if(|(open, _)| **open == at).map(|(_, answer)| *answer) {
                Some(Answer::Filled { values, rows }) => (values, rows, true),
                _ if tally.least > 0 => (tally.values, tally.slots, tally.is_rough),
                _ if tally.is_exempt || !has_parent || overruled.is_some_and(|columns| columns.contains(&at)) => {
                    (0, 0, true)
                }
                Some(Answer::Empty | Answer::EmptyInSample) => (0, self.rows, false),
                _ if tally.is_open() => (0, 0, true),
                _ => (0, self.rows, false),
            };
            let present = tally.slots > 0 || tally.has_unknown;
            sights.push(Sight { slots, values, is_rough, present, ..Sight::default() });
        }
        sights
    }
}

impl<'a> Judge<'a> {
    /// Lists the live files of these partitions and, if asked, the metadata files.
    pub async fn check_files(
        &self,
        groups: &[Group<'a>],
        metadata: bool,
        watched: &BTreeSet<Box<str>>,
    ) -> Presence<'a> {
        let files = groups.iter().flat_map(|group| group.data.iter().chain(&group.deletes)).copied();
        let support = self.snapshot.support.iter().filter(|_| metadata);
        let turn = xxhash_rust::xxh3::xxh3_64(&(self.now / DAY).to_le_bytes());
        let check = Check { store: self.store, share: self.share, root: &self.snapshot.root(), watched, turn };
        check.run(files.chain(support)).await
    }

    fn example(&self, file: &File) -> Example {
        Example::at(&file.uri(&self.snapshot.root()))
    }

    /// Without `presence` nothing was listed, so no file is opened either.
    pub async fn run(
        &self,
        partitioned: &Partitioned<'a>,
        presence: Option<Presence<'a>>,
        of_table: Vec<Symptom>,
    ) -> Judgement {
        let (Partitioned { specs, groups }, root) = (partitioned, self.snapshot.root());
        let (judged, columns) = (judged(&self.snapshot.columns), fields_of(&self.snapshot.columns));
        let (counter, naming) = (Counter::new(self.snapshot, &judged), Naming::new(specs, &columns));
        let places: HashMap<&str, usize> = judged.iter().map(|own| own.path.as_str()).zip(0..).collect();
        let mut paths = Paths::new(&columns, &naming.keys);
        let places = paths.all.iter().map(|path| places.get(path.name.as_str()).copied()).collect_vec();
        paths
            .all
            .iter_mut()
            .zip(&places)
            .for_each(|(path, at)| path.is_added = at.is_some_and(|at| counter.is_added[at]));
        let mut ledger = Ledger::new(self.catalog, self.table, &columns, &naming.keys, &paths, false);
        ledger.key_terms = naming.terms();
        of_table.into_iter().for_each(|symptom| ledger.note(symptom, None, None, true));
        let partitions = groups.iter().map(|group| naming.partition(group)).collect_vec();
        let mut oldest_first = partitions.iter().cloned().zip(0..).collect_vec();
        ledger.order(Some(&naming.example(&partitions))).sort(&mut oldest_first, |(partition, _)| &partition.values);

        let (may_open, Presence { odd, mut gap, is_sampled }) = (presence.is_some(), presence.unwrap_or_default());
        let lost = self.note_lost(&mut ledger, groups, &partitions, &odd);
        let is_cold =
            |condition| matches!(condition, Condition::Cold(at) if at < self.now - COLD_AFTER && !self.sample.cold);
        let is_closed = |condition| is_cold(condition) || !matches!(condition, Condition::Cold(_));
        let closed = odd.iter().filter(|(_, own)| is_closed(*own)).map(|(file, _)| &*file.path).collect();
        let prober = &Prober {
            store: self.store,
            share: self.share,
            root: &root,
            columns: self.snapshot.columns.clone().into(),
            counter: &counter,
            depth: if self.sample.full { Depth::Whole } else { Depth::Sample },
            most: if self.sample.full {
                usize::MAX
            } else {
                (self.sample.objects.get() + self.sample.follow_up) as usize
            },
            closed: &closed,
        };
        let cold: HashSet<&str> = odd.iter().filter(|(_, own)| is_cold(*own)).map(|(file, _)| &*file.path).collect();
        let (overruled, judged) = (overruled(partitioned, &counter), &judged);
        let examine = |(rank, (_, at)): (usize, &(Arc<Partition>, usize))| {
            let (at, may_open) = (*at, may_open && (rank < ALWAYS_READ || !self.share.is_spent()));
            async move { (at, self.examine(prober, judged, &groups[at], may_open).await) }
        };
        let mut examined = stream::iter(oldest_first.iter().rev().enumerate()).map(examine).buffered(PARALLEL_PROBES);
        let (mut coverage, mut probed, mut is_settled) = (Coverage::default(), BTreeMap::new(), !is_sampled);
        while let Some((at, own)) = examined.next().await {
            let (group, is_sampled) = (&groups[at], own.probe().is_some_and(|probed| probed.is_sampled));
            let count_among =
                |paths: &HashSet<&str>| group.data.iter().filter(|file| paths.contains(&*file.path)).count();
            coverage += Coverage {
                partitions_seen: 1,
                partitions_read: u64::from(!own.is_waiting && own.probed.as_ref().is_none_or(Result::is_ok)),
                objects_seen: group.data.len() as u64,
                objects_read: own.probe().map_or(0, |probed| probed.files_read),
                objects_cold: if is_sampled { count_among(&cold) as u64 } else { 0 },
                bytes_seen: group.data.iter().map(|file| file.size).sum(),
                bytes_read: 0,
            };
            if own.rows > 0 {
                let sights = own.sights(judged, overruled.get(&at));
                let sights = places.iter().map(|at| at.map(|at| sights[at].clone()).unwrap_or_default()).collect_vec();
                ledger.sights(&partitions[at], &sights, own.rows, self.example(group.data[0]), !is_sampled);
            }
            is_settled &= !own.is_waiting;
            match own.probed {
                // What a lost or cold file kept from being known is tried again.
                Some(Ok(found)) if !is_sampled || count_among(&closed) == 0 => probed.extend([found]),
                Some(Err(error)) => drop(gap.get_or_insert(error)),
                _ => {}
            }
        }
        Judgement {
            verdicts: ledger.finish(None),
            is_settled: is_settled && gap.is_none(),
            coverage,
            gap,
            probed,
            lost,
        }
    }

    /// Notes the files that queries cannot read, and returns an even spread of them.
    fn note_lost(
        &self,
        ledger: &mut Ledger,
        groups: &[Group],
        partitions: &[Arc<Partition>],
        odd: &[(&File, Condition)],
    ) -> BTreeSet<Box<str>> {
        let lost = odd.iter().filter(|(_, condition)| !matches!(condition, Condition::Cold(_)));
        let mut lost: BTreeMap<&str, _> = lost.map(|(file, condition)| (&*file.path, *condition)).collect();
        let watched = lost.keys().step_by(lost.len() / MAX_WATCHED + 1).map(|path| Box::from(*path)).collect();
        let in_partitions = groups.iter().zip(partitions).flat_map(|(group, partition)| {
            group.data.iter().chain(&group.deletes).map(move |file| (*file, Some(partition)))
        });
        for (file, partition) in in_partitions.chain(self.snapshot.support.iter().map(|file| (file, None))) {
            if let Some(symptom) =
                lost.remove(&*file.path).and_then(|own| rules::lakehouse::lost_file(self.format, own))
            {
                ledger.note(symptom, partition, Some(self.example(file)), true);
            }
        }
        watched
    }

    async fn examine(&self, prober: &Prober<'_>, judged: &[Judged<'_>], group: &Group<'_>, may_open: bool) -> Examined {
        let deletes = Deletes::of(group);
        let (rows, tallies) = prober.counter.tally(group, &deletes);
        let open = tallies.iter().positions(Tally::is_open).collect_vec();
        let mut examined = Examined { rows: rows.least, tallies, open, probed: None, is_waiting: false };
        if examined.open.is_empty() && !rows.is_open() {
            return examined;
        }
        let key = fingerprint(group, judged, &examined.open);
        examined.probed = match self.probed.get(&key).filter(|known| !(known.is_sampled && self.sample.full)) {
            Some(known) => Some(Ok((key, known.clone()))),
            None if may_open => {
                Some(prober.run(group, &deletes, &examined.open, rows.least).await.map(|own| (key, own)))
            }
            None => None,
        };
        examined.is_waiting = examined.probed.is_none();
        examined.rows = examined.probe().map_or(rows.least, |probed| probed.rows);
        examined
    }
}

/// By group, the columns that may have values in partitions that lie within it.
fn overruled(partitioned: &Partitioned, counter: &Counter) -> HashMap<usize, HashSet<usize>> {
    let mut overruled = HashMap::<usize, HashSet<usize>>::new();
    for (inner, outer) in partitioned.nested() {
        let group = &partitioned.groups[inner];
        let (_, tallies) = counter.tally(group, &Deletes::of(group));
        overruled.entry(outer).or_default().extend(tallies.iter().positions(|own| own.values > 0 || own.has_unknown));
    }
    overruled
}
