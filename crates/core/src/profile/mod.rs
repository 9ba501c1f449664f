//! What a read found, for every format alike. A profile holds no rows, merges with others, and does not
//! depend on the declared scalar types, so it can judge any definition.

mod class;
mod counter;
mod fault;
mod packed;
mod pairing;
pub mod scan;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub use self::class::{Carrier, Class, Form, Measure, Stored, TimeUnit};
pub use self::counter::Counter;
pub use self::fault::{Content, Fault};
pub use self::packed::{Outlines, Packed};
pub use self::pairing::{Paired, Pairing, normalized};
use crate::extent::{Extent, Limit};
use crate::types::{ELEMENT, KEY, VALUE};

/// Stands for all the keys of an object that are ids rather than names.
pub const ANY_KEY: &str = "*";

/// Begins the spelling of a header cell that is kept only as a digest. No cell that is kept has it.
const HIDDEN_LABEL: char = '\0';
/// Shares of NULLs that differ by no more than this give the same findings.
const ALIKE_SHARE: f64 = 0.05;

/// A number, and the line where it was first seen. Line 0 is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    pub number: u64,
    pub line: u64,
}

impl Seen {
    #[inline]
    fn earlier(self, other: Self) -> u64 {
        [self.line, other.line]
            .into_iter()
            .filter(|line| *line > 0)
            .min()
            .unwrap_or(0)
    }

    #[inline]
    fn add(&mut self, other: Self) {
        *self = Self {
            number: self.number + other.number,
            line: self.earlier(other),
        };
    }

    #[inline]
    fn raise(&mut self, other: Self) {
        if other.number == self.number {
            self.line = self.earlier(other);
        } else if other.number > self.number {
            *self = other;
        }
    }
}

#[inline]
fn entry<K: Ord + Copy>(sorted: &mut Vec<(K, Seen)>, key: K) -> &mut Seen {
    let at = sorted.binary_search_by_key(&key, |(key, _)| *key).unwrap_or_else(|at| {
        sorted.insert(at, (key, Seen::default()));
        at
    });
    &mut sorted[at].1
}

/// What a file's statistics left open about a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unknown {
    pub values: bool,
    pub range: bool,
    pub length: bool,
}

/// One column, nested field, array element, or map key or value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// As Athena would match it. Empty for a field that has only a position.
    pub name: String,
    /// The name as the file spells it, where that differs.
    pub spelling: Option<String>,
    pub position: u32,
    pub nulls: u64,
    /// A stored type is listed even when it has no values.
    pub classes: Vec<(Class, Seen)>,
    pub peaks: Vec<(Measure, Seen)>,
    pub unknown: Unknown,
    #[serde(deserialize_with = "packed::children")]
    pub children: Vec<Node>,
    /// The first value of each class, only under `--show-values`. Never stored.
    #[serde(skip)]
    pub examples: Vec<(Class, String)>,
}

impl Node {
    pub fn named(name: &str, position: usize) -> Self {
        let folded = name.to_lowercase();
        let spelling = (folded != name).then(|| name.to_owned());
        Self {
            name: folded,
            spelling,
            position: position as u32,
            ..Self::default()
        }
    }

    #[inline]
    pub fn count(&mut self, class: Class, number: u64, line: u64) {
        entry(&mut self.classes, class).add(Seen { number, line });
    }

    #[inline]
    pub fn raise(&mut self, measure: Measure, number: u64, line: u64) {
        if number > 0 {
            entry(&mut self.peaks, measure).raise(Seen { number, line });
        }
    }

    pub fn peak(&self, measure: Measure) -> Seen {
        self.peaks
            .iter()
            .find(|(held, _)| *held == measure)
            .map(|(_, seen)| *seen)
            .unwrap_or_default()
    }

    /// The name as the file or its header spells it.
    pub fn label(&self) -> &str {
        self.spelling
            .as_deref()
            .filter(|text| !text.starts_with(HIDDEN_LABEL))
            .unwrap_or(&self.name)
    }

    /// The same for equal header cells, whether they are hidden or not.
    pub fn label_digest(&self) -> u32 {
        let hidden = self
            .spelling
            .as_deref()
            .and_then(|text| text.strip_prefix(HIDDEN_LABEL)?.parse().ok());
        hidden.unwrap_or_else(|| xxh3_64(normalized(self.label()).as_bytes()) as u32)
    }

    /// Keeps only enough of a header cell to recognise it in another file.
    pub fn hide_label(&mut self) {
        self.spelling = Some(format!("{HIDDEN_LABEL}{}", self.label_digest()));
    }

