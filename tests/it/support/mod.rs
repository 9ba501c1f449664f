//! A lake in memory, and one way to audit it.

mod catalog;
mod desk;
mod faults;
mod files;
mod forged;
pub mod iceberg;
mod store;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
pub use catalog::*;
use chrono::Timelike;
pub use desk::*;
pub use faults::*;
pub use files::*;
pub use forged::*;
use gluedrift::audit::{Audit, RunStart};
use gluedrift::report::{Finding, Report};
use gluedrift_cloud::connection::Connection;
use gluedrift_cloud::service::Meter;
use gluedrift_cloud::state::{Manifest, State};
use gluedrift_cloud::store::Store;
use gluedrift_core::object::{Tier, Uri};
use gluedrift_core::verdict::{Severity, Status};
use itertools::Itertools;
pub use store::*;
use tokio_util::sync::CancellationToken;

pub struct World {
    pub glue: Arc<FakeGlue>,
    pub store: Arc<MemoryStore>,
    /// For both the catalog and the store.
    pub faults: Arc<Faults>,
    /// Where the state is kept, if it is.
    pub state: Option<Arc<MemoryStore>>,
    /// TOML.
    pub config: String,
    /// How far the audit's clock is ahead.
    pub days_later: i64,
    pub hours_later: i64,
}

impl World {
    pub fn new() -> Self {
        Self::paging_by(1000)
    }

    pub fn paging_by(page: usize) -> Self {
        let glue = FakeGlue::paging_by(page).into();
        let store = MemoryStore::paging_by(page).into();
        Self {
            glue,
            store,
            faults: Arc::default(),
            state: None,
            config: String::new(),
            days_later: 0,
            hours_later: 0,
        }
    }

    pub fn with_state(self) -> Self {
        Self {
            state: Some(MemoryStore::paging_by(1000).into()),
            ..self
        }
    }

    pub fn with_config(self, config: &str) -> Self {
        Self {
            config: config.into(),
            ..self
        }
    }

    /// Creates or replaces a table. Its files are named below its folder, and each one's folder is registered
    /// as a partition.
    pub fn add<N: AsRef<str>, B: AsRef<[u8]>>(&self, table: &TableBuilder, files: impl IntoIterator<Item = (N, B)>) {
        self.create(table);
        let has_stored_partitions = !table.0.partition_keys.is_empty() && !table.0.says("projection.enabled", "true");
        for (name, body) in files {
            let name = name.as_ref();
            let root = &table.0.name;
            self.store
                .add(&format!("{root}/{name}"), Bytes::copy_from_slice(body.as_ref()));
            if let Some((folder, _)) = name.rsplit_once('/')
                && has_stored_partitions
            {
                self.register(table, folder, &format!("{root}/{folder}/"));
            }
        }
    }

    /// Adds an object that was written so many seconds before the audit's clock.
    pub fn write(&self, key: &str, body: impl Into<Bytes>, age: i64) {
        self.store.add_aged(
            key,
            body,
            age - self.days_later * DAY - self.hours_later * 3600,
            Tier::Standard,
        );
    }

    /// Sets the audit's clock to this hour of its day in UTC, so that a test does not depend on when it runs.
    pub fn at_hour(mut self, hour: u32) -> Self {
        self.hours_later = i64::from(hour) - i64::from(chrono::Utc::now().hour());
        self
    }

    pub fn state_files(&self) -> &MemoryStore {
        self.state.as_ref().expect("a world with state")
    }

    /// Creates or replaces a table, with no partitions.
    pub fn create(&self, table: &TableBuilder) {
        self.glue.local.add_table(table.0.clone());
    }

    pub fn register(&self, table: &TableBuilder, partition: &str, folder: &str) {
        self.glue
            .local
            .add_partition(table.partition(partition, folder))
            .unwrap();
    }

    pub fn connection(&self, meter: &Meter) -> Connection {
        let catalog = Faulty {
            inner: self.glue.clone(),
            faults: self.faults.clone(),
        };
        let store = Faulty {
            inner: self.store.clone(),
            faults: self.faults.clone(),
        };
        Connection::of(Arc::new(catalog), Arc::new(store), Some("us-east-1".into()), meter)
    }

    pub async fn open_state(&self) -> anyhow::Result<Option<(State, Manifest)>> {
        let Some(store) = &self.state else { return Ok(None) };
        State::open(Store::new(store.clone(), Meter::unlimited()), Uri::typed("s3://state"))
            .await
            .map(Some)
    }

    /// Afterwards, the store's requests are those of this audit alone.
    pub async fn try_audit(&self) -> anyhow::Result<Report> {
        self.store.take_requests();
        let config = gluedrift::config::parse(&self.config)?;
        let state = self.open_state().await?;
        let meter = Meter::new(config.budget(), CancellationToken::new());
        let mut start = RunStart::now();
        start.at += chrono::TimeDelta::hours(24 * self.days_later + self.hours_later);
        let connections = &[self.connection(&meter)];
        let pins = &HashMap::new();
        let audit = Audit {
            connections,
            config: &config,
            state: state.as_ref(),
            holds_lease: true,
            meter: &meter,
            pins,
        };
        let finished = audit.run(&start, |_, _| {}).await?;
        if finished.is_retry_due {
            audit.retry_set_aside(&start).await?;
        }
        Ok(finished.report)
    }

    pub async fn audit(&self) -> Report {
        self.try_audit().await.unwrap()
    }

    /// Expects every table to be audited, with exactly these warnings and errors, in any order.
    pub async fn check(&self, expected: &[&str]) -> Report {
        let report = self.audit().await;
        assert!(
            report.tables.iter().all(|table| table.status == Status::Audited),
            "{:#?}",
            report.tables
        );
        assert_eq!(
            problems(&report),
            expected.iter().copied().sorted().collect_vec(),
            "{:#?}",
            report.findings
        );
        report
    }
}

/// Such as `error type_drift amount in dt=2 dt=1`.
pub fn brief(finding: &Finding) -> String {
    let column = finding.column.iter().map(|column| format!(" {column}")).join("");
    let place = if finding.partitions.is_empty() { "" } else { " in " };
    format!(
        "{} {}{column}{place}{}",
        finding.severity,
        finding.kind,
        finding.partitions.join(" ")
    )
}

/// The warnings and errors in brief, sorted.
pub fn problems(report: &Report) -> Vec<String> {
    report
        .findings
        .iter()
        .filter(|finding| finding.severity > Severity::Info)
        .map(brief)
        .sorted()
        .collect()
}

/// The status and reason of the first table.
pub fn outcome(report: &Report) -> (Status, &str) {
    (
        report.tables[0].status,
        report.tables[0].reason.as_deref().unwrap_or_default(),
    )
}

/// The date so many days after 2020-01-01.
pub fn day(number: usize) -> String {
    (chrono::NaiveDate::from_ymd_opt(2020, 1, 1).unwrap() + chrono::Days::new(number as u64)).to_string()
}

/// Audits one table with these files. See `World::add` and `World::check`.
pub async fn check<B: AsRef<[u8]>>(table: TableBuilder, files: &[(&str, B)], expected: &[&str]) -> Report {
    let world = World::new();
    world.add(&table, files.iter().map(|(name, body)| (name, body)));
    world.check(expected).await
}
