//! Files on disk, for `--catalog`, `demo` and a state folder.

use std::fs::{self, File, Metadata};
use std::io::{self, SeekFrom, Write};
use std::path::Path;
use std::time::UNIX_EPOCH;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, stream};
use gluedrift_core::error::{Failure, Result, optional};
use gluedrift_core::object::{Object, Uri};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64;

use super::{Body, Get, Listing, ObjectStore, Page, Precondition};

const CHUNK: usize = 1 << 20;

pub struct LocalStore;

fn describe(key: String, metadata: &Metadata) -> Object {
    let modified = metadata
        .modified()
        .ok()
        .and_then(|at| at.duration_since(UNIX_EPOCH).ok())
        .unwrap_or_default();
    #[cfg(unix)]
    let identity = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let identity = 0;
    let etag = format!(
        "{:016x}",
        xxh3_64(format!("{modified:?} {} {identity}", metadata.len()).as_bytes())
    );
    Object {
        key,
        size: metadata.len(),
        etag,
        modified: modified.as_secs() as i64,
        ..Object::default()
    }
}

fn list(listing: &Listing) -> Result<Page> {
    let prefix = &listing.prefix.key;
    let folder = &prefix[..prefix.rfind('/').map_or(0, |at| at + 1)];
    let mut page = Page::default();
    if !optional(fs::metadata(folder).map_err(Into::into))?.is_some_and(|found| found.is_dir()) {
        return Ok(page);
    }
    let depth = if listing.by_folder { 1 } else { usize::MAX };
    let entries = WalkDir::new(folder)
        .min_depth(1)
        .max_depth(depth)
        .follow_links(true)
        .into_iter();
    for entry in entries.filter_entry(|entry| entry.path().to_string_lossy().starts_with(prefix.as_str())) {
        let entry = entry.map_err(io::Error::from)?;
        let key = entry.path().to_string_lossy().into_owned();
        if entry.file_type().is_file() && key > listing.start_after {
            page.objects
                .push(describe(key, &entry.metadata().map_err(io::Error::from)?));
        } else if entry.file_type().is_dir() && listing.by_folder {
            page.folders.push(key + "/");
        }
    }
    page.objects.sort_by(|a, b| a.key.cmp(&b.key));
    page.folders.sort();
    Ok(page)
}

fn put(path: &Path, body: &[u8], precondition: &Precondition) -> Result<String> {
    let folder = path
        .parent()
        .ok_or_else(|| Failure::Invalid.because("not a file's path"))?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(body)?;
    draft.as_file().sync_data()?;
    // The lock makes the comparison and the rename one step for other processes.
    let lock = File::open(folder)?;
    lock.lock()?;
    let current = optional(fs::metadata(path).map_err(Into::into))?.map(|found| describe(String::new(), &found).etag);
    let holds = match precondition {
        Precondition::None => true,
        Precondition::Absent => current.is_none(),
        Precondition::Matches(etag) => current.as_ref() == Some(etag),
    };
    if !holds {
        return Err(Failure::Changed.because(format!("{} was changed by someone else", path.display())));
    }
    let file = draft.persist(path).map_err(|failed| failed.error)?;
    Ok(describe(String::new(), &file.metadata()?).etag)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Failure::Invalid.because(error.to_string()))?
}

#[async_trait]
impl ObjectStore for LocalStore {
    fn page_size(&self) -> usize {
        u32::MAX as usize
    }

    async fn list(&self, listing: &Listing) -> Result<Page> {
        let listing = listing.clone();
        blocking(move || list(&listing)).await
    }

    async fn head(&self, at: &Uri) -> Result<Object> {
        let metadata = tokio::fs::metadata(&at.key).await?;
        let file = metadata.is_file().then(|| describe(at.key.clone(), &metadata));
        file.ok_or_else(|| Failure::NotFound.because(format!("{at} is not a file")))
    }

    async fn get(&self, get: &Get) -> Result<Body> {
        let mut file = tokio::fs::File::open(&get.at.key).await?;
        let Object { etag, size, .. } = describe(String::new(), &file.metadata().await?);
        if get.etag.as_ref().is_some_and(|expected| *expected != etag) {
            return Err(Failure::Changed.because("the file changed while it was read"));
        }
        let range = get.range.clone().unwrap_or(0..size);
        if range.start > 0 {
            file.seek(SeekFrom::Start(range.start)).await?;
        }
        let chunks = stream::try_unfold(file.take(range.end - range.start), |mut file| async move {
            let mut chunk = BytesMut::with_capacity(CHUNK.min(file.limit() as usize));
            let read = if file.limit() == 0 {
                0
            } else {
                file.read_buf(&mut chunk).await?
            };
            Ok((read > 0).then(|| (chunk.freeze(), file)))
        });
        Ok(Body {
            etag,
            chunks: chunks.boxed(),
        })
    }

    async fn put(&self, at: &Uri, body: Bytes, precondition: &Precondition) -> Result<String> {
        let path = at.key.clone();
        let precondition = precondition.clone();
        blocking(move || put(Path::new(&path), &body, &precondition)).await
    }
}
