//! Budgets, and objects that cannot be had. What was not checked never looks clean.

use std::sync::Arc;

use gluedrift_core::error::Failure;
use gluedrift_core::kinds::Kind;
use gluedrift_core::object::{ColdClass, Tier};
use gluedrift_core::table::{Definition, library};
use gluedrift_core::verdict::Status;
use gluedrift_formats::{Depth, Fetch, Source};

use crate::support::*;

fn two_files() -> World {
    let world = World::new();
    world.add(&csv("n int"), [("a", "1\n2\n"), ("b", "3\n4.5\n")]);
    world
}

fn three_tables(world: World) -> World {
    for name in ["a", "b", "c"] {
        let file = |n: usize| {
            (
                format!("dt={}/{}", day(n / 2), n % 2),
                if n == 0 { "1.5\n" } else { "1\n" },
            )
        };
        world.add(&csv("n int").keys("dt string").named(name), (0..20).map(file));
    }
    world
}

#[tokio::test]
async fn each_budget_makes_tables_partial_and_names_its_flag() {
    for (budget, flag) in [("requests = 12", "--max-requests"), ("bytes = '10 B'", "--max-bytes")] {
        let report = three_tables(World::new())
            .with_config(&format!("budget.{budget}"))
            .audit()
            .await;
        let last = &report.tables[2];
        assert!(
            last.status == Status::Partial && last.reason.as_ref().unwrap().contains(flag),
            "{last:?}"
        );
        assert!(
            report.findings.iter().all(|finding| finding.kind == Kind::TypeDrift),
            "{:?}",
            report.findings
        );
    }
    let report = two_files().with_config("budget.time = '0s'").audit().await;
    assert!(
        report.is_incomplete() && report.run.errors[0].contains("--max-time"),
        "{:?}",
        report.run
    );
}

#[tokio::test]
async fn budgeted_runs_with_state_finish_the_job() {
    let world = three_tables(World::new())
        .with_state()
        .with_config("budget.requests = 20");
    for _ in 0..12 {
        let report = world.audit().await;
        assert!(report.run.requests.values().sum::<u64>() <= 20);
        if !report.is_incomplete() && report.total(|own| own.objects_unread) == 0 {
            return assert_eq!(problems(&report), ["error type_drift n in dt=2020-01-01"; 3]);
        }
    }
    panic!("60 objects were not read in 12 runs of 20 requests");
}

#[tokio::test]
async fn a_denial_is_one_tables_trouble() {
    for (call, status) in [
        ("get t/a", Status::Partial),
        ("get t/", Status::Failed),
        ("list t/", Status::Failed),
    ] {
        let world = two_files();
        world.add(&csv("n int").named("u"), [("a", "1\n")]);
        world.faults.deny(call);
        let report = world.audit().await;
        assert!(
            outcome(&report).0 == status && outcome(&report).1.contains("Denied"),
            "{:?}",
            report.tables
        );
        assert_eq!(
            (report.tables[1].status, report.findings.len()),
            (Status::Audited, usize::from(call == "get t/a"))
        );
    }
}

#[tokio::test]
async fn a_denied_table_is_not_tried_object_by_object() {
    let world = World::new();
    world.add(
        &csv("n int").keys("dt string"),
        (0..300).map(|n| (format!("dt={n}/a"), "1\n")),
    );
    world.faults.deny("get");
    assert_eq!(outcome(&world.audit().await).0, Status::Failed);
    assert!(world.faults.count("get") < 50);
}

#[tokio::test]
async fn an_object_that_vanishes_is_no_finding() {
    let world = two_files();
    let store = world.store.clone();
    world
        .faults
        .nth("get t/b", 1, Effect::Race(Box::new(move || store.remove("t/b"))));
    world.check(&[]).await;
    world.faults.always("get", Effect::Fail(Failure::NotFound));
    assert!(outcome(&world.audit().await).1.contains("deleted during the run"));
}