    /// Merges the children that are ids into `*`. `are_rare` says that other objects' keys gave them away.
    pub fn fold_keys(&mut self, is_id: impl Fn(&Node) -> bool, mut are_rare: bool) {
        let mut any = Node::named(ANY_KEY, self.children.len());
        for id in self
            .children
            .extract_if(.., |child| child.name == ANY_KEY || is_id(child))
        {
            are_rare |= id.holds_rare_keys();
            any.merge(&id);
        }
        // The keys are gone, so this mark is all that tells a later run to doubt their successors.
        any.spelling = are_rare.then(|| ANY_KEY.into());
        self.children.push(any);
    }

    pub fn holds_rare_keys(&self) -> bool {
        self.name == ANY_KEY && self.spelling.is_some()
    }

    /// Itself and all that is nested in it.
    pub fn size(&self) -> usize {
        1 + self.children.iter().map(Node::size).sum::<usize>()
    }

    pub fn child(&self, name: &str) -> Option<&Node> {
        self.children.iter().find(|child| child.name == name)
    }

    /// The children that are a struct's fields.
    pub fn fields(&self) -> impl Iterator<Item = &Node> {
        self.children
            .iter()
            .filter(|child| ![ELEMENT, KEY, VALUE].contains(&child.name.as_str()))
    }

    pub fn counted(&self, chosen: impl Fn(Class) -> bool) -> u64 {
        self.classes
            .iter()
            .filter(|(class, _)| chosen(*class))
            .map(|(_, seen)| seen.number)
            .sum()
    }

    /// How many values are neither NULL, empty nor a placeholder.
    pub fn values(&self) -> u64 {
        self.counted(|class| !class.form.is_blank())
    }

    /// How many times it occurs, NULLs included.
    pub fn occurrences(&self) -> u64 {
        self.nulls + self.counted(|_| true)
    }

    pub fn stored(&self) -> impl Iterator<Item = Stored> {
        self.classes.iter().filter_map(|(class, _)| match class.carrier {
            Carrier::Stored(stored) => Some(stored),
            _ => None,
        })
    }

    pub fn merge(&mut self, other: &Node) {
        self.nulls += other.nulls;
        self.position = self.position.min(other.position);
        if self.spelling.is_none() || other.spelling.is_some() && other.spelling < self.spelling {
            self.spelling.clone_from(&other.spelling);
        }
        for &(class, seen) in other.classes.iter() {
            entry(&mut self.classes, class).add(seen);
        }
        for &(measure, seen) in other.peaks.iter() {
            entry(&mut self.peaks, measure).raise(seen);
        }
        self.unknown.values |= other.unknown.values;
        self.unknown.range |= other.unknown.range;
        self.unknown.length |= other.unknown.length;
        for example in &other.examples {
            if self.examples.iter().all(|(class, _)| *class != example.0) {
                self.examples.push(example.clone());
            }
        }
        self.merge_children(&other.children);
    }

    fn identity(&self) -> (&str, u32) {
        (&self.name, if self.name.is_empty() { self.position } else { 0 })
    }

    fn merge_children(&mut self, others: &[Node]) {
        if self
            .children
            .iter()
            .map(Node::identity)
            .eq(others.iter().map(Node::identity))
        {
            for (child, other) in self.children.iter_mut().zip(others) {
                child.merge(other);
            }
        } else {
            let held: HashMap<_, _> = self.children.iter().map(Node::identity).zip(0..).collect();
            let places: Vec<Option<usize>> = others
                .iter()
                .map(|other| held.get(&other.identity()).copied())
                .collect();
            for (other, place) in others.iter().zip(places) {
                match place {
                    Some(place) => self.children[place].merge(other),
                    None => self.children.push(other.clone()),
                }
            }
        }
        self.children
            .sort_by(|a, b| (a.position, &a.name).cmp(&(b.position, &b.name)));
    }

    fn lower_to_floor(&mut self) {
        self.peaks.clear();
        // Classes are sorted, so the narrowest integers of each carrier come first.
        let mut seen = Vec::new();
        self.classes.retain(|(class, count)| {
            let is_integer = class.form.integer_bits().is_some() && count.number > 0;
            let is_wider = is_integer && seen.contains(&class.carrier);
            seen.extend(is_integer.then_some(class.carrier));
            !is_wider
        });
        self.children.iter_mut().for_each(Node::lower_to_floor);
    }

    fn needs_bigint(&self) -> bool {
        self.counted(|class| class.form.integer_bits() > Some(32)) > 0
    }

