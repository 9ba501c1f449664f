//! Plans the edits to a table's partitions: align, relocate and drop.

use std::collections::{HashMap, HashSet};

use gluedrift_core::glue::{self, Column, StorageDescriptor};
use gluedrift_core::kinds::Kind;
use gluedrift_core::placement::StrayFolder;
use gluedrift_core::table::{Partition, folder_at};
use gluedrift_core::text::{counted, names};
use gluedrift_scan::PartitionScan;
use itertools::Itertools;

use super::SyncPlanner;
use super::draft::{PartitionValues, adopted, same_columns};
use super::siblings::Siblings;
use super::steps::{Batch, Purpose, location_of};
use crate::plan::{Delta, Edit};
use crate::stop::Stop;

/// A partition as it would be.
pub(crate) type Candidate = (PartitionValues, StorageDescriptor);

/// More than half of a table, or more than five that are over a quarter of it, looks like a mistake.
fn is_unusual(drops: usize, all: usize) -> bool {
    drops * 2 > all || drops > 5 && drops * 4 > all
}

/// Whether a partition can take these columns without a harm that its files would not show.
fn can_take(partition: &Partition, columns: &[Column]) -> bool {
    let own = &partition.storage.descriptor;
    // Read by position and without names, files in the partition's own order would look fine, and be wrong.
    let spec = partition.storage.spec.as_ref();
    let has_names =
        spec.is_ok_and(|spec| !spec.format.by_position() || spec.format.is_typed() || spec.header_lines > 0);
    let keeps_places = own
        .columns
        .iter()
        .zip(columns)
        .all(|(own, column)| own.name.eq_ignore_ascii_case(&column.name));
    // A bucket column's type decides which file a value is in.
    let is_bucket = |column: &&Column| {
        own.bucket_columns
            .iter()
            .any(|name| name.eq_ignore_ascii_case(&column.name))
    };
    let buckets = |columns: &[Column]| columns.iter().filter(is_bucket).cloned().collect_vec();
    (has_names || keeps_places) && same_columns(&buckets(&own.columns), &buckets(columns))
}

