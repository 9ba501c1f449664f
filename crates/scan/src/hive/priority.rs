//! Chooses what to read where the money does not cover everything: wide before deep, and the backlog last. Pure.

use gluedrift_formats::Depth;
use itertools::Itertools;

/// One object that could be read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    /// Newer folders have lower numbers.
    pub folder: usize,
    /// Its place among the folder's new objects, or among its older ones. Newer ones come first.
    pub place: usize,
    pub is_new: bool,
    /// It is the one to read where only one of its folder can be.
    pub is_first: bool,
    /// It is read whatever the money, at least so deep.
    pub forced: Option<Depth>,
    /// The price of its head and tail. `None` if those have been read.
    pub sample: Option<f64>,
    pub whole: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Funds {
    pub usd: f64,
    /// The most of that which older objects may take.
    pub backlog: f64,
    /// What only the first object of a folder may take, since more folders are to come.
    pub kept: f64,
}

impl Offer {
    pub(super) fn price(&self, depth: Option<Depth>) -> f64 {
        match depth {
            None => 0.0,
            Some(Depth::Sample) => self.sample.unwrap_or(0.0),
            Some(Depth::Whole | Depth::Deep) => self.whole,
        }
    }

    /// A small object is cheaper whole, as that takes one request.
    fn cheapest(&self, at_least: Depth) -> Depth {
        if self.sample.is_some_and(|sample| sample >= self.whole) {
            Depth::Whole
        } else {
            at_least
        }
    }
}

struct Choice<'a> {
    offers: &'a [Offer],
    depths: Vec<Option<Depth>>,
    funds: Funds,
}

impl Choice<'_> {
    /// Returns whether the object is now read at least so deep.
    fn raise(&mut self, at: usize, at_least: Depth, is_forced: bool) -> bool {
        let offer = &self.offers[at];
        let depth = Some(offer.cheapest(at_least));
        if depth <= self.depths[at] || depth == Some(Depth::Sample) && offer.sample.is_none() {
            return true;
        }
        let extra = offer.price(depth) - offer.price(self.depths[at]);
        let Funds { usd, backlog, kept } = &mut self.funds;
        let free = *usd
            - if offer.is_first && at_least == Depth::Sample {
                0.0
            } else {
                *kept
            };
        // Sums of prices are not exact.
        let fits = is_forced || extra <= if offer.is_new { free } else { free.min(*backlog) } + 1e-13;
        if fits {
            *usd -= extra;
            *backlog -= if offer.is_new { 0.0 } else { extra };
            self.depths[at] = depth;
        }
        fits
    }

    /// Returns whether all of them fitted.
    fn raise_all(&mut self, places: impl Iterator<Item = usize>, at_least: Depth) -> bool {
        places.filter(|at| !self.raise(*at, at_least, false)).count() == 0
    }
}

/// How deep to read each offer, if at all.
pub(super) fn choose(offers: &[Offer], funds: Funds) -> Vec<Option<Depth>> {
    let mut choice = Choice {
        offers,
        depths: vec![None; offers.len()],
        funds,
    };
    for (at, offer) in offers.iter().enumerate() {
        if let Some(depth) = offer.forced {
            choice.raise(at, depth, true);
        }
    }
    let (mut new, mut old): (Vec<usize>, Vec<usize>) = (0..offers.len()).partition(|at| offers[*at].is_new);
    new.sort_by_key(|at| (!offers[*at].is_first, offers[*at].place, offers[*at].folder));
    old.sort_by_key(|at| (offers[*at].folder, offers[*at].place));
    if choice.raise_all(new.iter().copied(), Depth::Sample) {
        choice.raise_all(new.into_iter(), Depth::Whole);
        let unseen = old.iter().copied().filter(|at| offers[*at].is_first).collect_vec();
        choice.raise_all(unseen.into_iter(), Depth::Sample);
        for at in old {
            // One that is too large for the day still has its head read.
            let _ = choice.raise(at, Depth::Whole, false) || choice.raise(at, Depth::Sample, false);
        }
    }
    choice.depths
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two folders of two new objects, and one of two older ones. A head costs 1, and a whole object 10.
    fn chosen(usd: f64, backlog: f64) -> String {
        let offer = |at: usize| Offer {
            folder: at / 2,
            place: at % 2,
            is_new: at < 4,
            is_first: at.is_multiple_of(2),
            forced: None,
            sample: Some(1.0),
            whole: 10.0,
        };
        let letter = |depth| match depth {
            None => '-',
            Some(Depth::Sample) => 's',
            Some(_) => 'W',
        };
        choose(
            &(0..6).map(offer).collect_vec(),
            Funds {
                usd,
                backlog,
                kept: 0.0,
            },
        )
        .into_iter()
        .map(letter)
        .collect()
    }

    #[test]
    fn every_folder_comes_before_every_object_and_that_before_whole_ones() {
        assert_eq!(chosen(2.0, 2.0), "s-s---");
        assert_eq!(chosen(4.0, 4.0), "ssss--");
        assert_eq!(chosen(22.0, 22.0), "WsWs--");
        assert_eq!(chosen(40.0, 40.0), "WWWW--");
    }

    #[test]
    fn the_backlog_gets_only_its_part() {
        assert_eq!(chosen(100.0, 10.0), "WWWWW-");
        assert_eq!(chosen(100.0, 20.0), "WWWWWW");
    }
}
