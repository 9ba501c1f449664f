//! JSON, one document a line, as OpenX's, Hive's and CloudTrail's SerDes read it.

mod count;
mod parser;
mod paths;

use gluedrift_core::extent::Limit;
use gluedrift_core::format::{Json, JsonSerde, ReadSpec};
use gluedrift_core::profile::{Content, Fault, Profile};
use memchr::memmem;

use self::parser::{Broken, JsonParser, skip_blanks};
use self::paths::{JsonPaths, ROOT};
use crate::lines::{Records, after_break, line_at};

pub(crate) struct JsonRecords<'a> {
    serde: JsonSerde,
    parser: JsonParser<'a>,
    /// The last line that ended inside a document, until the next line shows why.
    unfinished: Option<u64>,
    /// Within a document that spans lines.
    spanning: bool,
    profile: Profile,
}

impl<'a> JsonRecords<'a> {
    pub(crate) fn new(spec: &'a ReadSpec, json: &'a Json) -> Self {
        let parser = JsonParser::new(JsonPaths::new(spec, json), json.serde == JsonSerde::OpenX);
        Self {
            serde: json.serde,
            parser,
            unfinished: None,
            spanning: false,
            profile: Profile::default(),
        }
    }

    /// What is wrong with a whole object, judging by its first lines.
    pub(crate) fn fault_of_whole(first_lines: Vec<&[u8]>) -> Option<Fault> {
        let opens = |line: &&[u8]| matches!(line.trim_ascii_start().first(), Some(b'{' | b'['));
        match first_lines.first().map(|line| line.trim_ascii())? {
            b"[" => Some(Fault::TopLevelArray),
            _ if !first_lines.iter().any(opens) => Some(Fault::Foreign(Content::Text)),
            _ => None,
        }
    }

    /// Counts the values of the document that has just parsed.
    fn commit(parser: &mut JsonParser, data: &[u8], line: u64, profile: &mut Profile) {
        parser.count_found(data);
        profile.rows += 1;
        if std::mem::take(&mut parser.duplicate_key) {
            profile.fault(Fault::DuplicateKey, line);
        }
    }

    /// Parses the documents on the line at `start`. Returns a position on that line, at or before its end.
    fn documents(&mut self, data: &[u8], start: usize, line: u64) -> Result<usize, Broken> {
        let Self { parser, profile, .. } = self;
        parser.line = line;
        let mut at = start;
        let mut count = 0;
        loop {
            let (next, byte) = skip_blanks(data, at);
            at = match byte {
                b'\n' | b'\r' => {
                    if count == 0 {
                        profile.fault(Fault::BlankLine, line);
                    }
                    return Ok(next);
                }
                b'{' if self.serde == JsonSerde::CloudTrail => {
                    let text = &data[next..line_at(data, next).0];
                    let Some(key) = memmem::find(text, b"\"Records\"") else {
                        return Ok(next);
                    };
                    let (_, value) = parser.key(data, next + key)?;
                    let (open, b'[') = skip_blanks(data, value) else {
                        return Err(Broken::Syntax);
                    };
                    return parser.rows(data, open + 1, |parser| Self::commit(parser, data, line, profile));
                }
                b'[' if count == 0 && (self.serde != JsonSerde::OpenX || skip_blanks(data, next + 1).1 == b'{') => {
                    profile.fault(Fault::TopLevelArray, line);
                    return parser.rows(data, next + 1, |parser| Self::commit(parser, data, line, profile));
                }
                b'{' | b'[' => {
                    if count == 1 {
                        profile.fault(Fault::RunTogether, line);
                    }
                    let end = parser.value(data, next, ROOT, 0)?;
                    Self::commit(parser, data, line, profile);
                    count += 1;
                    end
                }
                b',' if count > 0 => next + 1,
                // Both SerDes stop reading at the end of the first document.
                _ if count > 0 => return Ok(next),
                _ => return Err(Broken::Syntax),
            };
        }
    }

    fn discard(&mut self) {
        self.parser.found.clear();
        self.parser.duplicate_key = false;
    }

    /// Settles the unfinished line before this one. Returns whether this line continues its document.
    #[cold]
    fn continues(&mut self, first_byte: u8) -> bool {
        let continues = first_byte != b'{';
        if let Some(line) = self.unfinished.take() {
            self.profile
                .fault(if continues { Fault::SpansLines } else { Fault::CutOff }, line);
        }
        self.spanning = continues;
        continues
    }
}

impl Records for JsonRecords<'_> {
    fn lines(&mut self, block: &[u8], first_line: u64) -> u64 {
        let mut start = 0;
        let mut line = first_line;
        while start < block.len() {
            let mut reached = start;
            if !((self.unfinished.is_some() || self.spanning) && self.continues(block[start])) {
                match self.documents(block, start, line) {
                    Ok(at) => reached = at,
                    Err(broken) => {
                        self.discard();
                        match broken {
                            Broken::Unfinished => self.unfinished = Some(line),
                            Broken::Syntax => self.profile.fault(Fault::BrokenJson, line),
                            Broken::TooDeep => self.profile.fault(Fault::Unchecked(Limit::Depth), line),
                        }
                    }
                }
            }
            start = if block[reached] == b'\n' {
                after_break(block, reached)
            } else {
                line_at(block, reached).1
            };
            line += 1;
        }
        line - first_line
    }

    fn fragment(&mut self, start: &[u8], number: u64) {
        // Documents run together make one endless line; its start shows that, and their fields.
        if self.profile.rows == 0 && self.unfinished.is_none() && !self.spanning && !start.trim_ascii().is_empty() {
            let _ = self.documents(start, 0, number);
            self.discard();
        }
    }

    fn finish(mut self: Box<Self>) -> Profile {
        self.continues(b'{');
        let mut root = self.parser.paths.finish();
        (root.classes, root.peaks) = Default::default();
        Profile { root, ..self.profile }
    }
}
