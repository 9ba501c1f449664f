//! Judges one partition by the objects that were read of it.

use std::sync::Arc;

use gluedrift_core::columns::ColumnStats;
use gluedrift_core::error::{Error, Failure};
use gluedrift_core::extent::Extent;
use gluedrift_core::kinds::{Symptom, missing_column};
use gluedrift_core::object::{Example, Object, Uri, suffix_of};
use gluedrift_core::placement::Archived;
use gluedrift_core::profile::{Content, Fault, Profile};
use gluedrift_core::rules;
use gluedrift_core::table::Partition;

use super::groups::{self, Group, Inspector};
use super::names::Undeclared;
use super::partition::PartitionRead;
use super::shared::{Recall, SharedScan};
use super::stock::folder_of;
use crate::Coverage;
use crate::cache::{FolderCache, Member, SavedArchived};

/// Files written this much later belong to another batch.
const BATCH_SECONDS: i64 = 600;
/// So few random bytes may pass for text.
const SHORT_CIPHERTEXT: u64 = 1024;
pub(crate) const ENCRYPTED: &str = "has_encrypted_data is set, and its objects look encrypted on the client's side";

pub(crate) struct PartitionResult {
    pub partition: Arc<Partition>,
    pub symptoms: Vec<(Symptom, Example)>,
    /// With the number of rows and an example, if any object had rows.
    pub stats: Option<(Vec<ColumnStats>, u64, Example)>,
    pub extent: Extent,
    pub coverage: Coverage,
    pub undecoded: Undecoded,
    /// Why something that should have been checked was not.
    pub read_error: Option<Error>,
    pub halt: Option<Error>,
    pub placement: Placement,
    pub remembered: Option<FolderCache>,
}

/// What its listing showed, in this run or an earlier one.
pub(crate) struct Placement {
    pub is_live: bool,
    /// It was not listed now, and had no objects when it last was.
    pub was_empty: bool,
    pub suffix: Option<String>,
    pub archived: Option<Archived>,
}

/// Objects that were fetched, but that do not count as read.
#[derive(Clone, Copy, Default)]
pub struct Undecoded {
    pub unsupported: u64,
    pub encrypted: u64,
}

fn objects_in<'a>(groups: impl IntoIterator<Item = &'a Group>) -> u64 {
    groups.into_iter().map(Group::objects).sum()
}

fn example(folder: &Uri, member: &Member) -> Example {
    Example {
        modified: Some(member.modified),
        ..Example::at(&member.uri(folder))
    }
}

fn looks_random(profile: &Profile, is_short: bool) -> bool {
    profile.faults.iter().any(|(fault, _)| match fault {
        Fault::Foreign(Content::Binary) | Fault::WrongSuffix(Content::Binary) => true,
        Fault::Foreign(Content::Text) | Fault::WrongSuffix(Content::Text) | Fault::NotUtf8 => is_short,
        _ => false,
    })
}

impl PartitionRead {
    /// Adds its undeclared names to the table's count. Returns whether it can be judged without waiting for others.
    pub(crate) fn count_names(&mut self, shared: &SharedScan) -> bool {
        let inspector = Inspector::of(&self.partition, &shared.columns);
        let mut found = Vec::new();
        for group in &mut self.groups {
            // A header cell may stand over a declared column, and so raise no symptom.
            let may_have_any = inspector.spec.format.is_delimited() || !group.inspection(inspector).symptoms.is_empty();
            let undeclared = if may_have_any {
                Undeclared::of(inspector.spec, &shared.columns.keys, &group.profile)
            } else {
                Undeclared::default()
            };
            found.push((undeclared, group.objects()));
        }
        shared.names.lock().unwrap().count(found, self.rows())
    }

    pub(crate) fn apply_names(&mut self, shared: &SharedScan) {
        let inspector = Inspector::of(&self.partition, &shared.columns);
        let names = shared.names.lock().unwrap();
        let apply = |profile: &mut Profile| names.apply(inspector.spec, &shared.columns.keys, profile);
        groups::rewrite(&mut self.groups, inspector, apply);
    }

    fn rows(&self) -> u64 {
        self.groups.iter().map(|group| group.profile.rows).sum()
    }

    fn symptoms(&mut self, inspector: Inspector, folder: &Uri, stats: &[ColumnStats]) -> Vec<(Symptom, Example)> {
        let mut found = Vec::new();
        let any_readable = self.rows() > 0;
        for group in &mut self.groups {
            for mut symptom in group.inspection(inspector).symptoms.clone() {
                rules::in_partition(&mut symptom, inspector.spec, inspector.columns, stats, any_readable);
                found.push((symptom, example(folder, &group.members[0])));
            }
        }
        // A typed file that lacks a column has another schema. A JSON file may just have had no value for it.
        if self.groups.len() > 1 && (inspector.spec.format.is_typed() || inspector.spec.format.is_delimited()) {
            let filled = inspector
                .columns
                .all
                .iter()
                .enumerate()
                .filter(|(at, path)| path.is_field && stats[*at].values > 0);
            for (at, path) in filled {
                if let Some((group, is_newest)) = self.group_without(inspector, at) {
                    found.push((
                        missing_column::in_some_files(path, is_newest),
                        example(folder, &group.members[0]),
                    ));
                }
            }
        }
        found
    }

