//! The flags that commands share. They win over `GLUEDRIFT_*` variables, which win over the config file.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use clap::builder::BoolishValueParser;
use gluedrift_core::section::Period;

use crate::config::Config;

/// What every command that reads a catalog takes.
#[derive(Args, Clone, Default)]
pub struct Common {
    /// Databases, with * and ?. Repeatable [default: all]
    #[arg(
        long,
        short,
        value_name = "GLOB",
        env = "GLUEDRIFT_DATABASE",
        value_delimiter = ',',
        help_heading = "Scope"
    )]
    pub database: Vec<String>,
    /// Tables, as NAME or DATABASE.NAME, with * and ?. Repeatable [default: all]
    #[arg(
        long,
        short,
        value_name = "GLOB",
        env = "GLUEDRIFT_TABLE",
        value_delimiter = ',',
        help_heading = "Scope"
    )]
    pub table: Vec<String>,
    /// A Glue partition expression, such as "dt >= '2026-01-01'"
    #[arg(long, value_name = "EXPR", env = "GLUEDRIFT_PARTITIONS", help_heading = "Scope")]
    pub partitions: Option<String>,
    /// Another account's catalog
    #[arg(long, value_name = "ID", env = "GLUEDRIFT_CATALOG_ID", help_heading = "Scope")]
    pub catalog_id: Option<String>,
    /// An AWS profile
    #[arg(long, env = "GLUEDRIFT_PROFILE", help_heading = "Scope")]
    pub profile: Option<String>,
    /// An AWS region
    #[arg(long, env = "GLUEDRIFT_REGION", help_heading = "Scope")]
    pub region: Option<String>,
    /// Instead of AWS: the JSON that `aws glue get-tables` and `get-partitions` print, with locations on disk
    #[arg(long, value_name = "PATH", env = "GLUEDRIFT_CATALOG", help_heading = "Scope")]
    pub catalog: Option<PathBuf>,

    /// A TOML file: a path or s3://
    #[arg(long, short, value_name = "FILE", env = "GLUEDRIFT_CONFIG")]
    pub config: Option<String>,
    /// The config's text, where no file can be mounted. A file wins over it
    #[arg(long, env = "GLUEDRIFT_CONFIG_TOML", hide = true, hide_env_values = true)]
    pub config_toml: Option<String>,
    /// Where past runs are remembered: a folder or s3://
    #[arg(long, value_name = "LOCATION", env = "GLUEDRIFT_STATE")]
    pub state: Option<String>,

    /// Read every object, with no allowance, and lift the default budgets
    #[arg(long, env = "GLUEDRIFT_FULL", value_parser = BoolishValueParser::new(), help_heading = "Reading")]
    pub full: bool,
    /// As --full, and decode every Parquet and ORC page
    #[arg(long, env = "GLUEDRIFT_DEEP", value_parser = BoolishValueParser::new(), help_heading = "Reading")]
    pub deep: bool,
    /// Reads within the region cost no transfer, as through an S3 gateway endpoint
    #[arg(long, env = "GLUEDRIFT_FREE_TRANSFER", value_parser = BoolishValueParser::new(), help_heading = "Reading")]
    pub free_transfer: bool,
    /// Also read old objects in classes that charge for retrieval
    #[arg(long, env = "GLUEDRIFT_READ_COLD", value_parser = BoolishValueParser::new(), help_heading = "Reading")]
    pub read_cold: bool,
    /// Accept the charges of Requester Pays buckets
    #[arg(long, env = "GLUEDRIFT_REQUESTER_PAYS", value_parser = BoolishValueParser::new(), help_heading = "Reading")]
    pub requester_pays: bool,
    /// Stop after this many requests [default: 2000000]
    #[arg(long, value_name = "N", env = "GLUEDRIFT_MAX_REQUESTS", help_heading = "Reading")]
    pub max_requests: Option<u64>,
    /// Stop after reading this much [default: 100GiB, and with --state what the allowance buys too]
    #[arg(long, value_name = "SIZE", env = "GLUEDRIFT_MAX_BYTES", help_heading = "Reading")]
    pub max_bytes: Option<ByteSize>,
    /// Stop after this long [default: 4h]
    #[arg(long, value_name = "TIME", env = "GLUEDRIFT_MAX_TIME", value_parser = humantime::parse_duration, help_heading = "Reading")]
    pub max_time: Option<Duration>,
}

impl Common {
    pub(super) fn lay_over(&self, config: &mut Config) {
        let Config {
            scope,
            sample,
            budget,
            state,
            requester_pays,
            ..
        } = config;
        scope.databases.replace_if_given(&self.database);
        scope.tables.replace_if_given(&self.table);
        scope.partitions = self
            .partitions
            .clone()
            .or(scope.partitions.take())
            .filter(|text| !text.trim().is_empty());
        *state = self.state.clone().or(state.take()).filter(|place| !place.is_empty());
        *requester_pays |= self.requester_pays;
        sample.full |= self.full;
        sample.deep |= self.deep;
        sample.free_transfer |= self.free_transfer;
        sample.cold |= self.read_cold;
        budget.requests = self.max_requests.or(budget.requests);
        budget.bytes = self.max_bytes.or(budget.bytes);
        budget.time = self.max_time.map(Period).or(budget.time);
    }
}
