//! `gluedrift audit`.

use std::collections::HashMap;
use std::time::Duration;

use clap::Args;
use gluedrift_cloud::service::Meter;
use gluedrift_core::text::Plain;
use gluedrift_core::verdict::Severity;
use indicatif::{ProgressBar, ProgressStyle};

use super::args::Output;
use super::merge::ShardArg;
use super::{Exit, log_errors, print, stop_signal};
use crate::audit::{Audit, Finished, RunStart};
use crate::report::{self, Report, TableReport};
use crate::session::{Common, Session};

#[derive(Args)]
pub(crate) struct AuditArgs {
    #[command(flatten)]
    output: Output,
    /// The lowest severity that exits with 1 [default: warning]
    #[arg(long, value_name = "SEVERITY", env = "GLUEDRIFT_FAIL_ON", ignore_case = true)]
    fail_on: Option<Severity>,
    /// Show an example of each bad value. They may be sensitive
    #[arg(long)]
    show_values: bool,
    #[command(flatten)]
    shard: ShardArg,
    #[command(flatten)]
    common: Common,
}

pub(crate) async fn run(args: AuditArgs) -> anyhow::Result<Exit> {
    let mut session = Session::new(args.common).await?;
    args.shard.narrow(&mut session.config)?;
    session.config.show_values = args.show_values;
    let report = report_of(&session, |report| {
        print(|out| report::write(out, report, args.output.format))
    })
    .await?;
    if args.output.format != report::OutputFormat::Text {
        log_errors(&report.run.errors);
    }
    let fail_on = args.fail_on.unwrap_or(session.config.fail_on);
    Ok(Exit::of(
        report.is_incomplete(),
        report.findings.iter().any(|finding| finding.severity >= fail_on),
    ))
}

/// Shown on a terminal only.
pub(crate) fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {bar:30} {pos}/{len} tables, {elapsed} {wide_msg}");
    let bar = ProgressBar::no_length().with_style(style.expect("a valid template"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}

/// `show` is called before any table that is set aside is tried again, which may end the process.
pub(crate) async fn report_of(
    session: &Session,
    show: impl FnOnce(&Report) -> anyhow::Result<()>,
) -> anyhow::Result<Report> {
    let start = RunStart::now();
    let meter = Meter::new(session.config.budget(), stop_signal());
    let (connections, unopened) = session.connections(&meter).await?;
    let state = session.state(&meter).await?;
    let bar = progress_bar();
    let audit = Audit {
        connections: &connections,
        config: &session.config,
        state: state.as_ref(),
        holds_lease: false,
        meter: &meter,
        pins: &HashMap::new(),
    };
    let on_table = |table: &TableReport, total| {
        bar.set_length(total as u64);
        bar.set_message(Plain(table.name()).to_string());
        bar.inc(1);
    };
    let Finished {
        mut report,
        is_retry_due,
        ..
    } = audit.run(&start, on_table).await?;
    bar.finish_and_clear();
    report.run.errors.extend(unopened);
    show(&report)?;
    if is_retry_due {
        audit.retry_set_aside(&start).await?;
    }
    Ok(report)
}
