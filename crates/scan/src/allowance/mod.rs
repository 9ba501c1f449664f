//! What a run may spend on listing and reading, and how its tables share that.
//!
//! This is the plan, not a budget: a table that uses up its quota has been read as intended. Each table first gets an
//! even share. Those that want more say so, and are read again with what the others left.

mod day;
mod prices;
mod quota;
mod shares;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use gluedrift_cloud::service::Budget;
use gluedrift_formats::CORES;

pub use self::day::Spending;
pub use self::prices::bytes_for;
pub(crate) use self::prices::{Cost, Tariff};
pub use self::quota::TableQuota;
pub use self::shares::Demand;

/// The part of its even share that a table may spend on its backlog, before it is known what other tables need.
const EARLY_BACKLOG: f64 = 1.0 / 16.0;
/// Likewise on listing quiet folders whose turn has come.
const EARLY_TURNS: f64 = 0.4;
/// The day's later runs may find more than this one did.
const LATER_MARGIN: f64 = 1.25;
/// The part of a budget that is planned for. The rest is for retries, views and repairs.
const PLANNED: f64 = 0.9;
/// Time is harder to foresee.
const PLANNED_TIME: f64 = 0.75;
/// Each table costs requests to Glue and the state, whatever is read.
const REQUESTS_A_TABLE: u64 = 2;

pub struct Allowance {
    pool: Arc<Pool>,
    tables: usize,
    each: f64,
    backlog: BacklogLimit,
}

/// What the backlog of older objects may take, in dollars.
#[derive(Clone, Copy, Debug)]
pub struct BacklogLimit {
    pub most: f64,
    /// Above this much, it leaves room for the new objects of the day's later runs.
    pub least: f64,
    pub later_runs: f64,
}

/// Dollars that were really spent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub usd: f64,
    pub on_backlog: f64,
}

/// What a table is given for one pass.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Grant {
    usd: f64,
    /// The parts of it that the turns of quiet folders, and the backlog, may take.
    turns: f64,
    backlog: f64,
    /// Every table has said what it wants, so what is left over is free to take.
    is_later: bool,
}

struct Pool {
    /// Without state, reads are priced only roughly, and a quota does not grow.
    is_sample: bool,
    /// What one of each is worth, where its budget would run out before the dollars do.
    rates: Cost,
    /// No further read is planned after it.
    deadline: Option<Instant>,
    purse: Mutex<Purse>,
}

#[derive(Default)]
struct Purse {
    /// What finished tables did not use, or used in excess.
    slack: f64,
    backlog: f64,
    spent: Spent,
}

impl Pool {
    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// A cost as dollars of the allowance, by whichever limit it takes most of.
    fn weigh(&self, cost: Cost) -> f64 {
        let rates = self.rates;
        let by_budget = [
            cost.requests * rates.requests,
            cost.bytes * rates.bytes,
            cost.seconds * rates.seconds,
        ];
        by_budget.into_iter().fold(cost.usd, f64::max)
    }
}

impl Allowance {
    pub fn for_samples(usd: f64, tables: usize) -> Self {
        let pool = Pool {
            is_sample: true,
            rates: Cost::default(),
            deadline: None,
            purse: Mutex::default(),
        };
        Self {
            pool: pool.into(),
            tables,
            each: usd / tables.max(1) as f64,
            backlog: BacklogLimit {
                most: 0.0,
                least: 0.0,
                later_runs: 0.0,
            },
        }
    }

    /// `budget` is what the run has left.
    pub fn new(usd: f64, backlog: BacklogLimit, tables: usize, budget: Budget) -> Self {
        let rate = |left: Option<f64>| left.map_or(0.0, |left| usd / (left * PLANNED).max(1.0));
        let requests = budget
            .requests
            .map(|left| left.saturating_sub(REQUESTS_A_TABLE * tables as u64));
        let pool = Pool {
            is_sample: false,
            rates: Cost {
                usd: 1.0,
                requests: rate(requests.map(|left| left as f64)),
                bytes: rate(budget.bytes.map(|left| left as f64)),
                seconds: rate(
                    budget
                        .time
                        .map(|left| left.as_secs_f64() * PLANNED_TIME * CORES.get() as f64),
                ),
            },
            deadline: budget
                .time
                .and_then(|left| Instant::now().checked_add(left.mul_f64(PLANNED_TIME))),
            purse: Mutex::new(Purse {
                backlog: backlog.most,
                ..Purse::default()
            }),
        };
        Self {
            pool: pool.into(),
            tables,
            each: usd / tables.max(1) as f64,
            backlog,
        }
    }

    /// A table's even share.
    pub fn first_grant(&self) -> Grant {
        let mut purse = self.pool.purse.lock().unwrap();
        let extra = if self.pool.is_sample {
            purse.slack.max(0.0) / 8.0
        } else {
            0.0
        };
        let early = if self.tables == 1 {
            self.backlog.least
        } else {
            self.each * EARLY_BACKLOG
        };
        let backlog = early.min(self.backlog.most / self.tables.max(1) as f64);
        purse.slack -= extra;
        purse.backlog -= backlog;
        Grant {
            usd: self.each + extra,
            turns: self.each * EARLY_TURNS,
            backlog,
            is_later: false,
        }
    }

    /// Shares out what is left, new objects first and the backlog last. `turn` decides who goes first where too
    /// little is left for all.
    pub fn later_grants(&self, demands: &[Demand], turn: u64) -> Vec<Option<Grant>> {
        if self.is_late() {
            return vec![None; demands.len()];
        }
        let purse = &mut *self.pool.purse.lock().unwrap();
        let for_later_runs = (purse.spent.usd - purse.spent.on_backlog) * self.backlog.later_runs * LATER_MARGIN;
        let least = self.backlog.least - purse.spent.on_backlog;
        purse.backlog = purse.backlog.min((purse.slack - for_later_runs).max(least));
        let grants = shares::share_out(demands, purse.slack, purse.backlog, turn);
        for grant in grants.iter().flatten() {
            purse.slack -= grant.usd;
            purse.backlog -= grant.backlog;
        }
        grants
    }

    /// What it leaves goes back to the others when it is dropped.
    pub fn quota(&self, grant: Grant) -> Arc<TableQuota> {
        TableQuota::new(self.pool.clone(), grant).into()
    }

    /// Whether the time for planned reads is over.
    pub fn is_late(&self) -> bool {
        self.pool.is_late()
    }

    pub fn spent(&self) -> Spent {
        self.pool.purse.lock().unwrap().spent
    }
}
