//! A run's name and clock.

use std::time::Instant;

use chrono::{DateTime, Utc};
use gluedrift_cloud::service::Meter;

use crate::report::Run;

/// When a run began, and what it is called.
#[derive(Clone)]
pub struct RunStart {
    pub id: String,
    pub at: DateTime<Utc>,
    instant: Instant,
}

impl RunStart {
    /// Ids sort by time.
    pub fn now() -> Self {
        let at = Utc::now();
        Self {
            id: format!(
                "{}-{:03}{:04x}",
                at.format("%Y%m%dT%H%M%SZ"),
                at.timestamp_subsec_millis(),
                fastrand::u16(..)
            ),
            at,
            instant: Instant::now(),
        }
    }

    pub fn summary(&self, meter: &Meter, errors: Vec<String>) -> Run {
        let usage = meter.run_usage();
        Run {
            id: self.id.clone(),
            started: self.at,
            mode: None,
            seconds: self.instant.elapsed().as_millis() as f64 / 1000.0,
            requests: usage.requests,
            bytes_read: usage.bytes,
            estimated_cost_usd: (usage.usd * 1e6).round() / 1e6,
            errors,
        }
    }
}
