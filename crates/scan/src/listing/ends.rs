//! The two ends of one folder. S3 lists only forwards, yet a log's newest objects have its last keys.

use gluedrift_cloud::service::Request;
use gluedrift_cloud::store::Store;
use gluedrift_core::error::Result;
use gluedrift_core::extent::Extent;
use gluedrift_core::object::{Object, Uri};

use super::{FolderPages, after_all};
use crate::allowance::TableQuota;

const MAX_PROBES: usize = 32;

/// The objects that Athena reads on the page after a key, whole if no more of them follow.
async fn page_after(store: &Store, quota: &TableQuota, folder: &Uri, after: &str) -> Result<(Vec<Object>, Extent)> {
    quota.charge_listing(Request::S3List);
    let mut pages = FolderPages::after(folder, after);
    Ok((pages.next(store).await?, Extent::whole_if(pages.is_done)))
}

/// A folder's first objects, whole if they are all that it has.
pub async fn first_page(store: &Store, quota: &TableQuota, folder: &Uri) -> Result<(Vec<Object>, Extent)> {
    page_after(store, quota, folder, "").await
}

/// Keys to list after, from the farthest beyond `known` to `known` itself, each with the length that it has in
/// common with it. They are dense in digits, which dates and counters are made of.
fn jumps(known: &str, fixed: usize) -> Vec<(usize, String)> {
    let mut jumps = Vec::new();
    for (at, held) in known.char_indices().filter(|(at, _)| *at >= fixed) {
        let higher = ('0'..='9').rev().filter(|digit| held.is_ascii_digit() && *digit > held);
        jumps.extend(higher.map(|digit| (at, format!("{}{digit}", &known[..at]))));
        jumps.push((at, after_all(&known[..at + held.len_utf8()])));
    }
    jumps.push((known.len(), known.into()));
    jumps
}

/// The last objects of a folder that has more keys after `after`, or the latest that the probes reached.
pub async fn last_page(store: &Store, quota: &TableQuota, folder: &Uri, after: &str) -> Result<Vec<Object>> {
    let mut latest = Vec::new();
    let mut jumps_left = jumps(after, folder.key.len());
    // A bisection for the farthest jump that still has objects after it, and then another from there.
    let mut open = 0..jumps_left.len();
    let mut best = None;
    for _ in 0..MAX_PROBES {
        if open.is_empty() {
            let Some((fixed, known)): Option<(usize, String)> = best.take() else {
                break;
            };
            jumps_left = jumps(&known, fixed);
            open = 0..jumps_left.len();
        }
        let middle = open.start.midpoint(open.end);
        let (fixed, key) = &jumps_left[middle];
        let (objects, extent) = page_after(store, quota, folder, key).await?;
        match objects.last() {
            None => open.start = middle + 1,
            Some(_) if extent.is_whole() => return Ok(objects),
            Some(last) => {
                open.end = middle;
                best = Some((*fixed, last.key.clone()));
                latest = objects;
            }
        }
    }
    Ok(latest)
}