impl SyncPlanner<'_> {
    /// Reads every object of the candidates to its end. Returns those that read correctly, and the others' values.
    /// One that cannot be read that far is in neither, and gets a note.
    pub(super) async fn readable(
        &mut self,
        mut candidates: Vec<Candidate>,
        noun: &str,
    ) -> Result<(Vec<Candidate>, Vec<PartitionValues>), Stop> {
        if candidates.is_empty() {
            return Ok(Default::default());
        }
        let draft_scan = self.try_on(&self.draft, candidates.iter().cloned(), true).await?;
        // A folder with only archived objects has shown nothing. A partition that is there already loses nothing.
        let stored: HashSet<_> = self.stored().map(|own| (&own.values, own.prefix())).collect();
        let is_there = |detail: &PartitionScan| stored.contains(&(&detail.partition.values, detail.partition.prefix()));
        let has_shown = |detail: &PartitionScan| detail.remembered.has_read_any() || is_there(detail);
        let proven = draft_scan
            .scan
            .details
            .iter()
            .filter(|detail| detail.extent.is_whole() && has_shown(detail));
        let proven: HashSet<&PartitionValues> = proven.map(|detail| &detail.partition.values).collect();
        let is_misread = |(values, _): &mut Candidate| draft_scan.misreadings.of_partition(values).next().is_some();
        let misread = candidates
            .extract_if(.., is_misread)
            .map(|(values, _)| values)
            .collect();
        let unproven = candidates
            .extract_if(.., |(values, _)| !proven.contains(values))
            .map(|(values, _)| values);
        let why = match draft_scan.scan.coverage.objects_cold {
            0 => "whose objects could not all be read to their end",
            _ => "with old objects that are charged for and must be read first (pass --read-cold)",
        };
        self.note_left_out(unproven.collect_vec(), noun, why);
        Ok((candidates, misread))
    }

    pub(super) fn note_left_out(&mut self, left_out: impl IntoIterator<Item = PartitionValues>, noun: &str, why: &str) {
        let left_out = left_out
            .into_iter()
            .sorted()
            .map(|values| self.name_of(&values))
            .collect_vec();
        if !left_out.is_empty() {
            self.note(format!(
                "Left out: {}, {why}: {}.",
                counted(left_out.len(), noun),
                names(left_out.into_iter())
            ));
        }
    }

    fn update(&mut self, edit: Edit, aim: &str, candidates: Vec<Candidate>) {
        for (values, storage) in candidates {
            self.reasons.insert(values.clone(), (edit, Purpose::Update(aim.into())));
            self.draft.storages.insert(values, storage);
        }
    }

    pub(super) async fn align(&mut self) -> Result<(), Stop> {
        let columns = self.draft.table.columns();
        let outgrown = self.history.outgrown.as_deref();
        let mut candidates = Vec::new();
        let mut clashing = HashSet::new();
        if self.heeds(Edit::Align) {
            for partition in self.stored() {
                let own = self.draft.storage_of(partition);
                let misreadings = self
                    .latest
                    .misreadings
                    .of_partition(&partition.values)
                    .map(|(kind, _)| *kind)
                    .collect_vec();
                if misreadings.contains(&Kind::PartitionSchemaMismatch) {
                    clashing.insert(partition.values.clone());
                }
                let was_left_behind = outgrown.is_some_and(|old| same_columns(&own.columns, old));
                let differs = !own.columns.is_empty() && !same_columns(&own.columns, columns);
                if differs && (was_left_behind || !misreadings.is_empty()) && can_take(partition, columns) {
                    let aligned = StorageDescriptor {
                        columns: adopted(&own.columns, columns),
                        ..own
                    };
                    candidates.push((partition.values.clone(), aligned));
                }
            }
        }
        let (ready, _) = self.readable(candidates, "partition").await?;
        for (values, _) in &ready {
            clashing.remove(values);
        }
        let why = "whose files would not read correctly with the table's columns (`gluedrift fix` may plan a view)";
        self.note_left_out(clashing, "partition", why);
        self.update(Edit::Align, "take the table's columns", ready);
        Ok(())
    }

    /// The folders that spell a partition, by its values. Two folders that spell the same one settle nothing.
    pub(super) fn folders(&self) -> HashMap<PartitionValues, StrayFolder> {
        let spelled = self
            .first
            .strays
            .iter()
            .filter_map(|stray| Some((stray.values.clone()?, stray)))
            .into_group_map();
        let only = |(values, strays): (PartitionValues, Vec<&StrayFolder>)| {
            let newest = strays.iter().max_by_key(|stray| stray.newest.modified)?;
            strays
                .iter()
                .all(|stray| stray.folder == newest.folder)
                .then(|| (values, (*newest).clone()))
        };
        spelled.into_iter().filter_map(only).collect()
    }

    pub(super) async fn relocate(&mut self) -> Result<(), Stop> {
        let mut folders = self.folders();
        if self.first.empty.is_empty() || folders.is_empty() {
            return Ok(());
        }
        let siblings = Siblings::new(self.loaded, self.first);
        folders.retain(|_, stray| siblings.may_be_partition(stray));
        let moved = |partition: &Partition| {
            let stray = folders
                .get(&partition.values)
                .filter(|stray| self.is_quiet(stray.newest.modified))?;
            let location = Some(stray.folder.address());
            Some((
                partition.values.clone(),
                StorageDescriptor {
                    location,
                    ..self.draft.storage_of(partition)
                },
            ))
        };
        let candidates = self
            .first
            .empty
            .iter()
            .filter_map(|partition| moved(partition))
            .collect_vec();
        let count = candidates.len();
        let aim = "point at the folder with the data";
        let offer = format!("update {} to {aim}", counted(count, "empty partition"));
        if count > 0 && self.is_allowed(Edit::Relocate, &offer) {
            let (ready, misread) = self.readable(candidates, "partition").await?;
            self.note_left_out(misread, "partition", "whose data does not read correctly as declared");
            self.update(Edit::Relocate, aim, ready);
        }
        Ok(())
    }

    pub(super) async fn drop_empty(&mut self) -> Result<(), Stop> {
        // A partition whose data seems to lie elsewhere needs moving, not dropping.
        let spelled: HashSet<&PartitionValues> = self
            .first
            .strays
            .iter()
            .filter_map(|stray| stray.values.as_ref())
            .collect();
        let empty = self
            .first
            .empty
            .iter()
            .filter(|partition| !spelled.contains(&partition.values));
        let empty: HashMap<&PartitionValues, _> =
            empty.map(|partition| (&partition.values, &partition.folder)).collect();
        let count = empty.len();
        let all = self.loaded.partitions.len();
        let offer = format!("unregister {}", counted(count, "empty partition"));
        if count == 0 || !self.is_allowed(Edit::DropEmpty, &offer) {
            return Ok(());
        }
        if !self.is_hand_picked && is_unusual(count, all) {
            let advice = "If that is right, choose them with --partitions";
            return Err(Stop::refused(format!(
                "{count} of its {all} partitions look empty, which is unusual. {advice}"
            )));
        }
        let keys = empty.keys().copied().cloned().sorted().collect_vec();
        let mut records = self
            .scanner
            .connection
            .catalog
            .partitions_at(&self.loaded.definition.id, &keys)
            .await?;
        let is_young =
            |record: &mut glue::Partition| record.creation_time.is_some_and(|at| !self.is_quiet(at.0 / 1000));
        let young = records
            .extract_if(.., is_young)
            .map(|record| record.values)
            .collect_vec();
        self.note_left_out(young, "empty partition", "registered within the grace period (--grace)");
        records.retain(|record| *empty[&record.values] == location_of(record).and_then(folder_at));
        for record in &records {
            self.draft.storages.remove(&record.values);
        }
        let deltas = records.into_iter().map(Delta::delete).collect();
        self.batches.push(Batch {
            edit: Edit::DropEmpty,
            purpose: Purpose::Unregister,
            deltas,
        });
        Ok(())
    }
}
