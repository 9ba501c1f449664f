//! The repairs that the config lets the daemon make by itself.

use std::collections::HashSet;

use super::log::Log;
use crate::audit::scope::{Found, Listing};
use crate::audit::{Auditor, RunStart, table_key};
use crate::config::Config;
use crate::lake::Lake;
use crate::repair::journal::{Journal, Origin};
use crate::repair::plan::{Progress, TablePlan};
use crate::repair::{Job, Repairer, calls_for_repair};
use crate::report::Report;
use crate::service::Meter;
use crate::state::State;

pub struct Actions<'a> {
    pub config: &'a Config,
    pub state: &'a State,
    pub meter: &'a Meter,
    pub start: &'a RunStart,
}

impl Actions<'_> {
    /// Syncs first, since a view is needed only for what remains. Returns what went wrong.
    pub async fn run(&self, lakes: &[Lake], listings: &[Listing], report: &Report) -> Vec<String> {
        let Self { config, state, meter, start } = *self;
        let journal = Journal::new(state.clone(), &start.id, Origin::Daemon);
        let serious = report.findings.iter().filter(|finding| calls_for_repair(finding));
        let troubled: HashSet<String> =
            serious.map(|finding| table_key(&finding.catalog, &finding.database, &finding.table)).collect();
        let jobs = [(Job::Sync, "sync", &config.sync.auto), (Job::Fix { prune: false }, "fix", &config.fix.auto)];
        let mut problems = Vec::new();
        for (lake, listing) in lakes.iter().zip(listings).filter(|(lake, _)| !lake.is_local()) {
            let auditor = Auditor { lake, config, state: Some(state), show_values: false, now: start.at.timestamp() };
            let repairer = Repairer { auditor, meter, records: Some(state), journal: Some(&journal) };
            for (job, name, patterns) in jobs {
                // The audit has just looked at every table, so only those with something to repair are read again.
                let is_chosen = |Found { table, view, .. }: &Found| {
                    let key = table_key(&auditor.catalog_of(table), &table.database_name, &table.name);
                    let lacks_view = job != Job::Sync && view.is_none() && !auditor.settings(table).resolve.is_empty();
                    (troubled.contains(&key) || lacks_view)
                        && config.scope.shard.is_none_or(|shard| shard.owns(&key))
                        && patterns.any_matches_table(&table.database_name, &table.name)
                        && meter.check().is_ok()
                };
                if listing.tables.iter().any(is_chosen) {
                    let (plans, errors) = repairer.run(job, listing, is_chosen).await;
                    problems.extend(errors);
                    problems.extend(plans.iter().filter_map(|plan| self.report(name, plan)));
                }
            }
        }
        problems
    }

    /// Logs what became of a table, and returns why it failed, if it did.
    fn report(&self, action: &str, plan: &TablePlan) -> Option<String> {
        if !matches!(plan.status, Progress::Unchanged | Progress::Skipped) {
            Log { run_id: &self.start.id }.action(action, plan);
        }
        let reason = plan.reason.as_ref().filter(|_| plan.status == Progress::Incomplete)?;
        Some(format!("cannot {action} {}: {reason}", plan.name()))
    }
}
