//! Delta tables whose logs are written by hand, as Spark writes them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListArray, StringArray};
use arrow::datatypes::Int64Type;
use gluedrift_core::verdict::{Basis, Status};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::*;

const EMPTY_ON_3: &str = "warning all_null_column note in dt=3";

/// What Spark leaves in Glue.
fn placeholder() -> TableBuilder {
    let mut table = csv("col array<string>")
        .parameter("spark.sql.sources.provider", "DELTA")
        .property("path", "s3a://lake/t");
    table.storage().location = Some("s3://lake/warehouse/t-__PLACEHOLDER__".into());
    table.storage().input_format = Some("org.apache.hadoop.mapred.SequenceFileInputFormat".into());
    table
}

fn metadata(columns: &[(&str, impl serde::Serialize)]) -> Value {
    let field = |(name, kind): &(&str, _)| json!({"name": name, "type": kind, "nullable": true, "metadata": {}});
    let schema = json!({"type": "struct", "fields": columns.iter().map(field).collect_vec()}).to_string();
    json!({"metaData": {"id": "1", "format": {"provider": "parquet", "options": {}}, "schemaString": schema,
        "partitionColumns": ["dt"], "configuration": {}}})
}

fn protocol(feature: &str) -> Value {
    json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": [feature], "writerFeatures": [feature]}})
}

struct Delta {
    world: World,
    version: u64,
}

impl Delta {
    fn new() -> Self {
        let mut table = Self {
            world: World::new().with_state(),
            version: 0,
        };
        table.world.create(&placeholder());
        table.commit([
            protocol("deletionVectors"),
            metadata(&[("id", "long"), ("note", "string"), ("dt", "string")]),
        ]);
        table
    }

    fn three_days() -> Self {
        let mut table = Self::new();
        table.commit([
            table.counted("1", "a", 0),
            table.counted("2", "a", 0),
            table.counted("3", "a", 100),
        ]);
        table
    }

    fn commit(&mut self, actions: impl IntoIterator<Item = Value>) {
        self.world.store.add(
            &format!("t/_delta_log/{:020}.json", self.version),
            actions.into_iter().join("\n"),
        );
        self.version += 1;
    }

    fn add(&self, dt: &str, name: &str, body: Vec<u8>) -> Value {
        let size = body.len();
        let path = format!("dt={dt}/{name}");
        self.world.store.add(&format!("t/{path}"), body);
        json!({"add": {"path": path.replace('%', "%25").replace(' ', "%20"), "partitionValues": {"dt": dt}, "size": size,
            "modificationTime": self.version, "dataChange": true}})
    }

    /// A file of 100 rows, `nulls` of which lack a note. Its bytes are no Parquet.
    fn counted(&self, dt: &str, name: &str, nulls: u64) -> Value {
        let mut add = self.add(dt, name, b"rows".to_vec());
        add["add"]["stats"] = json!({"numRecords": 100, "nullCount": {"id": 0, "note": nulls}})
            .to_string()
            .into();
        add
    }

    /// A real file without statistics in the log.
    fn uncounted(&self, dt: &str, name: &str, note: Option<&str>) -> Value {
        let (id, note): (ArrayRef, ArrayRef) = (
            Arc::new(Int64Array::from(vec![1])),
            Arc::new(StringArray::from(vec![note])),
        );
        self.add(dt, name, parquet_file(vec![("id", id), ("note", note)]))
    }

    fn data_gets(&self) -> usize {
        self.world
            .store
            .take_requests()
            .gets
            .iter()
            .filter(|key| !key.contains("_delta_log"))
            .count()
    }
}

fn remove(path: &str) -> Value {
    json!({"remove": {"path": path, "dataChange": true}})
}

