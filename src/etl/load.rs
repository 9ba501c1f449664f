//! A frame held against a target, as Spark resolves an insert.

use std::cmp::Ordering;

use itertools::Itertools;
use serde::Serialize;

use super::conformed::conform;
use super::frame::{Column, path_of};
use super::loss::{self, Count};
use super::target::Target;
use crate::config::{Load, TableSettings};
use crate::engines::dynamic_frame::type_name;
use crate::engines::spark::{self, Misfit};
use crate::profile::{ELEMENT, KEY, VALUE};
use crate::report::words;
use crate::types::{DataType, Field, is_within};

const CANNOT_SAFELY_CAST: &str = "CANNOT_SAFELY_CAST";

words!(Cause { UnsafeCast, MissingColumn, ExtraColumn, LossyCast, RequiredNull, DoesNotFit, Misordered, Unverified });

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub cause: Cause,
    pub column: String,
    pub frame_type: Option<String>,
    pub target_type: Option<String>,
    pub message: String,
    /// What the job fails with. Without one, it goes wrong silently.
    pub error: Option<&'static str>,
    pub count: Option<Count>,
    /// The partitions that have this problem when they are loaded alone, newest first, 1,000 at most.
    pub partitions: Vec<String>,
    pub partition_count: u64,
    #[serde(skip)]
    pub first_partition: Option<String>,
    /// The oldest of the newest run of affected partitions.
    #[serde(skip)]
    pub unbroken_since: Option<String>,
    pub in_newest_partition: bool,
    /// A load of all the partitions together does not have it.
    pub only_alone: bool,
    /// The column has no problem once the job reads through the emitted module.
    pub repaired_by_module: bool,
}

impl Problem {
    pub fn new(cause: Cause, column: &str, message: String) -> Self {
        Self {
            cause,
            column: column.into(),
            frame_type: None,
            target_type: None,
            message,
            error: None,
            count: None,
            partitions: Vec::new(),
            partition_count: 0,
            first_partition: None,
            unbroken_since: None,
            in_newest_partition: false,
            only_alone: false,
            repaired_by_module: false,
        }
    }

    pub fn failing(self, error: &'static str) -> Self {
        Self { error: Some(error), ..self }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.cause, &self.column) == (other.cause, &other.column)
            && (self.cause != Cause::DoesNotFit || self.error == other.error)
    }

    /// Statistics can leave open whether any value is affected.
    pub fn is_certain(&self) -> bool {
        self.count.is_none_or(|count| count.least > 0)
    }

    pub fn remedy(&self) -> &'static str {
        match self.cause {
            _ if self.repaired_by_module => {
                "Read through the module that `gluedrift etl --emit pyspark` prints, and mark the load as conformed."
            }
            Cause::UnsafeCast => "Resolve the column to the target's type, and read through `--emit pyspark`'s module.",
            Cause::MissingColumn | Cause::ExtraColumn => {
                "Select the target's columns in the job, or change the target."
            }
            Cause::LossyCast => "Correct the values, resolve the column to a type that holds them, or accept the loss.",
            Cause::RequiredNull => "Fill or filter the NULLs in the job, or make the field optional.",
            Cause::DoesNotFit => "Widen the target's column.",
            Cause::Misordered => "Select the columns in the target's order, or write by name and mark the load so.",
            Cause::Unverified => "Declare the column's fields in the source table.",
        }
    }
}

pub fn check(frame: &Column, target: &Target, load: &Load, settings: &TableSettings) -> Vec<Problem> {
    let walk = |frame: &Column, problems| {
        let mut walk = Walk { target, by_name: load.by_name, problems };
        walk.fields(frame, &target.columns, "");
        walk.problems
    };
    let mut as_it_is = if load.conformed { Vec::new() } else { walk(frame, Vec::new()) };
    if !load.conformed && as_it_is.is_empty() {
        return as_it_is;
    }
    let (conformed, losses) = conform(frame, settings);
    let left = walk(&conformed, losses);
    for problem in &mut as_it_is {
        problem.repaired_by_module = !left.iter().any(|other| is_within(&other.column, &problem.column));
    }
    if load.conformed { left } else { as_it_is }
}

struct Walk<'a> {
    target: &'a Target,
    by_name: bool,
    problems: Vec<Problem>,
}

fn frame_type(column: &Column) -> String {
    let mut names = column.branches.iter().map(|branch| type_name(&branch.data_type));
    match column.branches.len() {
        0 => "null".into(),
        1 => names.join(""),
        _ => format!("choice<{}>", names.join(",")),
    }
}

