//! Counts requests and bytes, prices them, and enforces a run's budgets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use gluedrift_core::error::{Error, Failure, Result};
use strum::{EnumCount, IntoEnumIterator};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, Debug, strum::EnumCount, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Request {
    Glue,
    S3List,
    S3Get,
    S3Head,
    S3Put,
}

impl Request {
    /// List prices in us-east-1, for S3 Standard, without Glue's free million.
    pub fn usd(self) -> f64 {
        match self {
            Self::Glue => 1e-6,
            Self::S3List | Self::S3Put => 5e-6,
            Self::S3Get | Self::S3Head => 4e-7,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub requests: Option<u64>,
    pub bytes: Option<u64>,
    pub time: Option<Duration>,
}

#[derive(Default)]
struct Counters {
    requests: [AtomicU64; Request::COUNT],
    bytes: AtomicU64,
}

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub requests: BTreeMap<String, u64>,
    pub bytes: u64,
    pub usd: f64,
}

/// A run's meter. Clones count into the same totals.
#[derive(Clone)]
pub struct Meter {
    run: Arc<Counters>,
    /// Those of the branch that it is, and of the branches that it came from, innermost last.
    branches: Vec<Arc<Counters>>,
    /// The most requests that its own branch may make.
    own_limit: Option<u64>,
    budget: Budget,
    started: Instant,
    stop: CancellationToken,
}

impl Meter {
    pub fn new(budget: Budget, stop: CancellationToken) -> Self {
        Self {
            run: Arc::default(),
            branches: Vec::new(),
            own_limit: None,
            budget,
            started: Instant::now(),
            stop,
        }
    }

    pub fn unlimited() -> Self {
        Self::new(Budget::default(), CancellationToken::new())
    }

    /// A meter that also keeps a count of its own, for one table or one read.
    pub fn branch(&self) -> Self {
        let mut branch = Self {
            own_limit: None,
            ..self.clone()
        };
        branch.branches.push(Arc::default());
        branch
    }

    /// A branch that may use half of the requests that are left.
    pub fn with_half(&self) -> Self {
        Self {
            own_limit: self.left().requests.map(|left| left.div_ceil(2)),
            ..self.branch()
        }
    }

    pub fn left(&self) -> Budget {
        let Budget { requests, bytes, time } = self.budget;
        Budget {
            requests: requests.map(|most| most.saturating_sub(self.run.made())),
            bytes: bytes.map(|most| most.saturating_sub(self.run.bytes.load(Relaxed))),
            time: time.map(|most| most.saturating_sub(self.started.elapsed())),
        }
    }

    fn own(&self) -> &Counters {
        self.branches.last().unwrap_or(&self.run)
    }

    /// Counts but never refuses: state must be saved, and a write finished, even when a budget is spent.
    pub fn exempt(&self) -> Self {
        Self {
            budget: Budget::default(),
            stop: CancellationToken::new(),
            ..self.branch()
        }
    }

    pub fn admit(&self, request: Request) -> Result<()> {
        self.check()?;
        for counters in self.branches.iter().chain([&self.run]) {
            counters.requests[request as usize].fetch_add(1, Relaxed);
        }
        Ok(())
    }

    pub(crate) fn received(&self, bytes: usize) {
        for counters in self.branches.iter().chain([&self.run]) {
            counters.bytes.fetch_add(bytes as u64, Relaxed);
        }
    }

    /// Whether a new request may start.
    pub fn check(&self) -> Result<()> {
        let is_own_spent = self.own_limit.is_some_and(|most| self.own().made() >= most);
        match self.budget.requests {
            Some(most) if self.run.made() >= most || is_own_spent => {
                Err(spent(format!("{most} requests"), "--max-requests"))
            }
            _ => self.check_transfer(),
        }
    }

    pub fn check_stop(&self) -> Result<()> {
        if self.stop.is_cancelled() {
            Err(Failure::Halted.because("the run was told to stop"))
        } else {
            Ok(())
        }
    }

    /// Whether a body that has begun may go on.
    pub(crate) fn check_transfer(&self) -> Result<()> {
        self.check_stop()?;
        if let Some(most) = self.budget.bytes.filter(|most| self.run.bytes.load(Relaxed) >= *most) {
            return Err(spent(ByteSize(most).to_string(), "--max-bytes"));
        }
        match self.budget.time.filter(|most| self.started.elapsed() >= *most) {
            Some(most) => Err(spent(humantime::format_duration(most).to_string(), "--max-time")),
            None => Ok(()),
        }
    }

    /// Runs `call`, unless the run is stopped or out of time first.
    pub(crate) async fn unless_halted<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let halted = async {
            match self.budget.time {
                Some(most) => drop(tokio::time::timeout_at((self.started + most).into(), self.stop.cancelled()).await),
                None => self.stop.cancelled().await,
            }
        };
        tokio::select! {
            biased;
            done = call => done,
            () = halted => self.check_transfer().and(Err(Failure::Halted.because("the run was halted"))),
        }
    }

    pub fn run_usage(&self) -> Usage {
        let counted = |request: Request| {
            (
                <&str>::from(request).into(),
                self.run.requests[request as usize].load(Relaxed),
            )
        };
        let requests = Request::iter().map(counted).collect();
        Usage {
            requests,
            bytes: self.run.bytes.load(Relaxed),
            usd: self.run.usd(),
        }
    }

    pub fn own_bytes(&self) -> u64 {
        self.own().bytes.load(Relaxed)
    }

    pub fn own_requests(&self) -> u64 {
        self.own().made()
    }
}

impl Counters {
    fn made(&self) -> u64 {
        self.requests.iter().map(|count| count.load(Relaxed)).sum()
    }

    fn usd(&self) -> f64 {
        Request::iter()
            .map(|request| self.requests[request as usize].load(Relaxed) as f64 * request.usd())
            .sum()
    }
}

fn spent(amount: String, flag: &str) -> Error {
    Failure::Halted.because(format!("the budget of {amount} ran out (raise {flag})"))
}
