//! Lists an area in parallel spans, newest first.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gluedrift_cloud::store::Store;
use gluedrift_core::error::{Error, Failure};
use gluedrift_core::object::Uri;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::Sender;

use super::span::{Span, SpanProgress};
use super::{Area, Folder, Listed};
use crate::allowance::TableQuota;

const PARALLEL: usize = 8;
/// Spans that are listed even when the quota is spent.
const ALWAYS: usize = 4;
/// And how many, as long as they may hold newer data than any seen so far.
const WHILE_NEWER: usize = 48;
/// Objects that may wait for newer folders to be listed first.
const MAX_WAITING: usize = 50_000;

/// The keys after `after` and before `end`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyRange {
    pub after: String,
    pub end: Option<String>,
}

impl KeyRange {
    pub fn contains(&self, key: &str) -> bool {
        *key >= *self.after && self.end.as_deref().is_none_or(|end| key < end)
    }
}

pub struct Walk<'a> {
    pub store: &'a Store,
    pub quota: &'a TableQuota,
    /// A folder is left once this many of its objects have been listed.
    pub folder_cap: usize,
    /// Unmarked folders are partitions too, as under projection.
    pub reads_unmarked: bool,
    /// What open findings rest on, which is listed even when the quota is spent.
    pub pinned: &'a [Uri],
    /// A Hudi table's log files are listed, though their names are hidden ones.
    pub keeps_logs: bool,
    /// Set on passing what may be the metadata of a table format.
    pub saw_metadata: &'a AtomicBool,
}

/// Values by urgency, with a serial number to keep equals apart.
type Ranked<T> = BTreeMap<(u64, usize), T>;

/// Folders that wait until no span could still give a newer one.
#[derive(Default)]
struct QueuedSpan {
    folders: Ranked<Folder>,
    objects: usize,
    /// The greatest urgency that has come through.
    newest: Option<u64>,
}

impl QueuedSpan {
    fn push(&mut self, folder: Folder, serial: usize) {
        self.newest = self.newest.max(folder.objects.first().map(|_| folder.urgency));
        self.objects += folder.objects.len() + 1;
        self.folders.insert((folder.urgency, serial), folder);
    }

    /// `pending` is the urgency of the most urgent span that is not yet listed.
    fn has_next(&self, pending: Option<u64>) -> bool {
        let newest = self.folders.keys().next_back();
        newest.is_some_and(|(urgency, _)| self.objects > MAX_WAITING || Some(*urgency) >= pending)
    }

    fn pop(&mut self) -> Option<Folder> {
        let (_, folder) = self.folders.pop_last()?;
        self.objects -= folder.objects.len() + 1;
        Some(folder)
    }
}

impl Walk<'_> {
    /// Sends each folder, and returns the ranges that were due and not listed.
    pub async fn run(&self, mut area: Area<'_>, found: &Sender<Listed>) -> Vec<KeyRange> {
        let mut serials = 1..;
        let spans = Span::between(std::mem::take(&mut area.marks), &area.resting, &area.root.key);
        let area = &area;
        let mut queued: Ranked<Span> = spans
            .into_iter()
            .zip(&mut serials)
            .map(|(span, n)| ((span.urgency(), n), span))
            .collect();
        let mut waiting = QueuedSpan::default();
        let mut running = FuturesUnordered::new();
        let mut running_ranks = Vec::new();
        let mut unlisted = Vec::new();
        let mut errors = Vec::<Error>::new();
        let mut started = 0;
        loop {
            let pending = running_ranks
                .iter()
                .chain(queued.keys().next_back())
                .map(|(urgency, _)| *urgency)
                .max();
            let has_next = waiting.has_next(pending);
            // Without funds, each span's result decides whether another is needed.
            let parallel = if started >= ALWAYS && !self.quota.may_list() {
                1
            } else {
                PARALLEL
            };
            if !has_next
                && running.len() < parallel
                && let Some((rank, span)) = queued.pop_last()
            {
                let free = if span.newest() > waiting.newest {
                    WHILE_NEWER
                } else {
                    ALWAYS
                };
                let is_pinned = self
                    .pinned
                    .iter()
                    .any(|pin| span.keys.contains(&pin.key) && pin.is_under(&area.root));
                if errors.iter().any(ends_walk) || started >= free && !self.quota.may_list() && !is_pinned {
                    unlisted.push(span.keys);
                } else {
                    running_ranks.push(rank);
                    running.push(async move { (rank, span.list(self, area).await) });
                    started += 1;
                }
                continue;
            }
            // Spans must go on while the receiver is busy: they hold request permits that it may be waiting for.
            tokio::select! {
                biased;
                slot = found.reserve(), if has_next => {
                    if let (Some(folder), Ok(slot)) = (waiting.pop(), slot) {
                        slot.send(Listed::Folder(folder));
                    }
                }
                Some((rank, (SpanProgress { folders, rest }, failure))) = running.next() => {
                    running_ranks.retain(|held| *held != rank);
                    queued.extend(rest.into_iter().zip(&mut serials).map(|(span, n)| ((span.urgency(), n), span)));
                    folders.into_iter().zip(&mut serials).for_each(|(folder, n)| waiting.push(folder, n));
                    if let Some((error, keys)) = failure {
                        errors.push(error);
                        unlisted.push(keys);
                    }
                }
                else => break,
            }
        }
        for error in errors {
            let _ = found.send(Listed::Failed(error)).await;
        }
        unlisted
    }
}

/// Whether other spans would fare no better.
fn ends_walk(error: &Error) -> bool {
    matches!(error.failure, Failure::Halted | Failure::Credentials | Failure::Denied)
}
