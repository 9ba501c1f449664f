//! Finds out a table that ends the process, as running out of memory does, and keeps it from ending the next run too.
//!
//! A run leaves a mark while it audits. If the next one finds that mark, it takes one table at a time, and names each
//! in the mark. If the third finds a name there, that table is set aside.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use gluedrift_cloud::state::{Process, State};
use serde::{Deserialize, Serialize};

/// The first wait before a table is tried again. Each one after it is twice as long.
const FIRST_WAIT_DAYS: i64 = 3;
const LONGEST_WAIT_DAYS: i64 = 28;
/// A mark from another machine is a dead audit's once it is this old.
const LONGEST_AUDIT: TimeDelta = TimeDelta::hours(12);
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    running: Option<Running>,
    /// By table key.
    set_aside: BTreeMap<String, SetAside>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Running {
    process: Process,
    started: DateTime<Utc>,
    table: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SetAside {
    wait_days: u8,
    next_try: DateTime<Utc>,
    /// Another release is worth a try at once.
    version: String,
}

impl SetAside {
    fn waiting(days: i64, now: DateTime<Utc>) -> Self {
        let days = days.clamp(FIRST_WAIT_DAYS, LONGEST_WAIT_DAYS);
        Self {
            wait_days: days as u8,
            next_try: now + TimeDelta::days(days),
            version: VERSION.into(),
        }
    }
}

pub(super) struct Watchdog<'a> {
    /// `None` if it writes nothing.
    state: Option<&'a State>,
    path: String,
    record: Record,
    now: DateTime<Utc>,
}

impl<'a> Watchdog<'a> {
    /// Runs that hold the lease have one file, and audits another, since any number of those may be alive.
    pub(super) async fn load(state: Option<&'a State>, holds_lease: bool, now: DateTime<Utc>) -> anyhow::Result<Self> {
        let name = if holds_lease {
            "watchdog/run.json"
        } else {
            "watchdog/audit.json"
        };
        let mut watchdog = Self {
            state,
            path: String::new(),
            record: Record::default(),
            now,
        };
        let Some(state) = state else { return Ok(watchdog) };
        watchdog.path = state.own(name);
        watchdog.record = state.load_note(&watchdog.path).await?;
        let record = &mut watchdog.record;
        let is_alive =
            |mark: &mut Running| !holds_lease && !mark.process.is_dead() && now - mark.started < LONGEST_AUDIT;
        if record.running.take_if(is_alive).is_some() {
            watchdog.state = None;
        }
        if let Some(table) = record.running.as_mut().and_then(|mark| mark.table.take()) {
            record.set_aside.insert(table, SetAside::waiting(FIRST_WAIT_DAYS, now));
        }
        Ok(watchdog)
    }

    /// Whether the last run died, so that this one must take its tables one at a time.
    pub(super) fn is_suspicious(&self) -> bool {
        self.record.running.is_some()
    }

    pub(super) fn why_set_aside(&self, table: &str) -> Option<String> {
        let next_try = self.record.set_aside.get(table)?.next_try.max(self.now).date_naive();
        Some(format!(
            "reading it ended the process, most likely for want of memory, so it is set aside. \
             It is tried again after the first run from {next_try} on"
        ))
    }

    async fn save(&self, running: Option<Running>) {
        if let Some(state) = self.state {
            state
                .save_note(
                    &self.path,
                    &Record {
                        running,
                        ..self.record.clone()
                    },
                )
                .await;
        }
    }

    /// With the table that is in hand, if only one is.
    pub(super) async fn mark(&self, table: Option<&str>) {
        self.save(Some(Running {
            process: Process::own(),
            started: self.now,
            table: table.map(Into::into),
        }))
        .await;
    }

    pub(super) async fn clear(&self) {
        self.save(None).await;
    }

    /// The tables whose time has come to be tried again.
    pub(super) fn due(&self) -> impl Iterator<Item = &String> {
        let all = self.record.set_aside.iter().filter(|_| self.state.is_some());
        all.filter(|(_, own)| own.next_try <= self.now || own.version != VERSION)
            .map(|(table, _)| table)
    }

    /// Call it before the try, which may leave no chance to.
    pub(super) async fn postpone(&mut self, table: &str) {
        if let Some(own) = self.record.set_aside.get_mut(table) {
            *own = SetAside::waiting(2 * i64::from(own.wait_days), self.now);
        }
        self.clear().await;
    }

    pub(super) async fn acquit(&mut self, table: &str) {
        self.record.set_aside.remove(table);
        self.clear().await;
    }
}
