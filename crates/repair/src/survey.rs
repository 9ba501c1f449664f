//! A table's objects as a repair sees them: each group of like files, with its profile and symptoms.

use std::collections::HashMap;
use std::sync::Arc;

use gluedrift_core::columns::DeclaredColumns;
use gluedrift_core::format::ReadSpec;
use gluedrift_core::kinds::Symptom;
use gluedrift_core::profile::{Node, Paired, Pairing, Profile};
use gluedrift_core::rules;
use gluedrift_core::table::{Definition, Partition};
use gluedrift_scan::allowance::TableQuota;
use gluedrift_scan::cache::{Member, TableCache};
use gluedrift_scan::{LoadedTable, PartitionScan, ScanOptions, Scanner, TableScan};

pub(crate) struct Files<'a> {
    pub partition: &'a Arc<Partition>,
    pub spec: &'a ReadSpec,
    /// Only an example, where a partition that was not read in full has a digest.
    pub members: &'a [Member],
    pub profile: Profile,
    /// Those that harm Athena's results, or may.
    pub errors: Vec<Symptom>,
}

/// Unpacks one partition at a time, so that a large table's profiles are never all in memory.
pub(crate) struct Survey<'a> {
    pub table: &'a Definition,
    pub scan: &'a TableScan,
    paths: DeclaredColumns,
}

impl Files<'_> {
    /// The table's columns, each beside what these files hold for it.
    pub(crate) fn paired<'s>(&'s self, table: &'s Definition) -> impl Iterator<Item = Paired<'s>> {
        Paired::columns(&table.columns, &self.profile.root, self.spec.format.by_position())
    }
}

impl<'a> Survey<'a> {
    pub(crate) fn new(table: &'a Definition, scan: &'a TableScan) -> Self {
        Self {
            table,
            scan,
            paths: DeclaredColumns::new(&table.columns, &table.keys),
        }
    }

    pub(crate) fn files(&self, detail: &'a PartitionScan) -> Vec<Files<'a>> {
        let partition = &detail.partition;
        let Ok(spec) = &partition.storage.spec else {
            return Vec::new();
        };
        let files = |group: &'a gluedrift_scan::cache::SavedGroup| {
            let profile = self.scan.cache.outlines.unpack(&group.profile)?;
            let mut errors = rules::inspect(spec, &partition.storage, &self.paths, &profile).symptoms;
            errors.retain(Symptom::calls_for_repair);
            Some(Files {
                partition,
                spec,
                members: &group.members,
                profile,
                errors,
            })
        };
        detail.remembered.all_groups().filter_map(files).collect()
    }

    pub(crate) fn all_files(&self) -> impl Iterator<Item = Files<'a>> {
        self.scan.details.iter().flat_map(|detail| self.files(detail))
    }

    /// All that was seen, as one tree that follows the declared columns. Undeclared ones keep their own names.
    pub(crate) fn merged(&self) -> Node {
        let mut root = Node::default();
        for files in self.all_files().filter(|files| files.profile.rows > 0) {
            let pairing = Pairing::new(
                &self.table.columns,
                &files.profile.root,
                files.spec.format.by_position(),
            );
            let declared = self
                .table
                .columns
                .iter()
                .zip(pairing.meant)
                .filter_map(|(column, node)| {
                    Some(Node {
                        name: column.name.clone(),
                        ..node?.clone()
                    })
                });
            let label = |node: &Node| {
                if node.label().is_empty() {
                    format!("col{}", node.position)
                } else {
                    node.label().to_lowercase()
                }
            };
            let undeclared = pairing.undeclared.into_iter().map(|node| Node {
                name: label(node),
                ..node.clone()
            });
            root.merge(&Node {
                children: declared.chain(undeclared).collect(),
                ..Node::default()
            });
        }
        root
    }

    /// The values of partitions that someone has unregistered, and whose files remain. Only a state knows of them.
    pub(crate) fn dropped(&self) -> impl Iterator<Item = &'a Vec<String>> {
        let TableScan { strays, cache, .. } = self.scan;
        strays
            .iter()
            .filter(|stray| cache.removed.contains(&stray.folder.address()))
            .flat_map(|stray| &stray.values)
    }

    pub(crate) fn by_values(&self) -> HashMap<&'a [String], &'a PartitionScan> {
        self.scan
            .details
            .iter()
            .map(|detail| (detail.partition.values.as_slice(), detail))
            .collect()
    }
}

/// Reads a table for a repair, building on what an earlier pass has read.
pub(crate) async fn read(scanner: &Scanner<'_>, loaded: &LoadedTable, cache: &TableCache, in_full: bool) -> TableScan {
    read_some(scanner, loaded, cache, in_full, None).await
}

/// With `only`, that one object is read, and nothing is listed.
pub(crate) async fn read_some(
    scanner: &Scanner<'_>,
    loaded: &LoadedTable,
    cache: &TableCache,
    in_full: bool,
    only: Option<&gluedrift_core::object::Object>,
) -> TableScan {
    let mut sample = loaded.settings.sample.clone();
    sample.full |= in_full;
    // A repair that passes over a partition would be wrong about it, so only the budgets limit it.
    let quota = TableQuota::unlimited();
    let options = ScanOptions {
        is_for_repair: true,
        only,
        ..ScanOptions::in_detail(sample, quota, cache)
    };
    scanner.scan_loaded(loaded, options).await
}
