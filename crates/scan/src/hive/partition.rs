//! Reads the objects that were chosen of one partition, and adds their profiles to its groups.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use futures::{StreamExt, stream};
use gluedrift_cloud::store::Store;
use gluedrift_core::error::{Error, Failure, Result};
use gluedrift_core::object::Object;
use gluedrift_core::profile::Profile;
use gluedrift_core::table::{Partition, Storage};
use gluedrift_core::verdict::ReadMode;
use gluedrift_formats::Depth;
use itertools::Itertools;

use super::backlog::{Backlog, Candidate, PlannedRead};
use super::digests::Sealer;
use super::groups::{self, Group, Inspector};
use super::inventory::Recalled;
use super::shared::{Recall, SharedScan};
use super::stock::folder_of;
use crate::cache::{Digest, FolderCache, Lot, Member};
use crate::reader;
use crate::turns::DAY;

const PARALLEL_READS: usize = 64;
/// Each lot has profiles of its own, which are large in a wide table. So a lot spans a day for each so many columns.
const COLUMNS_A_DAY: usize = 50;
const MAX_LOT_DAYS: usize = 60;
/// After so many denials and no success, a table's other objects are not tried.
const MAX_DENIALS: u32 = 16;

/// A partition from its listing until it is judged.
pub(crate) struct PartitionRead {
    pub partition: Arc<Partition>,
    /// Newer ones have lower ranks.
    pub rank: usize,
    pub groups: Vec<Group>,
    /// Without its groups.
    pub remembered: FolderCache,
    pub backlog: Backlog,
    /// In this run.
    pub is_listed: bool,
    pub is_listing_cut: bool,
    pub read_error: Option<Error>,
    /// A budget or a stop ended its planned reads.
    pub halt: Option<Error>,
    /// Objects that were deleted between the listing and the read.
    pub vanished: usize,
    /// By day: the lot that is being filled, and its number of objects.
    lots: HashMap<i64, (u32, usize)>,
    /// Made before the listing had ended.
    early_digests: Vec<Digest>,
    /// The objects whose earlier profiles have been replaced, until those are taken out of their groups.
    replaced: HashSet<Box<str>>,
}

impl PartitionRead {
    pub(super) fn new(partition: Arc<Partition>, known: &FolderCache, rank: usize) -> Self {
        let mut lots = HashMap::<i64, (u32, usize)>::default();
        for group in known.groups.iter().sorted_by_key(|group| group.lot) {
            let (number, objects) = lots.entry(group.lot.day).or_default();
            *objects = group.members.len() + if *number == group.lot.number { *objects } else { 0 };
            *number = group.lot.number;
        }
        let FolderCache {
            totals,
            backlog,
            deferred,
            listed,
            is_listed_whole,
            expires,
            ..
        } = *known;
        let (stopped, archived) = (known.stopped.clone(), known.archived.clone());
        Self {
            partition,
            rank,
            groups: Vec::new(),
            remembered: FolderCache {
                totals,
                backlog,
                deferred,
                listed,
                is_listed_whole,
                stopped,
                archived,
                expires,
                ..FolderCache::default()
            },
            backlog: Backlog::default(),
            is_listed: false,
            is_listing_cut: false,
            read_error: None,
            halt: None,
            vanished: 0,
            lots,
            early_digests: Vec::new(),
            replaced: HashSet::new(),
        }
    }

    /// Takes what stands of earlier runs' reads.
    pub(super) fn keep(&mut self, recalled: Recalled) {
        let fresh = std::mem::replace(&mut self.groups, recalled.groups);
        self.add_fresh(fresh);
        self.remembered.digests = recalled.digests;
        self.remembered.expires |= recalled.expires;
    }

    /// A deeper read of an object replaces the earlier one.
    fn add_fresh(&mut self, fresh: Vec<Group>) {
        let replaced = std::mem::take(&mut self.replaced);
        if !replaced.is_empty() {
            for group in self.groups.iter_mut().filter(|group| !group.is_sealed) {
                group.retain(|member| !replaced.contains(&member.name));
            }
            self.groups.retain(|group| !group.members.is_empty());
        }
        if self.groups.is_empty() {
            self.groups = fresh;
            return;
        }
        for group in fresh {
            groups::join(&mut self.groups, group);
        }
    }

    /// A measure of the memory that it holds.
    pub(super) fn nodes(&self) -> usize {
        self.groups
            .iter()
            .map(|group| group.profile.root.size() + group.members.len() / 4)
            .sum()
    }

