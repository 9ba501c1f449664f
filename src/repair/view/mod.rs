//! Corrective views. A cast cannot repair a read, so a view joins the source's healthy partitions to helper
//! tables that declare the other files as they really are. docs/fix.md has the construction.

mod choose;
mod columns;
mod convert;
mod design;
mod filter;
mod future;
mod manifest;
mod query;
mod reading;
mod records;
pub mod stale;
mod steps;

use std::collections::HashSet;

use chrono::Datelike;
use design::{Design, Outlook, has_clash};
use itertools::Itertools;
use manifest::Manifest;
use records::Records;
pub use records::{SOURCE, sql_of, view_name};
pub use steps::Helpers;

use super::plan::{TablePlan, ViewPlan};
use super::survey::{self, Survey};
use super::{Stop, writable};
use crate::audit::scope::Found;
use crate::audit::{Audited, Auditor, Detail, Subject};
use crate::catalog::model::Table;
use crate::config::TableSettings;
use crate::report::terminal::counted;
use crate::report::{Action, Finding, Kind, Severity};
use crate::rules::Paths;
use crate::service::optional;
use crate::state::TableMemory;
use crate::table::OWNER_MARK;

pub struct Fixer<'a> {
    pub auditor: Auditor<'a>,
    pub helpers: &'a Helpers,
    pub prune: bool,
}

fn is_ours(table: &Table, source: &str) -> bool {
    table.parameter(OWNER_MARK).is_some() && table.parameter(SOURCE) == Some(source)
}

fn is_for_a_view(finding: &Finding) -> bool {
    let kinds = [Kind::TypeDrift, Kind::MixedTypes, Kind::ColumnOrder, Kind::PartitionSchemaMismatch];
    finding.severity == Severity::Error && (kinds.contains(&finding.kind) || finding.remedy.action == Action::View)
}

fn beyond_a_view(finding: &Finding) -> String {
    let column = finding.column.iter().map(|column| format!(" on {column}")).join("");
    format!("No view can repair {}{column}: {}. {}", finding.kind, finding.message, finding.remedy.summary)
}

/// `earlier` is the manifest of the view that the design replaces.
fn notes_on(design: &Design, earlier: Option<&Manifest>, settings: &TableSettings) -> Vec<String> {
    let mut notes = Vec::new();
    for why in &design.beyond_help {
        notes.push(format!("Some files stay as the table reads them: {why}. The writer must change."));
    }
    let had_action = earlier.iter().flat_map(|manifest| manifest.treatments.with_actions());
    for path in had_action.filter(|path| !settings.resolve.contains_key(*path)) {
        notes.push(format!("{path} loses its action. To keep one, put it under `resolve` in the config."));
    }
    notes
}

