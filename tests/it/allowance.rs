//! What is read where the allowance or a budget is short, and what is then said of the rest.

use gluedrift::report::{self, Coverage, OutputFormat, Report};
use gluedrift_cloud::store::{Route, Surcharges};
use gluedrift_core::object::{ColdClass, Tier};
use itertools::Itertools;

use crate::support::*;

const LIST: f64 = 5e-6;
const GET: f64 = 4e-7;

fn spending(usd: f64) -> World {
    World::new()
        .with_state()
        .at_hour(1)
        .with_config(&format!("sample.usd = {usd:.9}\n"))
}

/// So many partitions of so many objects each.
fn fill(world: &World, name: &str, (partitions, objects): (usize, usize), body: &str, age: i64) {
    let table = csv("n int").keys("dt string").named(name);
    let body = bytes::Bytes::from(body.to_owned());
    world.create(&table);
    for number in 0..partitions {
        let folder = format!("{name}/dt={}/", day(number));
        let age = age + (partitions - number) as i64;
        (0..objects).for_each(|part| world.write(&format!("{folder}{part}"), body.clone(), age));
        world.register(&table, &format!("dt={}", day(number)), &folder);
    }
}

async fn coverage(world: &World) -> Coverage {
    world.check(&[]).await.tables[0].coverage
}

fn last_lines(report: &Report) -> String {
    let mut text = Vec::new();
    report::write(&mut anstream::StripStream::new(&mut text), report, OutputFormat::Text).unwrap();
    String::from_utf8(text).unwrap()
}

#[tokio::test]
async fn a_short_allowance_reaches_every_folder_and_counts_the_rest() {
    let world = spending(LIST + 12.5 * GET);
    fill(&world, "t", (10, 10), "1\n", 60);
    let report = world.check(&[]).await;
    let Coverage {
        partitions_read,
        objects_read,
        objects_unread,
        ..
    } = report.tables[0].coverage;
    assert_eq!((partitions_read, objects_read, objects_unread), (10, 12, 88));
    let text = last_lines(&report);
    assert!(
        text.contains("No drift in the 12 of 100 objects that were read."),
        "{text}"
    );
    assert!(text.contains("Backlog: 88 objects unread."), "{text}");
}

#[tokio::test]
async fn every_new_object_has_its_ends_read_before_any_is_read_whole() {
    // Transfer costs $0.00006 for an object's ends, and $0.00036 for all of it.
    let mut world = spending(0.0011);
    *world.store.surcharges.lock().unwrap() = Surcharges {
        route: Route::OwnRegion,
        calls_kms: false,
    };
    fill(&world, "t", (2, 4), &"1234567\n".repeat(500_000), 60);
    let first = coverage(&world).await;
    assert_eq!((first.objects_read, first.objects_partly_read), (8, 6));
    world.config += "sample.free_transfer = true";
    world.days_later += 1;
    let second = coverage(&world).await;
    assert_eq!((second.objects_read, second.objects_partly_read), (8, 0));
}

#[tokio::test]
async fn kms_retrieval_and_another_region_are_paid_for() {
    let read_with = async |surcharges, tier| {
        let mut world = spending(LIST + 100.0 * GET);
        world.config += "sample.free_transfer = true";
        *world.store.surcharges.lock().unwrap() = surcharges;
        world.create(&csv("n int"));
        (0..60).for_each(|n| drop(world.store.add_aged(&format!("t/{n}"), "1\n".repeat(5000), 60, tier)));
        coverage(&world).await.objects_read
    };
    let near = Surcharges {
        route: Route::OwnRegion,
        calls_kms: false,
    };
    assert_eq!(read_with(near, Tier::Standard).await, 60);
    assert_eq!(read_with(near, Tier::Cold(ColdClass::IntelligentTiering)).await, 60);
    assert_eq!(read_with(near, Tier::Cold(ColdClass::InfrequentAccess)).await, 36);
    assert_eq!(
        read_with(
            Surcharges {
                calls_kms: true,
                ..near
            },
            Tier::Standard
        )
        .await,
        11
    );
    assert_eq!(
        read_with(
            Surcharges {
                route: Route::OtherRegion,
                ..near
            },
            Tier::Standard
        )
        .await,
        30
    );
}

