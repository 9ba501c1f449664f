//! Counts the values that the parser has found.

use gluedrift_core::profile::Form;

use super::parser::{JsonParser, ScannedValue, Token};
use super::paths::{JsonPaths, JsonShape};

/// A record with more values is counted as it goes, before it is known to parse.
const MAX_WAITING: usize = 1 << 16;

impl JsonParser<'_> {
    #[inline(always)]
    pub(super) fn count_if_many(&mut self, data: &[u8]) {
        if self.found.len() >= MAX_WAITING {
            self.count_found(data);
        }
    }

    #[inline(never)]
    pub(super) fn count_found(&mut self, data: &[u8]) {
        let line = self.line;
        let JsonPaths {
            spec,
            paths,
            counters,
            any_formatted,
            ..
        } = &mut self.paths;
        for &ScannedValue {
            path,
            token,
            start,
            end,
        } in &self.found
        {
            let counter = &mut counters[path as usize];
            let start = start as usize;
            let end = end as usize;
            if *any_formatted
                && matches!(token, Token::String | Token::Escaped | Token::Bare)
                && let JsonShape::Formatted(declared) = paths[path as usize].shape
                && let Some(form) = spec.own_form(declared, &data[start..end])
            {
                counter.record(form, token != Token::Bare, end - start, line);
                continue;
            }
            match token {
                Token::Bare | Token::String => {
                    counter.observe(data, start, end, token == Token::String, line);
                }
                Token::Null => counter.nulls += 1,
                Token::Escaped => counter.record(Form::Text, true, unescaped_length(&data[start..end]), line),
                Token::Object => counter.record(Form::Object, false, end - start, line),
                Token::Array => counter.record(Form::Array, false, end - start, line),
            }
        }
        self.found.clear();
    }
}

/// The length in characters of a string's text, taking each escape for one.
fn unescaped_length(text: &[u8]) -> usize {
    let mut at = 0;
    let mut length = 0;
    while at < text.len() {
        length += usize::from(text[at] & 0xC0 != 0x80);
        at += match text[at..] {
            [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => 1,
        };
    }
    length
}
