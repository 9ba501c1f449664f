//! Folders as state format 1 stored them.

use gluedrift_core::profile::Packed;
use gluedrift_formats::Depth;
use serde::Deserialize;

use super::{FolderCache, FolderEntry, FolderKey, Lot, Member, SavedGroup, Totals};

#[derive(Deserialize)]
pub(super) struct OldFolder {
    groups: Vec<OldGroup>,
    objects: u64,
    bytes: u64,
    newest: i64,
    is_whole: bool,
}

#[derive(Deserialize)]
struct OldGroup {
    likeness: u64,
    thinned: bool,
    loose: bool,
    members: Vec<OldMember>,
    profile: Packed,
}

#[derive(Deserialize)]
struct OldMember {
    name: Box<str>,
    version: u64,
    modified: i64,
}

pub(super) fn migrate((key, old): (FolderKey, OldFolder)) -> FolderEntry {
    let member = |OldMember {
                      name,
                      version,
                      modified,
                  }| Member {
        name,
        version,
        modified,
        rows: 0,
    };
    let group = |OldGroup {
                     likeness,
                     thinned,
                     loose,
                     members,
                     profile,
                 }| SavedGroup {
        likeness,
        lot: Lot::default(),
        depth: Depth::Sample,
        is_stale: true,
        is_uneven: true,
        thinned,
        loose,
        members: members.into_iter().map(member).collect(),
        unnamed: 0,
        profile,
    };
    let OldFolder {
        groups,
        objects,
        bytes,
        newest,
        is_whole,
    } = old;
    let folder = FolderCache {
        groups: groups.into_iter().map(group).collect(),
        totals: Totals {
            objects,
            bytes,
            newest,
            cold: 0,
        },
        is_listed_whole: is_whole,
        ..FolderCache::default()
    };
    (key, folder.into())
}
