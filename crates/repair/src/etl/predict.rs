//! One table's prediction: scans it as an audit does, and saves no state.

use gluedrift_core::error::Error;
use gluedrift_core::glue::Table;
use gluedrift_core::table::{NotChecked, TableFormat, reason_to_skip};
use gluedrift_core::verdict::{Severity, Status};
use gluedrift_scan::allowance::Allowance;
use gluedrift_scan::{ListedTable, ScanOptions, Scanner, TableOutcome};
use itertools::Itertools;

use super::prediction::{Prediction, Schema};
use super::source::{SourceFrames, load_as_a_job};
use crate::settings::TableSettings;

/// Why no DynamicFrame is made of a table's files.
pub fn why_no_frame(table: &Table) -> Option<String> {
    if let Some(reason) = reason_to_skip(table) {
        return Some(reason);
    }
    let format = TableFormat::of(table)?;
    Some(format!(
        "a job reads {} through Spark, not as a DynamicFrame",
        format.a_table()
    ))
}

pub async fn predict(
    scanner: Scanner<'_>,
    found: &ListedTable,
    settings: &TableSettings,
    allowance: &Allowance,
) -> anyhow::Result<Prediction> {
    let loaded = match why_no_frame(&found.table) {
        Some(reason) => Err(NotChecked::Skipped(reason)),
        None => load_as_a_job(&scanner, found).await,
    };
    let loaded = match loaded {
        Ok(loaded) => loaded,
        Err(not_checked) => return Ok(without_frame(scanner.unchecked(found, not_checked))),
    };
    let cache = scanner.cache(&loaded).await?;
    let sample = &found.settings.sample;
    let scan = scanner
        .scan_loaded(
            &loaded,
            ScanOptions::in_detail(sample.clone(), sample.quota(allowance, allowance.first_grant()), &cache),
        )
        .await;

    let mut frame = None;
    let mut loads = Vec::new();
    let mut shortfalls = Vec::new();
    match SourceFrames::new(&scanner, &loaded, &scan).await {
        Ok(source) if source.rows > 0 => {
            let (checks, gaps) = source.check_loads(&scanner, found, settings).await;
            loads = checks;
            shortfalls.extend(gaps.into_iter().map(|gap| (Status::Partial, gap)));
            if source.is_filtered {
                shortfalls.push((
                    Status::Partial,
                    "its files have columns that Lake Formation may be hiding".into(),
                ));
            }
            frame = Some(Schema::of(&source, settings));
        }
        Ok(_) => shortfalls.push((Status::Skipped, "the partitions in scope hold no readable rows".into())),
        Err(error) if error.is::<Error>() => shortfalls.push((Status::Partial, format!("{error:#}"))),
        Err(error) => shortfalls.push((Status::Skipped, error.to_string())),
    }

    let mut outcome = scanner.conclude(found, &loaded, scan).await;
    for (status, reason) in shortfalls {
        outcome.fall_to(status, reason);
    }
    let serious = outcome
        .findings
        .iter()
        .filter(|finding| finding.symptom.severity > Severity::Info);
    let faults = serious
        .map(|finding| finding.kind)
        .filter(|kind| kind.policy().garbles_rows)
        .unique()
        .collect();
    Ok(Prediction {
        outcome,
        frame,
        loads,
        faults,
    })
}

fn without_frame(mut outcome: TableOutcome) -> Prediction {
    if let Some(finding) = outcome.findings.first() {
        let reason = format!("its definition is invalid: {}", finding.symptom.message());
        outcome.fall_to(Status::Failed, reason);
    }
    Prediction {
        outcome,
        frame: None,
        loads: Vec::new(),
        faults: Vec::new(),
    }
}
