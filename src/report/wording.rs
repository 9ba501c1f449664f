//! Turns what a scan found into the report's own types. A finding gets its words here, and not before.

use chrono::DateTime;
use gluedrift_core::kinds::Symptom;
use gluedrift_core::object;
use gluedrift_core::rules::{self, TableName};
use gluedrift_scan::TableOutcome;
use itertools::Itertools;

use super::model::{Coverage, Evidence, Example, Finding, Remedy, TableReport};

const MAX_OTHER_CAUSES: usize = 5;

impl TableReport {
    pub fn of(outcome: &TableOutcome) -> Self {
        let TableName {
            catalog,
            database,
            table,
        } = outcome.name.clone();
        Self {
            catalog,
            database,
            table,
            status: outcome.status,
            reason: outcome.reason.clone(),
            coverage: outcome.coverage.into(),
            timeline: outcome.timeline.clone(),
        }
    }
}

impl From<gluedrift_scan::Coverage> for Coverage {
    fn from(own: gluedrift_scan::Coverage) -> Self {
        Self {
            partitions_seen: own.partitions_seen,
            partitions_read: own.partitions_read,
            objects_seen: own.objects_seen,
            objects_read: own.objects_read,
            partitions_unlisted: own.partitions_unlisted,
            objects_partly_read: own.objects_partly_read,
            objects_unread: own.objects_unread,
            objects_cold: own.objects_cold,
            bytes_seen: own.bytes_seen,
            bytes_read: own.bytes_read,
        }
    }
}

impl From<object::Example> for Example {
    fn from(example: object::Example) -> Self {
        Self {
            object: example.object.to_string(),
            line: example.line,
            value: example.value,
            modified: example
                .modified
                .and_then(|seconds| DateTime::from_timestamp(seconds, 0)),
        }
    }
}

impl Finding {
    pub fn of(table: &TableName, finding: rules::Finding) -> Self {
        let rules::Finding {
            id,
            kind,
            symptom,
            also,
            spread,
            extent,
            examples,
            query,
        } = finding;
        let TableName {
            catalog,
            database,
            table,
        } = table.clone();
        let message = symptom.message();
        let remedy = symptom.remedy();
        let also = also.iter().map(Symptom::message).filter(|other| *other != message);
        let evidence = Evidence {
            basis: extent.basis(),
            examples: examples.into_iter().map(Example::from).collect(),
            count: symptom.count,
            first_partition: spread.oldest,
            in_newest_partition: spread.reaches_newest,
            unbroken_since: spread.unbroken_since,
            athena_error: symptom.athena_error.map(String::from),
            query,
            renamed_to: symptom.renamed_to().map(String::from),
            also: also.unique().take(MAX_OTHER_CAUSES).collect(),
        };
        Self {
            id,
            kind,
            severity: symptom.severity,
            impact: symptom.impact,
            catalog,
            database,
            table,
            column: symptom.column.map(|path| path.to_string()),
            partitions: spread.partitions,
            partition_count: spread.count,
            declared: symptom.declared.map(|declared| declared.to_string()),
            observed: symptom.observed.map(|observed| observed.to_string()),
            message,
            evidence,
            remedy: Remedy {
                action: remedy.action,
                summary: remedy.summary,
            },
        }
    }
}
