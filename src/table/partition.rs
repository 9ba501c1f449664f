//! Partitions: their names, and which is newer.

use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use regex::Regex;

use super::Storage;
use crate::store::Uri;
use crate::types::{DataType, Field};

pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// The value for a key that belongs to another of an Iceberg table's partition specs.
pub const NO_KEY: &str = "\0";

/// An unpartitioned table is one partition without values.
pub struct Partition {
    pub values: Vec<String>,
    /// `None` when its location is missing or not on S3.
    pub folder: Option<Uri>,
    pub storage: Arc<Storage>,
}

impl Partition {
    /// `y=2026/m=02`, with decoded values.
    pub fn name(&self, keys: &[Field]) -> String {
        let own = keys.iter().zip(&self.values).filter(|(_, value)| *value != NO_KEY);
        own.map(|(key, value)| format!("{}={value}", key.name)).join("/")
    }

    pub fn prefix(&self) -> &str {
        self.folder.as_ref().map_or("", |folder| &folder.key)
    }
}

pub fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), Into::into)
}

static TIME_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let words = "y|yr|yyyy|year|m|mm|mo|mon|month|d|dd|day|h|hh|hr|hour|min|minute|dt|ds|ts|week|quarter";
    Regex::new(&format!("(^|_)({words})$|date|time")).expect("a valid pattern")
});
static TIME_VALUE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(19|20)\d\d([-/]?\d\d([-/]?\d\d([-/ T]?\d\d.*)?)?)?$").expect("a valid pattern"));
static YEAR_LAST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.](19|20)[0-9]{2}$").expect("a valid pattern"));
static COUNTER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[vV]?\d").expect("a valid pattern"));

/// Glue keeps no order, and creation times tie after a repair, so the values say which partition is newer.
#[derive(Clone)]
pub struct Order {
    /// The keys that tell time, or else those that count, such as a batch number. Names have no order.
    time_keys: Vec<usize>,
    pub tells_time: bool,
}

impl Order {
    pub fn new(keys: &[Field], example: Option<&[String]>) -> Self {
        let value_at = |at: usize| example.and_then(|values| values.get(at)).map_or("", String::as_str);
        let mut follows_year = false;
        let mut is_time = |at: &usize| {
            let value = value_at(*at);
            let short_number = (1..=2).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_digit());
            follows_year = matches!(keys[*at].data_type, DataType::Date | DataType::Timestamp)
                || TIME_KEY.is_match(&keys[*at].name)
                || TIME_VALUE.is_match(value)
                || follows_year && short_number;
            follows_year
        };
        let time_keys: Vec<usize> = (0..keys.len()).filter(&mut is_time).collect();
        let tells_time = !time_keys.is_empty();
        let counts = |at: &usize| keys[*at].data_type.integer_bits().is_some() || COUNTER.is_match(value_at(*at));
        Self { time_keys: if tells_time { time_keys } else { (0..keys.len()).filter(counts).collect() }, tells_time }
    }

    /// Whether any partition can be older than another.
    pub fn has_ages(&self) -> bool {
        !self.time_keys.is_empty()
    }

    /// Sorts older first, in one fixed order.
    pub fn sort<T>(&self, items: &mut [T], values: impl Fn(&T) -> &[String]) {
        items.sort_by(|a, b| values(a).cmp(values(b)));
        items.sort_by_cached_key(|item| self.moment(values(item)));
    }

    /// Greater is newer, with numbers compared by value. Two regions' partitions of one day are equal.
    pub fn moment(&self, values: &[String]) -> Vec<u8> {
        let mut key = Vec::new();
        for value in self.time_keys.iter().filter_map(|at| values.get(*at)) {
            // 01-02-2026 may be January or February, so only its year is certain.
            let value = if YEAR_LAST.is_match(value) { &value[value.len() - 4..] } else { value };
            let runs = value.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            for run in runs.filter(|_| value != NULL_PARTITION) {
                let zeros = run.iter().take_while(|byte| **byte == b'0').count();
                if run[0].is_ascii_digit() {
                    key.extend([b'0', (run.len() - zeros).min(255) as u8]);
                }
                key.extend(&run[zeros..]);
            }
            key.push(0);
        }
        key
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_with_its_year_last_is_never_put_in_a_wrong_order() {
        let order = Order::new(&[Field::new("dt", DataType::String)], None);
        let moment = |value: &str| order.moment(&[value.into()]);
        assert!(moment("31-12-2025") < moment("01-01-2026"));
        assert_eq!(moment("01-02-2026"), moment("02-01-2026"));
        assert!(moment("2026-9-30") < moment("2026-10-01"));
    }
}
