//! From a table's record in the catalog to its report: classify, load, audit, remember.

use std::collections::HashSet;
use std::sync::Arc;

use super::partition::Context;
use super::scope::Found;
use super::table::{Audited, Subject, TableAudit};
use crate::catalog::Expression;
use crate::config::{Config, Sample, TableSettings};
use crate::lake::Lake;
use crate::layout::{Allowance, Share};
use crate::repair::view::stale;
use crate::report::{Coverage, Finding, Kind, Status, TableReport};
use crate::rules::{Ledger, Paths};
use crate::service::{Error, Failure};
use crate::state::{State, TableMemory};
use crate::table::{Definition, NULL_PARTITION, OWNER_MARK, Order, Storages, Unauditable, columns_of, reason_to_skip};

#[derive(Clone, Copy)]
pub struct Auditor<'a> {
    pub lake: &'a Lake,
    pub config: &'a Config,
    pub state: Option<&'a State>,
    pub show_values: bool,
    pub now: i64,
}

/// How one pass over a table goes.
pub struct Pass<'a> {
    pub sample: Sample,
    pub share: Share,
    pub memory: &'a TableMemory,
    pub pinned: HashSet<String>,
    pub keeps_details: bool,
    pub rotates: bool,
}

pub struct Outcome {
    pub report: TableReport,
    pub findings: Vec<Finding>,
    /// A budget or a stop left it unfinished.
    pub is_left_out: bool,
}

/// Why a table has no subject to audit.
pub enum Obstacle {
    Unauditable(Unauditable),
    Service(Error),
}

