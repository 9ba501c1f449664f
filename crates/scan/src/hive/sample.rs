//! Reads a few telling objects of a partition, and more where a column looks empty in those.

use std::sync::atomic::Ordering::Relaxed;

use gluedrift_core::object::Object;
use gluedrift_core::verdict::ReadMode;
use gluedrift_formats::Depth;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::backlog::PlannedRead;
use super::groups::{self, Inspector};
use super::partition::PartitionRead;
use super::shared::SharedScan;
use crate::turns::{ALWAYS_READ, weight};

/// A suspicion is followed through a sampled object's middle if the object is no larger than this.
const MAX_DEEPENED: u64 = 32 << 20;
/// After so many partitions where more reads found no values, a column is taken to be empty by nature.
const MAX_FRUITLESS: u32 = 8;

impl PartitionRead {
    /// `size` objects were paid for when the partition was scheduled. `newest` is the time of the newest known one.
    pub(super) async fn read_sample(&mut self, shared: &SharedScan, size: usize, newest: i64) {
        let unread = || self.backlog.candidates.iter().filter(|own| !own.was_read);
        let count = unread()
            .filter(|own| own.object.modified > newest)
            .count()
            .max(size.saturating_sub(self.objects_read()));
        for at in unread_places(self)
            .filter(|at| self.backlog.candidates[*at].is_pinned)
            .collect_vec()
        {
            self.plan(shared, at, Depth::Sample, true);
        }
        self.read_some(shared, count.min(size), true).await;
        if self.vanished > 0 {
            self.read_some(shared, self.vanished, false).await;
        }
        if size > 0 || !shared.quota.is_spent() {
            self.follow_up(shared).await;
        }
    }

    fn plan(&mut self, shared: &SharedScan, at: usize, depth: Depth, is_paid: bool) {
        let candidate = &mut self.backlog.candidates[at];
        let reserved = if is_paid {
            0.0
        } else {
            shared.price(&self.partition, &candidate.object, depth)
        };
        shared.quota.reserve(reserved, !candidate.is_new);
        candidate.plan = Some(PlannedRead {
            depth,
            reserved,
            is_firm: true,
        });
    }

    async fn read_some(&mut self, shared: &SharedScan, count: usize, is_paid: bool) {
        let places = unread_places(self).collect_vec();
        let objects = places
            .iter()
            .map(|at| &self.backlog.candidates[*at].object)
            .collect_vec();
        for chosen in choose(&objects, count) {
            self.plan(shared, places[chosen], Depth::Sample, is_paid);
        }
        self.read_planned(shared).await;
    }

    fn suspects(&mut self, shared: &SharedScan) -> Vec<usize> {
        let stats = groups::stats(&mut self.groups, Inspector::of(&self.partition, &shared.columns));
        let SharedScan { columns, fruitless, .. } = shared;
        let lacks_values = |at: &usize| {
            columns.all[*at].is_field && stats[*at].slots > 0 && stats[*at].values == 0 && !stats[*at].explained
        };
        (0..stats.len())
            .filter(lacks_values)
            .filter(|at| fruitless[*at].load(Relaxed) < MAX_FRUITLESS)
            .collect()
    }

    /// Reads one step further. Returns whether there was anything to read.
    async fn look_further(&mut self, shared: &SharedScan, step: usize) -> bool {
        let sample = &shared.sample;
        let most = (sample.size() + sample.follow_up as usize) * weight(&self.partition);
        let room = most.saturating_sub(self.objects_read());
        if room > 0 && unread_places(self).next().is_some() {
            self.read_some(shared, step.min(room), false).await;
            return true;
        }
        let whole = self
            .groups
            .iter()
            .filter(|group| !group.profile.sampled)
            .map(|group| group.objects() as usize);
        let sampled = self
            .backlog
            .candidates
            .iter()
            .position(|own| own.was_read && own.object.size <= MAX_DEEPENED);
        let Some(at) = sampled.filter(|_| whole.sum::<usize>() < sample.size()) else {
            return false;
        };
        self.plan(shared, at, Depth::Whole, false);
        self.read_planned(shared).await;
        true
    }

