//! A run's audit: every table in scope goes through `table::audit`, several at a time.

mod loads;
mod passes;
mod start;
mod table;
mod watchdog;

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, future};
use gluedrift_cloud::connection::Connection;
use gluedrift_cloud::service::Meter;
use gluedrift_cloud::state::{Manifest, State};
use gluedrift_core::table::NotChecked;
use gluedrift_scan::allowance::{Allowance, Spending, TableQuota};
use gluedrift_scan::{ListedTable, Permits, ScanRequest, Scanner, TableOutcome, TablesInScope};

use self::passes::Passes;
pub use self::start::RunStart;
use self::watchdog::Watchdog;
use crate::config::Config;
use crate::report::{Finding, Report, Run, SCHEMA_VERSION, TableReport};

const SPENDING: &str = "allowance.json";

pub struct Audit<'a> {
    pub connections: &'a [Connection],
    pub config: &'a Config,
    pub state: Option<&'a (State, Manifest)>,
    /// No other run that holds it can be alive.
    pub holds_lease: bool,
    pub meter: &'a Meter,
    /// By table key: the objects and folders that open findings rest on.
    pub pins: &'a HashMap<String, HashSet<String>>,
}

pub struct Finished {
    pub report: Report,
    /// By connection: what its scope held.
    pub listings: Vec<TablesInScope>,
    /// It is time for `retry_set_aside`.
    pub is_retry_due: bool,
}

struct QueuedTable<'a> {
    key: String,
    scanner: Scanner<'a>,
    found: &'a ListedTable,
}

impl QueuedTable<'_> {
    fn failed(&self, reason: String) -> TableOutcome {
        self.scanner.unchecked(self.found, NotChecked::Failed(reason))
    }
}

/// A table that a budget or a stop left unfinished. Those that got nowhere sort first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LeftOut {
    made_progress: bool,
    place: usize,
    key: String,
}

