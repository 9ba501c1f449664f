//! Corrective views. A cast cannot repair a read, so a view joins the source's healthy partitions to helper
//! tables that declare the other files as they really are. docs/fix.md has the construction.

mod choose;
mod columns;
mod convert;
mod dates;
mod design;
mod filter;
mod future;
mod manifest;
mod query;
mod reading;
mod records;
mod routes;
pub mod stale;
mod steps;
mod symptoms;

use std::collections::HashSet;

use gluedrift_core::columns::DeclaredColumns;
use gluedrift_core::error::absent_or_hidden;
use gluedrift_core::glue::{Column, Table};
use gluedrift_core::kinds::Kind;
use gluedrift_core::rules::Finding;
use gluedrift_core::table::{OWNER_MARK, SOURCE};
use gluedrift_core::text::counted;
use gluedrift_core::verdict::{Action, Severity};
use gluedrift_scan::cache::TableCache;
use gluedrift_scan::scope::ListedTable;
use gluedrift_scan::{LoadedTable, PartitionScan, Scanner, TableScan};
use itertools::Itertools;

use self::design::{Design, Outlook};
use self::manifest::ViewManifest;
use self::records::ViewRecords;
pub use self::records::{helpers_of, served_by, sql_of, view_name};
pub use self::steps::Helpers;
use self::symptoms::has_clash;
use crate::guards::writable;
use crate::plan::{TablePlan, ViewPlan};
use crate::settings::{FixSection, TableSettings};
use crate::stop::Stop;
use crate::survey::{self, Survey};
use crate::values::type_of;

/// How many drifted files a view names, tried in turn until its SQL fits. Every 48 cost two more branches.
const ROOMS: [usize; 3] = [480, 48, 0];

pub struct ViewPlanner<'a> {
    pub scanner: Scanner<'a>,
    pub fix: &'a FixSection,
    pub helpers: &'a Helpers,
    pub prune: bool,
}

/// What the user asks of one table's view.
struct Wish<'a> {
    /// With the actions that the view has stored.
    settings: &'a TableSettings,
    has_action: bool,
    /// That of the view as it is.
    manifest: Option<&'a ViewManifest>,
}

fn is_ours(table: &Table, source: &str) -> bool {
    table.parameter(OWNER_MARK).is_some() && table.parameter(SOURCE) == Some(source)
}

fn is_for_a_view(finding: &Finding) -> bool {
    let Finding { kind, symptom, .. } = finding;
    let by_kind = kind
        .policy()
        .view_repairs
        .is_some_and(|least| symptom.severity >= least);
    // Trino converts some types that Athena may not.
    let is_serious =
        symptom.severity == Severity::Error || symptom.severity == Severity::Warning && *kind == Kind::TypeDrift;
    by_kind || is_serious && symptom.remedy().action == Action::View
}

fn beyond_a_view(finding: &Finding) -> String {
    let Finding { kind, symptom, .. } = finding;
    let column = finding
        .column()
        .map(|column| format!(" on {column}"))
        .unwrap_or_default();
    format!(
        "No view can repair {kind}{column}: {}. {}",
        symptom.message(),
        symptom.remedy().summary
    )
}

fn notes_on(design: &Design) -> Vec<String> {
    let mut notes = Vec::new();
    for why in &design.beyond_help {
        notes.push(format!(
            "Some files stay as the table reads them: {why}. The writer must change."
        ));
    }
    if design.unnamed > 0 {
        notes.push(format!(
            "The view has no room to name each drifted file of {}. A healthy file that arrives there may be misread, \
             and the next audit then reports stale_view.",
            counted(design.unnamed, "partition")
        ));
    }
    notes
}

/// Queries on the view may rest on a column's type.
fn retyped(old: &Table, new: &Table) -> Vec<String> {
    let note = |column: &Column| {
        let was = old
            .columns()
            .iter()
            .find(|own| own.name == column.name)
            .and_then(type_of)?;
        let is = type_of(column).filter(|is| *is != was)?;
        Some(format!("In the view, {} changes from {was} to {is}.", column.name))
    };
    new.columns().iter().filter_map(note).collect()
}