impl Walk<'_> {
    fn note(&mut self, problem: Problem, column: Option<&Column>, to: Option<&DataType>) {
        self.problems.push(Problem {
            frame_type: column.map(frame_type),
            target_type: to.map(ToString::to_string),
            ..problem
        });
    }

    /// Spark's errors for a missing field and for an extra one, given how the frame's count compares with the target's.
    fn count_errors(&self, count: Ordering, is_top: bool) -> (Option<&'static str>, Option<&'static str>) {
        let missing = match count {
            _ if self.by_name => Some("CANNOT_FIND_DATA"),
            // By position, Spark counts the columns and never looks at their names.
            Ordering::Less => Some(if is_top { "NOT_ENOUGH_DATA_COLUMNS" } else { "STRUCT_MISSING_FIELDS" }),
            _ => None,
        };
        let extra = match (count, is_top) {
            (Ordering::Greater, true) => Some("TOO_MANY_DATA_COLUMNS"),
            (Ordering::Greater, false) => Some("EXTRA_STRUCT_FIELDS"),
            _ => self.by_name.then_some(if is_top { "EXTRA_COLUMNS" } else { "EXTRA_STRUCT_FIELDS" }),
        };
        (missing, extra)
    }

    fn fields(&mut self, parent: &Column, wanted: &[Field], path: &str) {
        let held = parent.fields();
        let names = held.iter().map(|column| column.name.to_lowercase()).collect_vec();
        let place = |field: &Field| names.iter().position(|name| *name == field.name);
        let (too_few, too_many) = self.count_errors(held.len().cmp(&wanted.len()), path.is_empty());
        for (at, field) in wanted.iter().enumerate().filter(|(_, field)| place(field).is_none()) {
            let path = path_of(path, &field.name);
            let mut message = String::from(match parent.child(&field.name) {
                Some(column) if column.branches.is_empty() => "it has no values, so the frame lacks it",
                _ => "the frame has no such column",
            });
            if !self.by_name && held.len() == wanted.len() {
                message += &format!("; by position it gets the values of {}", held[at].name);
            }
            let problem = Problem { error: too_few, ..Problem::new(Cause::MissingColumn, &path, message) };
            self.note(problem, None, Some(&field.data_type));
        }
        let is_wanted = |name: &String| wanted.iter().any(|field| field.name == *name);
        for (column, name) in held.iter().zip(&names).filter(|(_, name)| !is_wanted(name)) {
            let problem =
                Problem::new(Cause::ExtraColumn, &path_of(path, name), "the target has no such column".into());
            self.note(Problem { error: too_many, ..problem }, Some(column), None);
        }
        for (field, at) in wanted.iter().filter_map(|field| Some((field, place(field)?))) {
            self.value(held[at], &field.data_type, &path_of(path, &field.name));
        }
        // Among the columns that both have, so that one missing column does not displace all the later ones.
        let shared = wanted.iter().filter(|field| place(field).is_some());
        let mut displaced =
            shared.zip(names.iter().filter(|name| is_wanted(name))).filter(|(field, name)| field.name != **name);
        if let Some((field, name)) = displaced.next().filter(|_| !self.by_name) {
            let others = displaced.count();
            let more = if others == 1 { "1 more column is".into() } else { format!("{others} more columns are") };
            let message = format!("by position it gets the values of {name}, and {more} out of order");
            self.note(
                Problem::new(Cause::Misordered, &path_of(path, &field.name), message),
                None,
                Some(&field.data_type),
            );
        }
    }

    fn value(&mut self, column: &Column, to: &DataType, path: &str) {
        if column.nulls > 0 && self.target.required.contains(path) {
            let count = Count { least: if column.nulls_are_a_bound { 0 } else { column.nulls }, most: column.nulls };
            let would = if count.least == 0 { "may" } else { "would" };
            let message = format!("it is required, and {would} get {}", count.of("NULL"));
            let problem = Problem::new(Cause::RequiredNull, path, message).failing("NOT_NULL_ASSERT_VIOLATION");
            self.note(Problem { count: Some(count), ..problem }, Some(column), Some(to));
        }
        let refusal = match &column.branches[..] {
            [] => return,
            [only] if spark::stores(&only.data_type, to) => return self.contents(column, to, path),
            [_] => format!("Spark will not store {} as {to}", frame_type(column)),
            _ => format!("{} becomes a struct, which Spark will not store as {to}", frame_type(column)),
        };
        self.note(Problem::new(Cause::UnsafeCast, path, refusal).failing(CANNOT_SAFELY_CAST), Some(column), Some(to));
    }

    fn contents(&mut self, column: &Column, to: &DataType, path: &str) {
        let parts: &[(&str, &DataType)] = match to {
            _ if to.is_nested() && column.hides_fields() && (column.is_opaque || matches!(to, DataType::Struct(_))) => {
                let message = "its contents are unknown, since the source does not declare them".into();
                return self.note(Problem::new(Cause::Unverified, path, message), Some(column), Some(to));
            }
            DataType::Struct(fields) => return self.fields(column, fields, path),
            DataType::Array(element) => &[(ELEMENT, element)],
            DataType::Map(key, value) => &[(KEY, key), (VALUE, value)],
            _ => return self.scalar(column, to, path),
        };
        for (key, to) in parts {
            if let Some(part) = column.child(key) {
                self.value(part, to, &path_of(path, key));
            }
        }
    }

    fn scalar(&mut self, column: &Column, to: &DataType, path: &str) {
        for (misfit, count) in loss::misfits(&column.branches, to) {
            let error = match misfit {
                Misfit::TooLong => Some("EXCEED_LIMIT_LENGTH"),
                _ => misfit.is_fatal().then_some("CAST_OVERFLOW_IN_TABLE_INSERT"),
            };
            let problem = Problem::new(Cause::DoesNotFit, path, loss::describe(misfit, count, to));
            self.note(Problem { error, count: Some(count), ..problem }, Some(column), Some(to));
        }
    }
}
