//! A partition's read objects, in groups that are alike: the same classes of value, and the same verdicts.
//!
//! Because they are alike, a group's profile still holds when one of its members is deleted.

use std::hash::{Hash, Hasher};

use gluedrift_core::columns::{ColumnStats, DeclaredColumns};
use gluedrift_core::format::ReadSpec;
use gluedrift_core::kinds::Symptom;
use gluedrift_core::profile::{Form, Node, Outlines, Profile};
use gluedrift_core::rules::{self, Inspection};
use gluedrift_core::table::{Partition, Storage};
use gluedrift_core::verdict::Severity;
use gluedrift_formats::Depth;
use itertools::Itertools;
use xxhash_rust::xxh3::Xxh3;

use super::shared::SharedScan;
use crate::cache::{Lot, Member, SavedGroup};

/// Past this many groups, objects are grouped by their verdicts alone, but for the first few of each lot.
const MAX_TIGHT_GROUPS: usize = 64;
const TIGHT_IN_A_LOT: usize = 2;

/// How a partition's profiles are judged.
#[derive(Clone, Copy)]
pub(crate) struct Inspector<'a> {
    pub spec: &'a ReadSpec,
    pub storage: &'a Storage,
    pub columns: &'a DeclaredColumns,
}

/// Its other fields mean what those of a `SavedGroup` do.
#[derive(Clone)]
pub(crate) struct Group {
    likeness: u64,
    pub lot: Lot,
    depth: Depth,
    pub is_stale: bool,
    is_uneven: bool,
    thinned: bool,
    loose: bool,
    /// It stands for groups of digests, which are stored apart.
    pub is_sealed: bool,
    pub members: Vec<Member>,
    unnamed: u64,
    pub profile: Profile,
    /// `None` once the profile has changed.
    inspection: Option<Inspection>,
}

fn hash_classes(node: &Node, hasher: &mut Xxh3) {
    (&node.name, &node.spelling).hash(hasher);
    let classes = node
        .classes
        .iter()
        .filter(|(class, seen)| seen.number > 0 || class.form >= Form::Object);
    let coarse = classes.map(|(class, seen)| {
        (
            class.carrier,
            class.form.integer_bits().map_or(class.form, |_| Form::Int8),
            seen.number > 0,
        )
    });
    for class in itertools::Itertools::dedup(coarse) {
        class.hash(hasher);
    }
    let mut children: Vec<&Node> = node.children.iter().collect();
    children.sort_by_key(|child| &child.name);
    for child in children {
        hash_classes(child, hasher);
    }
}

impl<'a> Inspector<'a> {
    pub(crate) fn of(partition: &'a Partition, columns: &'a DeclaredColumns) -> Self {
        let spec = partition
            .storage
            .spec
            .as_ref()
            .expect("only readable partitions are examined");
        Self {
            spec,
            storage: &partition.storage,
            columns,
        }
    }

    pub(crate) fn inspect(&self, profile: &Profile) -> Inspection {
        rules::inspect(self.spec, self.storage, self.columns, profile)
    }

    fn likeness(&self, profile: &Profile, inspection: &Inspection, loose: bool) -> u64 {
        let mut hasher = Xxh3::new();
        verdicts(inspection).hash(&mut hasher);
        (loose, profile.sampled, profile.dialect, profile.limit()).hash(&mut hasher);
        if self.spec.format.by_position() {
            for column in profile.root.children.iter() {
                column.label().hash(&mut hasher);
            }
        }
        if !loose || self.spec.format.is_typed() {
            hash_classes(&profile.root, &mut hasher);
        }
        hasher.finish()
    }
}

impl Group {
    /// One object that has just been read.
    pub(crate) fn of(
        inspector: Inspector,
        member: Member,
        lot: Lot,
        depth: Depth,
        profile: Profile,
        loose: bool,
    ) -> Self {
        let inspection = inspector.inspect(&profile);
        let most = if inspector.spec.format.has_footer() {
            Depth::Whole
        } else {
            Depth::Deep
        };
        Self {
            likeness: inspector.likeness(&profile, &inspection, loose),
            lot,
            depth: if profile.sampled { depth } else { depth.max(most) },
            is_stale: false,
            is_uneven: false,
            thinned: false,
            loose,
            is_sealed: false,
            members: vec![Member {
                rows: profile.rows,
                ..member
            }],
            unnamed: 0,
            profile,
            inspection: Some(inspection),
        }
    }

