//! Shares what is left of the allowance among the tables that want more. Pure.

use itertools::Itertools;

use super::Grant;

/// A pass is worth its listing if it may spend so many times that on reads, or all that the table wants.
const WORTH_A_PASS: f64 = 8.0;
/// Estimates are low where pages turn out to be needed.
const MARGIN: f64 = 1.05;

/// What a table could still spend, in dollars of the allowance.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    /// On listing what may have grown, and on the head and tail of each new object.
    pub wide: f64,
    /// On the rest of each new object.
    pub deep: f64,
    /// On listing quiet folders whose turn has come.
    pub turns: f64,
    pub backlog: f64,
    /// What it costs to look at the table again.
    pub overhead: f64,
}

impl Demand {
    pub fn is_met(&self) -> bool {
        self.wide + self.deep + self.turns + self.backlog == 0.0
    }
}

impl std::ops::AddAssign for Demand {
    fn add_assign(&mut self, other: Self) {
        self.wide += other.wide;
        self.deep += other.deep;
        self.turns += other.turns;
        self.backlog += other.backlog;
        self.overhead += other.overhead;
    }
}

/// Gives each the same, or what it wants if that is less.
fn evenly(mut usd: f64, wants: Vec<(usize, f64)>) -> impl Iterator<Item = (usize, f64)> {
    let count = wants.len();
    let smallest_first = wants.into_iter().sorted_by(|a, b| a.1.total_cmp(&b.1));
    smallest_first.enumerate().map(move |(served, (at, want))| {
        let share = want.min(usd / (count - served) as f64);
        usd -= share;
        (at, share)
    })
}

pub(super) fn share_out(demands: &[Demand], mut usd: f64, backlog: f64, turn: u64) -> Vec<Option<Grant>> {
    let mut grants = vec![None::<Grant>; demands.len()];
    let tiers: [fn(&Demand) -> f64; 4] = [|own| own.wide, |own| own.deep, |own| own.turns, |own| own.backlog];
    let first = turn as usize % demands.len().max(1);
    for (tier, want_of) in tiers.into_iter().enumerate() {
        let (is_turns, is_backlog) = (tier == 2, tier == 3);
        let most = if is_backlog { backlog } else { f64::INFINITY };
        let mut wants = Vec::new();
        let mut promised = 0.0;
        for at in (first..demands.len())
            .chain(0..first)
            .filter(|at| want_of(&demands[*at]) > 0.0)
        {
            let want = want_of(&demands[at]) * MARGIN;
            let overhead = if grants[at].is_some() {
                0.0
            } else {
                demands[at].overhead
            };
            let least = want.min(demands[at].overhead * WORTH_A_PASS);
            let room = (usd - overhead).min(most);
            if promised + least <= room || wants.is_empty() && room > 0.0 {
                promised += least;
                usd -= overhead;
                grants[at].get_or_insert(Grant {
                    usd: overhead,
                    is_later: true,
                    ..Grant::default()
                });
                wants.push((at, want));
            }
        }
        for (at, share) in evenly(usd.min(most), wants) {
            let grant = grants[at].as_mut().expect("admitted above");
            grant.usd += share;
            grant.turns += if is_turns { share } else { 0.0 };
            grant.backlog += if is_backlog { share } else { 0.0 };
            usd -= share;
        }
    }
    grants
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dollars(demands: &[Demand], usd: f64, backlog: f64, turn: u64) -> Vec<u32> {
        let grants = share_out(demands, usd, backlog, turn);
        grants
            .iter()
            .map(|grant| grant.map_or(0, |own| own.usd.round() as u32))
            .collect()
    }

    #[test]
    fn wide_comes_before_deep_and_the_backlog_last() {
        let none = Demand::default();
        let demands = [
            Demand { backlog: 900.0, ..none },
            Demand { deep: 100.0, ..none },
            Demand { wide: 100.0, ..none },
        ];
        assert_eq!(dollars(&demands, 60.0, 60.0, 0), [0, 0, 60]);
        assert_eq!(dollars(&demands, 150.0, 150.0, 0), [0, 45, 105]);
        assert_eq!(dollars(&demands, 1000.0, 250.0, 0), [250, 105, 105]);
    }

    #[test]
    fn a_little_goes_to_a_few_tables_in_turn() {
        let demands = [Demand {
            backlog: 900.0,
            overhead: 1.0,
            ..Demand::default()
        }; 4];
        assert_eq!(dollars(&demands, 100.0, 20.0, 0), [11, 11, 0, 0]);
        assert_eq!(dollars(&demands, 100.0, 20.0, 3), [11, 0, 0, 11]);
    }
}
