//! State that a release stored must open whole in every later one. These files are never regenerated: a new
//! format gets a folder of its own, and a migration.

use std::fs;
use std::sync::Arc;

use gluedrift::alerts::Alerts;
use gluedrift_cloud::catalog::Catalog;
use gluedrift_cloud::service::Meter;
use gluedrift_cloud::store::Precondition;
use gluedrift_core::glue::DatabaseId;
use gluedrift_core::kinds::Kind;
use gluedrift_core::object::Uri;
use gluedrift_core::profile::{Carrier, Form, Measure};
use gluedrift_core::table::Definition;
use gluedrift_core::table::schema::Origin;
use gluedrift_core::verdict::Severity;
use gluedrift_formats::rows::FileFormat;
use gluedrift_repair::journal::{Entry, Journal};
use gluedrift_repair::plan::{Progress, Step, TablePlan};
use gluedrift_scan::cache::{FolderCache, Member, SnapshotCache, TableCache};
use gluedrift_scan::table_formats::probe::Answer;
use gluedrift_scan::table_formats::{FileRole, NullCount, Transform};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::support::*;

#[test]
fn profiles_of_format_1_keep_their_meaning() {
    let memory = TableCache::decode(include_bytes!("format_1/orders.bin")).ok().unwrap();
    let (_, march_2) = memory
        .folders
        .iter()
        .find(|((folder, _), _)| folder.ends_with("dt=2026-03-02/"))
        .unwrap();
    let profile = memory.outlines.unpack(&march_2.groups[0].profile).unwrap();
    let amount = profile.root.child("amount").unwrap();
    let classes: Vec<_> = amount
        .classes
        .iter()
        .map(|(class, seen)| (class.carrier, class.form, seen.line))
        .collect();
    assert_eq!(
        classes,
        [(Carrier::Bare, Form::Int8, 1), (Carrier::Bare, Form::Fraction, 2)]
    );
    assert_eq!(
        (
            memory.folders.len(),
            profile.rows,
            amount.peak(Measure::WrittenScale).number
        ),
        (3, 2, 2)
    );
}

#[test]
fn open_findings_of_format_1_stay_open() {
    let alerts: Alerts = serde_json::from_slice(include_bytes!("format_1/alerts.json")).unwrap();
    let mut errors: Vec<_> = alerts
        .tracker
        .open(Severity::Error)
        .map(|open| (open.kind, &*open.table))
        .collect();
    errors.sort();
    assert_eq!(errors, [(Kind::TypeDrift, "shipments"), (Kind::MixedTypes, "orders")]);
}

#[test]
fn a_large_memory_comes_back_whole_and_a_cut_one_not_at_all() {
    let mut memory = TableCache::decode(include_bytes!("format_1/orders.bin")).ok().unwrap();
    let ((_, fingerprint), model) = memory.folders.iter().next().unwrap();
    for number in 0..20_000 {
        let mut folder = FolderCache::clone(&model);
        folder.totals.bytes = number;
        // One entry is longer than what the decoder reads at a time.
        folder.groups[0].members[0].name = "x".repeat(if number == 9000 { 1 << 20 } else { 9 }).into();
        memory
            .folders
            .insert((format!("s3://lake/t/{number}/").into(), fingerprint), folder.into());
    }
    memory.removed.insert("s3://lake/t/gone/".into());
    let stored = memory.encode();
    let decoded = TableCache::decode(&stored).ok().unwrap();
    assert!(decoded.folders.len() == 20_003 && !decoded.is_superseded_by(&memory));
    assert!(TableCache::decode(&stored[..stored.len() - 1]).is_err());
}

/// The file is of the demo's table, whose folders are moved here to a lake with other objects of the same names.
#[tokio::test]
async fn findings_of_format_1_stand_until_their_objects_are_read_again() {
    let old = TableCache::decode(include_bytes!("format_1/orders.bin")).ok().unwrap();
    let table = json("amount int").keys("dt string");
    let fingerprint = Definition::new(table_id(), table.0.clone(), false, 0)
        .ok()
        .unwrap()
        .storage
        .fingerprint;
    let (_, mut folder) = old
        .folders
        .iter()
        .find(|((folder, _), _)| folder.ends_with("dt=2026-03-02/"))
        .unwrap();
    let mut world = World::new().with_state().with_config("sample.usd = 1e-9");
    world.add(&table, [("dt=1/a", "{\"amount\":1}")]);
    let at = Uri::typed("s3://lake/t/dt=1/");
    let object = world
        .connection(&Meter::unlimited())
        .store(false)
        .head(&at.join("a"))
        .await
        .unwrap();
    let folder_mut = Arc::make_mut(&mut folder);
    folder_mut.groups[0].members = vec![Member::of(&object, &at)];
    let mut moved = TableCache {
        outlines: old.outlines.clone(),
        ..TableCache::default()
    };
    moved.folders.insert((at.address().into(), fingerprint), folder);
    world.state_files().add("tables/us-east-1/shop/t.bin", moved.encode());

    let thin = world.audit().await;
    assert!(
        problems(&thin).contains(&"error mixed_types amount in dt=1".into()),
        "{:?}",
        problems(&thin)
    );
    assert_eq!(thin.tables[0].coverage.objects_partly_read, 1);
    world.config.clear();
    assert_eq!(world.check(&[]).await.tables[0].coverage.objects_partly_read, 0);
}

