//! Shrinks old and healthy objects to digests, so that the state does not grow with their number.
//!
//! A digest that covers an object which it does not hold fails to match the next listing, and is read afresh. So a
//! poor choice here can cost reads, but never a finding.

use gluedrift_core::kinds::Kind;
use itertools::Itertools;

use super::backlog::Gaps;
use super::groups::{self, Group, Inspector};
use super::names::Undeclared;
use super::shared::SharedScan;
use crate::cache::{Digest, Member, Sum};
use crate::turns::DAY;

/// Objects keep their names for this long, since recent ones are the likeliest to be rewritten.
const NAMED_FOR: i64 = 7 * DAY;
/// Unless their folder has more pages of names than this.
const NAMED_PAGES: usize = 25;
/// A digest with more groups keeps them by their verdicts alone.
const MAX_TIGHT_GROUPS: usize = 3;

/// Finds the digest that covers an object.
pub(super) struct DigestIndex<'a> {
    digests: &'a [Digest],
    /// Oldest first: each one's place, and the latest time that it or any before it covers.
    by_time: Vec<(usize, i64)>,
    /// Neighbours by key mostly share one.
    last: usize,
}

impl<'a> DigestIndex<'a> {
    pub(super) fn new(digests: &'a [Digest]) -> Self {
        let oldest_first = (0..digests.len()).sorted_by_key(|at| digests[*at].written);
        let by_time = oldest_first.scan(i64::MIN, |latest, at| {
            *latest = digests[at].written.1.max(*latest);
            Some((at, *latest))
        });
        Self {
            digests,
            by_time: by_time.collect(),
            last: 0,
        }
    }

    pub(super) fn find(&mut self, member: &Member) -> Option<usize> {
        if !self.digests.get(self.last)?.covers(member) {
            let begun = self
                .by_time
                .partition_point(|(at, _)| self.digests[*at].written.0 <= member.modified);
            let mut open = self.by_time[..begun]
                .iter()
                .rev()
                .take_while(|(_, latest)| *latest >= member.modified);
            self.last = open.find(|(at, _)| self.digests[*at].covers(member))?.0;
        }
        Some(self.last)
    }
}

impl Digest {
    fn overlaps(&self, other: &Self) -> bool {
        let names = self.names.as_ref().zip(other.names.as_ref());
        self.overlaps_in_time(other) && names.is_none_or(|(own, other)| own.0 <= other.1 && other.0 <= own.1)
    }

    fn overlaps_in_time(&self, other: &Self) -> bool {
        self.written.0 <= other.written.1 && other.written.0 <= self.written.1
    }

    /// The smallest digest that covers both, without their groups.
    fn around(&self, other: &Self) -> Self {
        let names = self.names.clone().zip(other.names.clone());
        Self {
            written: (self.written.0.min(other.written.0), self.written.1.max(other.written.1)),
            names: names.map(|(own, other)| (own.0.min(other.0), own.1.max(other.1))),
            sum: self.sum.and(other.sum),
            found: self.found.and(other.found),
            groups: Vec::new(),
        }
    }

    fn of(groups: &[Group]) -> Option<Self> {
        let members = || groups.iter().flat_map(|group| &group.members);
        let (first, last) = members().map(|member| &member.name).minmax().into_option()?;
        Some(Self {
            written: members().map(|member| member.modified).minmax().into_option()?,
            names: Some((first.clone(), last.clone())),
            sum: members().map(Sum::of).fold(Sum::default(), Sum::and),
            found: Sum::default(),
            groups: Vec::new(),
        })
    }
}

/// One folder's digests, while more are made.
pub(super) struct Sealer<'a> {
    pub shared: &'a SharedScan,
    pub inspector: Inspector<'a>,
    pub digests: &'a mut Vec<Digest>,
    pub gaps: &'a Gaps,
    /// Small digests of different days may be joined.
    pub joins_days: bool,
    /// The listing goes on, and has passed every object of the groups. Their names have not been settled yet.
    pub is_early: bool,
}

