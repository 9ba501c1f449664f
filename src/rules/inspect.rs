//! The one walk over declared types and a profile, side by side.

use super::{Symptom, definition, framing, structure, values};
use crate::engines::dynamic_frame;
use crate::formats::{Format, ReadSpec};
use crate::profile::{ELEMENT, Form, KEY, Node, Pairing, Profile, VALUE};
use crate::table::Storage;
use crate::types::{Choice, DataType, Field, field_path};

/// A declared column, or something nested in one.
pub struct Path {
    pub name: String,
    pub data_type: DataType,
    /// A column or a struct's field, as opposed to an element, key or value.
    pub is_field: bool,
    pub is_nested: bool,
    /// The table's own metadata shows that some of its rows may be older than this.
    pub is_added: bool,
    /// The position after everything nested in it.
    end: usize,
}

/// Every declared path of a table, parents first.
pub struct Paths {
    pub all: Vec<Path>,
    /// Files may repeat these, and Athena ignores the copies.
    pub partition_keys: Vec<String>,
}

impl Paths {
    pub fn new(columns: &[Field], keys: &[Field]) -> Self {
        let mut paths = Self { all: Vec::new(), partition_keys: keys.iter().map(|key| key.name.clone()).collect() };
        columns.iter().for_each(|column| paths.add(column.name.clone(), &column.data_type, true, false));
        paths
    }

    fn add(&mut self, name: String, data_type: &DataType, is_field: bool, is_nested: bool) {
        let at = self.all.len();
        self.all.push(Path {
            name: name.clone(),
            data_type: data_type.clone(),
            is_field,
            is_nested,
            is_added: false,
            end: 0,
        });
        match data_type {
            DataType::Struct(fields) => {
                fields.iter().for_each(|f| self.add(field_path(&name, &f.name), &f.data_type, true, true))
            }
            DataType::Array(element) => self.add(format!("{name}[]"), element, false, true),
            DataType::Map(key, value) => {
                self.add(format!("{name}.<key>"), key, false, true);
                self.add(format!("{name}.*"), value, false, true);
            }
            _ => {}
        }
        self.all[at].end = self.all.len();
    }
}

/// What some objects showed of one declared path.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    /// The places where it could have had a value: rows, or its parent's values.
    pub slots: u64,
    pub values: u64,
    pub present: bool,
    pub has_empty_text: bool,
    pub has_placeholders: bool,
    /// Another symptom already says why it has no values.
    pub explained: bool,
    /// `values` out of `slots` is no measure of its share of NULLs.
    pub is_rough: bool,
    pub in_dynamic_frame: Choice,
}

impl Sight {
    pub fn add(&mut self, other: &Sight) {
        self.slots += other.slots;
        self.values += other.values;
        self.present |= other.present;
        self.has_empty_text |= other.has_empty_text;
        self.has_placeholders |= other.has_placeholders;
        self.explained |= other.explained;
        self.is_rough |= other.is_rough;
        self.in_dynamic_frame.extend(other.in_dynamic_frame.types().iter().cloned());
    }
}

pub struct Inspection {
    pub symptoms: Vec<Symptom>,
    /// By declared path.
    pub sights: Vec<Sight>,
}

struct Walk<'a> {
    spec: &'a ReadSpec,
    storage: &'a Storage,
    paths: &'a Paths,
    rows: u64,
    found: Inspection,
}

pub fn inspect(spec: &ReadSpec, storage: &Storage, paths: &Paths, profile: &Profile) -> Inspection {
    let found =
        Inspection { symptoms: framing::symptoms(spec, profile), sights: vec![Sight::default(); paths.all.len()] };
    let mut walk = Walk { spec, storage, paths, rows: profile.rows, found };
    // ORC and Avro check a file's types on opening it, rows or none.
    if profile.rows > 0
        || matches!(spec.format, Format::Orc { .. } | Format::Avro { .. }) && !profile.root.children.is_empty()
    {
        walk.fields("", 0, &spec.columns, &profile.root, None);
    }
    walk.found
}

impl Walk<'_> {
    /// `own` are a struct's fields as the partition declares them, where it differs from its table.
    fn fields(&mut self, parent: &str, mut at: usize, declared: &[Field], node: &Node, own: Option<&[Field]>) {
        let is_top = at == 0;
        let slots = if is_top { self.rows } else { node.counted(|class| class.form == Form::Object) };
        let by_position = if is_top { self.spec.format.by_position() } else { self.spec.format.is_delimited() };
        let mut pairing = Pairing::new(declared, node, by_position);
        pairing
            .undeclared
            .retain(|extra| !(is_top && self.paths.partition_keys.contains(&extra.label().to_lowercase())));
        let explained =
            structure::check(self.spec, parent, declared, node, &pairing, by_position, &mut self.found.symptoms);
        for (position, (field, child)) in declared.iter().zip(pairing.meant).enumerate() {
            let decoded_as = match own.map(|own| own.get(position)) {
                _ if is_top => self.storage.decoded_as(position, &field.data_type),
                Some(None) if child.is_some_and(|child| child.values() > 0) => {
                    self.found.symptoms.push(definition::lacks_field(&self.paths.all[at].name, &field.data_type));
                    None
                }
                own => own.flatten().map(|own| &own.data_type).filter(|own| **own != field.data_type),
            };
            self.found.sights[at].slots = slots;
            self.found.sights[at].explained = explained.binary_search(&position).is_ok();
            if let Some(child) = child.filter(|child| !child.classes.is_empty() || child.nulls > 0) {
                self.node(at, child, decoded_as);
            }
            at = self.paths.all[at].end;
        }
    }

    fn node(&mut self, at: usize, node: &Node, decoded_as: Option<&DataType>) {
        let (paths, format) = (self.paths, &self.spec.format);
        let (name, declared) = (&paths.all[at].name, &paths.all[at].data_type);
        let symptom = values::check(self.spec, name, node, declared, decoded_as, paths.all[at].is_nested);
        let sight = &mut self.found.sights[at];
        sight.present = true;
        sight.values = node.values();
        sight.slots = sight.slots.max(sight.values);
        sight.has_empty_text = node.counted(|class| class.form == Form::Empty) > 0;
        sight.has_placeholders = node.counted(|class| class.form.is_blank() && class.form != Form::Empty) > 0;
        sight.explained |= node.unknown.values || symptom.as_ref().is_some_and(|symptom| symptom.impact.harms_athena());
        if !format.is_typed() && !matches!(format, Format::Pattern(_)) {
            sight.in_dynamic_frame = dynamic_frame::column_type(format, node, declared);
        }
        self.found.symptoms.extend(symptom);
        let (own_key, own_item, own_fields) = match decoded_as {
            Some(DataType::Array(element)) => (None, Some(&**element), None),
            Some(DataType::Map(key, value)) => (Some(&**key), Some(&**value), None),
            Some(DataType::Struct(fields)) => (None, None, Some(fields.as_slice())),
            _ => (None, None, None),
        };
        let mut inner = |child: &str, at: usize, own| {
            if let Some(child) = node.child(child) {
                self.node(at, child, own);
            }
        };
        match declared {
            DataType::Array(_) => inner(ELEMENT, at + 1, own_item),
            DataType::Map(..) => {
                inner(KEY, at + 1, own_key);
                inner(VALUE, paths.all[at + 1].end, own_item);
            }
            DataType::Struct(fields) if node.classes.iter().any(|(class, _)| class.form == Form::Object) => {
                self.fields(name, at + 1, fields, node, own_fields);
            }
            _ => {}
        }
    }
}
