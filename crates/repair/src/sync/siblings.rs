//! Holds a folder against the table's partitions, to tell a new partition from a copy or a mistake. Pure.

use std::collections::{BTreeSet, HashMap, HashSet};

use gluedrift_core::placement::StrayFolder;
use gluedrift_core::table::{NULL_PARTITION, Order, Shapes, shape_of};
use gluedrift_scan::{LoadedTable, TableScan};
use itertools::Itertools;

use super::draft::PartitionValues;

/// What people and tools append to the name of a copy, or of a folder that is not finished.
const SCRATCH_WORDS: [&str; 10] = [
    "backup",
    "bak",
    "bkp",
    "orig",
    "tmp",
    "temp",
    "temporary",
    "staging",
    "inprogress",
    "renamed",
];
/// Those that ordinary names have too.
const PLAIN_SCRATCH_WORDS: [&str; 4] = ["copy", "old", "original", "partial"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Standing {
    /// The newest of its series, and like the others.
    New,
    Older,
    /// Its value is unlike the others', or has no place in time.
    Odd,
    /// Its objects lie in more subfolders than the others' do.
    Deeper,
    /// Its levels are not the table's keys, or a partition lies inside it.
    NoPartition,
}

/// The values that one key has.
struct KeyValues<'a> {
    registered: HashSet<&'a str>,
    /// Those of folders too.
    all: HashSet<&'a str>,
    shapes: Shapes,
    /// For each run of digits in the commonest shape: its width, where that is fixed.
    widths: Vec<Option<usize>>,
}

fn numbers_in(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty())
}

/// `03` and `3` name one month.
fn unpadded(values: &[String]) -> Vec<String> {
    let unpadded = |value: &String| {
        let runs = value
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| String::from_utf8_lossy(run).trim_start_matches('0').to_owned())
            .join("\0")
    };
    values.iter().map(unpadded).collect()
}

impl<'a> KeyValues<'a> {
    fn new(registered: HashSet<&'a str>, of_folders: impl Iterator<Item = &'a str>, is_time: bool) -> Self {
        let all: HashSet<&str> = registered.iter().copied().chain(of_folders).collect();
        let mut siblings = registered.iter().copied().collect_vec();
        let mut shapes = Shapes::of(&siblings);
        if shapes.commonest().is_none() {
            // Several odd folders must not vouch for each other.
            siblings = all.iter().copied().collect();
            shapes = Shapes::of(&siblings).only_commonest();
        }
        siblings.retain(|value| {
            shapes
                .commonest()
                .is_some_and(|shape| shape.chars().eq(shape_of(value)))
        });
        let runs = siblings.first().map_or(0, |value| numbers_in(value).count());
        let width = |run: usize| {
            let mut numbers = siblings.iter().filter_map(|value| numbers_in(value).nth(run));
            let width = numbers.clone().map(str::len).all_equal_value().ok()?;
            let is_padded = width > 1 && numbers.any(|number| number.starts_with('0'));
            (is_padded || is_time && width >= 4).then_some(width)
        };
        Self {
            registered,
            all,
            widths: (0..runs).map(width).collect(),
            shapes,
        }
    }

    fn extends_a_sibling(&self, value: &str) -> bool {
        value
            .match_indices(|c: char| !c.is_alphanumeric())
            .any(|(at, _)| self.all.contains(&value[..at]))
    }

    fn is_odd(&self, value: &str) -> bool {
        if value == NULL_PARTITION || self.registered.contains(value) {
            return false;
        }
        let mut suffixes = value.split(|c: char| !c.is_alphabetic()).skip(1);
        // `link_copy` is a name of its own, unless there is a `link`.
        let may_be_name = !value.contains(|c: char| c.is_ascii_digit()) && !self.extends_a_sibling(value);
        let is_scratch = |word: String| {
            SCRATCH_WORDS.contains(&word.as_str()) || !may_be_name && PLAIN_SCRATCH_WORDS.contains(&word.as_str())
        };
        if suffixes.any(|word| is_scratch(word.to_lowercase())) {
            return true;
        }
        let Some(commonest) = self.shapes.commonest() else {
            return false;
        };
        if commonest.chars().eq(shape_of(value)) {
            return numbers_in(value)
                .zip(&self.widths)
                .any(|(number, width)| width.is_some_and(|own| own != number.len()));
        }
        // Names differ in their number of words, as Paris and New York do.
        let is_another_name =
            !commonest.contains('9') && value.starts_with(char::is_alphabetic) && !self.extends_a_sibling(value);
        !self.shapes.admit(value) && !is_another_name
    }
}

