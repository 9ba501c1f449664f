//! Reads a table's metadata files through the store, within a bound on memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit, oneshot};

use super::{Result, Trouble};
use crate::formats;
use crate::service::Failure;
use crate::store::{Object, Store, Uri};

const MAX_FILE: u64 = 256 << 20;

/// A table with more than so many bytes of metadata waits for one of so many places. They are taken in this order.
static PLACES: [(u64, Semaphore); 2] = [(2 << 20, Semaphore::const_new(2)), (48 << 20, Semaphore::const_new(1))];

/// One table's. Its places are given up when the last clone is dropped.
#[derive(Clone)]
pub struct Fetcher {
    pub store: Store,
    weight: Arc<(AtomicU64, [OnceCell<SemaphorePermit<'static>>; 2])>,
}

impl Fetcher {
    pub fn new(store: Store) -> Self {
        Self { store, weight: Arc::default() }
    }

    /// Waits until the table may unpack so many more bytes of metadata.
    pub async fn weigh(&self, bytes: u64) {
        let (weight, held) = &*self.weight;
        let weight = weight.fetch_add(bytes, Relaxed) + bytes;
        for ((_, places), place) in PLACES.iter().zip(held).filter(|((least, _), _)| weight > *least) {
            place.get_or_init(|| async { places.acquire().await.expect("never closed") }).await;
        }
    }

    pub async fn bytes(&self, at: &Uri, size: u64) -> Result<Bytes> {
        if size > MAX_FILE {
            return Err(Failure::Invalid.because(format!("{at} passes the limit of 256 MiB for metadata")).into());
        }
        self.weigh(size).await;
        // Gathering the chunks first would hold a large checkpoint twice.
        let (mut download, mut bytes) =
            (self.store.download(at.clone(), "", 0..size), Vec::with_capacity(size as usize));
        while let Some(chunk) = download.next().await.map_err(|error| trouble_with(at, error))? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }

    /// A file whose size is not known.
    pub async fn whole(&self, at: &Uri) -> Result<(Bytes, Object)> {
        let object = self.store.head(at).await.map_err(|error| trouble_with(at, error))?;
        Ok((self.bytes(at, object.size).await?, object))
    }
}

fn trouble_with(at: &Uri, error: crate::service::Error) -> Trouble {
    match error.failure {
        Failure::NotFound => Trouble::Gone(at.clone()),
        Failure::Halted => error.into(),
        failure => failure.because(format!("cannot read {at}: {error}")).into(),
    }
}

/// Decodes the file at `at` off the async threads. A panic costs only its table.
pub async fn decode<T: Send + 'static>(at: &Uri, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (done, result) = oneshot::channel();
    rayon::spawn_fifo(move || drop(done.send(formats::guarded(work))));
    result.await.ok().flatten().unwrap_or_else(|| Err(Trouble::undecodable(at)))
}
