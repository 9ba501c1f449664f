//! One table's part of the allowance, for one pass.

use std::sync::{Arc, Mutex};

use gluedrift_cloud::service::Request;

use super::{Allowance, Cost, Demand, Grant, Pool, Spent};

/// A quota that has run out asks for enough to list so many pages.
const PAGES_AT_A_TIME: f64 = 16.0;
/// Until every table has had its share, none takes more than this part of what others have left.
const EARLY_LOAN: f64 = 0.25;

pub struct TableQuota {
    pool: Arc<Pool>,
    is_later: bool,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    granted: f64,
    left: f64,
    /// The part of what is left that the backlog may take.
    backlog: f64,
    /// What the turns of quiet folders may take, and what they were planned to.
    turns: f64,
    planned_turns: f64,
    listed: f64,
    /// For the reads that are done: what was planned, and what they cost.
    planned: f64,
    paid: f64,
    spent: Spent,
    demand: Demand,
}

impl TableQuota {
    pub(super) fn new(
        pool: Arc<Pool>,
        Grant {
            usd,
            turns,
            backlog,
            is_later,
        }: Grant,
    ) -> Self {
        let account = Account {
            granted: usd,
            left: usd,
            turns,
            backlog,
            ..Account::default()
        };
        Self {
            pool,
            is_later,
            account: account.into(),
        }
    }

    pub fn unlimited() -> Arc<Self> {
        let allowance = Allowance::for_samples(1e9, 1);
        allowance.quota(allowance.first_grant())
    }

    /// Whether the table has had a pass in this run already.
    pub(crate) fn is_later(&self) -> bool {
        self.is_later
    }

    pub(crate) fn weigh(&self, cost: Cost) -> f64 {
        self.pool.weigh(cost)
    }

    /// Pays for something that was not planned.
    pub(crate) fn charge(&self, cost: Cost) {
        let mut account = self.account.lock().unwrap();
        account.left -= self.weigh(cost);
        account.spent.usd += cost.usd;
    }

    /// Pays for a request that finds objects, and reads none.
    pub(crate) fn charge_listing(&self, request: Request) {
        self.charge(Cost::of(request));
        self.account.lock().unwrap().listed += self.weigh(Cost::of(request));
    }

    /// Takes from what other tables have left. Returns whether it got all that it asked for.
    fn borrow(&self, account: &mut Account, usd: f64, is_for_backlog: bool) -> bool {
        let mut purse = self.pool.purse.lock().unwrap();
        let mut free = purse.slack.max(0.0);
        if is_for_backlog {
            free = free.min(purse.backlog.max(0.0));
        }
        let loan = match self.is_later {
            true => usd.min(free),
            false if !is_for_backlog && !self.pool.is_sample && usd <= free * EARLY_LOAN => usd,
            false => 0.0,
        };
        purse.slack -= loan;
        account.granted += loan;
        account.left += loan;
        if is_for_backlog {
            purse.backlog -= loan;
            account.backlog += loan;
        }
        loan == usd
    }

    fn pages(&self, count: f64) -> f64 {
        count * self.weigh(Cost::of(Request::S3List))
    }

    pub(crate) fn is_spent(&self) -> bool {
        let account = &mut *self.account.lock().unwrap();
        if account.left <= 0.0 {
            self.borrow(account, self.pages(PAGES_AT_A_TIME) - account.left, false);
        }
        account.left <= 0.0 || self.pool.is_late()
    }

    /// Whether folders that could wait may still be listed. Half the quota is kept for reading what they hold.
    pub(crate) fn may_list(&self) -> bool {
        let account = &mut *self.account.lock().unwrap();
        if self.pool.is_sample {
            return account.left > 0.0;
        }
        let lacking = 2.0 * account.listed - account.planned_turns - account.granted;
        !self.pool.is_late() && (lacking < 0.0 || self.borrow(account, lacking + self.pages(PAGES_AT_A_TIME), false))
    }

