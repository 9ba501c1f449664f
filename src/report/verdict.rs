//! The report in one line, and what that rests on.

use gluedrift_core::text::counted;
use gluedrift_core::verdict::{ReadMode, Severity};
use indicatif::HumanCount;
use itertools::Itertools;

use super::Report;

impl Report {
    fn is_all_read(&self) -> bool {
        self.total(|own| own.objects_unread + own.objects_partly_read + own.objects_cold + own.partitions_unlisted) == 0
    }

    /// Such as `25 of 288 objects`.
    fn share_read(&self) -> String {
        let seen = self.total(|own| own.objects_seen);
        let read = seen.saturating_sub(self.total(|own| own.objects_unread + own.objects_cold));
        format!("{} of {}", HumanCount(read), counted(seen, "object"))
    }

    pub(super) fn verdict(&self) -> String {
        let basis = match self.total(|own| own.objects_unread + own.objects_cold) {
            0 => format!(
                "what was read of {}",
                counted(self.total(|own| own.objects_seen), "object")
            ),
            _ => format!("the {} that were read", self.share_read()),
        };
        match [Severity::Error, Severity::Warning].map(|severity| self.count(severity)) {
            [0, 0] if self.is_incomplete() => "Incomplete, with no drift in what was checked".into(),
            [0, 0] if self.is_all_read() => "No drift found".into(),
            [0, 0] => format!("No drift in {basis}"),
            [errors, warnings] => {
                let found = format!("{}, {}", counted(errors, "error"), counted(warnings, "warning"));
                if self.is_all_read() {
                    found
                } else {
                    format!("{found} in {basis}")
                }
            }
        }
    }

    /// What was left unread, and what would read it.
    pub(super) fn backlog(&self) -> Option<String> {
        let counts = [
            (self.total(|own| own.objects_unread), "object", "unread"),
            (self.total(|own| own.objects_partly_read), "object", "read in part"),
            (
                self.total(|own| own.partitions_unlisted),
                "partition",
                "not listed to the end",
            ),
        ];
        let left = counts.iter().filter(|(count, ..)| *count > 0);
        let left = left
            .map(|(count, noun, how)| format!("{} {how}", counted(*count, noun)))
            .join(", ");
        Some(match self.run.mode {
            _ if left.is_empty() => return None,
            Some(ReadMode::Sample) => format!("This was a sample: {left}. --state or --full reads every object."),
            Some(ReadMode::Incremental) => {
                format!("Backlog: {left}. Later runs go on, as far as sample.usd and the budgets allow.")
            }
            _ => format!("Left: {left}."),
        })
    }
}
