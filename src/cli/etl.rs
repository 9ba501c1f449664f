//! `gluedrift etl`.

use anyhow::{anyhow, bail};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};

use super::actions::ActionFlags;
use super::audit::progress_bar;
use super::{Exit, log_errors, print, stop_signal};
use crate::audit::scope::{self, Found};
use crate::audit::{Auditor, RunStart};
use crate::config::{Glob, Load, TargetName};
use crate::etl::{self, Document, Prediction};
use crate::layout::Allowance;
use crate::report::terminal::counted;
use crate::report::{self, SCHEMA_VERSION, Status, words};
use crate::service::Meter;
use crate::session::{Common, Session};

const PARALLEL_TABLES: usize = 8;

words!(EtlFormat { Text, Json });
words!(Language { Pyspark });

#[derive(Args)]
#[command(after_help = "Exit status: 0 clean; 1 the frame differs from the catalog or, where a load is checked, \
    the load has a problem; 2 something was not checked.")]
pub struct EtlArgs {
    /// Check a load into DATABASE.TABLE, CATALOG_ID/DATABASE.TABLE, or a .json file with an Iceberg schema or an
    /// S3 Tables CreateTable request [default: the config's loads]
    #[arg(long, value_name = "TARGET")]
    target: Option<TargetName>,
    /// The job reads through the module that --emit prints
    #[arg(long, requires = "target")]
    conformed: bool,
    /// The job matches columns by name, as writeTo does, and not by position, as INSERT INTO does
    #[arg(long, requires = "target")]
    by_name: bool,
    /// Print a module that reads the table with its declared columns and types
    #[arg(long, value_name = "LANGUAGE", ignore_case = true, conflicts_with = "target")]
    emit: Option<Language>,
    #[command(flatten)]
    actions: ActionFlags,
    /// How results are printed
    #[arg(long, short, env = "GLUEDRIFT_FORMAT", default_value = "text", ignore_case = true)]
    format: EtlFormat,
    #[command(flatten)]
    common: Common,
}

pub async fn run(args: EtlArgs) -> anyhow::Result<Exit> {
    let mut session = Session::new(args.common.clone()).await?;
    args.actions.lay_over(&mut session.config);
    if let Some(target) = args.target.clone() {
        session.config.loads =
            vec![Load { source: Glob::default(), target, conformed: args.conformed, by_name: args.by_name }];
    }
    let (config, start) = (&session.config, RunStart::now());
    let meter = Meter::new(config.budget(), stop_signal());
    let ((lakes, mut errors), state) = (session.lakes(&meter).await?, session.state(&meter).await?);
    let mut tables = Vec::new();
    for lake in &lakes {
        let state = state.as_ref().map(|(state, _)| state);
        let auditor = Auditor { lake, config, state, show_values: false, now: start.at.timestamp() };
        let listing = scope::list(lake, config).await;
        errors.extend(listing.errors);
        tables.extend(listing.tables.into_iter().map(|found| (auditor, found)));
    }
    if tables.is_empty() && errors.is_empty() {
        errors.push(format!("no table is in scope in {}. Check the region and the patterns.", lakes[0].place()));
    }
    if tables.len() > 1 && (args.emit.is_some() || args.target.is_some() || !args.actions.is_empty()) {
        bail!("{} are in scope. Choose one with --database and --table", counted(tables.len(), "table"));
    }
    args.actions.check(tables.iter().map(|(_, found)| &found.table))?;
    if args.emit.is_some() {
        return match &tables[..] {
            [(auditor, found)] if errors.is_empty() => emit(auditor, found, &args).await,
            _ => Err(anyhow!(errors.join(" "))),
        };
    }
    let (allowance, bar) = (Allowance::new(config.sample.usd, tables.len()), progress_bar());
    bar.set_length(tables.len() as u64);
    let predictions = tables
        .iter()
        .map(async |(auditor, found)| etl::predict(*auditor, found, &allowance).await.inspect(|_| bar.inc(1)));
    let tables: Vec<Prediction> = stream::iter(predictions).buffered(PARALLEL_TABLES).try_collect().await?;
    bar.finish_and_clear();
    let document = Document { schema_version: SCHEMA_VERSION, run: start.summary(&meter, errors), tables };
    match args.format {
        EtlFormat::Text => print(|out| etl::write_text(out, &document))?,
        EtlFormat::Json => {
            log_errors(&document.run.errors);
            print(|out| report::write_json(out, &document))?;
        }
    }
    Ok(exit_of(&document))
}

fn exit_of(Document { run, tables, .. }: &Document) -> Exit {
    let is_incomplete = !run.errors.is_empty()
        || tables.iter().any(|table| table.report.is_incomplete())
        || tables.iter().all(|table| table.report.status == Status::Skipped);
    Exit::of(is_incomplete, tables.iter().any(Prediction::has_problems))
}

/// Reads no data: the module decides everything when it runs.
async fn emit(auditor: &Auditor<'_>, found: &Found, args: &EtlArgs) -> anyhow::Result<Exit> {
    let (table, name) = (&found.table, found.table.qualified_name());
    if let Some(reason) = found.obstacle.as_ref().map(ToString::to_string).or_else(|| etl::why_no_frame(table)) {
        bail!("no module can be made for {name}: {reason}");
    }
    if table.columns().is_empty() {
        bail!("no module can be made for {name}: Glue lists no columns for it");
    }
    if args.common.partitions.is_some() {
        tracing::warn!("--partitions is not part of the module: pass push_down_predicate to its read()");
    }
    let catalog = auditor.lake.config.id.as_deref();
    let module = etl::pyspark(catalog, &table.database_name, &table.name, &auditor.settings(table));
    match args.format {
        EtlFormat::Text => print(|out| out.write_all(module.as_bytes()))?,
        EtlFormat::Json => {
            let document = serde_json::json!({ "schema_version": SCHEMA_VERSION, "module": module });
            print(|out| report::write_json(out, &document))?;
        }
    }
    Ok(Exit::Clean)
}
