//! Objects, in S3 or on disk, behind one small trait.

mod client;
mod local;
mod s3;

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use gluedrift_core::error::Result;
use gluedrift_core::object::{Object, Uri};

pub use self::client::{Download, Store};
pub use self::local::LocalStore;
pub use self::s3::S3Store;

#[derive(Clone, Debug)]
pub struct Listing {
    pub prefix: Uri,
    pub start_after: String,
    pub token: Option<String>,
    /// Group keys by their next `/`.
    pub by_folder: bool,
}

impl Listing {
    pub fn of(prefix: Uri) -> Self {
        Self {
            prefix,
            start_after: String::new(),
            token: None,
            by_folder: false,
        }
    }
}

#[derive(Debug, Default)]
pub struct Page {
    /// In key order.
    pub objects: Vec<Object>,
    pub folders: Vec<String>,
    pub next: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Get {
    pub at: Uri,
    pub range: Option<Range<u64>>,
    /// Fail with `Changed` unless the object still has this ETag.
    pub etag: Option<String>,
}

pub struct Body {
    pub etag: String,
    pub chunks: BoxStream<'static, Result<Bytes>>,
}

#[derive(Clone, Debug)]
pub enum Precondition {
    None,
    Absent,
    Matches(String),
}

/// What a read from a bucket costs beyond its request, as far as replies have shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Surcharges {
    pub route: Route,
    /// Its objects are under a KMS key with no bucket key, so each GET is a call to KMS too.
    pub calls_kms: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    /// No network lies between.
    #[default]
    Local,
    OwnRegion,
    OtherRegion,
}

#[async_trait]
pub trait ObjectStore: Send + Sync {
    async fn list(&self, listing: &Listing) -> Result<Page>;
    async fn head(&self, at: &Uri) -> Result<Object>;
    async fn get(&self, get: &Get) -> Result<Body>;
    /// Writes atomically, and returns the new ETag.
    async fn put(&self, at: &Uri, body: Bytes, precondition: &Precondition) -> Result<String>;

    /// The most keys that one listing gives.
    fn page_size(&self) -> usize {
        1000
    }

    fn surcharges(&self, _bucket: &str) -> Surcharges {
        Surcharges::default()
    }
}
