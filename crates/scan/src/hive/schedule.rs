//! From a listed folder to a partition that is ready to be examined, or to a stray.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gluedrift_core::engines::athena;
use gluedrift_core::error::Result;
use gluedrift_core::extent::Extent;
use gluedrift_core::kinds::{empty_partition, invalid_definition, unreadable_file};
use gluedrift_core::object::{Example, Object, Tier, Uri, suffix_of};
use gluedrift_core::placement::StrayFolder;
use gluedrift_core::table::{DefinitionError, Partition, Reach, values_in};
use gluedrift_core::verdict::ReadMode;
use gluedrift_formats::Depth;
use itertools::Itertools;

use super::ScanProgress;
use super::areas::Places;
use super::judging::MAX_SUFFIXES;
use super::listing::Unlisted;
use super::shared::SharedScan;
use super::stock::{ListingEnd, PartitionListing};
use crate::LoadedTable;
use crate::cache::FolderCache;
use crate::listing::{self, Folder, symlink};
use crate::turns::{ALWAYS_READ, weight};

const MAX_WATCHED: usize = 100_000;

impl ScanProgress<'_> {
    pub(super) async fn take(&mut self, mut folder: Folder, places: &Places<'_>) {
        if !folder.extent.is_whole() && self.scan.loaded.definition.keys.is_empty() {
            self.scan.saw_metadata.store(true, Relaxed);
        }
        if let Some(timeline) = self.scan.timeline
            && timeline.keep_latest(&mut folder.objects, folder.extent.is_whole())
            && folder.registered
        {
            // With logs it is neither empty nor known in full, and it must be listed again to see them go.
            self.with_logs.insert(folder.at.key.clone());
            self.watch(&folder.at);
        }
        if folder.registered {
            self.take_registered(folder, places).await
        } else {
            self.take_found(folder).await
        }
    }

    /// Several partitions may share the folder, or lie inside it.
    async fn take_registered(
        &mut self,
        Folder {
            at,
            objects,
            extent,
            hidden,
            ..
        }: Folder,
        places: &Places<'_>,
    ) {
        let SharedScan { store, quota, .. } = &*self.scan.shared;
        let inside = places.within(&at).collect_vec();
        if let [only] = inside[..] {
            if let Some(hidden) = hidden
                && objects.is_empty()
            {
                self.watch(&at);
                return self.ledger.note(
                    empty_partition::only_hidden_data(),
                    Some(only),
                    Some(Example::of(&hidden)),
                );
            }
            return self.schedule(only.clone(), objects, extent).await;
        }
        let has_inner = inside.iter().any(|partition| partition.prefix() != at.key);
        let is_shared =
            !objects.is_empty() && inside.iter().filter(|partition| partition.prefix() == at.key).count() > 1;
        for partition in inside.into_iter().rev() {
            let below = &partition.prefix()[at.key.len()..];
            if below.is_empty() && (has_inner || is_shared) {
                self.ledger.note(
                    invalid_definition::symptom(&DefinitionError::NestedLocations),
                    Some(partition),
                    None,
                );
            }
            if below.is_empty() || extent.is_whole() && athena::hidden_folder(below).is_none() {
                let from = objects.partition_point(|object| *object.key < *partition.prefix());
                let own = objects[from..]
                    .iter()
                    .take_while(|object| object.key.starts_with(partition.prefix()));
                self.schedule(partition.clone(), own.cloned().collect(), extent).await;
            } else if !quota.may_list() && self.scheduled >= ALWAYS_READ {
                self.schedule(partition.clone(), Vec::new(), Extent::Sampled).await;
            } else {
                // The outer folder's listing did not get to it.
                match listing::first_page(store, quota, &at.with_key(partition.prefix())).await {
                    Ok((mut own, extent)) => {
                        if let Some(timeline) = self.scan.timeline {
                            timeline.keep_latest(&mut own, extent.is_whole());
                        }
                        self.schedule(partition.clone(), own, extent).await
                    }
                    Err(error) => {
                        self.miss(error);
                        self.schedule(partition.clone(), Vec::new(), Extent::Sampled).await;
                    }
                }
            }
        }
    }

    /// A folder that is not registered is a projected partition, or else a stray.
    async fn take_found(
        &mut self,
        Folder {
            at, objects, extent, ..
        }: Folder,
    ) {
        let LoadedTable {
            definition: table,
            partitions,
            is_narrowed,
            ..
        } = self.scan.loaded;
        let Some(newest) = objects.iter().max_by_key(|object| object.modified).cloned() else {
            return;
        };
        let depth = objects
            .iter()
            .map(|object| object.key[at.key.len()..].matches('/').count())
            .max()
            .unwrap_or(0);
        let (values, reach) = match self.scan.projected(&at) {
            Some((values, _)) if !self.scan.is_in_scope(&values) => return self.passed_over = Some(values),
            Some((values, Reach::Projected)) => {
                self.coverage.partitions_seen += 1;
                return self.schedule(table.partition(values, at), objects, extent).await;
            }
            Some((values, reach)) => (Some(values), Some(reach)),
            None if *is_narrowed => return,
            None if table.projection.is_some() => (None, None),
            None => (
                values_in(table, &at.key[table.root.key.len()..], depth, partitions),
                None,
            ),
        };
        let address = at.address();
        let old = self.scan.cache;
        if old.removed.contains(&address) || old.knows(&address) {
            self.cache.removed.insert(address);
        }
        self.watch(&at);
        self.ledger.listing_facts.strays.push(StrayFolder {
            folder: at,
            newest,
            // Where a longer listing ends depends on its pages, and the count would change from run to run.
            objects: objects.len().min(self.scan.shared.page()) as u64,
            depth,
            values,
            reach,
        });
    }

    /// A projection that reaches nothing has no partition to be found empty.
    pub(super) async fn check_projection_reaches_data(&mut self, unlisted: &Unlisted) {
        let LoadedTable {
            definition: table,
            is_narrowed,
            ..
        } = self.scan.loaded;
        let SharedScan { store, quota, .. } = &*self.scan.shared;
        let is_all_listed = !is_narrowed && unlisted.is_empty();
        let found_any = self.coverage.partitions_seen > 0 || !self.ledger.listing_facts.strays.is_empty();
        if table.projection.is_some() && is_all_listed && !found_any {
            // Athena never lists the table's own location, so the role need not be allowed to.
            let own = listing::first_page(store, quota, &table.root)
                .await
                .unwrap_or_default()
                .0;
            self.ledger.note(
                empty_partition::nothing_projected(!own.is_empty()),
                None,
                own.first().map(Example::of),
            );
        }
    }

    pub(super) fn watch(&mut self, folder: &Uri) {
        self.cache.watched.insert(folder.key.clone());
        if self.cache.watched.len() > MAX_WATCHED {
            self.cache.watched.pop_first();
        }
    }

    /// A folder with no object may be a mistake in the definition.
    async fn note_empty(&mut self, partition: &Arc<Partition>, folder: &Uri) {
        let as_file = folder.with_key(folder.key.trim_end_matches('/'));
        let store = &self.scan.shared.store;
        if partition.values.is_empty()
            && !as_file.key.is_empty()
            && store.head(&as_file).await.is_ok_and(|file| file.size > 0)
        {
            self.ledger.note(
                invalid_definition::symptom(&DefinitionError::LocationIsFile),
                None,
                None,
            );
        } else {
            self.ledger.listing_facts.empty.push(partition.clone());
        }
    }

    /// Adds what a plain listing does not give: a capped folder's last objects, and a symlink's targets.
    async fn fill_in(
        &mut self,
        partition: &Arc<Partition>,
        folder: &Uri,
        objects: &mut Vec<Object>,
        extent: &mut Extent,
    ) -> Result<()> {
        let SharedScan {
            store,
            quota,
            sample,
            mode,
            ..
        } = &*self.scan.shared;
        let wants_end =
            *mode == ReadMode::Sample && !extent.is_whole() && self.scheduled == 0 && self.scan.timeline.is_none();
        if let Some(last) = objects.last().filter(|_| wants_end).map(|last| last.key.clone()) {
            objects.extend(
                listing::last_page(store, quota, folder, &last)
                    .await?
                    .into_iter()
                    .filter(|object| object.key > last),
            );
        }
        if partition.storage.symlink && !objects.is_empty() {
            let most = if *mode == ReadMode::Sample {
                2 * sample.size() * weight(partition)
            } else {
                usize::MAX
            };
            let targets = symlink::resolve(store, quota, objects, most).await?;
            if !targets.broken.is_empty() {
                self.watch(folder);
            }
            for (manifest, line) in targets.broken {
                let example = Example::at(&manifest);
                self.ledger
                    .note(unreadable_file::broken_symlink(line), Some(partition), Some(example));
            }
            *extent = extent.and(targets.extent);
            *objects = targets.objects;
        }
        Ok(())
    }

    /// How many objects of a partition a sample reads. They are paid for at once, so that the quota runs out in the
    /// order in which partitions are scheduled.
    fn sample_size(&self, partition: &Partition, objects: &[Object], known: &FolderCache) -> usize {
        let shared = &*self.scan.shared;
        if shared.mode != ReadMode::Sample || shared.quota.is_spent() && self.scheduled >= ALWAYS_READ {
            return 0;
        }
        let size = shared.sample.size() * weight(partition);
        let unread = objects
            .iter()
            .filter(|object| object.modified > known.totals.newest && !shared.is_cold(object));
        for object in unread.take(size) {
            shared
                .quota
                .reserve(shared.price(partition, object, Depth::Sample), false);
        }
        size
    }

    pub(super) async fn schedule(&mut self, partition: Arc<Partition>, mut objects: Vec<Object>, mut extent: Extent) {
        let Some(folder) = partition.folder.clone().filter(|_| partition.storage.spec.is_ok()) else {
            return;
        };
        let is_hudi = self.scan.timeline.is_some();
        // Without the whole listing, a remembered Hudi file cannot be told from one that was replaced.
        let known = self.scan.cache.of(&partition).filter(|_| extent.is_whole() || !is_hudi);
        if let Err(error) = self.fill_in(&partition, &folder, &mut objects, &mut extent).await {
            self.miss(error);
            self.watch(&folder);
            // What is remembered stands, findings included.
            if let Some(known) = known {
                self.spawn_unlisted(partition, known).await;
            }
            return;
        }
        let has_other_rows = self.with_logs.contains(&folder.key);
        if objects.is_empty() && extent.is_whole() && !has_other_rows {
            self.note_empty(&partition, &folder).await;
        }
        let suffixes = &mut self.ledger.listing_facts.suffixes;
        if let Some(first) = objects
            .iter()
            .find(|object| object.tier != Tier::Archived)
            .filter(|_| suffixes.len() < MAX_SUFFIXES)
        {
            suffixes.insert(suffix_of(&first.key).into());
        }
        let end = match self.scan.shared.mode {
            _ if extent.is_whole() => ListingEnd::Reached,
            ReadMode::Sample => ListingEnd::Capped,
            _ if is_hudi || partition.storage.symlink => ListingEnd::Capped,
            _ => ListingEnd::Ahead,
        };
        let known = known.unwrap_or_default();
        let sample_size = self.sample_size(&partition, &objects, &known);
        let rank = self.scheduled;
        self.scheduled += usize::from(!objects.is_empty());
        self.spawn_listed(
            partition,
            PartitionListing {
                objects,
                end,
                has_other_rows,
                rank,
                sample_size,
            },
            known,
        )
        .await;
    }
}