    pub(super) fn objects_read(&self) -> usize {
        self.groups.iter().map(|group| group.objects() as usize).sum()
    }

    fn lot_of(&mut self, shared: &SharedScan, object: &Object) -> Lot {
        if shared.recall == Recall::Nothing {
            return Lot::default();
        }
        let span = (shared.columns.all.len() / COLUMNS_A_DAY).clamp(1, MAX_LOT_DAYS) as i64;
        let day = object.modified / DAY / span * span;
        let (number, objects) = self.lots.entry(day).or_default();
        if *objects >= shared.page() {
            (*number, *objects) = (number.wrapping_add(1), 0);
        }
        *objects += 1;
        Lot { day, number: *number }
    }

    /// Plans a whole read of every candidate.
    pub(super) fn plan_all(&mut self, shared: &SharedScan) {
        for candidate in &mut self.backlog.candidates {
            candidate.plan = Some(PlannedRead {
                depth: shared.depth(),
                reserved: 0.0,
                is_firm: true,
            });
        }
    }

    /// Reads the candidates while the listing goes on, and keeps as little of them as it may.
    pub(super) async fn read_early(&mut self, shared: &SharedScan) {
        self.plan_all(shared);
        let mut fresh = std::mem::take(&mut self.groups);
        self.read_into(shared, &mut fresh).await;
        if shared.recall == Recall::Digests {
            let inspector = Inspector::of(&self.partition, &shared.columns);
            let (digests, gaps) = (&mut self.early_digests, &self.backlog.gaps);
            Sealer {
                shared,
                inspector,
                digests,
                gaps,
                joins_days: false,
                is_early: true,
            }
            .seal(&mut fresh);
        }
        self.groups = fresh;
    }

    /// Reads the candidates that have a plan. One that is only sampled stays a candidate.
    pub(super) async fn read_planned(&mut self, shared: &SharedScan) {
        let mut fresh = Vec::new();
        self.read_into(shared, &mut fresh).await;
        self.add_fresh(fresh);
    }

    async fn read_into(&mut self, shared: &SharedScan, fresh: &mut Vec<Group>) {
        let partition = self.partition.clone();
        let inspector = Inspector::of(&partition, &shared.columns);
        let mut planned = self
            .backlog
            .candidates
            .extract_if(.., |own| own.plan.is_some())
            .collect_vec();
        planned.sort_by(|a, b| (a.object.modified / DAY, &a.object.key).cmp(&(b.object.modified / DAY, &b.object.key)));
        // A lot that is added to spans the keys of both passes, and so may come to overlap many others.
        if planned.len() >= shared.page() {
            self.lots.values_mut().for_each(|(_, objects)| *objects = shared.page());
        }
        let reads = stream::iter(planned).map(|candidate| read_one(shared, &partition, candidate));
        let mut outcomes = reads.buffered(PARALLEL_READS);
        while let Some((mut candidate, outcome)) = outcomes.next().await {
            let depth = candidate.plan.take().expect("chosen for its plan").depth;
            match outcome {
                Some(Ok(profile)) => {
                    let member = Member::of(&candidate.object, folder_of(&partition));
                    if candidate.was_read {
                        self.replaced.insert(member.name.clone());
                    }
                    let lot = self.lot_of(shared, &candidate.object);
                    let loose = groups::are_many(fresh, lot) || groups::are_many(&self.groups, lot);
                    let group = groups::join(fresh, Group::of(inspector, member, lot, depth, profile, loose));
                    if group.wants_deeper_read() {
                        self.backlog.candidates.push(Candidate {
                            was_read: true,
                            ..candidate
                        });
                    } else if shared.recall == Recall::Nothing {
                        group.forget_names();
                    }
                }
                Some(Err(error)) if error.failure == Failure::NotFound => {
                    self.replaced
                        .insert(Member::of(&candidate.object, folder_of(&partition)).name);
                    self.vanished += 1;
                }
                Some(Err(error)) => {
                    let is_planned_for = error.failure == Failure::Halted && shared.mode == ReadMode::Incremental;
                    if is_planned_for {
                        &mut self.halt
                    } else {
                        &mut self.read_error
                    }
                    .get_or_insert(error);
                    self.backlog.leave(&partition, candidate);
                }
                None => self.backlog.defer(shared, &partition, candidate),
            }
        }
    }

