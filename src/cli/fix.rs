//! `gluedrift fix`.

use clap::Args;

use super::args::Output;
use super::workshop::{EXITS, Workshop, exit_of, show};
use super::{Exit, print};
use crate::config::{Glob, Resolution, TableOverride};
use crate::repair::journal::Origin;
use crate::repair::plan::Progress;
use crate::repair::{Job, render};
use crate::report::terminal::Plain;
use crate::report::words;
use crate::session::{Common, Session};

words!(Emit { Sql });

#[derive(Args)]
#[command(after_help = EXITS)]
pub struct FixArgs {
    /// Write the views. Without it, only the plan is printed
    #[arg(long)]
    apply: bool,
    /// Also remove the views and helpers that are no longer needed
    #[arg(long)]
    prune: bool,
    /// Print Athena DDL instead of the plan, to apply yourself
    #[arg(long, conflicts_with = "apply")]
    emit: Option<Emit>,
    /// cast:TYPE, project:TYPE, make_cols, make_struct or match_catalog, for one column. Repeatable
    #[arg(long, value_name = "COLUMN=ACTION", value_parser = resolution)]
    resolve: Vec<(String, Resolution)>,
    /// Let this column's action lose values. Repeatable
    #[arg(long, value_name = "COLUMN")]
    accept_loss: Vec<String>,
    /// Put the views here [default: beside their tables]
    #[arg(long, value_name = "DATABASE", env = "GLUEDRIFT_VIEW_DATABASE")]
    view_database: Option<String>,
    /// Try each new view in this Athena workgroup, and roll it back if it fails
    #[arg(long, env = "GLUEDRIFT_WORKGROUP")]
    workgroup: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    common: Common,
}

fn resolution(text: &str) -> Result<(String, Resolution), String> {
    let (column, action) = text.split_once('=').ok_or("expected COLUMN=ACTION, such as amount=cast:double")?;
    Ok((column.trim().to_lowercase(), action.parse()?))
}

pub async fn run(args: FixArgs) -> anyhow::Result<Exit> {
    let mut session = Session::new(args.common).await?;
    let config = &mut session.config;
    config.fix.view_database = args.view_database.or(config.fix.view_database.take()).map(|name| name.to_lowercase());
    config.fix.workgroup = args.workgroup.or(config.fix.workgroup.take());
    let named: Vec<String> = args.resolve.iter().map(|(column, _)| column.clone()).collect();
    let everywhere = TableOverride::of(Glob::from("*".to_owned()));
    config.tables.push(TableOverride {
        resolve: args.resolve.into_iter().collect(),
        accept_loss: args.accept_loss,
        ..everywhere
    });
    let mut plan = Workshop::open(session, Origin::Fix, args.apply, args.output.format)
        .await?
        .run(Job::Fix { prune: args.prune })
        .await;
    let is_used = |column: &&String| {
        plan.tables.iter().any(|table| {
            table.reason.is_some()
                || table.view.iter().flat_map(|view| &view.columns).any(|change| change.column == **column)
        })
    };
    let unused: Vec<String> = named
        .iter()
        .filter(|column| !is_used(column))
        .map(|column| format!("--resolve names {column}, which no table in scope has"))
        .collect();
    plan.run.errors.extend(unused);
    if args.emit.is_none() {
        return show(&plan, args.output);
    }
    for table in plan.tables.iter().filter(|table| table.status != Progress::Skipped) {
        table
            .reason
            .iter()
            .chain(&table.notes)
            .for_each(|text| tracing::warn!("{}", Plain(format!("{}.{}: {text}", table.database, table.table))));
    }
    plan.run.errors.iter().for_each(|error| tracing::error!("{}", Plain(error)));
    print(|out| render::write_ddl(out, &plan)).map(|()| exit_of(&plan))
}
