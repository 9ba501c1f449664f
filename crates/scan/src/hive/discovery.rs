//! Looks for new folders among resting ones. Dates that are written year first sort in order of time, so new ones lie
//! beyond the known. A new region, or `month=10` after `month=9`, may lie anywhere.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use gluedrift_cloud::service::Request;
use gluedrift_cloud::store::Listing;
use gluedrift_core::engines::athena::hidden_folder;
use gluedrift_core::error::Error;
use gluedrift_core::object::Uri;
use itertools::Itertools;

use super::HiveScan;
use super::ranges::Ranges;
use super::resting::Outermost;

const PARALLEL: usize = 8;

/// Whether a later sibling of these is sure to sort after them.
fn sort_by_time(names: &BTreeSet<&str>) -> bool {
    let shape = |name: &&str| name.replace(|c: char| c.is_ascii_digit(), "0");
    let is_time = |name: &&str| {
        let value = name.rsplit('=').next().unwrap_or(name);
        let runs = value
            .split(|c: char| !c.is_ascii_digit())
            .filter(|run| !run.is_empty())
            .collect_vec();
        let is_year = |run: &str| run.len() >= 4 && (run.starts_with("19") || run.starts_with("20"));
        value.starts_with(|c: char| c.is_ascii_digit()) && (is_year(runs[0]) || runs.len() == 1 && runs[0].len() == 2)
    };
    names.iter().map(shape).all_equal() && names.iter().all(is_time)
}

/// Each folder above this one from `root` down, with the name in it that leads here.
fn parents<'a>(root: &Uri, folder: &'a Uri) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let names = folder.key[root.key.len()..].split_inclusive('/');
    names.scan(root.key.len(), |end, name| {
        *end += name.len();
        Some((&folder.key[..*end - name.len()], name))
    })
}

impl HiveScan<'_> {
    /// `None` if listing everything is the cheaper or the only way to tell.
    pub(super) async fn new_folders(&self, folders: &[Outermost<'_>], resting: &Ranges) -> Option<Vec<Uri>> {
        let (shared, root) = (&*self.shared, self.root());
        let is_blind = self.loaded.is_narrowed && self.loaded.definition.projection.is_none();
        if is_blind || resting.under(root).next().is_none() {
            return Some(Vec::new());
        }
        let under_root = || folders.iter().filter(|folder| folder.at.is_under(root));
        let active = under_root()
            .filter(|folder| !folder.rests)
            .flat_map(|folder| parents(root, folder.at));
        let active = active.map(|(parent, _)| parent).chain([root.key.as_str()]);
        let mut children: BTreeMap<&str, BTreeSet<&str>> = active.map(|parent| (parent, BTreeSet::new())).collect();
        for (parent, name) in under_root().flat_map(|folder| parents(root, folder.at)) {
            children.get_mut(parent).map(|names| names.insert(name));
        }
        children
            .retain(|parent, names| resting.under(&root.with_key(*parent)).next().is_some() && !sort_by_time(names));
        let pages_of = |names: &BTreeSet<&str>| 1 + names.len() / shared.store.page_size();
        let saved: u64 = under_root()
            .filter(|folder| resting.contains(folder.at))
            .map(|folder| folder.objects)
            .sum();
        if children.values().map(pages_of).sum::<usize>() > saved as usize / shared.store.page_size() {
            return None;
        }
        let list = |(parent, known): (&&str, &BTreeSet<&str>)| {
            let parent = root.with_key(*parent);
            let known: BTreeSet<String> = known.iter().map(|name| (*name).into()).collect();
            async move {
                let listing = Listing {
                    by_folder: true,
                    ..Listing::of(parent.clone())
                };
                let found = shared.listing_store.list_all(listing).await?.folders;
                for _ in 0..=found.len() / shared.store.page_size() {
                    shared.quota.charge_listing(Request::S3List);
                }
                let is_new = |key: &String| {
                    let name = &key[parent.key.len()..];
                    !known.contains(name) && hidden_folder(name).is_none()
                };
                Ok::<_, Error>(
                    found
                        .into_iter()
                        .filter(is_new)
                        .map(|key| parent.with_key(key))
                        .collect_vec(),
                )
            }
        };
        stream::iter(children.iter().map(list).collect_vec())
            .buffer_unordered(PARALLEL)
            .try_concat()
            .await
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_padded_times_sort_in_order_of_time() {
        for names in [
            ["dt=2026-01-31/", "dt=2026-02-01/"],
            ["20260131/", "20260201/"],
            ["hour=08/", "hour=09/"],
        ] {
            assert!(sort_by_time(&names.into()), "{names:?}");
        }
        for names in [
            ["month=8/", "month=9/"],
            ["dt=30-01-2026/", "dt=31-01-2026/"],
            ["region=eu/", "region=us/"],
            ["v10/", "v11/"],
        ] {
            assert!(!sort_by_time(&names.into()), "{names:?}");
        }
    }
}