    /// Counts what is left unread, once nothing more will be read in this pass.
    pub(super) fn close_backlog(&mut self, shared: &SharedScan) {
        for candidate in std::mem::take(&mut self.backlog.candidates) {
            self.backlog.defer(shared, &self.partition, candidate);
        }
        shared.quota.want(self.backlog.demand);
        let remembered = &mut self.remembered;
        remembered.backlog += self.backlog.left;
        remembered.deferred = self
            .backlog
            .has_left_new
            .then_some((shared.now, self.backlog.new_since));
        remembered.totals.objects = remembered
            .totals
            .objects
            .saturating_sub(self.vanished as u64)
            .max(remembered.totals.cold);
        if let Some(stopped) = &mut remembered.stopped {
            stopped.backlog = remembered.backlog;
        }
    }

    /// What the next run is to know of it.
    pub(super) fn into_cache(mut self, shared: &SharedScan) -> FolderCache {
        let remembered = &mut self.remembered;
        // Without a listing, there is no telling where the unread objects lie.
        let knows_gaps = remembered.backlog == self.backlog.left && (self.is_listed || remembered.totals.cold == 0);
        let mut sealer = Sealer {
            shared,
            inspector: Inspector::of(&self.partition, &shared.columns),
            digests: &mut remembered.digests,
            gaps: &self.backlog.gaps,
            joins_days: !self.partition.values.is_empty() && !remembered.expires,
            is_early: false,
        };
        sealer.adopt(self.early_digests);
        if shared.recall == Recall::Digests && knows_gaps && remembered.stopped.is_none() {
            sealer.seal(&mut self.groups);
            if remembered.totals.objects <= shared.page() as u64 {
                sealer.forget_names();
            }
            remembered
                .digests
                .iter_mut()
                .for_each(|digest| digest.found = Default::default());
        }
        let named = self.groups.into_iter().filter(|group| !group.is_sealed);
        remembered.groups = named.map(|group| group.save(&shared.outlines)).collect();
        remembered.groups.shrink_to_fit();
        self.remembered
    }
}

/// `None` if the money that was set aside for it has gone to reads that cost more than was planned.
async fn read_one(
    shared: &SharedScan,
    partition: &Partition,
    mut candidate: Candidate,
) -> (Candidate, Option<Result<Profile>>) {
    let PlannedRead {
        depth,
        reserved,
        is_firm,
    } = candidate.plan.expect("chosen for its plan");
    let storage = &partition.storage;
    if shared.mode != ReadMode::Incremental {
        let outcome = read_current(shared, &shared.store, storage, &mut candidate.object, depth).await;
        return (candidate, Some(outcome));
    }
    let is_backlog = !candidate.is_new;
    if !is_firm && !shared.quota.may_read(is_backlog) {
        shared.quota.reserve(-reserved, is_backlog);
        return (candidate, None);
    }
    let store = shared.store.metered_by(shared.store.meter.branch());
    let outcome = read_current(shared, &store, storage, &mut candidate.object, depth).await;
    let cost = shared
        .tariff(partition, &candidate.object)
        .cost(store.meter.own_requests(), store.meter.own_bytes());
    shared.quota.settle(reserved, cost, is_backlog);
    (candidate, Some(outcome))
}

/// Reads an object. If it was replaced since it was listed, reads what is there now.
async fn read_current(
    shared: &SharedScan,
    store: &Store,
    storage: &Arc<Storage>,
    object: &mut Object,
    depth: Depth,
) -> Result<Profile> {
    let SharedScan {
        permits,
        denials,
        first_denial,
        ..
    } = shared;
    if let Some(denial) = first_denial.get()
        && denials.load(Relaxed) >= MAX_DENIALS
    {
        return Err(denial.clone());
    }
    // Once a budget has run out, the rest of a long list need not queue for memory to learn so.
    store.meter.check()?;
    let mut outcome = reader::read(store, permits, storage, object, depth).await;
    if outcome.as_ref().is_err_and(|error| error.failure == Failure::Changed) {
        *object = store.head(&object.uri()).await?;
        outcome = reader::read(store, permits, storage, object, depth).await;
    }
    match outcome {
        Ok(profile) => {
            denials.store(0, Relaxed);
            Ok(profile)
        }
        Err(error) if error.failure == Failure::Halted => Err(error),
        Err(error) => {
            let error = error.reworded(format!("cannot read {}: {error}", object.uri()));
            if error.failure == Failure::Denied {
                first_denial.get_or_init(|| error.clone());
                denials.fetch_add(1, Relaxed);
            }
            Err(error)
        }
    }
}
