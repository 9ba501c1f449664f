//! The report, and its renderings.

pub mod etl;
mod html;
mod model;
pub mod plan;
pub(crate) mod terminal;
mod text;
mod verdict;
mod wording;

use std::io::{self, Write};

use gluedrift_core::words;
use serde::Serialize;

pub use self::html::write_html;
pub use self::model::{Coverage, Evidence, Example, Finding, Remedy, Report, Run, SCHEMA_VERSION, TableReport};
use self::terminal::InertJson;

words!(OutputFormat {
    Text,
    Json,
    Jsonl,
    Html
});

/// One line of `--format jsonl`, or of the daemon's log: a record with its type in `event`.
#[derive(Serialize)]
pub struct Tagged<'a, T> {
    pub event: &'a str,
    #[serde(flatten)]
    pub record: T,
}

pub(crate) fn write_json(out: &mut dyn Write, document: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(InertJson(&mut *out), document)?;
    writeln!(out)
}

pub(crate) fn write_line(out: &mut dyn Write, event: &str, record: impl Serialize) -> io::Result<()> {
    write_compact(out, &Tagged { event, record })
}

pub(crate) fn write_compact(out: &mut dyn Write, document: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(InertJson(&mut *out), document)?;
    writeln!(out)
}

pub fn write(out: &mut dyn Write, report: &Report, format: OutputFormat) -> io::Result<()> {
    match format {
        OutputFormat::Text => text::write(out, report),
        OutputFormat::Json => write_json(out, report),
        OutputFormat::Html => write_html(out, report),
        OutputFormat::Jsonl => {
            for table in report.tables.iter() {
                write_line(out, "table", table)?;
            }
            for finding in report.findings.iter() {
                write_line(out, "finding", finding)?;
            }
            write_line(out, "run", &report.run)
        }
    }
}
