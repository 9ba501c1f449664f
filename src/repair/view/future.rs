//! Sends partitions that do not exist yet through a helper, by projection, where the keys are dates.

use chrono::Datelike;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::filter;
use crate::catalog::model::Parameters;
use crate::java::TimePattern;
use crate::sql::identifier;
use crate::table::{Definition, Partition};
use crate::types::{DataType, Field};

const DATE_FORMATS: [&str; 6] =
    ["yyyy-MM-dd", "yyyyMMdd", "yyyy/MM/dd", "yyyy-MM-dd-HH", "yyyy/MM/dd/HH", "yyyyMMddHH"];
/// Month, day and hour: the range of each.
const PARTS: [(u32, u32); 3] = [(1, 12), (1, 31), (0, 23)];
const TEMPLATE: &str = "storage.location.template";

/// The partitions after one, by their date keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Future {
    /// The values of the last partition that is not included.
    pub last: Vec<String>,
    /// The positions of the keys that tell the date, and their values in `last`.
    after: Vec<(usize, String)>,
    /// For separate year, month and day keys: the last year that is included.
    last_year: Option<i32>,
    pub projection: Parameters,
}

fn format_of(value: &str) -> Option<(&'static str, bool)> {
    let fits = |format: &'static str| {
        let pattern = TimePattern::new(format)?;
        pattern
            .parse(value)
            .filter(|at| pattern.format(*at) == value && at.year() >= 1990)
            .map(|_| (format, pattern.has_time))
    };
    DATE_FORMATS.into_iter().find_map(fits)
}

/// A partition's location with a placeholder for each of its values.
fn template(table: &Definition, partition: &Partition) -> Option<String> {
    let address = partition.folder.as_ref()?.address();
    let (mut head, mut tail) = (address.as_str(), String::new());
    for (key, value) in table.keys.iter().zip(&partition.values).rev() {
        let (before, after) = head.rsplit_once(&format!("{value}/"))?;
        // The value 3 in the folder `month=03` says nothing of where 10 will be.
        if before.ends_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        (head, tail) = (before, format!("${{{}}}/{after}{tail}", key.name));
    }
    Some(format!("{head}{tail}")).filter(|_| !head.contains("${"))
}

/// Year, month and day as one number, such as 20260301.
fn number(mut parts: impl Iterator<Item = Option<i64>>) -> Option<i64> {
    parts.try_fold(0i64, |number, part| number.checked_mul(100)?.checked_add(part?))
}

impl Future {
    /// The partitions after `values`, in folders like that of `model`.
    pub fn after(table: &Definition, model: &Partition, values: &[String], this_year: i32) -> Option<Self> {
        let keys = &table.keys;
        let mut future = Self {
            last: values.to_vec(),
            after: Vec::new(),
            last_year: None,
            projection: Parameters::from([("projection.enabled".into(), "true".into())]),
        };
        let dated = values.iter().enumerate().filter_map(|(at, value)| Some((at, format_of(value)?))).exactly_one();
        match dated.ok().filter(|(at, _)| keys[*at].data_type != DataType::Timestamp) {
            Some((at, (format, is_hourly))) => future.project_date(keys, at, format, is_hourly),
            None => future.project_parts(keys, this_year + 1)?,
        }
        if table.projection.is_some() {
            // The source already says where its partitions will be.
            let own = table.raw.parameters.iter().filter(|(key, _)| key.starts_with("projection.") || *key == TEMPLATE);
            future.projection = own.map(|(key, value)| (key.clone(), value.clone())).collect();
            future.last_year = future.last_year.map(|_| 9999);
            return Some(future);
        }
        future.projection.insert(TEMPLATE.into(), template(table, model)?);
        // Trino fails every query of a table that projects a key of any other type.
        let is_projectable = |key: &Field| match key.data_type {
            DataType::String | DataType::Varchar(_) => true,
            DataType::Int | DataType::BigInt => future.last_year.is_some(),
            DataType::Date => future.last_year.is_none(),
            _ => false,
        };
        (future.after.len() == keys.len() && keys.iter().all(is_projectable)).then_some(future)
    }

    /// Takes in the key at this position, with these projection settings.
    fn project(&mut self, keys: &[Field], at: usize, settings: &[(&str, &str)]) {
        self.after.push((at, self.last[at].clone()));
        for (name, value) in settings {
            self.projection.insert(format!("projection.{}.{name}", keys[at].name), (*value).into());
        }
    }

