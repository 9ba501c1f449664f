//! `gluedrift run`: audit, act, log, publish and alert, once or on a schedule.

mod actions;
mod log;
mod merge;
mod schedule;

use std::time::Duration;

use anyhow::{Context, bail};
use chrono::{DateTime, Utc};
use gluedrift_cloud::service::Meter;
use gluedrift_cloud::state::{Lease, Manifest, State, TooNew};
use gluedrift_cloud::store::Precondition;
use gluedrift_core::object::Uri;
use gluedrift_core::text::Plain;
use gluedrift_core::verdict::{Severity, Status};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::log::{Figures, Log};
pub use self::merge::Merge;
pub use self::schedule::Schedule;
use crate::alerts::{Alerts, Envelope, Target};
use crate::audit::{Audit, Finished, RunStart};
use crate::report::{self, OutputFormat, Report, TableReport};
use crate::session::Session;

/// ECS sends SIGKILL 30 s after SIGTERM.
const STOP_DEADLINE: Duration = Duration::from_secs(22);

pub struct Daemon {
    session: Session,
    targets: Vec<Target>,
    stop: CancellationToken,
    /// As last saved. Without `--state`, this is all the memory there is.
    alerts: Alerts,
    round: Option<String>,
    merge: Option<Merge>,
}

/// What a run has to show so far, however it ends.
#[derive(Default)]
struct RunOutcome {
    figures: Figures,
    problems: Vec<String>,
    report_at: Option<String>,
    is_retry_due: bool,
    /// In a merge, what the shards spent.
    shards: Option<report::Run>,
}

/// Short naps follow the wall clock, even across a suspend.
async fn sleep_until(due: DateTime<Utc>) {
    while let Ok(left) = (due - Utc::now()).to_std() {
        tokio::time::sleep(left.min(Duration::from_secs(60))).await;
    }
}

impl Daemon {
    /// Refuses a set-up that could never work, before the first run.
    pub async fn new(session: Session, stop: CancellationToken) -> anyhow::Result<Self> {
        let config = &session.config;
        if let Some(need) = config.unmet_need_of_state() {
            bail!(need);
        }
        let mut targets = Vec::new();
        for (target, number) in config.alerts.iter().zip(1..) {
            targets.push(session.alert_target(target, number).await?);
        }
        for mute in config.mutes.iter().filter(|mute| mute.until < Utc::now().date_naive()) {
            tracing::warn!(
                "a mute expired on {}, and can be removed: {}",
                mute.until,
                Plain(&mute.reason)
            );
        }
        Ok(Self {
            session,
            targets,
            stop,
            alerts: Alerts::default(),
            round: None,
            merge: None,
        })
    }

    /// Runs at once, and then on the schedule until told to stop. A failed run does not end it.
    pub async fn serve(&mut self, schedule: &Schedule) -> anyhow::Result<()> {
        let mut due = Utc::now();
        while !self.stop.is_cancelled() {
            self.run().await?;
            let Some(next) = schedule
                .next(due, Utc::now().max(due))
                .filter(|_| !self.stop.is_cancelled())
            else {
                break;
            };
            tracing::info!("the next run is at {}", next.format("%F %T UTC"));
            due = next;
            self.stop.run_until_cancelled(sleep_until(due)).await;
        }
        Ok(())
    }