#[tokio::test]
async fn an_object_that_is_replaced_is_read_as_it_now_is() {
    for (body, expected) in [
        ("3\n4\n5\n6\n", &[][..]),
        ("", &[]),
        ("3\n4\n5\n6.5\n", &["error type_drift n"]),
    ] {
        let world = two_files();
        let store = world.store.clone();
        world.faults.nth(
            "get t/b",
            1,
            Effect::Race(Box::new(move || drop(store.add("t/b", body)))),
        );
        world.check(expected).await;
    }
}

#[tokio::test]
async fn a_cut_body_is_resumed_and_never_blamed_on_the_object() {
    let world = two_files();
    world.faults.always("get", Effect::Cut(3));
    world.check(&["error type_drift n"]).await;

    let world = World::new().with_config("sample.full = true");
    world.add(
        &json("s string"),
        [("a", format!("{{\"s\":\"{}\"}}\n", "x".repeat(1000)).repeat(1100))],
    );
    world.faults.nth("get", 1, Effect::Cut(5500));
    world.faults.nth("get", 2, Effect::Fail(Failure::Denied));
    let report = world.audit().await;
    assert_eq!((outcome(&report).0, report.findings.len()), (Status::Failed, 0));
}

#[test]
fn a_body_that_arrives_a_byte_at_a_time_is_still_known_by_its_magic() {
    let avro = avro_header(
        r#"{"type":"record","name":"r","fields":[{"name":"n","type":"int"}]}"#,
        "null",
    );
    for (table, key, body) in [
        (csv("n int"), "a.gz", gzip(b"1\n")),
        (table(library::AVRO, "n int"), "a", [avro, avro_block(1, &[2])].concat()),
    ] {
        let size = body.len() as u64;
        let fetch: Fetch = Arc::new(move |_| Box::new(body.clone().into_iter().map(|byte| Ok(vec![byte].into()))));
        let definition = Definition::new(table_id(), table.0, false, 0).ok().unwrap();
        let source = Source::new(size, Vec::new(), Some(fetch));
        let spec = &definition.storage.spec;
        let profile = gluedrift_formats::read(&source, key, spec.as_ref().ok().unwrap(), Depth::Whole).unwrap();
        assert_eq!((profile.rows, profile.faults), (1, vec![]), "{key}");
    }
}

#[tokio::test]
async fn cold_objects_are_read_only_on_request_and_archived_ones_never() {
    let world = World::new();
    world.add(&csv("n int"), [("new", "1\n")]);
    world
        .store
        .add_aged("t/cold", "1.5\n", 90 * DAY, Tier::Cold(ColdClass::InfrequentAccess));
    world.store.add_aged("t/archived", "1.5\n", 400 * DAY, Tier::Archived);
    world.store.add_aged("t/restored", "1.5\n", 400 * DAY, Tier::Restored);
    assert_eq!(world.check(&[]).await.tables[0].coverage.objects_cold, 1);
    assert_eq!(world.store.take_requests().gets, ["t/new"]);

    let world = world.with_config("sample.full = true");
    assert!(matches!(outcome(&world.audit().await), (Status::Partial, why) if why.contains("--read-cold")));

    let world = world.with_config("sample = { full = true, cold = true }");
    world.check(&["error type_drift n"]).await;
    assert_eq!(world.store.take_requests().gets, ["t/cold", "t/new"]);
}

#[tokio::test]
async fn only_archiving_the_oldest_data_is_retention() {
    for (key, values, archived, expected) in [
        ("dt", ["1", "2", "3"], "1", &[][..]),
        ("dt", ["1", "2", "3"], "2", &["error archived_objects in dt=2"]),
        (
            "country",
            ["at", "be", "ch"],
            "at",
            &["error archived_objects in country=at"],
        ),
    ] {
        let world = World::new();
        world.add(
            &csv("n int").keys(&format!("{key} string")),
            values.map(|value| (format!("{key}={value}/a"), "1\n")),
        );
        world
            .store
            .add_aged(&format!("t/{key}={archived}/a"), "1\n", 400 * DAY, Tier::Archived);
        world.check(expected).await;
    }
}
