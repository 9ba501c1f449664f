//! The objects of one folder that are still to be read, or read further.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gluedrift_core::object::Object;
use gluedrift_core::table::Partition;
use gluedrift_core::verdict::ReadMode;
use gluedrift_formats::Depth;

use super::shared::SharedScan;
use crate::allowance::Demand;
use crate::cache::{Digest, Member};
use crate::turns::DAY;

/// So many pages of a folder's unread objects are held at once. The rest wait for another pass.
const HELD_PAGES: usize = 25;

pub(crate) struct Candidate {
    pub object: Object,
    /// A group holds a profile of it, which a new read replaces.
    pub was_read: bool,
    pub is_new: bool,
    pub is_pinned: bool,
    pub plan: Option<PlannedRead>,
}

#[derive(Clone, Copy)]
pub(crate) struct PlannedRead {
    pub depth: Depth,
    /// What the quota has set aside for it.
    pub reserved: f64,
    /// It goes ahead even if earlier reads cost more than was planned.
    pub is_firm: bool,
}

/// Where objects lie that no group holds, so that no digest is made to cover them.
#[derive(Default)]
pub(crate) struct Gaps {
    /// The first and last names, by the day of writing.
    names: BTreeMap<i64, (Box<str>, Box<str>)>,
}

#[derive(Default)]
pub(crate) struct Backlog {
    pub candidates: Vec<Candidate>,
    /// Objects written after this time are new.
    pub new_since: i64,
    /// Those that this pass has let go.
    pub left: u64,
    pub has_left_new: bool,
    pub demand: Demand,
    pub gaps: Gaps,
}

impl Candidate {
    /// Sorts the first to be read first. Within a day it goes by key, so that lots do not interleave.
    pub(crate) fn priority(&self) -> impl Ord + use<'_> {
        Reverse((
            self.is_pinned,
            self.is_new,
            self.object.modified / DAY,
            &self.object.key,
        ))
    }
}

impl Gaps {
    pub(crate) fn add(&mut self, member: Member) {
        let Member { name, modified, .. } = member;
        let (first, last) = self
            .names
            .entry(modified / DAY)
            .or_insert_with(|| (name.clone(), name.clone()));
        if name < *first {
            *first = name;
        } else if name > *last {
            *last = name;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub(crate) fn may_lie_in(&self, digest: &Digest) -> bool {
        let mut days = self.names.range(digest.written.0 / DAY..=digest.written.1 / DAY);
        days.any(|(_, gap)| digest.names.as_ref().is_none_or(|own| gap.0 <= own.1 && own.0 <= gap.1))
    }
}

impl Backlog {
    pub(crate) fn add(&mut self, shared: &SharedScan, object: Object, was_read: bool) {
        let (is_new, is_pinned) = (object.modified > self.new_since, shared.is_pinned(&object));
        self.candidates.push(Candidate {
            object,
            was_read,
            is_new,
            is_pinned,
            plan: None,
        });
    }

    pub(crate) fn is_full(&self, shared: &SharedScan) -> bool {
        self.candidates.len() >= HELD_PAGES * shared.page()
    }

    /// Keeps the most urgent candidates, in that order.
    pub(crate) fn trim(&mut self, shared: &SharedScan, partition: &Partition) {
        self.candidates.sort_by(|a, b| a.priority().cmp(&b.priority()));
        let most = HELD_PAGES * shared.page();
        for candidate in self.candidates.split_off(most.min(self.candidates.len())) {
            self.defer(shared, partition, candidate);
        }
    }

    /// Leaves an object for a pass that has more money.
    pub(crate) fn defer(&mut self, shared: &SharedScan, partition: &Partition, candidate: Candidate) {
        if shared.mode == ReadMode::Incremental {
            let price = |depth| shared.price(partition, &candidate.object, depth);
            let whole = price(Depth::Whole);
            if candidate.is_new {
                let wide = if candidate.was_read {
                    0.0
                } else {
                    whole.min(price(Depth::Sample))
                };
                self.demand.wide += wide;
                self.demand.deep += whole - wide;
            } else {
                self.demand.backlog += whole;
            }
        }
        self.leave(partition, candidate);
    }

    /// Leaves an object for a later run.
    pub(crate) fn leave(&mut self, partition: &Partition, candidate: Candidate) {
        self.left += 1;
        self.has_left_new |= candidate.is_new;
        self.pass_over(partition, &candidate);
    }

    /// Leaves an object for good.
    pub(crate) fn pass_over(&mut self, partition: &Partition, candidate: &Candidate) {
        if let Some(folder) = partition.folder.as_ref().filter(|_| !candidate.was_read) {
            self.gaps.add(Member::of(&candidate.object, folder));
        }
    }
}
