//! Parses one line of JSON into the places of its values.
//!
//! No strict parser will do: OpenX also takes single quotes, bare words, `=` and `;`.

use gluedrift_core::profile::scan::{WIDTH, Window};
use gluedrift_core::types::MAX_DEPTH;

use super::paths::{IGNORED, JsonPaths, JsonShape, PathId, ROOT, Spelling};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Token {
    Null,
    Bare,
    String,
    /// A string with a backslash in it.
    Escaped,
    Object,
    Array,
}

/// A value that counts once its whole line has parsed.
#[derive(Clone, Copy)]
pub(crate) struct ScannedValue {
    pub path: PathId,
    pub token: Token,
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Broken {
    /// The line ended inside the document.
    Unfinished,
    Syntax,
    TooDeep,
}

/// The position after what was parsed.
type Parsed = Result<usize, Broken>;

pub(crate) struct JsonParser<'a> {
    pub paths: JsonPaths<'a>,
    pub found: Vec<ScannedValue>,
    /// The number of the line in hand.
    pub line: u64,
    pub duplicate_key: bool,
    lenient: bool,
    objects: u64,
}

#[inline(always)]
fn byte_at(data: &[u8], at: usize) -> u8 {
    data.get(at).copied().unwrap_or(b'\n')
}

#[inline(always)]
pub(crate) fn skip_blanks(data: &[u8], mut at: usize) -> (usize, u8) {
    loop {
        match byte_at(data, at) {
            b' ' | b'\t' => at += 1,
            byte => return (at, byte),
        }
    }
}

fn unexpected(byte: u8) -> Broken {
    if byte == b'\n' || byte == b'\r' {
        Broken::Unfinished
    } else {
        Broken::Syntax
    }
}

/// From after an opening quote to the closing one.
#[inline(always)]
fn string_end(data: &[u8], mut at: usize, quote: u8) -> Result<(usize, Token), Broken> {
    let mut token = Token::String;
    while at < data.len() {
        let stops = Window::at(data, at).any_of([quote, b'\\', b'\n', b'\r']);
        if stops == 0 {
            at += WIDTH;
            continue;
        }
        at += stops.trailing_zeros() as usize;
        match data[at] {
            byte if byte == quote => return Ok((at, token)),
            b'\\' if unexpected(byte_at(data, at + 1)) == Broken::Syntax => (at, token) = (at + 2, Token::Escaped),
            _ => break,
        }
    }
    Err(Broken::Unfinished)
}

/// Where a number, literal or bare word ends.
#[inline(always)]
fn bare_end(data: &[u8], at: usize) -> usize {
    let window = Window::at(data, at);
    let end = at + (!(window.digits() | window.any_of([b'.', b'-']))).trailing_zeros() as usize;
    let ends = |byte: u8| {
        matches!(
            byte,
            b',' | b'}' | b']' | b' ' | b'\t' | b'\n' | b'\r' | b':' | b';' | b'=' | b'{' | b'['
        )
    };
    (end..).find(|at| ends(byte_at(data, *at))).unwrap_or(end)
}

impl<'a> JsonParser<'a> {
    pub(crate) fn new(paths: JsonPaths<'a>, lenient: bool) -> Self {
        Self {
            paths,
            found: Vec::new(),
            line: 0,
            duplicate_key: false,
            lenient,
            objects: 0,
        }
    }

    #[inline(always)]
    fn push(&mut self, path: PathId, token: Token, start: usize, end: usize) {
        if path != IGNORED {
            self.found.push(ScannedValue {
                path,
                token,
                start: start as u32,
                end: end as u32,
            });
        }
    }

    #[inline(always)]
    pub(crate) fn value(&mut self, data: &[u8], at: usize, path: PathId, depth: usize) -> Parsed {
        let (at, byte) = skip_blanks(data, at);
        let literal =
            |word: &[u8]| data[at..].starts_with(word) && matches!(byte_at(data, at + word.len()), b',' | b'}');
        let end = match byte {
            b'"' => {
                let (end, token) = string_end(data, at + 1, b'"')?;
                self.push(path, token, at + 1, end);
                return Ok(end + 1);
            }
            b'0'..=b'9' | b'-' => bare_end(data, at),
            b't' | b'f' if literal(b"true") | literal(b"false") => at + 4 + usize::from(byte == b'f'),
            b'{' | b'[' => return self.container(data, at, path, depth + 1),
            _ => return self.rare_value(data, at, path),
        };
        self.push(path, Token::Bare, at, end);
        Ok(end)
    }

    #[inline(never)]
    fn rare_value(&mut self, data: &[u8], at: usize, path: PathId) -> Parsed {
        if self.lenient && byte_at(data, at) == b'\'' {
            let (end, token) = string_end(data, at + 1, b'\'')?;
            self.push(path, token, at + 1, end);
            return Ok(end + 1);
        }
        let end = bare_end(data, at);
        match &data[at..end] {
            b"null" => self.push(path, Token::Null, at, end),
            b"true" | b"false" => self.push(path, Token::Bare, at, end),
            word if word.is_empty() || !self.lenient => return Err(unexpected(byte_at(data, end))),
            word if word.eq_ignore_ascii_case(b"null") => self.push(path, Token::Null, at, end),
            _ => self.push(path, Token::Bare, at, end),
        }
        Ok(end)
    }

