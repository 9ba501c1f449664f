//! Where a table's partitions lie, arranged for listing.

use std::collections::BTreeMap;
use std::sync::Arc;

use gluedrift_core::object::Uri;
use gluedrift_core::table::{Definition, Partition, is_scratch_folder};
use itertools::Itertools;

use crate::listing::Mark;

pub(crate) struct Places<'a> {
    /// Oldest first.
    partitions: &'a [Arc<Partition>],
    /// Positions in `partitions`, in the order of their folders.
    by_folder: Vec<u32>,
}

impl<'a> Places<'a> {
    pub(crate) fn new(partitions: &'a [Arc<Partition>]) -> Self {
        let mut by_folder: Vec<u32> = (0..partitions.len() as u32)
            .filter(|at| partitions[*at as usize].folder.is_some())
            .collect();
        by_folder.sort_by_key(|at| &partitions[*at as usize].folder);
        Self { partitions, by_folder }
    }

    /// Their positions and folders, in the order of those.
    pub(crate) fn sorted(&self, from: usize) -> impl Iterator<Item = (u32, &'a Uri)> {
        let partitions = self.partitions;
        self.by_folder[from..]
            .iter()
            .filter_map(move |at| Some((*at, partitions[*at as usize].folder.as_ref()?)))
    }

    pub(crate) fn buckets(&self, root: &Uri) -> Vec<Arc<str>> {
        self.sorted(0)
            .map(|(_, folder)| folder)
            .chain([root])
            .map(|at| at.bucket.clone())
            .dedup()
            .unique()
            .collect()
    }

    /// The partitions whose folder is this one, or lies inside it.
    pub(crate) fn within(&self, folder: &Uri) -> impl Iterator<Item = &'a Arc<Partition>> {
        let from = self
            .by_folder
            .partition_point(|at| self.partitions[*at as usize].folder.as_ref() < Some(folder));
        self.sorted(from)
            .take_while(move |(_, own)| contains(folder, own))
            .map(|(at, _)| &self.partitions[at as usize])
    }

    /// The prefixes to list, each with its partitions' folders. Those outside the table's own folder are
    /// listed under the parent that they share.
    pub(crate) fn areas(&self, table: &Definition) -> BTreeMap<Uri, Vec<Mark<'a>>> {
        let mut areas = BTreeMap::<Uri, Vec<Mark>>::new();
        let mut last = None::<(&Uri, Uri)>;
        for (at, folder) in self.sorted(0) {
            if let Some((_, root)) = last.as_ref().filter(|(outer, _)| contains(outer, folder)) {
                if let Some(mark) = areas.get_mut(root).and_then(|marks| marks.last_mut()) {
                    mark.urgency = mark.urgency.max(at.into());
                }
                continue;
            }
            let root = if contains(&table.root, folder) {
                table.root.clone()
            } else {
                parent(folder, table.keys.len())
            };
            areas.entry(root.clone()).or_default().push(Mark {
                prefix: folder.key.as_str().into(),
                urgency: at.into(),
                registered: true,
            });
            last = Some((folder, root));
        }
        areas
    }
}

fn contains(outer: &Uri, inner: &Uri) -> bool {
    outer.bucket == inner.bucket && inner.key.starts_with(&outer.key)
}

/// So many folders up, but never the whole bucket, which few roles may list.
fn parent(folder: &Uri, levels: usize) -> Uri {
    let slashes: Vec<usize> = folder.key.match_indices('/').map(|(at, _)| at + 1).collect();
    folder.with_key(
        &folder.key[..slashes
            .get(slashes.len().saturating_sub(levels + 1))
            .copied()
            .unwrap_or(0)],
    )
}

/// The length of the folder that a key would belong to if it were a partition so many levels below `root`.
pub(crate) fn folder_length(key: &str, root: usize, levels: usize) -> usize {
    let mut end = root;
    for name in key[root..]
        .split_inclusive('/')
        .take(levels)
        .take_while(|name| name.ends_with('/'))
    {
        end += name.len();
        if is_scratch_folder(name) {
            return end - name.len();
        }
    }
    end
}
