//! The bytes of one object, as decoders see them. Decoders ask for ranges; the caller does the I/O.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};

pub type Chunks = Box<dyn Iterator<Item = gluedrift_core::error::Result<Bytes>> + Send>;
/// Starts a blocking read of a range.
pub type Fetch = Arc<dyn Fn(Range<u64>) -> Chunks + Send + Sync>;

/// Asks to hold so many bytes in all, and tells whether they are free now. It must not wait.
pub type Room = Arc<dyn Fn(u64) -> bool + Send + Sync>;

/// What any decoder may hold without asking.
const ALWAYS_HELD: u64 = 4 << 20;

/// Why a decoder did not get its bytes. Its own error is then no evidence about the object.
#[derive(Clone, Debug)]
pub enum Interruption {
    /// It asked for more than was fetched in advance.
    NeedsMore,
    /// It must start again once it may hold so many bytes.
    NeedsMemory(u64),
    Failed(gluedrift_core::error::Error),
}

#[derive(Clone)]
pub struct Source {
    pub size: u64,
    held: Vec<(u64, Bytes)>,
    fetch: Option<Fetch>,
    room: Option<Room>,
    /// What the decoder holds for as long as it reads this source.
    reserved: u64,
    interruption: Arc<Mutex<Option<Interruption>>>,
}

impl Source {
    /// `held` are ranges fetched in advance, by their offset.
    pub fn new(size: u64, held: Vec<(u64, Bytes)>, fetch: Option<Fetch>) -> Self {
        Self {
            size,
            held,
            fetch,
            room: None,
            reserved: 0,
            interruption: Arc::default(),
        }
    }

    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self::new(bytes.len() as u64, vec![(0, bytes)], None)
    }

    /// Without one, a decoder is bound only by its limits.
    pub fn within(self, room: Room) -> Self {
        Self {
            room: Some(room),
            ..self
        }
    }

    /// Call it before so many bytes are held at once.
    pub(crate) fn reserve(&self, bytes: u64) -> io::Result<()> {
        let total = self.reserved.saturating_add(bytes);
        if total <= ALWAYS_HELD || self.room.as_ref().is_none_or(|room| room(total)) {
            Ok(())
        } else {
            Err(self.interrupt(Interruption::NeedsMemory(total)))
        }
    }

    /// A copy whose reservations come on top of this one.
    pub(crate) fn reserving(&self, bytes: u64) -> io::Result<Self> {
        self.reserve(bytes)?;
        Ok(Self {
            reserved: self.reserved + bytes,
            ..self.clone()
        })
    }

    pub fn interruption(&self) -> Option<Interruption> {
        self.interruption.lock().unwrap().clone()
    }

    fn interrupt(&self, why: Interruption) -> io::Error {
        self.interruption.lock().unwrap().get_or_insert(why);
        io::Error::other("the read was interrupted")
    }

    /// The bytes in hand from `start`, up to `end`.
    fn held_from(&self, start: u64, end: u64) -> Option<Bytes> {
        let holds = |(offset, bytes): &&(u64, Bytes)| (*offset..offset + bytes.len() as u64).contains(&start);
        let (offset, bytes) = self
            .held
            .iter()
            .filter(holds)
            .max_by_key(|(offset, bytes)| offset + bytes.len() as u64)?;
        Some(bytes.slice((start - offset) as usize..bytes.len().min((end - offset) as usize)))
    }

    pub fn holds(&self, range: &Range<u64>) -> bool {
        self.held_from(range.start, range.end)
            .is_some_and(|bytes| bytes.len() as u64 == range.end - range.start)
    }

    /// A copy whose bytes from `start` on are these, and no fewer than before.
    pub(crate) fn ending_in(mut self, start: u64, tail: Bytes) -> Self {
        self.held.retain(|(offset, _)| *offset < start);
        for (offset, bytes) in self.held.iter_mut() {
            bytes.truncate((start - *offset) as usize);
        }
        self.size = start + tail.len() as u64;
        self.held.push((start, tail));
        self
    }

    /// A copy that also holds this range.
    pub(crate) fn holding(mut self, range: Range<u64>) -> io::Result<Self> {
        let bytes = self.bytes(range.clone())?;
        self.held.push((range.start, bytes));
        Ok(self)
    }

    pub fn bytes(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(bytes) = self.held_from(range.start, range.end)
            && self.holds(&range)
        {
            return Ok(bytes);
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.stream(range).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }

    /// Nothing is fetched until it is read.
    pub fn stream(&self, range: Range<u64>) -> Stream {
        Stream {
            source: self.clone(),
            range: range.start..range.end.min(self.size),
            chunk: Bytes::new(),
            chunks: None,
        }
    }
}

pub struct Stream {
    pub(crate) source: Source,
    /// What lies beyond `chunk`.
    range: Range<u64>,
    chunk: Bytes,
    chunks: Option<Chunks>,
}

impl Stream {
    /// The next bytes, unconsumed: enough to tell what an object is, however few arrive at a time.
    pub fn head(&mut self) -> io::Result<&[u8]> {
        io::BufRead::fill_buf(self)?;
        while self.chunk.len() < 512 && !self.range.is_empty() {
            let more = self.next_chunk()?;
            self.range.start += more.len() as u64;
            self.chunk = [&self.chunk[..], &more].concat().into();
        }
        Ok(&self.chunk)
    }

    pub(crate) fn remaining(&self) -> u64 {
        self.chunk.len() as u64 + self.range.end.saturating_sub(self.range.start)
    }

    fn next_chunk(&mut self) -> io::Result<Bytes> {
        let Self {
            source, range, chunks, ..
        } = self;
        if let Some(held) = source.held_from(range.start, range.end)
            && chunks.is_none()
        {
            return Ok(held);
        }
        let fetch = source
            .fetch
            .as_ref()
            .ok_or_else(|| source.interrupt(Interruption::NeedsMore))?;
        let chunks = chunks.get_or_insert_with(|| fetch(range.clone()));
        let chunk = chunks.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let chunk = chunk.map_err(|error| source.interrupt(Interruption::Failed(error)))?;
        if range.start + chunk.len() as u64 >= range.end {
            chunks.next();
        }
        Ok(chunk)
    }
}

impl io::BufRead for Stream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.is_empty() && !self.range.is_empty() {
            self.chunk = self.next_chunk()?;
            self.range.start += self.chunk.len() as u64;
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.advance(amount);
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = io::BufRead::fill_buf(self)?.read(buffer)?;
        self.chunk.advance(count);
        Ok(count)
    }
}
