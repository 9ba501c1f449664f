//! Fetches an object's bytes and has them decoded off the async threads, within a bound on memory.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use futures::future::try_join_all;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use crate::formats::{self, CORES, Chunks, Depth, Fetch, Format, Interruption, Source};
use crate::profile::Profile;
use crate::service::{Failure, Result};
use crate::store::{Object, Store};
use crate::table::Storage;

/// Bytes that are fetched and not yet decoded, in KiB.
const BUFFERED_KIB: u32 = 32 << 10;
/// A decoder of more columns than this holds megabytes of counters, so its stream counts twice.
const WIDE: usize = 500;

static BUFFERS: Semaphore = Semaphore::const_new(BUFFERED_KIB as usize);
/// Objects that are decoded as they arrive. Each has a thread, which mostly waits.
static STREAMS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(4 * CORES.get().max(2)));

pub async fn read(store: &Store, storage: &Arc<Storage>, object: &Object, depth: Depth) -> Result<Profile> {
    let Ok(spec) = &storage.spec else { return Err(Failure::Invalid.because("its format is not supported")) };
    let learned = formats::tail_like(storage.largest_footer.load(Relaxed), object.size);
    let ranges =
        learned.map_or_else(|| formats::first_ranges(spec, &object.key, object.size, depth), |tail| vec![tail]);
    let kib = ranges.iter().map(|range| (range.end - range.start).div_ceil(1024)).sum::<u64>();
    let _buffered = BUFFERS.acquire_many(kib.min(BUFFERED_KIB.into()) as u32).await.expect("never closed");
    let fetch = |range: std::ops::Range<u64>| async move {
        Ok::<_, crate::service::Error>((range.start, store.download(object.uri(), &object.etag, range).bytes().await?))
    };
    let held = try_join_all(ranges.into_iter().map(fetch)).await?;
    if let (Format::Parquet { .. }, Some((_, tail))) = (&spec.format, held.first()) {
        storage.largest_footer.fetch_max(formats::footer_length(tail).unwrap_or(0), Relaxed);
    }
    let decode = |fetch: Option<Fetch>| {
        let (source, key, storage) =
            (Source::new(object.size, held.clone(), fetch), object.key.clone(), storage.clone());
        move || formats::read(&source, &key, storage.spec.as_ref().ok().expect("checked above"), depth)
    };
    let mut outcome = Err(Interruption::NeedsMore);
    if !held.is_empty() {
        let (work, (done, result)) = (decode(None), oneshot::channel());
        rayon::spawn_fifo(move || drop(done.send(work())));
        outcome = result.await.expect("decoding catches its own panics");
    }
    if let Err(Interruption::NeedsMore) = outcome {
        let _stream = stream_permit(spec.columns.len()).await;
        let work = decode(Some(blocking_fetch(store.clone(), object.clone())));
        outcome =
            tokio::task::spawn_blocking(work).await.map_err(|error| Failure::Halted.because(error.to_string()))?;
    }
    outcome.map_err(|interruption| match interruption {
        Interruption::Failed(error) => error,
        Interruption::NeedsMore => Failure::Invalid.because("the decoder asked for bytes that it cannot have"),
    })
}

pub async fn stream_permit(columns: usize) -> SemaphorePermit<'static> {
    STREAMS.acquire_many(if columns > WIDE { 2 } else { 1 }).await.expect("never closed")
}

pub fn blocking_fetch(store: Store, object: Object) -> Fetch {
    let runtime = Handle::current();
    Arc::new(move |range| -> Chunks {
        let (mut download, runtime) = (store.download(object.uri(), &object.etag, range), runtime.clone());
        Box::new(std::iter::from_fn(move || runtime.block_on(download.next()).transpose()))
    })
}