    #[inline(never)]
    fn container(&mut self, data: &[u8], start: usize, path: PathId, depth: usize) -> Parsed {
        if depth > MAX_DEPTH {
            return Err(Broken::TooDeep);
        }
        let shape = self.paths.paths[path as usize].shape;
        let (token, end) = match (data[start], shape) {
            // OpenX takes a lone object for an array of one.
            (b'{', JsonShape::Array(_)) if self.lenient => {
                let element = self.paths.element(path);
                (Token::Object, self.container(data, start, element, depth + 1)?)
            }
            (b'{', _) => (Token::Object, self.object(data, start + 1, path, depth)?),
            _ => (Token::Array, self.array(data, start + 1, path, depth)?),
        };
        self.push(path, token, start, end);
        Ok(end)
    }

    /// After a member: the position of the next one, or `Err` with the position after `close`.
    #[inline(always)]
    fn separator(&self, data: &[u8], at: usize, close: u8) -> Result<Result<usize, usize>, Broken> {
        match skip_blanks(data, at) {
            (at, b',') => Ok(Ok(at + 1)),
            (at, byte) if byte == close => Ok(Err(at + 1)),
            (at, b';') if self.lenient => Ok(Ok(at + 1)),
            (_, byte) => Err(unexpected(byte)),
        }
    }

    fn array(&mut self, data: &[u8], mut at: usize, path: PathId, depth: usize) -> Parsed {
        let element = self.paths.element(path);
        for index in 0.. {
            if let (end, b']') = skip_blanks(data, at) {
                return if index == 0 || self.lenient {
                    Ok(end + 1)
                } else {
                    Err(Broken::Syntax)
                };
            }
            let item = if element == IGNORED && self.lenient {
                self.paths.field_at(path, index)
            } else {
                element
            };
            self.count_if_many(data);
            let end = self.value(data, at, item, depth)?;
            match self.separator(data, end, b']')? {
                Ok(next) => at = next,
                Err(end) => return Ok(end),
            }
        }
        Err(Broken::Syntax)
    }

    /// A key and its colon: the key's text, and where the value starts.
    pub(crate) fn key(&self, data: &[u8], at: usize) -> Result<(std::ops::Range<usize>, usize), Broken> {
        let (text, after) = match byte_at(data, at) {
            quote @ (b'"' | b'\'') if quote == b'"' || self.lenient => {
                string_end(data, at + 1, quote).map(|(end, _)| (at + 1..end, end + 1))?
            }
            _ if self.lenient && bare_end(data, at) > at => (at..bare_end(data, at), bare_end(data, at)),
            byte => return Err(unexpected(byte)),
        };
        match skip_blanks(data, after) {
            (at, b':') => Ok((text, at + 1)),
            (at, b'=') if self.lenient => Ok((text, at + 1 + usize::from(byte_at(data, at + 1) == b'>'))),
            (_, byte) => Err(unexpected(byte)),
        }
    }

    fn object(&mut self, data: &[u8], mut at: usize, path: PathId, depth: usize) -> Parsed {
        self.objects += 1;
        let object = self.objects;
        let mut previous = None;
        let mut expected = self.paths.paths[path as usize].first;
        let entry = match self.paths.paths[path as usize].shape {
            JsonShape::Map(key, value) => Some(self.paths.entry(path, key, value)),
            _ => None,
        };
        loop {
            // Records repeat their keys in order, so the next one is usually known.
            let (child, value_at) = match &expected {
                Some((child, spelling)) if spelling.is_at(data, at) => (*child, at + spelling.length),
                _ => {
                    let (key_at, byte) = skip_blanks(data, at);
                    if byte == b'}' {
                        return if previous.is_none() {
                            Ok(key_at + 1)
                        } else {
                            Err(Broken::Syntax)
                        };
                    }
                    self.count_if_many(data);
                    let (key, value_at) = self.key(data, key_at)?;
                    match entry {
                        Some((keys, values)) => {
                            self.push(keys, Token::String, key.start, key.end);
                            (values, value_at)
                        }
                        None => (self.learn(path, previous, &data[key], &data[at..value_at]), value_at),
                    }
                }
            };
            let held = &mut self.paths.paths[child as usize];
            self.duplicate_key |= (held.last_object == object) & !held.is_shared;
            held.last_object = object;
            expected = held.next;
            previous = Some(child);
            let end = self.value(data, value_at, child, depth)?;
            match self.separator(data, end, b'}')? {
                Ok(next) => at = next,
                Err(end) => return Ok(end),
            }
        }
    }

    #[inline(never)]
    fn learn(&mut self, parent: PathId, previous: Option<PathId>, key: &[u8], written: &[u8]) -> PathId {
        if parent == IGNORED {
            return IGNORED;
        }
        let child = self.paths.field(parent, key);
        let guess = Spelling::of(written)
            .filter(|_| written.ends_with(b":"))
            .map(|spelling| (child, spelling));
        match previous {
            None => self.paths.paths[parent as usize].first = guess,
            Some(IGNORED) => {}
            Some(previous) => self.paths.paths[previous as usize].next = guess,
        }
        child
    }

    /// An array whose elements are rows. Calls `row` after each.
    pub(crate) fn rows(&mut self, data: &[u8], mut at: usize, mut row: impl FnMut(&mut Self)) -> Parsed {
        if let (end, b']') = skip_blanks(data, at) {
            return Ok(end + 1);
        }
        loop {
            let end = self.value(data, at, ROOT, 0)?;
            row(self);
            match self.separator(data, end, b']')? {
                Ok(next) => at = next,
                Err(end) => return Ok(end),
            }
        }
    }
}
