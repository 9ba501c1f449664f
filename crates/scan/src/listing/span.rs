//! Lists one range of keys. Small folders come many to a page; a large one is left after its cap.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use gluedrift_cloud::service::Request;
use gluedrift_cloud::store::Listing;
use gluedrift_core::engines::athena::hidden_folder;
use gluedrift_core::error::{Error, Result};
use gluedrift_core::extent::Extent;
use gluedrift_core::object::Object;
use gluedrift_core::table::TableFormat;
use itertools::Itertools;

use super::walk::{KeyRange, Walk};
use super::{Area, Folder, Mark, after_all, is_hidden_data, is_read};

/// The pages that a span is meant to take. Its last one is partly wasted, so more is cheaper but slower.
const PAGES: usize = 4;
/// A span goes on for no more pages than this once the table's quota is spent.
const MAX_UNFUNDED_PAGES: usize = 8 * PAGES;
/// Enough objects of a folder that is no partition, even under `--full`.
const STRAY_CAP: usize = 1000;

pub(crate) struct Span<'a> {
    pub keys: KeyRange,
    pub marks: VecDeque<Mark<'a>>,
}

/// What one span gave.
#[derive(Default)]
pub(crate) struct SpanProgress<'a> {
    pub folders: Vec<Folder>,
    /// What is left of it, cut to size.
    pub rest: Vec<Span<'a>>,
}

impl<'a> Span<'a> {
    /// All that lies under `root` and outside the resting ranges.
    pub(crate) fn between(marks: Vec<Mark<'a>>, resting: &[KeyRange], root: &str) -> Vec<Self> {
        let mut marks = marks.into_iter().peekable();
        let mut spans = Vec::new();
        let mut after = String::new();
        for range in resting {
            let own = marks.peeking_take_while(|mark| *mark.prefix < *range.after).collect();
            if *range.after > *root {
                spans.push(Self {
                    keys: KeyRange {
                        after,
                        end: Some(range.after.clone()),
                    },
                    marks: own,
                });
            }
            while marks.next_if(|mark| range.contains(&mark.prefix)).is_some() {}
            after = range.end.clone().unwrap_or_else(|| after_all(root));
        }
        spans.push(Self {
            keys: KeyRange { after, end: None },
            marks: marks.collect(),
        });
        spans
    }

    /// The end of the listing is where new data usually lands.
    pub(crate) fn urgency(&self) -> u64 {
        self.newest().filter(|_| self.keys.end.is_some()).unwrap_or(u64::MAX)
    }

    /// The urgency of its newest mark.
    pub(crate) fn newest(&self) -> Option<u64> {
        self.marks.iter().map(|mark| mark.urgency).max()
    }

    /// Gives away all but the first `keep` marks, `least` to each of the last spans. The spans before those
    /// double in size, since their folders may be far smaller than the ones seen so far.
    fn split(&mut self, keep: usize, least: usize) -> Vec<Span<'a>> {
        let mut rest = Vec::new();
        let total = self.marks.len();
        while self.marks.len() > keep {
            let count = least.max(total - self.marks.len());
            let marks = self.marks.split_off(self.marks.len().saturating_sub(count).max(keep));
            let after = marks[0].prefix.to_string();
            rest.push(Span {
                keys: KeyRange {
                    end: self.keys.end.replace(after.clone()),
                    after,
                },
                marks,
            });
        }
        rest
    }

    /// On an error, gives the keys that it did not get to.
    pub(crate) async fn list(self, walk: &Walk<'_>, area: &Area<'a>) -> (SpanProgress<'a>, Option<(Error, KeyRange)>) {
        let listing = Listing {
            start_after: self.keys.after.clone(),
            ..Listing::of(area.root.clone())
        };
        let mut scan = Scan {
            span: self,
            walk,
            area,
            listing,
            open: None,
            expanded: None,
            done: SpanProgress::default(),
        };
        let error = scan.run().await.err();
        let failure = error.map(|error| (error, scan.rest()));
        (scan.done, failure)
    }
}

/// A span while it is being listed.
struct Scan<'s, 'a> {
    /// Its marks are dropped as the listing passes them.
    span: Span<'a>,
    walk: &'s Walk<'s>,
    area: &'s Area<'a>,
    /// The next request.
    listing: Listing,
    /// The folder of the last key.
    open: Option<Folder>,
    /// The last folder whose subfolders were looked up.
    expanded: Option<String>,
    done: SpanProgress<'a>,
}

