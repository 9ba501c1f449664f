//! What `fix`, `sync`, `undo` and `infer --create` share: the catalogs, the journal, and how a plan ends a command.

use anyhow::{Context, bail, ensure};

use super::args::{PlanFormat, PlanOutput};
use super::{Exit, print, stop_signal};
use crate::audit::scope::{self, Listing};
use crate::audit::{Auditor, RunStart};
use crate::lake::Lake;
use crate::repair::journal::{Journal, Origin};
use crate::repair::plan::{Plan, Progress, TablePlan};
use crate::repair::{Job, Repairer, render};
use crate::report::{self, SCHEMA_VERSION};
use crate::service::Meter;
use crate::session::Session;
use crate::state::State;
use crate::store::Uri;

pub const EXITS: &str = "Exit status: 0 nothing to do, or applied; 1 a plan that is not yet applied; 2 a table was refused or not finished.";

/// What a command that may write has open.
pub struct Workshop {
    pub session: Session,
    pub lakes: Vec<Lake>,
    start: RunStart,
    meter: Meter,
    origin: Origin,
    state: Option<State>,
    /// Where journals are: the state, or else the user's own folder.
    pub records: Option<State>,
    journal: Option<Journal>,
    errors: Vec<String>,
}

impl Workshop {
    pub async fn open(session: Session, origin: Origin, apply: bool) -> anyhow::Result<Self> {
        let (start, meter) = (RunStart::now(), Meter::new(session.config.budget(), stop_signal()));
        let (lakes, errors) = session.lakes(&meter).await?;
        ensure!(!apply || !lakes[0].is_local(), "--catalog is a copy on disk, so there is nothing to apply to");
        let own_folder =
            || dirs::state_dir().or_else(dirs::data_local_dir).map(|folder| Uri::file(&folder.join("gluedrift")));
        let records = match session.config.state.as_deref().map(Uri::typed).or_else(own_folder) {
            Some(root) => Some(State::open_to_read(session.store(&root, &meter).await?, root).await?),
            None if apply => bail!("there is no home folder to keep the journal in. Pass --state"),
            None => None,
        };
        let journal = records.clone().filter(|_| apply).map(|records| Journal::new(records, &start.id, origin));
        let state = records.clone().filter(|_| session.config.state.is_some());
        Ok(Self { session, lakes, start, meter, origin, state, records, journal, errors })
    }

    pub fn repairer<'a>(&'a self, lake: &'a Lake) -> Repairer<'a> {
        let auditor = Auditor {
            lake,
            config: &self.session.config,
            state: self.state.as_ref(),
            show_values: false,
            now: self.start.at.timestamp(),
        };
        Repairer { auditor, meter: &self.meter, records: self.records.as_ref(), journal: self.journal.as_ref() }
    }

    pub fn plan_of(&self, tables: Vec<TablePlan>) -> Plan {
        Plan {
            schema_version: SCHEMA_VERSION,
            command: self.origin.to_string(),
            run: self.start.summary(&self.meter, self.errors.clone()),
            tables,
        }
    }

    /// The plan of a run that got no further than its listings.
    pub fn failed(&mut self, listings: &[Listing], error: anyhow::Error) -> Plan {
        self.errors.extend(listings.iter().flat_map(|listing| listing.errors.clone()));
        self.errors.push(format!("{error:#}"));
        self.plan_of(Vec::new())
    }

    /// One listing for each catalog.
    pub async fn list(&self) -> Vec<Listing> {
        let mut listings = Vec::new();
        for lake in &self.lakes {
            listings.push(scope::list(lake, &self.session.config).await);
        }
        listings
    }

    pub async fn run(&mut self, job: Job) -> Plan {
        let listings = self.list().await;
        self.repair(job, &listings).await
    }

    pub async fn repair(&mut self, job: Job, listings: &[Listing]) -> Plan {
        let (mut tables, mut errors) = (Vec::new(), Vec::new());
        for (lake, listing) in self.lakes.iter().zip(listings) {
            let (plans, failures) = self.repairer(lake).run(job, listing, |_| true).await;
            errors.extend(listing.errors.iter().cloned().chain(failures));
            tables.extend(plans);
        }
        if errors.is_empty() && tables.iter().all(|table| table.status == Progress::Skipped) {
            errors.push("the scope holds no table that can be repaired".into());
        }
        self.errors.extend(errors);
        self.plan_of(tables)
    }

    pub fn repairer_for(&self, table: &TablePlan) -> anyhow::Result<Repairer<'_>> {
        let lake = self.lakes.iter().find(|lake| lake.could_be(&table.catalog));
        lake.map(|lake| self.repairer(lake)).with_context(|| {
            format!("the plan is for the catalog {}; pass that --region and --catalog-id", table.catalog)
        })
    }

    pub async fn apply_exactly(&self, tables: Vec<TablePlan>) -> anyhow::Result<Plan> {
        let mut done = Vec::new();
        for table in tables {
            done.push(if table.status == Progress::Planned {
                self.repairer_for(&table)?.apply_exactly(table).await
            } else {
                table
            });
        }
        Ok(self.plan_of(done))
    }
}

pub fn exit_of(plan: &Plan) -> Exit {
    let any = |status| plan.tables.iter().any(|table| table.status == status);
    let is_incomplete = !plan.run.errors.is_empty() || any(Progress::Refused) || any(Progress::Incomplete);
    Exit::of(is_incomplete, any(Progress::Planned))
}

pub fn show(plan: &Plan, output: PlanOutput) -> anyhow::Result<Exit> {
    print(|out| match output.format {
        PlanFormat::Text => render::write_text(out, plan),
        PlanFormat::Json => report::write_json(out, plan),
        PlanFormat::Jsonl => render::write_lines(out, plan),
    })?;
    Ok(exit_of(plan))
}
