//! Fetches the columns that a load writes to.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};

use super::iceberg;
use crate::catalog::DatabaseId;
use crate::catalog::model::{Column, Table};
use crate::config::TargetName;
use crate::lake::Lake;
use crate::lakehouse::{self, Fetcher, Trouble};
use crate::service::{Failure, Meter};
use crate::store::{LocalStore, Store, Uri};
use crate::table::{TableFormat, columns_of, entry_of};
use crate::types::Field;

#[derive(Debug, Default)]
pub struct Target {
    pub columns: Vec<Field>,
    /// The paths that take no NULL.
    pub required: BTreeSet<String>,
    pub caveat: Option<&'static str>,
}

/// `source` tells the account, where a nested catalog is named without it.
pub async fn fetch(lake: &Lake, name: &TargetName, source: &Table) -> anyhow::Result<Target> {
    let fetched = match name {
        TargetName::File(place) => of_file(lake, &Uri::typed(place)).await,
        TargetName::Table { catalog, database, table } => {
            let account = source.catalog_id.as_deref().and_then(|id| id.split(':').next());
            let catalog = match (catalog, account) {
                (Some(id), Some(account)) if id.starts_with("s3tablescatalog/") => Some(format!("{account}:{id}")),
                _ => catalog.clone().or(lake.config.id.clone()),
            };
            of_catalog(lake, DatabaseId { catalog, region: None, name: database.clone() }, table).await
        }
    };
    fetched.with_context(|| format!("cannot read the target {name}"))
}

async fn of_file(lake: &Lake, at: &Uri) -> anyhow::Result<Target> {
    ensure!(at.is_local() || !lake.is_local(), "--catalog reads only files on disk");
    let store = if at.is_local() { Store::new(Arc::new(LocalStore), Meter::unlimited()) } else { lake.store(false) };
    iceberg::parse(&store.fetch(at).await.map_err(|error| anyhow!(lake.explain(&error)))?.0)
}

async fn of_catalog(lake: &Lake, mut database: DatabaseId, name: &str) -> anyhow::Result<Target> {
    let explained = |error| anyhow!(lake.explain(&error));
    let mut table = lake.catalog.table(&database.table(name)).await.map_err(explained)?;
    if let Some(link) = table.target_table.clone() {
        let catalog = link.catalog_id.or(database.catalog);
        database = DatabaseId { catalog, region: link.region, name: link.database_name };
        table = lake.catalog.table(&database.table(&link.name)).await.map_err(explained)?;
    }
    if let Some(target) = of_metadata(lake, &table).await? {
        return Ok(target);
    }
    if let Some(storage) = table.storage_descriptor.as_mut().filter(|storage| storage.columns.is_empty())
        && let Some(reference) = &storage.schema_reference
    {
        let schema = lake.catalog.schema(&database, reference).await.map_err(explained)?;
        storage.columns = columns_of(&schema).unwrap_or_default();
    }
    of_table(&table)
}

/// An Iceberg or Delta table's own schema. A role that may not read Iceberg's metadata gets Glue's copy instead.
async fn of_metadata(lake: &Lake, table: &Table) -> anyhow::Result<Option<Target>> {
    let (format, fetcher) = (TableFormat::of(table), Fetcher::new(lake.store(false)));
    let entry = entry_of(table).and_then(Uri::location).filter(|entry| entry.is_local() == lake.is_local());
    let explained = |trouble: Trouble| anyhow!(lake.explain(&trouble.into_error()));
    match format.zip(entry) {
        Some((TableFormat::Iceberg, entry)) => match lakehouse::metadata_json(&fetcher, &entry).await {
            Ok((json, _)) => iceberg::parse(&json).map(Some),
            Err(Trouble::Service(error)) if error.failure == Failure::Denied => Ok(None),
            Err(trouble) => Err(explained(trouble)),
        },
        Some((TableFormat::Delta, entry)) => {
            let columns = lakehouse::delta_columns(&fetcher, &entry).await.map_err(explained)?;
            let required = lakehouse::judged(&columns).into_iter().filter(|own| own.column.is_required);
            let required = required.map(|own| own.path).collect();
            Ok(Some(Target { columns: lakehouse::fields_of(&columns), required, caveat: None }))
        }
        _ => Ok(None),
    }
}

fn of_table(table: &Table) -> anyhow::Result<Target> {
    ensure!(!table.table_type.as_deref().is_some_and(|kind| kind.ends_with("_VIEW")), "it is a view");
    ensure!(!table.columns().is_empty(), "Glue lists no columns for it. Pass its Iceberg schema as a file instead");
    let is_false = |column: &Column, key| column.parameters.get(key).is_some_and(|v| v.eq_ignore_ascii_case("false"));
    let mut target = Target::default();
    // Glue's copy of an Iceberg schema keeps the columns that were dropped or renamed.
    for column in table.columns().iter().chain(&table.partition_keys).filter(|c| !is_false(c, "iceberg.field.current"))
    {
        let text = column.r#type.as_deref().unwrap_or_default();
        let data_type = iceberg::primitive(text).with_context(|| format!("{} has the type {text}", column.name))?;
        let field = Field::new(&column.name, data_type);
        target.required.extend(is_false(column, "iceberg.field.optional").then(|| field.name.clone()));
        if target.columns.iter().all(|held| held.name != field.name) {
            target.columns.push(field);
        }
    }
    let is_in_table_bucket = table.catalog_id.as_deref().is_some_and(|id| id.contains("s3tablescatalog"));
    if TableFormat::of(table) == Some(TableFormat::Iceberg) || is_in_table_bucket {
        let marks_required = table.columns().iter().any(|c| c.parameters.contains_key("iceberg.field.optional"));
        target.caveat = Some(match marks_required {
            true => {
                "Its Iceberg metadata could not be read. Glue's copy of the schema can lag, and marks no nested field required."
            }
            false => {
                "Its Iceberg metadata could not be read. Glue's copy of the schema can lag, and here marks no field required."
            }
        });
    }
    Ok(target)
}
