//! Which of a table's folders need no listing in this run, because nothing suggests that they have changed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use gluedrift_core::object::Uri;
use gluedrift_core::table::Partition;
use gluedrift_core::verdict::ReadMode;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::HiveScan;
use super::areas::Places;
use super::ranges::Ranges;
use super::shared::Recall;
use crate::cache::FolderCache;
use crate::listing::{KeyRange, after_all};
use crate::turns::{ALWAYS_READ, DAY, has_gone_quiet, is_due};

/// The last folder of a series is where its next objects go, unless it has had none for this long.
const SERIES_ENDS_AFTER: i64 = 35 * DAY;
/// Neighbours with so many pages of objects between them share their day of the week's turns.
const PAGES_A_TURN: u64 = 4;

#[derive(Default)]
pub(super) struct Resting {
    pub ranges: Ranges,
    /// Some folders are listed only because of when they last were, so the time of this listing must be stored.
    pub dates_listings: bool,
    /// The folders that rest only because their turn cannot be paid for yet.
    pub overdue: u64,
}

/// A folder that no other partition's holds, with all those inside it.
pub(super) struct Outermost<'a> {
    pub at: &'a Uri,
    pub objects: u64,
    pub rests: bool,
}

impl HiveScan<'_> {
    /// `partitions` are all that are known, oldest first.
    pub(super) async fn resting(&self, partitions: &[Arc<Partition>], owed: &Ranges) -> Resting {
        let shared = &*self.shared;
        let objects = || {
            self.cache
                .folders
                .iter()
                .map(|(_, known)| known.totals.objects)
                .sum::<u64>()
        };
        let page = shared.store.page_size() as u64;
        if shared.mode == ReadMode::Sample || self.loaded.definition.keys.is_empty() || objects() < page {
            return Resting::default();
        } else if shared.mode != ReadMode::Incremental {
            return Resting {
                dates_listings: true,
                ..Resting::default()
            };
        }
        let places = Places::new(partitions);
        let (needed, catches_up) = self.needed(partitions, owed);
        let mut resting = Resting::default();
        let mut folders = Vec::<Outermost>::new();
        // When each that has its turn was last listed, and its place among `folders`.
        let mut turns = Vec::new();
        let (phase, mut passed) = (xxh3_64(self.name.key().as_bytes()) >> 1, 0);
        for (number, at) in places.sorted(0) {
            let known = self.cache.of(&partitions[number as usize]).unwrap_or_default();
            let objects = known.totals.objects + known.archived.as_ref().map_or(0, |own| own.objects);
            let is_known =
                objects > 0 && known.is_listed_whole && (shared.recall != Recall::Names || known.digests.is_empty());
            let was_quiet = has_gone_quiet(known.totals.newest, known.listed);
            let rests = is_known && (was_quiet || catches_up) && !needed[number as usize] && !owed.contains(at);
            let has_turn = is_due(known.listed, shared.now, phase + passed / (PAGES_A_TURN * page));
            resting.dates_listings |=
                is_known && (has_turn || !was_quiet) && has_gone_quiet(known.totals.newest, shared.now);
            passed += objects;
            match folders.last_mut().filter(|outer| at.is_under(outer.at)) {
                Some(outer) => outer.rests &= rests,
                None => folders.push(Outermost { at, objects, rests }),
            }
            turns.extend((rests && was_quiet && has_turn).then_some((known.listed / DAY, folders.len() - 1)));
        }
        let overdue = self.take_turns(&mut folders, turns);
        let mut listed = self.places_to_list(&places, owed);
        resting.ranges = self.ranges(&folders, &listed);
        match self.new_folders(&folders, &resting.ranges).await {
            Some(new) if new.is_empty() => {}
            Some(new) => {
                listed.extend(new);
                resting.ranges = self.ranges(&folders, &listed);
            }
            None => resting.ranges = Ranges::default(),
        }
        resting.overdue = overdue
            .into_iter()
            .filter(|at| resting.ranges.contains(folders[*at].at))
            .count() as u64;
        resting
    }

    /// Wakes those that have waited longest, as far as the quota goes. Returns the places of the others.
    fn take_turns(&self, folders: &mut [Outermost], mut turns: Vec<(i64, usize)>) -> Vec<usize> {
        let page = self.shared.store.page_size() as f64;
        turns.sort_unstable();
        let due: f64 = turns.iter().map(|(_, at)| folders[*at].objects as f64 / page).sum();
        let mut pages = self.shared.quota.pages_for_turns(due);
        let wake = |at: &usize| {
            let folder = &mut folders[*at];
            folder.rests &= pages <= 0.0;
            pages -= folder.objects as f64 / page;
            folder.rests
        };
        turns.into_iter().map(|(_, at)| at).filter(wake).collect()
    }

    /// By partition: whether it is listed however quiet it is. And whether all others wait for what is owed.
    fn needed(&self, partitions: &[Arc<Partition>], owed: &Ranges) -> (Vec<bool>, bool) {
        let shared = &*self.shared;
        let values = partitions.iter().map(|partition| partition.values.as_slice());
        let order = self.loaded.order.again(&self.loaded.definition.keys, values);
        let may_have_grown = |known: &FolderCache| !has_gone_quiet(known.totals.newest, known.listed);
        // Or else a table whose recent folders outlast a budget would have the same ones listed on every run.
        let is_owed = |partition: &&Arc<Partition>| partition.folder.as_ref().is_some_and(|at| owed.contains(at));
        let catches_up = shared.quota.is_later()
            || self.cache.is_stalled
            || partitions
                .iter()
                .filter(is_owed)
                .filter_map(|own| self.cache.of(own))
                .any(|known| may_have_grown(&known));
        let mut needed = vec![false; partitions.len()];
        let mut funds = shared.quota.backlog_funds();
        let mut series = HashSet::new();
        let known = partitions
            .iter()
            .enumerate()
            .rev()
            .filter_map(|(at, own)| Some((at, own, self.cache.of(own)?)));
        for (age, (at, partition, known)) in known.filter(|(.., known)| known.totals.objects > 0).enumerate() {
            let is_alive = known.totals.newest > shared.now - SERIES_ENDS_AFTER;
            let values = &partition.values;
            let is_last =
                is_alive && (!order.has_ages() || !order.is_usual(values) || series.insert(order.series(values)));
            let backlog = known.backlog + shared.thawed(&known);
            let is_funded = backlog > 0 && funds > 0.0;
            funds -= shared.backlog_price(partition, &known, backlog);
            let is_deferred = known.deferred.is_some_and(|(run, _)| run == shared.now);
            let is_newest = age < ALWAYS_READ && !shared.quota.is_later();
            needed[at] = is_newest || is_last && !catches_up || is_funded || is_deferred;
        }
        (needed, catches_up)
    }

    /// What findings rest on, what is owed, and folders that are no longer partitions.
    fn places_to_list(&self, places: &Places, owed: &Ranges) -> BTreeSet<Uri> {
        let former = self
            .cache
            .folders
            .iter()
            .filter_map(|((address, _), _)| Uri::location(&address));
        let former = former.filter(|at| !self.loaded.is_narrowed && places.within(at).next().is_none());
        let watched = self.cache.watched.iter().cartesian_product(places.buckets(self.root()));
        let watched = watched.map(|(key, bucket)| Uri {
            bucket,
            key: key.clone(),
        });
        let owed = owed.0.iter().map(|(bucket, range)| Uri {
            bucket: bucket.clone(),
            key: range.after.clone(),
        });
        let pinned = self.shared.pinned.iter().map(|address| Uri::typed(address));
        former.chain(watched).chain(owed).chain(pinned).collect()
    }

    /// Runs of resting neighbours that are long enough to save a page.
    fn ranges(&self, folders: &[Outermost], listed: &BTreeSet<Uri>) -> Ranges {
        let root = self.root();
        let end_of = |folder: &Outermost| folder.at.with_key(after_all(&folder.at.key));
        let is_clear = |from: &Uri, to: &Uri| listed.range(from..).next().is_none_or(|at| at >= to);
        let rests = |folder: &Outermost| folder.rests && is_clear(folder.at, &end_of(folder));
        let are_joined = |a: &Outermost, b: &Outermost| {
            let is_same_area = a.at.bucket == b.at.bucket && a.at.is_under(root) == b.at.is_under(root);
            is_same_area && a.rests && b.rests && is_clear(a.at, &end_of(b))
        };
        let first_under_root = folders.iter().map(|folder| folder.at).find(|at| at.is_under(root));
        let range = |run: &[Outermost]| {
            let (first, last) = (run.first()?, run.last()?);
            let is_long = run.iter().map(|folder| folder.objects).sum::<u64>() >= self.shared.store.page_size() as u64;
            // The first page would be spent on showing that nothing lies before it.
            let takes_start =
                Some(first.at) == first_under_root && !self.cache.saw_metadata && is_clear(root, first.at);
            let after = if takes_start { root } else { first.at }.key.clone();
            (is_long && rests(first)).then(|| {
                (
                    first.at.bucket.clone(),
                    KeyRange {
                        after,
                        end: Some(end_of(last).key),
                    },
                )
            })
        };
        Ranges::new(folders.chunk_by(are_joined).filter_map(range).collect())
    }
}
