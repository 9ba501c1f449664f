//! Turns an object's bytes into a profile. Nothing here does I/O of its own, or fails: a broken object
//! gives a profile with a fault.

mod avro;
mod bounds;
mod codec;
mod columns;
mod delimited;
mod field_ids;
mod json;
mod keys;
mod lines;
mod orc;
pub mod parquet;
mod pattern;
pub mod rows;
mod source;
mod text;

use std::cell::Cell;
use std::num::NonZero;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use gluedrift_core::extent::Limit;
use gluedrift_core::format::{Format, ReadSpec};
use gluedrift_core::profile::{Content, Fault, Profile};
use serde::{Deserialize, Serialize};

pub use self::codec::{Codec, content_of};
pub use self::lines::BLOCK;
pub use self::source::{Chunks, Fetch, Interruption, Room, Source};

const MAX_FOOTER: u64 = 32 << 20;
/// The most of one column that is held at once, where it cannot be read in pieces.
const MAX_CHUNK: u64 = 64 << 20;
/// About how much is decoded at a time.
const BATCH_BYTES: u64 = 2 << 20;
/// How many bytes of pages a sample reads from one object.
const SAMPLED_PAGES: u64 = 4 << 20;
const TAIL: u64 = 64 << 10;
const MAX_TAIL: u64 = 4 << 20;

pub static CORES: LazyLock<NonZero<usize>> =
    LazyLock::new(|| std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN));

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// State stores these by position, and a greater one shows all that a lesser one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Depth {
    /// Text: the head and, where it can be had, the tail.
    Sample,
    /// Every row that the verdict depends on.
    Whole,
    /// Every page of Parquet and ORC too, which shows damage under a sound footer.
    Deep,
}

/// The ranges to fetch before decoding. They are usually all that it takes; none means that it streams.
pub fn first_ranges(spec: &ReadSpec, key: &str, size: u64, depth: Depth) -> Vec<Range<u64>> {
    if !spec.format.has_footer() {
        return text::first_ranges(spec, key, size, depth);
    }
    // A footer grows with the columns, and with the row groups of a large file.
    let expected = spec.columns.len() as u64 * 300 * (2 + size / (32 << 20));
    let tail = size.saturating_sub(expected.clamp(TAIL, MAX_TAIL))..size;
    vec![tail]
}

/// The length of a Parquet file's footer, from its last bytes.
pub fn footer_length(tail: &[u8]) -> Option<u64> {
    let (_, length) = tail.strip_suffix(b"PAR1")?.split_last_chunk()?;
    Some(u32::from_le_bytes(*length).into())
}

/// The tail to fetch of a Parquet file, once the largest footer of others like it is known.
pub fn tail_like(largest_footer: u64, size: u64) -> Option<Range<u64>> {
    let length = largest_footer + largest_footer / 4 + 2048;
    // A small file comes whole, which also brings any pages that turn out to be needed.
    (largest_footer > 0 && length < MAX_TAIL && size > TAIL).then(|| size.saturating_sub(length)..size)
}

/// Whether a profile of this object, made for other declared types, leaves open what these need.
pub fn is_undecided(profile: &Profile, spec: &ReadSpec) -> bool {
    spec.format.has_footer() && !columns::undecided_columns(&profile.root, spec).is_empty()
}

pub fn read(source: &Source, key: &str, spec: &ReadSpec, depth: Depth) -> Result<Profile, Interruption> {
    let decoded = guarded(|| read_unguarded(source, key, spec, depth));
    match source.interruption() {
        Some(interruption) => Err(interruption),
        None => Ok(decoded.unwrap_or_else(|| Profile::of_fault(Fault::Unchecked(Limit::Crash)))),
    }
}

/// Lets a decoder's panic through, for the fuzzer to see.
pub fn read_unguarded(source: &Source, key: &str, spec: &ReadSpec, depth: Depth) -> Profile {
    match spec.format {
        Format::Parquet { .. } => parquet::read(source, spec, depth),
        Format::Orc { .. } => orc::read(source, spec, depth),
        Format::Avro { .. } => avro::read(source, spec, depth),
        Format::Lazy(_) | Format::OpenCsv(_) | Format::Json(_) | Format::Pattern(_) => {
            text::read(source, key, spec, depth)
        }
    }
}

/// `None` if it panics. Every thread that decodes must do so in here.
pub fn guarded<T>(decode: impl FnOnce() -> T) -> Option<T> {
    let outer = DECODING.replace(true);
    let decoded = catch_unwind(AssertUnwindSafe(decode));
    DECODING.set(outer);
    decoded.ok()
}

/// A decoder's panic may quote a value, so the process must not print it.
pub fn is_decoding() -> bool {
    DECODING.get()
}

/// The fault of an object that lacks its format's closing magic.
fn not_this_format(source: &Source, expected: Content) -> Fault {
    match source.bytes(0..source.size.min(512)).map(|head| content_of(&head)) {
        Ok(content) if content != expected => Fault::Foreign(content),
        _ => Fault::Corrupt,
    }
}
