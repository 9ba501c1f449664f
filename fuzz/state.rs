//! Stored state. Whatever is not refused must then be usable.

use std::io::Read;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow::array::{Decimal128Array, StructArray, UInt64Array};
use futures::FutureExt;
use gluedrift::alerts::Alerts;
use gluedrift::config::Config;
use gluedrift::report::Report;
use gluedrift_cloud::service::Meter;
use gluedrift_cloud::state::{Lease, Shard, State};
use gluedrift_cloud::store::{Precondition, Store};
use gluedrift_core::columns::DeclaredColumns;
use gluedrift_core::object::Uri;
use gluedrift_core::profile::Profile;
use gluedrift_core::rules::{TableName, inspect};
use gluedrift_core::table::{Definition, library};
use gluedrift_core::verdict::Status;
use gluedrift_formats::Depth;
use gluedrift_repair::journal::{History, Journal};
use gluedrift_repair::plan::TablePlan;
use gluedrift_scan::cache::{FolderCache, Lot, Member, SavedGroup, TableCache};
use libfuzzer_sys::fuzzer_mutate;
use tokio::runtime::{Builder, Runtime};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::*;

/// What a table's file begins with, before its zstd frame.
const HEADER: &[u8] = b"gluedrift\x02\0\0\0";
const COLUMNS: &str = "id bigint, amount int, city varchar(3), user struct<zip:decimal(5,2)>, tags map<string,date>";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// A run with findings, for stored alerts to be compared with.
static REPORT: LazyLock<Report> = LazyLock::new(|| {
    let world = World::new();
    world.add(
        &json("amount int").keys("dt string").named("orders"),
        [("dt=1/a", "{\"amount\":1.5}")],
    );
    let mut report = RUNTIME.block_on(world.audit());
    let stored: Alerts = serde_json::from_slice(include_bytes!("../tests/it/format_1/alerts.json")).unwrap();
    report.findings.extend(
        stored
            .tracker
            .open(gluedrift_core::verdict::Severity::Error)
            .take(1)
            .cloned(),
    );
    report.tables[0].catalog = "local".into();
    report
});

/// The stored seed holds only plain JSON profiles. This adds nesting, faults, a dialect and stored types.
static VARIED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let zip = Decimal128Array::from(vec![1250])
        .with_precision_and_scale(9, 3)
        .unwrap();
    let user = StructArray::try_from(vec![("zip", Arc::new(zip) as _)]).unwrap();
    let objects = [
        (
            json(COLUMNS),
            br#"{"amount":"x","user":{"zip":1.234},"tags":{"a":1},"more":[{"b":null}]}{}"#.into(),
        ),
        (csv(COLUMNS), b"amount;id;city\n1.5;2;Oslo\n3\n".into()),
        (
            parquet(COLUMNS),
            parquet_file(vec![
                ("amount", Arc::new(UInt64Array::from(vec![7]))),
                ("user", Arc::new(user)),
            ]),
        ),
    ];
    let mut memory = TableCache::default();
    for (number, (table, body)) in (0..).zip(objects) {
        let table = Definition::new(table_id(), table.0, false, 0).ok().unwrap();
        let profile = memory
            .outlines
            .pack(crate::text::read(table.storage.spec.as_ref().ok().unwrap(), "", &body));
        let members = vec![
            Member {
                name: "a".into(),
                version: 0,
                modified: 0,
                rows: 1,
            };
            2
        ];
        let groups = vec![SavedGroup {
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
        }];
        memory.folders.insert(
            ("".into(), number),
            FolderCache {
                groups,
                ..FolderCache::default()
            }
            .into(),
        );
    }
    memory.encode()
});

/// The checksum turns away nearly any change to a frame, so most changes are made to what is inside.
pub fn mutate(buffer: &mut [u8], size: usize, most: usize) -> usize {
    if fastrand::u16(..1000) == 0 && VARIED.len() <= most {
        buffer[..VARIED.len()].copy_from_slice(&VARIED);
        return VARIED.len();
    }
    let mut plain = Vec::new();
    let frame = if fastrand::u8(..20) > 0 {
        buffer[..size].strip_prefix(HEADER)
    } else {
        None
    };
    let opened = frame.map(|frame| zstd::Decoder::new(frame)?.take(most as u64).read_to_end(&mut plain));
    let Some(Ok(length)) = opened else {
        return fuzzer_mutate(buffer, size, most);
    };
    plain.resize(most, 0);
    let length = fuzzer_mutate(&mut plain, length, most);
    let file = [HEADER, &zstd::bulk::compress(&plain[..length], 1).unwrap()].concat();
    let length = file.len().min(most);
    buffer[..length].copy_from_slice(&file[..length]);
    length
}

