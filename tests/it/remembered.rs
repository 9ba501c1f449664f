//! Audits with state: what is read again, and what is remembered.

use std::sync::Arc;

use arrow::array::Int64Array;
use gluedrift_core::verdict::Status;

use crate::support::*;

const MEMORY: &str = "tables/us-east-1/shop/t.bin";

fn tables_written(world: &World) -> Vec<String> {
    let puts = world.state_files().take_requests().puts;
    puts.into_iter().filter(|path| path.starts_with("tables/")).collect()
}

fn drifted() -> World {
    let world = World::new().with_state();
    world.add(
        &csv("n int").keys("dt string"),
        [("dt=1/a", "1\n"), ("dt=1/b", "1.5\n"), ("dt=2/a", "2\n")],
    );
    world
}

const DRIFT: &[&str] = &["error type_drift n in dt=1"];

#[tokio::test]
async fn an_unchanged_lake_costs_no_read_and_no_write_of_its_tables() {
    let world = drifted();
    let first = world.check(DRIFT).await;
    world.state_files().take_requests();
    assert_eq!(world.check(DRIFT).await.findings, first.findings);
    assert_eq!(
        (world.store.take_requests().gets, tables_written(&world)),
        (vec![], vec![])
    );

    world.store.add("t/dt=2/b", "3\n");
    world.check(DRIFT).await;
    assert_eq!(world.store.take_requests().gets, ["t/dt=2/b"]);
    assert_eq!(tables_written(&world), [MEMORY]);
}

#[tokio::test]
async fn a_finding_clears_when_its_object_is_deleted_or_rewritten() {
    let world = drifted();
    world.check(DRIFT).await;
    world.store.add("t/dt=1/b", "2\n");
    world.check(&[]).await;
    world.store.add("t/dt=1/b", "2.5\n");
    world.check(DRIFT).await;
    world.store.remove("t/dt=1/b");
    world.check(&[]).await;
    assert_eq!(world.store.take_requests().gets, [""; 0]);
}

#[tokio::test]
async fn a_changed_type_needs_no_read_but_a_changed_delimiter_does() {
    let world = World::new().with_state();
    let files = [("a", "1;2.5\n")];
    let table = |columns, delimiter| csv(columns).property("field.delim", delimiter);
    for (table, expected, reads) in [
        (table("a int, b int", ";"), &["error type_drift b"][..], 1),
        (table("a int, b double", ";"), &[], 0),
        (table("a boolean, b double", ";"), &["error type_drift a"], 0),
        (table("a int, b double", ","), &["error format_mismatch"], 1),
    ] {
        world.add(&table, files);
        world.check(expected).await;
        assert_eq!(world.store.take_requests().gets.len(), reads);
    }
}

#[tokio::test]
async fn a_parquet_footer_is_read_once() {
    let world = World::new().with_state();
    world.add(
        &parquet("n bigint"),
        [(
            "a",
            parquet_file(vec![("n", Arc::new(Int64Array::from(vec![1, 1 << 40])))]),
        )],
    );
    world.check(&[]).await;
    assert_eq!(world.store.take_requests().gets.len(), 1);
    world.create(&parquet("n int"));
    world.check(&["error type_drift n"]).await;
    assert_eq!(world.store.take_requests().gets.len(), 0);
}

#[tokio::test]
async fn damaged_state_is_set_aside_and_rebuilt() {
    for name in [MEMORY, "state.json"] {
        let world = drifted();
        world.check(DRIFT).await;
        let whole = world.state_files().contents()[name].clone();
        let damaged = whole.slice(..whole.len() - 3);
        world.state_files().add(name, damaged.clone());
        world.check(DRIFT).await;
        assert_eq!(world.state_files().contents()[&format!("damaged/{name}")], damaged);
        world.check(DRIFT).await;
        assert_eq!(world.store.take_requests().gets.len(), 0);
    }
}

#[tokio::test]
async fn state_from_a_newer_release_is_refused_and_left_alone() {
    for (name, body) in [
        (MEMORY, &b"gluedrift\x63\0\0\0"[..]),
        ("state.json", br#"{"format_version":99}"#),
    ] {
        let world = drifted();
        world.state_files().add(name, body);
        let error = world.try_audit().await.unwrap_err().to_string();
        assert!(error.contains("newer gluedrift"), "{error}");
        assert_eq!(world.state_files().contents()[name], body);
    }
}

#[tokio::test]
async fn findings_outlast_a_failed_listing_and_a_narrower_scope() {
    let world = drifted();
    world.check(DRIFT).await;
    world.faults.deny("list");
    let report = world.audit().await;
    assert_eq!(
        (outcome(&report).0, problems(&report)),
        (Status::Partial, vec![DRIFT[0].to_owned()])
    );
    world.faults.clear();
    let world = world.with_config("scope.partitions = \"dt = '2'\"");
    world.check(&[]).await;
    let world = world.with_config("");
    world.check(DRIFT).await;
    assert_eq!(world.store.take_requests().gets.len(), 0);
}

#[tokio::test]
async fn a_deleted_object_takes_its_own_rows_out_of_a_count() {
    let world = World::new().with_state();
    let rows = |count: usize| "{\"n\":1}\n".repeat(count);
    world.add(
        &json("n int, gone int"),
        [("a", rows(1)), ("b", rows(20)), ("c", rows(300))],
    );
    assert_eq!(world.audit().await.findings[0].evidence.count, Some(321));
    world.store.remove("t/c");
    assert_eq!(world.audit().await.findings[0].evidence.count, Some(21));
}
