//! A decoder's panic costs one object, and its text is shown nowhere. Any other panic costs one table at most.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use gluedrift::audit::{Audit, RunStart};
use gluedrift::report::Report;
use gluedrift_cloud::service::Meter;
use gluedrift_cloud::state::State;
use gluedrift_cloud::store::Store;
use gluedrift_core::extent::Limit;
use gluedrift_core::object::Uri;
use gluedrift_core::table::{Definition, library};
use gluedrift_core::verdict::Status;
use gluedrift_formats::{Chunks, Depth, Fetch, Source};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{CompressionKind, Footer, StripeFooter, StripeInformation};
use prost::Message;
use serde_json::json;

use crate::support::*;

/// Its writer's time zone is one that does not exist. With padding, that lies outside the tail that is fetched first.
fn orc_that_panics(padding: usize) -> Vec<u8> {
    let own_footer = StripeFooter {
        columns: vec![Default::default(); 2],
        writer_timezone: Some("secret".into()),
        ..StripeFooter::default()
    };
    let own_footer = orc_chunk(&own_footer.encode_to_vec(), true);
    let stripe = StripeInformation {
        offset: Some(3),
        footer_length: Some(own_footer.len() as u64),
        number_of_rows: Some(1),
        ..StripeInformation::default()
    };
    let types = vec![orc_type(Kind::Struct, &[1]), orc_type(Kind::String, &[])];
    let footer = Footer {
        types,
        stripes: vec![stripe],
        number_of_rows: Some(1),
        ..Footer::default()
    };
    let tail = orc_tail(
        &orc_chunk(&footer.encode_to_vec(), true),
        CompressionKind::Zlib,
        256 << 10,
    );
    [b"ORC".into(), own_footer, vec![0; padding], tail].concat()
}

