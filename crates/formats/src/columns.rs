//! From Arrow's schemas and arrays to profile nodes, for Parquet, ORC and Avro alike.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{cast, filter, is_not_null};
use arrow::datatypes::{DataType as Arrow, Decimal128Type, Field, Fields, Float64Type, TimeUnit as Unit};
use arrow::error::ArrowError;
use gluedrift_core::format::ReadSpec;
use gluedrift_core::profile::{Carrier, Class, Counter, Form, Measure, Node, Pairing, Stored, TimeUnit};
use gluedrift_core::types::{DataType, ELEMENT, KEY, VALUE};

use crate::Depth;

fn stored_as(data_type: &Arrow) -> Stored {
    let bits = data_type.primitive_width().unwrap_or_default().min(16) as u8 * 8;
    match data_type {
        Arrow::Null => Stored::Null,
        Arrow::Boolean => Stored::Boolean,
        integer if integer.is_integer() => Stored::Int {
            bits,
            signed: integer.is_signed_integer(),
        },
        Arrow::Float32 => Stored::Float,
        Arrow::Float64 => Stored::Double,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale)
        | Arrow::Decimal256(precision, scale) => Stored::Decimal {
            precision: *precision,
            scale: *scale as u8,
            bits: 0,
        },
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => Stored::String,
        Arrow::Dictionary(..) => Stored::Enum,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView => Stored::Binary,
        Arrow::FixedSizeBinary(_) | Arrow::Float16 => Stored::Fixed,
        Arrow::Date32 | Arrow::Date64 => Stored::Date,
        Arrow::Time32(_) | Arrow::Time64(_) => Stored::Time { bits },
        Arrow::Timestamp(Unit::Second | Unit::Millisecond, _) => Stored::Timestamp(TimeUnit::Millis),
        Arrow::Timestamp(Unit::Microsecond, _) => Stored::Timestamp(TimeUnit::Micros),
        Arrow::Timestamp(Unit::Nanosecond, _) => Stored::Timestamp(TimeUnit::Nanos),
        Arrow::List(_) | Arrow::LargeList(_) => Stored::List,
        Arrow::Map(..) => Stored::Map,
        Arrow::Struct(_) => Stored::Struct,
        _ => Stored::Other,
    }
}

fn plain_form(stored: Stored) -> Form {
    match stored {
        Stored::List => Form::Array,
        Stored::Map => Form::Map,
        Stored::Struct => Form::Object,
        _ => Form::Typed,
    }
}

/// A node for each field, each with its stored type and no counts yet.
pub(crate) fn skeleton(fields: &Fields) -> Vec<Node> {
    fields
        .iter()
        .enumerate()
        .map(|(at, field)| node_of(field.name(), at, field))
        .collect()
}

fn node_of(name: &str, position: usize, field: &Field) -> Node {
    let mut node = Node::named(name, position);
    let stored = stored_as(field.data_type());
    match field.data_type() {
        Arrow::Union(branches, _) => {
            let typed = branches.iter().filter(|(_, branch)| !branch.data_type().is_null());
            for (_, branch) in typed {
                node.merge(&node_of(name, position, branch));
            }
            return node;
        }
        Arrow::List(element) | Arrow::LargeList(element) => node.children = vec![node_of(ELEMENT, 0, element)],
        Arrow::Map(entries, _) => {
            if let Arrow::Struct(pair) = entries.data_type() {
                node.children = pair
                    .iter()
                    .zip([KEY, VALUE])
                    .zip(0..)
                    .map(|((half, name), at)| node_of(name, at, half))
                    .collect();
            }
        }
        Arrow::Struct(fields) => node.children = skeleton(fields),
        _ => {}
    }
    node.count(
        Class {
            carrier: Carrier::Stored(stored),
            form: plain_form(stored),
        },
        0,
        0,
    );
    node
}

/// Counts values under the node's own stored type.
pub(crate) fn count_stored(node: &mut Node, form: Option<Form>, number: u64) {
    let stored = node.stored().next().unwrap_or(Stored::Other);
    node.count(
        Class {
            carrier: Carrier::Stored(stored),
            form: form.unwrap_or(plain_form(stored)),
        },
        number,
        0,
    );
}

/// Notes the digits of a stored integer or decimal, and returns the integer's form.
pub(crate) fn note_number(node: &mut Node, unscaled: i128, scale: u8) -> Form {
    let digits = unscaled
        .unsigned_abs()
        .checked_ilog10()
        .map_or(0, |log| u64::from(log) + 1);
    node.raise(Measure::Whole, digits.saturating_sub(scale.into()), 0);
    Form::of_integer(unscaled)
}