pub fn check(input: &[u8]) {
    if input.starts_with(b"{") {
        RUNTIME.block_on(check_json_file(input, &REPORT));
    } else if let Ok(memory) = TableCache::decode(input) {
        let again = TableCache::decode(&memory.encode())
            .ok()
            .expect("what was loaded can be stored");
        assert!(!again.is_superseded_by(&memory));
        let tables = [
            json(COLUMNS),
            csv(COLUMNS),
            parquet(COLUMNS),
            table(library::ORC, COLUMNS),
        ];
        let table = tables[xxh3_64(input) as usize % tables.len()].clone().keys("dt string");
        let definition = Definition::new(table_id(), table.0.clone(), false, 0).ok().unwrap();
        check_profiles(&memory, &definition);
        RUNTIME.block_on(check_audit(memory, &table, &definition));
    }
}

fn check_profiles(memory: &TableCache, table: &Definition) {
    let spec = table.storage.spec.as_ref().ok().unwrap();
    let paths = DeclaredColumns::new(&table.columns, &table.keys);
    let groups = memory.folders.iter().flat_map(|(_, folder)| folder.groups.clone());
    let mut sum = Profile::default();
    for profile in groups.filter_map(|group| memory.outlines.unpack(&group.profile)) {
        sum.merge(&profile);
    }
    inspect(spec, &table.storage, &paths, &sum);
}

/// Gives the remembered folders to a table, whose objects are every other member of each group, and audits it.
async fn check_audit(mut memory: TableCache, table: &TableBuilder, definition: &Definition) {
    let world = World::new().with_state();
    world.create(table);
    for (number, (_, mut folder)) in std::mem::take(&mut memory.folders).iter().take(4).enumerate() {
        let at = Uri::typed(&format!("s3://{BUCKET}/t/dt={number}/"));
        world.register(table, &format!("dt={number}"), &at.key);
        let members = Arc::make_mut(&mut folder)
            .groups
            .iter_mut()
            .flat_map(|group| group.members.iter_mut().step_by(2));
        for (name, member) in members.enumerate().take(8) {
            let key = format!("{}{name}", at.key);
            world.store.add(&key, "1\n");
            let object = world
                .connection(&Meter::unlimited())
                .store(false)
                .head(&at.with_key(key))
                .await
                .unwrap();
            *member = Member {
                modified: member.modified,
                ..Member::of(&object, &at)
            };
        }
        memory
            .folders
            .insert((at.address().into(), definition.storage.fingerprint), folder);
    }
    let (state, _) = world.open_state().await.unwrap().unwrap();
    memory.save(&state, &TableName::new("us-east-1", DATABASE, "t")).await;
    let report = world.audit().await;
    assert!(outcome(&report).0 != Status::Failed, "{:?}", report.tables);
}

/// The same bytes stand in for each of the JSON files.
async fn check_json_file(input: &[u8], report: &Report) {
    let (files, root) = (Arc::new(MemoryStore::paging_by(1000)), Uri::typed("s3://state"));
    for path in [
        "state.json",
        "alerts.json",
        "lease.json",
        "edits/c/d/t.json",
        "journals/run.sync/00000000.json",
    ] {
        files.add(path, input.to_vec());
    }
    let Ok((state, manifest)) = State::open(Store::new(files, Meter::unlimited()), root).await else {
        return;
    };
    state.of_shard(Shard { index: 0, count: 2 }, &manifest).await.unwrap();

    let mut alerts = Alerts::load(&state).await.unwrap();
    alerts.tracker.pins();
    alerts.advance(report, &Config::default(), &[], chrono::Utc::now());
    alerts.save(Some(&state), &mut Alerts::default()).await.unwrap();

    let plan = TablePlan::new("c", "d", "t");
    History::load(&state, &plan)
        .await
        .unwrap()
        .save(&state, &plan)
        .await
        .unwrap();

    // It may have to wait for the holder, but has judged the file by then.
    Lease::acquire(&state, "lease", "fuzz", Duration::from_secs(60)).now_or_never();

    if Journal::read(&state, None).await.is_ok() {
        check_undo(input).await;
    }
}

async fn check_undo(entry: &[u8]) {
    let desk = Desk::allowing("");
    desk.world.add(
        &json("n bigint").keys("dt string"),
        [("dt=1/a", "{}"), ("dt=2/a", "{}")],
    );
    let records = desk.records().await;
    let at = records.at("journals/run.sync/00000000.json");
    records
        .store()
        .put(&at, entry.to_vec().into(), Precondition::None)
        .await
        .unwrap();
    desk.undo(None).await;
}
