//! Reads a text object: which bytes, through which codec, into which kind of record.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use gluedrift_core::extent::Limit;
use gluedrift_core::format::{Format, JsonSerde, ReadSpec};
use gluedrift_core::profile::{Content, Dialect, Fault, Profile};
use memchr::memchr;

use crate::codec::{Codec, content_of};
use crate::delimited::DelimitedRecords;
use crate::json::JsonRecords;
use crate::lines::{Block, Blocks, MAX_RECORD, Records, line_at, lines};
use crate::pattern::PatternRecords;
use crate::{Depth, Source};

const HEAD: u64 = 512 << 10;
/// Tried in turn where the head holds no whole record. The last is long enough for any.
const LONGER_HEADS: [u64; 2] = [4 << 20, MAX_RECORD as u64 + HEAD];
const TAIL: u64 = 128 << 10;
/// Up to this size, a sample is the whole object: one request costs more than the extra bytes.
pub(crate) const SMALL: u64 = 1 << 20;
const SAMPLE_EXPANDED: u64 = 16 << 20;
const MAX_EXPANDED: u64 = 128 << 20;
const BOM: &[u8] = b"\xef\xbb\xbf";
const MAX_RATIO: u64 = 250;
/// A long line is held twice: while its buffer grows, and where its cells are unquoted.
const LINE_COPIES: u64 = 2;
/// A plain object larger than twice this is shared out among the cores.
const PIECE: u64 = 128 << 20;

/// A CloudTrail object is one line, so its head holds no whole record.
fn is_one_line(spec: &ReadSpec) -> bool {
    matches!(&spec.format, Format::Json(json) if json.serde == JsonSerde::CloudTrail)
}

fn is_sampled(spec: &ReadSpec, size: u64, depth: Depth) -> bool {
    depth == Depth::Sample && size > SMALL && !is_one_line(spec)
}

pub(crate) fn first_ranges(spec: &ReadSpec, key: &str, size: u64, depth: Depth) -> Vec<Range<u64>> {
    if is_sampled(spec, size, depth) {
        let tail = (Codec::of(key) == Codec::None && !spec.format.is_typed()).then(|| size - TAIL..size);
        std::iter::once(0..HEAD).chain(tail).collect()
    } else {
        (size <= SMALL).then_some(0..size).into_iter().collect()
    }
}

/// The bytes that a read from the start should cover.
pub(crate) fn head_range(spec: &ReadSpec, size: u64, depth: Depth) -> Range<u64> {
    0..if is_sampled(spec, size, depth) { HEAD } else { size }
}

pub(crate) fn read(source: &Source, key: &str, spec: &ReadSpec, depth: Depth) -> Profile {
    let codec = Codec::of(key);
    let size = source.size;
    let range = head_range(spec, source.size, depth);
    let cores = super::CORES.get() as u64;
    if codec == Codec::None && range.end > 2 * PIECE && cores > 1 {
        return read_in_pieces(source, spec, cores.min(size / PIECE));
    }
    let most = if depth == Depth::Sample {
        SAMPLE_EXPANDED.max(size)
    } else {
        MAX_EXPANDED.max(size * MAX_RATIO)
    };
    let mut profile = read_head(source, codec, spec, depth, range.end, most);
    if range.end < size && codec == Codec::None && profile.rows > 0 {
        let head = source.bytes(range).unwrap_or_default();
        let piece = Piece {
            source,
            among: 1,
            spec,
            start: Start::Within(profile.dialect, &head),
            ends_object: true,
        };
        let (mut tail, _) = piece.read(source.stream(size - TAIL..size), depth);
        tail.place_after(None);
        profile.merge(&tail);
    }
    // A sample that ends inside the first record has shown nothing.
    for end in LONGER_HEADS {
        if profile.sampled && profile.rows == 0 && profile.faults.is_empty() {
            profile = read_head(source, codec, spec, depth, end.min(size), most.max(2 * end));
        }
    }
    profile
}