/// The form of stored text: only its being blank matters.
pub(crate) fn text_form(text: &[u8]) -> Option<Form> {
    (text.len() <= 9)
        .then(|| Counter::form_of(text))
        .filter(|form| form.is_blank())
}

/// Bytes that are text may be declared as a string.
pub(crate) fn bytes_form(bytes: &[u8]) -> Option<Form> {
    // A bound may be cut in the middle of a character.
    let is_text = str::from_utf8(bytes).map_or_else(|error| error.error_len().is_none(), |_| true);
    is_text.then(|| {
        text_form(bytes)
            .filter(|form| *form == Form::Empty)
            .unwrap_or(Form::Text)
    })
}

/// Adds a batch to the nodes of its columns.
pub(crate) fn count_batch(nodes: &mut [Node], batch: &RecordBatch) -> Result<(), ArrowError> {
    nodes
        .iter_mut()
        .zip(batch.columns())
        .try_for_each(|(node, array)| count_array(node, array))
}

pub(crate) fn count_array(node: &mut Node, array: &ArrayRef) -> Result<(), ArrowError> {
    if let Some(union) = array.as_union_opt() {
        let Arrow::Union(branches, _) = union.data_type() else {
            return Ok(());
        };
        for (_, branch) in branches.iter() {
            let ids = union
                .type_ids()
                .iter()
                .map(|id| Some(branches.iter().any(|(own, field)| own == *id && field == branch)));
            let chosen = filter(
                &arrow::compute::union_extract(union, branch.name())?,
                &ids.collect::<BooleanArray>(),
            )?;
            let mut part = node_of(&node.name, node.position as usize, branch);
            count_array(&mut part, &chosen)?;
            part.classes
                .retain(|(class, _)| class.carrier != Carrier::Stored(Stored::Null));
            node.merge(&part);
        }
        return Ok(());
    }
    let nulls = array.logical_null_count();
    node.nulls += nulls as u64;
    if nulls == array.len() {
        return Ok(());
    }
    let values = if nulls == 0 {
        array.clone()
    } else {
        filter(array, &is_not_null(array)?)?
    };
    let mut plain = values.len() as u64;
    let mut take = |node: &mut Node, form: Option<Form>| {
        if form.is_some() {
            count_stored(node, form, 1);
            plain -= 1;
        }
    };
    match stored_as(values.data_type()) {
        // ORC's timestamps are decoded as decimals.
        Stored::Decimal { .. } if matches!(node.stored().next(), Some(Stored::Timestamp(_) | Stored::Other)) => {}
        Stored::List | Stored::Map | Stored::Struct => {
            let children = match (values.as_struct_opt(), values.as_map_opt(), values.as_list_opt::<i32>()) {
                (Some(fields), ..) => fields.columns().to_vec(),
                (_, Some(map), _) => map.entries().columns().to_vec(),
                (.., list) => list.map(|list| list.values().clone()).into_iter().collect(),
            };
            for (child, array) in node.children.iter_mut().zip(&children) {
                count_array(child, array)?;
            }
        }
        stored @ (Stored::String | Stored::Binary | Stored::Fixed) if !values.data_type().is_floating() => {
            let mut longest = 0;
            let is_string = stored == Stored::String;
            let mut count = |text: &[u8]| {
                if text.len() > longest {
                    longest = longest.max(text.iter().filter(|byte| **byte & 0xC0 != 0x80).count());
                }
                take(node, if is_string { text_form(text) } else { bytes_form(text) });
            };
            // Views are not copied: one large value of a dictionary may stand in every row.
            if matches!(values.data_type(), Arrow::Utf8View | Arrow::BinaryView) {
                cast(&values, &Arrow::BinaryView)?
                    .as_binary_view()
                    .iter()
                    .flatten()
                    .for_each(&mut count);
            } else {
                cast(&values, &Arrow::Binary)?
                    .as_binary::<i32>()
                    .iter()
                    .flatten()
                    .for_each(&mut count);
            }
            node.raise(Measure::Length, longest as u64, 0);
        }
        Stored::Float | Stored::Double => {
            let numbers = cast(&values, &Arrow::Float64)?;
            for n in numbers.as_primitive::<Float64Type>().values().iter() {
                take(node, n.is_nan().then_some(Form::NaN));
            }
        }
        stored @ (Stored::Int { .. } | Stored::Decimal { .. }) => {
            let scale = if let Stored::Decimal { scale, .. } = stored {
                scale
            } else {
                0
            };
            let numbers = cast(&values, &Arrow::Decimal128(38, scale as i8))?;
            let numbers = numbers.as_primitive::<Decimal128Type>().values();
            let extremes = [numbers.iter().min(), numbers.iter().max()].into_iter().flatten();
            let form = extremes.map(|number| note_number(node, *number, scale)).max();
            if matches!(stored, Stored::Int { .. }) {
                count_stored(node, form, std::mem::take(&mut plain));
                let digits = |number: &i128| number.unsigned_abs().to_string().trim_end_matches('0').len() as u64;
                let mut most = node.peak(Measure::IntegerDigits).number;
                // Past seven digits a float loses some, and nothing more needs to be known.
                for number in numbers.iter().filter(|number| number.unsigned_abs() > 1 << 24) {
                    if most > 7 {
                        break;
                    }
                    most = most.max(digits(number));
                }
                node.raise(Measure::IntegerDigits, most, 0);
            }
            let places = |number: &i128| {
                (0..scale)
                    .find(|kept| number % 10i128.pow((scale - kept).into()) == 0)
                    .unwrap_or(scale)
            };
            let mut most = 0;
            if scale > 0 {
                for number in numbers.iter() {
                    most = most.max(places(number));
                    if most == scale {
                        break;
                    }
                }
            }
            node.raise(Measure::Scale, most.into(), 0);
        }
        _ => {}
    }
    count_stored(node, None, plain);
    Ok(())
}

