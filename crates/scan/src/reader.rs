//! Fetches an object's bytes and has them decoded off the async threads, within a bound on memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::future::try_join_all;
use gluedrift_cloud::store::Store;
use gluedrift_core::error::{Error, Failure, Result};
use gluedrift_core::format::{Format, ReadSpec};
use gluedrift_core::object::Object;
use gluedrift_core::profile::Profile;
use gluedrift_core::table::Storage;
use gluedrift_formats::{Chunks, Depth, Fetch, Interruption, Source};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::Permits;

fn first_ranges(storage: &Storage, spec: &ReadSpec, object: &Object, depth: Depth) -> Vec<Range<u64>> {
    match gluedrift_formats::tail_like(storage.largest_footer.load(Relaxed), object.size) {
        Some(tail) => vec![tail],
        None => gluedrift_formats::first_ranges(spec, &object.key, object.size, depth),
    }
}

/// The requests and bytes that a read takes, unless pages turn out to be needed.
pub(crate) fn estimate(storage: &Storage, spec: &ReadSpec, object: &Object, depth: Depth) -> (u64, u64) {
    match &first_ranges(storage, spec, object, depth)[..] {
        [] => (1, object.size),
        ranges => (
            ranges.len() as u64,
            ranges.iter().map(|range| range.end - range.start).sum(),
        ),
    }
}

pub(crate) async fn read(
    store: &Store,
    permits: &Permits,
    storage: &Arc<Storage>,
    object: &Object,
    depth: Depth,
) -> Result<Profile> {
    let Ok(spec) = &storage.spec else {
        return Err(Failure::Invalid.because("its format is not supported"));
    };
    let ranges = first_ranges(storage, spec, object, depth);
    let _buffered = permits
        .buffer(
            ranges
                .iter()
                .map(|range| (range.end - range.start).div_ceil(1024))
                .sum(),
        )
        .await;
    let fetch = |range: Range<u64>| async move {
        Ok::<_, Error>((
            range.start,
            store.download(object.uri(), &object.etag, range).bytes().await?,
        ))
    };
    let held = try_join_all(ranges.into_iter().map(fetch)).await?;
    if let (Format::Parquet { .. }, Some((_, tail))) = (&spec.format, held.first()) {
        storage
            .largest_footer
            .fetch_max(gluedrift_formats::footer_length(tail).unwrap_or(0), Relaxed);
    }
    let (key, storage) = (object.key.clone(), storage.clone());
    let decode = move |source: &Source| {
        gluedrift_formats::read(source, &key, storage.spec.as_ref().expect("checked above"), depth)
    };
    Decoding {
        store,
        permits,
        object,
        held,
        columns: spec.columns.len(),
    }
    .run(decode)
    .await
}

/// One object that is to be decoded.
pub(crate) struct Decoding<'a> {
    pub store: &'a Store,
    pub permits: &'a Permits,
    pub object: &'a Object,
    /// What was fetched in advance, by offset.
    pub held: Vec<(u64, Bytes)>,
    pub columns: usize,
}

impl Decoding<'_> {
    /// Starts again with a thread of its own if it needs more bytes, and with more room if it needs that.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        decode: impl Fn(&Source) -> std::result::Result<T, Interruption> + Send + Sync + 'static,
    ) -> Result<T> {
        let decode = Arc::new(decode);
        let mut streams = self.held.is_empty();
        let mut memory = 0;
        loop {
            // Room is taken first: those that hold a stream never wait for anything else.
            let room = self.permits.room(memory).await;
            let fetch = streams.then(|| blocking_fetch(self.store.clone(), self.object.clone()));
            let source = Source::new(self.object.size, self.held.clone(), fetch).within(room);
            let decode = decode.clone();
            let work = move || decode(&source);
            let outcome = if streams {
                let _stream = self.permits.stream(self.columns).await;
                let done = tokio::task::spawn_blocking(work).await;
                done.map_err(|error| Failure::Halted.because(error.to_string()))?
            } else {
                let (done, result) = oneshot::channel();
                rayon::spawn_fifo(move || drop(done.send(work())));
                result.await.expect("decoding catches its own panics")
            };
            match outcome {
                Ok(decoded) => return Ok(decoded),
                Err(Interruption::Failed(error)) => return Err(error),
                Err(Interruption::NeedsMore) => streams = true,
                // With some to spare, since a need that has grown may grow again.
                Err(Interruption::NeedsMemory(bytes)) => memory = bytes.saturating_mul(2),
            }
        }
    }
}

pub(crate) fn blocking_fetch(store: Store, object: Object) -> Fetch {
    let runtime = Handle::current();
    Arc::new(move |range| -> Chunks {
        let mut download = store.download(object.uri(), &object.etag, range);
        let runtime = runtime.clone();
        Box::new(std::iter::from_fn(move || {
            runtime.block_on(download.next()).transpose()
        }))
    })
}