/// Reads the bytes up to `end`, or until they have expanded to `most`.
fn read_head(source: &Source, codec: Codec, spec: &ReadSpec, depth: Depth, end: u64, most: u64) -> Profile {
    let mut input = source.stream(0..end);
    if let Some(content) = input.head().ok().and_then(|head| codec.contradicted_by(head)) {
        return Profile::of_fault(Fault::WrongSuffix(content));
    }
    let Ok(source) = &source.reserving(input.head().map_or(0, |head| codec.window(head))) else {
        return Profile::default();
    };
    let Ok(decoder) = codec.decoder(input) else {
        return Profile::of_fault(Fault::Unchecked(Limit::Unsupported));
    };
    let piece = Piece {
        source,
        among: 1,
        spec,
        start: Start::Object,
        ends_object: end == source.size,
    };
    piece
        .read(
            Capped {
                input: decoder,
                left: most,
            },
            depth,
        )
        .0
}

/// Each piece takes the lines that begin in it, so each reads on to the first LF at or after its end.
fn read_in_pieces(source: &Source, spec: &ReadSpec, count: u64) -> Profile {
    let size = source.size;
    let first = Piece {
        source,
        among: 1,
        spec,
        start: Start::Object,
        ends_object: false,
    };
    let (head, _) = first.read(source.stream(0..HEAD), Depth::Sample);
    let first_bytes = source.bytes(0..HEAD.min(size)).unwrap_or_default();
    let count = if head.rows > 0 && first_bytes.contains(&b'\n') {
        count
    } else {
        1
    };
    let read = |number: u64| {
        let from = size * number / count;
        let to = size * (number + 1) / count;
        let start = if number == 0 {
            Start::Object
        } else {
            Start::Within(head.dialect, &first_bytes)
        };
        let mut overhang = ToLineFeed {
            source,
            input: source.stream(to..to),
            at: to,
            done: false,
        };
        let input = source.stream(from..to).chain(&mut overhang);
        let mut piece = Piece {
            source,
            among: count,
            spec,
            start,
            ends_object: true,
        };
        let without_footer = ReadSpec {
            footer_lines: 0,
            ..spec.clone()
        };
        if to < size {
            piece.spec = &without_footer;
        }
        piece.read(input, Depth::Whole)
    };
    let pieces: Vec<(Profile, u64)> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count)
            .map(|number| scope.spawn(move || super::guarded(|| read(number))))
            .collect();
        let crashed = || (Profile::of_fault(Fault::Unchecked(Limit::Crash)), 0);
        threads
            .into_iter()
            .map(|thread| thread.join().ok().flatten().unwrap_or_else(crashed))
            .collect()
    });
    let mut whole = Profile::default();
    let mut before = 0;
    for (mut piece, lines) in pieces {
        piece.place_after(Some(before));
        whole.merge(&piece);
        before += lines;
    }
    whole
}

#[derive(Clone, Copy)]
enum Start<'a> {
    Object,
    /// Somewhere in a line, which belongs to the piece before. With the object's dialect and first bytes.
    Within(Option<Dialect>, &'a [u8]),
}

struct Piece<'a> {
    source: &'a Source,
    /// How many pieces are read at once.
    among: u64,
    spec: &'a ReadSpec,
    start: Start<'a>,
    ends_object: bool,
}

