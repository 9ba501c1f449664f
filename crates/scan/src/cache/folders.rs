//! What is remembered of a table's folders, in order of address.
//!
//! A table may have a million of them, and a run works on a few neighbourhoods at a time. So they are kept in
//! pages, and all but the last pages to be opened are compressed.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, Mutex};

use gluedrift_core::table::Partition;
use serde::ser::{Serialize, SerializeSeq, Serializer};

use super::FolderCache;

const MAX_PAGE: usize = 64;
const MAX_OPEN_PAGES: usize = 256;

/// A folder's address, and the fingerprint of the way it was read.
pub type FolderKey = (Box<str>, u64);
pub(crate) type FolderEntry = (FolderKey, Arc<FolderCache>);

pub(crate) fn key_of(partition: &Partition) -> Option<FolderKey> {
    Some((
        partition.folder.as_ref()?.address().into(),
        partition.storage.fingerprint,
    ))
}

#[derive(Default)]
pub struct Folders {
    pages: Mutex<Pages>,
    len: usize,
}

#[derive(Clone, Default)]
struct Pages {
    /// By the least key that each may hold.
    all: BTreeMap<FolderKey, FolderPage>,
    /// Oldest first.
    open: VecDeque<FolderKey>,
}

/// An open page has its entries. It keeps its compressed form too, until they change.
#[derive(Clone, Default)]
struct FolderPage {
    entries: Option<Arc<Vec<FolderEntry>>>,
    compressed: Option<Arc<[u8]>>,
}

impl FolderPage {
    fn entries(&mut self) -> &mut Arc<Vec<FolderEntry>> {
        self.entries.get_or_insert_with(|| {
            let plain = self
                .compressed
                .as_deref()
                .map(|bytes| zstd::decode_all(bytes).expect("compressed here"));
            plain
                .map(|plain| postcard::from_bytes(&plain).expect("encoded here"))
                .unwrap_or_default()
        })
    }

    fn close(&mut self) {
        if let Some(entries) = self.entries.take()
            && self.compressed.is_none()
        {
            let plain = postcard::to_stdvec(&entries).expect("plain data");
            self.compressed = Some(zstd::bulk::compress(&plain, 1).expect("into memory").into());
        }
    }
}

impl Pages {
    /// The page where a key belongs, which then counts as open.
    fn open(&mut self, key: &FolderKey) -> &mut FolderPage {
        if self.all.is_empty() {
            self.all.insert(FolderKey::default(), FolderPage::default());
        }
        while self.open.len() > MAX_OPEN_PAGES {
            let oldest = self.open.pop_front().and_then(|least| self.all.get_mut(&least));
            oldest.into_iter().for_each(FolderPage::close);
        }
        let (least, page) = self
            .all
            .range_mut(..=key)
            .next_back()
            .expect("the first page has the least key");
        if page.entries.is_none() {
            self.open.push_back(least.clone());
        }
        page
    }
}

fn place(entries: &[FolderEntry], key: &FolderKey) -> Result<usize, usize> {
    entries.binary_search_by(|(held, _)| held.cmp(key))
}

impl Folders {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get(&self, key: &FolderKey) -> Option<Arc<FolderCache>> {
        let mut pages = self.pages.lock().unwrap();
        let entries = pages.open(key).entries();
        place(entries, key).ok().map(|at| entries[at].1.clone())
    }

    pub fn contains_key(&self, key: &FolderKey) -> bool {
        self.get(key).is_some()
    }

    pub fn insert(&mut self, key: FolderKey, folder: Arc<FolderCache>) {
        let pages = self.pages.get_mut().unwrap();
        let page = pages.open(&key);
        let entries = Arc::make_mut(page.entries());
        match place(entries, &key) {
            Ok(at) => entries[at].1 = folder,
            Err(at) => {
                entries.insert(at, (key, folder));
                self.len += 1;
            }
        }
        let upper = (entries.len() > MAX_PAGE).then(|| entries.split_off(MAX_PAGE / 2));
        page.compressed = None;
        if let Some(upper) = upper {
            pages.open.push_back(upper[0].0.clone());
            pages.all.insert(
                upper[0].0.clone(),
                FolderPage {
                    entries: Some(upper.into()),
                    compressed: None,
                },
            );
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = FolderEntry> {
        self.starting_at("")
    }

    /// The folders from this address on.
    pub(crate) fn starting_at(&self, address: &str) -> impl Iterator<Item = FolderEntry> + use<'_> {
        let mut next = Some((address.into(), 0));
        let rest_of_page = move || {
            let (key, mut pages): (FolderKey, _) = (next.take()?, self.pages.lock().unwrap());
            let entries = pages.open(&key).entries().clone();
            next = pages
                .all
                .range((Excluded(&key), Unbounded))
                .next()
                .map(|(least, _)| least.clone());
            let (Ok(first) | Err(first)) = place(&entries, &key);
            Some((first..entries.len()).map(move |at| entries[at].clone()))
        };
        std::iter::from_fn(rest_of_page).flatten()
    }
}

impl Clone for Folders {
    fn clone(&self) -> Self {
        Self {
            pages: Mutex::new(self.pages.lock().unwrap().clone()),
            len: self.len,
        }
    }
}

impl PartialEq for Folders {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.iter().eq(other.iter())
    }
}

impl Serialize for Folders {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = serializer.serialize_seq(Some(self.len))?;
        for entry in self.iter() {
            entries.serialize_element(&entry)?;
        }
        entries.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acts_as_a_sorted_map_while_most_pages_are_closed() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut folders = Folders::default();
        let mut model = BTreeMap::new();
        let key = |number: usize| (format!("s3://lake/t/{number:06}/").into(), number as u64 % 2);
        let count = 2 * MAX_PAGE * MAX_OPEN_PAGES;
        let revisited: Vec<usize> = (0..500).map(|_| random.usize(..2 * count)).collect();
        for number in (0..count).rev().map(|number| 2 * number).chain(revisited) {
            let folder = Arc::new(FolderCache {
                backlog: random.u64(..),
                ..FolderCache::default()
            });
            folders.insert(key(number), folder.clone());
            model.insert(key(number), folder);
        }
        for key in (0..500).map(|_| key(random.usize(..2 * count + 9))) {
            assert_eq!(folders.get(&key), model.get(&key).cloned());
            let expected = model
                .range((key.0.clone(), 0)..)
                .map(|(key, _)| key.clone())
                .take(MAX_PAGE + 1);
            assert!(
                folders
                    .starting_at(&key.0)
                    .map(|(key, _)| key)
                    .take(MAX_PAGE + 1)
                    .eq(expected)
            );
        }
        assert_eq!(folders.len(), model.len());
        assert!(folders.iter().eq(model));
        let open = folders
            .pages
            .lock()
            .unwrap()
            .all
            .values()
            .filter(|page| page.entries.is_some())
            .count();
        assert!(open <= MAX_OPEN_PAGES + 1, "{open} pages are open");
    }
}
