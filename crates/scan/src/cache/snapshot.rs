//! What is remembered of an Iceberg, Delta or Hudi table, so that metadata is read only once.

use std::collections::{BTreeMap, BTreeSet};

use gluedrift_cloud::state::State;
use gluedrift_cloud::state::packed::{self, Undecodable};
use gluedrift_core::rules::TableName;
use serde::{Deserialize, Serialize};

use crate::table_formats::hudi::Replacements;
use crate::table_formats::probe::Answer;
use crate::table_formats::{Fetcher, Snapshot};

const FOLDER: &str = "snapshots";

#[derive(Default, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotCache {
    pub snapshot: Option<Snapshot>,
    /// By a hash of a partition's files and of the columns that their counts left open.
    pub probed: BTreeMap<u64, Probed>,
    /// Some of the live files that could not be read when they were last listed.
    pub lost: BTreeSet<Box<str>>,
    /// Nothing was left for a later run.
    pub is_settled: bool,
    /// When its files were last listed, once it had gone quiet.
    pub listed: i64,
    pub replacements: Replacements,
    /// By a hash of a live file's path: a hash of the columns in which it was found to have no values.
    #[serde(skip)]
    pub empty_files: BTreeMap<u64, u64>,
}

impl SnapshotCache {
    /// Waits until the table may unpack its file. Fails only for a file from a newer release.
    pub async fn load(state: &State, name: &TableName, fetcher: &Fetcher) -> anyhow::Result<Self> {
        let path = State::path_of(FOLDER, name);
        let Ok(Some(bytes)) = state.fetch_cache(&path).await else {
            return Ok(Self::default());
        };
        fetcher.weigh(bytes.len() as u64).await;
        Ok(state.unpack(&path, bytes, Self::decode).await?.unwrap_or_default())
    }

    /// Returns whether it was saved.
    pub async fn save(&self, state: &State, name: &TableName) -> bool {
        state
            .save_cache(&State::path_of(FOLDER, name), self.encode(), name)
            .await
    }

    pub fn encode(&self) -> Vec<u8> {
        packed::encode(&(self, &self.empty_files))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Undecodable> {
        packed::decode_with(bytes, |values| {
            let cache = values.read()?;
            // Format 1 ends here.
            let empty_files = if values.version > 1 {
                values.read()?
            } else {
                BTreeMap::new()
            };
            Some(Self { empty_files, ..cache })
        })
    }
}

/// What a partition's files showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probed {
    /// Live rows that it is sure to have.
    pub rows: u64,
    /// For each open column.
    pub answers: Vec<Answer>,
    pub files_read: u64,
    pub is_sampled: bool,
}
