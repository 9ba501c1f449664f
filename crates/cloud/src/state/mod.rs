//! What is remembered between runs, in a folder or in S3. docs/state.md has the layout.

mod lease;
pub mod packed;
mod process;
pub mod shard;

use anyhow::{Context, bail};
use gluedrift_core::error::{Failure, optional};
use gluedrift_core::object::Uri;
use gluedrift_core::rules::TableName;
use gluedrift_core::text::Plain;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::lease::Lease;
use self::packed::Undecodable;
pub use self::process::Process;
pub use self::shard::Shard;
use crate::store::{Precondition, Store};

/// Raise it, with a migration, whenever a stored shape changes.
pub const FORMAT_VERSION: u32 = 2;
pub const MANIFEST: &str = "state.json";
const UNSAFE_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

#[derive(Clone)]
pub struct State {
    store: Store,
    root: Uri,
    shard: Option<Shard>,
}

/// Every JSON file in the state carries its format's version.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} was written by a newer gluedrift (format {1}; this one reads {FORMAT_VERSION}). Upgrade, or use another --state"
)]
pub struct TooNew(String, u32);

/// What the next run needs to know about the last.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// The tables that a budget or a stop left unfinished, which go first next time.
    pub left_out: Vec<String>,
}

pub fn file_name(name: &str) -> String {
    let name = utf8_percent_encode(name, UNSAFE_IN_NAMES).to_string();
    // Glue's names can be longer than a file's.
    if name.len() <= 200 {
        name
    } else {
        format!("{}~{:016x}", &name[..180], xxhash_rust::xxh3::xxh3_64(name.as_bytes()))
    }
}

impl State {
    /// Refuses a state from a newer release before anything is read or written.
    pub async fn open(store: Store, root: Uri) -> anyhow::Result<(Self, Manifest)> {
        let state = Self {
            store,
            root,
            shard: None,
        };
        let manifest = match state.load(MANIFEST).await? {
            Some((manifest, _)) => manifest,
            None => state
                .save_manifest(&Manifest::default())
                .await
                .map(|()| Manifest::default())?,
        };
        Ok((state, manifest))
    }

    /// Likewise, but writes nothing: a dry run leaves no trace.
    pub async fn open_to_read(store: Store, root: Uri) -> anyhow::Result<Self> {
        let state = Self {
            store,
            root,
            shard: None,
        };
        if let Some((bytes, _)) = state.fetch(MANIFEST).await? {
            state.decode::<Manifest>(MANIFEST, &bytes).map(drop)?;
        }
        Ok(state)
    }

    /// The same state, with the shard's own manifest. A new shard starts from its part of the whole one.
    pub async fn of_shard(&self, shard: Shard, whole: &Manifest) -> anyhow::Result<(Self, Manifest)> {
        let state = Self {
            shard: Some(shard),
            ..self.clone()
        };
        let inherited = || Manifest {
            left_out: whole.left_out.iter().filter(|key| shard.owns(key)).cloned().collect(),
        };
        let manifest = state
            .load(&state.own(MANIFEST))
            .await?
            .map_or_else(inherited, |(own, _)| own);
        Ok((state, manifest))
    }