    /// Returns whether the run did its work. Fails only where no later run could do better.
    pub async fn run(&mut self) -> anyhow::Result<bool> {
        let start = RunStart::now();
        let stop = self.stop.clone();
        let meter = Meter::new(self.session.config.budget(), stop.clone());
        let log = Log { run_id: &start.id };
        let mut outcome = RunOutcome::default();
        let deadline = async {
            stop.cancelled().await;
            tokio::time::sleep(STOP_DEADLINE).await;
        };
        let ended = tokio::select! {
            ended = self.leased(&start, &meter, &mut outcome) => ended,
            () = deadline => Err(anyhow::anyhow!("the run was told to stop, and did not finish in time")),
        };
        if let Ok(false) = ended {
            return Ok(true);
        }
        outcome
            .problems
            .extend(ended.as_ref().err().map(|error| format!("{error:#}")));
        for problem in outcome.problems.iter() {
            tracing::error!("{}", Plain(problem));
        }
        let mut run = start.summary(&meter, outcome.problems);
        for shards in outcome.shards.iter() {
            merge::absorb(&mut run, shards);
        }
        let run_failed = usize::from(ended.is_err()).max(outcome.figures.run_failed);
        let figures = Figures {
            heartbeat: 1,
            run_failed,
            duration_seconds: run.seconds,
            ..outcome.figures
        };
        let config = &self.session.config;
        let report = outcome.report_at.as_deref();
        match config.scope.shard {
            Some(shard) => log.shard_finished(shard, &run, run_failed == 1),
            None => log.finished(&config.metrics, &run, &figures, report, stop.is_cancelled()),
        }
        if outcome.is_retry_due
            && !stop.is_cancelled()
            && let Err(error) = self.retry_set_aside(&start).await
        {
            tracing::warn!(
                "cannot try the tables that are set aside: {}",
                Plain(format!("{error:#}"))
            );
        }
        match ended {
            Err(error) if error.is::<TooNew>() => Err(error),
            _ => Ok(run_failed == 0 || stop.is_cancelled()),
        }
    }

    /// The run has said all that it has to say by now, so a table that ends the process again costs nothing.
    async fn retry_set_aside(&self, start: &RunStart) -> anyhow::Result<()> {
        let session = &self.session;
        let meter = &Meter::new(session.config.budget(), self.stop.clone());
        let Some(state) = &session.state(meter).await? else {
            return Ok(());
        };
        let (name, term) = (self.lease_name(), session.config.run.lease.0);
        let Some(lease) = Lease::acquire(&state.0, &name, &start.id, term).await? else {
            return Ok(());
        };
        let work = async {
            let (connections, _) = &session.connections(meter).await?;
            let (config, pins) = (&session.config, &self.alerts.tracker.pins());
            Audit {
                connections,
                config,
                state: Some(state),
                holds_lease: true,
                meter,
                pins,
            }
            .retry_set_aside(start)
            .await
        };
        lease.hold(work).await.unwrap_or(Ok(()))
    }

    /// Returns false if another run is in progress, or a stop came while waiting for it.
    async fn leased(&mut self, start: &RunStart, meter: &Meter, outcome: &mut RunOutcome) -> anyhow::Result<bool> {
        let log = Log { run_id: &start.id };
        let started = || {
            log.event(
                "run_started",
                json!({ "version": env!("CARGO_PKG_VERSION"), "started": start.at }),
            )
        };
        let Some((state, _)) = self.session.state(meter).await.inspect_err(|_| started())? else {
            started();
            return self.work(start, meter, None, outcome).await.map(|()| true);
        };
        let name = self.lease_name();
        let term = self.session.config.run.lease.0;
        let lease = self
            .stop
            .run_until_cancelled(Lease::acquire(&state, &name, &start.id, term))
            .await;
        let Some(lease) = lease.transpose().inspect_err(|_| started())?.flatten() else {
            let reason = if self.stop.is_cancelled() {
                "told to stop"
            } else {
                "another run holds the lease"
            };
            log.event("run_skipped", json!({ "reason": reason }));
            return Ok(false);
        };
        started();
        let work = async {
            // Read under the lease, since the last holder may have changed both.
            self.alerts = Alerts::load(&state).await?;
            let current = self.session.state(meter).await?;
            self.work(start, meter, current.as_ref(), outcome).await
        };
        lease
            .hold(work)
            .await
            .context("the lease was lost to another run, so this one was given up")?
            .map(|()| true)
    }

