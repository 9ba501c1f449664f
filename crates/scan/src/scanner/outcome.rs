//! What a table's scan comes to: its status, the reason for it, and the findings that stand.

use gluedrift_core::error::Failure;
use gluedrift_core::kinds::invalid_definition;
use gluedrift_core::object::Example;
use gluedrift_core::rules::{Finding, Ledger, TableName, table_formats};
use gluedrift_core::table::{NotChecked, TableFormat};
use gluedrift_core::verdict::Status;

use crate::{Coverage, ListedTable, LoadedTable, Sample, Scanner, TableScan};

pub(super) const COLD: &str = "its objects are old, in a class that charges for retrieval (pass --read-cold)";

pub struct TableOutcome {
    pub name: TableName,
    pub status: Status,
    pub reason: Option<String>,
    pub coverage: Coverage,
    pub findings: Vec<Finding>,
    /// For a table with warnings or errors: some of its partitions, oldest first.
    pub timeline: Vec<String>,
    /// A budget or a stop left it unfinished.
    pub is_left_out: bool,
}

impl TableOutcome {
    /// The first reason stands.
    pub fn fall_to(&mut self, status: Status, reason: impl Into<String>) {
        if self.status == Status::Audited {
            self.set_status(status, reason);
        }
    }

    pub(super) fn set_status(&mut self, status: Status, reason: impl Into<String>) {
        self.status = status;
        self.reason = Some(reason.into());
    }
}

impl Scanner<'_> {
    /// The outcome of a table that was audited, and in which nothing was found yet.
    pub fn outcome(&self, found: &ListedTable) -> TableOutcome {
        TableOutcome {
            name: self.connection.name_of(&found.table),
            status: Status::Audited,
            reason: None,
            coverage: Coverage::default(),
            findings: Vec::new(),
            timeline: Vec::new(),
            is_left_out: false,
        }
    }

    /// A table that no engine can read either has been audited: that is its finding.
    pub fn unchecked(&self, found: &ListedTable, not_checked: NotChecked) -> TableOutcome {
        let mut outcome = self.outcome(found);
        match not_checked {
            NotChecked::Skipped(reason) => outcome.set_status(Status::Skipped, reason),
            NotChecked::Partial(reason) => outcome.set_status(Status::Partial, reason),
            NotChecked::Failed(reason) => outcome.set_status(Status::Failed, reason),
            NotChecked::Invalid(errors) => {
                let symptoms = errors.iter().map(|error| (invalid_definition::symptom(error), None));
                outcome.findings = Ledger::of_whole_table(&outcome.name, symptoms);
            }
            NotChecked::Metadata(fault, at) => {
                let format = TableFormat::of(&found.table).expect("only such a table has metadata");
                let symptom = table_formats::of_metadata(format, fault);
                outcome.findings = Ledger::of_whole_table(&outcome.name, [(symptom, Some(Example::at(&at)))]);
            }
            NotChecked::Service(error) => match error.failure {
                Failure::NotFound if !found.is_link => {
                    outcome.set_status(Status::Skipped, "it was deleted during the run")
                }
                Failure::NotFound | Failure::AlreadyExists => outcome.set_status(Status::Skipped, error.message),
                Failure::Halted => {
                    outcome.set_status(Status::Partial, error.message);
                    outcome.is_left_out = true;
                }
                _ => outcome.set_status(Status::Failed, self.connection.explain(&error)),
            },
        }
        outcome
    }

    pub async fn conclude(&self, found: &ListedTable, loaded: &LoadedTable, mut scan: TableScan) -> TableOutcome {
        if let Some(not_checked) = scan.not_checked.take() {
            return TableOutcome {
                coverage: scan.coverage,
                ..self.unchecked(found, not_checked)
            };
        }
        let mut outcome = self.outcome(found);
        if let Some((status, reason)) = self.shortfall(&scan, &found.settings.sample) {
            outcome.set_status(status, reason);
        }
        outcome.coverage = scan.coverage;
        outcome.findings = scan.verdicts.findings;
        outcome.timeline = scan.verdicts.timeline;
        outcome.is_left_out = scan.unread.is_some_and(|unread| unread.is_halted());
        let spec = loaded.definition.storage.spec.as_ref().ok();
        self.mind_lake_formation(found, spec, &mut outcome).await;
        outcome
    }

    /// Why a scan does not count as a whole audit, if it does not.
    fn shortfall(&self, scan: &TableScan, sample: &Sample) -> Option<(Status, String)> {
        let coverage = &scan.coverage;
        if let Some(unread) = &scan.unread {
            let mut reason = self.connection.explain(&unread.error);
            if unread.count > 1 {
                reason += &format!(" (and {} more)", unread.count - 1);
            }
            let got_nowhere = coverage.objects_read + scan.undecoded.unsupported == 0 && !unread.is_halted();
            let status = if got_nowhere { Status::Failed } else { Status::Partial };
            return Some((status, reason));
        }
        if scan.has_logs {
            return Some((
                Status::Partial,
                "it has merge-on-read log files, whose rows are not checked".into(),
            ));
        }
        if coverage.objects_read == 0 && coverage.objects_unread > 0 {
            return Some((
                Status::Partial,
                "the allowance ran out before any of its objects was read".into(),
            ));
        }
        if coverage.objects_cold > 0 && coverage.objects_read == 0 {
            return Some((Status::Skipped, format!("all of {COLD}")));
        }
        if coverage.objects_cold > 0 && sample.full {
            return Some((Status::Partial, format!("some of {COLD}")));
        }
        None
    }
}
