//! What the runs of one UTC day have spent, since they share the allowance.

use serde::{Deserialize, Serialize};

use super::{BacklogLimit, Spent};
use crate::turns::DAY;

/// For so long after a state's first run, the backlog may take all that new objects leave.
const FIRST_WEEK: i64 = 7 * DAY;
/// And this part of the allowance after that.
const BACKLOG_PART: f64 = 0.25;
const HOUR: i64 = 3600;

/// Times are in seconds since 1970.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spending {
    first_run: Option<i64>,
    last_run: Option<i64>,
    /// On the day of the last run.
    usd: f64,
    on_backlog: f64,
}

impl Spending {
    /// As it stands at this time.
    fn at(self, now: i64) -> Self {
        if self.last_run.is_some_and(|last| last / DAY == now / DAY) {
            self
        } else {
            Self {
                usd: 0.0,
                on_backlog: 0.0,
                ..self
            }
        }
    }

    /// What is left of a day's allowance: in all, and for the backlog.
    pub fn left(self, usd: f64, now: i64) -> (f64, BacklogLimit) {
        let today = self.at(now);
        let left = (usd - today.usd).clamp(0.0, usd);
        let part = (usd * BACKLOG_PART - today.on_backlog).clamp(0.0, left);
        let is_first_week = self
            .first_run
            .is_none_or(|first| now.saturating_sub(first) < FIRST_WEEK);
        let interval = self.last_run.map_or(DAY, |last| now.saturating_sub(last).max(HOUR));
        let later_runs = ((DAY - 1 - now % DAY) / interval) as f64;
        let most = if is_first_week { left } else { part };
        (
            left,
            BacklogLimit {
                most,
                least: if later_runs == 0.0 { most } else { part },
                later_runs,
            },
        )
    }

    pub fn after(self, spent: Spent, now: i64) -> Self {
        let today = self.at(now);
        Self {
            first_run: self.first_run.or(Some(now)),
            last_run: Some(now),
            usd: today.usd + spent.usd,
            on_backlog: today.on_backlog + spent.on_backlog,
        }
    }
}
