//! `all_null_column`, `missing_column` and `null_rate_shift`: a column's values, from partition to partition.

use std::cmp::Reverse;

use super::inspect::Path;
use super::timeline::{Cell, Row};
use super::{Sight, Symptom};
use crate::report::{Action, Impact, Kind, Severity};

/// How many of the newest partitions a rate is compared over, and how many make a baseline.
const WINDOW: usize = 90;
const BASELINE: usize = 3;
/// In percentage points beyond the earlier range.
const SHIFT: u8 = 25;

/// One column's history. `rows` are oldest first.
pub struct History<'a> {
    pub path: &'a Path,
    pub at: usize,
    pub rows: &'a [Row],
    /// Summed over the partitions where it has values.
    pub total: &'a Sight,
    pub for_etl: bool,
}

pub type Found<'a> = Vec<(Symptom, Vec<&'a Row>)>;

impl<'a> History<'a> {
    fn rows_where(&self, test: impl Fn(Cell) -> bool) -> Vec<&'a Row> {
        self.rows.iter().filter(|row| test(row.cells[self.at])).collect()
    }

    /// Whether partitions without values stand out from the rest.
    fn is_notable(&self, filled: &[&Row], lacking: &[&Row]) -> bool {
        let fill = self.total.values as f64 / self.total.slots.max(1) as f64;
        let by_chance = fill < 0.05 && lacking.iter().all(|row| row.rows as f64 * fill < 3.0);
        // A column that was full and has stopped is not sparse, however long ago it stopped.
        let stopped = filled.len() >= BASELINE
            && fill > 0.5
            && filled.last().zip(lacking.first()).is_some_and(|(a, b)| a.moment < b.moment);
        match filled.len() {
            0 => !self.path.is_nested,
            count => !by_chance && (count >= lacking.len() || stopped),
        }
    }

    fn symptom(&self, kind: Kind, notable: bool, message: &str) -> Symptom {
        let impact = if self.for_etl && notable { Impact::EtlBreaks } else { Impact::None };
        let in_jobs =
            if self.for_etl { " A Glue job that reads only these partitions will lack the column." } else { "" };
        let symptom = Symptom::new(kind, impact, message).on(&self.path.name).declared(&self.path.data_type);
        match notable {
            true => symptom.remedy(Action::Writer, format!("Check why the writer left it out.{in_jobs}")),
            false => Symptom { severity: Severity::Info, ..symptom },
        }
    }

    /// The moment from which an added column's values most outnumber its blanks. Blanks before it are no news:
    /// a compaction writes the column into old files too, and an update may fill it in one of them.
    fn in_use_since(&self) -> u32 {
        let (mut lead, mut best) = (0i64, None);
        for row in self.rows.iter().rev() {
            let cell = row.cells[self.at];
            lead += i64::from(cell.has_values()) - i64::from(cell.is_blank());
            best = best.max(cell.has_values().then_some((lead, Reverse(row.moment))));
        }
        best.map_or(u32::MAX, |(_, Reverse(moment))| moment)
    }

    pub fn findings(&self) -> Found<'a> {
        let (filled, mut found) = (self.rows_where(Cell::has_values), Vec::new());
        let (mut blank, mut absent) = (self.rows_where(Cell::is_blank), self.rows_where(|cell| cell == Cell::ABSENT));
        let mut unused = Vec::new();
        if self.path.is_added {
            let since = self.in_use_since();
            unused.extend(blank.extract_if(.., |row| row.moment <= since).chain(absent.drain(..)));
        }
        // Partitions from before the column was added have no say in whether it is sparse.
        let since = filled.iter().chain(&blank).map(|row| row.moment).min();
        let (older, absent): (Vec<&Row>, Vec<&Row>) =
            absent.into_iter().partition(|row| since.is_some_and(|since| row.moment < since));
        let mut lacking: Vec<&Row> = blank.iter().chain(&absent).copied().collect();
        lacking.sort_by_key(|row| row.moment);
        let notable = self.is_notable(&filled, &lacking);
        for (cell, message) in [
            (Cell::NULLS, "it is NULL in every row"),
            (Cell::EMPTY_TEXT, "it is empty in every row"),
            (Cell::PLACEHOLDERS, "it holds only placeholders for a missing value"),
        ] {
            let rows = blank.iter().filter(|row| row.cells[self.at] == cell).copied().collect();
            found.push((self.symptom(Kind::AllNullColumn, notable, message), rows));
        }
        found.push((
            self.symptom(Kind::AllNullColumn, false, "it is NULL in rows from before it came into use"),
            unused,
        ));
        found.push((self.symptom(Kind::MissingColumn, notable, "it is declared, but absent from the files"), absent));
        found.push((self.symptom(Kind::MissingColumn, false, "older files lack it"), older));
        found.extend(self.shift(&filled));
        found.retain(|(_, rows)| !rows.is_empty());
        found
    }

    fn shift(&self, filled: &[&'a Row]) -> Option<(Symptom, Vec<&'a Row>)> {
        let rated = filled.iter().filter_map(|row| Some((*row, row.cells[self.at].null_percent()?)));
        let rated: Vec<(&Row, u8)> = rated.rev().take(WINDOW).collect::<Vec<_>>().into_iter().rev().collect();
        let (mut least, mut most, mut baseline, mut shifted) = (100u8, 0u8, 0, Vec::new());
        let first_moment = rated.first()?.0.moment;
        for &(row, rate) in rated.iter().filter(|_| !self.path.data_type.is_nested()) {
            let margin = SHIFT.max(most.saturating_sub(least));
            if baseline >= BASELINE && row.moment > first_moment && (rate > most + margin || rate + margin < least) {
                shifted.push((row, rate));
            } else {
                (least, most, baseline) = (least.min(rate), most.max(rate), baseline + 1);
            }
        }
        let &(latest, rate) = shifted.last()?;
        let message = format!(
            "its share of NULLs {} the range of earlier partitions",
            if rate > most { "rose above" } else { "fell below" }
        );
        let symptom = match rate > most && rated.last().is_some_and(|(newest, _)| newest.moment == latest.moment) {
            true => Symptom::new(Kind::NullRateShift, Impact::None, message)
                .remedy(Action::Writer, "Check whether the writer has lost one of its sources."),
            false => Symptom::info(Kind::NullRateShift, message),
        };
        let symptom = symptom.on(&self.path.name).observed(format!("{rate}% NULL, after {least}% to {most}%"));
        Some((symptom, shifted.into_iter().map(|(row, _)| row).collect()))
    }
}

/// For a column that other files of the partition have.
pub fn in_some_files(path: &Path, newest_lack_it: bool) -> Symptom {
    let symptom = match newest_lack_it {
        true => Symptom::new(Kind::MissingColumn, Impact::None, "the newest files lack it")
            .remedy(Action::Writer, "Check why the writer left it out."),
        false => Symptom::info(Kind::MissingColumn, "some files lack it"),
    };
    symptom.on(&path.name).declared(&path.data_type)
}
