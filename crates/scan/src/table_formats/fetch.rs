//! Reads a table's metadata files through the store, within a bound on memory.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use gluedrift_cloud::store::Store;
use gluedrift_core::error::Failure;
use gluedrift_core::object::{Object, Uri};
use gluedrift_core::table::{MetadataFault, NotChecked};
use gluedrift_formats::Source;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, oneshot};

use super::{Result, undecodable};
use crate::Permits;
use crate::permits::METADATA_PLACES;
use crate::reader::blocking_fetch;

const MAX_FILE: u64 = 256 << 20;

/// One table's. Its places are given up when the last clone is dropped.
#[derive(Clone)]
pub struct Fetcher {
    pub store: Store,
    permits: Arc<Permits>,
    weight: Arc<(AtomicU64, [OnceCell<OwnedSemaphorePermit>; 2])>,
}

impl Fetcher {
    pub fn new(store: Store, permits: Arc<Permits>) -> Self {
        Self {
            store,
            permits,
            weight: Arc::default(),
        }
    }

    /// Waits until the table may unpack so many more bytes of metadata.
    pub(crate) async fn weigh(&self, bytes: u64) {
        let (weight, held) = &*self.weight;
        let weight = weight.fetch_add(bytes, Relaxed) + bytes;
        for (step, ((least, _), place)) in METADATA_PLACES.iter().zip(held).enumerate() {
            if weight > *least {
                place.get_or_init(|| self.permits.metadata(step)).await;
            }
        }
    }

    pub async fn bytes(&self, at: &Uri, size: u64) -> Result<Bytes> {
        if size > MAX_FILE {
            return Err(Failure::Invalid
                .because(format!("{at} passes the limit of 256 MiB for metadata"))
                .into());
        }
        self.weigh(size).await;
        // Gathering the chunks first would hold a large checkpoint twice.
        let mut download = self.store.download(at.clone(), "", 0..size);
        let mut bytes = Vec::with_capacity(size as usize);
        while let Some(chunk) = download.next().await.map_err(|error| unreadable(at, error))? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }

    /// For a thread that may block. Its bytes are fetched as they are decoded.
    pub(crate) async fn stream(&self, at: &Uri, size: u64) -> Source {
        self.weigh(size).await;
        let object = Object {
            bucket: at.bucket.clone(),
            key: at.key.clone(),
            size,
            ..Object::default()
        };
        Source::new(size, Vec::new(), Some(blocking_fetch(self.store.clone(), object)))
    }

    /// A file whose size is not known.
    pub async fn whole(&self, at: &Uri) -> Result<(Bytes, Object)> {
        let object = self.store.head(at).await.map_err(|error| unreadable(at, error))?;
        Ok((self.bytes(at, object.size).await?, object))
    }
}

pub(crate) fn unreadable(at: &Uri, error: gluedrift_core::error::Error) -> NotChecked {
    match error.failure {
        Failure::NotFound => NotChecked::Metadata(MetadataFault::Gone, at.clone()),
        Failure::Halted => error.into(),
        _ => error.reworded(format!("cannot read {at}: {error}")).into(),
    }
}

/// Decodes the file at `at` off the async threads. A panic costs only its table.
pub(crate) async fn decode<T: Send + 'static>(
    at: &Uri,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, result) = oneshot::channel();
    rayon::spawn_fifo(move || drop(done.send(gluedrift_formats::guarded(work))));
    result.await.ok().flatten().unwrap_or_else(|| Err(undecodable(at)))
}