    /// Whether its children are even with those of `other`. Each is in so many places.
    fn is_even_with(&self, slots: u64, other: &Node, other_slots: u64) -> bool {
        let share = |values: u64, slots: u64| values as f64 / slots.max(1) as f64;
        self.children.iter().enumerate().all(|(at, own)| {
            let in_place = other.children.get(at).filter(|twin| twin.name == own.name);
            in_place.or_else(|| other.child(&own.name)).is_some_and(|twin| {
                let [values, twin_values] = [own, twin].map(Node::values);
                let gap = share(values, slots.max(own.occurrences()))
                    - share(twin_values, other_slots.max(twin.occurrences()));
                gap.abs() <= ALIKE_SHARE
                    && own.needs_bigint() == twin.needs_bigint()
                    && own.is_even_with(values, twin, twin_values)
            })
        })
    }

    fn visit(&mut self, each: &mut impl FnMut(NumberRole, &mut u64)) {
        each(NumberRole::Count, &mut self.nulls);
        for (_, seen) in &mut self.classes {
            each(NumberRole::Count, &mut seen.number);
            each(NumberRole::Line, &mut seen.line);
        }
        for (_, seen) in &mut self.peaks {
            each(NumberRole::Peak, &mut seen.number);
            each(NumberRole::Line, &mut seen.line);
        }
        for child in self.children.iter_mut() {
            child.visit(each);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum NumberRole {
    Count,
    Line,
    Peak,
}

/// How a delimited file is really written, whatever its table says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    pub quoted: bool,
    /// Lines before the first row of data.
    pub preamble: u32,
    /// Fields in a regular record.
    pub width: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub rows: u64,
    /// Some rows were not looked at.
    pub sampled: bool,
    /// The columns are its children.
    pub root: Node,
    pub faults: Vec<(Fault, Seen)>,
    pub dialect: Option<Dialect>,
}

impl Profile {
    pub fn of_fault(fault: Fault) -> Self {
        let mut profile = Self::default();
        profile.fault(fault, 0);
        profile
    }

    pub fn fault(&mut self, fault: Fault, line: u64) {
        entry(&mut self.faults, fault).add(Seen { number: 1, line });
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.iter().any(|(held, _)| *held == fault)
    }

    pub fn extent(&self) -> Extent {
        match self.limit() {
            Some(limit) => Extent::Stopped(limit),
            None => Extent::whole_if(!self.sampled),
        }
    }

    /// Why part of it was not checked, if so.
    pub fn limit(&self) -> Option<Limit> {
        self.faults.iter().find_map(|(fault, _)| {
            if let Fault::Unchecked(limit) = fault {
                Some(*limit)
            } else {
                None
            }
        })
    }

    /// Whether a limit stopped the read before it had shown anything.
    pub fn is_undecoded(&self) -> bool {
        self.limit().is_some() && self.rows == 0 && self.root.children.is_empty()
    }

    /// How many lines are known to precede the rows. A guess does not count.
    pub fn lines_to_skip(&self, declared: usize) -> usize {
        self.dialect
            .filter(|_| !self.has(Fault::PossibleHeader))
            .map_or(declared, |dialect| dialect.preamble as usize)
    }

    pub fn merge(&mut self, other: &Profile) {
        self.rows += other.rows;
        self.sampled |= other.sampled;
        self.dialect = self.dialect.max(other.dialect);
        self.root.merge(&other.root);
        for &(fault, seen) in other.faults.iter() {
            entry(&mut self.faults, fault).add(seen);
        }
    }

    /// Renumbers the lines of a piece that began after `lines` others, or forgets them if that is unknown.
    pub fn place_after(&mut self, lines: Option<u64>) {
        self.visit(&mut |role, number| {
            if role == NumberRole::Line && *number > 0 {
                *number = lines.map_or(0, |before| *number + before);
            }
        });
    }

    /// What each of some like objects is sure to show: no peak, and the narrowest integers of any.
    pub fn floor(&self) -> Self {
        let mut floor = self.clone();
        floor.root.lower_to_floor();
        floor
    }

    /// Whether it could stand for another: their columns have about the same shares of NULLs, and sizes of integer.
    pub fn is_even_with(&self, other: &Profile) -> bool {
        self.root.is_even_with(self.rows, &other.root, other.rows)
    }

    /// Estimates the profile of `kept` out of `of` like parts. What was seen at all stays seen.
    pub fn thin(&mut self, kept: u64, of: u64) {
        self.visit(&mut |role, number| match role {
            NumberRole::Count => *number = (u128::from(*number) * u128::from(kept)).div_ceil(of.into()) as u64,
            NumberRole::Line => *number = 0,
            NumberRole::Peak => {}
        });
    }

    fn visit(&mut self, each: &mut impl FnMut(NumberRole, &mut u64)) {
        each(NumberRole::Count, &mut self.rows);
        for (_, seen) in &mut self.faults {
            each(NumberRole::Count, &mut seen.number);
            each(NumberRole::Line, &mut seen.line);
        }
        self.root.visit(each);
    }
}