    /// The newest group that lacks the path at this position, and whether it is newer than all that have it.
    fn group_without(&mut self, inspector: Inspector, at: usize) -> Option<(&Group, bool)> {
        let mut with = i64::MIN;
        let mut without = None;
        for (number, group) in self.groups.iter_mut().enumerate() {
            let written = group.members.iter().map(|member| member.modified).max().unwrap_or(0);
            let column = &group.inspection(inspector).stats[at];
            if column.present {
                with = with.max(written);
            } else if column.slots > 0 && !column.explained {
                without = without.max(Some((written, number)));
            }
        }
        without.map(|(written, number)| (&self.groups[number], written > with + BATCH_SECONDS))
    }

    fn why_unchecked(&mut self, folder: &Uri, encrypted: &[Group]) -> Option<Error> {
        let unchecked = |group: &Group, why: String| {
            Failure::Invalid.because(format!(
                "{} was not checked in full: {why}",
                group.members[0].uri(folder)
            ))
        };
        let limited = self
            .groups
            .iter()
            .find_map(|group| Some(unchecked(group, group.profile.limit()?.to_string())));
        let encrypted = encrypted.first().map(|group| unchecked(group, ENCRYPTED.into()));
        let all_gone = (self.groups.is_empty() && self.vanished > 0)
            .then(|| Failure::NotFound.because(format!("the objects in {folder} were deleted during the run")));
        self.read_error.take().or(limited).or(encrypted).or(all_gone)
    }

    pub(crate) fn conclude(mut self, shared: &SharedScan) -> PartitionResult {
        let partition = self.partition.clone();
        let inspector = Inspector::of(&partition, &shared.columns);
        let folder = folder_of(&partition);
        let totals = self.remembered.totals;
        let is_short = totals.bytes <= SHORT_CIPHERTEXT * totals.objects;
        let is_encrypted = |group: &mut Group| shared.may_be_encrypted && looks_random(&group.profile, is_short);
        let encrypted: Vec<Group> = self.groups.extract_if(.., is_encrypted).collect();
        let stats = groups::stats(&mut self.groups, inspector);
        let symptoms = self.symptoms(inspector, folder, &stats);
        let read_error = self.why_unchecked(folder, &encrypted);
        let with_rows = self.groups.iter().find(|group| group.profile.rows > 0);
        let stats = with_rows.map(|group| (stats, self.rows(), example(folder, &group.members[0])));
        let unsupported = objects_in(self.groups.iter().filter(|group| group.profile.is_undecoded()));
        // Until a listing ends, a digest still counts the old versions of objects that were overwritten.
        let most = if self.remembered.stopped.is_some() {
            totals.objects - totals.cold
        } else {
            u64::MAX
        };
        let objects_read = most.min(objects_in(&self.groups) - unsupported);
        let partly_read = most.min(objects_in(self.groups.iter().filter(|group| group.is_partly_read())) - unsupported);
        let objects_seen = totals.objects.max(objects_read + totals.cold);
        let coverage = Coverage {
            partitions_read: u64::from(objects_read > 0),
            partitions_unlisted: u64::from(self.is_listing_cut),
            objects_seen,
            objects_read,
            objects_partly_read: partly_read,
            objects_unread: objects_seen - objects_read - totals.cold,
            objects_cold: totals.cold,
            bytes_seen: totals.bytes,
            ..Coverage::default()
        };
        let undecoded = Undecoded {
            unsupported,
            encrypted: objects_in(&encrypted),
        };
        let is_whole = self.remembered.is_listed_whole && objects_read - partly_read == objects_seen;
        let extents = self.groups.iter().map(|group| group.profile.extent());
        let extent = extents.fold(Extent::whole_if(is_whole && read_error.is_none()), Extent::and);
        self.groups.extend(encrypted);
        PartitionResult {
            symptoms,
            stats,
            extent,
            coverage,
            undecoded,
            read_error,
            halt: self.halt.take(),
            placement: self.placement(folder),
            remembered: (shared.recall != Recall::Nothing).then(|| self.into_cache(shared)),
            partition,
        }
    }

    fn placement(&self, folder: &Uri) -> Placement {
        let FolderCache {
            totals,
            archived,
            is_listed_whole,
            ..
        } = &self.remembered;
        let is_live = totals.objects > 0;
        let described = |SavedArchived {
                             newest,
                             objects,
                             among_live,
                         }: &SavedArchived| {
            let Uri { bucket, key } = newest.uri(folder);
            Archived {
                partition: self.partition.clone(),
                newest: Object {
                    bucket,
                    key,
                    modified: newest.modified,
                    ..Object::default()
                },
                objects: *objects,
                has_live: is_live,
                among_live: *among_live,
            }
        };
        Placement {
            is_live,
            was_empty: !self.is_listed && *is_listed_whole && !is_live && archived.is_none(),
            suffix: self
                .groups
                .first()
                .filter(|_| !self.is_listed)
                .map(|group| suffix_of(&group.members[0].name).into()),
            archived: archived.as_deref().map(described),
        }
    }
}
