//! The report for a terminal: worst first, grouped by table.

use std::io::{self, Write};

use bytesize::ByteSize;
use gluedrift_core::text::{Plain, counted, names};
use gluedrift_core::verdict::{Basis, Impact, Severity, Status};
use indicatif::HumanCount;
use itertools::Itertools;

use super::terminal::{BOLD, DIM, GREEN, RED, YELLOW, style_of};
use super::{Finding, Report, TableReport};

/// Harmless findings past this many are counted by kind instead of listed.
const MAX_NOTES: usize = 12;
/// Warnings of one kind on one table past this many are named in one line.
const MAX_ALIKE: usize = 4;

pub(crate) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let (notes, serious): (Vec<_>, Vec<_>) = report.findings.iter().partition(|f| f.severity == Severity::Info);
    let place = |finding: &&Finding| (finding.catalog.clone(), finding.table_name());
    let mut by_table = serious.iter().copied().into_group_map_by(place);
    let several_catalogs = !report.tables.iter().map(|table| &table.catalog).all_equal();
    for (catalog, table) in serious.iter().map(place).unique() {
        let suffix = if several_catalogs {
            format!(" {DIM}({}){DIM:#}", Plain(&catalog))
        } else {
            String::new()
        };
        writeln!(out, "{BOLD}{}{BOLD:#}{suffix}", Plain(&table))?;
        let findings = by_table.remove(&(catalog, table)).unwrap_or_default();
        for (_, alike) in &findings
            .into_iter()
            .chunk_by(|finding| (finding.severity, finding.kind))
        {
            write_alike(out, &alike.collect_vec())?;
        }
    }
    write_notes(out, &notes)?;
    write_unchecked(out, report)?;
    write_summary(out, report)
}

fn write_alike(out: &mut dyn Write, findings: &[&Finding]) -> io::Result<()> {
    let folds = findings[0].severity == Severity::Warning && findings.len() > MAX_ALIKE;
    let (shown, folded) = findings.split_at(if folds { MAX_ALIKE - 1 } else { findings.len() });
    for finding in shown.iter() {
        write_finding(out, finding)?;
    }
    if let Some(first) = folded.first() {
        let style = style_of(first.severity);
        let columns = names(folded.iter().filter_map(|f| f.column.clone()));
        writeln!(
            out,
            "  {style}warning[{}]{style:#}: likewise {}\n",
            first.kind,
            Plain(columns)
        )?;
    }
    Ok(())
}

fn write_finding(out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
    let Finding {
        severity,
        kind,
        evidence,
        ..
    } = finding;
    let style = style_of(*severity);
    writeln!(
        out,
        "  {style}{severity}[{kind}]{style:#}: {BOLD}{}{BOLD:#}",
        Plain(headline(finding))
    )?;
    let mut row = |label: &str, text: String| writeln!(out, "    {DIM}{label:<9}{DIM:#} {}", Plain(text));
    match (&finding.declared, &finding.observed) {
        (Some(declared), Some(observed)) => row("declared", format!("{declared}, observed {observed}"))?,
        (Some(declared), None) => row("declared", declared.clone())?,
        (None, Some(observed)) => row("observed", observed.clone())?,
        (None, None) => {}
    }
    for also in evidence.also.iter() {
        row("also", also.clone())?;
    }
    let sampled = if evidence.basis == Basis::Sampled {
        " (in a sample)"
    } else {
        ""
    };
    match (
        finding.partition_count,
        &evidence.first_partition,
        finding.partitions.first(),
    ) {
        (1, Some(only), _) => row("where", format!("{only}{sampled}"))?,
        (count, Some(first), Some(last)) => {
            row(
                "where",
                format!("{}, from {first} to {last}{sampled}", counted(count, "partition")),
            )?;
        }
        _ if !sampled.is_empty() => row("where", "in a sample of the table's objects".into())?,
        _ => {}
    }
    if let Some(example) = evidence.examples.first() {
        let line = example.line.map(|line| format!(", line {line}")).unwrap_or_default();
        let value = example
            .value
            .as_ref()
            .map(|value| format!(": {value}"))
            .unwrap_or_default();
        row("example", format!("{}{line}{value}", example.object))?;
    }
    let impact = match finding.impact {
        Impact::QueryFails => {
            format!(
                "Athena queries fail{}",
                evidence
                    .athena_error
                    .iter()
                    .map(|code| format!(" with {code}"))
                    .join("")
            )
        }
        Impact::WrongValue => "Athena returns wrong data, without an error".into(),
        Impact::SilentNull => "Athena returns NULL instead, without an error".into(),
        Impact::MissingRows => "Athena leaves rows out, without an error".into(),
        Impact::EtlBreaks => "Athena reads it correctly, but Glue jobs can break".into(),
        Impact::None => String::new(),
    };
    if !impact.is_empty() {
        row("impact", impact)?;
    }
    row("next", finding.remedy.summary.clone())?;
    writeln!(out)
}