impl Piece<'_> {
    /// The parser for this piece, and how many lines precede its first record.
    fn records(&self, head: &[u8], faults: &mut Profile) -> Result<(Box<dyn Records + '_>, usize), Fault> {
        let spec = self.spec;
        let at_start = matches!(self.start, Start::Object);
        let header = if at_start { spec.header_lines } else { 0 };
        let content = if at_start { content_of(head) } else { Content::Text };
        match (&spec.format, content, self.start) {
            (_, content, _) if !matches!(content, Content::Text | Content::Json) => Err(Fault::Foreign(content)),
            (Format::Json(json), ..) => {
                let first = lines(head).skip(header).filter(|line| !line.trim_ascii().is_empty());
                match JsonRecords::fault_of_whole(first.take(20).collect()).filter(|_| at_start) {
                    Some(fault) => Err(fault),
                    None => Ok((Box::new(JsonRecords::new(spec, json)), header)),
                }
            }
            (Format::Pattern(pattern), ..) => Ok((Box::new(PatternRecords::new(spec, pattern)), header)),
            (Format::Lazy(_) | Format::OpenCsv(_), _, Start::Within(Some(dialect), first)) => Ok((
                Box::new(DelimitedRecords::resuming(
                    spec,
                    dialect,
                    first.strip_prefix(BOM).unwrap_or(first),
                )),
                0,
            )),
            (Format::Parquet { .. } | Format::Orc { .. } | Format::Avro { .. }, ..) => {
                unreachable!("these have decoders of their own")
            }
            (Format::Lazy(_) | Format::OpenCsv(_), ..) => {
                let records = DelimitedRecords::starting(spec, head, content, faults)?;
                let preamble = records.dialect.preamble as usize;
                Ok((Box::new(records), preamble))
            }
        }
    }

    /// Returns the profile, and the number of lines that it covers.
    fn read(&self, input: impl Read, depth: Depth) -> (Profile, u64) {
        let mut input = io::BufReader::with_capacity(0, input);
        let reserve = |bytes| self.source.reserve(bytes * LINE_COPIES * self.among);
        let mut blocks;
        if matches!(self.start, Start::Object) {
            blocks = Blocks::new(input, self.spec.footer_lines, &reserve);
            let mark = if blocks.peek().starts_with(BOM) { BOM.len() } else { 0 };
            blocks.skip(mark);
        } else {
            input = io::BufReader::new(input.into_inner());
            let _ = input.skip_until(b'\n');
            blocks = Blocks::new(input, self.spec.footer_lines, &reserve);
        }
        let mut profile = Profile {
            sampled: !self.ends_object,
            ..Profile::default()
        };
        let (mut records, mut to_skip) = match self.records(blocks.peek(), &mut profile) {
            Ok(chosen) => chosen,
            Err(_) if self.is_corrupt(blocks.error.as_ref()) => return (Profile::of_fault(Fault::Corrupt), 0),
            Err(fault) => return (Profile::of_fault(fault), 0),
        };
        let mut line = 1;
        let mut rest = Vec::new();
        while let Some(block) = blocks.next() {
            match block {
                Block::Lines(mut block) => {
                    while to_skip > 0 && !block.is_empty() {
                        block = &block[line_at(block, 0).1..];
                        to_skip -= 1;
                        line += 1;
                    }
                    self.check_encoding(block, line, &mut profile);
                    line += records.lines(block, line);
                }
                Block::Rest(last) => rest = last,
                Block::Oversized(start) => {
                    records.fragment(start, line);
                    let fault = if is_one_line(self.spec) {
                        Fault::Unchecked(Limit::Line)
                    } else {
                        Fault::Oversized
                    };
                    profile.fault(fault, line);
                    profile.sampled = true;
                }
            }
        }
        // A checksum comes last, so all that went before it may be noise.
        if self.is_corrupt(blocks.error.as_ref()) {
            return (Profile::of_fault(Fault::Corrupt), 0);
        }
        if blocks
            .error
            .as_ref()
            .is_some_and(|error| error.kind() == io::ErrorKind::QuotaExceeded)
        {
            profile.sampled = true;
            if depth > Depth::Sample {
                profile.fault(Fault::Unchecked(Limit::Expansion), line);
            }
        }
        if !rest.is_empty() && to_skip == 0 {
            if self.ends_object && blocks.error.is_none() {
                self.check_encoding(&rest, line, &mut profile);
                records.last_line(rest, line);
            } else {
                records.fragment(&rest, line);
            }
        }
        profile.merge(&records.finish());
        (profile, line - 1)
    }

    fn is_corrupt(&self, error: Option<&io::Error>) -> bool {
        match error.map(io::Error::kind) {
            None | Some(io::ErrorKind::QuotaExceeded) => false,
            // The head of a compressed object ends in mid-stream.
            Some(io::ErrorKind::UnexpectedEof) => self.ends_object,
            Some(_) => true,
        }
    }

    fn check_encoding(&self, block: &[u8], first_line: u64, profile: &mut Profile) {
        let valid = |text: &[u8]| simdutf8::basic::from_utf8(text).is_ok();
        if !self.spec.other_encoding && !valid(block) {
            let invalid = lines(block).zip(first_line..).filter(|(line, _)| !valid(line));
            for (_, number) in invalid {
                profile.fault(Fault::NotUtf8, number);
            }
        }
    }
}

/// Fails once more than `left` bytes have come out of a decoder.
struct Capped<R> {
    input: R,
    left: u64,
}

impl<R: Read> Read for Capped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.left = self
            .left
            .checked_sub(count as u64)
            .ok_or(io::ErrorKind::QuotaExceeded)?;
        Ok(count)
    }
}

