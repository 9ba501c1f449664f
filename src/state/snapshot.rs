//! What is remembered of an Iceberg, Delta or Hudi table, so that metadata is read only once.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::packed::{self, Undecodable};
use crate::lakehouse::Snapshot;
use crate::lakehouse::hudi::Replacements;
use crate::lakehouse::probe::Answer;

#[derive(Default, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotMemory {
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
}

impl SnapshotMemory {
    pub fn encode(&self) -> Vec<u8> {
        packed::encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Undecodable> {
        packed::decode_with(bytes, |values| values.next())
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
