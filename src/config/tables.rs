//! `[[tables]]`, and the config as it applies to one table.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use gluedrift_cloud::connection::Connection;
use gluedrift_core::glob::{Glob, Globs};
use gluedrift_core::glue::Table;
use gluedrift_core::kinds::Kind;
use gluedrift_repair::plan::Edit;
use gluedrift_repair::settings::{Resolution, SettingsByTable, TableSettings};
use gluedrift_scan::{ScanSettings, TablesInScope, scope};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Consumer};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableOverride {
    /// The tables that this entry is for, as `database.table`, with `*` and `?`.
    #[serde(rename = "match")]
    pub pattern: Glob,
    /// Leave them out, as `skipped`.
    pub skip: Option<bool>,
    /// Kinds of finding to leave out.
    #[serde(default)]
    pub ignore: Vec<Kind>,
    /// Columns to say nothing about.
    #[serde(default)]
    pub ignore_columns: Globs,
    pub consumers: Option<Vec<Consumer>>,
    pub requester_pays: Option<bool>,
    /// As in `[sample]`.
    pub full: Option<bool>,
    /// As in `[sample]`.
    pub deep: Option<bool>,
    /// As in `[sample]`.
    pub objects: Option<NonZeroU32>,
    /// As in `[sample]`.
    pub cold: Option<bool>,
    /// By column path: how a column with several types is resolved.
    #[serde(default)]
    pub resolve: BTreeMap<String, Resolution>,
    /// The column paths whose resolution may lose values.
    #[serde(default)]
    pub accept_loss: Vec<String>,
    /// As in `[sync]`.
    pub allow: Option<Vec<Edit>>,
    /// The partition keys that tell which partition is newer, most significant first. An empty list means none.
    pub order_by: Option<KeyNames>,
}

/// One key's name, or a list of them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a partition key's name, or a list of names")]
pub enum KeyNames {
    One(String),
    Several(Vec<String>),
}

impl KeyNames {
    fn folded(&self) -> Vec<String> {
        match self {
            Self::One(name) => vec![name.to_lowercase()],
            Self::Several(names) => names.iter().map(|name| name.to_lowercase()).collect(),
        }
    }
}

impl Config {
    /// The tables of one catalog that are in scope, each with its settings.
    pub async fn tables_in(&self, connection: &Connection) -> TablesInScope {
        let settings_of = |table: &Table| self.for_table(&table.database_name, &table.name).scan;
        scope::list(connection, &self.scope, self.fix.view_database.as_deref(), &settings_of).await
    }
}

impl SettingsByTable for Config {
    fn for_table(&self, database: &str, table: &str) -> TableSettings {
        Config::for_table(self, database, table)
    }
}

impl Config {
    pub(crate) fn for_table(&self, database: &str, table: &str) -> TableSettings {
        let scan = ScanSettings {
            ignore: self.ignore.clone(),
            for_etl: self.consumers.contains(&Consumer::Etl),
            requester_pays: self.requester_pays,
            sample: self.sampling(),
            show_values: self.show_values,
            partitions: self.scope.partitions.clone().filter(|text| !text.trim().is_empty()),
            ..ScanSettings::default()
        };
        let mut settings = TableSettings {
            scan,
            allow: self.sync.allow.clone(),
            grace: self.sync.grace.0,
            resolve: BTreeMap::new(),
            unresolved: BTreeSet::new(),
            accept_loss: Vec::new(),
            loads: self
                .loads
                .iter()
                .filter(|load| load.source.matches_table(database, table))
                .cloned()
                .collect(),
        };
        for entry in self
            .tables
            .iter()
            .filter(|entry| entry.pattern.matches_table(database, table))
        {
            entry.lay_over_scan(&mut settings.scan);
            entry.lay_over_repairs(&mut settings);
        }
        let unresolved = settings.resolve.extract_if(.., |_, action| *action == Resolution::None);
        settings.unresolved = unresolved.map(|(path, _)| path).collect();
        settings
    }
}

impl TableOverride {
    fn lay_over_scan(&self, scan: &mut ScanSettings) {
        scan.skip = self.skip.unwrap_or(scan.skip);
        scan.ignore.extend(&self.ignore);
        scan.ignore_columns.0.extend(self.ignore_columns.0.iter().cloned());
        scan.requester_pays = self.requester_pays.unwrap_or(scan.requester_pays);
        scan.sample.deep = self.deep.unwrap_or(scan.sample.deep);
        scan.sample.full = self.full.unwrap_or(scan.sample.full) || self.deep == Some(true);
        scan.sample.objects = self.objects.or(scan.sample.objects);
        scan.sample.cold = self.cold.unwrap_or(scan.sample.cold);
        if let Some(consumers) = &self.consumers {
            scan.for_etl = consumers.contains(&Consumer::Etl);
        }
        if let Some(keys) = &self.order_by {
            scan.order_by = Some(keys.folded());
        }
    }

    fn lay_over_repairs(&self, settings: &mut TableSettings) {
        for (path, action) in &self.resolve {
            settings.resolve.insert(path.to_lowercase(), action.clone());
        }
        settings
            .accept_loss
            .extend(self.accept_loss.iter().map(|path| path.to_lowercase()));
        if let Some(allow) = &self.allow {
            settings.allow.clone_from(allow);
        }
    }
}