impl ViewPlanner<'_> {
    pub async fn plan(
        &self,
        found: &ListedTable,
        mut settings: TableSettings,
        loaded: LoadedTable,
        cache: TableCache,
        plan: &mut TablePlan,
    ) -> Result<(), Stop> {
        let scanner = &self.scanner;
        let name = found.table.qualified_name();
        let sampled = survey::read(scanner, &loaded, &cache, false).await;
        let findings = sampled.verdicts.findings.iter();
        let heeded = findings.filter(|finding| settings.heeds(finding));
        let (repairable, others): (Vec<&Finding>, Vec<&Finding>) = heeded.partition(|finding| is_for_a_view(finding));
        plan.notes.extend(
            others
                .into_iter()
                .filter(|finding| finding.symptom.severity == Severity::Error)
                .map(beyond_a_view),
        );
        let columns = DeclaredColumns::new(&loaded.definition.columns, &[]);
        let has_action = |settings: &TableSettings| {
            columns
                .all
                .iter()
                .any(|column| settings.resolve.contains_key(column.path.as_str()))
        };
        if repairable.is_empty() && !has_action(&settings) && found.view.is_none() && self.own_helpers(&name).is_empty()
        {
            return Stop::unless_all_read(scanner, &sampled);
        }
        let source = writable(scanner, found).await?;
        let (view_id, helpers_in) = self.places(&found.id);
        let existing = absent_or_hidden(scanner.connection.catalog.table(&view_id).await)?;
        if existing.as_ref().is_some_and(|view| !is_ours(view, &name)) {
            return Err(Stop::refused(format!(
                "{view_id} exists, and is not this table's corrective view. Rename it, or pass --view-database"
            )));
        }
        if !loaded.definition.errors.is_empty() {
            return Err(Stop::refused(
                "its definition is invalid, so no query can read it. Correct that first",
            ));
        }
        // A view covers the whole table, whichever partitions showed the need for it.
        let (loaded, sampled) = if loaded.is_narrowed {
            self.widened(found, &sampled.cache).await?
        } else {
            (loaded, sampled)
        };
        let manifest = existing.as_ref().and_then(ViewManifest::of);
        plan.notes
            .extend(manifest.iter().flat_map(|manifest| manifest.carry_over(&mut settings)));
        let wish = Wish {
            settings: &settings,
            has_action: has_action(&settings),
            manifest: manifest.as_ref(),
        };
        let (mut design, scan) = self.design(&loaded, sampled, &wish).await?;
        let table = &loaded.definition;
        let records_of =
            |design: &Design| ViewRecords::new(table, design, &view_id, &helpers_in).map_err(Stop::refused);
        let mut records = records_of(&design)?;
        for room in &ROOMS[1..] {
            if records.is_too_large {
                design = self.draft(&loaded, &scan, &wish, *room)?;
                records = records_of(&design)?;
            }
        }
        if records.is_too_large {
            return Err(Stop::refused(
                "the view would pass Athena's or Glue's size limits: too many partitions or interleaved files are affected",
            ));
        }
        plan.notes.extend(notes_on(&design));
        plan.notes
            .extend(existing.iter().flat_map(|view| retyped(view, &records.view)));
        if design.routes.is_empty() {
            if self.prune {
                plan.steps = self.removal(&found.id).await?;
            }
            if self.prune || existing.is_none() {
                return Ok(());
            }
            plan.notes.push(format!(
                "{view_id} only passes the table through now. --prune removes it."
            ));
        }

        let sql = records.sql.clone();
        let ddl = records.ddl(&found.id);
        plan.view = Some(ViewPlan {
            id: view_id,
            columns: design.changes.clone(),
            sql,
            ddl,
        });
        if let Some(change) = design.unaccepted_loss() {
            let action = &change.action;
            let values = counted(change.lost, "value");
            let column = &change.column;
            return Err(Stop::refused(format!(
                "{action} would lose {values} of {column}. To accept that, pass --accept-loss {column}"
            )));
        }
        plan.steps = self.steps(&found.id, records, existing).await?;
        let repaired = scan.verdicts.findings.iter().filter(|finding| is_for_a_view(finding));
        let repaired = repaired.map(|finding| finding.id.clone()).collect_vec();
        for step in plan.steps.iter_mut() {
            step.findings.clone_from(&repaired);
        }
        plan.basis = Some((found.id.clone(), source));
        Ok(())
    }

    async fn widened(&self, found: &ListedTable, cache: &TableCache) -> Result<(LoadedTable, TableScan), Stop> {
        let scanner = self.scanner;
        let mut whole = found.clone();
        whole.settings.partitions = None;
        let loaded = scanner
            .load(&whole)
            .await
            .map_err(|not_checked| Stop::of(&scanner, found, not_checked))?;
        let sampled = survey::read(&scanner, &loaded, cache, false).await;
        Ok((loaded, sampled))
    }

    /// No type rests on a sample: every object that a helper serves is read, and every footer of the table.
    async fn design(
        &self,
        loaded: &LoadedTable,
        mut scan: TableScan,
        wish: &Wish<'_>,
    ) -> Result<(Design, TableScan), Stop> {
        let scanner = &self.scanner;
        let table = &loaded.definition;
        Stop::unless_all_read(scanner, &scan)?;
        let reads_all = wish.has_action || table.storage.spec.as_ref().is_ok_and(|spec| spec.format.has_footer());
        let is_affected = |detail: &&PartitionScan| detail.is_harmed || has_clash(table, &detail.partition);
        let affected = scan.details.iter().filter(is_affected);
        let mut wanted: HashSet<Vec<String>> = affected.map(|detail| detail.partition.values.clone()).collect();
        if reads_all {
            scan = self.read_in_full(loaded, &scan.cache).await?;
        } else if let Some(manifest) = wish.manifest {
            // What an earlier run found deep in a file, a sample may miss.
            wanted.extend(
                stale::served(scanner, loaded, manifest)
                    .await?
                    .unwrap_or_default()
                    .into_keys(),
            );
        }
        // A design may send healthy partitions through a helper too, and what they hold may change it.
        loop {
            let is_due = |detail: &mut PartitionScan| {
                let is_known = detail.extent.is_whole() && detail.remembered.digests.is_empty();
                !reads_all && !is_known && wanted.contains(&detail.partition.values)
            };
            let due = scan
                .details
                .extract_if(.., is_due)
                .map(|detail| detail.partition)
                .collect_vec();
            if !due.is_empty() {
                scan.details
                    .extend(self.read_in_full(&loaded.only(due), &scan.cache).await?.details);
            }
            let design = self.draft(loaded, &scan, wish, ROOMS[0])?;
            let known = wanted.len();
            wanted.extend(design.routed().map(|partition| partition.values.clone()));
            if reads_all || wanted.len() == known {
                return Ok((design, scan));
            }
        }
    }

    fn draft(&self, loaded: &LoadedTable, scan: &TableScan, wish: &Wish, room: usize) -> Result<Design, Stop> {
        let earlier = wish.manifest.and_then(|manifest| manifest.future.as_ref());
        let outlook = Outlook {
            now: self.scanner.now,
            earlier,
            room,
        };
        Design::new(loaded, &Survey::new(&loaded.definition, scan), wish.settings, outlook).map_err(Stop::refused)
    }

    async fn read_in_full(&self, loaded: &LoadedTable, cache: &TableCache) -> Result<TableScan, Stop> {
        let scan = survey::read(&self.scanner, loaded, cache, true).await;
        Stop::unless_all_read(&self.scanner, &scan)?;
        Stop::on_cold(&scan)?;
        Ok(scan)
    }
}