    /// The path of a file of which each shard has its own.
    pub fn own(&self, name: &str) -> String {
        self.shard.map_or(name.into(), |shard| shard.path(name))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn at(&self, path: &str) -> Uri {
        self.root.join(path)
    }

    pub async fn save_manifest(&self, manifest: &Manifest) -> anyhow::Result<()> {
        self.save(&self.own(MANIFEST), manifest, Precondition::None)
            .await
            .map(drop)
            .with_context(|| format!("cannot write the state in {}", self.root))
    }

    async fn fetch(&self, path: &str) -> anyhow::Result<Option<(Vec<u8>, String)>> {
        let fetched = match self.store.fetch(&self.at(path)).await {
            // A lifecycle rule may archive a file that seldom changes.
            Err(error) if error.failure == Failure::Archived => {
                tracing::warn!("{} is archived, so it will be rebuilt", self.at(path));
                Ok(None)
            }
            other => optional(other),
        };
        fetched.map_err(|error| {
            let hint = if error.failure == Failure::Denied {
                " (without s3:ListBucket, a missing key is denied too)"
            } else {
                ""
            };
            anyhow::anyhow!("cannot read {}: {error}{hint}", self.at(path))
        })
    }

    /// Keeps a damaged file beside the state, for whoever wants to look.
    async fn set_aside(&self, path: &str, bytes: Vec<u8>, why: impl std::fmt::Display) {
        let aside = self.at(&format!("damaged/{path}"));
        tracing::warn!(
            "{} is damaged ({why}); it is set aside as {aside} and will be rebuilt",
            self.at(path)
        );
        if let Err(error) = self.store.put(&aside, bytes.into(), Precondition::None).await {
            tracing::warn!("cannot write {aside}: {error}");
        }
    }

    /// Parses a JSON file. The inner error is damage; the outer one must stop the command.
    pub fn decode<T: DeserializeOwned>(&self, path: &str, bytes: &[u8]) -> anyhow::Result<serde_json::Result<T>> {
        if let Ok(Versioned {
            format_version,
            content: serde::de::IgnoredAny,
        }) = serde_json::from_slice(bytes)
            && format_version > FORMAT_VERSION
        {
            bail!(TooNew(self.at(path).to_string(), format_version));
        }
        Ok(serde_json::from_slice(bytes).map(|file: Versioned<T>| file.content))
    }

    /// A JSON file that can be rebuilt, with its ETag. A damaged one counts as missing.
    pub async fn load<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<(T, String)>> {
        let Some((bytes, etag)) = self.fetch(path).await? else {
            return Ok(None);
        };
        match self.decode(path, &bytes)? {
            Ok(content) => Ok(Some((content, etag))),
            Err(error) => {
                self.set_aside(
                    path,
                    bytes,
                    format!("{:?} error on line {}", error.classify(), error.line()),
                )
                .await;
                Ok(None)
            }
        }
    }

    pub async fn save(
        &self,
        path: &str,
        content: &impl Serialize,
        precondition: Precondition,
    ) -> gluedrift_core::error::Result<String> {
        let json = serde_json::to_vec_pretty(&Versioned {
            format_version: FORMAT_VERSION,
            content,
        })
        .expect("plain data");
        self.store.put(&self.at(path), json.into(), precondition).await
    }

    /// As `load`, for a note that a run can do without. Fails only for one from a newer release.
    pub async fn load_note<T: DeserializeOwned + Default>(&self, path: &str) -> anyhow::Result<T> {
        match self.load(path).await {
            Ok(found) => Ok(found.map(|(content, _)| content).unwrap_or_default()),
            Err(error) if error.is::<TooNew>() => Err(error),
            Err(error) => {
                tracing::warn!("{}", Plain(error));
                Ok(T::default())
            }
        }
    }

    pub async fn save_note(&self, path: &str, content: &impl Serialize) {
        if let Err(error) = self.save(path, content, Precondition::None).await {
            tracing::warn!("cannot write {}: {}", self.at(path), Plain(error));
        }
    }

    /// Where a table's file is, in a folder of such files.
    pub fn path_of(folder: &str, name: &TableName) -> String {
        let catalog = file_name(&name.catalog.replace('/', "-"));
        format!(
            "{folder}/{catalog}/{}/{}.bin",
            file_name(&name.database),
            file_name(&name.table)
        )
    }

    /// `None` for a damaged file, which is set aside.
    pub async fn unpack<T>(
        &self,
        path: &str,
        bytes: Vec<u8>,
        decode: fn(&[u8]) -> Result<T, Undecodable>,
    ) -> anyhow::Result<Option<T>> {
        match decode(&bytes) {
            Ok(content) => Ok(Some(content)),
            Err(Undecodable::Version(version)) => bail!(TooNew(self.at(path).to_string(), version)),
            Err(Undecodable::Damaged) => {
                self.set_aside(path, bytes, "it does not decode").await;
                Ok(None)
            }
        }
    }

    /// A table's file. One that cannot be read costs a new read of that table, and never the run.
    pub async fn fetch_cache(&self, path: &str) -> gluedrift_core::error::Result<Option<Vec<u8>>> {
        let fetched = optional(self.store.fetch(&self.at(path)).await);
        if let Err(error) = &fetched {
            tracing::warn!(
                "cannot read {}, so its table is read afresh: {}",
                self.at(path),
                Plain(error)
            );
        }
        Ok(fetched?.map(|(bytes, _)| bytes))
    }

    /// A cache that cannot be saved costs a new read of its table, and never the run. Returns whether it was saved.
    pub async fn save_cache(&self, path: &str, packed: Vec<u8>, name: &TableName) -> bool {
        let saved = self.store.put(&self.at(path), packed.into(), Precondition::None).await;
        saved
            .inspect_err(|error| tracing::warn!("cannot save the state of {name}, so it will be read again: {error}"))
            .is_ok()
    }
}