#[tokio::test]
async fn ten_thousand_files_behind_sparks_placeholder_are_audited_without_opening_one() {
    let mut table = Delta::new();
    let file = |at: usize| {
        table.counted(
            &day(at / 100),
            &format!("{at} 50%"),
            if at / 100 == 70 { 100 } else { 1 },
        )
    };
    table.commit((0..10_000).map(file).collect_vec());
    let expected = format!("warning all_null_column note in dt={}", day(70));
    assert_eq!(
        table.world.check(&[&expected]).await.tables[0].coverage.objects_seen,
        10_000
    );
    assert_eq!(table.data_gets(), 0);
    table.world.check(&[&expected]).await;
    assert_eq!(table.world.store.take_requests().gets, [""; 0]);
}

#[tokio::test]
async fn removed_files_and_added_columns_raise_no_alarm() {
    let mut table = Delta::three_days();
    table.world.check(&[EMPTY_ON_3]).await;
    table.commit([
        remove("dt=3/a"),
        metadata(&[
            ("id", "long"),
            ("note", "string"),
            ("dt", "string"),
            ("late", "integer"),
        ]),
    ]);
    table.world.store.remove("t/dt=3/a");
    for _ in ["with state", "without"] {
        let report = table.world.check(&[]).await;
        assert_eq!(
            report.findings.iter().map(brief).collect_vec(),
            ["info all_null_column late in dt=2 dt=1"]
        );
        assert_eq!(table.data_gets(), 0);
        table.world.state = None;
    }
}

#[tokio::test]
async fn a_deletion_vector_leaves_only_what_is_proven() {
    let gone = "error unreadable_file in dt=3";
    for (nulls, deleted, is_tight, storage, expected) in [
        (100, 10, Some(false), "i", &[EMPTY_ON_3][..]),
        (100, 100, Some(false), "i", &[]),
        // The ten values may be the deleted rows, or not.
        (90, 10, Some(false), "i", &[]),
        (90, 10, None, "i", &[]),
        (90, 10, Some(true), "i", &[EMPTY_ON_3]),
        (0, 10, None, "p", &[gone]),
    ] {
        let mut table = Delta::three_days();
        let mut add = table.counted("3", "a", nulls);
        let stats = json!({"numRecords": 100, "nullCount": {"id": 0, "note": nulls}, "tightBounds": is_tight});
        add["add"]["stats"] = stats.to_string().into();
        let place = if storage == "p" {
            "s3://lake/t/vector.bin"
        } else {
            "00000"
        };
        add["add"]["deletionVector"] =
            json!({"storageType": storage, "pathOrInlineDv": place, "sizeInBytes": 4, "cardinality": deleted});
        table.commit([remove("dt=3/a"), add]);
        table.world.check(expected).await;
        assert_eq!(table.data_gets(), 0);
    }
}

#[tokio::test]
async fn without_statistics_as_few_footers_are_read_as_it_takes_and_only_once() {
    let mut table = Delta::new();
    let days = [("1", Some("a")), ("2", Some("a")), ("3", None)];
    let files = days
        .iter()
        .cartesian_product(0..30)
        .map(|((dt, note), at)| table.uncounted(dt, &at.to_string(), *note));
    table.commit(files.collect_vec());
    let basis = async |table: &Delta| table.world.check(&[EMPTY_ON_3]).await.findings[0].evidence.basis;
    let state = table.world.state.take();
    assert_eq!((basis(&table).await, table.data_gets()), (Basis::Sampled, 1 + 1 + 21));
    table.world.state = state;
    assert_eq!((basis(&table).await, table.data_gets()), (Basis::Proven, 1 + 1 + 30));
    assert_eq!((basis(&table).await, table.data_gets()), (Basis::Proven, 0));
    table.commit([table.uncounted("3", "later", None)]);
    assert_eq!(basis(&table).await, Basis::Proven);
    assert!(
        table.data_gets() <= 2,
        "files that were known to be empty were read again"
    );
    table.commit([table.add("4", "broken", b"no Parquet".to_vec())]);
    assert!(matches!(outcome(&table.world.audit().await), (Status::Partial, why) if why.contains("dt=4/broken")));
}