    /// As it was stored, whatever the definition now is.
    pub(crate) fn unpack(saved: SavedGroup, outlines: &Outlines) -> Option<Self> {
        Some(Self {
            likeness: saved.likeness,
            lot: saved.lot,
            depth: saved.depth,
            is_stale: saved.is_stale,
            is_uneven: saved.is_uneven,
            thinned: saved.thinned,
            loose: saved.loose,
            members: saved.members,
            unnamed: saved.unnamed,
            profile: outlines.unpack(&saved.profile)?,
            is_sealed: false,
            inspection: None,
        })
    }

    /// The remembered group without the members that are gone, or `None` if its profile may say what is no longer so.
    pub(crate) fn recall(
        saved: &SavedGroup,
        shared: &SharedScan,
        inspector: Inspector,
        keep: impl Fn(&Member) -> bool,
    ) -> Option<Self> {
        let mut group = Self::unpack(saved.clone(), &shared.outlines)?;
        let profile = &group.profile;
        let is_undecided =
            !profile.sampled && profile.limit().is_none() && gluedrift_formats::is_undecided(profile, inspector.spec);
        let has_shrunk = group.retain(keep);
        if group.members.is_empty() || has_shrunk && saved.loose || is_undecided {
            return None;
        }
        group.judge(inspector);
        let is_faulty = group.is_faulty(inspector);
        // What is left of its counts is an estimate.
        group.is_stale |= has_shrunk && (is_faulty || group.is_uneven);
        // Under a new definition, a verdict could rest on a member that is gone, or on only some of those left.
        let is_new_verdict = is_faulty && group.likeness != saved.likeness;
        if is_new_verdict && (group.thinned || group.objects() > 1) && !group.is_verdict_shared(inspector) {
            if group.thinned || group.unnamed > 0 {
                return None;
            }
            // Some member has it, so it stands. Losing any then drops the group.
            (group.is_stale, group.loose) = (true, true);
        }
        Some(group)
    }

    /// Returns whether it lost any member.
    pub(crate) fn retain(&mut self, keep: impl Fn(&Member) -> bool) -> bool {
        let rows = |members: &[Member]| members.iter().map(|member| member.rows).fold(0, u64::saturating_add);
        let (before, all_rows) = (self.members.len(), rows(&self.members));
        self.members.retain(keep);
        let has_shrunk = self.members.len() < before;
        if has_shrunk {
            match rows(&self.members) {
                kept @ 1.. if all_rows == self.profile.rows => self.profile.thin(kept, all_rows),
                _ => self.profile.thin(self.members.len() as u64, before as u64),
            }
            (self.thinned, self.inspection) = (true, None);
        }
        has_shrunk
    }

    fn judge(&mut self, inspector: Inspector) {
        let inspection = inspector.inspect(&self.profile);
        self.likeness = inspector.likeness(&self.profile, &inspection, self.loose);
        self.inspection = Some(inspection);
    }

    fn is_verdict_shared(&mut self, inspector: Inspector) -> bool {
        !self.loose && verdicts(&inspector.inspect(&self.profile.floor())) == verdicts(self.inspection(inspector))
    }

    pub(crate) fn is_faulty(&mut self, inspector: Inspector) -> bool {
        self.inspection(inspector)
            .symptoms
            .iter()
            .any(|symptom| symptom.severity > Severity::Info)
    }

    pub(crate) fn objects(&self) -> u64 {
        self.members.len() as u64 + self.unnamed
    }

    /// Whether some of its members' rows are not accounted for.
    pub(crate) fn is_partly_read(&self) -> bool {
        self.is_stale || !self.profile.extent().is_whole()
    }

    pub(crate) fn wants_deeper_read(&self) -> bool {
        self.depth == Depth::Sample
    }

