//! Symlink tables: a folder of text files, each naming one object a line.

use futures::{StreamExt, TryStreamExt, stream};
use gluedrift_cloud::service::Request;
use gluedrift_cloud::store::Store;
use gluedrift_core::error::{Failure, Result, optional};
use gluedrift_core::extent::Extent;
use gluedrift_core::object::{Object, Uri};
use itertools::Itertools;

use crate::allowance::TableQuota;

const MAX_MANIFEST: u64 = 32 << 20;
const PARALLEL: usize = 16;

#[derive(Default)]
pub struct Targets {
    pub objects: Vec<Object>,
    /// The manifest and line of each entry that names no object.
    pub broken: Vec<(Uri, u64)>,
    pub extent: Extent,
}

/// Looks up at most `most` of the objects that the manifests name, the last ones first.
pub async fn resolve(store: &Store, quota: &TableQuota, manifests: &[Object], most: usize) -> Result<Targets> {
    let mut entries = Vec::new();
    for manifest in manifests.iter().rev().take(most) {
        if manifest.size > MAX_MANIFEST {
            return Err(Failure::Invalid.because(format!("the manifest {} passes the limit of 32 MiB", manifest.uri())));
        }
        let text = store
            .download(manifest.uri(), &manifest.etag, 0..manifest.size)
            .bytes()
            .await?;
        let text = String::from_utf8_lossy(&text);
        let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        entries.extend(lines.map(|(line, number)| (Uri::location(line), manifest.uri(), number)));
    }
    let mut targets = Targets {
        extent: Extent::whole_if(manifests.len().max(entries.len()) <= most),
        ..Targets::default()
    };
    let look_up = |(target, manifest, line): (Option<Uri>, Uri, u64)| async move {
        let Some(target) = target else {
            return Ok((None, manifest, line));
        };
        quota.charge_listing(Request::S3Head);
        optional(store.head(&target).await).map(|object| (object, manifest, line))
    };
    let chosen = entries.into_iter().rev().take(most).collect_vec();
    for (object, manifest, line) in stream::iter(chosen)
        .map(look_up)
        .buffered(PARALLEL)
        .try_collect::<Vec<_>>()
        .await?
    {
        match object {
            Some(object) => targets.objects.extend((object.size > 0).then_some(object)),
            None => targets.broken.push((manifest, line)),
        }
    }
    targets.objects.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(targets)
}