fn headline(finding: &Finding) -> String {
    finding.column.as_ref().map_or(finding.message.clone(), |column| {
        format!("{column}: {}", finding.message)
    })
}

fn write_notes(out: &mut dyn Write, notes: &[&Finding]) -> io::Result<()> {
    let style = style_of(Severity::Info);
    for (kind, alike) in notes
        .iter()
        .into_group_map_by(|note| note.kind)
        .into_iter()
        .sorted_by_key(|(kind, _)| *kind)
    {
        if notes.len() > MAX_NOTES && alike.len() > 2 {
            let tables = names(alike.iter().map(|note| note.table_name()).unique());
            let count = counted(alike.len(), "harmless finding");
            writeln!(
                out,
                "{style}info[{kind}]{style:#}: {count} in {}; --format json lists them",
                Plain(tables)
            )?;
            continue;
        }
        for note in alike {
            let column = note.column.iter().map(|c| format!(".{c}")).join("");
            let observed = note.declared.iter().zip(&note.observed);
            let types = observed
                .map(|(declared, observed)| format!(" ({declared} → {observed})"))
                .join("");
            let line = format!("{}{column}: {}{types}", note.table_name(), note.message);
            writeln!(out, "{style}info[{kind}]{style:#}: {}", Plain(line))?;
        }
    }
    if notes.is_empty() { Ok(()) } else { writeln!(out) }
}

fn write_unchecked(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let unchecked = report.tables.iter().filter(|table| table.status != Status::Audited);
    let by_reason = unchecked.into_group_map_by(|table| (table.status, table.reason.clone().unwrap_or_default()));
    for error in &report.run.errors {
        writeln!(out, "{RED}failed{RED:#}: {}", Plain(error))?;
    }
    for ((status, reason), tables) in by_reason.iter().sorted_by_key(|(key, _)| *key) {
        let style = match status {
            Status::Failed => RED,
            Status::Partial => YELLOW,
            _ => DIM,
        };
        let tables = names(tables.iter().copied().map(TableReport::name));
        writeln!(out, "{style}{status}{style:#}: {}: {}", Plain(tables), Plain(reason))?;
    }
    if by_reason.is_empty() && report.run.errors.is_empty() {
        Ok(())
    } else {
        writeln!(out)
    }
}

fn write_summary(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let errors = report.count(Severity::Error);
    let warnings = report.count(Severity::Warning);
    let style = match (errors, warnings) {
        (0, 0) if !report.is_incomplete() => GREEN,
        (0, _) => YELLOW,
        _ => RED,
    };
    let verdict = report.verdict();
    let by_status = report.tables.iter().counts_by(|table| table.status);
    let others = by_status
        .iter()
        .sorted()
        .filter(|(status, _)| **status != Status::Audited);
    let others = others.map(|(status, count)| format!(", {count} {status}")).join("");
    let audited = counted(by_status.get(&Status::Audited).copied().unwrap_or(0), "table");
    let hint = if errors + warnings > 0 {
        " `gluedrift explain KIND` says more."
    } else {
        ""
    };
    writeln!(out, "{style}{verdict}{style:#}. {audited} audited{others}.{hint}")?;
    if let Some(backlog) = report.backlog() {
        writeln!(out, "{backlog}")?;
    }
    let total = |count| report.total(count);
    let objects_cold = total(|own| own.objects_cold);
    let cold = if objects_cold > 0 {
        format!(", {} left cold", HumanCount(objects_cold))
    } else {
        String::new()
    };
    let cost = report.run.estimated_cost_usd;
    writeln!(
        out,
        "{DIM}Read {} of {} and {} of {}{cold}: {} in {:.1} s, {}, {}.{DIM:#}",
        HumanCount(total(|own| own.partitions_read)),
        counted(total(|own| own.partitions_seen), "partition"),
        HumanCount(total(|own| own.objects_read)),
        counted(total(|own| own.objects_seen), "object"),
        ByteSize(report.run.bytes_read),
        report.run.seconds,
        counted(report.run.requests.values().sum::<u64>(), "request"),
        if cost < 0.01 {
            "under $0.01".into()
        } else {
            format!("about ${cost:.2}")
        },
    )
}
