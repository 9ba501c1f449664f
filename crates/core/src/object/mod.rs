//! An object in S3 or on disk, as a listing shows it.

mod uri;

use std::sync::Arc;

pub use self::uri::Uri;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    #[default]
    Standard,
    /// Reading it is billed by the byte, or moves it back to a dearer tier.
    Cold(ColdClass),
    /// Glacier Flexible Retrieval or Deep Archive.
    Archived,
    /// Archived, with a temporary copy that can be read.
    Restored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColdClass {
    /// Standard-IA or One Zone-IA.
    InfrequentAccess,
    InstantRetrieval,
    IntelligentTiering,
}

#[derive(Clone, Debug, Default)]
pub struct Object {
    pub bucket: Arc<str>,
    pub key: String,
    pub size: u64,
    pub etag: String,
    /// Seconds since 1970.
    pub modified: i64,
    pub tier: Tier,
}

impl Object {
    pub fn uri(&self) -> Uri {
        Uri {
            bucket: self.bucket.clone(),
            key: self.key.clone(),
        }
    }
}

/// What follows the last dot of a key's name.
pub fn suffix_of(key: &str) -> &str {
    let name = key.rsplit('/').next().unwrap_or(key);
    name.rsplit_once('.').map_or("", |(_, suffix)| suffix)
}

/// Where a finding can be seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    pub object: Uri,
    pub line: Option<u64>,
    /// Only under `--show-values`.
    pub value: Option<String>,
    /// When the object was written, in seconds since 1970.
    pub modified: Option<i64>,
}

impl Example {
    pub fn at(place: &Uri) -> Self {
        Self {
            object: place.clone(),
            line: None,
            value: None,
            modified: None,
        }
    }

    pub fn of(object: &Object) -> Self {
        Self {
            modified: Some(object.modified),
            ..Self::at(&object.uri())
        }
    }
}
