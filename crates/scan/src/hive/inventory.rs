//! Holds a folder's listing against what is remembered of it, a page at a time, so that it may be of any length.

use std::sync::Arc;

use foldhash::HashMap;
use gluedrift_core::object::{Object, Tier, Uri};
use gluedrift_core::verdict::ReadMode;

use super::backlog::Backlog;
use super::digests::DigestIndex;
use super::groups::{self, Group, Inspector};
use super::shared::{Recall, SharedScan};
use crate::cache::{Digest, FolderCache, Member, SavedArchived, SavedGroup, Sum, Totals};
use crate::turns::DAY;

/// An archived object is among live ones if one of those is no newer than this after it.
const SAME_BATCH: i64 = DAY / 24;

/// An object that is remembered by its name.
struct Named {
    version: u64,
    /// Whether the listing shows it unchanged, if it has shown it.
    is_intact: Option<bool>,
    is_candidate: bool,
    /// Its group turned out to need a new read. With whether that group still stands.
    is_lost: Option<bool>,
}

pub(super) struct Inventory<'a> {
    shared: &'a SharedScan,
    folder: &'a Uri,
    known: &'a FolderCache,
    named: HashMap<&'a str, Named>,
    index: DigestIndex<'a>,
    /// By digest: what the listing has shown of it, and those objects where their names are wanted.
    found: Vec<(Sum, Vec<Member>)>,
    /// By digest.
    is_dropped: Vec<bool>,
    pub totals: Totals,
    archived: Option<SavedArchived>,
    oldest: i64,
}

/// The names that a listing has passed in this run: after the one, and up to the other.
pub(super) struct Passed<'a> {
    pub after: &'a str,
    /// `None` at the folder's end.
    pub until: Option<&'a str>,
}

/// What stands of that which was remembered.
#[derive(Default)]
pub(super) struct Recalled {
    pub groups: Vec<Group>,
    pub digests: Vec<Digest>,
    /// How many objects must be read again that did not have to be before.
    pub lost: u64,
    /// The first and last of their names, where that is known.
    pub lost_names: Option<Option<(Box<str>, Box<str>)>>,
    /// A digest of several days has lost objects.
    pub expires: bool,
}

impl Recalled {
    fn lose(&mut self, objects: u64, names: Option<(&str, &str)>) {
        self.lost += objects;
        let names = names.map(|(first, last)| (Box::from(first), Box::from(last)));
        self.lost_names = Some(match self.lost_names.take() {
            None => names,
            Some(held) => held.zip(names).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
        });
    }
}

impl<'a> Inventory<'a> {
    /// `resumes` a listing that an earlier pass stopped.
    pub(super) fn new(shared: &'a SharedScan, folder: &'a Uri, known: &'a Arc<FolderCache>, resumes: bool) -> Self {
        let named = known.groups.iter().flat_map(|group| {
            let is_candidate = wants_read(shared, group);
            let named = move |member: &Member| Named {
                version: member.version,
                is_intact: None,
                is_candidate,
                is_lost: None,
            };
            group.members.iter().map(move |member| (&*member.name, named(member)))
        });
        let stopped = known.stopped.as_ref().filter(|_| resumes);
        let found = |digest: &Digest| (if resumes { digest.found } else { Sum::default() }, Vec::new());
        Self {
            shared,
            folder,
            known,
            named: named.collect(),
            index: DigestIndex::new(&known.digests),
            found: known.digests.iter().map(found).collect(),
            is_dropped: vec![false; known.digests.len()],
            totals: stopped.map(|own| own.totals).unwrap_or_default(),
            archived: stopped.and(known.archived.as_deref().cloned()),
            oldest: i64::MAX,
        }
    }

    fn is_archived(&self, object: &Object) -> bool {
        object.tier == Tier::Archived || object.tier == Tier::Restored && !self.shared.reads_restored
    }

    pub(super) fn take(&mut self, object: &Object, backlog: &mut Backlog) {
        let member = Member::of(object, self.folder);
        if self.is_archived(object) {
            if let Some(named) = self.named.get_mut(&*member.name) {
                named.is_intact = Some(false);
            }
            let archived = self.archived.get_or_insert_with(|| SavedArchived {
                newest: member.clone(),
                objects: 0,
                among_live: false,
            });
            archived.objects += 1;
            if member.modified >= archived.newest.modified {
                archived.newest = member;
            }
            return;
        }
        self.totals.objects += 1;
        self.totals.bytes += object.size;
        self.totals.newest = self.totals.newest.max(object.modified);
        self.oldest = self.oldest.min(object.modified);
        if let Some(named) = self.named.get_mut(&*member.name) {
            let is_intact = named.version == member.version;
            named.is_intact = Some(is_intact);
            if !is_intact || named.is_candidate {
                self.offer(object, is_intact, backlog);
            }
        } else if let Some(at) = self.index.find(&member) {
            let (sum, members) = &mut self.found[at];
            *sum = sum.and(Sum::of(&member));
            members.extend((self.shared.recall == Recall::Names).then_some(member));
        } else {
            self.offer(object, false, backlog);
        }
    }