/// Whether the verdict on this node hangs on something that statistics left open.
fn is_undecided(node: &Node, declared: &DataType) -> bool {
    let narrows = node.stored().any(|stored| match (stored, declared) {
        (Stored::Int { bits, signed }, declared) => declared
            .integer_bits()
            .is_some_and(|most| most < bits + u8::from(!signed)),
        (
            Stored::Decimal { precision, scale, .. },
            &DataType::Decimal {
                precision: most,
                scale: places,
            },
        ) => precision.saturating_sub(scale) > most - places,
        (Stored::Binary | Stored::Fixed, declared) => declared.is_text(),
        _ => false,
    });
    let rounds = node.stored().any(|stored| match (stored, declared) {
        (Stored::Decimal { scale, .. }, &DataType::Decimal { scale: places, .. }) => scale > places,
        _ => false,
    });
    let cuts = declared.length_limit().is_some_and(|limit| limit < 65_535);
    let inner = |name, declared| node.child(name).is_some_and(|child| is_undecided(child, declared));
    node.unknown.values
        || node.unknown.range && narrows
        || node.unknown.length && (cuts || rounds) && node.values() > 0
        || match declared {
            DataType::Struct(fields) => fields.iter().any(|field| inner(&field.name, &field.data_type)),
            DataType::Array(element) => inner(ELEMENT, element),
            DataType::Map(key, value) => inner(KEY, key) || inner(VALUE, value),
            _ => false,
        }
}

/// The positions of the file's columns whose values must be read.
pub(crate) fn undecided_columns(root: &Node, spec: &ReadSpec) -> Vec<usize> {
    let pairs = Pairing::new(&spec.columns, root, spec.format.by_position())
        .meant
        .into_iter()
        .zip(&spec.columns);
    let undecided = pairs.filter_map(|(node, column)| node.filter(|node| is_undecided(node, &column.data_type)));
    let mut positions: Vec<usize> = undecided.map(|node| node.position as usize).collect();
    positions.sort_unstable();
    positions
}

/// The positions of the file's columns that a read of this depth decodes.
pub(crate) fn columns_to_read(root: &Node, spec: &ReadSpec, depth: Depth) -> Vec<usize> {
    match depth {
        Depth::Sample | Depth::Whole => undecided_columns(root, spec),
        Depth::Deep => (0..root.children.len()).collect(),
    }
}

/// The same columns without counts, to be filled from their values.
pub(crate) fn emptied(node: &Node) -> Node {
    let mut empty = Node {
        name: node.name.clone(),
        spelling: node.spelling.clone(),
        position: node.position,
        ..Node::default()
    };
    for stored in node.stored() {
        empty.count(
            Class {
                carrier: Carrier::Stored(stored),
                form: plain_form(stored),
            },
            0,
            0,
        );
    }
    Node {
        children: node.children.iter().map(emptied).collect(),
        ..empty
    }
}

/// Replaces what statistics said by what the values showed. Where only some were read, values that the
/// statistics vouch for are not forgotten.
pub(crate) fn adopt(from_statistics: &mut Node, mut from_values: Node) {
    let children = std::mem::take(&mut from_values.children);
    for (child, read) in from_statistics.children.iter_mut().zip(children) {
        adopt(child, read);
    }
    let partly_read = from_values.occurrences() < from_statistics.occurrences();
    if partly_read && !from_statistics.unknown.values && !from_statistics.unknown.range {
        for (measure, seen) in from_values.peaks.iter() {
            from_statistics.raise(*measure, seen.number, 0);
        }
        from_statistics.unknown = from_values.unknown;
    } else {
        *from_statistics = Node {
            children: std::mem::take(&mut from_statistics.children),
            ..from_values
        };
    }
}
