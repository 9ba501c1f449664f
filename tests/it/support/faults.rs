//! Wrappers that make any store or catalog misbehave.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use gluedrift_cloud::catalog::{Catalog, Paged, PartitionQuery, Rejected, Write};
use gluedrift_cloud::store::{Body, Get, Listing, ObjectStore, Page, Precondition, Surcharges};
use gluedrift_core::error::{Failure, Result};
use gluedrift_core::glue::{Database, DatabaseId, Partition, RegisteredSchema, SchemaReference, Table, TableId};
use gluedrift_core::object::{Object, Uri};

pub enum Effect {
    Fail(Failure),
    /// The body ends after this many bytes.
    Cut(usize),
    /// Something else happens just before the call.
    Race(Box<dyn Fn() + Send>),
    Panic(&'static str),
}

struct Rule {
    call: String,
    nth: Option<usize>,
    seen: usize,
    effect: Effect,
}

/// A call is named by its trait method and subject, such as `get t/a.csv` or `partitions shop.t`. A rule applies
/// to the calls whose names start with its own.
#[derive(Default)]
pub struct Faults {
    rules: Mutex<Vec<Rule>>,
    calls: Mutex<Vec<String>>,
}

impl Faults {
    pub fn always(&self, call: &str, effect: Effect) {
        self.rules.lock().unwrap().push(Rule {
            call: call.into(),
            nth: None,
            seen: 0,
            effect,
        });
    }

    /// Counting from 1, and from now.
    pub fn nth(&self, call: &str, nth: usize, effect: Effect) {
        self.rules.lock().unwrap().push(Rule {
            call: call.into(),
            nth: Some(nth),
            seen: 0,
            effect,
        });
    }

    pub fn deny(&self, call: &str) {
        self.always(call, Effect::Fail(Failure::Denied));
    }

    pub fn clear(&self) {
        self.rules.lock().unwrap().clear();
    }

    /// How many such calls there have been, failed ones included.
    pub fn count(&self, call: &str) -> usize {
        self.calls
            .lock()
            .unwrap()
            .iter()
            .filter(|made| made.starts_with(call))
            .count()
    }

    /// Returns where to cut the body, if anywhere.
    fn meet(&self, call: String) -> Result<Option<usize>> {
        let mut outcome = Ok(None);
        let mut panic = None;
        for rule in self
            .rules
            .lock()
            .unwrap()
            .iter_mut()
            .filter(|rule| call.starts_with(&rule.call))
        {
            rule.seen += 1;
            match &rule.effect {
                _ if rule.nth.is_some_and(|nth| nth != rule.seen) => {}
                Effect::Fail(failure) => outcome = Err(failure.because(format!("{call}: {failure:?}"))),
                Effect::Cut(length) => outcome = Ok(Some(*length)),
                Effect::Race(happen) => happen(),
                Effect::Panic(text) => panic = Some(*text),
            }
        }
        self.calls.lock().unwrap().push(call);
        // Not under a lock, which it would poison for every later call.
        panic.map_or(outcome, |text| panic!("{text}"))
    }
}

pub struct Faulty<T> {
    pub inner: Arc<T>,
    pub faults: Arc<Faults>,
}

#[async_trait]
impl<T: ObjectStore> ObjectStore for Faulty<T> {
    fn page_size(&self) -> usize {
        self.inner.page_size()
    }

    fn surcharges(&self, bucket: &str) -> Surcharges {
        self.inner.surcharges(bucket)
    }

    async fn list(&self, listing: &Listing) -> Result<Page> {
        self.faults.meet(format!("list {}", listing.prefix.key))?;
        self.inner.list(listing).await
    }

    async fn head(&self, at: &Uri) -> Result<Object> {
        self.faults.meet(format!("head {}", at.key))?;
        self.inner.head(at).await
    }

    async fn get(&self, get: &Get) -> Result<Body> {
        let cut = self.faults.meet(format!("get {}", get.at.key))?;
        let body = self.inner.get(get).await?;
        let Some(length) = cut else { return Ok(body) };
        let start = body
            .chunks
            .take(1)
            .map_ok(move |chunk| chunk.slice(..length.min(chunk.len())));
        Ok(Body {
            etag: body.etag,
            chunks: start.boxed(),
        })
    }

    async fn put(&self, at: &Uri, body: Bytes, precondition: &Precondition) -> Result<String> {
        self.faults.meet(format!("put {}", at.key))?;
        self.inner.put(at, body, precondition).await
    }
}

#[async_trait]
impl<T: Catalog> Catalog for Faulty<T> {
    async fn databases(&self, catalog: Option<&str>, token: Option<String>) -> Result<Paged<Database>> {
        self.faults.meet("databases".into())?;
        self.inner.databases(catalog, token).await
    }

    async fn database(&self, id: &DatabaseId) -> Result<Database> {
        self.faults.meet(format!("database {}", id.name))?;
        self.inner.database(id).await
    }

    async fn tables(&self, database: &DatabaseId, token: Option<String>) -> Result<Paged<Table>> {
        self.faults.meet(format!("tables {}", database.name))?;
        self.inner.tables(database, token).await
    }

    async fn table(&self, id: &TableId) -> Result<Table> {
        self.faults.meet(format!("table {id}"))?;
        self.inner.table(id).await
    }

    async fn partitions(&self, query: &PartitionQuery<'_>, token: Option<String>) -> Result<Paged<Partition>> {
        let segment = query
            .segment
            .map(|(number, _)| format!(" segment {number}"))
            .unwrap_or_default();
        self.faults.meet(format!("partitions {}{segment}", query.table))?;
        self.inner.partitions(query, token).await
    }

    async fn partitions_at(&self, id: &TableId, keys: &[Vec<String>]) -> Result<(Vec<Partition>, Vec<Vec<String>>)> {
        self.faults.meet(format!("partitions_at {id}"))?;
        self.inner.partitions_at(id, keys).await
    }

    async fn schema(&self, database: &DatabaseId, reference: &SchemaReference) -> Result<RegisteredSchema> {
        self.faults.meet("schema".into())?;
        self.inner.schema(database, reference).await
    }

    async fn write(&self, id: &TableId, write: &Write) -> Result<Rejected> {
        self.faults.meet(format!("write {id}"))?;
        self.inner.write(id, write).await
    }
}
