//! A table as a plan would leave it, which the audit can judge like any other.

use std::collections::{BTreeMap, HashMap, HashSet};

use gluedrift_core::glue::{self, Column, StorageDescriptor, Table};
use gluedrift_core::kinds::{Kind, invalid_definition};
use gluedrift_core::rules;
use gluedrift_core::table::{Definition, NotChecked, Partition, Storages};
use gluedrift_core::types::ColumnPath;
use gluedrift_scan::{LoadedTable, PartitionScan, TableScan};

use super::SyncPlanner;
use crate::stop::Stop;
use crate::survey::{self, Survey};
use crate::values::type_of;

pub(crate) type PartitionValues = Vec<String>;

/// What harms Athena's results, by partition: each symptom's kind and column.
pub(crate) struct Misreadings(HashMap<PartitionValues, HashSet<(Kind, Option<ColumnPath>)>>);

#[derive(Clone)]
pub(crate) struct Draft {
    pub table: Table,
    /// The partitions that would differ, without their statistics.
    pub storages: BTreeMap<PartitionValues, StorageDescriptor>,
}

pub(crate) struct DraftScan {
    pub loaded: LoadedTable,
    pub scan: TableScan,
    pub misreadings: Misreadings,
}

impl Misreadings {
    pub(crate) fn of(loaded: &LoadedTable, scan: &TableScan) -> Self {
        let table = &loaded.definition;
        let survey = Survey::new(table, scan);
        let mut misreadings = HashMap::<_, HashSet<_>>::new();
        for files in scan
            .details
            .iter()
            .filter(|detail| detail.is_harmed)
            .flat_map(|detail| survey.files(detail))
        {
            let errors = files
                .errors
                .into_iter()
                .filter(|symptom| symptom.impact.harms_athena())
                .map(|symptom| (symptom.kind(), symptom.column));
            misreadings
                .entry(files.partition.values.clone())
                .or_default()
                .extend(errors);
        }
        if table.has_stored_partitions() {
            for partition in loaded.partitions.iter() {
                let symptoms = rules::of_shared_storage(table, &partition.storage)
                    .into_iter()
                    .chain(invalid_definition::check(table, partition));
                for symptom in symptoms {
                    misreadings
                        .entry(partition.values.clone())
                        .or_default()
                        .insert((symptom.kind(), symptom.column));
                }
            }
        }
        Self(misreadings)
    }

    pub(crate) fn of_partition(&self, values: &[String]) -> impl Iterator<Item = &(Kind, Option<ColumnPath>)> {
        self.0.get(values).into_iter().flatten()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&PartitionValues, &(Kind, Option<ColumnPath>))> {
        self.0
            .iter()
            .flat_map(|(values, misreadings)| misreadings.iter().map(move |harm| (values, harm)))
    }

    /// The harms that `before` did not have. Once a table is widened, a value that overflows its partition's type
    /// is blamed on the partition, which is the old harm by another name.
    pub(crate) fn beyond<'a>(
        &'a self,
        before: &'a Misreadings,
    ) -> impl Iterator<Item = &'a (Kind, Option<ColumnPath>)> {
        let is_new = |(values, (kind, column)): &(&PartitionValues, &(Kind, Option<ColumnPath>))| {
            let mut on_column = before.of_partition(values).filter(|(_, old)| old == column);
            !on_column.any(|(old, _)| old == kind || *kind == Kind::PartitionSchemaMismatch && *old == Kind::TypeDrift)
        };
        self.all().filter(is_new).map(|(_, harm)| harm)
    }
}

/// Whether two column lists name the same columns with the same types.
pub(crate) fn same_columns(a: &[Column], b: &[Column]) -> bool {
    let parsed = |column: &Column| (column.name.to_lowercase(), type_of(column));
    a.iter().map(parsed).eq(b.iter().map(parsed))
}

/// The table's columns for a partition, which keeps the comments and parameters of its own.
pub(crate) fn adopted(own: &[Column], table: &[Column]) -> Vec<Column> {
    let by_name: HashMap<String, &Column> = own
        .iter()
        .rev()
        .map(|own| (own.name.to_ascii_lowercase(), own))
        .collect();
    let adopt = |column: &Column| match by_name.get(&column.name.to_ascii_lowercase()) {
        Some(&own) => Column {
            r#type: column.r#type.clone(),
            ..own.clone()
        },
        None => column.clone(),
    };
    table.iter().map(adopt).collect()
}

impl Draft {
    pub(crate) fn storage_of(&self, partition: &Partition) -> StorageDescriptor {
        let now = || StorageDescriptor {
            location: partition.folder.as_ref().map(|folder| folder.address()),
            ..partition.storage.descriptor.clone()
        };
        self.storages.get(&partition.values).cloned().unwrap_or_else(now)
    }

    pub(crate) fn edit(&mut self, partition: &Partition, change: impl FnOnce(&mut StorageDescriptor)) {
        let mut storage = self.storage_of(partition);
        change(&mut storage);
        self.storages.insert(partition.values.clone(), storage);
    }

    pub(crate) fn table_storage(&mut self) -> &mut StorageDescriptor {
        self.table.storage_descriptor.get_or_insert_default()
    }
}

pub(crate) fn with_data(scan: &TableScan) -> impl Iterator<Item = &PartitionScan> {
    scan.details.iter().filter(|detail| detail.remembered.has_read_any())
}

impl SyncPlanner<'_> {
    /// Audits a draft with these partitions, each as its values and storage.
    pub(super) async fn try_on(
        &self,
        draft: &Draft,
        partitions: impl Iterator<Item = (PartitionValues, StorageDescriptor)>,
        in_full: bool,
    ) -> Result<DraftScan, Stop> {
        let definition = Definition::new(
            self.loaded.definition.id.clone(),
            draft.table.clone(),
            false,
            self.scanner.now,
        );
        let definition = definition.map_err(|why| match why {
            NotChecked::Invalid(_) => Stop::refused("the new definition would be invalid"),
            other => Stop::refused(other.to_string()),
        })?;
        let mut storages = Storages::new(&definition);
        let record = |(values, storage)| {
            storages.partition(glue::Partition {
                values,
                storage_descriptor: Some(storage),
                ..Default::default()
            })
        };
        let mut partitions: Vec<_> = match (definition.has_stored_partitions(), definition.keys.is_empty()) {
            (true, _) => partitions.map(record).collect(),
            (_, true) => vec![definition.partition(Vec::new(), definition.root.clone())],
            _ => Vec::new(),
        };
        let order = self.loaded.order.clone();
        order.sort(&mut partitions, |partition| &partition.values);
        let loaded = LoadedTable {
            is_narrowed: definition.has_stored_partitions(),
            definition,
            partitions,
            order,
            filter: None,
            settings: self.loaded.settings.clone(),
        };
        let scan = survey::read(&self.scanner, &loaded, &self.latest.scan.cache, in_full).await;
        Stop::unless_all_read(&self.scanner, &scan)?;
        Ok(DraftScan {
            misreadings: Misreadings::of(&loaded, &scan),
            loaded,
            scan,
        })
    }

    /// Audits a draft with all of the table's partitions.
    pub(super) async fn try_all(&self, draft: &Draft, in_full: bool) -> Result<DraftScan, Stop> {
        let partitions = self.loaded.partitions.iter();
        let draft_scan = self
            .try_on(
                draft,
                partitions.map(|own| (own.values.clone(), draft.storage_of(own))),
                in_full,
            )
            .await?;
        if in_full {
            Stop::on_cold(&draft_scan.scan)?;
        }
        Ok(draft_scan)
    }
}
