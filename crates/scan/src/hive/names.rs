//! Tells the names of undeclared columns from data, by comparing a table's objects.
//!
//! One object cannot show that its only undeclared JSON key is a person's name, or that its header is a row.

use foldhash::{HashMap, HashSet};
use gluedrift_core::format::{Format, ReadSpec};
use gluedrift_core::profile::{ANY_KEY, Node, Profile, normalized};
use gluedrift_core::types::{DataType, ELEMENT, Field, KEY, VALUE};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A key in no more objects than this is a one-off.
const ONE_OFF: u64 = 2;
/// So many different sets of one-off keys are ids, however they are spelled.
const MANY_ONE_OFFS: usize = 4;
/// Fewer will do where the keys have blanks in them, as the names of people and places have.
const MANY_PHRASES: usize = 2;
/// And so many different sets of keys that are each in few of the objects.
const MANY_SPARSE: usize = 24;
const MAX_SETS: usize = 1000;
/// So many files must have a header cell before it is shown.
const AGREEING_FILES: u64 = 2;

/// A hash of a declared path. All undeclared ones at the same depth below it share one.
type Place = u64;

#[derive(Clone, Copy, Default)]
struct KeyCount {
    objects: u64,
    occurrences: u64,
    /// Most objects of some partition have it, as they have a new column.
    is_column: bool,
    is_phrase: bool,
}

#[derive(Default)]
struct PlaceCount {
    /// The sets of undeclared keys that objects have here.
    sets: HashSet<Vec<u64>>,
    has_ids_by_spelling: bool,
    has_ids_by_rarity: bool,
}

/// What a table's objects have shown so far.
#[derive(Default)]
pub(crate) struct Names {
    /// For a repair, which must know a column's name to add it: one file will do, if its header has every declared name.
    trusts_whole_headers: bool,
    objects: u64,
    rows: u64,
    keys: HashMap<u64, KeyCount>,
    places: HashMap<Place, PlaceCount>,
    /// By digest: how many files have a header cell, and its text if this run has seen it.
    cells: HashMap<u32, (u64, Option<String>)>,
}

/// What one group of like objects has of undeclared names.
#[derive(Default)]
pub(crate) struct Undeclared {
    keys: Vec<UndeclaredKey>,
    /// The places that have a `*`, and whether rarity put it there.
    folded: Vec<(Place, bool)>,
    cells: Vec<(u32, Option<String>)>,
    /// The header names every declared column, each in its place.
    has_whole_header: bool,
}

struct UndeclaredKey {
    place: Place,
    hash: u64,
    occurrences: u64,
    is_phrase: bool,
}

/// Where a walk of a profile stands.
#[derive(Clone, Copy)]
struct Position<'a> {
    place: Place,
    fields: &'a [Field],
    container: Option<&'a DataType>,
}

impl<'a> Position<'a> {
    fn top(spec: &'a ReadSpec) -> Self {
        Self {
            place: 0,
            fields: &spec.columns,
            container: None,
        }
    }

    fn hash(self, name: &str) -> u64 {
        xxh3_64_with_seed(name.as_bytes(), self.place)
    }

    fn declared(self, child: &Node) -> Option<&'a DataType> {
        match (self.container, child.name.as_str()) {
            (Some(DataType::Array(inner)), ELEMENT) | (Some(DataType::Map(_, inner)), VALUE) => Some(inner),
            _ => {
                let in_place = self.fields.get(child.position as usize).into_iter();
                in_place
                    .chain(self.fields)
                    .find(|field| field.name == child.name)
                    .map(|field| &field.data_type)
            }
        }
    }

    fn is_undeclared_key(self, child: &Node) -> bool {
        ![ELEMENT, KEY, VALUE, ANY_KEY].contains(&child.name.as_str()) && self.declared(child).is_none()
    }

    fn inside(self, child: &Node) -> Self {
        let container = self.declared(child);
        let fields = if let Some(DataType::Struct(fields)) = container {
            fields.as_slice()
        } else {
            &[]
        };
        Self {
            place: self.hash(if container.is_some() { &child.name } else { ANY_KEY }),
            fields,
            container,
        }
    }
}

/// The columns of a delimited file that have a header cell which the catalog does not know.
fn unknown_cells(spec: &ReadSpec, keys: &[Field], root: &Node) -> Vec<usize> {
    let known = spec
        .columns
        .iter()
        .map(|column| &column.name)
        .chain(&spec.field_names)
        .chain(keys.iter().map(|key| &key.name));
    let known: HashSet<String> = known.map(|name| normalized(name)).collect();
    let is_unknown = |column: &Node| column.spelling.is_some() && !known.contains(&normalized(column.label()));
    (0..root.children.len())
        .filter(|at| is_unknown(&root.children[*at]))
        .collect()
}

/// `infer` has no columns to compare with, and `--show-values` shows everything.
fn hides_cells(spec: &ReadSpec) -> bool {
    spec.format.is_delimited() && !spec.columns.is_empty() && !spec.keep_examples
}

impl Undeclared {
    /// `keys` are the table's partition keys.
    pub(crate) fn of(spec: &ReadSpec, keys: &[Field], profile: &Profile) -> Self {
        let mut found = Self::default();
        let root = &profile.root;
        if matches!(spec.format, Format::Json(_)) {
            found.add_keys(Position::top(spec), root);
        } else if hides_cells(spec) && root.children.iter().any(|column| column.spelling.is_some()) {
            let is_named = |(column, cell): (&Field, &Node)| normalized(cell.label()) == normalized(&column.name);
            found.has_whole_header = spec.columns.iter().zip(&root.children).all(is_named);
            for column in unknown_cells(spec, keys, root).into_iter().map(|at| &root.children[at]) {
                let text = Some(column.label().to_owned()).filter(|text| !text.is_empty());
                found.cells.push((column.label_digest(), text));
            }
        }
        found
    }

