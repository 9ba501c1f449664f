//! A plan for people to review, or as DDL.

use std::io::{self, Write};

use itertools::Itertools;

use super::plan::{Grade, Plan, Progress, Step, TablePlan};
use crate::report;
use crate::report::terminal::{BOLD, DIM, GREEN, Plain, RED, YELLOW, counted};

/// A longer query is mostly a list of partitions. `--emit sql` prints all of it.
const MAX_SQL_LINES: usize = 120;
const MAX_LINE: usize = 400;

pub fn write_lines(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    plan.tables.iter().try_for_each(|table| report::write_line(out, "table", table))?;
    report::write_line(out, "run", &plan.run)
}

pub fn write_ddl(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    let views = plan.tables.iter().filter(|table| table.reason.is_none()).filter_map(|table| table.view.as_ref());
    views.flat_map(|view| &view.ddl).unique().try_for_each(|statement| writeln!(out, "{statement};\n"))
}

fn write_step(out: &mut dyn Write, step: &Step) -> io::Result<()> {
    let sign = step.change.sign();
    let style = match sign {
        '+' => GREEN,
        '-' => RED,
        _ => YELLOW,
    };
    let grade =
        if step.grade == Grade::Safe { "safe".into() } else { format!("opt-in: {}", step.edits.iter().join(", ")) };
    let why = match (step.edits.is_empty(), step.kinds.is_empty()) {
        (true, true) => String::new(),
        (_, true) => format!("  [{grade}]"),
        _ => format!("  [{grade}; for {}]", step.kinds.iter().format(", ")),
    };
    writeln!(out, "  {style}{sign}{style:#} {}{DIM}{why}{DIM:#}", Plain(&step.summary))?;
    step.details.iter().try_for_each(|detail| writeln!(out, "      {}", Plain(detail)))
}

fn write_table(out: &mut dyn Write, table: &TablePlan) -> io::Result<()> {
    writeln!(out, "{BOLD}{}.{}{BOLD:#}", Plain(&table.database), Plain(&table.table))?;
    table.steps.iter().try_for_each(|step| write_step(out, step))?;
    match &table.view {
        Some(view) if table.status == Progress::Unchanged => writeln!(out, "  {} is up to date", Plain(&view.id))?,
        Some(view) => {
            for change in &view.columns {
                let lost = if change.lost > 0 {
                    format!("; {RED}{} lost{RED:#}", counted(change.lost, "value"))
                } else {
                    String::new()
                };
                let types = format!("{}: {} → {} ({})", change.column, change.declared, change.in_view, change.action);
                writeln!(out, "    {}; NULLs {} → {}{lost}", Plain(types), change.nulls_before, change.nulls_after)?;
            }
            writeln!(out)?;
            for line in view.sql.lines().take(MAX_SQL_LINES) {
                let cut = if line.chars().count() > MAX_LINE { " …" } else { "" };
                writeln!(out, "    {DIM}|{DIM:#} {}{cut}", Plain(line.chars().take(MAX_LINE).collect::<String>()))?;
            }
            if view.sql.lines().count() > MAX_SQL_LINES {
                writeln!(out, "    {DIM}| … --emit sql prints all of it{DIM:#}")?;
            }
        }
        None => {}
    }
    table.offers.iter().try_for_each(|offer| {
        writeln!(out, "  {DIM}? with --allow {}:{DIM:#} {}", offer.allow, Plain(&offer.summary))
    })?;
    table.notes.iter().try_for_each(|note| writeln!(out, "  {DIM}note:{DIM:#} {}", Plain(note)))?;
    table.reason.iter().try_for_each(|reason| writeln!(out, "  {RED}{}{RED:#}: {}", table.status, Plain(reason)))?;
    writeln!(out)
}

pub fn write_text(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    let (skipped, others): (Vec<&TablePlan>, Vec<&TablePlan>) =
        plan.tables.iter().partition(|table| table.status == Progress::Skipped);
    others.iter().filter(|table| table.has_something_to_say()).try_for_each(|table| write_table(out, table))?;
    for (reason, tables) in skipped
        .iter()
        .into_group_map_by(|table| table.reason.clone().unwrap_or_default())
        .into_iter()
        .sorted_by_key(|(reason, _)| reason.clone())
    {
        let names =
            crate::report::terminal::names(tables.iter().map(|table| format!("{}.{}", table.database, table.table)));
        writeln!(out, "{DIM}skipped{DIM:#}: {}: {}", Plain(names), Plain(reason))?;
    }
    plan.run.errors.iter().try_for_each(|error| writeln!(out, "{RED}failed{RED:#}: {}", Plain(error)))?;
    let with = |status| others.iter().filter(move |table| table.status == status);
    let changes = |status| counted(with(status).map(|table| table.steps.len()).sum::<usize>(), "change");
    let stopped = [Progress::Refused, Progress::Incomplete].into_iter().filter(|status| with(*status).count() > 0);
    let stopped = stopped.map(|status| format!(" {} {status}.", counted(with(status).count(), "table"))).join("");
    let (planned, applied) = (with(Progress::Planned).count(), with(Progress::Applied).count());
    if applied > 0 {
        let undo = if plan.command == "undo" {
            String::new()
        } else {
            format!(" To reverse them: gluedrift undo {}", plan.run.id)
        };
        writeln!(
            out,
            "{GREEN}Applied{GREEN:#} {} for {}.{stopped}{undo}",
            changes(Progress::Applied),
            counted(applied, "table")
        )
    } else if planned > 0 {
        writeln!(
            out,
            "{YELLOW}Plan{YELLOW:#}: {} for {}.{stopped} Nothing was written; pass --apply.",
            changes(Progress::Planned),
            counted(planned, "table")
        )
    } else if !stopped.is_empty() && with(Progress::Unchanged).count() == 0 {
        writeln!(out, "{}", stopped.trim_start())
    } else if plan.command == "undo" {
        writeln!(out, "Nothing to undo.{stopped}")
    } else if others.iter().any(|table| !table.offers.is_empty()) {
        writeln!(out, "Nothing to change without --allow.{stopped}")
    } else {
        writeln!(out, "Nothing to change in {}.{stopped}", counted(with(Progress::Unchanged).count(), "table"))
    }
}
