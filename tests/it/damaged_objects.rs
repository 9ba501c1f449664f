//! Damage that only the whole of an object shows.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use gluedrift_core::table::library;
use gluedrift_core::verdict::Status;
use orc_rust::proto::stream::Kind as Stream;
use orc_rust::proto::r#type::Kind;

use crate::support::*;

const COLUMNS: &str = "id bigint, word string";
const UNREADABLE: &[&str] = &["error unreadable_file"];
const ROWS: u64 = 40_000;

fn word(row: u64) -> String {
    format!(
        "w{:032x}{:032x}",
        xxhash_rust::xxh3::xxh3_128(&row.to_le_bytes()),
        xxhash_rust::xxh3::xxh3_128(&row.to_be_bytes())
    )
}

fn columns() -> Vec<(&'static str, ArrayRef)> {
    let words = StringArray::from_iter_values((0..ROWS).map(word));
    vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS as i64))),
        ("word", Arc::new(words)),
    ]
}

fn text(rows: u64) -> String {
    (0..rows)
        .map(|row| format!("{{\"id\":{row},\"word\":\"{}\"}}\n", word(row)))
        .collect()
}

fn orc_file(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut file = Vec::new();
    let mut writer = orc_rust::ArrowWriterBuilder::new(&mut file, batch.schema())
        .try_build()
        .unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
    file
}

async fn check_with(config: &str, table: &TableBuilder, name: &str, body: &[u8], expected: &[&str]) {
    let world = World::new().with_state().with_config(config);
    world.add(table, [(name, body)]);
    world.check(expected).await;
}

#[tokio::test]
async fn compressed_text_that_is_cut_past_its_head_is_unreadable() {
    let text = text(ROWS);
    for (name, whole) in [
        ("a.gz", gzip(text.as_bytes())),
        ("a.zst", zstd::encode_all(text.as_bytes(), 1).unwrap()),
    ] {
        assert!(whole.len() * 9 / 10 > 1 << 20);
        check_with("", &json(COLUMNS), name, &whole, &[]).await;
        check_with("", &json(COLUMNS), name, &whole[..whole.len() * 9 / 10], UNREADABLE).await;
    }
}

#[tokio::test]
async fn what_inflates_before_a_checksum_fails_is_not_judged() {
    let whole = gzip(text(300).as_bytes());
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut body = whole.clone();
        body[rng.usize(20..whole.len() - 10)] ^= 1 << rng.u8(..8);
        check(json(COLUMNS), &[("a.gz", body)], UNREADABLE).await;
    }
}

#[tokio::test]
async fn a_file_that_has_lost_a_part_under_a_sound_footer_is_unreadable() {
    for (table, whole) in [
        (parquet(COLUMNS), parquet_file(columns())),
        (table(library::ORC, COLUMNS), orc_file(columns())),
    ] {
        check_with("", &table, "a", &whole, &[]).await;
        check_with("", &table, "a", &[&whole[..1000], &whole[9000..]].concat(), UNREADABLE).await;
    }
}

#[tokio::test]
async fn a_deep_audit_reads_again_what_is_known_by_its_footer_and_finds_zeroed_pages() {
    let mut file = parquet_file(columns());
    let length = file.len();
    file[length / 10..length * 9 / 10].fill(0);
    let world = World::new().with_state();
    world.add(
        &parquet(COLUMNS),
        [("sound", parquet_file(columns())), ("zeroed", file)],
    );
    world.check(&[]).await;
    let world = world.with_config("sample.deep = true");
    let report = world.check(UNREADABLE).await;
    assert_eq!(report.findings[0].evidence.count, Some(1));
    world.check(UNREADABLE).await;
    assert_eq!(world.store.take_requests().gets, [""; 0]);
    world.with_config("").check(UNREADABLE).await;
}

#[tokio::test]
async fn a_deep_audit_decodes_an_orc_timestamp_in_the_year_9999() {
    let one = |number: u64| orc_chunk(&[vec![0xff], varint(number)].concat(), true);
    let seconds_since_2015 = 251_982_144_000;
    let file = orc_with_stripe(
        vec![orc_type(Kind::Struct, &[1]), orc_type(Kind::Timestamp, &[])],
        &[
            (1, Stream::Data, one(2 * seconds_since_2015)),
            (1, Stream::Secondary, one(0)),
        ],
    );
    let world = World::new().with_config("sample.deep = true");
    world.add(&table(library::ORC, "n timestamp"), [("a", file)]);
    assert_eq!(outcome(&world.audit().await), (Status::Audited, ""));
}
