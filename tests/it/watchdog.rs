//! A table that ends the process.

use gluedrift::report::Report;
use gluedrift_core::verdict::Status;
use tokio_util::sync::CancellationToken;

use crate::support::*;

fn lake() -> World {
    let world = World::new().with_state();
    for name in ["a", "poison", "z"] {
        world.add(&csv("n int").named(name), [("part", "1.5\n")]);
    }
    world
}

/// The next day's run, which dies if it makes such a call. Then its report is `None`.
async fn run(world: &mut World, fatal: &str) -> Option<Report> {
    let killed = CancellationToken::new();
    let kill = killed.clone();
    world.faults.clear();
    world
        .faults
        .always(fatal, Effect::Race(Box::new(move || kill.cancel())));
    world.days_later += 1;
    killed.run_until_cancelled(world.audit()).await
}

fn statuses(report: Option<Report>) -> Vec<Status> {
    report
        .into_iter()
        .flat_map(|report| report.tables)
        .map(|table| table.status)
        .collect()
}

#[tokio::test]
async fn it_is_set_aside_by_the_third_run_and_tried_again_now_and_then() {
    let mut world = lake();
    for _ in 0..2 {
        assert!(run(&mut world, "list poison").await.is_none());
    }
    let third = run(&mut world, "list poison").await;
    assert_eq!(third.as_ref().unwrap().findings.len(), 2);
    assert_eq!(statuses(third), [Status::Audited, Status::Failed, Status::Audited]);
    let mut tries = Vec::new();
    for day in 1..=25 {
        if run(&mut world, "list poison").await.is_none() {
            tries.push(day);
        }
    }
    assert_eq!(tries, [3, 9, 21]);

    world.days_later += 30;
    assert_eq!(statuses(run(&mut world, "nothing").await)[1], Status::Failed);
    assert_eq!(statuses(run(&mut world, "nothing").await), [Status::Audited; 3]);
}

#[tokio::test]
async fn one_killed_run_blames_no_table() {
    let mut world = lake();
    for _ in 0..3 {
        assert!(run(&mut world, "list poison").await.is_none());
        assert_eq!(statuses(run(&mut world, "nothing").await), [Status::Audited; 3]);
    }
}
