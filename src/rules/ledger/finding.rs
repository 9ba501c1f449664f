//! Writes the causes of one kind on one column as a finding.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::{Cause, Ledger, MAX_EXAMPLES, absorb};
use crate::report::{Basis, Evidence, Finding, Kind, Severity};
use crate::rules::Observed;
use crate::rules::timeline::Row;
use crate::sql;
use crate::table::{NO_KEY, NULL_PARTITION, Order, Partition};
use crate::types::{DataType, Field};

const MAX_PARTITIONS: usize = 1000;

pub fn finding_id(catalog: &str, database: &str, table: &str, kind: Kind, column: Option<&str>) -> String {
    let parts = [catalog, database, table, &kind.to_string(), column.unwrap_or_default()];
    format!("{:016x}", xxh3_64(parts.join("\0").as_bytes()))
}

impl Ledger<'_> {
    /// The finding, and its oldest and newest partitions.
    pub(super) fn finding(
        &self,
        kind: Kind,
        mut causes: Vec<Cause>,
        order: &Order,
        rows: &[Row],
    ) -> (Finding, Vec<Arc<Partition>>) {
        let newest = rows.last().map(|row| order.moment(&row.partition.values));
        causes.sort_by_key(|Cause { symptom, .. }| {
            (Reverse((symptom.severity, symptom.impact, symptom.kind == kind)), symptom.message.clone())
        });
        let is_harmless = causes[0].symptom.severity == Severity::Info;
        causes.retain(|cause| is_harmless || cause.symptom.severity > Severity::Info);
        let mut symptom = causes[0].symptom.clone();
        causes[1..].iter().for_each(|cause| absorb(&mut symptom, &cause.symptom));
        let mut partitions = causes.iter_mut().flat_map(|cause| std::mem::take(&mut cause.partitions)).collect_vec();
        order.sort(&mut partitions, |partition| &partition.values);
        partitions.dedup_by(|a, b| a.values == b.values);
        let (keys, database, table) = (self.keys, &self.table.database_name, &self.table.name);
        let finding = Finding {
            id: finding_id(self.catalog, database, table, kind, symptom.column.as_deref()),
            kind,
            severity: symptom.severity,
            impact: symptom.impact,
            catalog: self.catalog.into(),
            database: database.clone(),
            table: table.clone(),
            partitions: partitions.iter().rev().take(MAX_PARTITIONS).map(|partition| partition.name(keys)).collect(),
            partition_count: partitions.len() as u64,
            evidence: Evidence {
                basis: if causes.iter().all(|cause| cause.proven) { Basis::Proven } else { Basis::Sampled },
                examples: causes
                    .iter()
                    .flat_map(|cause| &cause.examples)
                    .take(MAX_EXAMPLES)
                    .map(|(_, example)| example.clone())
                    .collect(),
                count: symptom.count,
                first_partition: partitions.first().map(|partition| partition.name(keys)),
                in_newest_partition: partitions
                    .last()
                    .zip(newest)
                    .is_none_or(|(last, newest)| *order.moment(&last.values) >= *newest),
                unbroken_since: unbroken_since(&partitions, rows, order).map(|partition| partition.name(keys)),
                athena_error: symptom.athena_error.map(Into::into),
                query: self.query(kind, symptom.column.as_deref(), partitions.last()),
                renamed_to: symptom.renamed_to,
                also: causes[1..]
                    .iter()
                    .map(|cause| cause.symptom.message.clone())
                    .filter(|also| *also != symptom.message)
                    .unique()
                    .take(5)
                    .collect(),
            },
            column: symptom.column,
            declared: symptom.declared,
            observed: match symptom.observed {
                Observed::Nothing => None,
                Observed::Types(types) => Some(types.to_string()),
                Observed::Words(words) => Some(words),
            },
            message: symptom.message,
            remedy: symptom.remedy,
        };
        let edges = partitions.first().into_iter().chain(partitions.last()).filter(|_| !is_harmless).cloned().collect();
        (finding, edges)
    }

    fn query(&self, kind: Kind, path: Option<&str>, partition: Option<&Arc<Partition>>) -> Option<String> {
        let holds = |name: &str| {
            path.and_then(|path| path.strip_prefix(name))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let column = self.columns.iter().find(|column| holds(&column.name)).map(|column| sql::identifier(&column.name));
        let (list, limit) = match (kind, column) {
            (Kind::AllNullColumn | Kind::MissingColumn | Kind::NullRateShift, Some(column)) => {
                (format!("count(*), count({column})"), "")
            }
            (Kind::UnregisteredPartition | Kind::EmptyPartition | Kind::ArchivedObjects, _) => ("count(*)".into(), ""),
            (_, column) => (format!("\"$path\", {}", column.as_deref().unwrap_or("*")), " LIMIT 1000"),
        };
        let test = |(at, (key, value)): (usize, (&Field, &String))| {
            let term = self.key_terms.get(at).cloned().unwrap_or_else(|| Some(sql::identifier(&key.name)))?;
            Some(match &key.data_type {
                _ if value == NULL_PARTITION => format!("{term} IS NULL"),
                DataType::String => format!("{term} = {}", sql::literal(value)),
                typed => format!("{term} = CAST({} AS {})", sql::literal(value), typed.trino()),
            })
        };
        let values = self.keys.iter().zip(partition.iter().flat_map(|partition| &partition.values)).enumerate();
        let tests: Vec<String> = values.filter(|(_, (_, value))| *value != NO_KEY).map(test).collect::<Option<_>>()?;
        let filter = if tests.is_empty() { String::new() } else { format!(" WHERE {}", tests.join(" AND ")) };
        Some(format!(
            "SELECT {list} FROM {}{filter}{limit}",
            sql::relation(&self.table.database_name, &self.table.name)
        ))
    }
}

/// The oldest affected partition that is newer than every clean moment before the newest affected one.
fn unbroken_since<'a>(affected: &'a [Arc<Partition>], rows: &[Row], order: &Order) -> Option<&'a Arc<Partition>> {
    let moment = |partition: &Arc<Partition>| order.moment(&partition.values);
    let mut read = rows.iter().rev().map(|row| moment(&row.partition)).peekable();
    let mut since = affected.last()?;
    for earlier in affected.iter().rev() {
        let began = moment(since);
        while read.next_if(|read| *read >= began).is_some() {}
        if read.peek().is_some_and(|clean| *clean > moment(earlier)) {
            break;
        }
        since = earlier;
    }
    Some(since)
}
