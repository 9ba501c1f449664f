//! LazySimpleSerDe and OpenCSVSerde.

mod cells;
mod header;
mod sniff;
mod split;

use std::ops::Range;

use foldhash::HashMap;
use gluedrift_core::format::{Format, ReadSpec};
use gluedrift_core::profile::scan::{WIDTH, Window};
use gluedrift_core::profile::{Class, Content, Counter, Dialect, Fault, Form, Node, Profile, Seen, normalized};

use self::cells::{CellContext, CellReader};
use self::split::{Fields, Syntax};
use crate::lines::{Records, after_break, lines};

/// Fields past this many are counted as one undeclared column.
const MAX_UNDECLARED: usize = 4096;
/// A quote that stays open for more lines than this was never meant to span them.
const MAX_SPANNED_LINES: u32 = 200;

/// Records of one irregular width, kept apart until it is known whether their values are in the right columns.
#[derive(Default)]
struct Irregular {
    cells: Vec<CellReader>,
    seen: Seen,
}

pub(crate) struct DelimitedRecords<'a> {
    context: CellContext<'a>,
    pub dialect: Dialect,
    syntax: Syntax,
    header: Option<Vec<u8>>,
    last_takes_rest: bool,
    cells: Vec<CellReader>,
    short: Irregular,
    long: Irregular,
    /// By column: how many values stood between quotes that LazySimpleSerDe does not understand.
    enclosed: Vec<Seen>,
    /// Lines so far of a value with a line break in it.
    spanning: u32,
    fields: Fields,
    texts: Vec<Range<usize>>,
    profile: Profile,
}

fn declared_syntax(format: &Format) -> Syntax {
    match format {
        Format::OpenCsv(csv) => Syntax {
            delimiter: csv.separator,
            quote: Some(csv.quote),
            escape: Some(csv.escape),
            open_csv: true,
        },
        Format::Lazy(lazy) => Syntax {
            delimiter: lazy.separators[0],
            quote: None,
            escape: lazy.escape,
            open_csv: false,
        },
        Format::Parquet { .. } | Format::Orc { .. } | Format::Avro { .. } | Format::Json(_) | Format::Pattern(_) => {
            unreachable!("only delimited formats are split")
        }
    }
}

impl<'a> DelimitedRecords<'a> {
    pub(crate) fn starting(
        spec: &'a ReadSpec,
        head: &[u8],
        content: Content,
        faults: &mut Profile,
    ) -> Result<Self, Fault> {
        let is_document = |line: &[u8]| line.trim_ascii().ends_with(b"}") || line.trim_ascii().len() == 1;
        let syntax = declared_syntax(&spec.format);
        let first = lines(head).next().unwrap_or_default();
        let fits = syntax.delimiter != b',' && first.contains(&syntax.delimiter);
        if content == Content::Json && spec.columns.len() > 1 && is_document(first) && !fits {
            return Err(Fault::Foreign(Content::Json));
        }
        let sniffed = sniff::sniff(head, spec, syntax);
        for &(fault, line) in sniffed.faults.iter() {
            faults.fault(fault, line);
        }
        Ok(Self {
            header: sniffed.header,
            ..Self::new(spec, sniffed.dialect, &sniffed.names)
        })
    }

    /// For a later piece of the object that begins with `head`.
    pub(crate) fn resuming(spec: &'a ReadSpec, dialect: Dialect, head: &[u8]) -> Self {
        let sniffed = sniff::sniff(head, spec, declared_syntax(&spec.format));
        Self {
            header: sniffed.header,
            ..Self::new(spec, dialect, &sniffed.names)
        }
    }