/// Gives the desk a stored journal, of which no member may be lost in reading it.
async fn open_journal(desk: &Desk, run: &str, origin: &str) -> Vec<Entry> {
    let records = desk.records().await;
    let folder = format!("journals/{run}.{origin}");
    let mut stored = Vec::new();
    let files = fs::read_dir(format!("{}/tests/it/format_1/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    for path in files.map(|file| file.unwrap().path()).sorted() {
        let bytes = fs::read(&path).unwrap();
        let name = path.file_name().unwrap().display();
        let mut entry: Map<String, Value> = serde_json::from_slice(&bytes).unwrap();
        assert_eq!(entry.remove("format_version"), Some(1.into()));
        stored.push(entry);
        records
            .store()
            .put(
                &records.at(&format!("{folder}/{name}")),
                bytes.into(),
                Precondition::None,
            )
            .await
            .unwrap();
    }
    let (id, entries) = Journal::read(&records, None).await.unwrap().unwrap();
    assert_eq!((&*id, json!(entries)), (run, json!(stored)));
    entries
}

fn with_partitions(table: &TableBuilder, folders: [(&str, &str); 3]) -> Desk {
    let desk = Desk::allowing("");
    desk.world.create(table);
    for (name, folder) in folders {
        desk.world.register(table, name, folder);
    }
    desk
}

/// The run widened a column, and then aligned, moved, registered and dropped a partition.
#[tokio::test]
async fn a_sync_journal_of_format_1_can_be_undone() {
    let [narrow, wide] = ["n int", "n bigint"].map(|columns| json(columns).keys("dt string"));
    let before = with_partitions(
        &narrow,
        [("dt=1", "t/dt=1/"), ("dt=2", "t/wrong/"), ("dt=3", "t/dt=3/")],
    );
    let after = with_partitions(&wide, [("dt=2", "t/dt=2/"), ("dt=3", "t/dt=3/"), ("dt=4", "t/dt=4/")]);
    assert_eq!(open_journal(&after, "20270102T124554Z-4120a1f", "sync").await.len(), 5);
    assert_eq!(after.undo(None).await.status, Progress::Applied);
    assert_eq!(after.catalog().await, before.catalog().await);
}

/// The run made the helpers' database, a helper and a view.
#[tokio::test]
async fn a_fix_journal_of_format_1_can_be_undone() {
    let desk = Desk::allowing("");
    let run = "20270102T125000Z-0007c3e";
    desk.world.create(&csv("n int"));
    let entries = open_journal(&desk, run, "fix").await;
    let steps = entries
        .into_iter()
        .map(|entry| Step::new(entry.summary, entry.change))
        .collect();
    desk.apply(TablePlan {
        steps,
        status: Progress::Planned,
        ..TablePlan::new("us-east-1", DATABASE, "t")
    })
    .await;
    let count = async |database: &str| {
        let id = DatabaseId {
            name: database.into(),
            ..DatabaseId::default()
        };
        desk.world.glue.tables(&id, None).await.unwrap().items.len()
    };
    assert_eq!((count(DATABASE).await, count("gluedrift").await), (2, 1));
    assert_eq!(desk.undo(Some(run)).await.status, Progress::Applied);
    assert_eq!((count(DATABASE).await, count("gluedrift").await), (1, 0));
}

#[test]
fn a_snapshot_of_format_1_keeps_its_meaning() {
    let pinned = include_bytes!("format_1/snapshot.bin");
    let memory = SnapshotCache::decode(pinned).ok().unwrap();
    assert_eq!(
        zstd::decode_all(&memory.encode()[13..]).unwrap(),
        [zstd::decode_all(&pinned[13..]).unwrap(), vec![0]].concat(),
        "format 2 adds only the files that are known to be empty"
    );
    let snapshot = memory.snapshot.unwrap();
    let columns = snapshot
        .columns
        .iter()
        .map(|own| (own.data_type().to_string(), own.origin))
        .collect_vec();
    assert_eq!(
        columns[2..],
        [
            ("string".into(), Origin::Original),
            ("array<string>".into(), Origin::Added)
        ]
    );
    assert_eq!(snapshot.specs[&0][0].transform, Transform::Period(10));
    let (data, deletes): (Vec<_>, Vec<_>) = snapshot.files().partition(|file| file.is_data());
    let march_3 = data.iter().find(|file| file.path.contains("2026-03-03")).unwrap();
    assert_eq!(
        march_3.counts(4),
        [
            NullCount::Nulls(0),
            NullCount::Nulls(0),
            NullCount::Nulls(1),
            NullCount::Absent
        ]
    );
    assert!(
        matches!(deletes[..], [only] if matches!(only.role, FileRole::Positions { format: FileFormat::Parquet, .. }))
    );
    assert!(
        memory
            .probed
            .values()
            .exactly_one()
            .unwrap()
            .answers
            .iter()
            .all(|answer| *answer == Answer::Empty)
    );
}
