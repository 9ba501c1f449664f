//! One folder's objects, a page at a time.

use gluedrift_cloud::store::{Listing, Store};
use gluedrift_core::engines::athena::hidden_folder;
use gluedrift_core::error::Result;
use gluedrift_core::object::{Object, Uri};

use super::{after_all, is_read};

pub(crate) struct FolderPages {
    /// The next request. Its `start_after` is the last key that was passed.
    listing: Listing,
    pub is_done: bool,
}

impl FolderPages {
    pub(crate) fn after(folder: &Uri, key: &str) -> Self {
        Self {
            listing: Listing {
                start_after: key.into(),
                ..Listing::of(folder.clone())
            },
            is_done: false,
        }
    }

    pub(crate) fn reached(&self) -> &str {
        &self.listing.start_after
    }

    /// The objects that Athena reads on the next page. A hidden folder is jumped over.
    pub(crate) async fn next(&mut self, store: &Store) -> Result<Vec<Object>> {
        let mut page = store.list(&self.listing).await?;
        let root = self.listing.prefix.key.len();
        self.is_done = page.next.is_none();
        self.listing.token = page.next;
        if let Some(last) = page.objects.last() {
            self.listing.start_after.clone_from(&last.key);
            if let Some(length) = hidden_folder(&last.key[root..]) {
                (self.listing.start_after, self.listing.token) = (after_all(&last.key[..root + length]), None);
            }
        }
        page.objects.retain(|object| is_read(&object.key[root..], object));
        Ok(page.objects)
    }
}
