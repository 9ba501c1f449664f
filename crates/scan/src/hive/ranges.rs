//! Ranges of keys, in any buckets.

use std::sync::Arc;

use gluedrift_core::object::Uri;

use crate::listing::{KeyRange, after_all};

/// In order. Each has an end, and no two overlap.
#[derive(Clone, Default)]
pub(crate) struct Ranges(pub Vec<(Arc<str>, KeyRange)>);

impl Ranges {
    pub(crate) fn new(mut ranges: Vec<(Arc<str>, KeyRange)>) -> Self {
        ranges.sort();
        ranges.dedup_by(|(bucket, next), (own_bucket, own)| {
            let overlaps = bucket == own_bucket && own.contains(&next.after);
            if overlaps {
                own.end = own.end.take().max(next.end.take());
            }
            overlaps
        });
        Self(ranges)
    }

    /// The part of a range that lies under a folder.
    pub(crate) fn clip(root: &Uri, KeyRange { after, end }: KeyRange) -> (Arc<str>, KeyRange) {
        let last = after_all(&root.key);
        let end = Some(end.map_or(last.clone(), |end| end.min(last)));
        (
            root.bucket.clone(),
            KeyRange {
                after: after.max(root.key.clone()),
                end,
            },
        )
    }

    /// Those that reach under a folder.
    pub(crate) fn under(&self, root: &Uri) -> impl Iterator<Item = &KeyRange> {
        let ends_before =
            |(bucket, range): &(Arc<str>, KeyRange)| (bucket, range.end.as_ref()) <= (&root.bucket, Some(&root.key));
        let last = after_all(&root.key);
        let later = self.0[self.0.partition_point(ends_before)..].iter();
        later
            .take_while(move |(bucket, range)| *bucket == root.bucket && range.after < last)
            .map(|(_, range)| range)
    }

    pub(crate) fn contains(&self, at: &Uri) -> bool {
        self.under(at).next().is_some_and(|range| range.contains(&at.key))
    }
}
