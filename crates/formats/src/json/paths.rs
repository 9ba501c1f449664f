//! The paths that a JSON file has shown so far, each with its counts.

use foldhash::HashMap;
use gluedrift_core::format::{Json, ReadSpec};
use gluedrift_core::profile::scan::{WIDTH, Window, low_bits};
use gluedrift_core::profile::{ANY_KEY, Counter, Node};
use gluedrift_core::types::{DataType, ELEMENT, Field, KEY, VALUE, places_by_name};

use crate::keys::{collapse_ids, is_name};

/// Undeclared paths past this many are folded into `*`.
const MAX_UNDECLARED: usize = 2000;
const MAX_SPELLINGS: usize = 20_000;

pub(crate) type PathId = u32;
pub(crate) const ROOT: PathId = 0;
/// Takes what lies inside a value that nobody looks into.
pub(crate) const IGNORED: PathId = 1;

#[derive(Clone, Copy)]
pub(crate) enum JsonShape<'a> {
    Struct(&'a [Field]),
    Array(&'a DataType),
    Map(&'a DataType, &'a DataType),
    /// Declared as a scalar, so whatever is nested inside is opaque.
    Scalar,
    /// A scalar that is written in a format of its own.
    Formatted(&'a DataType),
    Undeclared,
}

/// A key as it was last written, with its quotes and colon, to recognise it in one comparison.
#[derive(Clone, Copy)]
pub(crate) struct Spelling {
    bytes: Window,
    mask: u32,
    pub length: usize,
}

impl Spelling {
    pub(crate) fn of(text: &[u8]) -> Option<Self> {
        (text.len() <= WIDTH).then(|| Self {
            bytes: Window::at(text, 0),
            mask: low_bits(text.len()),
            length: text.len(),
        })
    }

    #[inline(always)]
    pub(crate) fn is_at(&self, data: &[u8], at: usize) -> bool {
        Window::at(data, at).same_as(self.bytes) & self.mask == self.mask
    }
}

pub(crate) struct JsonPath<'a> {
    pub shape: JsonShape<'a>,
    /// The key that came first inside this object last time, and the one that followed this key.
    pub first: Option<(PathId, Spelling)>,
    pub next: Option<(PathId, Spelling)>,
    /// The object in which this key last stood, to notice it twice. Zero where repeats are expected.
    pub last_object: u64,
    pub is_shared: bool,
    children: Vec<PathId>,
    /// The position of each declared field, filled when the first key is met.
    declared: HashMap<&'a str, usize>,
    by_name: HashMap<String, PathId>,
    by_spelling: HashMap<Box<[u8]>, PathId>,
}

pub(crate) struct JsonPaths<'a> {
    pub spec: &'a ReadSpec,
    json: &'a Json,
    pub paths: Vec<JsonPath<'a>>,
    pub counters: Vec<Counter>,
    pub any_formatted: bool,
    undeclared: usize,
    spellings: usize,
}

impl<'a> JsonPaths<'a> {
    pub(crate) fn new(spec: &'a ReadSpec, json: &'a Json) -> Self {
        let mut paths = Self {
            spec,
            json,
            paths: Vec::with_capacity(spec.columns.len() + 2),
            counters: Vec::with_capacity(spec.columns.len() + 2),
            any_formatted: false,
            undeclared: 0,
            spellings: 0,
        };
        paths.add(Node::default(), JsonShape::Struct(&spec.columns));
        paths.add(Node::default(), JsonShape::Scalar);
        paths.paths[IGNORED as usize].is_shared = true;
        paths
    }

    fn add(&mut self, node: Node, shape: JsonShape<'a>) -> PathId {
        let is_shared = node.name == ANY_KEY || node.name.starts_with('[');
        let (children, declared, by_name, by_spelling) = Default::default();
        self.paths.push(JsonPath {
            shape,
            first: None,
            next: None,
            last_object: 0,
            is_shared,
            children,
            declared,
            by_name,
            by_spelling,
        });
        self.counters.push(Counter::new(node, self.spec.keep_examples));
        self.paths.len() as PathId - 1
    }

    fn child(&mut self, parent: PathId, name: &str, spelling: Option<&str>, declared: Option<&'a DataType>) -> PathId {
        let JsonPath { by_name, children, .. } = &self.paths[parent as usize];
        if let Some(child) = by_name.get(name) {
            return *child;
        }
        let spelling = spelling.filter(|spelling| *spelling != name).map(str::to_owned);
        let node = Node {
            name: name.into(),
            spelling,
            position: children.len() as u32,
            ..Node::default()
        };
        self.undeclared += usize::from(declared.is_none());
        let shape = match declared {
            Some(DataType::Struct(fields)) => JsonShape::Struct(fields),
            Some(DataType::Array(element)) => JsonShape::Array(element),
            Some(DataType::Map(key, value)) => JsonShape::Map(key, value),
            Some(scalar) if self.spec.has_own_formats(scalar) => {
                self.any_formatted = true;
                JsonShape::Formatted(scalar)
            }
            Some(_) => JsonShape::Scalar,
            None if self.undeclared > 2 * MAX_UNDECLARED => JsonShape::Scalar,
            None => JsonShape::Undeclared,
        };
        let child = self.add(node, shape);
        let parent = &mut self.paths[parent as usize];
        parent.children.push(child);
        parent.by_name.insert(name.into(), child);
        child
    }