#[test]
fn a_librarys_panic_costs_one_object_and_prints_nothing() {
    for (mut table, broken) in [
        (table(library::ORC, "n varchar(1)"), orc_that_panics(0)),
        (table(library::ORC, "n varchar(1)"), orc_that_panics(1 << 20)),
    ] {
        let folder = tempfile::TempDir::new().unwrap();
        table.storage().location = Some("t/".into());
        let catalog = json!({ "TableList": [table.0] }).to_string().into_bytes();
        std::fs::create_dir(folder.path().join("t")).unwrap();
        for (name, body) in [
            ("tables.json", catalog),
            ("t/a", broken),
            ("t/b", b"only,text\n".into()),
        ] {
            std::fs::write(folder.path().join(name), body).unwrap();
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_gluedrift"));
        command
            .args(["audit", "--catalog", "tables.json", "--full", "--format", "json"])
            .current_dir(folder.path());
        let output = command
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .output()
            .unwrap();
        assert_eq!(
            (output.status.code(), String::from_utf8_lossy(&output.stderr)),
            (Some(2), "".into())
        );
        let report: Report = serde_json::from_slice(&output.stdout).unwrap();
        let (status, reason) = outcome(&report);
        assert!(
            status == Status::Partial && reason.ends_with("/t/a was not checked in full: the decoder crashed on it")
        );
        assert!(
            problems(&report).contains(&"error format_mismatch".into()),
            "{:?}",
            report.findings
        );
    }
}

/// The process prints a panic only where `is_decoding` is false.
#[test]
fn every_thread_that_decodes_is_guarded() {
    let avro = avro_header(
        r#"{"type":"record","name":"r","fields":[{"name":"n","type":"long"}]}"#,
        "null",
    );
    let line = format!("{}\n", "1".repeat(1023));
    for (table, head, size) in [
        (parquet("n int"), Vec::new(), 1 << 20),
        (table(library::ORC, "n int"), Vec::new(), 1 << 20),
        (
            table(library::AVRO, "n int"),
            [avro, avro_block(600, &[2; 600])].concat(),
            1 << 20,
        ),
        (json("n int"), b"{}\n".repeat(200), 1 << 20),
        // Large enough to be shared among the cores.
        (csv("n int"), line.repeat(512).into(), 1 << 30),
    ] {
        let guarded = Arc::new(Mutex::new(Vec::new()));
        let noted = guarded.clone();
        let fetch: Fetch = Arc::new(move |_| -> Chunks {
            noted.lock().unwrap().push(gluedrift_formats::is_decoding());
            panic!("secret")
        });
        let definition = Definition::new(table_id(), table.0, false, 0).ok().unwrap();
        let source = Source::new(size, vec![(0, head.into())], Some(fetch));
        let spec = &definition.storage.spec;
        let profile = gluedrift_formats::read(&source, "a", spec.as_ref().ok().unwrap(), Depth::Whole).unwrap();
        assert_eq!(profile.limit(), Some(Limit::Crash));
        let guarded = guarded.lock().unwrap();
        assert!(
            !guarded.is_empty() && !guarded.contains(&false) && !gluedrift_formats::is_decoding(),
            "{guarded:?}"
        );
    }
}

#[tokio::test]
async fn a_panic_while_streaming_costs_one_object() {
    let world = World::new().with_config("sample.full = true").with_state();
    world.add(
        &csv("n int"),
        [("large", "1\n".repeat(1 << 20)), ("small", "1.5\n".into())],
    );
    world.faults.always("get t/large", Effect::Panic("secret"));
    let report = world.audit().await;
    let expected = "s3://lake/t/large was not checked in full: the decoder crashed on it";
    assert_eq!(
        (outcome(&report), problems(&report)),
        ((Status::Partial, expected), vec!["error type_drift n".into()])
    );
    assert!(!serde_json::to_string(&report).unwrap().contains("secret"));
}

/// `t` has two partitions, of which one drifts. So does `u`.
fn two_tables() -> World {
    let world = World::new();
    for name in ["t", "u"] {
        world.add(
            &csv("n int").keys("dt string").named(name),
            [("dt=1/a", "1\n"), ("dt=2/a", "1.5\n")],
        );
    }
    world
}

#[track_caller]
fn assert_costs_only_the_first_table(report: &Report, status: Status) {
    assert!(
        outcome(report).0 == status && outcome(report).1.contains("gluedrift crashed"),
        "{:?}",
        report.tables
    );
    assert_eq!(report.tables[1].status, Status::Audited);
    assert_eq!(report.findings.len(), if status == Status::Partial { 2 } else { 1 });
    assert!(!serde_json::to_string(report).unwrap().contains("secret"));
}

#[tokio::test]
async fn a_panic_outside_the_decoders_costs_one_table_or_partition() {
    // A small object is fetched by its partition's task, which also runs the rules on it.
    for (call, status) in [
        ("partitions shop.t", Status::Failed),
        ("list t/", Status::Failed),
        ("get t/dt=1/", Status::Partial),
    ] {
        let world = two_tables();
        world.faults.always(call, Effect::Panic("secret"));
        assert_costs_only_the_first_table(&world.audit().await, status);
    }
}

#[tokio::test]
async fn a_panic_in_one_tables_state_costs_that_table() {
    for call in ["get", "put"] {
        let world = two_tables();
        let meter = Meter::unlimited();
        let config = Default::default();
        world
            .faults
            .always(&format!("{call} tables/us-east-1/shop/t.bin"), Effect::Panic("secret"));
        let files = Faulty {
            inner: MemoryStore::paging_by(1000).into(),
            faults: world.faults.clone(),
        };
        let state = State::open(Store::new(Arc::new(files), meter.clone()), Uri::typed("s3://state"))
            .await
            .unwrap();
        let connections = &[world.connection(&meter)];
        let pins = &HashMap::new();
        let audit = Audit {
            holds_lease: false,
            connections,
            config: &config,
            state: Some(&state),
            meter: &meter,
            pins,
        };
        let report = audit.run(&RunStart::now(), |_, _| {}).await.unwrap().report;
        assert_costs_only_the_first_table(&report, Status::Failed);
    }
}
