//! The configuration file. Each field is documented where it is declared, and the JSON Schema is made from that.

mod daemon;
mod load;
mod tables;

use std::num::NonZeroU32;
use std::time::Duration;

use bytesize::ByteSize;
use gluedrift_cloud::catalog::Pace;
use gluedrift_cloud::service;
use gluedrift_cloud::state::Shard;
use gluedrift_core::glob::{Globs, TableFilter};
use gluedrift_core::kinds::Kind;
use gluedrift_core::section::Period;
use gluedrift_core::verdict::Severity;
use gluedrift_core::words;
use gluedrift_repair::settings::{FixSection, Load, SyncSection};
use gluedrift_scan::{Sample, Scope, allowance};

pub use self::daemon::{AlertTarget, Daemon, Dimension, Metrics, Mute, WebhookFormat};
pub use self::load::parse;
pub use self::tables::TableOverride;

words!(Consumer { Athena, Etl });

gluedrift_core::section!(Config {
    /// Where past runs are remembered: a folder, or `s3://bucket/prefix`.
    state: Option<String>,
    /// The lowest severity at which `audit` exits with 1.
    fail_on: Severity = Severity::Warning,
    /// Who reads the tables. Without `etl`, nothing is said about DynamicFrames.
    consumers: Vec<Consumer> = vec![Consumer::Athena, Consumer::Etl],
    /// Accept the charges of Requester Pays buckets.
    requester_pays: bool,
    /// Kinds of finding to leave out everywhere.
    ignore: Vec<Kind>,
    scope: Scope,
    /// The catalogs to audit. With none, the caller's own, in the default region.
    catalogs: Vec<CatalogConfig>,
    sample: Sample,
    budget: Budgets,
    glue: Glue,
    /// Settings for the tables that match. Later entries win.
    tables: Vec<TableOverride>,
    /// Glue jobs that load one table into another. Each is checked whenever its source is audited.
    loads: Vec<Load>,
    run: Daemon,
    metrics: Metrics,
    alerts: Vec<AlertTarget>,
    mutes: Vec<Mute>,
    fix: FixSection,
    sync: SyncSection,
    #[serde(skip)]
    show_values: bool,
});

gluedrift_core::section!(CatalogConfig {
    /// The catalog's id, usually an account id. By default, the caller's own.
    id: Option<String>,
    region: Option<String>,
    profile: Option<String>,
    /// A role to assume, for both Glue and S3.
    role_arn: Option<String>,
    external_id: Option<String>,
    /// Tables to audit, as `database.table`. With none, all.
    include: Globs,
    exclude: Globs,
});

gluedrift_core::section!(
    /// With state, reads are planned within them. When one runs out, the tables that were not finished are `partial`.
    Budgets {
        /// By default 2,000,000.
        requests: Option<u64>,
        /// By default 100 GiB, and with state what `sample.usd` buys too.
        #[schemars(with = "Option<String>")]
        bytes: Option<ByteSize>,
        /// By default 4h.
        time: Option<Period>,
    }
);

gluedrift_core::section!(
    /// Athena's queries draw on the same allowance of Glue requests.
    Glue {
        /// Requests that may be made at once.
        burst: NonZeroU32 = NonZeroU32::new(100).expect("not zero"),
        /// Requests a second after that.
        per_second: NonZeroU32 = NonZeroU32::new(20).expect("not zero"),
    }
);

impl Config {
    /// Whether a table is surely in scope in the catalog that a report calls `catalog`.
    pub(crate) fn admits_in(&self, catalog: &str, database: &str, table: &str) -> bool {
        let takes = |own: &CatalogConfig| own.filter().admits(database, table);
        let mut entries = self.catalogs.iter().filter(|own| own.may_be(catalog));
        let is_named = |own: &CatalogConfig| own.region.is_some() && own.account().is_some();
        self.scope.admits(database, table)
            && (entries.clone().any(|own| is_named(own) && takes(own)) || entries.all(takes))
    }

    /// Together, the shards ask no more of Glue than one process would.
    pub(crate) fn narrow_to(&mut self, shard: Shard) {
        for rate in [&mut self.glue.burst, &mut self.glue.per_second] {
            *rate = NonZeroU32::new(rate.get() / shard.count).unwrap_or(NonZeroU32::MIN);
        }
        self.scope.shard = Some(shard);
    }

    /// `[sample]`, in which `deep` implies `full`.
    pub(crate) fn sampling(&self) -> Sample {
        Sample {
            full: self.sample.full || self.sample.deep,
            ..self.sample.clone()
        }
    }

    pub fn budget(&self) -> service::Budget {
        let Sample {
            full,
            usd,
            free_transfer,
            ..
        } = self.sampling();
        let by_default = !full;
        let planned = if self.state.is_some() {
            allowance::bytes_for(usd, free_transfer)
        } else {
            0
        };
        service::Budget {
            requests: self.budget.requests.or(by_default.then_some(2_000_000)),
            bytes: self
                .budget
                .bytes
                .map(|bytes| bytes.0)
                .or(by_default.then_some(planned.saturating_add(100 << 30))),
            time: self
                .budget
                .time
                .map(|time| time.0)
                .or(by_default.then_some(Duration::from_secs(4 * 3600))),
        }
    }
}

impl CatalogConfig {
    pub fn filter(&self) -> TableFilter {
        TableFilter {
            include: self.include.clone(),
            exclude: self.exclude.clone(),
        }
    }

    fn account(&self) -> Option<&str> {
        self.id
            .as_deref()
            .or_else(|| self.role_arn.as_deref()?.split(':').nth(4))
    }

    /// Whether this entry could be the catalog that a report calls `region/id`.
    fn may_be(&self, label: &str) -> bool {
        let Some((region, id)) = label.split_once('/') else {
            return true;
        };
        self.region.as_deref().is_none_or(|own| own == region) && self.account().is_none_or(|own| own == id)
    }
}

impl Glue {
    pub(crate) fn pace(&self) -> Pace {
        Pace {
            burst: self.burst,
            per_second: self.per_second,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_share_the_glue_rate() {
        let mut config = Config::default();
        config.narrow_to(Shard { index: 0, count: 50 });
        assert_eq!((config.glue.burst.get(), config.glue.per_second.get()), (2, 1));
    }
}