impl Scan<'_, '_> {
    fn cursor(&self) -> &str {
        &self.listing.start_after
    }

    fn jump(&mut self, after: String) {
        self.listing.start_after = after;
        self.listing.token = None;
    }

    async fn run(&mut self) -> Result<()> {
        for pages in 1.. {
            let marks_before = self.span.marks.len();
            if !self.aim() || !self.take_page().await? || !self.skip_ahead() {
                break;
            }
            let per_page = marks_before - self.span.marks.len();
            // How many new marks fit on a page is not known until the next one.
            if pages < 2 || !self.expand().await? {
                self.share_out(per_page, pages);
            }
            // The gap up to the next span is left to that span, which saves a page.
            let only_gap_left = self.span.marks.is_empty() && self.open.is_none();
            if let Some(next) = self.done.rest.last_mut()
                && only_gap_left
            {
                next.keys.after.clone_from(&self.listing.start_after);
                return Ok(());
            }
            if pages >= MAX_UNFUNDED_PAGES && !self.walk.quota.may_list() {
                self.give_up();
                return Ok(());
            }
        }
        while let Some(mark) = self.span.marks.pop_front() {
            self.pass(&mark);
        }
        self.done.folders.extend(self.open.take());
        Ok(())
    }

    /// Where only marked folders are wanted, moves up to the next. Returns whether anything is left to list.
    fn aim(&mut self) -> bool {
        match self.span.marks.front() {
            _ if self.area.unmarked.is_some() => {}
            None => return false,
            Some(next) if *next.prefix > *self.cursor() => self.jump(next.prefix.to_string()),
            Some(_) => {}
        }
        true
    }

    /// Returns whether the span goes on after this page.
    async fn take_page(&mut self) -> Result<bool> {
        self.walk.quota.charge_listing(Request::S3List);
        let page = self.walk.store.list(&self.listing).await?;
        if let Some(last) = page.objects.last() {
            self.listing.start_after.clone_from(&last.key);
        }
        self.listing.token = page.next;
        for object in page.objects {
            if self.span.keys.end.as_ref().is_some_and(|end| object.key >= *end) {
                return Ok(false);
            }
            self.file(object);
        }
        Ok(self.listing.token.is_some())
    }

    fn folder(&self, mark: &Mark) -> Folder {
        let Mark {
            registered, urgency, ..
        } = *mark;
        let at = self.area.root.with_key(&*mark.prefix);
        Folder {
            at,
            registered,
            urgency,
            objects: Vec::new(),
            hidden: None,
            extent: Extent::Whole,
        }
    }

    /// Closes the open folder. A partition that no key was in is reported as empty.
    fn pass(&mut self, mark: &Mark) {
        let was_open = self.open.as_ref().is_some_and(|folder| folder.at.key == mark.prefix);
        self.done.folders.extend(self.open.take());
        if mark.registered && !was_open {
            self.done.folders.push(self.folder(mark));
        }
    }

    /// Puts an object into its folder.
    fn file(&mut self, object: Object) {
        let key = object.key.as_str();
        if key
            .get(self.area.root.key.len()..)
            .is_some_and(TableFormat::is_metadata)
        {
            self.walk.saw_metadata.store(true, Relaxed);
        }
        let is_passed = |mark: &mut Mark| *mark.prefix < *key && !key.starts_with(&*mark.prefix);
        while let Some(mark) = self.span.marks.pop_front_if(is_passed) {
            self.pass(&mark);
        }
        let mark = self
            .span
            .marks
            .front()
            .filter(|mark| mark.registered && key.starts_with(&*mark.prefix));
        let Some(length) = mark
            .map(|mark| mark.prefix.len())
            .or_else(|| Some(self.area.unmarked?(key)))
        else {
            return;
        };
        if self.open.as_ref().is_none_or(|folder| folder.at.key != key[..length]) {
            let folder = self.folder(mark.unwrap_or(&Mark::found(&self.area.root, key[..length].into())));
            self.done.folders.extend(self.open.replace(folder));
        }
        match self.open.as_mut() {
            Some(folder) if is_read(&key[length..], &object) => folder.objects.push(object),
            Some(folder) if self.walk.keeps_logs && TableFormat::is_hudi_log(&key[length..]) => {
                folder.objects.push(object)
            }
            Some(folder) if is_hidden_data(&key[length..], &object) => folder.hidden = Some(object.into()),
            _ => {}
        }
    }

