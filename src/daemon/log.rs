//! The daemon's log: one JSON object a line on stdout, with metrics in CloudWatch's embedded format.

use std::collections::BTreeMap;
use std::io::Write;

use gluedrift_cloud::state::Shard;
use gluedrift_core::verdict::Severity;
use gluedrift_repair::plan::TablePlan;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::alerts::{Change, Tracker, Update};
use crate::config::{Dimension, Metrics};
use crate::report::terminal::inert_json;
use crate::report::{Finding, Run, TableReport};

/// Docker splits longer lines, and the pieces are not JSON.
const MAX_LINE: usize = 16_000;
/// Logs Insights finds only 200 fields in an event, and each array item is one.
const MAX_PARTITIONS: usize = 20;

pub(crate) struct Log<'a> {
    pub run_id: &'a str,
}

/// The figures of one run. Each is a billed metric, so there are few.
#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Figures {
    /// 1 for every run that ends, so that an alarm can miss it.
    pub heartbeat: usize,
    pub run_failed: usize,
    pub errors: usize,
    pub warnings: usize,
    pub new_errors: usize,
    pub tables_audited: usize,
    pub tables_not_checked: usize,
    pub objects_unread: u64,
    pub alerts_undelivered: usize,
    pub duration_seconds: f64,
}

/// Shortens every long string and list, but never the metrics' own description.
fn shorten(value: &mut Value, most: usize) {
    match value {
        Value::String(text) if text.len() > most => *text = format!("{}…", &text[..text.floor_char_boundary(most)]),
        Value::Array(items) => {
            items.truncate((most / 100).max(1));
            for item in items.iter_mut() {
                shorten(item, most);
            }
        }
        Value::Object(members) => {
            for (_, member) in members.iter_mut().filter(|(name, _)| *name != "_aws") {
                shorten(member, most);
            }
        }
        _ => {}
    }
}

fn embedded(namespace: &str, dimensions: &[&str], names: impl Iterator<Item = String>) -> Value {
    let metric =
        |name: String| json!({ "Unit": if name.ends_with("Seconds") { "Seconds" } else { "Count" }, "Name": name });
    json!({
        "Timestamp": chrono::Utc::now().timestamp_millis(),
        "CloudWatchMetrics": [{ "Namespace": namespace, "Dimensions": [dimensions], "Metrics": names.map(metric).collect::<Vec<_>>() }],
    })
}

fn members(record: impl Serialize) -> Map<String, Value> {
    if let Ok(Value::Object(members)) = serde_json::to_value(record) {
        members
    } else {
        Map::new()
    }
}

fn ending(status: &str, run: &Run) -> Map<String, Value> {
    members(json!({
        "status": status,
        "problems": run.errors,
        "seconds": run.seconds,
        "requests": run.requests,
        "bytes_read": run.bytes_read,
        "estimated_cost_usd": run.estimated_cost_usd,
    }))
}

impl Log<'_> {
    fn line(&self, event: &str, record: impl Serialize) -> String {
        let mut line = members(json!({ "event": event, "run_id": self.run_id }));
        line.extend(members(record));
        let mut line = Value::Object(line);
        let mut most = 4096;
        loop {
            let text = inert_json(&line.to_string()).into_owned();
            if text.len() < MAX_LINE || most < 16 {
                return text;
            }
            shorten(&mut line, most);
            most /= 2;
        }
    }

    pub(crate) fn event(&self, event: &str, record: impl Serialize) {
        // A closed stdout must not stop a run that still has state to save and alerts to send.
        let _ = std::io::stdout()
            .lock()
            .write_all((self.line(event, record) + "\n").as_bytes());
    }

    pub(crate) fn table(&self, table: &TableReport) {
        self.event(
            "table",
            TableReport {
                timeline: Vec::new(),
                ..table.clone()
            },
        );
    }

    pub(crate) fn finding(&self, change: Change, finding: &Finding) {
        let mut record = members(json!({ "change": change }));
        record.extend(members(Finding {
            partitions: finding.partitions.iter().take(MAX_PARTITIONS).cloned().collect(),
            ..finding.clone()
        }));
        self.event("finding", record);
    }

    pub(crate) fn action(&self, action: &str, plan: &TablePlan) {
        let changes: Vec<&str> = plan.steps.iter().map(|step| step.summary.as_str()).collect();
        let record = json!({
            "action": action, "catalog": plan.catalog, "database": plan.database, "table": plan.table,
            "status": plan.status, "reason": plan.reason, "changes": changes, "notes": plan.notes,
        });
        self.event("action", record);
    }

    /// A shard's last line carries no metrics: only the merge may say that a run happened.
    pub(crate) fn shard_finished(&self, shard: Shard, run: &Run, failed: bool) {
        let mut record = members(json!({ "shard": shard.to_string() }));
        record.extend(ending(if failed { "failed" } else { "ok" }, run));
        self.event("shard_finished", record);
    }

    /// One `metrics` event for each kind, database or table that has open findings, if the config asks.
    pub(crate) fn breakdown(&self, config: &Metrics, tracker: &Tracker, update: &Update) {
        for dimension in &config.by {
            let (name, value_of): (_, fn(&Finding) -> String) = match dimension {
                Dimension::Kind => ("Kind", |finding| finding.kind.to_string()),
                Dimension::Database => ("Database", |finding| finding.database.clone()),
                Dimension::Table => ("Table", Finding::table_name),
            };
            // CloudWatch drops a dimension that is not printable ASCII.
            let key = |finding: &Finding| value_of(finding).escape_default().take(1024).collect::<String>();
            // A last zero, after the last finding is resolved, lets an alarm end.
            let mut counts: BTreeMap<_, _> = update
                .changes
                .iter()
                .map(|(_, finding)| (key(finding), [0; 2]))
                .collect();
            for (at, severity) in [Severity::Error, Severity::Warning].into_iter().enumerate() {
                for finding in tracker.open(severity) {
                    counts.entry(key(finding)).or_default()[at] += 1;
                }
            }
            for (value, [errors, warnings]) in counts {
                let aws = embedded(
                    &config.namespace,
                    &[name],
                    ["Errors", "Warnings"].map(String::from).into_iter(),
                );
                self.event(
                    "metrics",
                    json!({ name: value, "Errors": errors, "Warnings": warnings, "_aws": aws }),
                );
            }
        }
    }

    /// A run that audited nothing leaves out its zeros: no errors would look like good news.
    pub(crate) fn finished(&self, config: &Metrics, run: &Run, figures: &Figures, report: Option<&str>, stopped: bool) {
        let mut figures = members(figures);
        let failed = figures["RunFailed"] == 1;
        let is_blind = figures["TablesAudited"] == 0;
        figures.retain(|name, figure| !is_blind || *figure != 0 || name == "RunFailed");
        let aws = embedded(&config.namespace, &[], figures.keys().cloned());
        let mut record = ending(
            if failed {
                "failed"
            } else if stopped {
                "stopped"
            } else {
                "ok"
            },
            run,
        );
        record.insert("report".into(), report.into());
        record.extend(figures);
        record.insert("_aws".into(), aws);
        self.event("run_finished", record);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_record_still_makes_one_short_line_of_json() {
        let record = json!({ "column": "é\u{1}".repeat(90_000), "partitions": vec!["x".repeat(3000); 500], "kind": "type_drift" });
        let line = Log { run_id: "r" }.line("finding", record);
        assert!(line.len() < 16_000);
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["kind"], "type_drift");
    }
}
