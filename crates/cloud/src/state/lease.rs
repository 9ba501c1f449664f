//! Keeps runs from overlapping, across tasks too, by conditional writes to one file.

use std::pin::pin;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use gluedrift_core::error::Failure;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Process, State};
use crate::store::Precondition;

/// The config allows only shorter terms. A claim to this is damaged, and must not be waited for.
const MAX_TERM: Duration = Duration::from_secs(3601);

#[derive(Clone, Serialize, Deserialize)]
struct Claim {
    holder: String,
    expires: DateTime<Utc>,
    #[serde(with = "humantime_serde")]
    term: Duration,
    #[serde(flatten)]
    process: Process,
}

pub struct Lease {
    state: State,
    path: String,
    claim: Claim,
    etag: String,
}

impl Claim {
    fn has_lapsed(&self) -> bool {
        self.expires <= Utc::now() || self.term >= MAX_TERM || self.process.is_dead()
    }
}

impl Lease {
    /// `None` if another run is alive. A holder that has died is waited out, which takes one term at most.
    pub async fn acquire(state: &State, name: &str, holder: &str, term: Duration) -> anyhow::Result<Option<Self>> {
        let path = format!("{name}.json");
        let mut first_seen = None;
        let began = Instant::now();
        let claim = Claim {
            holder: holder.into(),
            expires: Utc::now(),
            term,
            process: Process::own(),
        };
        let mut lease = Self {
            state: state.clone(),
            path,
            claim,
            etag: String::new(),
        };
        loop {
            let precondition = match state.fetch(&lease.path).await? {
                None => Precondition::Absent,
                Some((bytes, etag)) => {
                    let held = state
                        .decode::<Claim>(&lease.path, &bytes)?
                        .ok()
                        .filter(|claim| !claim.has_lapsed());
                    if held.is_some() && *first_seen.get_or_insert(etag.clone()) != etag {
                        return Ok(None);
                    }
                    // A claim that is never renewed is dead, whatever its holder's clock said.
                    if held.is_some_and(|claim| began.elapsed() / 2 < claim.term) {
                        sleep((term / 10).min(Duration::from_secs(1))).await;
                        continue;
                    }
                    Precondition::Matches(etag)
                }
            };
            match lease.write(term, precondition).await {
                Ok(()) => return Ok(Some(lease)),
                Err(error) if matches!(error.failure, Failure::Changed) => return Ok(None),
                Err(error) => return Err(error).with_context(|| format!("cannot write {}", state.at(&lease.path))),
            }
        }
    }

    async fn write(&mut self, term: Duration, precondition: Precondition) -> gluedrift_core::error::Result<()> {
        let claim = Claim {
            expires: Utc::now() + term,
            ..self.claim.clone()
        };
        (self.claim, self.etag) = match self.state.save(&self.path, &claim, precondition).await {
            // A retry fails its precondition when the first attempt did arrive.
            Err(error) if error.failure == Failure::Changed => match self.state.load::<Claim>(&self.path).await {
                Ok(Some(stored)) if stored.0.holder == claim.holder => stored,
                _ => return Err(error),
            },
            written => (claim, written?),
        };
        Ok(())
    }

    /// Does the work while renewing the lease. `None` if the lease was lost, and the work dropped.
    pub async fn hold<T>(mut self, work: impl Future<Output = T>) -> Option<T> {
        let term = self.claim.term;
        let valid_until = AtomicI64::new(self.claim.expires.timestamp_millis());
        let renew = async {
            loop {
                sleep(term / 6).await;
                // One request that hangs must leave time for another.
                let patience = (term / 4).max(Duration::from_secs(2));
                match tokio::time::timeout(patience, self.write(term, Precondition::Matches(self.etag.clone()))).await {
                    Ok(Ok(())) => valid_until.store(self.claim.expires.timestamp_millis(), Relaxed),
                    Ok(Err(error)) if error.failure == Failure::Changed => return,
                    _ if self.claim.expires <= Utc::now() => return,
                    _ => {}
                }
            }
        };
        let done = {
            let mut work = pin!(work);
            // After a freeze, another run may hold the lease. The work waits until a renewal tells.
            let fenced = std::future::poll_fn(|context| {
                if Utc::now().timestamp_millis() < valid_until.load(Relaxed) {
                    work.as_mut().poll(context)
                } else {
                    Poll::Pending
                }
            });
            tokio::select! {
                biased;
                () = renew => return None,
                done = fenced => done,
            }
        };
        // A renewal that was cut off may have moved the ETag. The first attempt then only finds the new one.
        for _ in 0..2 {
            let _ = self
                .write(Duration::ZERO, Precondition::Matches(self.etag.clone()))
                .await;
            if self.claim.expires <= Utc::now() {
                break;
            }
        }
        Some(done)
    }
}