    /// Jumps over the hidden or overlong folder that the page ended in. Returns whether anything is left to list.
    fn skip_ahead(&mut self) -> bool {
        let Some(folder) = self
            .open
            .as_ref()
            .filter(|folder| self.cursor().starts_with(&folder.at.key))
        else {
            return true;
        };
        let prefix = &folder.at.key;
        let &Walk {
            folder_cap,
            reads_unmarked,
            ..
        } = self.walk;
        let cap = if folder.registered || reads_unmarked {
            folder_cap
        } else {
            folder_cap.min(STRAY_CAP)
        };
        if let Some(length) = hidden_folder(&self.cursor()[prefix.len()..]) {
            self.jump_past(after_all(&self.cursor()[..prefix.len() + length]));
        } else if folder.objects.len() >= cap {
            let is_whole_area = folder.registered && *prefix == self.area.root.key;
            if reads_unmarked && self.area.has_folders_within(prefix) {
                // Nothing marks the partitions inside it, so only its own objects are let go.
                for folder in self.open.iter_mut() {
                    folder.objects.truncate(cap);
                }
            } else {
                self.leave_open_folder();
            }
            return !is_whole_area;
        }
        true
    }

    /// Never past a mark.
    fn jump_past(&mut self, key: String) {
        let next = self
            .span
            .marks
            .iter()
            .map(|mark| &*mark.prefix)
            .find(|prefix| *prefix > self.cursor());
        self.jump(next.filter(|next| **next < *key).map_or(key, Into::into));
    }

    fn leave_open_folder(&mut self) {
        let Some(folder) = self.open.take() else { return };
        self.jump_past(after_all(&folder.at.key));
        self.span.marks.pop_front_if(|mark| mark.prefix == folder.at.key);
        self.done.folders.push(Folder {
            extent: Extent::Sampled,
            ..folder
        });
    }

    /// Gives marks away to other spans, if there are too many for this one.
    fn share_out(&mut self, per_page: usize, pages: usize) {
        let keep = usize::from(
            self.span
                .marks
                .front()
                .is_some_and(|mark| *mark.prefix <= *self.cursor()),
        );
        let ahead = self.span.marks.len() - keep;
        if ahead > per_page.max(1) * PAGES || pages >= PAGES {
            self.done
                .rest
                .extend(self.span.split(keep, if per_page <= 1 { 1 } else { per_page * PAGES }));
        }
    }

    /// Gives up the open folder, and returns the keys that lie beyond it.
    fn rest(&mut self) -> KeyRange {
        self.leave_open_folder();
        KeyRange {
            after: self.cursor().into(),
            end: self.span.keys.end.clone(),
        }
    }

    /// Puts what is left back into the queue.
    fn give_up(&mut self) {
        let keys = self.rest();
        self.done.rest.push(Span {
            keys,
            marks: std::mem::take(&mut self.span.marks),
        });
    }

    /// Where no partitions are registered, the subfolders one level down serve as marks. Returns whether
    /// there are new ones.
    async fn expand(&mut self) -> Result<bool> {
        let is_first = self.span.keys.after.is_empty() && self.expanded.is_none();
        let parent = match self.span.marks.front() {
            _ if !self.walk.reads_unmarked || self.span.marks.len() > 1 => return Ok(false),
            Some(only) => only.prefix.to_string(),
            None if is_first => self.area.root.key.clone(),
            None => return Ok(false),
        };
        let is_new = self.cursor().starts_with(&parent) && self.expanded.as_ref() != Some(&parent);
        if !is_new || !self.area.has_folders_within(&parent) {
            return Ok(false);
        }
        self.walk.quota.charge_listing(Request::S3List);
        let listing = Listing {
            by_folder: true,
            ..Listing::of(self.area.root.with_key(&parent))
        };
        let children = self.walk.store.list_all(listing).await?.folders;
        self.expanded = Some(parent);
        let is_ahead = |child: &String| {
            let is_passed = **child < *self.cursor() && !self.cursor().starts_with(child);
            !is_passed && self.span.keys.end.as_ref().is_none_or(|end| child < end)
        };
        let marks: VecDeque<Mark> = children
            .into_iter()
            .filter(is_ahead)
            .map(|child| Mark::found(&self.area.root, child.into()))
            .collect();
        let any = !marks.is_empty();
        if any {
            self.span.marks = marks;
        }
        Ok(any)
    }
}
