//! Judges a profile: walks it beside the declared columns, and runs the checks on each.

use super::faults;
use super::fields::FieldCheck;
use crate::columns::{ColumnStats, DeclaredColumn, DeclaredColumns};
use crate::engines::{athena, dynamic_frame};
use crate::format::{Format, ReadSpec};
use crate::kinds::{Symptom, mixed_types, partition_schema_mismatch, type_drift, unreadable_file};
use crate::profile::{Form, Node, Pairing, Profile};
use crate::table::Storage;
use crate::types::{ColumnPath, DataType, Field};

#[derive(Clone)]
pub struct Inspection {
    pub symptoms: Vec<Symptom>,
    /// By declared column.
    pub stats: Vec<ColumnStats>,
}

pub fn inspect(spec: &ReadSpec, storage: &Storage, columns: &DeclaredColumns, profile: &Profile) -> Inspection {
    let found = Inspection {
        symptoms: faults::symptoms(spec, profile),
        stats: vec![ColumnStats::default(); columns.all.len()],
    };
    let mut walk = ProfileWalk {
        spec,
        storage,
        columns,
        rows: profile.rows,
        found,
    };
    // ORC and Avro check a file's types on opening it, rows or none.
    let is_checked_on_opening =
        matches!(spec.format, Format::Orc { .. } | Format::Avro { .. }) && !profile.root.children.is_empty();
    if profile.rows > 0 || is_checked_on_opening {
        walk.fields(&ColumnPath::default(), 0, &spec.columns, &profile.root, None);
    }
    walk.found
}

/// Gives an object's symptom the kind that the rest of its partition shows it to be.
pub fn in_partition(
    symptom: &mut Symptom,
    spec: &ReadSpec,
    columns: &DeclaredColumns,
    stats: &[ColumnStats],
    has_rows: bool,
) {
    if has_rows {
        unreadable_file::claim_stray(symptom);
    }
    if matches!(spec.format, Format::Json(_))
        && let Some(at) = columns
            .all
            .iter()
            .position(|column| Some(&column.path) == symptom.column.as_ref())
    {
        mixed_types::claim(symptom, &stats[at].in_dynamic_frame);
    }
}

struct ProfileWalk<'a> {
    spec: &'a ReadSpec,
    storage: &'a Storage,
    columns: &'a DeclaredColumns,
    rows: u64,
    found: Inspection,
}

impl ProfileWalk<'_> {
    /// `at` is the first field's place among the declared columns. `own` are a struct's fields as the partition
    /// declares them, where it differs from its table.
    fn fields(&mut self, parent: &ColumnPath, mut at: usize, declared: &[Field], node: &Node, own: Option<&[Field]>) {
        let spec = self.spec;
        let is_top = at == 0;
        let slots = if is_top {
            self.rows
        } else {
            node.counted(|class| class.form == Form::Object)
        };
        let by_position = if is_top {
            spec.format.by_position()
        } else {
            spec.format.is_delimited()
        };
        let mut pairing = Pairing::new(declared, node, by_position);
        if is_top {
            let is_key = |name: String| self.columns.keys.iter().any(|key| key.name == name);
            pairing.undeclared.retain(|extra| !is_key(extra.label().to_lowercase()));
        }
        let fields = FieldCheck {
            spec,
            parent,
            declared,
            node,
            pairing: &pairing,
            by_position,
        };
        let explained = fields.check(&mut self.found.symptoms);

        for (position, (field, child)) in declared.iter().zip(pairing.meant).enumerate() {
            let column = &self.columns.all[at];
            if own.is_some_and(|own| position >= own.len()) && child.is_some_and(|child| child.values() > 0) {
                self.found.symptoms.push(partition_schema_mismatch::lacks_field(column));
            }
            // The engine decodes with the partition's type, if it can then convert that to the table's.
            let decoded_as = if is_top {
                self.storage
                    .own_type(position)
                    .filter(|own| athena::coerces(own, &field.data_type))
            } else {
                let own = own.and_then(|own| own.get(position));
                own.map(|own| &own.data_type).filter(|own| **own != field.data_type)
            };
            self.found.stats[at].slots = slots;
            self.found.stats[at].explained = explained.binary_search(&position).is_ok();
            if let Some(child) = child.filter(|child| !child.classes.is_empty() || child.nulls > 0) {
                self.node(at, child, decoded_as);
            }
            at = column.end;
        }
    }

    fn node(&mut self, at: usize, node: &Node, decoded_as: Option<&DataType>) {
        let column = &self.columns.all[at];
        let declared = &column.data_type;
        let format = &self.spec.format;
        let symptom = self
            .values(column, node, decoded_as)
            .map(|symptom| symptom.on(&column.path));

        let stats = &mut self.found.stats[at];
        stats.present = true;
        stats.values = node.values();
        stats.slots = stats.slots.max(stats.values);
        stats.has_empty_text = node.counted(|class| class.form == Form::Empty) > 0;
        stats.has_placeholders = node.counted(|class| class.form.is_blank() && class.form != Form::Empty) > 0;
        stats.explained |= node.unknown.values || symptom.as_ref().is_some_and(is_harmful);
        if !format.is_typed() && !matches!(format, Format::Pattern(_)) {
            stats.in_dynamic_frame = dynamic_frame::column_type(format, node, declared);
        }
        self.found.symptoms.extend(symptom);

        if let DataType::Struct(fields) = declared {
            let own = if let Some(DataType::Struct(own)) = decoded_as {
                Some(own.as_slice())
            } else {
                None
            };
            if node.classes.iter().any(|(class, _)| class.form == Form::Object) {
                self.fields(&column.path, at + 1, fields, node, own);
            }
            return;
        }
        let own_parts = decoded_as.map(DataType::parts).unwrap_or_default();
        let mut at = at + 1;
        for (name, _) in declared.parts() {
            if let Some(child) = node.child(name) {
                let own = own_parts.iter().find(|(own, _)| *own == name);
                self.node(at, child, own.map(|(_, own)| *own));
            }
            at = self.columns.all[at].end;
        }
    }

    /// `decoded_as` is the partition's own type for the column, where it has another.
    fn values(&self, column: &DeclaredColumn, node: &Node, decoded_as: Option<&DataType>) -> Option<Symptom> {
        let in_table = type_drift::check(self.spec, node, &column.data_type, column.is_nested);
        let Some(own) = decoded_as.filter(|own| !own.is_nested()) else {
            return in_table;
        };
        match type_drift::check(self.spec, node, own, false).filter(is_harmful) {
            Some(_) if in_table.as_ref().is_some_and(is_harmful) => in_table,
            Some(mut in_partition) => {
                partition_schema_mismatch::claim(&mut in_partition, own, &column.data_type);
                Some(in_partition)
            }
            // A typed file is decoded as its partition says, and then converted.
            None if self.spec.format.is_typed() => None,
            None => in_table,
        }
    }
}

fn is_harmful(symptom: &Symptom) -> bool {
    symptom.impact.harms_athena()
}
