//! How old something must be before it is listed less often, or remembered in less detail.

use gluedrift_core::table::Partition;

pub(crate) const DAY: i64 = 86_400;
/// A folder with no new object for this long is listed only in its turn.
pub(crate) const QUIET_AFTER: i64 = 3 * DAY;
/// The days from one turn to the next.
const TURN_DAYS: i64 = 7;
/// An older object in a class that charges for retrieval is read only on request.
pub(crate) const COLD_AFTER: i64 = 30 * DAY;
/// The newest partitions are read whatever the quota, and listed on every run.
pub(crate) const ALWAYS_READ: usize = 3;

/// An unpartitioned table gets the sample of several partitions.
pub(crate) fn weight(partition: &Partition) -> usize {
    if partition.values.is_empty() { 4 } else { 1 }
}

/// Whether a folder or a table that last changed at this time may wait for its turn.
pub(crate) fn has_gone_quiet(changed: i64, now: i64) -> bool {
    changed < now - QUIET_AFTER
}

/// Whether a turn has come since a listing, however many runs lay between. It comes within a week, and on the same
/// day for all that share a phase. Different phases spread the cost over the week.
pub(crate) fn is_due(listed: i64, now: i64, phase: u64) -> bool {
    let week = |at: i64| (at / DAY + (phase % TURN_DAYS as u64) as i64) / TURN_DAYS;
    week(now) != week(listed) || is_overdue(listed, now)
}

pub(crate) fn is_overdue(listed: i64, now: i64) -> bool {
    now / DAY >= listed / DAY + TURN_DAYS
}
