//! `gluedrift etl`.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use gluedrift_cloud::connection::Connection;
use gluedrift_cloud::service::Meter;
use gluedrift_core::glob::Glob;
use gluedrift_core::text::counted;
use gluedrift_core::verdict::Status;
use gluedrift_core::words;
use gluedrift_repair::etl::{self, Prediction};
use gluedrift_repair::settings::{Load, TargetName};
use gluedrift_scan::Scanner;
use gluedrift_scan::allowance::Allowance;
use gluedrift_scan::scope::ListedTable;

use super::actions::ActionFlags;
use super::audit::progress_bar;
use super::{Exit, log_errors, print, stop_signal};
use crate::audit::RunStart;
use crate::config::Config;
use crate::report::etl::Document;
use crate::report::{self, SCHEMA_VERSION};
use crate::session::{Common, Session};

const PARALLEL_TABLES: usize = 8;

words!(EtlFormat { Text, Json });
words!(Language { Pyspark });

#[derive(Args)]
#[command(
    after_help = "Exit status: 0 clean; 1 the frame differs from the catalog or, where a load is checked, \
    the load has a problem; 2 something was not checked."
)]
pub(crate) struct EtlArgs {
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

pub(crate) async fn run(args: EtlArgs) -> anyhow::Result<Exit> {
    let mut session = Session::new(args.common.clone()).await?;
    args.actions.lay_over(&mut session.config);
    if let Some(target) = args.target.clone() {
        session.config.loads = vec![Load {
            source: Glob::default(),
            target,
            conformed: args.conformed,
            by_name: args.by_name,
        }];
    }
    let config = &session.config;
    let start = RunStart::now();
    let meter = Meter::new(config.budget(), stop_signal());
    let (connections, mut errors) = session.connections(&meter).await?;
    let state = session.state(&meter).await?;
    let permits = &Arc::default();
    let mut tables = Vec::new();
    for connection in &connections {
        let state = state.as_ref().map(|(state, _)| state);
        let scanner = Scanner {
            connection,
            state,
            permits,
            now: start.at.timestamp(),
        };
        let listing = config.tables_in(connection).await;
        errors.extend(listing.error_messages());
        tables.extend(listing.tables.into_iter().map(|found| (scanner, found)));
    }
    if tables.is_empty() && errors.is_empty() {
        errors.push(format!(
            "no table is in scope in {}. Check the region and the patterns.",
            connections[0].place()
        ));
    }
    if tables.len() > 1 && (args.emit.is_some() || args.target.is_some() || !args.actions.is_empty()) {
        bail!(
            "{} are in scope. Choose one with --database and --table",
            counted(tables.len(), "table")
        );
    }
    args.actions.check(tables.iter().map(|(_, found)| &found.table))?;
    if args.emit.is_some() {
        return match &tables[..] {
            [(scanner, found)] if errors.is_empty() => emit(scanner.connection, config, found, &args),
            _ => Err(anyhow!(errors.join(" "))),
        };
    }
    let allowance = Allowance::for_samples(config.sample.usd, tables.len());
    let bar = progress_bar();
    bar.set_length(tables.len() as u64);
    let predictions = tables.iter().map(async |(scanner, found)| {
        let settings = config.for_table(&found.table.database_name, &found.table.name);
        etl::predict(*scanner, found, &settings, &allowance)
            .await
            .inspect(|_| bar.inc(1))
    });
    let tables: Vec<Prediction> = stream::iter(predictions)
        .buffered(PARALLEL_TABLES)
        .try_collect()
        .await?;
    bar.finish_and_clear();
    let has_problems = tables.iter().any(Prediction::has_problems);
    let tables = tables.into_iter().map(Into::into).collect();
    let document = Document {
        schema_version: SCHEMA_VERSION,
        run: start.summary(&meter, errors),
        tables,
    };
    match args.format {
        EtlFormat::Text => print(|out| report::etl::write_text(out, &document))?,
        EtlFormat::Json => {
            log_errors(&document.run.errors);
            print(|out| report::write_json(out, &document))?;
        }
    }
    Ok(Exit::of(is_incomplete(&document), has_problems))
}

fn is_incomplete(Document { run, tables, .. }: &Document) -> bool {
    !run.errors.is_empty()
        || tables.iter().any(|table| table.report.is_incomplete())
        || tables.iter().all(|table| table.report.status == Status::Skipped)
}

/// Reads no data: the module decides everything when it runs.
fn emit(connection: &Connection, config: &Config, found: &ListedTable, args: &EtlArgs) -> anyhow::Result<Exit> {
    let table = &found.table;
    let name = found.table.qualified_name();
    if let Some(reason) = found
        .not_checked
        .as_ref()
        .map(ToString::to_string)
        .or_else(|| etl::why_no_frame(table))
    {
        bail!("no module can be made for {name}: {reason}");
    }
    if table.columns().is_empty() {
        bail!("no module can be made for {name}: Glue lists no columns for it");
    }
    if args.common.partitions.is_some() {
        tracing::warn!("--partitions is not part of the module: pass push_down_predicate to its read()");
    }
    let catalog = connection.catalog_id.as_deref();
    let module = etl::pyspark(
        catalog,
        &table.database_name,
        &table.name,
        &config.for_table(&table.database_name, &table.name),
    );
    match args.format {
        EtlFormat::Text => print(|out| out.write_all(module.as_bytes()))?,
        EtlFormat::Json => {
            let document = serde_json::json!({ "schema_version": SCHEMA_VERSION, "module": module });
            print(|out| report::write_json(out, &document))?;
        }
    }
    Ok(Exit::Clean)
}
