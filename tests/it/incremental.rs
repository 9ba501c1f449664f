//! With state, every object is read once, and what is listed and stored follows what may have changed.

use gluedrift::report::Report;
use gluedrift_core::object::{ColdClass, Tier};
use gluedrift_core::verdict::Status;
use itertools::Itertools;

use crate::support::*;

const CACHE: &str = "tables/us-east-1/shop/t.bin";

fn daily() -> TableBuilder {
    csv("n int").keys("dt string")
}

fn projected() -> TableBuilder {
    daily().projecting("dt", "type=date; format=yyyy-MM-dd; range=2020-01-01,NOW")
}

/// So many days of eight objects each, all written a month ago.
fn old_days(table: &TableBuilder, days: usize) -> World {
    let world = World::paging_by(10).with_state();
    world.create(table);
    for number in 0..days {
        let name = format!("dt={}", day(number));
        (0..8).for_each(|part| world.write(&format!("t/{name}/{part}"), "1\n", 30 * DAY));
        world.register(table, &name, &format!("t/{name}/"));
    }
    world
}

/// A flat folder that gains 50 objects a day, with names in no order.
fn grow_flat(world: &World, day: i64, age: i64) {
    for number in 0..50 {
        let name = xxhash_rust::xxh3::xxh3_64(&(day * 50 + number).to_le_bytes());
        world.write(&format!("t/{name:016x}-{day}"), "1\n", age + number);
    }
}

fn gets(world: &World) -> Vec<String> {
    world.store.take_requests().gets
}

fn unread(report: &Report) -> u64 {
    report.tables[0].coverage.objects_unread
}

#[tokio::test]
async fn every_new_object_is_read_once_and_to_its_end() {
    let mut world = World::paging_by(10).with_state();
    world.create(&daily());
    for number in 0..20 {
        let name = format!("dt={}", day(number));
        let keys = (0..70).map(|part| format!("t/{name}/{part:02}")).collect_vec();
        keys.iter().for_each(|key| world.write(key, "1\n", 60));
        world.register(&daily(), &name, &format!("t/{name}/"));
        assert_eq!(unread(&world.check(&[]).await), 0);
        assert_eq!(gets(&world).into_iter().sorted().collect_vec(), keys);
        world.days_later += 1;
    }
    let filler = "1234567\n".repeat(100_000);
    world.write(&format!("t/dt={}/large", day(19)), format!("{filler}1.5\n{filler}"), 60);
    world.check(&["error type_drift n in dt=2020-01-20"]).await;
}

#[tokio::test]
async fn quiet_folders_have_their_turn_within_a_week_on_any_schedule() {
    let weekdays = (1..=9).filter(|day| day % 7 < 5).collect_vec();
    for (table, days) in [daily(), projected()]
        .iter()
        .cartesian_product([(1..=7).collect(), weekdays, vec![7]])
    {
        let mut world = old_days(table, 70);
        world.check(&[]).await;
        (0..70).for_each(|number| world.write(&format!("t/dt={}/0", day(number)), "many\n", 0));
        for days_later in &days {
            world.days_later = *days_later;
            world.audit().await;
        }
        assert_eq!(world.audit().await.findings[0].partition_count, 70, "{days:?}");
    }
}

#[tokio::test]
async fn a_week_of_runs_lists_a_quiet_table_about_once_and_keeps_its_findings() {
    for table in [daily(), projected()] {
        let mut world = old_days(&table, 140);
        world.write("t/dt=2020-02-20/0", "1.5\n", 30 * DAY);
        let drift = ["error type_drift n in dt=2020-02-20"];
        world.check(&drift).await;
        let mut lists = 0;
        for days_later in 1..=7 {
            world.days_later = days_later;
            assert_eq!(world.check(&drift).await.tables[0].coverage.objects_read, 1120);
            lists += world.store.take_requests().lists;
        }
        assert!((112..2 * 112).contains(&lists), "{lists} listings of 112 pages");
    }
}

#[tokio::test]
async fn a_new_folder_among_quiet_ones_is_read_by_the_next_run() {
    let table = csv("n int")
        .keys("region string, month int")
        .projecting("region", "type=enum; values=ap,eu,me,us")
        .projecting("month", "type=integer; range=1,12");
    for folder in ["region=eu/month=10", "region=me/month=1", "region=ap/month=1"] {
        let mut world = World::paging_by(10).with_state();
        world.create(&table);
        for (region, month, part) in itertools::iproduct!(["eu", "us"], 1..=9, 0..20) {
            world.write(
                &format!("t/region={region}/month={month}/{part}"),
                "1\n",
                (10 - month) * 30 * DAY,
            );
        }
        world.check(&[]).await;
        world.hours_later += 1;
        world.write(&format!("t/{folder}/0"), "1.5\n", 0);
        world.check(&[&format!("error type_drift n in {folder}")]).await;
        assert!(world.store.take_requests().lists < 30, "it listed everything");
    }
}