    /// A column that looks empty may have its values in other objects, or in the middle of these.
    pub(super) async fn follow_up(&mut self, shared: &SharedScan) {
        if self.backlog.candidates.is_empty() {
            return;
        }
        let first = self.suspects(shared);
        let mut suspects = first.clone();
        let mut step = 2;
        let is_funded = |rank| shared.mode == ReadMode::Sample || rank < ALWAYS_READ || !shared.quota.is_spent();
        while !suspects.is_empty()
            && self.read_error.is_none()
            && self.halt.is_none()
            && is_funded(self.rank)
            && self.look_further(shared, step).await
        {
            suspects = self.suspects(shared);
            step = step.saturating_mul(2);
        }
        for at in first.into_iter().filter(|_| step > 2) {
            let count = &shared.fruitless[at];
            count.store(
                if suspects.contains(&at) {
                    count.load(Relaxed) + 1
                } else {
                    0
                },
                Relaxed,
            );
        }
    }
}

/// The candidates of which nothing has been read, and that have no plan yet.
fn unread_places(read: &PartitionRead) -> impl Iterator<Item = usize> {
    read.backlog
        .candidates
        .iter()
        .positions(|own| !own.was_read && own.plan.is_none())
}

/// A name with its numbers and ids taken out, so that `part-0001-9f3a.csv` and `part-0002-77be.csv` agree.
fn style(object: &Object) -> u64 {
    let name = object.key.rsplit('/').next().unwrap_or_default();
    let words = name
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.bytes().any(|byte| byte.is_ascii_digit()));
    let suffix = gluedrift_core::object::suffix_of(name);
    words
        .filter(|word| word.len() != 4 || !word.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .fold(xxh3_64(suffix.as_bytes()), |hash, word| {
            hash.rotate_left(7) ^ xxh3_64(word.as_bytes())
        })
}

/// Up to `count` of the unread objects, as positions among them: the newest, the oddest in name and size,
/// the oldest, and others in an order that a hash fixes.
fn choose(unread: &[&Object], count: usize) -> Vec<usize> {
    let all = || 0..unread.len();
    if unread.len() <= count {
        return all().collect();
    }
    let age = |at: &usize| (unread[*at].modified, &unread[*at].key);
    let styles = unread.iter().copied().map(style).collect_vec();
    let frequency = styles.iter().counts();
    let odd_name = if frequency.len() > 1 {
        all().min_by_key(|at| frequency[&styles[*at]])
    } else {
        None
    };
    let mut sizes = unread.iter().map(|object| object.size).collect_vec();
    let median = *sizes.select_nth_unstable(unread.len() / 2).1 as f64;
    let oddness = |at: &usize| (unread[*at].size as f64 / median).ln().abs();
    let odd_size = all()
        .max_by(|a, b| oddness(a).total_cmp(&oddness(b)))
        .filter(|at| oddness(at) > 0.0);
    let rotation = all().k_smallest_by_key(count, |at| xxh3_64(unread[*at].key.as_bytes()));
    let telling = [all().max_by_key(age), odd_name, odd_size, all().min_by_key(age)];
    telling
        .into_iter()
        .flatten()
        .chain(rotation)
        .unique()
        .take(count)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_newest_and_the_odd_ones() {
        let object = |key: String, size, modified| Object {
            key,
            size,
            modified,
            ..Object::default()
        };
        let mut objects = (0..500)
            .map(|n| object(format!("t/part-{n:05}-{:x}.parquet", n * 7919), 1000 + n, 10))
            .collect_vec();
        objects[100].modified = 99;
        objects[200].size = 3;
        objects[300].key = "t/results.csv".into();
        assert_eq!(choose(&objects.iter().collect_vec(), 3), [100, 300, 200]);
    }
}
