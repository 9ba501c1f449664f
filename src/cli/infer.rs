//! `gluedrift infer`.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::json;

use super::args::{PlanFormat, PlanOutput, hide};
use super::workshop::{Workshop, show};
use super::{Exit, print};
use crate::audit::Auditor;
use crate::catalog::LocalCatalog;
use crate::catalog::model::{Partition, Table};
use crate::lake::Lake;
use crate::repair::ddl;
use crate::repair::infer::{Inference, Inferred};
use crate::repair::journal::Origin;
use crate::repair::plan::{Change, Delta, Progress, Record, Step, TablePlan};
use crate::report::terminal::{Plain, counted};
use crate::report::{self, Example, Finding, Severity};
use crate::service::{Meter, optional};
use crate::session::{Common, Session};
use crate::store::{LocalStore, Uri};

#[derive(Args)]
#[command(mut_args = hide(&["database", "table", "partitions", "catalog"]))]
#[command(
    after_help = "Prints Athena DDL, or Glue's JSON with --format json. Exit status: 0 the definition reads the \
    files correctly; 1 none does, or a plan that is not yet applied; 2 nothing was inferred, or --create was refused."
)]
pub struct InferArgs {
    /// A folder in S3, or a file or folder on disk
    location: String,
    /// Plan to register the table, with its partitions, under this name
    #[arg(long, value_name = "DATABASE.TABLE")]
    create: Option<String>,
    /// Register it
    #[arg(long, requires = "create")]
    apply: bool,
    /// Whether the first line of a delimited file is a header [default: decided from the data]
    #[arg(long, value_name = "BOOL")]
    header: Option<bool>,
    #[command(flatten)]
    output: PlanOutput,
    #[command(flatten)]
    common: Common,
}

fn report_doubts(inferred: &Inferred) -> Exit {
    inferred.notes.iter().for_each(|note| tracing::warn!("{}", Plain(note)));
    for finding in &inferred.findings {
        let column = finding.column.iter().map(|column| format!("{column}: ")).collect::<String>();
        let place = match finding.evidence.examples.first() {
            Some(Example { object, line: Some(line), .. }) => format!(" ({object}, line {line})"),
            Some(Example { object, .. }) => format!(" ({object})"),
            None => String::new(),
        };
        let Finding { severity, kind, message, .. } = finding;
        tracing::warn!("{}", Plain(format!("{severity}[{kind}]: {column}{message}{place}")));
    }
    if inferred.findings.iter().any(|finding| finding.severity == Severity::Error) { Exit::Drift } else { Exit::Clean }
}

async fn infer(args: &InferArgs, auditor: Auditor<'_>, location: Uri) -> anyhow::Result<Inferred> {
    let last =
        location.key.trim_end_matches('/').rsplit('/').next().unwrap_or_default().split('.').next().unwrap_or_default();
    let own: String =
        last.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' }).collect();
    let name = args.create.as_ref().map(|name| name.to_lowercase());
    let (database, table) = match &name {
        Some(name) => name
            .split_once('.')
            .filter(|(database, table)| !database.is_empty() && !table.is_empty())
            .context("--create takes DATABASE.TABLE")?,
        None => ("", if own.is_empty() { "inferred" } else { own.as_str() }),
    };
    Inference { auditor, id: auditor.lake.database(database).table(table), location, header: args.header }.run().await
}

pub async fn run(args: InferArgs) -> anyhow::Result<Exit> {
    let (session, location) = (Session::new(args.common.clone()).await?, Uri::typed(&args.location));
    if args.create.is_some() {
        ensure!(!location.is_local(), "--create needs a location in S3, where Athena can read it");
        return create(&args, Workshop::open(session, Origin::Infer, args.apply).await?, location).await;
    }
    let meter = Meter::new(session.config.budget(), super::stop_signal());
    let lake = match location.is_local() {
        true => Lake::of(Arc::new(LocalCatalog::default()), Arc::new(LocalStore), None, &meter),
        false => session.lakes(&meter).await?.0.remove(0),
    };
    let auditor = Auditor {
        lake: &lake,
        config: &session.config,
        state: None,
        show_values: false,
        now: chrono::Utc::now().timestamp(),
    };
    let inferred = infer(&args, auditor, location).await?;
    let Inferred { table, partitions, .. } = &inferred;
    let partitions_of =
        partitions.iter().map(|partition| Partition { table_name: table.name.clone(), ..partition.clone() });
    let document = json!({ "Table": table, "Partitions": partitions_of.collect::<Vec<_>>() });
    print(|out| match args.output.format {
        PlanFormat::Text => {
            ddl::create_table(table, partitions).iter().try_for_each(|statement| writeln!(out, "{statement};"))
        }
        PlanFormat::Jsonl => writeln!(out, "{document}"),
        PlanFormat::Json => report::write_json(out, &document),
    })?;
    Ok(report_doubts(&inferred))
}

async fn create(args: &InferArgs, workshop: Workshop, location: Uri) -> anyhow::Result<Exit> {
    let lake = &workshop.lakes[0];
    let auditor = workshop.repairer(lake).auditor;
    let inferred = infer(args, auditor, location.clone()).await?;
    let (table, is_misread) = (&inferred.table, report_doubts(&inferred) != Exit::Clean);
    let id = lake.database(&table.database_name).table(&table.name);
    let database = optional(lake.catalog.database(&id.database).await)?
        .with_context(|| format!("there is no database {}", id.database.name))?;
    let existing = optional(lake.catalog.table(&id).await)?;
    let mut plan = TablePlan::new(&lake.label(database.catalog_id.as_deref()), &table.database_name, &table.name);
    if existing.is_none() {
        let details = table
            .columns()
            .iter()
            .chain(&table.partition_keys)
            .map(|column| format!("{} {}", column.name, column.r#type.as_deref().unwrap_or_default()));
        plan.steps.push(Step {
            details: details.collect(),
            ..Step::new(format!("create the table {id}"), Change::table(&id, Delta::create(table.clone())))
        });
    }
    let keys: Vec<Vec<String>> =
        inferred.partitions.iter().filter(|_| existing.is_some()).map(|partition| partition.values.clone()).collect();
    let present: HashSet<Vec<String>> =
        lake.catalog.partitions_at(&id, &keys).await?.into_iter().map(|partition| partition.values).collect();
    let deltas: Vec<_> = inferred
        .partitions
        .iter()
        .filter(|partition| !present.contains(&partition.values))
        .cloned()
        .map(Delta::create)
        .collect();
    if !deltas.is_empty() {
        plan.steps.push(Step::new(
            format!("register {}", counted(deltas.len(), "partition")),
            Change::Partitions { id: id.clone(), deltas },
        ));
    }
    let refusal = [
        (database.target_database.is_some(), "its database is a resource link, and a write would go through it"),
        (
            existing.is_some_and(|existing| !Table::same(Some(&existing), Some(table))),
            "a table of that name exists. `gluedrift sync` updates tables",
        ),
        (
            table.location() != Some(&location.folder().address()),
            "the location is a file, and a table's must be a folder",
        ),
        (is_misread, "no definition reads every file correctly; the errors above say why"),
    ];
    let plan = match refusal.into_iter().find(|(applies, _)| *applies) {
        Some((_, reason)) => plan.stopped(Progress::Refused, reason),
        None => plan.ready(),
    };
    let plan = workshop.apply_exactly(vec![plan]).await?;
    show(&plan, args.output)
}
