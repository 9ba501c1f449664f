//! The bounds on memory that all the tables of a run share.

use std::sync::{Arc, Mutex};

use gluedrift_formats::{CORES, Room};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bytes that are fetched and not yet decoded, in KiB.
const BUFFERED_KIB: u32 = 32 << 10;
/// What decoders hold beyond their first few MiB, in KiB. One that needs more than all of it runs alone.
const DECODED_KIB: u32 = 64 << 10;
/// Objects and profile nodes that wait while their table's reads are planned.
const PLANNED_ITEMS: usize = 100_000;
/// A decoder of more columns than this holds megabytes of counters, so its stream counts twice.
const WIDE: usize = 500;
const PARTITION_SLOTS: usize = 512;
/// A table with more than so many bytes of metadata waits for one of so many places. They are taken in this order.
pub(crate) const METADATA_PLACES: [(u64, usize); 2] = [(2 << 20, 2), (48 << 20, 1)];

pub struct Permits {
    buffers: Arc<Semaphore>,
    decoded: Arc<Semaphore>,
    planned: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    partitions: Arc<Semaphore>,
    metadata: [Arc<Semaphore>; 2],
}

impl Default for Permits {
    fn default() -> Self {
        Self {
            buffers: Semaphore::new(BUFFERED_KIB as usize).into(),
            decoded: Semaphore::new(DECODED_KIB as usize).into(),
            planned: Semaphore::new(PLANNED_ITEMS).into(),
            streams: Semaphore::new(4 * CORES.get().max(2)).into(),
            partitions: Semaphore::new(PARTITION_SLOTS).into(),
            metadata: METADATA_PLACES.map(|(_, places)| Semaphore::new(places).into()),
        }
    }
}

async fn acquire(semaphore: &Arc<Semaphore>, count: u32) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_many_owned(count).await.expect("never closed")
}

impl Permits {
    /// To hold so many KiB until they are decoded.
    pub async fn buffer(&self, kib: u64) -> OwnedSemaphorePermit {
        acquire(&self.buffers, kib.min(BUFFERED_KIB.into()) as u32).await
    }

    /// For a decoder that starts with so many bytes, and takes more as long as they are free. It never waits while
    /// it holds some, so no two can wait for each other.
    pub async fn room(&self, bytes: u64) -> Room {
        let kib = |bytes: u64| bytes.div_ceil(1024).min(DECODED_KIB.into()) as u32;
        let held = Mutex::new(acquire(&self.decoded, kib(bytes)).await);
        let pool = self.decoded.clone();
        Arc::new(move |bytes| {
            let mut held = held.lock().unwrap();
            let lacking = kib(bytes).saturating_sub(held.num_permits() as u32);
            pool.clone()
                .try_acquire_many_owned(lacking)
                .map(|more| held.merge(more))
                .is_ok()
        })
    }

    /// To keep so many items waiting, if there is room now.
    pub(crate) fn planned(&self, items: usize) -> Option<OwnedSemaphorePermit> {
        self.planned.clone().try_acquire_many_owned(items.try_into().ok()?).ok()
    }

    /// To decode an object as it arrives. Each stream has a thread, which mostly waits.
    pub async fn stream(&self, columns: usize) -> OwnedSemaphorePermit {
        acquire(&self.streams, if columns > WIDE { 2 } else { 1 }).await
    }

    /// To read a partition. One with many objects takes several slots.
    pub async fn partition(&self, objects: usize, to_read: usize) -> OwnedSemaphorePermit {
        let slots = 1 + objects / 200 + to_read.min(objects).min(64) / 2;
        acquire(&self.partitions, slots.min(PARTITION_SLOTS / 2) as u32).await
    }

    /// To hold a table's metadata, past this step of `METADATA_PLACES`.
    pub async fn metadata(&self, step: usize) -> OwnedSemaphorePermit {
        acquire(&self.metadata[step], 1).await
    }
}
