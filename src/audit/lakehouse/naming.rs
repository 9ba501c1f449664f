//! A snapshot's partitions as the ledger knows them: under one list of keys, whichever spec each was written with.

use std::sync::Arc;

use itertools::Itertools;

use crate::catalog::Expression;
use crate::catalog::model::{self, SerdeInfo, StorageDescriptor, Table};
use crate::lakehouse::tally::{Group, Partitioned};
use crate::lakehouse::{Key, Transform};
use crate::service::Result;
use crate::sql;
use crate::table::{NO_KEY, NULL_PARTITION, Partition, Storage, formats, library};
use crate::types::Field;

pub struct Naming<'a> {
    specs: &'a [&'a [Key]],
    /// Every spec's keys, the current one's first. So partitions of a newer spec sort as newer.
    pub keys: Vec<Field>,
    storage: Arc<Storage>,
}

/// The SQL that gives a key's value, where there is any.
fn term(key: &Key) -> Option<String> {
    let source = key.source.iter().map(|name| sql::identifier(&name.to_lowercase())).join(".");
    match key.transform {
        _ if source.is_empty() => None,
        Transform::Identity => Some(source),
        Transform::Period(length) => Some(format!("substr(date_format({source}, '%Y-%m-%d-%H'), 1, {length})")),
        Transform::Truncate(width) if key.data_type.is_text() => Some(format!("substr({source}, 1, {width})")),
        Transform::Truncate(_) | Transform::Bucket(_) => None,
    }
}

impl<'a> Naming<'a> {
    pub fn new(specs: &'a [&'a [Key]], columns: &[Field]) -> Self {
        let descriptor = StorageDescriptor {
            input_format: Some(formats(library::PARQUET).0.into()),
            serde_info: Some(SerdeInfo {
                serialization_library: Some(library::PARQUET.into()),
                ..SerdeInfo::default()
            }),
            ..StorageDescriptor::default()
        };
        let keys = specs.iter().copied().flatten().map(|key| Field::new(&key.name, key.data_type.clone())).collect();
        Self { specs, keys, storage: Storage::new(&Table::default(), columns, descriptor, false).into() }
    }

    fn all_keys(&self) -> impl Iterator<Item = &Key> {
        self.specs.iter().copied().flatten()
    }

    pub fn terms(&self) -> Vec<Option<String>> {
        self.all_keys().map(term).collect()
    }

    pub fn partition(&self, group: &Group) -> Arc<Partition> {
        let of_spec = |(at, keys): (usize, &&[Key])| {
            if at == group.spec { group.values.to_vec() } else { vec![NO_KEY.to_owned(); keys.len()] }
        };
        let values = self.specs.iter().enumerate().filter(|_| !group.values.is_empty()).flat_map(of_spec).collect();
        Arc::new(Partition { values, folder: None, storage: self.storage.clone() })
    }

    /// A value for each key, by which to tell whether it orders partitions. A bucket's number never does.
    pub fn example(&self, partitions: &[Arc<Partition>]) -> Vec<String> {
        let example = |(at, key): (usize, &Key)| {
            let mut values = partitions.iter().filter_map(|partition| partition.values.get(at));
            let value = values.find(|value| ![NO_KEY, NULL_PARTITION].contains(&value.as_str()));
            value.filter(|_| !matches!(key.transform, Transform::Bucket(_))).cloned().unwrap_or_default()
        };
        self.all_keys().enumerate().map(example).collect()
    }
}

/// Keeps the partitions that `--partitions` selects. Those of a spec without its keys are not among them.
pub fn narrow(partitioned: &mut Partitioned, expression: &str) -> Result<()> {
    let parse = |keys: &&[Key]| {
        let keys = keys.iter().map(|key| model::Column::new(&key.name, &key.data_type)).collect_vec();
        Expression::parse(expression, &keys)
    };
    let filters = partitioned.specs.iter().map(parse).collect_vec();
    if let [Err(error), rest @ ..] = &filters[..]
        && rest.iter().all(Result::is_err)
    {
        return Err(error.clone());
    }
    partitioned.groups.retain(|group| filters[group.spec].as_ref().is_ok_and(|filter| filter.matches(group.values)));
    Ok(())
}