    fn new(spec: &'a ReadSpec, mut dialect: Dialect, names: &[String]) -> Self {
        let (null, last_takes_rest) = match &spec.format {
            Format::Lazy(lazy) => (Some(lazy.null.as_slice()), lazy.last_takes_rest),
            Format::Parquet { .. }
            | Format::Orc { .. }
            | Format::Avro { .. }
            | Format::OpenCsv(_)
            | Format::Json(_)
            | Format::Pattern(_) => (None, false),
        };
        let most = spec.columns.len() + if last_takes_rest { 0 } else { MAX_UNDECLARED };
        dialect.width = dialect.width.clamp(1, most.max(1) as u32);
        let names = if names.is_empty() { &spec.field_names } else { names };
        let declared = spec.columns.iter().rev().filter(|_| !names.is_empty());
        let by_name: HashMap<String, _> = declared.map(|column| (normalized(&column.name), column)).collect();
        // Nodes go by position, so that pieces merge; a header only lends its spelling.
        let cell = |at: usize| {
            let spelling = names.get(at).filter(|name| !name.is_empty());
            let named = spelling.and_then(|name| by_name.get(&normalized(name)).copied());
            let node = Node {
                spelling: spelling.cloned(),
                ..Node::named("", at)
            };
            CellReader::new(
                node,
                named.or(spec.columns.get(at)).map(|column| &column.data_type),
                spec,
            )
        };
        Self {
            context: CellContext { spec, null },
            dialect,
            syntax: Syntax {
                delimiter: dialect.delimiter,
                ..declared_syntax(&spec.format)
            },
            header: None,
            last_takes_rest: last_takes_rest || dialect.width as usize == most,
            cells: (0..dialect.width as usize).map(cell).collect(),
            short: Irregular::default(),
            long: Irregular::default(),
            enclosed: vec![Seen::default(); dialect.width as usize],
            spanning: 0,
            fields: Fields::default(),
            texts: Vec::new(),
            profile: Profile::default(),
        }
    }

    #[inline(always)]
    fn count(cells: &mut [CellReader], data: &[u8], mut start: usize, ends: &[usize], line: u64, context: CellContext) {
        for (cell, &end) in cells.iter_mut().zip(ends) {
            cell.observe(data, start, end, line, context);
            start = end + 1;
        }
    }

    /// A record whose fields end at `ends`.
    #[inline(never)]
    fn record(&mut self, data: &[u8], start: usize, ends: &[usize], line: u64) {
        let width = self.cells.len();
        let context = self.context;
        let last = ends[ends.len() - 1];
        // Surplus fields that are all empty are trailing delimiters.
        if ends.len() == width || ends.len() > width && last - ends[width - 1] == ends.len() - width {
            return Self::count(&mut self.cells, data, start, ends, line, context);
        }
        if ends.len() > width && self.last_takes_rest {
            return Self::count(
                &mut self.cells,
                data,
                start,
                &[&ends[..width - 1], &[last]].concat(),
                line,
                context,
            );
        }
        let odd = if ends.len() < width {
            &mut self.short
        } else {
            &mut self.long
        };
        if odd.seen.number == 0 {
            let declared = |at: usize| context.spec.columns.get(at).map(|column| &column.data_type);
            let cells = 0..width.max(context.spec.columns.len());
            odd.cells = cells
                .map(|at| CellReader::new(Node::named("", at), declared(at), context.spec))
                .collect();
            odd.seen.line = line;
        }
        odd.seen.number += 1;
        Self::count(&mut odd.cells, data, start, ends, line, context);
    }

    /// Counts a regular OpenCSV record whose quotes only enclose its fields, and returns where it ends.
    #[inline(never)]
    fn quoted_line(&mut self, data: &[u8], start: usize, line: u64) -> Option<usize> {
        let end = self.syntax.simple_line(data, start, &mut self.texts)?;
        if self.texts.len() != self.cells.len() || self.header.as_deref() == Some(&data[start..end]) {
            return None;
        }
        self.profile.rows += 1;
        for (cell, text) in self.cells.iter_mut().zip(&self.texts) {
            cell.observe(data, text.start, text.end, line, self.context);
        }
        Some(end)
    }

