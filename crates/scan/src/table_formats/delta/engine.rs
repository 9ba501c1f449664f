//! The I/O that `delta_kernel` asks for, through our store. It blocks, reads only the table's folder, and never writes.
//!
//! The kernel's default engine would fetch some addresses by itself, past our budgets and retries.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use arrow::json::ReaderBuilder;
use bytes::Bytes;
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::engine::arrow_expression::ArrowEvaluationHandler;
use delta_kernel::engine::{arrow_utils, reader_options};
use delta_kernel::schema::{SchemaRef, StructType};
use delta_kernel::{
    DeltaResult, DeltaResultIterator, DeltaResultIteratorStatic, Engine, EngineData, Error, EvaluationHandler,
    FileDataReadResultIterator, FileMeta, FileSlice, FilteredEngineData, JsonHandler, ParquetFooter, ParquetHandler,
    PredicateRef, StorageHandler,
};
use futures::{StreamExt, TryStreamExt, stream};
use gluedrift_cloud::store::Listing;
use gluedrift_core::object::{Object, Uri};
use gluedrift_core::profile::Fault;
use gluedrift_core::table::{MetadataFault, NotChecked, unescape};
use gluedrift_formats::{Interruption, Source};
use itertools::Itertools;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use tokio::runtime::Handle;
use url::Url;

use crate::table_formats::fetch::unreadable;
use crate::table_formats::{Fetcher, Result, locate};

/// The kernel sees every table at this address, so that no bucket or key need survive being a URL.
pub(crate) static ROOT: LazyLock<Url> = LazyLock::new(|| Url::parse("delta://table/root/").expect("a valid address"));

/// Files are fetched together up to so many, and so many bytes.
const PARALLEL: usize = 32;
const PARALLEL_BYTES: u64 = 8 << 20;
/// A larger file is streamed, which takes a round trip for each column of a checkpoint.
const MAX_WHOLE: u64 = 16 << 20;
/// The kernel reads a file for the schema and again for the files. So many bytes are kept in between.
const MAX_KEPT: usize = 16 << 20;

/// What the kernel's reads came to.
#[derive(Default)]
pub(crate) struct SeenFiles {
    not_checked: Option<NotChecked>,
    pub listed: BTreeMap<String, Object>,
    /// By key, the size of each file that was read.
    pub read: BTreeMap<String, u64>,
    streamed: Vec<(Uri, Source)>,
    kept: BTreeMap<String, Bytes>,
    kept_bytes: usize,
}

impl SeenFiles {
    /// The failure that the kernel's own error only echoes, if there was one.
    pub(crate) fn take_failure(&mut self) -> Option<NotChecked> {
        let of_stream = |(at, source): &(Uri, Source)| match source.interruption()? {
            Interruption::Failed(error) => Some(unreadable(at, error)),
            Interruption::NeedsMore | Interruption::NeedsMemory(_) => None,
        };
        self.not_checked
            .take()
            .or_else(|| self.streamed.iter().find_map(of_stream))
    }
}

#[derive(Clone)]
pub(crate) struct StoreEngine {
    fetcher: Fetcher,
    pub root: Uri,
    runtime: Handle,
    pub seen: Arc<Mutex<SeenFiles>>,
}

fn damaged(fault: Fault) -> Error {
    Error::generic(format!("{fault:?}"))
}

fn footer_of(source: &Source) -> DeltaResult<ArrowReaderMetadata> {
    let (metadata, _) = gluedrift_formats::parquet::footer(source).map_err(damaged)?;
    Ok(ArrowReaderMetadata::try_new(metadata.into(), reader_options())?)
}

fn refused<T>() -> DeltaResult<T> {
    Err(Error::unsupported("an audit never writes"))
}

impl StoreEngine {
    pub(crate) fn new(fetcher: &Fetcher, root: &Uri) -> Self {
        Self {
            fetcher: fetcher.clone(),
            root: root.clone(),
            runtime: Handle::current(),
            seen: Arc::default(),
        }
    }

    pub(crate) fn place(&self, url: &Url) -> Result<Uri> {
        match url.as_str().strip_prefix(ROOT.as_str()) {
            Some(relative) => Ok(self.root.join(&unescape(relative))),
            None => locate(&unescape(url.as_str()), &self.root),
        }
    }

    fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> DeltaResult<T> {
        self.runtime.block_on(work).map_err(|not_checked| {
            self.seen.lock().unwrap().not_checked.get_or_insert(not_checked);
            Error::generic("a read failed")
        })
    }

    /// A small file is fetched at once, and a large one as it is decoded.
    async fn fetch(&self, file: &FileMeta) -> Result<Source> {
        let at = self.place(&file.location)?;
        if !at.is_under(&self.root) {
            return Err(NotChecked::Skipped(
                "its log has parts outside the table's folder".into(),
            ));
        }
        if let Some(kept) = self.seen.lock().unwrap().kept.get(&at.key) {
            return Ok(Source::whole(kept.clone()));
        }
        if file.size > MAX_WHOLE {
            self.seen.lock().unwrap().read.insert(at.key.clone(), file.size);
            let source = self.fetcher.stream(&at, file.size).await;
            self.seen.lock().unwrap().streamed.push((at, source.clone()));
            return Ok(source);
        }
        let bytes = match file.size {
            0 => self.fetcher.whole(&at).await?.0,
            size => self.fetcher.bytes(&at, size).await?,
        };
        let mut seen = self.seen.lock().unwrap();
        seen.read.insert(at.key.clone(), bytes.len() as u64);
        if seen.kept_bytes + bytes.len() <= MAX_KEPT {
            seen.kept_bytes += bytes.len();
            seen.kept.insert(at.key, bytes.clone());
        }
        Ok(Source::whole(bytes))
    }

    /// The files' batches in order.
    fn batches<I>(
        &self,
        files: &[FileMeta],
        decode: impl Fn(Source, String) -> DeltaResult<I> + Send + 'static,
    ) -> FileDataReadResultIterator
    where
        I: Iterator<Item = DeltaResult<Box<dyn EngineData>>> + Send + 'static,
    {
        let engine = self.clone();
        let mut groups = Vec::<Vec<FileMeta>>::new();
        for file in files {
            let has_room = |group: &&mut Vec<FileMeta>| {
                group.len() < PARALLEL && group.iter().chain([file]).map(|own| own.size).sum::<u64>() <= PARALLEL_BYTES
            };
            match groups.last_mut().filter(has_room) {
                Some(group) => group.push(file.clone()),
                None => groups.push(vec![file.clone()]),
            }
        }
        let fetch = move |group: Vec<FileMeta>| {
            let all = stream::iter(&group)
                .map(|file| engine.fetch(file))
                .buffered(PARALLEL)
                .try_collect::<Vec<_>>();
            engine.block_on(all).map(|all| all.into_iter().zip(group))
        };
        let decode = move |fetched: DeltaResult<(Source, FileMeta)>| {
            fetched.and_then(|(source, file)| decode(source, file.location.into()))
        };
        Box::new(
            groups
                .into_iter()
                .map(fetch)
                .flatten_ok()
                .map(decode)
                .flatten_ok()
                .map(DeltaResult::flatten),
        )
    }

    fn describe(&self, object: Object) -> FileMeta {
        let mut location = ROOT.clone();
        location
            .path_segments_mut()
            .expect("a base")
            .pop_if_empty()
            .extend(object.key[self.root.key.len()..].split('/'));
        let file = FileMeta {
            location,
            last_modified: object.modified * 1000,
            size: object.size,
        };
        self.seen.lock().unwrap().listed.insert(object.key.clone(), object);
        file
    }
}

impl StorageHandler for StoreEngine {
    fn list_from(&self, path: &Url) -> DeltaResult<DeltaResultIteratorStatic<FileMeta>> {
        let engine = self.clone();
        let after = self.block_on(async { self.place(path) })?;
        let folder = after.with_key(&after.key[..after.key.rfind('/').map_or(0, |at| at + 1)]);
        let mut next = Some(Listing {
            start_after: after.key,
            by_folder: true,
            ..Listing::of(folder)
        });
        let pages = std::iter::from_fn(move || {
            let listing = next.take()?;
            Some(
                engine
                    .block_on(async { Ok(engine.fetcher.store.list(&listing).await?) })
                    .map(|page| {
                        next = page.next.map(|token| Listing {
                            token: Some(token),
                            ..listing
                        });
                        page.objects
                            .into_iter()
                            .map(|object| engine.describe(object))
                            .collect_vec()
                    }),
            )
        });
        Ok(Box::new(pages.flatten_ok()))
    }