    fn project_date(&mut self, keys: &[Field], at: usize, format: &str, is_hourly: bool) {
        // Two days ahead covers every time zone.
        let range = format!("{},NOW+2DAYS", self.last[at]);
        let unit = if is_hourly { "HOURS" } else { "DAYS" };
        let settings =
            [("type", "date"), ("format", format), ("range", &range), ("interval", "1"), ("interval.unit", unit)];
        self.project(keys, at, &settings);
    }

    /// A year, and the month, day and hour that follow it.
    fn project_parts(&mut self, keys: &[Field], last_year: i32) -> Option<()> {
        let is_year =
            |value: &String| value.len() == 4 && value.parse().is_ok_and(|year| (1990..=last_year).contains(&year));
        let year = self.last.iter().position(is_year)?;
        self.last_year = Some(last_year);
        self.project(keys, year, &[("type", "integer"), ("range", &format!("{},{last_year}", self.last[year]))]);
        for (at, (least, most)) in (year + 1..self.last.len()).zip(PARTS) {
            self.last[at].parse().ok().filter(|number| (least..=most).contains(number))?;
            let (range, digits) = (format!("{least},{most}"), self.last[at].len().to_string());
            self.project(keys, at, &[("type", "integer"), ("range", &range), ("digits", &digits)]);
        }
        Some(())
    }

    /// Whether other partitions agree on the width of each part, so that 10 is known to be followed by 01 or by 1.
    pub fn settle_digits<'a>(&mut self, table: &Definition, known: impl Iterator<Item = &'a Partition> + Clone) {
        for (at, _) in self.after.iter().skip(1).filter(|_| table.projection.is_none()) {
            let narrowest =
                known.clone().filter_map(|partition| partition.values.get(*at)).map(String::len).min().unwrap_or(2);
            self.projection.insert(format!("projection.{}.digits", table.keys[*at].name), narrowest.to_string());
        }
    }

    fn bounds(&self) -> Option<(i64, i64)> {
        let (first, last) = (self.after.iter().map(|(_, value)| value.parse().ok()), i64::from(self.last_year?));
        Some((number(first)? + 1, (last + 1) * 100i64.pow(self.after.len() as u32 - 1) - 1))
    }

    pub fn contains(&self, values: &[String]) -> bool {
        match (self.bounds(), &self.after[..]) {
            (Some((first, last)), after) => number(after.iter().map(|(at, _)| values.get(*at)?.parse().ok()))
                .is_some_and(|number| (first..=last).contains(&number)),
            (None, after) => after
                .iter()
                .all(|(at, newest)| values.get(*at).is_some_and(|value| value > newest && value.as_str() < "9")),
        }
    }

    /// Never NULL, so that it can be negated.
    pub fn condition(&self, table: &Definition) -> String {
        if let Some((first, last)) = self.bounds() {
            let parts =
                self.after.iter().map(|(at, _)| format!("TRY_CAST({} AS bigint)", identifier(&table.keys[*at].name)));
            return format!(
                "coalesce({}, 0) BETWEEN {first} AND {last}",
                parts.reduce(|number, part| format!("({number}) * 100 + {part}")).unwrap_or_default()
            );
        }
        let (key, newest) = (&table.keys[self.after[0].0], &self.after[0].1);
        let name = identifier(&key.name);
        // Text that is no date, such as `tmp`, stays with the source.
        let is_date = if key.data_type.is_text() { format!(" AND {name} < '9'") } else { String::new() };
        format!("{name} IS NOT NULL AND {name} > {}{is_date}", filter::value(key, newest))
    }

    /// Whether the projection yields this partition's values, and looks for it where it is.
    pub fn finds(&self, table: &Definition, partition: &Partition) -> bool {
        // A source that projects its partitions has lent its own settings.
        let Some(template) = self.projection.get(TEMPLATE).filter(|_| table.projection.is_none()) else { return true };
        let mut folder = template.clone();
        for (key, value) in table.keys.iter().zip(&partition.values) {
            let setting = |name: &str| self.projection.get(&format!("projection.{}.{name}", key.name));
            let digits = setting("digits").and_then(|digits| digits.parse().ok()).unwrap_or(0);
            let is_yielded = match setting("format") {
                Some(format) => format_of(value).is_some_and(|(own, _)| own == format),
                None => value.parse::<u32>().is_ok_and(|number| format!("{number:0digits$}") == *value),
            };
            if !is_yielded {
                return false;
            }
            folder = folder.replace(&format!("${{{}}}", key.name), value);
        }
        partition.folder.as_ref().is_some_and(|own| own.address() == folder)
    }
}
