//! The Glue Data Catalog, or a copy of it on disk, behind one trait.

mod client;
mod expression;
mod glue;
mod glue_records;
mod local;
pub mod model;

use async_trait::async_trait;
pub use client::{CatalogClient, Pace};
pub use expression::Expression;
pub use glue::GlueCatalog;
pub use local::LocalCatalog;
use model::{Database, Partition, SchemaReference, Table};
use serde::{Deserialize, Serialize};

use crate::service::{Error, Result};

/// One page of a listing. Only a missing token ends the listing; an empty page does not.
pub struct Paged<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// A database, in the catalog with this id or else in the caller's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DatabaseId {
    pub catalog: Option<String>,
    pub region: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableId {
    pub database: DatabaseId,
    pub name: String,
}

impl DatabaseId {
    pub fn table(&self, name: &str) -> TableId {
        TableId { database: self.clone(), name: name.into() }
    }

    pub fn sibling(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }
}

impl std::fmt::Display for TableId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.database.name, self.name)
    }
}

#[derive(Clone)]
pub struct PartitionQuery<'a> {
    pub table: &'a TableId,
    pub expression: Option<&'a str>,
    /// This segment's number, and how many there are.
    pub segment: Option<(i32, i32)>,
    pub page_size: usize,
}

impl<'a> PartitionQuery<'a> {
    /// Glue's limit.
    const MAX_PAGE_SIZE: usize = 1000;

    pub fn all(table: &'a TableId) -> Self {
        Self { table, expression: None, segment: None, page_size: Self::MAX_PAGE_SIZE }
    }
}

/// A schema in the Schema Registry.
pub struct RegisteredSchema {
    pub format: String,
    pub text: String,
}

/// One call that changes the catalog.
#[derive(Clone, Debug)]
pub enum Write {
    CreateDatabase(Database),
    CreateTable(Table),
    /// Fails with `Changed` unless the table still has this record's `version_id`.
    UpdateTable(Table),
    DeleteTable,
    CreatePartitions(Vec<Partition>),
    UpdatePartitions(Vec<Partition>),
    DeletePartitions(Vec<Vec<String>>),
}

/// The partitions that a batch failed on, by their values.
pub type Rejected = Vec<(Vec<String>, Error)>;

#[async_trait]
pub trait Catalog: Send + Sync {
    async fn databases(&self, catalog: Option<&str>, token: Option<String>) -> Result<Paged<Database>>;
    async fn database(&self, id: &DatabaseId) -> Result<Database>;
    async fn tables(&self, database: &DatabaseId, token: Option<String>) -> Result<Paged<Table>>;
    async fn table(&self, id: &TableId) -> Result<Table>;
    async fn partitions(&self, query: &PartitionQuery<'_>, token: Option<String>) -> Result<Paged<Partition>>;
    /// The partitions that exist, and the keys that the service did not get to.
    async fn partitions_at(&self, id: &TableId, keys: &[Vec<String>]) -> Result<(Vec<Partition>, Vec<Vec<String>>)>;
    async fn schema(&self, database: &DatabaseId, reference: &SchemaReference) -> Result<RegisteredSchema>;
    async fn write(&self, id: &TableId, write: &Write) -> Result<Rejected>;
}