    pub(crate) fn inspection(&mut self, inspector: Inspector) -> &Inspection {
        self.inspection.get_or_insert_with(|| inspector.inspect(&self.profile))
    }

    /// Gives a digest's group its members back.
    pub(crate) fn name(&mut self, members: Vec<Member>) {
        (self.members, self.unnamed) = (members, 0);
    }

    /// Keeps only the first member, which is the example, and the newest, which dates the group.
    pub(crate) fn forget_names(&mut self) {
        let (first, before) = (self.members[0].modified, self.members.len());
        let newest = self.members.drain(1..).max_by_key(|member| member.modified);
        self.members.extend(newest.filter(|member| member.modified > first));
        self.unnamed += (before - self.members.len()) as u64;
    }

    /// Keeps only the newest member's name, as a digest does.
    pub(crate) fn seal(&mut self) {
        let newest = self.members.iter().position_max_by_key(|member| member.modified);
        self.members.swap(0, newest.unwrap_or(0));
        self.forget_names();
        self.members.shrink_to_fit();
        self.profile.place_after(None);
        (self.lot, self.is_sealed) = (Lot::default(), true);
    }

    /// From now on it is like any group with the same verdicts.
    pub(crate) fn loosen(&mut self, inspector: Inspector) {
        self.loose = true;
        self.judge(inspector);
    }

    pub(crate) fn save(self, outlines: &Outlines) -> SavedGroup {
        SavedGroup {
            likeness: self.likeness,
            lot: self.lot,
            depth: self.depth,
            is_stale: self.is_stale,
            is_uneven: self.is_uneven,
            thinned: self.thinned,
            loose: self.loose,
            members: self.members,
            unnamed: self.unnamed,
            profile: outlines.pack(self.profile),
        }
    }

    fn key(&self) -> impl PartialEq + use<> {
        (
            self.likeness,
            self.lot,
            self.depth,
            self.is_stale,
            self.loose,
            self.is_sealed,
        )
    }
}

fn verdicts(inspection: &Inspection) -> u64 {
    let verdict = |symptom: &Symptom| {
        let mut hasher = Xxh3::new();
        (&symptom.column, &symptom.cause, symptom.impact, symptom.severity).hash(&mut hasher);
        hasher.finish()
    };
    inspection.symptoms.iter().map(verdict).fold(0, u64::wrapping_add)
}

/// By declared path, what all the groups showed.
pub(crate) fn stats(groups: &mut [Group], inspector: Inspector) -> Vec<ColumnStats> {
    let mut stats = vec![ColumnStats::default(); inspector.columns.all.len()];
    for group in groups {
        for (sum, column) in stats.iter_mut().zip(&group.inspection(inspector).stats) {
            sum.add(column);
        }
    }
    stats
}

/// Changes each group's profile, and joins the groups that are then alike.
pub(crate) fn rewrite(groups: &mut Vec<Group>, inspector: Inspector, change: impl Fn(&mut Profile)) {
    for mut group in std::mem::take(groups) {
        change(&mut group.profile);
        group.judge(inspector);
        join(groups, group);
    }
}

/// Adds a group to the one that it is like, or else beside the others. Returns where it went.
pub(crate) fn join(groups: &mut Vec<Group>, mut new: Group) -> &mut Group {
    let Some(at) = groups.iter().rposition(|group| group.key() == new.key()) else {
        return groups.push_mut(new);
    };
    let group = &mut groups[at];
    group.is_uneven = group.is_uneven || new.is_uneven || !group.profile.is_even_with(&new.profile);
    new.profile.place_after(None);
    group.profile.merge(&new.profile);
    group.members.append(&mut new.members);
    group.unnamed += new.unnamed;
    group.thinned |= new.thinned;
    group.inspection = None;
    if group.is_sealed {
        group.seal();
    }
    group
}

/// Whether a further object is grouped by its verdicts alone.
pub(crate) fn are_many(groups: &[Group], lot: Lot) -> bool {
    groups.len() >= MAX_TIGHT_GROUPS && groups.iter().filter(|group| group.lot == lot).count() >= TIGHT_IN_A_LOT
}
