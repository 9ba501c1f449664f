//! State that decodes, but that no run could have written.

use std::sync::Arc;
use std::time::Duration;

use gluedrift_cloud::state::Lease;
use gluedrift_core::profile::{Node, Outlines, Profile};
use gluedrift_formats::Depth;
use gluedrift_scan::cache::{FolderCache, Lot, Member, SavedGroup, TableCache};

use crate::support::*;

const HEADER: &[u8] = b"gluedrift\x01\0\0\0";

/// Whether a memory of one object still loads after this change.
fn loads_after(change: fn(&mut FolderCache)) -> bool {
    let mut memory = TableCache::default();
    let members = vec![Member {
        name: "a".into(),
        version: 1,
        modified: 0,
        rows: 0,
    }];
    let profile = memory.outlines.pack(Profile::default());
    let group = SavedGroup {
        likeness: 0,
        lot: Lot::default(),
        depth: Depth::Whole,
        is_stale: false,
        is_uneven: false,
        thinned: false,
        loose: false,
        members,
        unnamed: 0,
        profile,
    };
    let mut folder = FolderCache {
        groups: vec![group],
        ..FolderCache::default()
    };
    change(&mut folder);
    let outlines = vec![memory.outlines.encoded(0).unwrap()];
    memory.folders.insert(("s3://lake/t/".into(), 0), Arc::new(folder));
    // Nothing is watched or removed, the decoders' revision is 2, and the rest is empty too.
    let plain = postcard::to_stdvec(&(outlines, &memory.folders, [0u8, 0, 2, 0, 0, 0, 0])).unwrap();
    TableCache::decode(&[b"gluedrift\x02\0\0\0", &*zstd::encode_all(&*plain, 1).unwrap()].concat()).is_ok()
}

#[test]
fn impossible_numbers_are_damage() {
    assert!(loads_after(|_| {}));
    assert!(!loads_after(|folder| folder.groups[0].profile.outline = u32::MAX - 1));
    assert!(!loads_after(|folder| folder.groups[0].members[0].modified = i64::MAX));
    assert!(!loads_after(|folder| folder.totals.newest = i64::MIN));
    assert!(!loads_after(|folder| folder.totals.bytes = u64::MAX));
    assert!(!loads_after(|folder| folder.totals.cold = 1));
    assert!(!loads_after(|folder| folder.groups[0].members.clear()));

    let outlines = Outlines::default();
    assert_eq!(
        outlines.unpack(&outlines.pack(Profile {
            rows: u64::MAX,
            ..Profile::default()
        })),
        None
    );
}

#[test]
fn a_profile_nested_without_end_is_refused() {
    let packed = Outlines::default().pack(Profile::default());
    let nested = |depth: usize| {
        // A node ends with its number of children, and a profile has two bytes on each side of its root.
        let leaf = postcard::to_stdvec(&Node::default()).unwrap();
        let parent = [&leaf[..leaf.len() - 1], &[1]].concat();
        let outline = [vec![0, 0], parent.repeat(depth), leaf, vec![0, 0]].concat();
        Outlines::from_encoded(vec![outline.into()]).unpack(&packed)
    };
    assert!(nested(100_000).is_none());
    assert!(nested(130).is_some());
}

#[test]
fn a_small_file_does_not_expand_to_gigabytes() {
    // No outlines and no folders, then one long watched prefix, then no removed folders.
    let frame = |plain: &[u8]| zstd::encode_all(plain, 1).unwrap();
    let file = |mebibytes: usize| {
        let start = [vec![0, 0, 1], varint((mebibytes << 20) as u64)].concat();
        [
            HEADER,
            &frame(&start),
            &frame(&vec![b'a'; 1 << 20]).repeat(mebibytes),
            &frame(&[0]),
        ]
        .concat()
    };
    assert!(TableCache::decode(&file(1)).is_ok());
    assert!(TableCache::decode(&file(100)).is_err());
}

#[tokio::test]
async fn a_lease_for_a_thousand_years_is_not_waited_out() {
    let world = World::new().with_state();
    let claim =
        r#"{"format_version":1,"holder":"a","expires":"2999-01-01T00:00:00Z","term":"999y","host":null,"pid":7}"#;
    world.state.as_ref().unwrap().add("lease.json", claim);
    let (state, _) = world.open_state().await.unwrap().unwrap();
    let acquired = tokio::time::timeout(
        Duration::from_secs(5),
        Lease::acquire(&state, "lease", "b", Duration::from_secs(60)),
    );
    assert!(acquired.await.unwrap().unwrap().is_some());
}
