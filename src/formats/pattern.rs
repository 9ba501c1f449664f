//! RegexSerDe and GrokSerDe: one pattern for each line, one group for each column.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use super::lines::lines;
use super::text::Records;
use super::{ReadSpec, grok};
use crate::java;
use crate::profile::{Counter, Fault, Limit, Node, Profile};
use crate::types::Field;

const BACKTRACK_LIMIT: usize = 100_000;
/// After this many lines that pass the limit, the rest of the object is not tried.
const MAX_RUNAWAY_LINES: u32 = 20;

#[derive(Debug)]
enum Matcher {
    /// No look-around or back-references: matches in linear time.
    Linear(regex::Regex),
    Backtracking(fancy_regex::Regex),
    /// With the number of each column's group.
    Grok(fancy_regex::Regex, Vec<Option<usize>>),
}

#[derive(Debug)]
pub struct LinePattern {
    text: String,
    matcher: Matcher,
}

impl Hash for LinePattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

fn bounded(regex: &str) -> Result<fancy_regex::Regex, Box<fancy_regex::Error>> {
    Ok(fancy_regex::RegexBuilder::new(regex).backtrack_limit(BACKTRACK_LIMIT).build()?)
}

impl LinePattern {
    pub fn regex(java_pattern: &str, ignore_case: bool) -> Result<Self, String> {
        let text = format!("(?s{})^(?:{})$", if ignore_case { "i" } else { "" }, java::regex::translate(java_pattern));
        // Rust reads a possessive quantifier as a repetition of a repetition.
        let possessive = ["++", "*+", "?+", "}+"].iter().any(|quantifier| java_pattern.contains(quantifier));
        let matcher = match regex::Regex::new(&text).ok().filter(|_| !possessive) {
            Some(linear) => Matcher::Linear(linear),
            None => Matcher::Backtracking(bounded(&text).map_err(|error| error.to_string())?),
        };
        Ok(Self { text, matcher })
    }

    /// `custom` holds one `NAME pattern` a line. Captures go to columns by name.
    pub fn grok(pattern: &str, custom: &str, columns: &[Field]) -> Result<Self, String> {
        let grok::Expanded { regex, aliases } = grok::expand(pattern, custom)?;
        let compiled = bounded(&regex).map_err(|error| format!("it expands to a regex with the fault {error:?}"))?;
        let names = compiled.capture_names().zip(0..).filter_map(|(name, number)| Some((name?, number)));
        let groups: BTreeMap<&str, usize> =
            names.map(|(name, number)| (aliases.get(name).map_or(name, String::as_str), number)).collect();
        let mut in_order = Vec::from_iter(groups);
        in_order.sort_by_key(|(name, _)| pattern.find(&format!(":{name}")).unwrap_or(usize::MAX));
        let by_name = |column: &Field| in_order.iter().find(|(name, _)| name.eq_ignore_ascii_case(&column.name));
        let named = columns.iter().any(|column| by_name(column).is_some());
        let capture = |(at, column)| if named { by_name(column) } else { in_order.get(at) }.map(|(_, number)| *number);
        let captures = columns.iter().enumerate().map(capture).collect();
        Ok(Self { text: format!("{pattern}\n{custom}"), matcher: Matcher::Grok(compiled, captures) })
    }

    pub fn serde_name(&self) -> &'static str {
        if matches!(self.matcher, Matcher::Grok(..)) { "GrokSerDe" } else { "RegexSerDe" }
    }

    pub fn groups(&self) -> usize {
        match &self.matcher {
            Matcher::Linear(regex) => regex.captures_len() - 1,
            Matcher::Backtracking(regex) => regex.captures_len() - 1,
            Matcher::Grok(_, captures) => captures.len(),
        }
    }
}

pub struct PatternRecords<'a> {
    pattern: &'a LinePattern,
    locations: Option<regex::CaptureLocations>,
    counters: Vec<Counter>,
    runaways: u32,
    profile: Profile,
}

impl<'a> PatternRecords<'a> {
    pub fn new(spec: &ReadSpec, pattern: &'a LinePattern) -> Self {
        let counter = |at| Counter::new(Node::named("", at), spec.keep_examples);
        let counters = (0..spec.columns.len().min(pattern.groups())).map(counter).collect();
        Self { pattern, locations: None, counters, runaways: 0, profile: Profile::default() }
    }

    /// `None` when the line does not match.
    fn count(&mut self, text: &str, line: u64) -> Option<()> {
        let counters = &mut self.counters;
        let mut count = |group: &dyn Fn(usize) -> Option<(usize, usize)>| {
            for (counter, number) in counters.iter_mut().zip(1..) {
                match group(number) {
                    Some((start, end)) => counter.observe(text.as_bytes(), start, end, false, line),
                    None => counter.nulls += 1,
                }
            }
        };
        match &self.pattern.matcher {
            Matcher::Linear(regex) => {
                let locations = self.locations.get_or_insert_with(|| regex.capture_locations());
                regex.captures_read(locations, text)?;
                count(&|number| locations.get(number));
            }
            matcher @ (Matcher::Backtracking(regex) | Matcher::Grok(regex, _)) => {
                let Ok(captures) = regex.captures(text) else {
                    self.runaways += 1;
                    self.profile.fault(Fault::Unchecked(Limit::Backtracking), line);
                    return Some(());
                };
                let captures = captures?;
                count(&|column| {
                    let number = if let Matcher::Grok(_, numbers) = matcher { numbers[column - 1]? } else { column };
                    captures.get(number).map(|group| (group.start(), group.end()))
                });
            }
        }
        self.profile.rows += 1;
        Some(())
    }
}

impl Records for PatternRecords<'_> {
    fn lines(&mut self, block: &[u8], first_line: u64) -> u64 {
        let mut line = first_line;
        for text in lines(block) {
            let decoded = simdutf8::basic::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Into::into);
            if self.runaways < MAX_RUNAWAY_LINES && self.count(&decoded, line).is_none() {
                self.profile.fault(if text.is_empty() { Fault::BlankLine } else { Fault::Unmatched }, line);
            }
            line += 1;
        }
        line - first_line
    }

    fn finish(mut self: Box<Self>) -> Profile {
        self.profile.root.children = self.counters.into_iter().map(Counter::finish).collect();
        self.profile
    }
}
