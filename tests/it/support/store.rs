//! An object store in memory that pages, serves ranges and counts its requests, as S3 does.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Mutex;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use gluedrift_cloud::store::{Body, Get, Listing, ObjectStore, Page, Precondition, Surcharges};
use gluedrift_core::error::{Failure, Result};
use gluedrift_core::object::{Object, Tier, Uri};
use xxhash_rust::xxh3::xxh3_64;

pub const BUCKET: &str = "lake";
pub const DAY: i64 = 86_400;
const CHUNK: usize = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub lists: usize,
    pub heads: usize,
    /// The key of each request.
    pub gets: Vec<String>,
    pub puts: Vec<String>,
}

/// Holds one bucket, whatever name it is asked for by.
pub struct MemoryStore {
    objects: Mutex<BTreeMap<String, (Object, Bytes)>>,
    requests: Mutex<Requests>,
    page: usize,
    pub surcharges: Mutex<Surcharges>,
}

impl MemoryStore {
    pub fn paging_by(page: usize) -> Self {
        Self {
            objects: Mutex::default(),
            requests: Mutex::default(),
            surcharges: Mutex::default(),
            page,
        }
    }

    /// Adds an object that was written an hour ago.
    pub fn add(&self, key: &str, body: impl Into<Bytes>) -> String {
        self.add_aged(key, body, 3600, Tier::Standard)
    }

    /// Returns its ETag.
    pub fn add_aged(&self, key: &str, body: impl Into<Bytes>, seconds: i64, tier: Tier) -> String {
        let body = body.into();
        let modified = chrono::Utc::now().timestamp() - seconds;
        let size = body.len() as u64;
        let etag = xxh3_64(&body).to_string();
        let object = Object {
            bucket: BUCKET.into(),
            key: key.into(),
            size,
            etag: etag.clone(),
            modified,
            tier,
        };
        self.objects.lock().unwrap().insert(key.into(), (object, body));
        etag
    }

    pub fn remove(&self, key: &str) {
        self.objects.lock().unwrap().remove(key).expect("the object exists");
    }

    pub fn contents(&self) -> BTreeMap<String, Bytes> {
        self.objects
            .lock()
            .unwrap()
            .iter()
            .map(|(key, (_, body))| (key.clone(), body.clone()))
            .collect()
    }

    /// The requests since this was last asked.
    pub fn take_requests(&self) -> Requests {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    fn find(&self, at: &Uri) -> Result<(Object, Bytes)> {
        self.objects
            .lock()
            .unwrap()
            .get(&at.key)
            .cloned()
            .ok_or_else(|| Failure::NotFound.because("NoSuchKey"))
    }
}

#[async_trait]
impl ObjectStore for MemoryStore {
    fn page_size(&self) -> usize {
        self.page
    }

    fn surcharges(&self, _: &str) -> Surcharges {
        *self.surcharges.lock().unwrap()
    }

    async fn list(&self, listing: &Listing) -> Result<Page> {
        self.requests.lock().unwrap().lists += 1;
        tokio::task::yield_now().await;
        let objects = self.objects.lock().unwrap();
        let prefix = listing.prefix.key.as_str();
        let mut page = Page::default();
        let mut after = listing.token.clone().unwrap_or(listing.start_after.clone());
        loop {
            let from = if *after < *prefix {
                Bound::Included(prefix)
            } else {
                Bound::Excluded(after.as_str())
            };
            let next = objects.range::<str, _>((from, Bound::Unbounded)).next();
            let Some((key, (object, _))) = next.filter(|(key, _)| key.starts_with(prefix)) else {
                return Ok(page);
            };
            if page.objects.len() + page.folders.len() == self.page {
                return Ok(Page {
                    next: Some(after),
                    ..page
                });
            }
            if let Some(slash) = key[prefix.len()..].find('/')
                && listing.by_folder
            {
                let folder = &key[..=prefix.len() + slash];
                after = format!("{folder}{}", char::MAX);
                page.folders.push(folder.into());
            } else {
                after = key.clone();
                page.objects.push(object.clone());
            }
        }
    }

    async fn head(&self, at: &Uri) -> Result<Object> {
        self.requests.lock().unwrap().heads += 1;
        Ok(self.find(at)?.0)
    }

    async fn get(&self, get: &Get) -> Result<Body> {
        self.requests.lock().unwrap().gets.push(get.at.key.clone());
        let (Object { etag, size, tier, .. }, body) = self.find(&get.at)?;
        if tier == Tier::Archived {
            return Err(Failure::Archived.because("InvalidObjectState"));
        }
        if get.etag.as_ref().is_some_and(|expected| *expected != etag) {
            return Err(Failure::Changed.because("PreconditionFailed"));
        }
        let range = get.range.clone().unwrap_or(0..size);
        let body = body.slice(range.start as usize..range.end.min(size) as usize);
        let chunks: Vec<_> = body.chunks(CHUNK).map(|chunk| Ok(body.slice_ref(chunk))).collect();
        Ok(Body {
            etag,
            chunks: stream::iter(chunks).boxed(),
        })
    }

    async fn put(&self, at: &Uri, body: Bytes, precondition: &Precondition) -> Result<String> {
        // Held to the end, so that the comparison and the write are one step.
        let mut requests = self.requests.lock().unwrap();
        requests.puts.push(at.key.clone());
        let holds = match precondition {
            Precondition::None => true,
            Precondition::Absent => self.find(at).is_err(),
            Precondition::Matches(etag) => self.find(at)?.0.etag == *etag,
        };
        if !holds {
            return Err(Failure::Changed.because("PreconditionFailed"));
        }
        Ok(self.add_aged(&at.key, body, 0, Tier::Standard))
    }
}
