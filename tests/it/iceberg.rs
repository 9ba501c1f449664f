//! Iceberg tables, where it takes hand-made metadata: size, requests, races, and deletes that Trino never writes.

use ::iceberg::spec::{DataContentType, DataFileFormat, Datum};
use gluedrift_core::object::Tier;
use gluedrift_core::verdict::{Basis, Status};

use crate::support::iceberg::{BODY, Iceberg, data_file, delete_file};
use crate::support::*;

const EMPTY_ON_3: &str = "warning all_null_column note in dt=3";

async fn three_days(world: &World, days_old: i64) -> Iceberg {
    let mut table = Iceberg::default();
    table.days_old = days_old;
    table
        .commit(
            world,
            [data_file("1", "a", 0), data_file("2", "a", 0), data_file("3", "a", 100)],
        )
        .await;
    table
}

#[tokio::test]
async fn ten_thousand_files_are_audited_without_opening_one() {
    let world = World::new().with_state();
    let mut table = Iceberg::default();
    let file = |at: usize| {
        data_file(
            &day(at / 100),
            &format!("{at}.parquet"),
            if at / 100 == 70 { 100 } else { 1 },
        )
    };
    table.commit(&world, (0..10_000).map(file)).await;
    let expected = format!("warning all_null_column note in dt={}", day(70));
    let report = world.check(&[&expected]).await;
    let coverage = report.tables[0].coverage;
    let requests = world.store.take_requests();
    assert_eq!(
        (coverage.partitions_read, coverage.objects_seen, coverage.objects_read),
        (100, 10_000, 0)
    );
    assert_eq!(
        (report.findings[0].evidence.basis, report.findings[0].evidence.count),
        (Basis::Proven, Some(10_000))
    );
    assert_eq!(
        requests.gets,
        [&table.metadata_key(), "t/metadata/snap-1.avro", "t/metadata/m1.avro"]
    );
    assert_eq!((requests.lists, requests.heads), (12, 2));

    world.check(&[&expected]).await;
    assert_eq!(world.store.take_requests().gets, [""; 0]);

    table.commit(&world, [data_file(&day(70), "late", 99)]).await;
    world.check(&[]).await;
    assert_eq!(
        world.store.take_requests().gets,
        [&table.metadata_key(), "t/metadata/snap-2.avro", "t/metadata/m2.avro"]
    );
}

#[tokio::test]
async fn a_quiet_table_costs_no_request_but_once_a_week_and_a_loss_stays_in_view() {
    let mut world = World::new().with_state();
    three_days(&world, 10).await;
    world.check(&[EMPTY_ON_3]).await;
    let mut listed_on = Vec::new();
    let puts = world.state.as_ref().unwrap().take_requests().puts;
    for days in 1..=7 {
        world.days_later = days;
        world.check(&[EMPTY_ON_3]).await;
        let requests = world.store.take_requests();
        if requests.lists + requests.heads + requests.gets.len() > 0 {
            listed_on.push(days);
        }
    }
    assert!(puts.iter().any(|key| key.starts_with("snapshots/")));
    let puts = world.state_files().take_requests().puts;
    assert_eq!(
        (
            listed_on,
            puts.iter().filter(|key| key.starts_with("snapshots/")).count()
        ),
        (vec![7], 1)
    );
    world.store.remove("t/data/dt=1/a");
    for days in [16, 17] {
        world.days_later = days;
        world.check(&[EMPTY_ON_3, "error unreadable_file in dt=1"]).await;
    }
}

#[tokio::test]
async fn every_lost_file_is_found_among_dead_ones_whatever_the_page_size() {
    for page in [1, 3, 1000] {
        let world = World::paging_by(page);
        let mut table = Iceberg::default();
        table
            .commit(
                &world,
                (0..30).map(|at| data_file(&(at / 10).to_string(), &format!("f{at}"), 0)),
            )
            .await;
        for at in 0..200 {
            drop(world.store.add(&format!("t/data/dt={}/f{at}x", at % 3), "dead"));
        }
        for at in [0, 1, 7, 8, 9, 29] {
            world.store.remove(&format!("t/data/dt={}/f{at}", at / 10));
        }
        world.store.add_aged("t/data/dt=1/f15", BODY, DAY, Tier::Archived);
        let report = world
            .check(&["error unreadable_file in dt=2 dt=0", "error archived_objects in dt=1"])
            .await;
        assert_eq!(report.findings[0].evidence.count, Some(6));
    }
}

