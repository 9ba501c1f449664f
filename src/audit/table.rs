//! One table's audit: the scan, and then the checks of its view and its loads.

use gluedrift_core::table::{OWNER_MARK, TableFormat};
use gluedrift_core::verdict::Status;
use gluedrift_repair::etl;
use gluedrift_repair::settings::TableSettings;
use gluedrift_repair::view::stale;
use gluedrift_scan::{ListedTable, LoadedTable, ScanRequest, Scanned, Scanner, TableOutcome, TableScan};

pub(crate) async fn audit(
    scanner: &Scanner<'_>,
    found: &ListedTable,
    settings: &TableSettings,
    request: ScanRequest,
) -> anyhow::Result<TableOutcome> {
    if found.table.parameter(OWNER_MARK).is_some() {
        let mut outcome = scanner.outcome(found);
        outcome.findings = stale::of_orphan(&outcome.name);
        return Ok(outcome);
    }
    let mut outcome = match scanner.scan_table(found, request).await? {
        Scanned::NotChecked(outcome) => outcome,
        Scanned::WithMetadata(format, mut outcome) => {
            if let Some(reason) = unchecked_extras(format, found, settings) {
                outcome.fall_to(Status::Partial, reason);
            }
            outcome
        }
        Scanned::Hive(loaded, scan) => conclude_hive(scanner, found, settings, &loaded, *scan).await,
    };
    outcome
        .findings
        .retain(|finding| !found.settings.ignores(finding.kind, finding.column()));
    Ok(outcome)
}

async fn conclude_hive(
    scanner: &Scanner<'_>,
    found: &ListedTable,
    settings: &TableSettings,
    loaded: &LoadedTable,
    mut scan: TableScan,
) -> TableOutcome {
    if let Some(view) = &found.view {
        match stale::check(scanner, settings, loaded, &scan, view).await {
            Ok(findings) => scan.verdicts.findings.extend(findings),
            Err(error) => scan.miss(error.reworded(format!("cannot check its view: {error}"))),
        }
    }
    let loads = etl::check_loads(scanner, found, settings, loaded, &scan).await;
    let mut outcome = scanner.conclude(found, loaded, scan).await;
    loads.add_to(&mut outcome);
    outcome
}

/// What is checked for a Hive table, but cannot be for one of another format.
fn unchecked_extras(format: TableFormat, found: &ListedTable, settings: &TableSettings) -> Option<String> {
    let table = format.a_table();
    if found.view.is_some() {
        return Some(format!(
            "it has become {table}, so its corrective view is not checked. Drop the view"
        ));
    }
    if !settings.loads.is_empty() {
        return Some(format!("loads from {table} are not checked"));
    }
    None
}
