//! One partition of a snapshot: its counts, a probe of what they leave open, and what that shows of each column.

use std::collections::{BTreeMap, HashMap, HashSet};

use gluedrift_core::columns::ColumnStats;
use gluedrift_core::error::Error;
use gluedrift_core::table::schema::Judged;
use gluedrift_core::verdict::ReadMode;
use itertools::Itertools;

use super::probe::{Prober, fingerprint};
use crate::Coverage;
use crate::cache::Probed;
use crate::table_formats::probe::Answer;
use crate::table_formats::tally::{Deletes, LivePartition, NullCounter, NullCounts, Partitioned};

/// One partition's counts, and what its files added to them.
pub(crate) struct SnapshotPartition {
    /// At least so many are live.
    pub rows: u64,
    tallies: Vec<NullCounts>,
    open: Vec<usize>,
    /// `None` if nothing was open, or if that must wait for another run.
    pub probed: Option<Result<(u64, Probed), Error>>,
    pub is_waiting: bool,
}

impl SnapshotPartition {
    /// `known` are the probes of earlier runs.
    pub(crate) async fn of(
        group: &LivePartition<'_>,
        prober: &Prober<'_>,
        known: &BTreeMap<u64, Probed>,
        may_open: bool,
    ) -> Self {
        let deletes = Deletes::of(group);
        let (rows, tallies) = prober.counter.tally(group, &deletes);
        let open = tallies.iter().positions(NullCounts::is_open).collect_vec();
        if open.is_empty() && !rows.is_open() {
            return Self {
                rows: rows.least,
                tallies,
                open,
                probed: None,
                is_waiting: false,
            };
        }
        let key = fingerprint(group, prober.counter.judged, &open);
        let known = known.get(&key);
        let is_enough = |known: &&Probed| !known.is_sampled || prober.mode == ReadMode::Sample || !may_open;
        let probed = match known.filter(is_enough) {
            Some(known) => Some(Ok((key, known.clone()))),
            None if may_open => Some(
                prober
                    .run(group, &deletes, &open, rows.least)
                    .await
                    .map(|own| (key, own)),
            ),
            None => None,
        };
        let rows = probed
            .iter()
            .flatten()
            .next()
            .map_or(rows.least, |(_, probed)| probed.rows);
        Self {
            rows,
            tallies,
            open,
            is_waiting: probed.is_none(),
            probed,
        }
    }

    pub(crate) fn is_sampled(&self) -> bool {
        self.probe().is_some_and(|probed| probed.is_sampled)
    }

    /// `cold` is how many of its files would be charged for.
    pub(crate) fn coverage(&self, group: &LivePartition, cold: usize) -> Coverage {
        let is_known = !self.is_waiting && self.probed.as_ref().is_none_or(Result::is_ok);
        let objects_seen = group.data.len() as u64;
        let objects_read = self.probe().map_or(0, |probed| probed.files_read);
        let objects_cold = if self.is_sampled() { cold as u64 } else { 0 };
        let is_open = !is_known || self.is_sampled();
        Coverage {
            partitions_seen: 1,
            partitions_read: u64::from(is_known),
            objects_seen,
            objects_read,
            objects_unread: if is_open {
                objects_seen.saturating_sub(objects_read + objects_cold)
            } else {
                0
            },
            objects_cold,
            bytes_seen: group.data.iter().map(|file| file.size).sum(),
            ..Coverage::default()
        }
    }

    fn probe(&self) -> Option<&Probed> {
        self.probed.as_ref()?.as_ref().ok().map(|(_, probed)| probed)
    }

    /// By judged column. `overruled` ones have values in other partitions that lie within this one.
    pub(crate) fn stats(&self, judged: &[Judged], overruled: Option<&HashSet<usize>>) -> Vec<ColumnStats> {
        let mut answers = self
            .open
            .iter()
            .zip(self.probe().map_or(&[][..], |probed| &probed.answers))
            .peekable();
        let mut stats: Vec<ColumnStats> = Vec::new();
        for (at, tally) in self.tallies.iter().enumerate() {
            let has_parent = judged[at].parent.is_none_or(|parent| stats[parent].values > 0);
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
            stats.push(ColumnStats {
                slots,
                values,
                is_rough,
                present,
                ..ColumnStats::default()
            });
        }
        stats
    }
}

/// By group, the columns that may have values in partitions that lie within it.
pub(crate) fn overruled(partitioned: &Partitioned, counter: &NullCounter) -> HashMap<usize, HashSet<usize>> {
    let mut overruled = HashMap::<usize, HashSet<usize>>::new();
    for (inner, outer) in partitioned.nested() {
        let group = &partitioned.groups[inner];
        let (_, tallies) = counter.tally(group, &Deletes::of(group));
        overruled
            .entry(outer)
            .or_default()
            .extend(tallies.iter().positions(|own| own.values > 0 || own.has_unknown));
    }
    overruled
}
