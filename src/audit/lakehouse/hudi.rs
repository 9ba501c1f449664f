//! A Hudi table is audited as a Hive table, on the files that its timeline leaves.

use crate::audit::scope::Found;
use crate::audit::{Audited, Auditor, Obstacle, Outcome, Subject};
use crate::catalog::model::Table;
use crate::config::TableSettings;
use crate::lakehouse::hudi::{self, Timeline};
use crate::report::Status;
use crate::state::SnapshotMemory;
use crate::store::Uri;
use crate::table::TableFormat;
use crate::{lakehouse, rules};

impl Auditor<'_> {
    /// The outer error is the state's, and ends the run.
    pub(super) async fn timeline(&self, table: &Table, root: &Uri) -> anyhow::Result<lakehouse::Result<Timeline>> {
        let fetcher = self.fetcher(table);
        let known = self.recall(table, &fetcher).await?.replacements;
        let timeline = Timeline::load(&fetcher, root, &known).await;
        if let Some(Timeline { replacements, .. }) = timeline.as_ref().ok().filter(|own| own.replacements != known) {
            self.remember(table, &SnapshotMemory { replacements: replacements.clone(), ..Default::default() }).await;
        }
        Ok(timeline)
    }

    /// Only a Hudi table has a timeline. The outer error is the state's.
    pub(in crate::audit) async fn subject_and_timeline(
        &self,
        found: &Found,
    ) -> anyhow::Result<Result<(Subject, Option<Timeline>), Obstacle>> {
        Ok(match self.subject(found).await {
            Ok(subject) if TableFormat::Hudi.is_named_by(&found.table) => {
                match self.timeline(&found.table, &subject.definition.root).await? {
                    Ok(timeline) => Ok((subject, Some(timeline))),
                    Err(trouble) => Err(Obstacle::of_trouble(TableFormat::Hudi, trouble)),
                }
            }
            other => other.map(|subject| (subject, None)),
        })
    }

    pub(in crate::audit) async fn conclude_hudi(
        &self,
        found: &Found,
        subject: &Subject,
        mut audited: Audited,
        settings: &TableSettings,
    ) -> Outcome {
        let findings = &mut audited.verdicts.findings;
        findings.retain(|finding| !finding.column.iter().any(|column| column.starts_with(hudi::OWN_COLUMNS)));
        findings.iter_mut().for_each(rules::lakehouse::as_in_hudi);
        let mut outcome = self.conclude(found, subject, audited, settings).await;
        if let Some(reason) = self.unchecked_extras(found).filter(|_| outcome.report.status == Status::Audited) {
            (outcome.report.status, outcome.report.reason) = (Status::Partial, Some(reason));
        }
        outcome
    }
}