#[tokio::test]
async fn a_commit_and_a_clean_up_during_the_run_are_no_loss() {
    for cleaned in ["t/metadata/00001.metadata.json", "t/metadata/m1.avro", "t/data/dt=1/a"] {
        let world = World::new();
        let mut table = three_days(&world, 0).await;
        let before = table.record();
        table.truncate();
        table.commit(&world, [data_file("1", "b", 0)]).await;
        world.create(&before);
        let glue = world.glue.clone();
        let store = world.store.clone();
        let after = table.record();
        let race = move || {
            glue.local.add_table(after.0.clone());
            store.remove(cleaned);
        };
        world.faults.nth("head t/metadata", 1, Effect::Race(Box::new(race)));
        world.check(&[]).await;
    }
}

#[tokio::test]
async fn deletes_leave_only_the_claims_that_they_cannot_undo() {
    let vector = |dt: &str, rows| {
        let mut file = delete_file(DataContentType::PositionDeletes, dt, "v.puffin", rows);
        file.file_format(DataFileFormat::Puffin)
            .referenced_data_file(Some(format!("s3://lake/t/data/dt={dt}/a")));
        file
    };
    let equality = |dt| delete_file(DataContentType::EqualityDeletes, dt, "e", 1);
    for (delete, expected) in [
        (vector("3", 99), &[EMPTY_ON_3][..]),
        (
            delete_file(DataContentType::PositionDeletes, "3", "p", 99),
            &[EMPTY_ON_3],
        ),
        // The partition may have no rows left.
        (vector("3", 100), &[]),
        (equality("3"), &[]),
        // Nor is a column called empty because its values may be deleted.
        (equality("2"), &[EMPTY_ON_3]),
    ] {
        let world = World::new();
        three_days(&world, 0).await.commit(&world, [delete]).await;
        world.check(expected).await;
        assert!(
            world
                .store
                .take_requests()
                .gets
                .iter()
                .all(|key| key.starts_with("t/metadata/"))
        );
    }
    let world = World::new();
    let mut table = three_days(&world, 0).await;
    table.commit(&world, [equality("3")]).await;
    table.commit(&world, [data_file("3", "newer", 100)]).await;
    world.check(&[EMPTY_ON_3]).await;
}

#[tokio::test]
async fn what_was_not_read_is_never_clean() {
    for (call, status) in [
        ("head t/metadata", Status::Failed),
        ("get t/metadata/m1", Status::Failed),
        ("list", Status::Partial),
    ] {
        let world = World::new();
        three_days(&world, 0).await;
        world.faults.deny(call);
        assert_eq!(outcome(&world.audit().await).0, status, "{call}");
    }
    let world = World::new().with_config("budget.requests = 4");
    three_days(&world, 0).await;
    assert!(matches!(outcome(&world.audit().await), (Status::Partial, why) if why.contains("budget")));
}

#[tokio::test]
async fn a_cut_manifest_is_resumed_and_gzipped_metadata_is_read() {
    let world = World::new();
    let table = three_days(&world, 0).await;
    world.store.add(
        &table.metadata_key(),
        gzip(&world.store.contents()[&table.metadata_key()]),
    );
    world.faults.nth("get t/metadata/m1", 1, Effect::Cut(100));
    world.check(&[EMPTY_ON_3]).await;
}

#[tokio::test]
async fn damaged_metadata_is_a_finding_or_a_failure_and_shows_no_value() {
    let world = World::new().with_state();
    let mut table = Iceberg::default();
    let mut file = data_file("1", "a", 0);
    file.lower_bounds([(2, Datum::string("zq7secret"))].into());
    table.commit(&world, [file]).await;
    world.check(&[]).await;
    let saved = world
        .state
        .as_ref()
        .unwrap()
        .contents()
        .into_iter()
        .find(|(key, _)| key.starts_with("snapshots/"));
    let saved = zstd::decode_all(&saved.unwrap().1[13..]).unwrap();
    assert!(String::from_utf8_lossy(&saved).contains("dt=1/a") && !String::from_utf8_lossy(&saved).contains("zq7"));

    let world = World { state: None, ..world };
    let manifest = "t/metadata/m1.avro";
    let mut bytes = world.store.contents()[manifest].to_vec();
    let at = memchr::memmem::find(&bytes, b"zq7secret").unwrap();
    bytes[at - 1] = 0x7f;
    world.store.add(manifest, bytes.clone());
    let report = world.audit().await;
    assert!(matches!(outcome(&report), (Status::Failed, why) if why.contains(manifest) && !why.contains("zq7")));
    world.store.add(manifest, vec![b'x'; bytes.len()]);
    world.check(&["error unreadable_file"]).await;
    world.store.add(&table.metadata_key(), "{\"format-version\": 2, ");
    world.check(&["error unreadable_file"]).await;
}