    /// A line that is blank, a repeated header, or has quotes or escapes. `ends` are its raw delimiters.
    #[inline(never)]
    fn unusual(&mut self, data: &[u8], start: usize, ends: &[usize], line: u64) {
        let text = &data[start..ends[ends.len() - 1]];
        let width = self.cells.len();
        if self.spanning > 0 {
            let closes = text
                .iter()
                .filter(|byte| **byte == self.syntax.quote.unwrap_or(b'"'))
                .count()
                % 2
                == 1;
            self.spanning = if closes {
                0
            } else {
                (self.spanning + 1) % MAX_SPANNED_LINES
            };
            return;
        }
        if self.header.as_deref() == Some(text) && width > 1 {
            return self.profile.fault(Fault::HeaderAsData, line);
        }
        if width > 1 && text.iter().all(|byte| *byte == b' ' && self.syntax.delimiter != b' ') {
            return self.profile.fault(Fault::BlankLine, line);
        }
        let mut fields = std::mem::take(&mut self.fields);
        fields.split(
            text,
            Syntax {
                quote: self.syntax.quote.or(Some(b'"')),
                ..self.syntax
            },
        );
        let explains = fields.ends.len() == width && !fields.open;
        if fields.open && (self.syntax.open_csv || ends.len() < width || self.opens_last_field(&fields)) {
            self.profile.fault(Fault::SpansLines, line);
            self.spanning = 1;
        } else {
            self.profile.rows += 1;
            if fields.dropped_escape {
                self.profile.fault(Fault::DroppedEscape, line);
            }
            if !self.syntax.open_csv && (!explains || !self.note_quotes(&fields, ends.len(), line)) {
                fields.split(text, self.syntax);
            }
            self.record(&fields.text, 0, &fields.ends, line);
        }
        self.fields = fields;
    }

    /// In a file that quotes its fields, an open quote in the last one is a line break too.
    fn opens_last_field(&self, fields: &Fields) -> bool {
        fields.enclosed.iter().rev().skip(1).any(|enclosed| *enclosed) || self.dialect.quoted
    }

    /// Whether the quotes on a line that LazySimpleSerDe reads may be the writer's quoting rather than data.
    fn note_quotes(&mut self, fields: &Fields, raw_width: usize, line: u64) -> bool {
        // With no table to say otherwise, quotes around a whole field are quoting.
        let mut any = false;
        let mut certain = self.context.spec.columns.is_empty();
        for ((seen, value), _) in self
            .enclosed
            .iter_mut()
            .zip(fields.iter())
            .zip(&fields.enclosed)
            .filter(|(_, is)| **is)
        {
            *seen = Seen {
                number: seen.number + 1,
                line: if seen.number == 0 { line } else { seen.line },
            };
            any = true;
            certain = certain || self.dialect.quoted || Counter::form_of(value).is_data();
        }
        let by_escapes = self.syntax.escape.is_some();
        if any && (certain || fields.doubled_quote || raw_width != fields.ends.len() && !by_escapes) {
            self.profile.fault(Fault::QuotedFields, line);
            self.dialect.quoted = true;
        }
        any
    }

    /// Merges irregular records that have their values in the right columns, and faults the others.
    fn settle(&mut self, columns: &mut Vec<Node>, odd: Irregular, harmless: Fault) {
        if odd.seen.number == 0 {
            return;
        }
        let kind = |class: Class| if class.form.is_number() { Form::Int8 } else { class.form };
        let kinds = |node: &Node| -> Vec<Form> {
            node.classes
                .iter()
                .map(|(class, _)| kind(*class))
                .filter(|form| !form.is_blank())
                .collect()
        };
        let nodes: Vec<Node> = odd
            .cells
            .into_iter()
            .map(CellReader::finish)
            .filter(|node| node.occurrences() > 0)
            .collect();
        let in_place = nodes.iter().zip(&*columns).all(|(node, usual)| {
            let usual = kinds(usual);
            usual.is_empty() || usual.contains(&Form::Text) || kinds(node).iter().all(|kind| usual.contains(kind))
        });
        let within_declared = columns.len() < self.context.spec.columns.len();
        // Surplus after free text is most likely the rest of that text.
        let cuts_text = harmless == Fault::ExtraFields
            && !within_declared
            && columns.last().is_some_and(|last| kinds(last).contains(&Form::Text));
        let mut faults = Profile::default();
        faults.faults.push((
            if in_place && !cuts_text {
                harmless
            } else {
                Fault::ShiftedRecord
            },
            odd.seen,
        ));
        if in_place && !cuts_text {
            for (at, node) in nodes.into_iter().enumerate() {
                match columns.get_mut(at) {
                    Some(column) => column.merge(&node),
                    None => columns.push(node),
                }
            }
            faults
                .faults
                .retain(|_| !(within_declared && harmless == Fault::ExtraFields));
        }
        self.profile.merge(&faults);
    }
}

