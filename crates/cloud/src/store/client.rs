//! The one layer around a store that retries, meters and limits concurrency.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use gluedrift_core::error::{Failure, Result};
use gluedrift_core::object::{Object, Uri};
use tokio::sync::OwnedSemaphorePermit;

use super::{Body, Get, Listing, ObjectStore, Page, Precondition, Surcharges};
use crate::service::{AdaptiveLimiter, Attempts, Meter, Request, connections, retry};

/// How long a first attempt may go without a byte. Later attempts wait longer.
const PATIENCE: Duration = Duration::from_secs(4);
const LIST_PATIENCE: Duration = Duration::from_secs(8);
const PUT_PATIENCE: Duration = Duration::from_secs(60);
/// How much room is made for bytes that have not yet come.
const MAX_RESERVED: u64 = 8 << 20;

#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn ObjectStore>,
    limiter: Arc<AdaptiveLimiter>,
    pub meter: Meter,
}

impl Store {
    pub fn new(backend: Arc<dyn ObjectStore>, meter: Meter) -> Self {
        let most = connections::max_in_flight();
        Self {
            backend,
            limiter: Arc::new(AdaptiveLimiter::new(4, most.min(64), most)),
            meter,
        }
    }

    pub fn page_size(&self) -> usize {
        self.backend.page_size()
    }

    pub fn surcharges(&self, bucket: &str) -> Surcharges {
        self.backend.surcharges(bucket)
    }

    pub fn metered_by(&self, meter: Meter) -> Self {
        Self { meter, ..self.clone() }
    }

    async fn call<T, F>(&self, request: Request, patience: Duration, call: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let call = &call;
        retry(|attempts| async move {
            let _permit = self.limiter.acquire().await;
            self.meter.admit(request)?;
            let outcome = self.meter.unless_halted(attempts.timed(patience, call())).await;
            self.limiter.note(&outcome);
            outcome
        })
        .await
    }

    pub async fn list(&self, listing: &Listing) -> Result<Page> {
        self.call(Request::S3List, LIST_PATIENCE, || self.backend.list(listing))
            .await
    }

    /// Every page of a listing.
    pub async fn list_all(&self, mut listing: Listing) -> Result<Page> {
        let mut all = Page::default();
        loop {
            let page = self.list(&listing).await?;
            all.objects.extend(page.objects);
            all.folders.extend(page.folders);
            listing.token = page.next;
            if listing.token.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn head(&self, at: &Uri) -> Result<Object> {
        self.call(Request::S3Head, PATIENCE, || self.backend.head(at)).await
    }

    pub async fn put(&self, at: &Uri, body: Bytes, precondition: Precondition) -> Result<String> {
        self.call(Request::S3Put, PUT_PATIENCE, || {
            self.backend.put(at, body.clone(), &precondition)
        })
        .await
    }

    /// A range of one version of an object.
    pub fn download(&self, at: Uri, etag: &str, range: Range<u64>) -> Download {
        let get = Get {
            at,
            range: Some(range),
            etag: Some(etag.to_owned()).filter(|etag| !etag.is_empty()),
        };
        Download {
            store: self.clone(),
            get,
            open: None,
            attempts: Attempts::default(),
        }
    }

    /// A whole object of unknown size, with its ETag.
    pub async fn fetch(&self, at: &Uri) -> Result<(Vec<u8>, String)> {
        let get = Get {
            at: at.clone(),
            range: None,
            etag: None,
        };
        let whole = || async {
            let body = self.backend.get(&get).await?;
            Ok((body.chunks.try_collect::<Vec<_>>().await?.concat(), body.etag))
        };
        self.call(Request::S3Get, PUT_PATIENCE, whole).await
    }
}

/// A ranged read that resumes where it was cut or stalled.
pub struct Download {
    store: Store,
    /// What is still to come.
    get: Get,
    open: Option<(Body, OwnedSemaphorePermit)>,
    attempts: Attempts,
}

impl Download {
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        while self.get.range.as_ref().is_some_and(|range| !range.is_empty()) {
            match self.attempt().await {
                Ok(chunk) => return Ok(Some(chunk)),
                Err(error) => {
                    self.open = None;
                    self.attempts.after(error).await?;
                }
            }
        }
        // Seeing the body's end returns its connection to the pool.
        if let Some((mut body, _permit)) = self.open.take() {
            let _ = self.attempts.timed(PATIENCE, body.chunks.try_next()).await;
        }
        Ok(None)
    }

    async fn attempt(&mut self) -> Result<Bytes> {
        let Store {
            backend,
            limiter,
            meter,
        } = &self.store;
        let body = match &mut self.open {
            Some((body, _)) => meter.check_transfer().map(|()| body)?,
            closed => {
                let permit = limiter.acquire().await;
                meter.admit(Request::S3Get)?;
                let opened = self.attempts.timed(PATIENCE, backend.get(&self.get)).await;
                limiter.note(&opened);
                &mut closed.insert((opened?, permit)).0
            }
        };
        let chunk = self.attempts.timed(PATIENCE, body.chunks.try_next()).await?;
        let chunk = chunk.ok_or_else(|| Failure::Transient.because("the body ended early"))?;
        meter.received(chunk.len());
        if let Some(range) = &mut self.get.range {
            range.start += chunk.len() as u64;
        }
        self.attempts = Attempts::default();
        Ok(chunk)
    }

    /// Each chunk is copied at once: one that is kept would hold on to the whole of its connection's buffer.
    pub async fn bytes(mut self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.next().await? {
            let to_come = self
                .get
                .range
                .as_ref()
                .map_or(0, |range| range.end.saturating_sub(range.start));
            if bytes.is_empty() {
                bytes.reserve_exact(chunk.len() + to_come.min(MAX_RESERVED) as usize);
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }
}