#[tokio::test]
async fn a_table_made_anew_in_the_same_place_is_read_anew() {
    let mut table = Delta::three_days();
    table.world.check(&[EMPTY_ON_3]).await;
    table.version = 1;
    table.commit([table.counted("1", "b", 0)]);
    table.world.check(&[]).await;
}

#[tokio::test]
async fn an_unknown_feature_or_a_damaged_log_is_never_clean_and_shows_no_value() {
    let mut table = Delta::three_days();
    table.commit([protocol("fromTheFuture")]);
    assert!(matches!(outcome(&table.world.audit().await), (Status::Skipped, why) if why.contains("fromTheFuture")));
    table.version -= 1;
    table.commit([json!({"add": {"path": "a", "size": "zq7secret"}})]);
    assert!(matches!(outcome(&table.world.audit().await), (Status::Failed, why) if !why.contains("zq7")));
}

#[tokio::test]
async fn a_plain_table_over_its_folder_is_one_finding_and_is_never_repaired() {
    let mut table = Delta::new();
    table.commit([
        table.uncounted("1", "a", Some("x")),
        table.uncounted("2", "a", Some("x")),
    ]);
    let plain = parquet("id bigint, note string").keys("dt string");
    table.world.create(&plain);
    table.world.register(&plain, "dt=1", "t/dt=1/");
    table.world.register(&plain, "dt=2", "t/dt=2/");
    table.world.check(&["warning format_mismatch"]).await;
    table.commit([
        remove("dt=1/a"),
        table.uncounted("1", "b", Some("y")),
        table.uncounted("3", "a", None),
    ]);
    table.world.check(&["error format_mismatch"]).await;
    let desk = Desk::allowing("backfill");
    for (key, body) in table.world.store.contents() {
        drop(desk.world.store.add(&key, body));
    }
    desk.world.create(&plain);
    assert!(desk.sync().await.reason.is_some_and(|why| why.contains("Delta Lake")));
    assert_eq!(desk.writes(), 0);
}

#[tokio::test]
async fn a_log_that_another_writer_has_left_behind_is_no_fault() {
    let mut table = Delta::new();
    table.commit([table.uncounted("1", "a", Some("x"))]);
    table.uncounted("1", "b", Some("x"));
    for (key, body) in table
        .world
        .store
        .contents()
        .into_iter()
        .filter(|(key, _)| !key.ends_with("/b"))
    {
        table.world.store.add_aged(&key, body, 9 * DAY, Default::default());
    }
    table.world.create(&parquet("id bigint, note string"));
    table.world.check(&[]).await;
}

#[tokio::test]
async fn a_count_that_may_not_mean_what_it_seems_to_is_checked_in_the_file() {
    let mut table = Delta::new();
    let names = (0..32).map(|at| format!("c{at}")).collect_vec();
    let list = json!({"type": "array", "elementType": "long", "containsNull": true});
    let leading = [("moved", json!("long")), ("xs", list), ("dt", json!("string"))];
    let columns = leading
        .into_iter()
        .chain(names.iter().map(|name| (name.as_str(), json!("long"))))
        .collect_vec();
    let empty_list = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([])]);
    let body = parquet_file(vec![
        ("moved", Arc::new(Int64Array::from(vec![1]))),
        ("xs", Arc::new(empty_list)),
    ]);
    let mut add = table.add("1", "a", body);
    // As delta-rs counted an empty list, when `moved` was still past the columns that are counted.
    let counts: serde_json::Map<_, _> = names
        .iter()
        .map(|name| (name.clone(), json!(0)))
        .chain([("xs".into(), json!(1))])
        .collect();
    add["add"]["stats"] = json!({"numRecords": 1, "nullCount": counts}).to_string().into();
    table.commit([metadata(&columns), add]);
    assert_eq!(table.world.check(&[]).await.findings, []);
}