impl Auditor<'_> {
    pub fn settings(&self, table: &crate::catalog::model::Table) -> TableSettings {
        self.config.for_table(&table.database_name, &table.name)
    }

    pub async fn load(&self, found: &Found) -> Result<Subject, Obstacle> {
        let skipped = |reason: String| Obstacle::Unauditable(Unauditable::Skipped(reason));
        let (catalog, mut raw) = (&self.lake.catalog, found.table.clone());
        if let Some(error) = &found.obstacle {
            return Err(Obstacle::Service(error.clone()));
        }
        if let Some(reason) =
            self.settings(&raw).skip.then(|| "the config skips it".into()).or_else(|| reason_to_skip(&raw))
        {
            return Err(skipped(reason));
        }
        if raw.location().is_some_and(|location| location.starts_with("file:")) != self.lake.is_local() {
            let reason = if self.lake.is_local() {
                "--catalog reads only locations on disk"
            } else {
                "its location is not on S3"
            };
            return Err(skipped(reason.into()));
        }
        self.lake.store(false).meter.check().map_err(Obstacle::Service)?;
        if let Some(storage) = raw.storage_descriptor.as_mut().filter(|storage| storage.columns.is_empty())
            && let Some(reference) = &storage.schema_reference
        {
            let schema = catalog.schema(&found.id.database, reference).await;
            let schema = schema.map_err(|error| {
                // It is the schema that is missing, not the table.
                let failure = if error.failure == Failure::NotFound { Failure::Invalid } else { error.failure };
                Obstacle::Service(failure.because(format!("its schema cannot be read: {error}")))
            })?;
            storage.columns = columns_of(&schema).ok_or_else(|| {
                skipped(format!("its {} schema in the Schema Registry is not supported", schema.format))
            })?;
        }
        let definition = Definition::new(found.id.clone(), raw, self.show_values).map_err(Obstacle::Unauditable)?;
        let expression = self.config.scope.partitions.as_deref().filter(|text| !text.trim().is_empty());
        let filter = match expression.map(|text| Expression::parse(text, &definition.raw.partition_keys)) {
            Some(Err(error)) if error.message.contains("a partition key") => {
                return Err(skipped(format!("it lacks a key that --partitions names ({error})")));
            }
            Some(Err(error)) if definition.projection.is_some() => return Err(Obstacle::Service(error)),
            parsed => parsed.and_then(Result::ok),
        };
        let mut partitions = Vec::new();
        if definition.has_stored_partitions() {
            let mut storages = Storages::new(&definition);
            let take = |page: Vec<_>| partitions.extend(page.into_iter().map(|record| storages.partition(record)));
            let catalog = catalog.for_columns(definition.columns.len());
            catalog.partitions(&found.id, expression, take).await.map_err(Obstacle::Service)?;
            let values = partitions.iter().map(|partition| &partition.values);
            let newest = values.filter(|values| values.iter().all(|value| value != NULL_PARTITION)).max().cloned();
            Order::new(&definition.keys, newest.as_deref()).sort(&mut partitions, |partition| &partition.values);
            partitions.dedup_by(|a, b| a.values == b.values);
        } else if definition.keys.is_empty() {
            partitions.push(definition.partition(Vec::new(), definition.root.clone()));
        }
        Ok(Subject { definition, partitions, is_narrowed: expression.is_some(), filter })
    }

    pub fn catalog_of(&self, table: &crate::catalog::model::Table) -> String {
        self.lake.label(table.catalog_id.as_deref())
    }

    /// Audits a table as it is, or as it would be. Returns what is left of the share too.
    pub async fn inspect(&self, subject: &Subject, pass: Pass<'_>) -> (Audited, Arc<Context>) {
        self.inspect_some(subject, pass, None).await
    }

    /// With `only`, that one object is read, and nothing is listed.
    pub async fn inspect_some(
        &self,
        subject: &Subject,
        pass: Pass<'_>,
        only: Option<&crate::store::Object>,
    ) -> (Audited, Arc<Context>) {
        let (table, settings) = (&subject.definition, self.settings(&subject.definition.raw));
        let paths = Paths::new(&table.columns, &table.keys);
        let context = Arc::new(Context {
            store: self.lake.store(settings.requester_pays),
            share: pass.share,
            fruitless: paths.all.iter().map(|_| 0.into()).collect(),
            paths,
            sample: pass.sample,
            outlines: pass.memory.outlines.clone(),
            pinned: pass.pinned,
            remembers: pass.keeps_details || self.state.is_some(),
            denials: 0.into(),
        });
        let audit = TableAudit {
            catalog: &self.catalog_of(&table.raw),
            subject,
            context: context.clone(),
            memory: pass.memory,
            for_etl: settings.for_etl,
            keeps_details: pass.keeps_details,
            rotates: pass.rotates,
            now: self.now,
        };
        (audit.run(only).await, context)
    }

    fn outcome(&self, found: &Found, status: Status, reason: Option<String>) -> Outcome {
        let (catalog, database, table) =
            (self.catalog_of(&found.table), found.table.database_name.clone(), found.table.name.clone());
        let report = TableReport {
            catalog,
            database,
            table,
            status,
            reason,
            coverage: Coverage::default(),
            timeline: Vec::new(),
        };
        Outcome { report, findings: Vec::new(), is_left_out: false }
    }

    pub fn obstructed(&self, found: &Found, obstacle: Obstacle) -> Outcome {
        match obstacle {
            Obstacle::Unauditable(Unauditable::Skipped(reason)) => self.outcome(found, Status::Skipped, Some(reason)),
            Obstacle::Unauditable(Unauditable::Invalid(defects)) => {
                let (paths, catalog) = (Paths::new(&[], &[]), self.catalog_of(&found.table));
                let mut ledger = Ledger::new(&catalog, &found.table, &[], &[], &paths, false);
                defects.iter().for_each(|defect| ledger.note(defect.symptom(), None, None, true));
                Outcome { findings: ledger.finish(None).findings, ..self.outcome(found, Status::Audited, None) }
            }
            Obstacle::Service(error) => match error.failure {
                Failure::NotFound if !found.is_link => {
                    self.outcome(found, Status::Skipped, Some("it was deleted during the run".into()))
                }
                Failure::NotFound | Failure::AlreadyExists => self.outcome(found, Status::Skipped, Some(error.message)),
                Failure::Halted => {
                    Outcome { is_left_out: true, ..self.outcome(found, Status::Partial, Some(error.message)) }
                }
                _ => self.outcome(found, Status::Failed, Some(self.lake.explain(&error))),
            },
        }
    }

    pub async fn audit(
        &self,
        found: &Found,
        allowance: &Allowance,
        pinned: HashSet<String>,
        rotates: bool,
    ) -> anyhow::Result<Outcome> {
        if found.table.parameter(OWNER_MARK).is_some() {
            let findings = stale::of_orphan(&self.catalog_of(&found.table), &found.table);
            return Ok(Outcome { findings, ..self.outcome(found, Status::Audited, None) });
        }
        let (settings, share) = (self.settings(&found.table), allowance.take());
        let mut outcome = match self.load(found).await {
            Ok(subject) => {
                let (catalog, database, name) =
                    (&self.catalog_of(&found.table), &found.table.database_name, &found.table.name);
                // Remembered profiles hold no values to show.
                let state = self.state.filter(|_| !self.show_values);
                let memory = match state {
                    Some(state) => state.memory(catalog, database, name).await?,
                    None => TableMemory::default(),
                };
                let share = if settings.sample.full { Share::unlimited() } else { share };
                let pass = Pass {
                    sample: settings.sample.clone(),
                    share,
                    memory: &memory,
                    pinned,
                    keeps_details: found.view.is_some() || self.config.loads_from(&found.table).next().is_some(),
                    rotates,
                };
                let (mut audited, context) = self.inspect(&subject, pass).await;
                if !settings.sample.full {
                    allowance.give_back(&context.share);
                }
                if let Some(state) = state.filter(|_| audited.memory.differs_from(&memory))
                    && let Err(error) = state.save_memory(catalog, database, name, &audited.memory).await
                {
                    tracing::warn!("cannot save the state of {database}.{name}, so it will be read again: {error}");
                }
                let stale = match &found.view {
                    Some(view) => stale::check(self, &subject, &audited, view).await,
                    None => Ok(Vec::new()),
                };
                match stale {
                    Ok(findings) => audited.verdicts.findings.extend(findings),
                    Err(error) => drop(
                        audited
                            .gap
                            .get_or_insert((error.failure.because(format!("cannot check its view: {error}")), 1)),
                    ),
                }
                let loads = crate::etl::check_configured(self, found, &subject, &audited).await;
                loads.add_to(self.conclude(found, &subject, audited, &settings).await)
            }
            Err(obstacle) => {
                allowance.give_back(&share);
                self.obstructed(found, obstacle)
            }
        };
        outcome.findings.retain(|finding| !settings.ignores(finding.kind, finding.column.as_deref()));
        Ok(outcome)
    }

    pub async fn conclude(
        &self,
        found: &Found,
        subject: &Subject,
        audited: Audited,
        settings: &TableSettings,
    ) -> Outcome {
        let Audited { verdicts, coverage, gap, .. } = audited;
        let cold = "its objects are old, in a class that charges for retrieval (pass --read-cold)";
        let (status, reason) = match &gap {
            Some((error, count)) => {
                let more = if *count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
                let got_nowhere = coverage.objects_read == 0 && error.failure != Failure::Halted;
                (if got_nowhere { Status::Failed } else { Status::Partial }, Some(self.lake.explain(error) + &more))
            }
            None if coverage.objects_cold > 0 && coverage.objects_read == 0 => {
                (Status::Skipped, Some(format!("all of {cold}")))
            }
            None if coverage.objects_cold > 0 && settings.sample.full => {
                (Status::Partial, Some(format!("some of {cold}")))
            }
            None => (Status::Audited, None),
        };
        let mut outcome = self.outcome(found, status, reason);
        (outcome.report.coverage, outcome.report.timeline, outcome.findings) =
            (coverage, verdicts.timeline, verdicts.findings);
        outcome.is_left_out = gap.is_some_and(|(error, _)| error.failure == Failure::Halted);
        self.mind_lake_formation(found, subject, &mut outcome).await;
        outcome
    }

    /// Lake Formation silently leaves out the columns that we may not see. Only GetTable tells whether it
    /// governs a table, so that is asked only when a finding would rest on the list being whole.
    async fn mind_lake_formation(&self, found: &Found, subject: &Subject, outcome: &mut Outcome) {
        let spec = subject.definition.storage.spec.as_ref().ok();
        let by_position = spec.is_some_and(|spec| spec.format.by_position());
        let hints_at_hidden = |finding: &Finding| {
            matches!(finding.kind, Kind::UndeclaredColumn | Kind::ColumnOrder) || finding.evidence.renamed_to.is_some()
        };
        let is_regex = spec.is_some_and(|spec| matches!(&spec.format, crate::formats::Format::Pattern(pattern) if pattern.groups() > spec.columns.len()));
        let is_about_column = |finding: &Finding| finding.column.is_some() && finding.kind != Kind::InvalidDefinition;
        if !outcome.findings.iter().any(|finding| hints_at_hidden(finding) || is_regex && is_about_column(finding)) {
            return;
        }
        match self.lake.catalog.table(&found.id).await {
            Ok(table) if !table.is_registered_with_lake_formation && !found.table.is_registered_with_lake_formation => {
            }
            Err(error) if error.failure == Failure::NotFound => {
                *outcome = self.obstructed(found, Obstacle::Service(error))
            }
            Err(error) if error.failure == Failure::Halted => {
                outcome
                    .findings
                    .retain(|finding| !(hints_at_hidden(finding) || by_position && is_about_column(finding)));
                (outcome.report.status, outcome.report.reason, outcome.is_left_out) =
                    (Status::Partial, Some(error.message), true);
            }
            _ if by_position => {
                outcome.findings.retain(|finding| !is_about_column(finding) && finding.kind != Kind::ColumnOrder);
                outcome.report.status = Status::Partial;
                outcome.report.reason = Some(
                    "its files have more columns than Lake Formation may be showing, so their positions are unknown"
                        .into(),
                );
            }
            _ => outcome.findings.retain(|finding| {
                finding.kind != Kind::UndeclaredColumn || finding.column.iter().any(|path| path.contains('.'))
            }),
        }
    }
}
