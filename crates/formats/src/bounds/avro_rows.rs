//! Finds where an Avro block's rows end, without decoding them. The library takes a block whole, and counts through
//! as many items as an array claims, even where they take no bytes.

use std::collections::HashMap;
use std::sync::Arc;

use gluedrift_core::profile::Fault;
use serde_json::Value;

use super::{TOO_LARGE, unzigzag, varint};

/// The most items of no bytes that one piece of a block may hold.
const MAX_FREE_ITEMS: u64 = 1 << 22;

/// How a type is laid out.
#[derive(Clone)]
enum Layout {
    Fixed(usize),
    Number,
    /// A length, and so many bytes.
    Sized,
    Record(Arc<[Layout]>),
    Union(Arc<[Layout]>),
    /// Runs of items, each behind its count. A map's items are records of a key and a value.
    Array(Arc<Layout>),
}

pub(super) struct RowWalker {
    row: Layout,
    /// Some array's items take no bytes.
    pub has_free_items: bool,
}

#[derive(Default)]
struct Compiler {
    named: HashMap<String, Layout>,
    has_free_items: bool,
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') {
        name.into()
    } else {
        format!("{namespace}.{name}")
    }
}

impl Compiler {
    /// `None` for a type that is unknown, or that contains itself.
    fn layout(&mut self, schema: &Value, namespace: &str) -> Option<Layout> {
        if let Some(branches) = schema.as_array() {
            let branches = branches.iter().map(|branch| self.layout(branch, namespace));
            return branches.collect::<Option<_>>().map(Layout::Union);
        }
        let Some(kind) = schema.as_str().or(schema["type"].as_str()) else {
            return self.layout(schema.get("type")?, namespace);
        };
        let namespace = schema["namespace"].as_str().unwrap_or(namespace);
        let name = schema["name"].as_str().map(|name| full_name(name, namespace));
        let layout = match kind {
            "null" => Layout::Fixed(0),
            "boolean" => Layout::Fixed(1),
            "float" => Layout::Fixed(4),
            "double" => Layout::Fixed(8),
            "fixed" => Layout::Fixed(schema["size"].as_u64()? as usize),
            "int" | "long" | "enum" => Layout::Number,
            "bytes" | "string" => Layout::Sized,
            "record" | "error" => {
                let inner = name.as_deref()?.rsplit_once('.')?.0;
                let fields = schema["fields"]
                    .as_array()?
                    .iter()
                    .map(|field| self.layout(&field["type"], inner));
                let fields: Arc<[Layout]> = fields.collect::<Option<_>>()?;
                if fields.iter().all(Layout::is_free) {
                    Layout::Fixed(0)
                } else {
                    Layout::Record(fields)
                }
            }
            "array" => {
                let item = self.layout(&schema["items"], namespace)?;
                self.has_free_items |= item.is_free();
                Layout::Array(item.into())
            }
            "map" => {
                let entry = [Layout::Sized, self.layout(&schema["values"], namespace)?];
                Layout::Array(Layout::Record(entry.into()).into())
            }
            _ => {
                let names = [full_name(kind, namespace), full_name(kind, "")];
                return names.iter().find_map(|name| self.named.get(name)).cloned();
            }
        };
        if let (Some(name), "record" | "error" | "enum" | "fixed") = (name, kind) {
            self.named.insert(name, layout.clone());
        }
        Some(layout)
    }
}

fn long(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(unzigzag)
}

impl Layout {
    fn is_free(&self) -> bool {
        matches!(self, Self::Fixed(0))
    }

    /// Passes one value, and counts its items of no bytes.
    fn skip(&self, bytes: &mut &[u8], free_items: &mut u64) -> Option<()> {
        match self {
            Self::Fixed(length) => bytes.split_off(..*length).map(drop),
            Self::Number => varint(bytes).map(drop),
            Self::Sized => Self::Fixed(long(bytes)?.try_into().ok()?).skip(bytes, free_items),
            Self::Record(fields) => fields.iter().try_for_each(|field| field.skip(bytes, free_items)),
            Self::Union(branches) => branches
                .get(usize::try_from(long(bytes)?).ok()?)?
                .skip(bytes, free_items),
            Self::Array(item) => loop {
                let count = long(bytes)?;
                if count == 0 {
                    return Some(());
                } else if count < 0 {
                    // The run's length in bytes, which the library does not trust either.
                    long(bytes)?;
                }
                if item.is_free() {
                    *free_items = free_items.saturating_add(count.unsigned_abs());
                } else {
                    (0..count.unsigned_abs()).try_for_each(|_| item.skip(bytes, free_items))?;
                }
            },
        }
    }
}

impl RowWalker {
    pub(super) fn new(schema: &Value) -> Option<Self> {
        let mut compiler = Compiler::default();
        let row = compiler.layout(schema, "")?;
        Some(Self {
            row,
            has_free_items: compiler.has_free_items,
        })
    }

    /// How many of so many rows it takes to pass a length, and their own length.
    pub(super) fn first_rows(&self, plain: &[u8], rows: usize, length: usize) -> Result<(usize, usize), Fault> {
        let mut rest = plain;
        let mut free_items = 0;
        let mut count = 0;
        while count < rows && plain.len() - rest.len() < length && free_items < MAX_FREE_ITEMS / 2 {
            self.row.skip(&mut rest, &mut free_items).ok_or(Fault::Corrupt)?;
            count += 1;
        }
        if free_items > MAX_FREE_ITEMS {
            Err(TOO_LARGE)
        } else {
            Ok((count, plain.len() - rest.len()))
        }
    }
}
