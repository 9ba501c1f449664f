//! Partitions whose unread objects wait to be weighed against each other, as far as memory allows.

use gluedrift_formats::Depth;
use itertools::Itertools;
use tokio::sync::OwnedSemaphorePermit;

use super::backlog::PlannedRead;
use super::partition::PartitionRead;
use super::priority::{self, Funds, Offer};
use super::shared::SharedScan;
use crate::turns::ALWAYS_READ;

/// So many items may wait in any table, whatever the others hold.
const OWN_ITEMS: usize = 2000;

#[derive(Default)]
pub(super) struct Window {
    partitions: Vec<PartitionRead>,
    items: usize,
    permits: Vec<OwnedSemaphorePermit>,
    pub is_full: bool,
}

impl Window {
    pub(super) fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    pub(super) fn push(&mut self, shared: &SharedScan, read: PartitionRead) {
        let items = 2 + read.backlog.candidates.len() + read.nodes();
        self.items += items;
        if self.items > OWN_ITEMS {
            let permit = shared.permits.planned(items);
            self.is_full |= permit.is_none();
            self.permits.extend(permit);
        }
        self.partitions.push(read);
    }

    /// Gives a plan to the candidates that can be paid for. Returns the partitions, newest first, and their room.
    pub(super) fn plan(mut self, shared: &SharedScan, is_last: bool) -> (Vec<PartitionRead>, impl Send + use<>) {
        self.partitions.sort_by_key(|read| read.rank);
        let offers = self
            .partitions
            .iter()
            .enumerate()
            .flat_map(|(folder, read)| offers(shared, folder, read))
            .collect_vec();
        let total = |is_new| {
            offers
                .iter()
                .filter(|offer| offer.is_new == is_new)
                .map(|offer| offer.whole)
                .sum::<f64>()
        };
        // A later pass was given money for all that the first one found.
        let keeps_half = !is_last && !shared.quota.is_later();
        let (usd, backlog) = shared
            .quota
            .funds(total(true) * if keeps_half { 2.0 } else { 1.0 }, total(false));
        let kept = if keeps_half { usd.max(0.0) / 2.0 } else { 0.0 };
        let depths = priority::choose(&offers, Funds { usd, backlog, kept });
        let candidates = self.partitions.iter_mut().flat_map(|read| &mut read.backlog.candidates);
        for ((candidate, offer), depth) in candidates.zip(&offers).zip(depths) {
            let reserved = offer.price(depth);
            shared.quota.reserve(reserved, !offer.is_new);
            let is_firm = offer.forced.is_some() || offer.is_first && offer.is_new;
            candidate.plan = depth.map(|depth| PlannedRead {
                depth,
                reserved,
                is_firm,
            });
        }
        (self.partitions, self.permits)
    }
}

/// One for each candidate, in their order.
fn offers<'a>(shared: &'a SharedScan, folder: usize, read: &'a PartitionRead) -> impl Iterator<Item = Offer> + 'a {
    let candidates = &read.backlog.candidates;
    let unread = candidates.iter().enumerate().rev().filter(|(_, own)| !own.was_read);
    let first = unread.max_by_key(|(_, own)| (own.is_new, own.object.modified));
    // An older object stands for its folder only if nothing of that has been read.
    let first = first
        .filter(|(_, own)| own.is_new || read.groups.is_empty())
        .map(|(at, _)| at);
    candidates.iter().enumerate().map(move |(place, candidate)| {
        let price = |depth| shared.price(&read.partition, &candidate.object, depth);
        let is_first = Some(place) == first;
        let of_newest = (is_first && read.rank < ALWAYS_READ).then_some(Depth::Sample);
        Offer {
            folder,
            place,
            is_new: candidate.is_new,
            is_first,
            forced: if candidate.is_pinned {
                Some(Depth::Whole)
            } else {
                of_newest
            },
            sample: (!candidate.was_read).then(|| price(Depth::Sample)),
            whole: price(Depth::Whole),
        }
    })
}

impl PartitionRead {
    /// Puts the candidates in order, and lets go those that the config's caps leave out.
    pub(super) fn rank_candidates(&mut self, shared: &SharedScan) {
        self.backlog.trim(shared, &self.partition);
        let mut room = shared
            .sample
            .objects_over_time
            .map(|most| (most as usize).saturating_sub(self.objects_read()));
        let most = shared.sample.objects.map_or(usize::MAX, |most| most.get() as usize);
        for candidate in std::mem::take(&mut self.backlog.candidates) {
            let is_exempt = candidate.is_new || candidate.was_read || candidate.is_pinned;
            if room == Some(0) && !is_exempt {
                self.backlog.pass_over(&self.partition, &candidate);
            } else if self.backlog.candidates.len() >= most && !candidate.is_pinned {
                self.backlog.leave(&self.partition, candidate);
            } else {
                room = room.map(|room| room.saturating_sub(usize::from(!candidate.was_read)));
                self.backlog.candidates.push(candidate);
            }
        }
    }
}
