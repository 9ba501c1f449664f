//! From what an audit read of a table to its frames: that of all its partitions, and that of each alone.

use anyhow::{Context, ensure};
use gluedrift_core::engines::dynamic_frame;
use gluedrift_core::extent::Extent;
use gluedrift_core::table::{Definition, NotChecked};
use gluedrift_scan::scope::ListedTable;
use gluedrift_scan::{LoadedTable, PartitionScan, Scanner, TableScan};
use itertools::Itertools;

use super::frame::FrameColumn;
use super::load::{self, LoadError};
use super::prediction::LoadCheck;
use super::target;
use crate::settings::{Load, TableSettings};

pub(crate) const MAX_PARTITIONS: usize = 1000;
const NO_ROWS: &str = "a job would find no readable rows";
const PROJECTION: &str = "projection.enabled";

pub struct SourceFrames<'a> {
    table: &'a Definition,
    scan: &'a TableScan,
    /// Newest first.
    details: Vec<&'a PartitionScan>,
    pub frame: FrameColumn,
    pub rows: u64,
    /// Lake Formation may be hiding columns, so nothing is said of undeclared ones.
    pub is_filtered: bool,
}

impl<'a> SourceFrames<'a> {
    pub async fn new(scanner: &Scanner<'_>, loaded: &'a LoadedTable, scan: &'a TableScan) -> anyhow::Result<Self> {
        let table = &loaded.definition;
        let mut details = scan.details.iter().collect_vec();
        for spec in details
            .iter()
            .filter_map(|detail| detail.partition.storage.spec.as_ref().ok())
        {
            let name = spec.format.name();
            ensure!(
                dynamic_frame::is_predictable(&spec.format),
                "what a DynamicFrame makes of {name} is not known"
            );
        }
        let order = loaded
            .order
            .again(&table.keys, details.iter().map(|detail| &detail.partition.values[..]));
        order.sort(&mut details, |detail| &detail.partition.values);
        details.reverse();
        let mut source = Self {
            table,
            scan,
            details,
            frame: FrameColumn::default(),
            rows: 0,
            is_filtered: false,
        };
        (source.frame, source.rows) = source.frame_of(&source.details);
        if source.frame.children.iter().any(|column| column.declared.is_none()) {
            // Only GetTable tells.
            source.is_filtered = match scanner.connection.catalog.table(&table.id).await {
                Ok(record) => record.is_registered_with_lake_formation,
                Err(error) if error.is_from_lake_formation() => true,
                Err(error) => return Err(error).context("cannot tell whether Lake Formation hides columns"),
            };
            source
                .frame
                .children
                .retain(|column| column.declared.is_some() || !source.is_filtered);
        }
        Ok(source)
    }

    fn frame_of(&self, details: &[&PartitionScan]) -> (FrameColumn, u64) {
        let mut frame = FrameColumn::root(&self.table.columns, &self.table.keys);
        let mut rows = 0;
        for PartitionScan {
            partition, remembered, ..
        } in details
        {
            let Ok(spec) = &partition.storage.spec else { continue };
            for profile in remembered
                .all_groups()
                .filter_map(|g| self.scan.cache.outlines.unpack(&g.profile))
            {
                frame.add(spec, &profile, &partition.values);
                rows += profile.rows;
            }
        }
        frame
            .children
            .retain(|column| column.declared.is_some() || !self.is_filtered);
        (frame, rows)
    }

    /// The name and frame of each partition that has rows, newest first.
    pub fn partitions(&self) -> impl Iterator<Item = (String, FrameColumn)> {
        self.details
            .iter()
            .filter(|_| !self.table.keys.is_empty())
            .filter_map(|detail| {
                let (frame, rows) = self.frame_of(&[detail]);
                (rows > 0).then(|| (detail.partition.name(&self.table.keys), frame))
            })
    }

    /// Whole if every row of every partition was read.
    pub fn extent(&self) -> Extent {
        let coverage = &self.scan.coverage;
        let of_table = Extent::whole_if(self.scan.unread.is_none() && coverage.objects_read >= coverage.objects_seen);
        let filled = self
            .details
            .iter()
            .filter(|detail| detail.remembered.totals.objects > 0);
        filled.map(|detail| detail.extent).fold(of_table, Extent::and)
    }

    /// Checks the config's loads from this table. Returns the checks, and why the others could not be made.
    pub async fn check_loads(
        &self,
        scanner: &Scanner<'_>,
        found: &ListedTable,
        settings: &TableSettings,
    ) -> (Vec<LoadCheck>, Vec<String>) {
        let mut checks = Vec::new();
        let mut gaps = Vec::new();
        for load in &settings.loads {
            match self.check(scanner, found, settings, load).await {
                Ok(check) => checks.push(check),
                Err(error) => gaps.push(format!("{error:#}")),
            }
        }
        (checks, gaps)
    }

    /// A job may load everything, or only what is new, so the newest partition is judged alone too.
    async fn check(
        &self,
        scanner: &Scanner<'_>,
        found: &ListedTable,
        settings: &TableSettings,
        load: &Load,
    ) -> anyhow::Result<LoadCheck> {
        let target = target::fetch(scanner, &load.target, &found.table).await?;
        let check = |frame: &FrameColumn| load::check(frame, &target, load, settings);
        let mut problems = if self.rows > 0 { check(&self.frame) } else { Vec::new() };
        let mut newer = None;
        for (age, (name, frame)) in self.partitions().enumerate() {
            let own = check(&frame);
            let is_new = |problem: &&LoadError| age == 0 && !problems.iter().any(|known| known.is_like(problem));
            let new = own
                .iter()
                .filter(is_new)
                .map(|new| LoadError {
                    only_alone: true,
                    ..new.clone()
                })
                .collect_vec();
            problems.extend(new);
            for problem in problems
                .iter_mut()
                .filter(|problem| own.iter().any(|own| own.is_like(problem)))
            {
                if problem.partitions.len() < MAX_PARTITIONS {
                    problem.partitions.push(name.clone());
                }
                if problem.partition_count == 0 || problem.unbroken_since == newer {
                    problem.unbroken_since = Some(name.clone());
                }
                problem.partition_count += 1;
                problem.first_partition = Some(name.clone());
                problem.in_newest_partition |= age == 0;
            }
            newer = Some(name);
        }
        let Load { conformed, by_name, .. } = *load;
        Ok(LoadCheck {
            target: load.target.to_string(),
            conformed,
            by_name,
            caveat: target.caveat,
            problems,
        })
    }
}

/// Only Athena projects partitions. A Glue job reads those that are stored, of which there may be none.
pub(crate) async fn load_as_a_job(scanner: &Scanner<'_>, found: &ListedTable) -> Result<LoadedTable, NotChecked> {
    let mut stored = found.clone();
    let is_projected = found.table.says(PROJECTION, "true") && !found.table.partition_keys.is_empty();
    stored.table.parameters.remove(PROJECTION);
    match scanner.load(&stored).await {
        Ok(loaded) if is_projected && loaded.partitions.is_empty() => {
            let reason = "only Athena projects partitions, and Glue stores none of them, so a job would read no rows. \
                          Register them, or read the folders with from_options";
            Err(NotChecked::Failed(reason.into()))
        }
        Err(NotChecked::Partial(reason)) => Err(NotChecked::Partial(format!("{NO_ROWS}: {reason}"))),
        Err(NotChecked::Skipped(reason)) if found.settings.partitions.is_some() => {
            Err(NotChecked::Skipped(format!("{NO_ROWS}: {reason}")))
        }
        loaded => loaded,
    }
}