impl Sealer<'_> {
    fn may_seal(&self, group: &mut Group) -> bool {
        // A key or a header cell that may be data must not be stored before other objects have had their say.
        let has_unsettled_name = |group: &mut Group| {
            Undeclared::of(self.inspector.spec, &self.shared.columns.keys, &group.profile).has_cells()
                || group
                    .inspection(self.inspector)
                    .symptoms
                    .iter()
                    .any(|own| own.kind() == Kind::UndeclaredColumn)
        };
        let is_healthy = !group.is_sealed && !group.is_partly_read() && !group.is_faulty(self.inspector);
        is_healthy && !(self.is_early && has_unsettled_name(group))
    }

    /// Takes the groups that it can. While it is early, it leaves a sealed group in their place, to be judged.
    pub(super) fn seal(&mut self, all: &mut Vec<Group>) {
        let named: usize = all.iter().map(|group| group.members.len()).sum();
        let is_crowded = named >= NAMED_PAGES * self.shared.page();
        let is_old = |newest: i64| is_crowded || newest < self.shared.now - NAMED_FOR;
        let healthy = all.extract_if(.., |group| is_old(group.members[0].modified) && self.may_seal(group));
        let by_lot = healthy.into_group_map_by(|group| group.lot);
        for (_, mut lot) in by_lot.into_iter().sorted_by_key(|(lot, _)| *lot) {
            let new = Digest::of(&lot).filter(|new| is_old(new.written.1));
            let Some((digest, joined)) = new.and_then(|new| self.place(new)) else {
                all.append(&mut lot);
                continue;
            };
            for group in &mut lot {
                group.seal();
                if self.is_early {
                    groups::join(all, group.clone());
                }
            }
            self.add(digest, &joined, lot);
        }
    }

    /// The digest that a new one becomes, with the places of those that it takes in.
    fn place(&self, mut new: Digest) -> Option<(Digest, Vec<usize>)> {
        if self.is_early {
            new.found = new.sum;
        }
        let may_join = |held: &Digest| {
            let is_same_day = [held.written.0, held.written.1].map(|at| at / DAY) == [new.written.0 / DAY; 2];
            (is_same_day || self.joins_days) && held.sum.objects + new.sum.objects <= self.shared.page() as u64
        };
        let nearest = (0..self.digests.len()).rev().filter(|at| may_join(&self.digests[*at]));
        let nearest = nearest.min_by_key(|at| self.digests[*at].written.1.abs_diff(new.written.0));
        let with_nearest = nearest.map(|at| self.absorb(new.around(&self.digests[at]), vec![at]));
        let with_nearest = with_nearest.filter(|(_, joined)| joined.len() == 1);
        let choices = with_nearest
            .into_iter()
            .chain(std::iter::once_with(|| self.absorb(new, Vec::new())));
        choices.into_iter().find(|(digest, _)| !self.gaps.may_lie_in(digest))
    }

    /// Grows a digest until it overlaps no other.
    fn absorb(&self, mut digest: Digest, mut joined: Vec<usize>) -> (Digest, Vec<usize>) {
        let all = || 0..self.digests.len();
        while let Some(at) = all().find(|at| self.digests[*at].overlaps(&digest) && !joined.contains(at)) {
            digest = digest.around(&self.digests[at]);
            joined.push(at);
        }
        (digest, joined)
    }

    fn add(&mut self, mut digest: Digest, joined: &[usize], new: Vec<Group>) {
        let outlines = &self.shared.outlines;
        let held = joined
            .iter()
            .sorted()
            .rev()
            .flat_map(|at| self.digests.remove(*at).groups);
        let mut groups = Vec::new();
        for mut group in held.filter_map(|saved| Group::unpack(saved, outlines)).chain(new) {
            group.seal();
            groups::join(&mut groups, group);
        }
        if groups.len() > MAX_TIGHT_GROUPS {
            for mut group in std::mem::take(&mut groups) {
                group.loosen(self.inspector);
                groups::join(&mut groups, group);
            }
        }
        digest.groups = groups.into_iter().map(|group| group.save(outlines)).collect();
        self.digests.push(digest);
    }

    /// Takes in the digests that were made while the folder was listed.
    pub(super) fn adopt(&mut self, early: Vec<Digest>) {
        for mut new in early {
            let groups = std::mem::take(&mut new.groups).into_iter();
            let groups = groups
                .filter_map(|saved| Group::unpack(saved, &self.shared.outlines))
                .collect();
            let (digest, joined) = self.absorb(new, Vec::new());
            self.add(digest, &joined, groups);
        }
    }

    /// In a small folder, times alone tell most digests apart, and names are most of their size.
    pub(super) fn forget_names(&mut self) {
        for at in 0..self.digests.len() {
            let rivals = self
                .digests
                .iter()
                .filter(|other| other.overlaps_in_time(&self.digests[at]));
            if rivals.count() == 1 && self.gaps.is_empty() {
                self.digests[at].names = None;
            }
        }
    }
}
