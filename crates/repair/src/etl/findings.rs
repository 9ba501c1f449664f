//! `target_mismatch`: the configured loads, checked on what an audit has just read.

use gluedrift_core::extent::Extent;
use gluedrift_core::kinds::target_mismatch::TargetMismatch;
use gluedrift_core::kinds::{Described, Kind, Symptom};
use gluedrift_core::rules::{Finding, Spread};
use gluedrift_core::verdict::{Impact, Status};
use gluedrift_scan::allowance::Allowance;
use gluedrift_scan::{ListedTable, LoadedTable, ScanOptions, Scanner, TableOutcome, TableScan};

use super::load::LoadError;
use super::prediction::LoadCheck;
use super::source::{SourceFrames, load_as_a_job};
use crate::settings::TableSettings;

#[derive(Default)]
pub struct CheckedLoads {
    checks: Vec<LoadCheck>,
    /// Why a load was not checked.
    gaps: Vec<String>,
    extent: Extent,
}

pub async fn check_loads(
    scanner: &Scanner<'_>,
    found: &ListedTable,
    settings: &TableSettings,
    loaded: &LoadedTable,
    scan: &TableScan,
) -> CheckedLoads {
    if settings.loads.is_empty() {
        return CheckedLoads::default();
    }
    if loaded.definition.projection.is_none() {
        return check(scanner, found, settings, loaded, scan).await;
    }
    let stored = match load_as_a_job(scanner, found).await {
        Ok(stored) => stored,
        Err(not_checked) => return CheckedLoads::gap(scanner.unchecked(found, not_checked).reason.unwrap_or_default()),
    };
    // What the audit has just read serves again, wherever a stored partition lies at a projected one's folder.
    let sample = &found.settings.sample;
    let allowance = Allowance::for_samples(sample.usd, 1);
    let quota = sample.quota(&allowance, allowance.first_grant());
    let scan = scanner
        .scan_loaded(&stored, ScanOptions::in_detail(sample.clone(), quota, &scan.cache))
        .await;
    match &scan.unread {
        Some(unread) => CheckedLoads::gap(scanner.connection.explain(&unread.error)),
        None => check(scanner, found, settings, &stored, &scan).await,
    }
}

async fn check(
    scanner: &Scanner<'_>,
    found: &ListedTable,
    settings: &TableSettings,
    loaded: &LoadedTable,
    scan: &TableScan,
) -> CheckedLoads {
    match SourceFrames::new(scanner, loaded, scan).await {
        Ok(source) => {
            let (checks, gaps) = source.check_loads(scanner, found, settings).await;
            CheckedLoads {
                checks,
                gaps,
                extent: source.extent(),
            }
        }
        Err(error) => CheckedLoads::gap(error),
    }
}

impl CheckedLoads {
    fn gap(why: impl std::fmt::Display) -> Self {
        Self {
            gaps: vec![format!("its loads are not checked: {why}")],
            ..Self::default()
        }
    }

    pub fn add_to(self, outcome: &mut TableOutcome) {
        if !self.gaps.is_empty() {
            outcome.fall_to(Status::Partial, self.gaps.join("; "));
        }
        let mut errors = Vec::new();
        for check in &self.checks {
            errors.extend(check.problems.iter().map(|error| (check.target.as_str(), error)));
        }
        errors.sort_by_key(|(_, error)| (&error.column, error.cause));
        // A finding's id has no room for the target, so a column has one finding across its loads.
        for on_column in errors.chunk_by(|(_, a), (_, b)| a.column == b.column) {
            let mut symptoms = on_column.iter().map(|(target, error)| symptom(target, error));
            let first = symptoms.next().expect("no chunk is empty");
            outcome.findings.push(Finding {
                also: symptoms.collect(),
                spread: spread(on_column),
                extent: self.extent,
                ..Finding::new(&outcome.name, Kind::TargetMismatch, first)
            });
        }
    }
}

fn symptom(target: &str, error: &LoadError) -> Symptom {
    let cause = TargetMismatch {
        target: target.into(),
        only_alone: error.only_alone,
        error: error.error,
        description: error.message.clone(),
        advice: error.remedy(),
    };
    Symptom {
        declared: error.target_type.clone().map(Described::Name),
        observed: error.frame_type.clone().map(Described::Name),
        count: error
            .count
            .filter(|count| count.least == count.most)
            .map(|count| count.most),
        ..Symptom::new(cause, Impact::EtlBreaks).on(&error.column)
    }
}

/// That of the error which affects the most partitions.
fn spread(errors: &[(&str, &LoadError)]) -> Spread {
    let Some((_, widest)) = errors.iter().max_by_key(|(_, error)| error.partition_count) else {
        return Spread::default();
    };
    Spread {
        partitions: widest.partitions.clone(),
        count: widest.partition_count,
        oldest: widest.first_partition.clone(),
        unbroken_since: widest.unbroken_since.clone(),
        reaches_newest: widest.partition_count == 0 || errors.iter().any(|(_, error)| error.in_newest_partition),
    }
}
