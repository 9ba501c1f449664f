//! What earlier runs learned of the folders that this run did not list.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gluedrift_core::object::Uri;
use gluedrift_core::table::{Partition, Reach};
use itertools::Itertools;

use super::listing::Unlisted;
use super::{HiveScan, ScanProgress};
use crate::cache::key_of;

/// What a range of unknown length is taken to cost.
const PAGES_A_RANGE: usize = 4;

impl<'a> HiveScan<'a> {
    /// The registered partitions, or else the projected ones in scope whose folders are remembered. Oldest first.
    pub(super) fn known_partitions(&self) -> Cow<'a, [Arc<Partition>]> {
        let table = &self.loaded.definition;
        if table.projection.is_none() {
            return Cow::Borrowed(&self.loaded.partitions);
        }
        let folders = self
            .cache
            .folders
            .iter()
            .filter_map(|((address, _), _)| Uri::location(&address))
            .dedup();
        let partition = |folder: Uri| match self.projected(&folder)? {
            (values, Reach::Projected) if self.is_in_scope(&values) => Some(table.partition(values, folder)),
            _ => None,
        };
        let mut partitions = folders.filter_map(partition).collect_vec();
        let order = self
            .loaded
            .order
            .again(&table.keys, partitions.iter().map(|own| own.values.as_slice()));
        order.sort(&mut partitions, |partition| &partition.values);
        partitions.into()
    }
}

impl ScanProgress<'_> {
    /// Judges those folders by their remembered profiles, and counts the ones that should have been listed.
    pub(super) async fn replay(&mut self, partitions: &[Arc<Partition>], unlisted: &Unlisted) {
        if unlisted.is_empty() {
            return;
        }
        self.join_all().await;
        let is_projected = self.scan.loaded.definition.projection.is_some();
        let is_unlisted = |partition: &&Arc<Partition>| {
            partition.storage.spec.is_ok()
                && partition.folder.as_ref().is_some_and(|at| unlisted.contains(at))
                && key_of(partition).is_some_and(|key| !self.has_read(&key))
        };
        let mut owed = 0;
        for partition in partitions.iter().filter(is_unlisted).collect_vec() {
            owed += u64::from(
                partition
                    .folder
                    .as_ref()
                    .is_some_and(|at| !unlisted.resting.contains(at)),
            );
            if let Some(known) = self.scan.cache.of(partition) {
                self.coverage.partitions_seen += u64::from(is_projected);
                self.spawn_unlisted(partition.clone(), known).await;
            }
        }
        // Nothing tells how many projected partitions a range holds.
        self.coverage.partitions_unlisted += owed.max(if is_projected { unlisted.owed.0.len() as u64 } else { 0 });
        self.scan.shared.quota.want_pages(unlisted.owed.0.len() * PAGES_A_RANGE);
    }

    /// Keeps in the new cache what this run had no way to see again.
    pub(super) fn carry_over(&mut self, unlisted: &Unlisted, has_reached_owed: bool) {
        let old = self.scan.cache;
        let is_narrowed = self.scan.loaded.is_narrowed;
        for address in &old.removed {
            if is_narrowed || Uri::location(address).is_some_and(|at| unlisted.contains(&at)) {
                self.cache.removed.insert(address.clone());
            }
        }
        let is_unseen = |key: &&String| is_narrowed || unlisted.contains(&self.scan.root().with_key(*key));
        self.cache.watched.extend(old.watched.iter().filter(is_unseen).cloned());
        self.cache
            .owed
            .clone_from(if is_narrowed { &old.owed } else { &unlisted.owed.0 });
        self.cache.is_stalled =
            !old.owed.is_empty() && !self.cache.owed.is_empty() && !has_reached_owed && !is_narrowed;
        self.cache.saw_metadata = self.scan.saw_metadata.load(Relaxed) || old.saw_metadata && is_narrowed;
    }

    /// A narrowed run has seen only some of the folders.
    pub(super) fn keep_other_folders(&mut self) {
        for (key, known) in self.scan.cache.folders.iter() {
            if !self.cache.folders.contains_key(&key) {
                self.cache.folders.insert(key, known);
            }
        }
    }
}