    async fn work(
        &mut self,
        start: &RunStart,
        meter: &Meter,
        state: Option<&(State, Manifest)>,
        outcome: &mut RunOutcome,
    ) -> anyhow::Result<()> {
        if let Some((merge, state)) = self.merge.zip(state) {
            return self.merge(merge, start, meter, state, outcome).await;
        }
        let session = &self.session;
        let log = Log { run_id: &start.id };
        let (connections, unopened) = session.connections(meter).await?;
        let audit = Audit {
            connections: &connections,
            config: &session.config,
            state,
            holds_lease: true,
            meter,
            pins: &self.alerts.tracker.pins(),
        };
        let Finished {
            mut report,
            listings,
            is_retry_due,
        } = audit.run(start, |table, _| log.table(table)).await?;
        outcome.is_retry_due = is_retry_due;
        if let Some((state, _)) = state {
            let actions = actions::Actions {
                config: &session.config,
                state,
                meter,
                start,
            };
            outcome
                .problems
                .extend(actions.run(&connections, &listings, &report).await);
        }
        report.run.errors.extend(unopened);
        if let Some((shard, (state, _))) = session.config.scope.shard.zip(state) {
            return self.hand_in(shard, report, state, outcome).await;
        }
        self.conclude(&report, meter, state.map(|(state, _)| state), outcome)
            .await
    }

    /// Everything that follows from a report: the log's findings, the stored reports, alerts and metrics.
    async fn conclude(
        &mut self,
        report: &Report,
        meter: &Meter,
        state: Option<&State>,
        outcome: &mut RunOutcome,
    ) -> anyhow::Result<()> {
        let config = &self.session.config;
        let log = Log { run_id: &report.run.id };
        let mut alerts = self.alerts.clone();
        let update = alerts.advance(report, config, &self.targets, Utc::now());
        for (change, finding) in update.changes.iter() {
            log.finding(*change, finding);
        }
        outcome.problems.extend(report.run.errors.iter().cloned());
        let is_unread = |table: &TableReport| matches!(table.status, Status::Failed | Status::Skipped);
        if outcome.problems.is_empty() && report.tables.iter().all(is_unread) {
            outcome
                .problems
                .push("every table failed or was skipped; each table event has the reason".into());
        }
        outcome.figures = Figures {
            // A stop cuts listings short, and a deployment should not set off an alarm.
            run_failed: usize::from(!outcome.problems.is_empty() && !self.stop.is_cancelled()),
            errors: alerts.tracker.open(Severity::Error).count(),
            warnings: alerts.tracker.open(Severity::Warning).count(),
            new_errors: update.new_errors,
            tables_audited: report
                .tables
                .iter()
                .filter(|table| table.status == Status::Audited)
                .count(),
            tables_not_checked: report.tables.iter().filter(|table| table.is_incomplete()).count(),
            objects_unread: report.total(|own| own.objects_unread),
            ..Figures::default()
        };
        log.breakdown(&config.metrics, &alerts.tracker, &update);
        alerts.save(state, &mut self.alerts).await?;
        match self.publish(report, meter).await {
            Ok(at) => outcome.report_at = at,
            Err(error) => {
                outcome.figures.run_failed = 1;
                outcome.problems.push(format!("{error:#}"));
            }
        }
        let envelope = Envelope {
            run_id: &report.run.id,
            report: outcome.report_at.as_deref(),
        };
        let failures = alerts.deliver(&self.targets, &envelope).await;
        outcome.figures.alerts_undelivered = failures.len();
        outcome.problems.extend(failures);
        alerts.save(state, &mut self.alerts).await
    }

    /// Returns where the HTML page went.
    async fn publish(&self, report: &Report, meter: &Meter) -> anyhow::Result<Option<String>> {
        let Some(root) = self.session.config.run.reports.as_deref().map(Uri::typed) else {
            return Ok(None);
        };
        let store = self.session.store(&root, meter).await?;
        for format in [OutputFormat::Json, OutputFormat::Html] {
            let mut body = Vec::new();
            report::write(&mut body, report, format)?;
            let body = bytes::Bytes::from(body);
            for at in [report.run.id.as_str(), "latest"].map(|name| root.join(&format!("{name}.{format}"))) {
                store
                    .put(&at, body.clone(), Precondition::None)
                    .await
                    .with_context(|| format!("cannot write the report {at}"))?;
            }
        }
        Ok(Some(root.join(&format!("{}.html", report.run.id)).to_string()))
    }
}