#[tokio::test]
async fn a_record_without_its_parameters_is_still_known_by_its_columns() {
    let world = World::new();
    let mut table = Iceberg::default().record();
    table.0.parameters.clear();
    table.storage().columns[0]
        .parameters
        .insert("iceberg.field.id".into(), "1".into());
    world.create(&table);
    assert!(
        world.check(&["error invalid_definition"]).await.findings[0]
            .message
            .contains("lost its table_type")
    );
    world.create(&table.parameter("table_type", "iceberg"));
    assert!(
        world.check(&["error invalid_definition"]).await.findings[0]
            .message
            .contains("without a metadata_location")
    );
}

#[tokio::test]
async fn columns_that_linger_in_glues_copy_are_no_drift() {
    let world = World::new();
    let mut table = three_days(&world, 0).await.record();
    let mut dropped = gluedrift_core::glue::Column::new("old", "int");
    dropped
        .parameters
        .insert("iceberg.field.current".into(), "false".into());
    table.storage().columns.push(dropped);
    world.create(&table);
    world.check(&[EMPTY_ON_3]).await;
}

#[tokio::test]
async fn a_column_that_lake_formation_may_be_hiding_is_not_missed() {
    let world = World::new();
    let mut table = three_days(&world, 0).await.record();
    table.storage().columns.remove(0);
    world.create(&table);
    world.check(&[EMPTY_ON_3, "warning undeclared_column id"]).await;
    table.0.is_registered_with_lake_formation = true;
    world.create(&table);
    world.check(&[EMPTY_ON_3]).await;
}

#[tokio::test]
async fn a_run_that_cannot_list_all_files_lists_others_on_other_days() {
    let mut world = World::new().with_state().with_config("sample.usd = 0.000001");
    let mut table = Iceberg::default();
    table
        .commit(&world, (0..2501).map(|at| data_file("1", &format!("{at:04}"), 0)))
        .await;
    world.store.remove("t/data/dt=1/2500");
    let mut found = Vec::new();
    for days in 0..40 {
        world.days_later = days;
        found.push(world.audit().await.findings.len());
        assert!(world.store.take_requests().lists <= 9);
    }
    assert!(found.is_sorted() && found.last() == Some(&1), "{found:?}");
}

#[tokio::test]
async fn a_history_that_the_library_refuses_does_not_matter_and_a_newer_type_is_named() {
    let world = World::new();
    let key = three_days(&world, 0).await.metadata_key();
    let mut metadata: serde_json::Value = serde_json::from_slice(&world.store.contents()[&key]).unwrap();
    metadata["format-version"] = 3.into();
    metadata["next-row-id"] = 0.into();
    let from_format_1 = serde_json::json!({"snapshot-id": 99, "timestamp-ms": 1, "manifests": []});
    metadata["snapshots"].as_array_mut().unwrap().push(from_format_1);
    world.store.add(&key, metadata.to_string());
    world.check(&[EMPTY_ON_3]).await;
    metadata["schemas"][0]["fields"][0]["type"] = "geometry".into();
    world.store.add(&key, metadata.to_string());
    assert!(matches!(outcome(&world.audit().await), (Status::Skipped, why) if why.contains("format 3")));
}

#[tokio::test]
async fn a_struct_of_floats_that_spark_did_not_count_is_not_taken_for_full() {
    let world = World::new();
    let mut table = Iceberg::default();
    let counted = |dt, values| {
        let mut file = data_file(dt, "a", 0);
        file.value_counts([(1, 100), (4, values)].into())
            .null_value_counts([(1, 0), (4, 0)].into());
        file
    };
    table
        .commit(&world, [counted("1", 100), counted("2", 40), counted("3", 0)])
        .await;
    let key = table.metadata_key();
    let mut metadata: serde_json::Value = serde_json::from_slice(&world.store.contents()[&key]).unwrap();
    let latitude = serde_json::json!({"id": 4, "name": "lat", "type": "double", "required": false});
    metadata["schemas"][0]["fields"][1]["type"] = serde_json::json!({"type": "struct", "fields": [latitude]});
    world.store.add(&key, metadata.to_string());
    // Only the file can tell a NULL struct from one of NULLs, and this one is a stub.
    assert!(matches!(outcome(&world.audit().await), (Status::Partial, why) if why.contains("dt=3/a")));
}