pub(crate) struct Siblings<'a> {
    loaded: &'a LoadedTable,
    order: Order,
    keys: Vec<KeyValues<'a>>,
    /// By series, the moment of its newest partition.
    newest: HashMap<Vec<&'a str>, Vec<u8>>,
    unpadded: HashSet<Vec<String>>,
    folders: BTreeSet<String>,
    /// How many subfolders the partitions' objects lie in.
    depths: HashSet<usize>,
}

impl<'a> Siblings<'a> {
    pub(crate) fn new(loaded: &'a LoadedTable, scan: &'a TableScan) -> Self {
        let registered = || loaded.partitions.iter().map(|partition| partition.values.as_slice());
        let of_folders = || scan.strays.iter().filter_map(|stray| stray.values.as_deref());
        // Folders that are all copies of one partition would outvote it.
        let order = if loaded.order.has_ages() {
            loaded.order.read_with(registered().chain(of_folders()))
        } else {
            loaded
                .order
                .again(&loaded.definition.keys, registered().chain(of_folders()))
        };
        let key = |at: usize| {
            let value = |values: &'a [String]| values.get(at).map(String::as_str);
            KeyValues::new(
                registered().filter_map(value).collect(),
                of_folders().filter_map(value),
                order.is_time_key(at),
            )
        };
        let usual = registered().filter(|values| order.is_usual(values));
        let groups = scan.details.iter().flat_map(|detail| detail.remembered.all_groups());
        let members = groups.flat_map(|group| &group.members);
        Self {
            loaded,
            keys: (0..loaded.definition.keys.len()).map(key).collect(),
            newest: usual
                .map(|values| (order.series(values), order.moment(values)))
                .into_grouping_map()
                .max(),
            unpadded: registered().map(unpadded).collect(),
            folders: loaded
                .partitions
                .iter()
                .filter_map(|own| Some(own.folder.as_ref()?.address()))
                .collect(),
            depths: members
                .map(|member| member.name.matches('/').count())
                .chain([0])
                .collect(),
            order,
        }
    }

    /// Whether a partition at this folder would read only its own rows.
    pub(crate) fn may_be_partition(&self, stray: &StrayFolder) -> bool {
        let address = stray.folder.address();
        let holds_partition = self
            .folders
            .range(address.clone()..)
            .next()
            .is_some_and(|own| own.starts_with(&address));
        let names_keys = stray.folder.key[self.loaded.definition.root.key.len()..].contains('=');
        !holds_partition && (names_keys || self.depths.contains(&stray.depth))
    }

    pub(crate) fn standing(&self, values: &PartitionValues, stray: &StrayFolder) -> Standing {
        let is_odd = |(at, value): (usize, &String)| self.keys[at].is_odd(value) || self.order.is_malformed(at, value);
        let is_respelled = self.unpadded.contains(&unpadded(values));
        let newest = self.newest.get(&self.order.series(values));
        if !self.may_be_partition(stray) {
            Standing::NoPartition
        } else if values.iter().enumerate().any(is_odd)
            || is_respelled
            || !self.order.is_usual(values) && newest.is_some()
        {
            Standing::Odd
        } else if !self.depths.contains(&stray.depth) {
            Standing::Deeper
        } else if self.order.is_current(values) || newest.is_none_or(|newest| self.order.moment(values) >= *newest) {
            Standing::New
        } else {
            Standing::Older
        }
    }
}
