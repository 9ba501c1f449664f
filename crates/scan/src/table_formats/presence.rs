//! Whether the files that a snapshot names are really there. Listings tell, a thousand files a request.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use gluedrift_cloud::service::Request;
use gluedrift_cloud::store::{Listing, Store};
use gluedrift_core::error::{Error, Result, optional};
use gluedrift_core::object::{Object, Tier, Uri};
use itertools::Itertools;

use super::{File, FileRole};
use crate::allowance::TableQuota;

/// Files that one run of listings covers.
const RUN: usize = 2500;
const PAGE: usize = 1000;
const PARALLEL: usize = 8;
/// Once so many files of a run have been confirmed as missing, its listing is believed.
const CONFIRMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileState {
    Missing,
    /// Another size than the metadata has for it, so it was overwritten.
    Resized,
    Archived,
    /// Reading it is charged for. With when it was written.
    Cold(i64),
}

#[derive(Default)]
pub(crate) struct Presence<'a> {
    /// The files that are not simply there.
    pub odd: Vec<(&'a File, FileState)>,
    pub read_error: Option<Error>,
    /// The runs of files that the quota did not cover.
    pub unlisted: usize,
}

pub(crate) struct PresenceCheck<'a> {
    pub store: &'a Store,
    pub quota: &'a TableQuota,
    pub root: &'a Uri,
    /// Paths that were lost when last checked, whose runs are listed even when the quota is spent.
    pub watched: &'a BTreeSet<Box<str>>,
    /// Picks the run to start from, so that a quota that does not cover them all covers others another day.
    pub turn: u64,
}

/// A key that sorts before this one, and after almost all others that do.
fn just_before(key: &str) -> &str {
    &key[..key.floor_char_boundary(key.len().saturating_sub(1))]
}

fn condition(file: &File, object: &Object) -> Option<FileState> {
    match object.tier {
        _ if file.size > 0 && file.size != object.size => Some(FileState::Resized),
        Tier::Archived => Some(FileState::Archived),
        Tier::Cold(_) => Some(FileState::Cold(object.modified)),
        Tier::Standard | Tier::Restored => None,
    }
}

impl PresenceCheck<'_> {
    pub(crate) async fn run<'f>(&self, files: impl Iterator<Item = &'f File>) -> Presence<'f> {
        // Files outside the table's folder are listed apart, by bucket and top folder, as a role's access goes.
        let area = |file: &'f File| {
            let outside = Uri::location(&file.path).map(|_| file.path.splitn(5, '/').take(4).collect_vec());
            (file.role == FileRole::Metadata, outside)
        };
        let mut files = files.filter(|file| !file.path.is_empty()).collect_vec();
        files.sort_by(|a, b| (a.role == FileRole::Metadata, &a.path).cmp(&(b.role == FileRole::Metadata, &b.path)));
        let mut runs = files
            .chunk_by(|a, b| area(a) == area(b))
            .flat_map(|area| area.chunks(RUN))
            .collect_vec();
        let first = self.turn as usize % runs.len().max(1);
        runs.rotate_left(first);
        let is_due = |(number, run): &(usize, &[&File])| {
            let is_watched = || run.iter().any(|file| self.watched.contains(&file.path));
            let is_due = *number == 0 || self.quota.may_list() || run[0].role == FileRole::Metadata || is_watched();
            // Charged in advance, or all runs would start before any had spent the quota.
            (0..run.len().div_ceil(PAGE))
                .filter(|_| is_due)
                .for_each(|_| self.quota.charge_listing(Request::S3List));
            is_due
        };
        let mut left = runs.len();
        let due = runs
            .into_iter()
            .enumerate()
            .filter(is_due)
            .map(|(_, run)| self.list(run));
        let mut outcomes = stream::iter(due).buffered(PARALLEL);
        let mut presence = Presence::default();
        while let Some(outcome) = outcomes.next().await {
            left -= 1;
            match outcome {
                Ok(odd) => presence.odd.extend(odd),
                Err(error) => drop(presence.read_error.get_or_insert(error)),
            }
        }
        self.quota.want_pages(left * RUN.div_ceil(PAGE));
        Presence {
            unlisted: left,
            ..presence
        }
    }

    /// Walks a listing and the sorted files side by side, and jumps over long stretches of dead files.
    async fn list<'f>(&self, files: &[&'f File]) -> Result<Vec<(&'f File, FileState)>> {
        let places = files.iter().map(|file| file.uri(self.root)).collect_vec();
        let first = &places[0];
        let last = &places[places.len() - 1];
        let common = first
            .key
            .bytes()
            .zip(last.key.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        let mut listing = Listing::of(first.with_key(&first.key[..first.key.floor_char_boundary(common)]));
        let mut odd = Vec::new();
        let mut next = 0;
        let mut confirmed = 0;
        let mut prepaid = 0..files.len().div_ceil(PAGE);
        while let Some(ahead) = places.get(next) {
            if *just_before(&ahead.key) > *listing.start_after {
                listing.start_after = just_before(&ahead.key).into();
                listing.token = None;
            }
            if prepaid.next().is_none() {
                self.quota.charge_listing(Request::S3List);
            }
            let page = self.store.list(&listing).await?;
            if let Some(last) = page.objects.last() {
                listing.start_after.clone_from(&last.key);
            }
            listing.token = page.next;
            while let Some(at) = places
                .get(next)
                .filter(|at| listing.token.is_none() || at.key <= listing.start_after)
            {
                let found = match page.objects.binary_search_by(|object| object.key.cmp(&at.key)) {
                    Ok(place) => condition(files[next], &page.objects[place]),
                    Err(_) if confirmed >= CONFIRMED => Some(FileState::Missing),
                    Err(_) => self
                        .look_up(at)
                        .await?
                        .map_or(Some(FileState::Missing), |own| condition(files[next], &own)),
                };
                confirmed += usize::from(found == Some(FileState::Missing));
                odd.extend(found.map(|found| (files[next], found)));
                next += 1;
            }
        }
        Ok(odd)
    }

    /// Writers that go through Hadoop record `//` in a path, and store `/`.
    async fn look_up(&self, at: &Uri) -> Result<Option<Object>> {
        match optional(self.store.head(at).await)? {
            None if at.key.contains("//") => optional(self.store.head(&at.with_key(at.key.replace("//", "/"))).await),
            found => Ok(found),
        }
    }
}