    pub(crate) fn element(&mut self, parent: PathId) -> PathId {
        match self.paths[parent as usize].shape {
            JsonShape::Array(element) => self.child(parent, ELEMENT, None, Some(element)),
            JsonShape::Undeclared => self.child(parent, ELEMENT, None, None),
            _ => IGNORED,
        }
    }

    /// The paths of a declared map's keys and values.
    pub(crate) fn entry(&mut self, parent: PathId, key: &'a DataType, value: &'a DataType) -> (PathId, PathId) {
        (
            self.child(parent, KEY, None, Some(key)),
            self.child(parent, VALUE, None, Some(value)),
        )
    }

    /// A struct's field by position, for OpenX's rows written as arrays.
    pub(crate) fn field_at(&mut self, parent: PathId, at: usize) -> PathId {
        let JsonShape::Struct(fields) = self.paths[parent as usize].shape else {
            return IGNORED;
        };
        fields.get(at).map_or(IGNORED, |field| {
            self.child(parent, &field.name, None, Some(&field.data_type))
        })
    }

    /// The path of a key, as written between its quotes.
    pub(crate) fn field(&mut self, parent: PathId, written: &[u8]) -> PathId {
        let path = &self.paths[parent as usize];
        if let Some(child) = path.by_spelling.get(written) {
            return *child;
        }
        let fields = match path.shape {
            JsonShape::Struct(fields) => fields,
            JsonShape::Undeclared => &[],
            _ => return IGNORED,
        };
        let raw = String::from_utf8_lossy(written);
        let unescaped = raw
            .contains('\\')
            .then(|| serde_json::from_str::<String>(&format!("\"{raw}\"")).ok())
            .flatten();
        let key = unescaped.as_deref().unwrap_or(&raw);
        let child = self.resolve(parent, fields, key);
        if self.spellings < MAX_SPELLINGS {
            self.spellings += 1;
            self.paths[parent as usize].by_spelling.insert(written.into(), child);
        }
        child
    }

    fn resolve(&mut self, parent: PathId, fields: &'a [Field], key: &str) -> PathId {
        let Json {
            case_sensitive,
            dots_in_keys,
            mappings,
            ..
        } = self.json;
        let folded = if *case_sensitive {
            key.to_owned()
        } else {
            key.to_lowercase()
        };
        let undotted = if *dots_in_keys {
            folded.replace('.', "_")
        } else {
            folded.clone()
        };
        let declared = &mut self.paths[parent as usize].declared;
        if declared.is_empty() {
            *declared = places_by_name(fields);
        }
        let mapped = mappings
            .iter()
            .filter(|(_, mapped)| **mapped == folded)
            .map(|(name, _)| name);
        let readers = mapped.chain(Some(&undotted).filter(|name| !mappings.contains_key(*name)));
        let is_declared = declared.contains_key(undotted.as_str());
        if let Some(field) = readers
            .filter_map(|name| declared.get(name.as_str()))
            .min()
            .map(|at| &fields[*at])
        {
            return self.child(parent, &field.name, Some(key), Some(&field.data_type));
        }
        let known = self.paths[parent as usize].by_name.contains_key(&undotted);
        if is_declared {
            // Its column is mapped to another key.
            IGNORED
        } else if known || self.undeclared < MAX_UNDECLARED && is_name(key) {
            self.child(parent, &undotted, Some(key), None)
        } else {
            self.child(parent, ANY_KEY, None, None)
        }
    }

    pub(crate) fn finish(self) -> Node {
        let mut nodes: Vec<Node> = self.counters.into_iter().map(Counter::finish).collect();
        // Children come after their parents, so going backwards finds each one complete.
        for (at, path) in self.paths.iter().enumerate().rev() {
            let children = path
                .children
                .iter()
                .map(|child| std::mem::take(&mut nodes[*child as usize]));
            // A path seen only on malformed lines has no counts, and its name is not to be trusted.
            nodes[at].children = children.filter(|child| child.occurrences() > 0).collect();
            let declared = if let JsonShape::Struct(fields) = path.shape {
                fields
            } else {
                &[]
            };
            let declared = places_by_name(declared);
            collapse_ids(&mut nodes[at], |name| declared.contains_key(name));
        }
        nodes.swap_remove(ROOT as usize)
    }
}
