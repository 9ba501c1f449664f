//! A plain table over the folder of an Iceberg, Delta or Hudi table, where Athena reads dead files too.

use std::collections::HashSet;

use gluedrift_cloud::store::Store;
use gluedrift_core::engines::PlainRead;
use gluedrift_core::error::{Failure, Result};
use gluedrift_core::extent::Extent;
use gluedrift_core::kinds::format_mismatch;
use gluedrift_core::object::{Example, Object, Uri};
use gluedrift_core::rules::{self, Ledger};
use gluedrift_core::table::{NotChecked, TableFormat};

use crate::cache::SnapshotCache;
use crate::listing::FolderPages;
use crate::table_formats::{self, discover, hudi, path_of};
use crate::turns::DAY;
use crate::{LoadedTable, Scanner, TableScan};

/// Dead files are looked for on so many pages. One is enough to settle the verdict.
const MAX_PAGES: usize = 10;

/// What the folder holds that the table format no longer counts.
#[derive(Default)]
struct Leftovers {
    dead: Vec<Object>,
    has_deletes: bool,
    /// Another writer has taken the folder over, and it is the metadata that is left over.
    is_taken_over: bool,
}

/// The objects that Athena reads for a plain table, and whether they are all.
async fn read_by_athena(store: &Store, loaded: &LoadedTable) -> Result<(Vec<Object>, bool)> {
    let LoadedTable {
        definition: table,
        partitions,
        ..
    } = loaded;
    let folders: HashSet<&str> = partitions.iter().map(|partition| partition.prefix()).collect();
    let is_reached = |object: &Object| {
        let mut above = object
            .key
            .match_indices('/')
            .map(|(at, _)| &object.key[..=at])
            .chain([""]);
        table.projection.is_some() || above.any(|folder| folders.contains(folder))
    };
    let mut pages = FolderPages::after(&table.root, "");
    let mut objects = Vec::new();
    for _ in 0..MAX_PAGES {
        objects.extend(pages.next(store).await?.into_iter().filter(is_reached));
        if pages.is_done {
            break;
        }
    }
    Ok((objects, pages.is_done))
}

impl Scanner<'_> {
    /// The outer error is the state's.
    async fn leftovers(
        &self,
        loaded: &LoadedTable,
        (format, entry): &(TableFormat, Uri),
        objects: Vec<Object>,
    ) -> anyhow::Result<table_formats::Result<Leftovers>> {
        if *format == TableFormat::Hudi {
            let (all, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|own| hudi::is_base_file(&own.key));
            return Ok(self.timeline(loaded, entry).await?.map(|timeline| {
                let mut live = all.clone();
                let newest = |objects: &[Object]| objects.iter().map(|own| own.modified).max();
                timeline.keep_latest(&mut live, true);
                let is_taken_over = newest(&others) > newest(&all).map(|newest| newest + DAY);
                let live: HashSet<String> = live.into_iter().map(|object| object.key).collect();
                let dead = all.into_iter().filter(|object| !live.contains(&object.key)).collect();
                Leftovers {
                    dead,
                    has_deletes: false,
                    is_taken_over,
                }
            }));
        }
        let table = &loaded.definition.raw;
        let fetcher = self.fetcher(&loaded.settings);
        let known = self.recall(table, &fetcher).await?.snapshot;
        let table_formats::Opened {
            snapshot, is_changed, ..
        } = match table_formats::open(&fetcher, *format, entry, known).await {
            Ok(opened) => opened,
            Err(not_checked) => return Ok(Err(not_checked)),
        };
        let root = snapshot.root();
        let live = snapshot.files().map(|file| &*file.path).collect::<HashSet<_>>();
        let is_unknown = |object: &Object| {
            let path = path_of(&object.uri(), &root);
            !live.contains(&*path) && !TableFormat::is_metadata(&path)
        };
        let (dead, later): (Vec<_>, Vec<_>) = objects
            .into_iter()
            .filter(is_unknown)
            .partition(|object| object.modified <= snapshot.committed + 60);
        let is_elsewhere = !entry.clone().folder().is_under(&root);
        let is_taken_over = is_elsewhere || later.iter().any(|object| object.modified > snapshot.committed + DAY);
        let leftovers = Leftovers {
            dead,
            has_deletes: snapshot.files().any(|file| !file.is_data()),
            is_taken_over,
        };
        if is_changed {
            self.remember(
                table,
                &SnapshotCache {
                    snapshot: Some(snapshot),
                    ..Default::default()
                },
            )
            .await;
        }
        Ok(Ok(leftovers))
    }

    /// Adds the finding, if the folder is such a table's.
    pub(crate) async fn check_plain(&self, loaded: &LoadedTable, scan: &mut TableScan) -> anyhow::Result<()> {
        let table = &loaded.definition;
        let store = self.connection.store(loaded.settings.requester_pays);
        let listed = async {
            let Some(owner) = discover(&store, &table.root).await? else {
                return Ok(None);
            };
            Ok(Some((owner, read_by_athena(&store, loaded).await?)))
        };
        let (owner, (objects, is_whole)) = match listed.await {
            Ok(Some(listed)) => listed,
            Ok(None) => return Ok(()),
            Err(error) => {
                scan.miss(error);
                return Ok(());
            }
        };
        let reads_metadata = objects
            .iter()
            .any(|object| TableFormat::is_metadata(&object.key[table.root.key.len()..]));
        let Leftovers {
            dead,
            has_deletes,
            is_taken_over,
        } = match self.leftovers(loaded, &owner, objects).await? {
            Ok(leftovers) => leftovers,
            Err(NotChecked::Service(error)) if error.failure != Failure::Invalid => {
                scan.miss(error);
                return Ok(());
            }
            // Metadata that no longer opens says nothing of what is in the folder today.
            Err(_) => return Ok(()),
        };
        if is_taken_over {
            return Ok(());
        }
        let Some(spec) = table.storage.spec.as_ref().ok() else {
            return Ok(());
        };
        let read = if reads_metadata {
            PlainRead::MetadataFiles
        } else if dead.is_empty() && !has_deletes {
            PlainRead::OnlyLiveRows
        } else {
            PlainRead::DeadRows
        };
        let (format, entry) = owner;
        let mut symptom = format_mismatch::registered_as_plain(format, spec.format.name(), read);
        if read == PlainRead::DeadRows && !dead.is_empty() {
            symptom.count = Some(dead.len() as u64);
        }
        let example = dead.first().map_or_else(|| Example::at(&entry), Example::of);
        let mut finding =
            Ledger::of_whole_table(&self.connection.name_of(&table.raw), [(symptom, Some(example))]).remove(0);
        if read == PlainRead::OnlyLiveRows {
            finding.extent = Extent::whole_if(is_whole);
        }
        rules::table_formats::add_plain_read(&mut scan.verdicts.findings, finding, read);
        Ok(())
    }
}
