//! A Hudi table is audited as a Hive table, on the files that its timeline leaves.

use gluedrift_core::object::Uri;
use gluedrift_core::rules;
use gluedrift_core::table::TableFormat;

use crate::cache::SnapshotCache;
use crate::scope::ListedTable;
use crate::table_formats::hudi::{self, Timeline};
use crate::table_formats::{self};
use crate::{LoadedTable, ScanRequest, Scanned, Scanner};

impl Scanner<'_> {
    /// The outer error is the state's, and ends the run.
    pub(super) async fn timeline(
        &self,
        loaded: &LoadedTable,
        root: &Uri,
    ) -> anyhow::Result<table_formats::Result<Timeline>> {
        let table = &loaded.definition.raw;
        let fetcher = self.fetcher(&loaded.settings);
        let known = self.recall(table, &fetcher).await?.replacements;
        let timeline = Timeline::load(&fetcher, root, &known).await;
        if let Some(Timeline { replacements, .. }) = timeline.as_ref().ok().filter(|own| own.replacements != known) {
            self.remember(
                table,
                &SnapshotCache {
                    replacements: replacements.clone(),
                    ..Default::default()
                },
            )
            .await;
        }
        Ok(timeline)
    }

    pub(crate) async fn scan_hudi(&self, found: &ListedTable, mut request: ScanRequest) -> anyhow::Result<Scanned> {
        let unchecked = |not_checked| Ok(Scanned::NotChecked(self.unchecked(found, not_checked)));
        let loaded = match self.load_as_hive(found).await {
            Ok(loaded) => loaded,
            Err(not_checked) => return unchecked(not_checked),
        };
        let timeline = match self.timeline(&loaded, &loaded.definition.root).await? {
            Ok(timeline) => timeline,
            Err(not_checked) => return unchecked(super::in_metadata(not_checked)),
        };

        // A pinned file would be read even after it was replaced.
        request.pinned.clear();
        let mut scan = self.scan_with_state(found, &loaded, Some(&timeline), request).await?;
        let findings = &mut scan.verdicts.findings;
        findings.retain(|finding| finding.column().is_none_or(|path| !path.starts_with(hudi::OWN_COLUMNS)));
        for finding in findings {
            rules::table_formats::in_hudi(&mut finding.symptom);
        }
        Ok(Scanned::WithMetadata(
            TableFormat::Hudi,
            self.conclude(found, &loaded, scan).await,
        ))
    }
}
