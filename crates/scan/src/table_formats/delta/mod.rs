//! Delta Lake: the log and its checkpoints, replayed by `delta_kernel` to the live files.

mod engine;
mod files;
mod schema;

use std::collections::BTreeMap;

use delta_kernel::scan::StatsOptions;
use delta_kernel::{Error, SnapshotRef};
use gluedrift_cloud::store::Listing;
use gluedrift_core::error::Failure;
use gluedrift_core::object::{Object, Uri};
use gluedrift_core::table::schema::Column;
use gluedrift_core::table::{MetadataFault, NotChecked, TableFormat};

use self::engine::{ROOT, StoreEngine};
use self::files::Collector;
use super::snapshot::path_of;
use super::{Fetcher, File, Result, Snapshot, undecodable};

pub(crate) const LOG: &str = TableFormat::Delta.metadata_folder();

/// Whether an object of the log is a commit, such as `00000000000000000012.json`.
pub(crate) fn is_commit(key: &str) -> bool {
    let version = key.rsplit('/').next().and_then(|name| name.strip_suffix(".json"));
    version.is_some_and(|digits| digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

fn commit_at(root: &Uri, version: u64) -> Uri {
    root.join(&format!("{LOG}{version:020}.json"))
}

/// The ETag tells a table from another that was made in its place.
fn version_of(commit: &Object) -> String {
    format!("{} {}", commit.key.rsplit('/').next().unwrap_or_default(), commit.etag)
}

pub(crate) async fn is_current(fetcher: &Fetcher, snapshot: &Snapshot) -> Result<bool> {
    let log = snapshot.root().join(LOG);
    let number = snapshot.version.split('.').next().unwrap_or_default();
    let listing = Listing {
        start_after: log.join(number).key,
        by_folder: true,
        ..Listing::of(log)
    };
    let objects = fetcher.store.list(&listing).await?.objects;
    Ok(objects
        .iter()
        .rfind(|object| is_commit(&object.key))
        .is_some_and(|last| version_of(last) == snapshot.version))
}

impl StoreEngine {
    /// What an error of the kernel's comes to. Its words are shown only where they name a feature.
    fn not_checked(&self, error: Error) -> NotChecked {
        let mut seen = self.seen.lock().unwrap();
        let log = self.root.join(LOG);
        let first = commit_at(&self.root, 0);
        match (seen.take_failure(), error) {
            (Some(not_checked), _) => not_checked,
            (_, Error::Backtraced { source, .. }) => {
                drop(seen);
                self.not_checked(*source)
            }
            (_, Error::EmptyLog) => NotChecked::Metadata(MetadataFault::NoEntry, log),
            (_, Error::MissingVersion(version)) => {
                let commit = commit_at(&self.root, version);
                let has_earlier = seen.listed.keys().next().is_some_and(|oldest| *oldest < commit.key);
                if has_earlier {
                    NotChecked::Metadata(MetadataFault::Gap, commit)
                } else {
                    NotChecked::Metadata(MetadataFault::Gone, commit)
                }
            }
            (_, Error::Unsupported(what) | Error::MaxCatalogVersion(what)) => {
                NotChecked::Skipped(format!("its Delta protocol is not supported: {what}"))
            }
            _ if !seen
                .listed
                .keys()
                .any(|key| key.contains(".checkpoint.") || *key == first.key) =>
            {
                NotChecked::Metadata(MetadataFault::Gone, first)
            }
            _ => undecodable(&log),
        }
    }

    fn latest(&self) -> Result<SnapshotRef> {
        delta_kernel::Snapshot::builder_for(ROOT.as_str())
            .build(self)
            .map_err(|error| self.not_checked(error))
    }
}

/// The kernel blocks, so it gets a thread.
async fn with_engine<T: Send + 'static>(
    fetcher: &Fetcher,
    root: &Uri,
    work: impl FnOnce(&StoreEngine) -> Result<T> + Send + 'static,
) -> Result<T> {
    let engine = StoreEngine::new(fetcher, &root.clone().folder());
    let outcome = tokio::task::spawn_blocking(move || gluedrift_formats::guarded(|| work(&engine))).await;
    let outcome = outcome.map_err(|error| Failure::Halted.because(error.to_string()))?;
    outcome.unwrap_or_else(|| Err(undecodable(&root.join(LOG))))
}

/// The table's columns, partition columns included, without its files.
pub async fn columns(fetcher: &Fetcher, root: &Uri) -> Result<Vec<Column>> {
    with_engine(fetcher, root, |engine| Ok(schema::columns(&*engine.latest()?, None))).await
}

/// The columns that the table was created with, for as long as its log goes back to then.
async fn first_columns(fetcher: &Fetcher, root: &Uri) -> Result<Option<Vec<Column>>> {
    with_engine(fetcher, root, |engine| {
        match delta_kernel::Snapshot::builder_for(ROOT.as_str())
            .at_version(0)
            .build(engine)
        {
            Ok(first) => Ok(Some(schema::as_original(schema::columns(&first, None)))),
            Err(_) => engine.seen.lock().unwrap().take_failure().map_or(Ok(None), Err),
        }
    })
    .await
}

/// `earlier` are the columns of a version that was read before.
pub(crate) async fn open(fetcher: &Fetcher, root: &Uri, earlier: Option<Vec<Column>>) -> Result<Snapshot> {
    let earlier = match earlier {
        None => first_columns(fetcher, root).await?,
        known => known,
    };
    with_engine(fetcher, root, move |engine| replay(engine, earlier.as_deref())).await
}

fn replay(engine: &StoreEngine, earlier: Option<&[Column]>) -> Result<Snapshot> {
    let latest = engine.latest()?;
    let root = &engine.root;
    let columns = schema::columns(&latest, earlier);
    let keys = schema::keys(&latest, &columns);
    let mut collector = Collector::new(engine, &latest, &columns, &keys);
    // Where checkpoints hold their statistics only as a struct, the kernel must read that to give them as JSON.
    let is_struct_only = latest.table_properties().checkpoint_write_stats_as_json == Some(false);
    let stats = if is_struct_only {
        StatsOptions::all()
    } else {
        StatsOptions::json_only()
    };
    let scan = latest
        .clone()
        .scan_builder()
        .with_stats(stats)
        .without_row_transforms()
        .build();
    for batch in scan
        .and_then(|scan| scan.scan_metadata(engine).map(Box::new))
        .map_err(|error| engine.not_checked(error))?
    {
        let selected = batch.and_then(|batch| batch.scan_files.apply_selection_vector());
        collector.add(selected.map_err(|error| engine.not_checked(error))?)?;
    }
    let manifests = vec![collector.finish()];
    let seen = engine.seen.lock().unwrap();
    let commit = seen.listed.get(&commit_at(root, latest.version()).key);
    let support = seen
        .read
        .iter()
        .map(|(key, size)| File::metadata(path_of(&root.with_key(key), root), *size));
    Ok(Snapshot {
        version: commit.map(version_of).unwrap_or_default(),
        root: root.address(),
        committed: seen
            .listed
            .values()
            .map(|object| object.modified)
            .max()
            .unwrap_or_default(),
        specs: BTreeMap::from([(0, keys)]),
        current_spec: 0,
        support: support.collect(),
        columns,
        manifests,
    })
}