    /// The kernel reads only `_last_checkpoint` this way, and gets by without it.
    fn read_files(&self, files: Vec<FileSlice>) -> DeltaResult<DeltaResultIteratorStatic<Bytes>> {
        let read = |(url, range): FileSlice| {
            let found = self.block_on(async {
                match self.fetcher.whole(&self.place(&url)?).await {
                    Err(NotChecked::Metadata(MetadataFault::Gone, _)) => Ok(None),
                    other => other.map(|(bytes, _)| Some(bytes)),
                }
            });
            let bytes = found?.ok_or_else(|| Error::file_not_found(url))?;
            let range = range.map_or(0..bytes.len(), |range| range.start as usize..range.end as usize);
            bytes
                .get(range)
                .map(Bytes::copy_from_slice)
                .ok_or_else(|| Error::generic("past the end"))
        };
        Ok(Box::new(files.into_iter().map(read).collect_vec().into_iter()))
    }

    fn head(&self, path: &Url) -> DeltaResult<FileMeta> {
        let object = self.block_on(async { Ok(self.fetcher.store.head(&self.place(path)?).await?) })?;
        Ok(FileMeta {
            location: path.clone(),
            last_modified: object.modified * 1000,
            size: object.size,
        })
    }

    fn copy_atomic(&self, _: &Url, _: &Url) -> DeltaResult<()> {
        refused()
    }

    fn put(&self, _: &Url, _: Bytes, _: bool) -> DeltaResult<()> {
        refused()
    }

    fn delete(&self, _: &Url) -> DeltaResult<()> {
        refused()
    }
}

impl JsonHandler for StoreEngine {
    fn parse_json(&self, strings: Box<dyn EngineData>, schema: SchemaRef) -> DeltaResult<Box<dyn EngineData>> {
        arrow_utils::parse_json(strings, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> DeltaResult<FileDataReadResultIterator> {
        let arrow = Arc::new(arrow_utils::json_arrow_schema(&schema)?);
        let order = Arc::new(arrow_utils::build_json_reorder_indices(&schema)?);
        Ok(self.batches(files, move |source, location| {
            let reader = ReaderBuilder::new(arrow.clone()).with_coerce_primitive(true);
            let order = order.clone();
            let batches = reader.build(source.stream(0..source.size))?;
            Ok(batches.map(move |batch| Ok(Box::new(arrow_utils::fixup_json_read(batch?, &order, &location)?) as _)))
        }))
    }

    fn write_json_file(&self, _: &Url, _: DeltaResultIterator<'_, FilteredEngineData>, _: bool) -> DeltaResult<u64> {
        refused()
    }
}

impl ParquetHandler for StoreEngine {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> DeltaResult<FileDataReadResultIterator> {
        Ok(self.batches(files, move |source, location| {
            let metadata = footer_of(&source)?;
            let schema = schema.clone();
            let (order, mask) = arrow_utils::parquet_read_plan(&schema, &metadata)?;
            let mask = mask.unwrap_or_else(parquet::arrow::ProjectionMask::all);
            let groups = (0..metadata.metadata().num_row_groups())
                .map(move |group| gluedrift_formats::parquet::batches(&source, &metadata, group, mask.clone()));
            let batches = groups.flatten_ok().map(|batch| batch.flatten().map_err(damaged));
            Ok(batches.map(move |batch| {
                Ok(Box::new(arrow_utils::fixup_parquet_read(
                    batch?,
                    &order,
                    None,
                    Some(&location),
                    Some(&schema),
                )?) as _)
            }))
        }))
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> DeltaResult<ParquetFooter> {
        let metadata = footer_of(&self.block_on(self.fetch(file))?)?;
        Ok(ParquetFooter {
            schema: Arc::new(StructType::try_from_arrow(metadata.schema().as_ref())?),
        })
    }

    fn write_parquet_file(&self, _: Url, _: DeltaResultIteratorStatic<Box<dyn EngineData>>) -> DeltaResult<()> {
        refused()
    }
}

impl Engine for StoreEngine {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(ArrowEvaluationHandler)
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(self.clone())
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}
