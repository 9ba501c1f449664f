//! Cuts a stream into blocks of whole lines, as Hadoop does: at LF, CR or CRLF.

use std::io::{self, Read};

use gluedrift_core::profile::Profile;
use memchr::{memchr2, memrchr2};

/// Athena's limit on a row.
pub(crate) const MAX_RECORD: usize = 32 << 20;
/// How much text is parsed at a time, unless one line is longer.
pub const BLOCK: usize = 128 << 10;

/// The line at `start`: where its text ends, and where the next line begins.
#[inline]
pub(crate) fn line_at(data: &[u8], start: usize) -> (usize, usize) {
    let end = memchr2(b'\n', b'\r', &data[start..]).map_or(data.len(), |at| start + at);
    (end, after_break(data, end))
}

#[inline]
pub(crate) fn after_break(data: &[u8], end: usize) -> usize {
    (end + 1 + usize::from(data.get(end..end + 2) == Some(b"\r\n"))).min(data.len())
}

pub(crate) fn lines(data: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let (end, next) = (start < data.len()).then(|| line_at(data, start))?;
        Some(&data[std::mem::replace(&mut start, next)..end])
    })
}

pub(crate) enum Block<'a> {
    /// Whole lines, the last with its line break.
    Lines(&'a [u8]),
    /// What followed the last line break when the input ended. Nothing follows.
    Rest(Vec<u8>),
    /// The start of a line that passes `MAX_RECORD`. Nothing follows.
    Oversized(&'a [u8]),
}

pub(crate) struct Blocks<'a, R> {
    input: R,
    /// Is asked before the buffer grows to a size.
    reserve: &'a dyn Fn(u64) -> io::Result<()>,
    buffer: Vec<u8>,
    filled: usize,
    /// Bytes at the front that the last block took.
    taken: usize,
    /// Lines to keep back, so that a footer is never handed out.
    footer: usize,
    ended: bool,
    /// Why the input ended, if not by its own end.
    pub error: Option<io::Error>,
}

impl<'a, R: Read> Blocks<'a, R> {
    pub(crate) fn new(input: R, footer: usize, reserve: &'a dyn Fn(u64) -> io::Result<()>) -> Self {
        Self {
            input,
            reserve,
            buffer: vec![0; BLOCK],
            filled: 0,
            taken: 0,
            footer,
            ended: false,
            error: None,
        }
    }

    fn fill(&mut self) {
        while self.filled < self.buffer.len() && !self.ended {
            match self.input.read(&mut self.buffer[self.filled..]) {
                Ok(count) => (self.filled, self.ended) = (self.filled + count, count == 0),
                Err(error) => (self.error, self.ended) = (Some(error), true),
            }
        }
    }

    /// The first bytes, without consuming them.
    pub(crate) fn peek(&mut self) -> &[u8] {
        self.fill();
        &self.buffer[self.taken..self.filled]
    }

    pub(crate) fn skip(&mut self, bytes: usize) {
        self.taken += bytes;
    }

    /// The length of the whole lines in hand, less the footer's.
    fn whole_lines(&self) -> usize {
        let data = &self.buffer[..self.filled];
        // A CR at the very end may be half of a CRLF.
        let settled = if self.ended {
            data
        } else {
            data.strip_suffix(b"\r").unwrap_or(data)
        };
        let line_start = |text: &[u8]| memrchr2(b'\n', b'\r', text).map_or(0, |at| at + 1);
        let mut end = line_start(settled);
        for _ in usize::from(self.ended && end < data.len())..self.footer {
            let line = &data[..end];
            end = line_start(line.strip_suffix(b"\r\n").unwrap_or(&line[..end.saturating_sub(1)]));
            if end == 0 {
                break;
            }
        }
        end
    }

    pub(crate) fn next(&mut self) -> Option<Block<'_>> {
        self.buffer.copy_within(self.taken..self.filled, 0);
        self.filled -= self.taken;
        loop {
            self.fill();
            self.taken = self.whole_lines();
            if self.taken > 0 {
                return Some(Block::Lines(&self.buffer[..self.taken]));
            }
            self.taken = self.filled;
            if self.ended {
                let mut rest = std::mem::take(&mut self.buffer);
                rest.truncate(self.filled);
                (self.filled, self.taken) = (0, 0);
                return (!rest.is_empty() && self.footer == 0).then_some(Block::Rest(rest));
            }
            if self.filled > MAX_RECORD {
                self.ended = true;
                return Some(Block::Oversized(&self.buffer[..BLOCK]));
            }
            let size = (self.filled * 2).min(MAX_RECORD + BLOCK);
            if let Err(error) = (self.reserve)(size as u64) {
                (self.error, self.ended) = (Some(error), true);
                return None;
            }
            self.buffer.reserve_exact(size - self.filled);
            self.buffer.resize(size, 0);
        }
    }
}

/// A parser of one kind of line.
pub(crate) trait Records {
    /// Whole lines, each with its line break. Returns how many there were.
    fn lines(&mut self, block: &[u8], first_line: u64) -> u64;
    /// The object's last line, when it has no line break.
    fn last_line(&mut self, mut line: Vec<u8>, number: u64) {
        line.push(b'\n');
        self.lines(&line, number);
    }
    /// The start of a line whose end was not read.
    fn fragment(&mut self, _start: &[u8], _number: u64) {}
    fn finish(self: Box<Self>) -> Profile;
}
