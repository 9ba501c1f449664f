//! Takes the tables through their first pass, and those that want more through further ones.

use futures::{StreamExt, stream};
use gluedrift_core::verdict::Status;
use gluedrift_scan::allowance::{Allowance, Demand, Grant};
use gluedrift_scan::{Coverage, TableOutcome};
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::watchdog::Watchdog;
use super::{Audit, QueuedTable};

const PARALLEL_TABLES: u64 = 32;
/// Under a small budget, many tables at once would all be listed and none read.
const REQUESTS_PER_PARALLEL_TABLE: u64 = 500;
/// A pass holds only so many of one folder's unread objects, so a very large one takes several.
const MAX_PASSES: usize = 40;

pub(super) struct Passes<'a> {
    pub audit: &'a Audit<'a>,
    pub queue: &'a [QueuedTable<'a>],
    pub allowance: &'a Allowance,
    pub watchdog: &'a Watchdog<'a>,
}

/// A table's latest outcome.
struct Standing {
    /// In the queue.
    place: usize,
    outcome: TableOutcome,
    demand: Demand,
}

impl Standing {
    fn is_final(&self) -> bool {
        self.demand.is_met() || self.outcome.is_left_out || self.outcome.status == Status::Skipped
    }

    /// A later pass that was cut short, or got nowhere, is the last. What the earlier one found then stands.
    fn followed_by(mut self, mut later: Self) -> Self {
        let bytes_read = self.outcome.coverage.bytes_read + later.outcome.coverage.bytes_read;
        let reach = |own: &Self| Coverage {
            bytes_read: 0,
            ..own.outcome.coverage
        };
        if reach(&later) == reach(&self) {
            later.demand = Demand::default();
        }
        if later.outcome.is_left_out || later.outcome.status == Status::Failed {
            self.demand = Demand::default();
            later = self;
        }
        later.outcome.coverage.bytes_read = bytes_read;
        later
    }
}

impl Passes<'_> {
    /// `finish` is given each table's last outcome, with its place in the queue. `turn` differs from run to run.
    pub(super) async fn run(&self, turn: i64, mut finish: impl FnMut(usize, TableOutcome)) -> anyhow::Result<()> {
        let mut pending: Vec<(usize, Option<(Standing, Grant)>)> = (0..self.queue.len()).map(|at| (at, None)).collect();
        for pass in 1..=MAX_PASSES {
            let passes = stream::iter(pending).map(|(place, earlier)| async move {
                let (earlier, grant) = earlier.unzip();
                let later = self
                    .pass(place, grant.unwrap_or_else(|| self.allowance.first_grant()))
                    .await?;
                anyhow::Ok(match earlier {
                    Some(earlier) => earlier.followed_by(later),
                    None => later,
                })
            });
            let mut standings = passes.buffer_unordered(self.parallel_tables());
            let mut wanting = Vec::new();
            while let Some(standing) = standings.next().await.transpose()? {
                if standing.is_final() || pass == MAX_PASSES {
                    finish(standing.place, standing.outcome);
                } else {
                    wanting.push(standing);
                }
            }
            wanting.sort_by_key(|standing| standing.place);
            let demands = wanting.iter().map(|standing| standing.demand).collect_vec();
            let grants = self.allowance.later_grants(&demands, xxh3_64(&turn.to_le_bytes()));
            let is_halted = self.audit.meter.check().is_err();
            pending = Vec::new();
            for (standing, grant) in wanting.into_iter().zip(grants) {
                match grant.filter(|_| !is_halted) {
                    Some(grant) => pending.push((standing.place, Some((standing, grant)))),
                    None => finish(standing.place, standing.outcome),
                }
            }
        }
        Ok(())
    }

    fn parallel_tables(&self) -> usize {
        let most = if self.watchdog.is_suspicious() {
            1
        } else {
            PARALLEL_TABLES
        };
        let requests = self.audit.config.budget().requests.unwrap_or(u64::MAX);
        (requests / REQUESTS_PER_PARALLEL_TABLE).clamp(1, most) as usize
    }

    async fn pass(&self, place: usize, grant: Grant) -> anyhow::Result<Standing> {
        let table = &self.queue[place];
        let quota = table.found.settings.sample.quota(self.allowance, grant);
        let outcome = match self
            .watchdog
            .why_set_aside(&table.key)
            .filter(|_| !table.found.settings.skip)
        {
            Some(reason) => table.failed(reason),
            None => {
                if self.watchdog.is_suspicious() {
                    self.watchdog.mark(Some(&table.key)).await;
                }
                self.audit.audit(table, quota.clone()).await?
            }
        };
        let demand = if self.audit.is_incremental() {
            quota.demand()
        } else {
            Demand::default()
        };
        Ok(Standing { place, outcome, demand })
    }
}
