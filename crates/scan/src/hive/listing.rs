//! Which of a table's folders are listed in this run.

use gluedrift_core::object::Uri;
use gluedrift_core::verdict::ReadMode;
use itertools::Itertools;
use tokio::sync::mpsc;

use super::HiveScan;
use super::areas::{Places, folder_length};
use super::ranges::Ranges;
use super::shared::SharedScan;
use crate::listing::{Area, KeyRange, Listed, Walk};
use crate::turns::ALWAYS_READ;

/// A page holds 1,000 keys, some of which may be hidden or belong to the folder before.
const NEARLY_A_PAGE: usize = 900;

/// A larger folder is listed on by its own task, a page at a time.
const WALKED_PAGES: usize = 5;

/// What this run did not list.
#[derive(Default)]
pub(crate) struct Unlisted {
    /// It did not have to.
    pub resting: Ranges,
    /// It should have.
    pub owed: Ranges,
}

impl Unlisted {
    pub(crate) fn is_empty(&self) -> bool {
        self.resting.0.is_empty() && self.owed.0.is_empty()
    }

    pub(crate) fn contains(&self, at: &Uri) -> bool {
        self.resting.contains(at) || self.owed.contains(at)
    }
}

impl HiveScan<'_> {
    pub(super) async fn list(&self, places: &Places<'_>, resting: Ranges, found: mpsc::Sender<Listed>) -> Unlisted {
        let table = &self.loaded.definition;
        let SharedScan {
            listing_store: store,
            quota,
            mode,
            ..
        } = &*self.shared;
        let pages = if table.keys.is_empty() || self.timeline.is_some() {
            10
        } else {
            1
        };
        let folder_cap = match mode {
            ReadMode::Sample => pages * NEARLY_A_PAGE,
            // What is read of these can be told only from all of a folder's names.
            _ if self.timeline.is_some() || table.storage.symlink => usize::MAX,
            _ => WALKED_PAGES * self.shared.page(),
        };
        let pinned = self
            .shared
            .pinned
            .iter()
            .map(|address| Uri::typed(address))
            .collect_vec();
        let walk = Walk {
            store,
            quota,
            folder_cap,
            reads_unmarked: table.projection.is_some(),
            pinned: &pinned,
            keeps_logs: self.timeline.is_some(),
            saw_metadata: &self.saw_metadata,
        };
        let root = self.root();
        let unmarked = |key: &str| match &table.projection {
            Some(projection) => projection
                .folder_length(key)
                .unwrap_or_else(|| folder_length(key, root.key.len(), projection.depth)),
            None => folder_length(key, root.key.len(), table.keys.len()),
        };
        let looks_around = table.projection.is_some() || table.has_stored_partitions() && !self.loaded.is_narrowed;
        let mut areas = places.areas(table);
        if looks_around {
            areas.entry(root.clone()).or_default();
        }
        let mut owed = Vec::new();
        let newest_first = areas
            .into_iter()
            .sorted_by_key(|(_, marks)| marks.iter().map(|mark| mark.urgency).max())
            .rev()
            .collect_vec();
        for (number, (at, marks)) in newest_first.into_iter().enumerate() {
            let is_needed = number < ALWAYS_READ || at == *root || pinned.iter().any(|pin| pin.is_under(&at));
            let unmarked = (looks_around && at == *root).then_some(&unmarked as &(dyn Fn(&str) -> usize + Sync));
            let area = Area {
                root: at.clone(),
                marks,
                unmarked,
                resting: resting.under(&at).cloned().collect(),
            };
            let ranges = if is_needed || quota.may_list() {
                walk.run(area, &found).await
            } else {
                vec![KeyRange::default()]
            };
            owed.extend(ranges.into_iter().map(|range| Ranges::clip(&at, range)));
        }
        Unlisted {
            resting,
            owed: Ranges::new(owed),
        }
    }

    /// The folder that its partitions are looked for in.
    pub(super) fn root(&self) -> &Uri {
        let table = &self.loaded.definition;
        table
            .projection
            .as_ref()
            .map_or(&table.root, |projection| &projection.root)
    }
}