    /// What there is to plan with: in all, and for the backlog. It first tries to borrow what it lacks.
    pub(crate) fn funds(&self, new: f64, backlog: f64) -> (f64, f64) {
        let account = &mut *self.account.lock().unwrap();
        if self.pool.is_late() {
            return (0.0, 0.0);
        }
        let lacking = new - account.left
            + if self.is_later {
                account.backlog.min(backlog)
            } else {
                0.0
            };
        if lacking > 0.0 && new > 0.0 {
            self.borrow(account, lacking, false);
        }
        if backlog > account.backlog {
            self.borrow(account, backlog - account.backlog, true);
        }
        (account.left, account.backlog)
    }

    /// How many of so many pages of quiet folders are listed in this pass. It is one at least, so that none waits for ever.
    pub(crate) fn pages_for_turns(&self, due: f64) -> f64 {
        let mut account = self.account.lock().unwrap();
        let pages = (account.turns / self.pages(1.0))
            .max(if self.is_later { 0.0 } else { 1.0 })
            .min(due);
        account.planned_turns = self.pages(pages);
        account.demand.turns += self.pages(due - pages);
        pages
    }

    /// What the backlog could be given in this pass.
    pub(crate) fn backlog_funds(&self) -> f64 {
        self.account.lock().unwrap().backlog
    }

    /// Sets money aside for a read.
    pub(crate) fn reserve(&self, usd: f64, is_backlog: bool) {
        let mut account = self.account.lock().unwrap();
        account.left -= usd;
        account.backlog -= if is_backlog { usd } else { 0.0 };
    }

    /// Whether a planned read may go ahead. Earlier ones may have cost more than was planned.
    pub(crate) fn may_read(&self, is_backlog: bool) -> bool {
        let account = &mut *self.account.lock().unwrap();
        let lacking = -if is_backlog {
            account.left.min(account.backlog)
        } else {
            account.left
        };
        // Sums of prices are not exact.
        !self.pool.is_late() && (lacking < 1e-12 || self.borrow(account, lacking, is_backlog))
    }

    /// Pays for a read in place of what was set aside for it.
    pub(crate) fn settle(&self, reserved: f64, cost: Cost, is_backlog: bool) {
        let paid = self.weigh(cost);
        self.reserve(paid - reserved, is_backlog);
        let mut account = self.account.lock().unwrap();
        account.planned += reserved;
        account.paid += paid;
        account.spent.usd += cost.usd;
        account.spent.on_backlog += if is_backlog { cost.usd } else { 0.0 };
    }

    /// Notes work that was left for want of money.
    pub(crate) fn want(&self, demand: Demand) {
        self.account.lock().unwrap().demand += demand;
    }

    pub(crate) fn want_pages(&self, count: usize) {
        self.want(Demand {
            wide: self.pages(count as f64),
            ..Demand::default()
        });
    }

    /// Another pass would only repeat this one.
    pub(crate) fn want_nothing(&self) {
        self.account.lock().unwrap().demand = Demand::default();
    }

    /// What another pass could spend, going by what this one's reads really cost.
    pub fn demand(&self) -> Demand {
        let account = self.account.lock().unwrap();
        let growth = if account.planned > 0.0 {
            (account.paid / account.planned).max(1.0)
        } else {
            1.0
        };
        let Demand {
            wide,
            deep,
            turns,
            backlog,
            ..
        } = account.demand;
        let overhead = (account.listed - account.planned_turns).max(self.pages(1.0));
        Demand {
            wide: wide * growth,
            deep: deep * growth,
            turns,
            backlog: backlog * growth,
            overhead,
        }
    }
}

impl Drop for TableQuota {
    fn drop(&mut self) {
        // After a panic, the table's share is not worth a second one.
        if let (Ok(account), Ok(mut purse)) = (self.account.get_mut(), self.pool.purse.lock()) {
            purse.slack += account.left;
            purse.backlog += account.backlog;
            purse.spent.usd += account.spent.usd;
            purse.spent.on_backlog += account.spent.on_backlog;
        }
    }
}
