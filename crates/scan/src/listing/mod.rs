//! Finds a table's objects, folder by folder, in as few listings as will do.

mod ends;
mod pages;
mod span;
pub mod symlink;
mod walk;

use std::borrow::Cow;

use gluedrift_core::engines;
use gluedrift_core::error::Error;
use gluedrift_core::extent::Extent;
use gluedrift_core::object::{Object, Uri};

pub use self::ends::{first_page, last_page};
pub(crate) use self::pages::FolderPages;
pub use self::walk::{KeyRange, Walk};

/// A prefix at which a listing may be split.
#[derive(Clone)]
pub struct Mark<'a> {
    pub prefix: Cow<'a, str>,
    /// Newer is greater, and is listed first.
    pub urgency: u64,
    /// A partition's own folder, which is reported even when empty.
    pub registered: bool,
}

impl<'a> Mark<'a> {
    /// For a folder that the listing came upon.
    fn found(root: &Uri, prefix: Cow<'a, str>) -> Self {
        Self {
            urgency: urgency_of(prefix.get(root.key.len()..).unwrap_or_default()),
            prefix,
            registered: false,
        }
    }
}

/// One prefix to list, and what is known to lie under it.
pub struct Area<'a> {
    pub root: Uri,
    /// Sorted, and none inside another.
    pub marks: Vec<Mark<'a>>,
    /// Gives the length of the folder that an unmarked key belongs to. Without it, such keys are passed over.
    pub unmarked: Option<&'a (dyn Fn(&str) -> usize + Sync)>,
    /// The ranges that need no listing in this run, in order.
    pub resting: Vec<KeyRange>,
}

impl Area<'_> {
    /// Whether the subfolders of an unmarked folder are folders in their own right, or only part of it.
    fn has_folders_within(&self, prefix: &str) -> bool {
        self.unmarked
            .is_some_and(|length| length(&format!("{prefix}any/any")) != prefix.len())
    }
}

pub struct Folder {
    pub at: Uri,
    pub registered: bool,
    pub urgency: u64,
    /// In key order, without those that Athena passes over.
    pub objects: Vec<Object>,
    /// A data file that Athena passes over because of its name.
    pub hidden: Option<Box<Object>>,
    /// The listing reached the folder's end.
    pub extent: Extent,
}

pub enum Listed {
    Folder(Folder),
    Failed(Error),
}

/// Whether Athena reads an object that lies at `relative` below a table's or partition's folder.
pub fn is_read(relative: &str, object: &Object) -> bool {
    object.size > 0 && engines::reads(relative)
}

/// Whether an object that Athena skips looks like data, and not like a marker or a write in progress.
fn is_hidden_data(relative: &str, object: &Object) -> bool {
    let is_data = [".parquet", ".orc", ".avro", ".csv", ".tsv", ".json", ".gz"]
        .iter()
        .any(|suffix| relative.ends_with(suffix));
    let is_marker = ["manifest", "metadata", "success", "schema", "tmp", "temp"]
        .iter()
        .any(|word| relative.to_lowercase().contains(word));
    object.size > 0 && relative.starts_with('_') && !relative.contains('/') && is_data && !is_marker
}

/// A key that sorts after every key with this prefix.
pub(crate) fn after_all(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}

/// How new a folder is by its name alone: the digits of its dates, with those still to come taken as the highest.
fn urgency_of(relative: &str) -> u64 {
    let runs = relative
        .split(|c: char| !c.is_ascii_digit())
        .filter(|run| !run.is_empty());
    let is_year = |run: &&str| matches!(run.len(), 4 | 6 | 8 | 10) && (run.starts_with("19") || run.starts_with("20"));
    let digits: String = runs
        .skip_while(|run| !is_year(run))
        .map(|run| format!("{run:0>2}"))
        .collect();
    format!("{digits:9<18}")[..18].parse().unwrap_or_default()
}