#[tokio::test]
async fn a_busy_table_gets_what_quiet_ones_leave_before_any_backlog_does() {
    let world = spending(30.0 * LIST + 900.0 * GET);
    fill(&world, "a_busy", (1, 800), "1\n", 60);
    fill(&world, "b_old", (1, 900), "1\n", 30 * DAY);
    (0..18).for_each(|number| fill(&world, &format!("quiet{number}"), (1, 1), "1\n", 60));
    let report = world.check(&[]).await;
    let unread = report
        .tables
        .iter()
        .map(|table| table.coverage.objects_unread)
        .collect_vec();
    assert!(unread[0] == 0 && (600..900).contains(&unread[1]), "{unread:?}");
    assert!(world.store.take_requests().gets.iter().all_unique());
}

#[tokio::test]
async fn the_runs_of_a_day_share_the_allowance_and_the_backlog_gets_a_quarter_after_a_week() {
    let mut world = spending(LIST + 60.0 * GET);
    fill(&world, "t", (90, 10), "1\n", 30 * DAY);
    let mut reads = Vec::new();
    for (days_later, hours) in [(0, 0), (0, 2), (2, -2), (8, 0)] {
        (world.days_later, world.hours_later) = (days_later, world.hours_later + hours);
        world.check(&[]).await;
        reads.push(world.store.take_requests().gets.len());
    }
    assert_eq!(reads, [59, 0, 59, 18]);
}

#[tokio::test]
async fn the_backlog_goes_newest_first() {
    let world = spending(LIST + 33.5 * GET);
    fill(&world, "t", (5, 20), "1\n", 30 * DAY);
    world.check(&[]).await;
    let by_folder = world
        .store
        .take_requests()
        .gets
        .into_iter()
        .counts_by(|key| key[..15].to_owned());
    assert_eq!(
        by_folder.into_iter().sorted().map(|(_, count)| count).collect_vec(),
        [1, 1, 1, 10, 20]
    );
}

#[tokio::test]
async fn reads_are_planned_within_a_budget_and_so_leave_no_table_partial() {
    for budget in ["requests = 100", "bytes = '100 kB'"] {
        let world = World::new().with_state().with_config(&format!("budget.{budget}"));
        fill(&world, "t", (20, 20), &"1\n".repeat(500), 60);
        let coverage = coverage(&world).await;
        assert!(
            coverage.partitions_read == 20 && coverage.objects_unread > 300,
            "{budget}: {coverage:?}"
        );
    }
}

#[tokio::test]
async fn the_released_settings_are_caps() {
    let mut world = World::new()
        .with_state()
        .with_config("sample = { objects = 4, objects_over_time = 10 }");
    fill(&world, "t", (1, 30), "1\n", 30 * DAY);
    let mut known = Vec::new();
    for _ in 0..4 {
        known.push(coverage(&world).await.objects_read);
        world.days_later += 1;
    }
    assert_eq!(known, [4, 8, 10, 10]);
    world.write("t/dt=2020-01-01/new", "1.5\n", 0);
    world.check(&["error type_drift n in dt=2020-01-01"]).await;
}

#[tokio::test]
async fn a_sample_says_that_it_is_one() {
    let world = World::new();
    fill(&world, "t", (2, 20), "1\n", 60);
    let text = last_lines(&world.check(&[]).await);
    assert!(
        text.contains("No drift in the 10 of 40 objects that were read."),
        "{text}"
    );
    assert!(text.contains("This was a sample"), "{text}");
    let text = last_lines(&world.with_config("sample.full = true").check(&[]).await);
    assert!(text.contains("No drift found.") && !text.contains("sample"), "{text}");
}

#[tokio::test]
async fn overdue_listings_wait_for_new_objects_and_then_catch_up() {
    let mut world = World::paging_by(10).with_state().at_hour(1);
    fill(&world, "t", (100, 10), "1\n", 30 * DAY);
    world.check(&[]).await;
    (0..100)
        .step_by(10)
        .for_each(|number| world.write(&format!("t/dt={}/0", day(number)), "1.5\n", 0));
    world.days_later = 14;
    (0..200).for_each(|part| world.write(&format!("t/dt={}/new{part}", day(99)), "1\n", 60));
    world.config = format!("sample.usd = {:.9}", 130.0 * LIST);
    let first = world.audit().await.tables[0].coverage;
    assert!(first.objects_unread == 0 && first.partitions_unlisted > 20, "{first:?}");
    world.days_later += 1;
    world.audit().await;
    world.days_later += 1;
    let report = world.audit().await;
    assert_eq!(
        (
            report.tables[0].coverage.partitions_unlisted,
            report.findings[0].partition_count
        ),
        (0, 10)
    );
}