impl Audit<'_> {
    /// `on_table` is told of each table as it finishes, and of how many there are.
    pub async fn run(
        &self,
        start: &RunStart,
        mut on_table: impl FnMut(&TableReport, usize),
    ) -> anyhow::Result<Finished> {
        let listings = self.listings().await;
        let permits = Arc::default();
        let mut queue = self.queue(&listings, &permits, start);
        let in_all_shards = queue.len();
        queue.retain(|table| self.config.scope.shard.is_none_or(|shard| shard.owns(&table.key)));
        // A table's even share does not depend on the number of shards.
        let usd = self.config.sample.usd * queue.len() as f64 / in_all_shards.max(1) as f64;
        let now = start.at.timestamp();
        let spending = self.spending().await?;
        let allowance = &self.allowance(spending, usd, queue.len(), now);
        let watchdog = &Watchdog::load(self.state(), self.holds_lease, start.at).await?;

        let mut tables = Vec::new();
        let mut findings = Vec::new();
        let mut left_out = Vec::new();
        let finish = |place, outcome: TableOutcome| {
            let table = TableReport::of(&outcome);
            on_table(&table, queue.len());
            tables.push(table);
            if outcome.is_left_out {
                left_out.push(LeftOut {
                    made_progress: outcome.coverage.bytes_read > 0,
                    place,
                    key: outcome.name.key(),
                });
            }
            findings.extend(
                outcome
                    .findings
                    .into_iter()
                    .map(|finding| Finding::of(&outcome.name, finding)),
            );
        };
        watchdog.mark(None).await;
        let audited = Passes {
            audit: self,
            queue: &queue,
            allowance,
            watchdog,
        }
        .run(now, finish)
        .await;
        watchdog.clear().await;
        audited?;
        if let Some((state, spending)) = self.state().zip(spending) {
            state
                .save_note(&state.own(SPENDING), &spending.after(allowance.spent(), now))
                .await;
        }
        self.remember_left_out(left_out, &queue, &listings).await?;

        let mode = Some(self.config.sampling().mode(self.is_incremental()));
        let run = Run {
            mode,
            ..start.summary(self.meter, self.errors(&listings))
        };
        let mut report = Report {
            schema_version: SCHEMA_VERSION,
            run,
            tables,
            findings,
        };
        report.sort();
        let is_retry_due = watchdog.due().any(|key| queue.iter().any(|table| table.key == *key));
        Ok(Finished {
            report,
            listings,
            is_retry_due,
        })
    }

    /// Tries again the tables that are set aside, if it is time. That may end the process, so it comes after all else.
    pub async fn retry_set_aside(&self, start: &RunStart) -> anyhow::Result<()> {
        let mut watchdog = Watchdog::load(self.state(), self.holds_lease, start.at).await?;
        let due: HashSet<String> = watchdog.due().cloned().collect();
        if due.is_empty() {
            return Ok(());
        }
        let (listings, permits) = (self.listings().await, Arc::default());
        for table in self
            .queue(&listings, &permits, start)
            .iter()
            .filter(|table| due.contains(&table.key))
        {
            watchdog.postpone(&table.key).await;
            // The try must get as far as the run that died may have, whatever the day has left.
            let allowance = self.allowance(
                Some(Spending::default()),
                self.config.sample.usd,
                1,
                start.at.timestamp(),
            );
            let quota = table.found.settings.sample.quota(&allowance, allowance.first_grant());
            if !self.audit(table, quota).await?.is_left_out {
                watchdog.acquit(&table.key).await;
            }
        }
        Ok(())
    }

    fn state(&self) -> Option<&State> {
        self.state.map(|(state, _)| state)
    }

    /// Whether what is read is remembered. Profiles that show values never are.
    fn is_incremental(&self) -> bool {
        self.state.is_some() && !self.config.show_values
    }

    async fn listings(&self) -> Vec<TablesInScope> {
        future::join_all(
            self.connections
                .iter()
                .map(|connection| self.config.tables_in(connection)),
        )
        .await
    }

    /// `None` for a run that only samples.
    async fn spending(&self) -> anyhow::Result<Option<Spending>> {
        match self.state().filter(|_| self.is_incremental()) {
            Some(state) => state.load_note(&state.own(SPENDING)).await.map(Some),
            None => Ok(None),
        }
    }

    fn allowance(&self, spending: Option<Spending>, usd: f64, tables: usize, now: i64) -> Allowance {
        match spending.map(|spending| spending.left(usd, now)) {
            Some((left, backlog)) => Allowance::new(left, backlog, tables, self.meter.left()),
            None => Allowance::for_samples(usd, tables),
        }
    }

    /// The keys of the tables that the last run did not finish.
    fn left_out_before(&self) -> &[String] {
        self.state.map_or(&[], |(_, manifest)| &manifest.left_out)
    }

    /// Every table in scope. Those that the last run did not finish go first.
    fn queue<'a>(
        &'a self,
        listings: &'a [TablesInScope],
        permits: &'a Arc<Permits>,
        start: &RunStart,
    ) -> Vec<QueuedTable<'a>> {
        let state = self.state();
        let mut queue = Vec::new();
        for (connection, listing) in self.connections.iter().zip(listings) {
            let scanner = Scanner {
                connection,
                state,
                permits,
                now: start.at.timestamp(),
            };
            for found in &listing.tables {
                queue.push(QueuedTable {
                    key: connection.name_of(&found.table).key(),
                    scanner,
                    found,
                });
            }
        }
        let places: HashMap<&String, usize> = self.left_out_before().iter().zip(0..).collect();
        queue.sort_by_key(|table| places.get(&table.key).copied().unwrap_or(usize::MAX));
        queue
    }

    /// Fails only for a state from a newer release. A crash costs this table alone.
    async fn audit(&self, queued: &QueuedTable<'_>, quota: Arc<TableQuota>) -> anyhow::Result<TableOutcome> {
        let QueuedTable { key, scanner, found } = queued;
        let settings = self.config.for_table(&found.table.database_name, &found.table.name);
        let request = ScanRequest {
            quota,
            pinned: self.pins.get(key).cloned().unwrap_or_default(),

            keeps_details: found.view.is_some() || !settings.loads.is_empty(),
        };

        match AssertUnwindSafe(Box::pin(table::audit(scanner, found, &settings, request)))
            .catch_unwind()
            .await
        {
            Ok(outcome) => outcome,
            Err(_) => Ok(queued.failed("gluedrift crashed on this table; please report it".into())),
        }
    }

    async fn remember_left_out(
        &self,
        mut left_out: Vec<LeftOut>,
        queue: &[QueuedTable<'_>],
        listings: &[TablesInScope],
    ) -> anyhow::Result<()> {
        let Some((state, old)) = self.state else { return Ok(()) };
        let mut manifest = Manifest::default();

        // A run that saw only some tables keeps the others' places.
        let scope = &self.config.scope;
        let is_narrowed = !scope.databases.0.is_empty() || !scope.tables.0.is_empty();
        if is_narrowed || listings.iter().any(|listing| !listing.errors.is_empty()) {
            let in_scope: HashSet<&String> = queue.iter().map(|table| &table.key).collect();
            manifest
                .left_out
                .extend(old.left_out.iter().filter(|key| !in_scope.contains(key)).cloned());
        }
        left_out.sort();
        manifest.left_out.extend(left_out.into_iter().map(|table| table.key));
        if manifest != *old {
            state.save_manifest(&manifest).await?;
        }
        Ok(())
    }

    fn errors(&self, listings: &[TablesInScope]) -> Vec<String> {
        let mut errors: Vec<String> = listings.iter().flat_map(TablesInScope::error_messages).collect();
        if errors.is_empty() && listings.iter().all(|listing| listing.tables.is_empty()) {
            let place = self.connections[0].place();
            errors.push(format!(
                "no table is in scope in {place}. Check the region, the patterns, and any Lake Formation grants."
            ));
        }
        errors.extend(loads::sourceless_loads(self.config, listings));
        errors
    }
}