/// Reads up to and including the next LF, a small range at a time.
struct ToLineFeed<'a> {
    source: &'a Source,
    input: super::source::Stream,
    at: u64,
    done: bool,
}

impl Read for ToLineFeed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.done {
            return Ok(0);
        }
        if self.input.fill_buf()?.is_empty() {
            self.input = self.source.stream(self.at..self.at + TAIL);
        }
        let count = self.input.read(buffer)?;
        let line_feed = memchr(b'\n', &buffer[..count]);
        self.at += count as u64;
        self.done = line_feed.is_some();
        Ok(line_feed.map_or(count, |at| at + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gluedrift_core::format::{Json, Lazy, OpenCsv};
    use gluedrift_core::types::{DataType, Field};

    const VALUES: [&str; 8] = [
        "1",
        "-70000",
        "3.50",
        "true",
        "null",
        "\"a b\"",
        "\"2026-03-01\"",
        "12345678901",
    ];

    fn spec(format: Format) -> ReadSpec {
        ReadSpec::new(
            format,
            ["a", "b", "c"].map(|name| Field::new(name, DataType::String)).into(),
        )
    }

    /// A spec, and lines for it with a few faults among them.
    fn generate(rng: &mut fastrand::Rng) -> (ReadSpec, Vec<String>) {
        let separators = [b',', 2, 3, 4, 5, 6, 7, 8];
        let null = b"null".into();
        let lazy = Lazy {
            separators,
            escape: None,
            null,
            last_takes_rest: false,
            extended_booleans: false,
        };
        let serde = JsonSerde::OpenX;
        let mappings = Default::default();
        let json = Json {
            serde,
            case_sensitive: false,
            dots_in_keys: false,
            ignore_malformed: false,
            mappings,
        };
        let open_csv = OpenCsv {
            separator: b',',
            quote: b'"',
            escape: b'\\',
        };
        let format = rng
            .choice([Format::Lazy(lazy), Format::OpenCsv(open_csv), Format::Json(json)])
            .unwrap();
        let usable = |value: &&str| !matches!(format, Format::Lazy(_)) || !value.contains('"');
        let values: Vec<&str> = VALUES.into_iter().filter(usable).collect();
        let line = |number| {
            let [a, b, c] = [(); 3].map(|()| *rng.choice(&values).unwrap());
            match (format.is_delimited(), rng.u8(..30)) {
                (true, _) if number == 0 => "a,b,c".into(),
                (_, 0) if number > 70 => String::new(),
                (true, 1) if number > 70 => "a,b,c".into(),
                (true, _) => format!("{a},{b},{c}"),
                (false, 1) => format!("{{\"a\":{a}}}{{\"a\":{b}}}"),
                (false, _) => format!("{{\"a\":{a},\"b\":{b},\"c\":{c}}}"),
            }
        };
        let lines = (0..200).map(line).collect();
        (
            ReadSpec {
                header_lines: usize::from(format.is_delimited()),
                ..spec(format)
            },
            lines,
        )
    }

    #[test]
    fn a_profile_does_not_depend_on_where_the_stream_was_split() {
        for seed in 0..60 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (spec, lines) = generate(&mut rng);
            let line_break = rng.choice(["\n", "\r\n", "\r"]).unwrap();
            let footer_lines = rng.usize(..2);
            let source = Source::whole(lines.join(line_break) + if rng.bool() { line_break } else { "" });
            let spec = ReadSpec { footer_lines, ..spec };
            let whole = read(&source, "a", &spec, Depth::Whole);
            assert_eq!(read_in_pieces(&source, &spec, rng.u64(2..9)), whole, "seed {seed}");
        }
    }

    #[test]
    fn merging_does_not_depend_on_order() {
        for seed in 0..30 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (spec, lines) = generate(&mut rng);
            let profile = |lines: &[String]| read(&Source::whole(lines.join("\n")), "a", &spec, Depth::Whole);
            let mut parts: Vec<Profile> = lines.chunks(rng.usize(2..40)).map(profile).collect();
            let mut shuffled_sum = || {
                rng.shuffle(&mut parts);
                let mut sum = Profile::default();
                for part in parts.iter() {
                    sum.merge(part);
                }
                sum
            };
            assert_eq!(shuffled_sum(), shuffled_sum(), "seed {seed}");
        }
    }
}