    /// Takes an object a second time, once `recall` has shown what was lost.
    pub(super) fn take_if_lost(&mut self, object: &Object, backlog: &mut Backlog) {
        let member = Member::of(object, self.folder);
        let was_read = match self.named.get(&*member.name) {
            Some(named) => named
                .is_lost
                .filter(|_| !named.is_candidate && named.is_intact != Some(false)),
            None => self
                .index
                .find(&member)
                .filter(|at| self.is_dropped[*at])
                .map(|_| false),
        };
        if let Some(was_read) = was_read.filter(|_| !self.is_archived(object)) {
            self.offer(object, was_read, backlog);
        }
    }

    fn offer(&mut self, object: &Object, was_read: bool, backlog: &mut Backlog) {
        if !self.shared.is_cold(object) {
            backlog.add(self.shared, object.clone(), was_read);
        } else if !was_read {
            self.totals.cold += 1;
            backlog.gaps.add(Member::of(object, self.folder));
        }
    }

    /// For an object that a capped listing does not show, and that was asked for in vain.
    pub(super) fn note_gone(&mut self, name: &str) {
        if let Some(named) = self.named.get_mut(name) {
            named.is_intact = Some(false);
        }
    }

    pub(super) fn archived(&mut self) -> Option<Box<SavedArchived>> {
        let mut archived = self.archived.take()?;
        archived.among_live |= self.oldest < archived.newest.modified + SAME_BATCH;
        Some(archived.into())
    }

    /// Without `passed`, nothing is taken for gone that was not seen to be.
    pub(super) fn recall(&mut self, inspector: Inspector, passed: Option<Passed>) -> Recalled {
        let mut recalled = Recalled::default();
        let is_passed = |name: &str| {
            passed
                .as_ref()
                .is_some_and(|own| name > own.after && own.until.is_none_or(|until| name <= until))
        };
        for saved in &self.known.groups {
            let named = &self.named;
            let keep = |member: &Member| named[&*member.name].is_intact.unwrap_or(!is_passed(&member.name));
            let group = Group::recall(saved, self.shared, inspector, keep);
            if group.as_ref().is_none_or(|group| group.is_stale && !saved.is_stale) {
                for member in saved.members.iter().filter(|member| keep(member)).collect::<Vec<_>>() {
                    let named = self.named.get_mut(&*member.name).expect("added at the start");
                    named.is_lost = Some(group.is_some());
                    recalled.lose(u64::from(!named.is_candidate), Some((&member.name, &member.name)));
                }
            }
            recalled.groups.extend(group);
        }
        for at in 0..self.known.digests.len() {
            self.recall_digest(at, inspector, passed.as_ref(), &mut recalled);
        }
        recalled
    }

    fn recall_digest(&mut self, at: usize, inspector: Inspector, passed: Option<&Passed>, recalled: &mut Recalled) {
        let (shared, digest) = (self.shared, &self.known.digests[at]);
        let (found, members) = std::mem::take(&mut self.found[at]);
        let is_verified = passed.is_some_and(|own| own.until.is_none());
        let has_changed = is_verified && found != digest.sum;
        // Which of several groups an object is in cannot be told without a read.
        let needs_names = is_verified && shared.recall == Recall::Names && shared.mode != ReadMode::Sample;
        let needs_read = is_verified && digest.groups.iter().any(|group| wants_read(shared, group))
            || needs_names && (digest.groups.len() > 1 || members.len() as u64 != found.objects);
        let groups = digest
            .groups
            .iter()
            .map(|saved| Group::recall(saved, shared, inspector, |_| true));
        let Some(mut groups) = groups
            .collect::<Option<Vec<_>>>()
            .filter(|_| !has_changed && !needs_read)
        else {
            self.is_dropped[at] = true;
            let objects = if is_verified { found } else { digest.sum }.objects;
            recalled.expires |= objects < digest.sum.objects && digest.written.0 / DAY < digest.written.1 / DAY;
            if objects > 0 {
                recalled.lose(objects, digest.names.as_ref().map(|(first, last)| (&**first, &**last)));
            }
            return;
        };
        if is_verified && groups.len() == 1 && members.len() as u64 == found.objects {
            groups[0].name(members);
            return recalled.groups.append(&mut groups);
        }
        for mut group in groups {
            group.seal();
            groups::join(&mut recalled.groups, group);
        }
        let found = match passed {
            None => digest.found,
            Some(_) if is_verified => Sum::default(),
            Some(_) => found,
        };
        recalled.digests.push(Digest {
            found,
            ..digest.clone()
        });
    }
}

/// Whether this run would read a group's objects again, money allowing.
fn wants_read(shared: &SharedScan, group: &SavedGroup) -> bool {
    group.is_stale && shared.mode != ReadMode::Sample || group.depth < shared.depth()
}