impl Records for DelimitedRecords<'_> {
    fn lines(&mut self, block: &[u8], first_line: u64) -> u64 {
        let Syntax {
            delimiter,
            quote,
            escape,
            ..
        } = self.syntax;
        let quote = quote.unwrap_or(b'"');
        let rare = [b'\n', b'\r', quote, escape.unwrap_or(quote)];
        let width = self.cells.len();
        let header_length = self.header.as_ref().map_or(0, Vec::len);
        let mut ends = Vec::with_capacity(width + 2 * WIDTH);
        let mut start = 0;
        let mut line = first_line;
        let mut expects_quotes = false;
        while start < block.len() {
            if expects_quotes && let Some(end) = self.quoted_line(block, start, line) {
                start = after_break(block, end);
                line += 1;
                continue;
            }
            let mut at = start;
            let mut plain = true;
            ends.clear();
            let end = loop {
                let window = Window::at(block, at);
                let mut delimiters = window.any_of([delimiter]);
                let mut stop = 0;
                let special = window.any_of(rare);
                if special != 0 {
                    stop = window.any_of([b'\n', b'\r']);
                    let before = stop.wrapping_sub(1) & !stop;
                    plain &= special & before == 0;
                    delimiters &= before;
                }
                ends.extend((0..delimiters.count_ones()).map(|_| {
                    let found = at + delimiters.trailing_zeros() as usize;
                    delimiters &= delimiters - 1;
                    found
                }));
                if stop != 0 {
                    break at + stop.trailing_zeros() as usize;
                }
                at += WIDTH;
            };
            ends.push(end);
            let repeats_header = end - start == header_length && self.header.as_deref() == Some(&block[start..end]);
            if plain && ends.len() == width && self.spanning == 0 && !repeats_header {
                self.profile.rows += 1;
                Self::count(&mut self.cells, block, start, &ends, line, self.context);
            } else {
                self.unusual(block, start, &ends, line);
            }
            expects_quotes = !plain && self.syntax.open_csv && self.spanning == 0;
            start = after_break(block, end);
            line += 1;
        }
        line - first_line
    }

    fn last_line(&mut self, mut text: Vec<u8>, number: u64) {
        self.fields.split(
            &text,
            Syntax {
                quote: self.syntax.quote.or(Some(b'"')),
                ..self.syntax
            },
        );
        let regular_so_far = self.short.seen.number == 0 && self.profile.rows > 0 && self.spanning == 0;
        if regular_so_far && self.fields.ends.len() < self.cells.len() && !text.trim_ascii().is_empty() {
            self.profile.fault(Fault::CutOff, number);
        } else {
            text.push(b'\n');
            self.lines(&text, number);
        }
    }

    fn finish(mut self: Box<Self>) -> Profile {
        let mut columns: Vec<Node> = std::mem::take(&mut self.cells)
            .into_iter()
            .map(CellReader::finish)
            .collect();
        let always_enclosed = |(seen, node): &(&Seen, &Node)| seen.number > 0 && seen.number >= node.values();
        let quoted_column = self
            .enclosed
            .iter()
            .zip(&columns)
            .find(always_enclosed)
            .map(|(seen, _)| *seen);
        if let Some(seen) = quoted_column
            && !self.dialect.quoted
        {
            self.profile.merge(&Profile {
                faults: vec![(Fault::QuotedFields, seen)],
                ..Profile::default()
            });
            self.dialect.quoted = true;
        }
        let short = std::mem::take(&mut self.short);
        let long = std::mem::take(&mut self.long);
        self.settle(&mut columns, short, Fault::ShortRecord);
        self.settle(&mut columns, long, Fault::ExtraFields);
        self.profile.root.children = columns;
        Profile {
            dialect: Some(self.dialect),
            ..self.profile
        }
    }
}