    pub(crate) fn has_cells(&self) -> bool {
        !self.cells.is_empty()
    }

    fn add_keys(&mut self, position: Position, node: &Node) {
        for child in &node.children {
            if child.name == ANY_KEY {
                self.folded.push((position.place, child.holds_rare_keys()));
            } else if position.is_undeclared_key(child) {
                self.keys.push(UndeclaredKey {
                    place: position.place,
                    hash: position.hash(&child.name),
                    occurrences: child.occurrences(),
                    is_phrase: child.name.contains(' '),
                });
            }
            if !child.children.is_empty() {
                self.add_keys(position.inside(child), child);
            }
        }
    }
}

impl Names {
    pub(crate) fn new(trusts_whole_headers: bool) -> Self {
        Self {
            trusts_whole_headers,
            ..Self::default()
        }
    }

    /// Counts one partition's groups, each with its number of objects. Returns whether all their names are beyond doubt.
    pub(crate) fn count(&mut self, groups: Vec<(Undeclared, u64)>, rows: u64) -> bool {
        let objects: u64 = groups.iter().map(|(_, objects)| objects).sum();
        self.objects += objects;
        self.rows += rows;
        let mut in_partition = HashMap::<u64, u64>::default();
        let mut cells = Vec::new();
        let mut has_hidden_cell = false;
        for (undeclared, objects) in groups {
            let mut sets = HashMap::<Place, Vec<u64>>::default();
            for key in undeclared.keys {
                let count = self.keys.entry(key.hash).or_default();
                count.occurrences += key.occurrences;
                count.is_phrase = key.is_phrase;
                sets.entry(key.place).or_default().push(key.hash);
            }
            for (place, mut set) in sets {
                set.sort_unstable();
                set.dedup();
                for key in &set {
                    *in_partition.entry(*key).or_default() += objects;
                }
                let known = &mut self.places.entry(place).or_default().sets;
                if known.len() < MAX_SETS {
                    known.insert(set);
                }
            }
            for (place, by_rarity) in undeclared.folded {
                let place = self.places.entry(place).or_default();
                place.has_ids_by_spelling = true;
                place.has_ids_by_rarity |= by_rarity;
            }
            for (digest, text) in undeclared.cells {
                let (files, known_text) = self.cells.entry(digest).or_default();
                *files += if self.trusts_whole_headers && undeclared.has_whole_header {
                    AGREEING_FILES
                } else {
                    objects
                };
                has_hidden_cell |= text.is_none();
                *known_text = known_text.take().or(text);
                cells.push(digest);
            }
        }
        let mut is_certain = !has_hidden_cell && cells.iter().all(|digest| self.cells[digest].0 >= AGREEING_FILES);
        for (key, holders) in in_partition {
            let count = self.keys.entry(key).or_default();
            count.objects += holders;
            count.is_column |= holders > ONE_OFF && holders * 2 > objects;
            is_certain &= count.is_column;
        }
        is_certain
    }

    fn is_one_off(count: KeyCount) -> bool {
        !count.is_column && count.objects <= ONE_OFF
    }

    fn is_sparse(count: KeyCount, of_objects: u64) -> bool {
        Self::is_one_off(count) || !count.is_column && count.objects * 10 <= of_objects
    }

    /// Decides which places are keyed by ids, by what has been counted so far.
    pub(crate) fn settle(&mut self) {
        let Self {
            keys, places, objects, ..
        } = self;
        for place in places.values_mut().filter(|place| !place.has_ids_by_rarity) {
            let different = |is_rare: &dyn Fn(KeyCount) -> bool| {
                let rare = |set: &Vec<u64>| Vec::from_iter(set.iter().copied().filter(|key| is_rare(keys[key])));
                place
                    .sets
                    .iter()
                    .map(rare)
                    .filter(|set| !set.is_empty())
                    .collect::<HashSet<_>>()
                    .len()
            };
            place.has_ids_by_rarity = different(&Self::is_one_off) >= MANY_ONE_OFFS
                || different(&|count| count.is_phrase && Self::is_one_off(count)) >= MANY_PHRASES
                || different(&|count| Self::is_sparse(count, *objects)) >= MANY_SPARSE;
        }
    }

    /// Hides the names that may be data, and shows the header cells that enough files now agree on.
    pub(crate) fn apply(&self, spec: &ReadSpec, keys: &[Field], profile: &mut Profile) {
        if matches!(spec.format, Format::Json(_)) {
            self.fold_ids(Position::top(spec), &mut profile.root);
        } else if hides_cells(spec) {
            for at in unknown_cells(spec, keys, &profile.root) {
                let column = &mut profile.root.children[at];
                match self.cells.get(&column.label_digest()) {
                    Some((AGREEING_FILES.., Some(text))) => column.spelling = Some(text.clone()),
                    _ => column.hide_label(),
                }
            }
        }
    }

    fn fold_ids(&self, position: Position, node: &mut Node) {
        for child in node.children.iter_mut().filter(|child| !child.children.is_empty()) {
            self.fold_ids(position.inside(child), child);
        }
        let Some(place) = self.places.get(&position.place) else {
            return;
        };
        let is_id = |child: &Node| {
            let count = self.keys.get(&position.hash(&child.name)).copied().unwrap_or_default();
            let is_beside_ids =
                place.has_ids_by_spelling && count.occurrences <= ONE_OFF && count.occurrences * 3 <= self.rows;
            position.is_undeclared_key(child)
                && (is_beside_ids || place.has_ids_by_rarity && Self::is_sparse(count, self.objects))
        };
        if node.children.iter().any(is_id) {
            node.fold_keys(is_id, place.has_ids_by_rarity);
        }
    }
}