impl Fixer<'_> {
    pub async fn plan(
        &self,
        found: &Found,
        subject: Subject,
        memory: TableMemory,
        plan: &mut TablePlan,
    ) -> Result<(), Stop> {
        let auditor = &self.auditor;
        let (name, settings) = (found.table.qualified_name(), auditor.settings(&found.table));
        let sampled = survey::read(auditor, &subject, &memory, false).await;
        let errors = sampled.verdicts.findings.iter().filter(|finding| {
            finding.severity == Severity::Error && !settings.ignores(finding.kind, finding.column.as_deref())
        });
        let (repairable, others): (Vec<&Finding>, Vec<&Finding>) = errors.partition(|finding| is_for_a_view(finding));
        plan.notes.extend(others.into_iter().map(beyond_a_view));
        let columns = Paths::new(&subject.definition.columns, &[]);
        let has_action = columns.all.iter().any(|path| settings.resolve.contains_key(&path.name));
        if repairable.is_empty() && !has_action && found.view.is_none() && self.own_helpers(&name).is_empty() {
            return Stop::on_gap(auditor, &sampled);
        }
        let source = writable(auditor, found).await?;
        let (view_id, helpers_in) = self.places(&found.id);
        let existing = optional(auditor.lake.catalog.table(&view_id).await)?;
        if existing.as_ref().is_some_and(|view| !is_ours(view, &name)) {
            return Err(Stop::refused(format!(
                "{view_id} exists, and is not this table's corrective view. Rename it, or pass --view-database"
            )));
        }
        if !subject.definition.defects.is_empty() {
            return Err(Stop::refused("its definition is invalid, so no query can read it. Correct that first"));
        }
        // A view covers the whole table, whichever partitions showed the need for it.
        let (subject, sampled) = match subject.is_narrowed {
            true => self.widened(found, &sampled.memory).await?,
            false => (subject, sampled),
        };
        let manifest = existing.as_ref().and_then(Manifest::of);
        let (design, audited) = self.design(&subject, sampled, manifest.as_ref(), has_action).await?;
        plan.notes.extend(notes_on(&design, manifest.as_ref(), &settings));
        if design.routes.is_empty() {
            if self.prune {
                plan.steps = self.removal(&found.id).await?;
            }
            if self.prune || existing.is_none() {
                return Ok(());
            }
            plan.notes.push(format!("{view_id} only passes the table through now. --prune removes it."));
        }
        let records = Records::new(&subject.definition, &design, &view_id, &helpers_in).map_err(Stop::refused)?;
        let (sql, ddl) = (records.sql.clone(), records.ddl(&found.id));
        plan.view = Some(ViewPlan { id: view_id, columns: design.changes.clone(), sql, ddl });
        if let Some(change) = design.unaccepted_loss() {
            let (action, values, column) = (&change.action, counted(change.lost, "value"), &change.column);
            return Err(Stop::refused(format!(
                "{action} would lose {values} of {column}. To accept that, pass --accept-loss {column}"
            )));
        }
        plan.steps = self.steps(&found.id, records, existing).await?;
        let repaired = audited.verdicts.findings.iter().filter(|finding| is_for_a_view(finding));
        let repaired = repaired.map(|finding| finding.id.clone()).collect_vec();
        plan.steps.iter_mut().for_each(|step| step.findings.clone_from(&repaired));
        plan.basis = Some((found.id.clone(), source));
        Ok(())
    }

    async fn widened(&self, found: &Found, memory: &TableMemory) -> Result<(Subject, Audited), Stop> {
        let mut config = self.auditor.config.clone();
        config.scope.partitions = None;
        let auditor = Auditor { config: &config, ..self.auditor };
        let subject = auditor.load(found).await.map_err(|obstacle| Stop::of(&auditor, found, obstacle))?;
        let sampled = survey::read(&auditor, &subject, memory, false).await;
        Ok((subject, sampled))
    }

    /// No type rests on a sample: every object that a helper serves is read, and every footer of the table.
    async fn design(
        &self,
        subject: &Subject,
        mut audited: Audited,
        manifest: Option<&Manifest>,
        has_action: bool,
    ) -> Result<(Design, Audited), Stop> {
        let (auditor, table) = (&self.auditor, &subject.definition);
        Stop::on_gap(auditor, &audited)?;
        let reads_all = has_action || table.storage.spec.as_ref().is_ok_and(|spec| spec.format.has_footer());
        let is_affected = |detail: &&Detail| detail.is_harmed || has_clash(table, &detail.partition);
        let affected = audited.details.iter().filter(is_affected);
        let mut wanted: HashSet<Vec<String>> = affected.map(|detail| detail.partition.values.clone()).collect();
        if reads_all {
            audited = self.read_in_full(subject, &audited.memory).await?;
        } else if let Some(manifest) = manifest {
            // What an earlier run found deep in a file, a sample may miss.
            wanted.extend(stale::served(auditor, subject, manifest).await?.unwrap_or_default().into_keys());
        }
        let outlook = Outlook {
            this_year: chrono::DateTime::from_timestamp(auditor.now, 0).unwrap_or_default().year(),
            earlier: manifest.and_then(|manifest| manifest.future.as_ref()),
        };
        // A design may send healthy partitions through a helper too, and what they hold may change it.
        loop {
            let is_due =
                |detail: &mut Detail| !reads_all && !detail.proven && wanted.contains(&detail.partition.values);
            let due = audited.details.extract_if(.., is_due).map(|detail| detail.partition).collect_vec();
            if !due.is_empty() {
                audited.details.extend(self.read_in_full(&subject.only(due), &audited.memory).await?.details);
            }
            let design = Design::new(subject, &Survey::new(table, &audited), &auditor.settings(&table.raw), outlook);
            let design = design.map_err(Stop::refused)?;
            let known = wanted.len();
            wanted.extend(design.routed().map(|partition| partition.values.clone()));
            if reads_all || wanted.len() == known {
                return Ok((design, audited));
            }
        }
    }

    async fn read_in_full(&self, subject: &Subject, memory: &TableMemory) -> Result<Audited, Stop> {
        let audited = survey::read(&self.auditor, subject, memory, true).await;
        Stop::on_gap(&self.auditor, &audited)?;
        Stop::on_cold(&audited)?;
        Ok(audited)
    }
}