#[tokio::test]
async fn a_listing_that_a_budget_stops_goes_on_next_time() {
    for (table, folders) in [(csv("n int"), 1), (daily(), 60), (projected(), 60)] {
        let mut world = World::paging_by(10).with_state().with_config("budget.requests = 100");
        let folder = |n: usize| {
            if folders == 1 {
                String::new()
            } else {
                format!("dt={}/", day(n / 10))
            }
        };
        let file = |n: usize| {
            (
                format!("{}{n:03}", folder(n)),
                if n % 200 == 199 { "1.5\n" } else { "1\n" },
            )
        };
        world.add(&table, (0..600).map(file));
        let mut fetched = std::collections::HashSet::new();
        for _ in 0..50 {
            let report = world.audit().await;
            fetched.extend(gets(&world));
            assert!(report.tables[0].coverage.objects_read as usize <= fetched.len());
            world.hours_later += 1;
        }
        assert_eq!(fetched.len(), 600, "{folders} folders");
    }
}

#[tokio::test]
async fn the_state_does_not_grow_with_healthy_objects() {
    let size_after = async |objects: usize| {
        let mut world = World::new().with_state();
        let name = |n: usize| xxhash_rust::xxh3::xxh3_64(&n.to_le_bytes());
        world.add(
            &daily(),
            (0..10 * objects).map(|n| (format!("dt={}/{:x}", day(n % 10), name(n)), "1\n")),
        );
        world.check(&[]).await;
        world.days_later = 15;
        let report = world.check(&[]).await;
        assert_eq!(
            (report.tables[0].coverage.objects_read, gets(&world).len()),
            (10 * objects as u64, 0)
        );
        world.state_files().contents()[CACHE].len()
    };
    let (few, many) = (size_after(5).await, size_after(500).await);
    assert!(many < few * 3 / 2, "{few} and {many} bytes");
}

#[tokio::test]
async fn a_flat_folder_is_read_afresh_only_where_it_changed() {
    let mut world = World::paging_by(20).with_state().at_hour(12);
    world.create(&csv("n int"));
    (0..30).for_each(|day| grow_flat(&world, day, (40 - day) * DAY));
    world.check(&[]).await;
    world.days_later += 1;

    // New objects come between the old ones, and the oldest day expires.
    grow_flat(&world, 40, 0);
    world
        .store
        .contents()
        .keys()
        .filter(|key| key.ends_with("-0"))
        .for_each(|key| world.store.remove(key));
    assert_eq!(world.check(&[]).await.tables[0].coverage.objects_read, 1500);
    assert_eq!(gets(&world).len(), 50);

    // An overwrite that keeps its time is found too.
    let key = world
        .store
        .contents()
        .into_keys()
        .find(|key| key.ends_with("-7"))
        .unwrap();
    world.write(&key, "1.5\n", 34 * DAY + 25);
    world.check(&["error type_drift n"]).await;
    assert!(gets(&world).len() <= 20);
}

#[tokio::test]
async fn a_folder_of_any_length_is_read_whole_in_one_run() {
    for config in ["", "sample.full = true"] {
        let world = World::paging_by(2).with_state().with_config(config);
        world.add(
            &csv("n int"),
            (0..400).map(|n| (format!("{n:03}"), if n == 3 { "1.5\n" } else { "1\n" })),
        );
        assert_eq!(unread(&world.check(&["error type_drift n"]).await), 0);
        assert_eq!(gets(&world).len(), 400, "{config}");
        assert_eq!(
            world.check(&["error type_drift n"]).await.tables[0]
                .coverage
                .objects_read,
            400
        );
        assert_eq!(gets(&world).len(), 0, "{config}");
    }
}

#[tokio::test]
async fn a_verdict_that_a_new_type_brings_names_the_object_that_has_it() {
    for age in [0, 30 * DAY] {
        let world = World::new().with_state();
        world.create(&csv("n bigint"));
        for (name, number) in [("a", "1\n"), ("b", "5000000000\n"), ("c", "2\n")] {
            world.write(&format!("t/{name}"), number, age);
        }
        world.check(&[]).await;
        world.create(&csv("n int"));
        let report = world.check(&["error type_drift n"]).await;
        assert_eq!(report.findings[0].evidence.examples[0].object, "s3://lake/t/b");
        world.store.remove("t/b");
        world.check(&[]).await;
    }
}

#[tokio::test]
async fn an_object_that_cannot_be_read_keeps_its_table_partial_while_its_folder_is_quiet() {
    let mut world = old_days(&daily(), 70);
    world.faults.deny("get t/dt=2020-01-20/3");
    for days_later in 0..4 {
        world.days_later = days_later;
        let report = world.audit().await;
        assert_eq!((outcome(&report).0, unread(&report)), (Status::Partial, 1));
    }
}

#[tokio::test]
async fn a_mended_example_in_a_quiet_folder_clears_on_the_next_run() {
    for number in [10, 20, 30] {
        let mut world = old_days(&daily(), 70);
        let key = format!("t/dt={}/0", day(number));
        world.write(&key, "1.5\n", 30 * DAY);
        assert_eq!(problems(&world.audit().await).len(), 1);
        world.write(&key, "1\n", 0);
        world.hours_later += 1;
        world.check(&[]).await;
    }
}

#[tokio::test]
async fn objects_that_were_left_as_cold_become_backlog_on_request() {
    let world = old_days(&daily(), 70);
    let key = format!("t/dt={}/0", day(20));
    let tier = Tier::Cold(ColdClass::IntelligentTiering);
    world.store.add_aged(&key, "1.5\n", 90 * DAY, tier);
    assert_eq!(world.check(&[]).await.tables[0].coverage.objects_cold, 1);
    let world = world.with_config("sample.cold = true");
    world.check(&["error type_drift n in dt=2020-01-21"]).await;
}
