//! Files that would overflow a library's stack, exhaust memory or never end. No guard catches that, so each must be
//! refused before the library sees it.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use gluedrift_core::extent::Limit;
use gluedrift_core::format::{Format, ReadSpec};
use gluedrift_core::profile::{Fault, Profile};
use gluedrift_core::table::Definition;
use gluedrift_core::types::{DataType, Field};
use gluedrift_formats::{Depth, Interruption, Source};
use itertools::Itertools;
use orc_rust::proto::CompressionKind;
use orc_rust::proto::stream::Kind as Stream;
use orc_rust::proto::r#type::Kind;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use crate::support::*;

const PARQUET: Format = Format::Parquet { by_position: false };
const ORC: Format = Format::Orc { by_position: false };
const AVRO: Format = Format::Avro { literal: None };
const TOO_DEEP: Fault = Fault::Unchecked(Limit::Depth);
const TOO_LARGE: Fault = Fault::Unchecked(Limit::Block);
const NUMBERS: &str = r#"{"type":"record","name":"r","fields":[{"name":"n","type":"long"}]}"#;

/// As `n varchar(1)`, which no statistics can vouch for.
fn read(format: Format, file: Vec<u8>) -> Profile {
    let spec = ReadSpec::new(format, vec![Field::new("n", DataType::Varchar(1))]);
    gluedrift_formats::read(&Source::whole(file), "a", &spec, Depth::Whole).unwrap()
}

fn faults(format: Format, file: Vec<u8>) -> Vec<Fault> {
    read(format, file).faults.into_iter().map(|(fault, _)| fault).collect()
}

/// 64 GiB in zstd.
fn bomb() -> Vec<u8> {
    zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap().repeat(64 << 10)
}

/// A footer with no rows, whose schema has an element for each number of children.
fn parquet_of_groups(children: &[u64]) -> Vec<u8> {
    let element = |count: &u64| match count {
        0 => b"\x15\x02\x25\x02\x18\x01n\0".into(),
        _ => [&b"\x35\x02\x18\x01n\x15"[..], &zigzag(*count), b"\0"].concat(),
    };
    let schema = [
        varint(children.len() as u64),
        children.iter().flat_map(element).collect(),
    ]
    .concat();
    parquet_with_footer(
        b"PAR1",
        &[&b"\x15\x02\x19\xfc"[..], &schema, b"\x16\0\x19\x0c\0"].concat(),
    )
}

#[test]
fn a_parquet_schema_nests_no_deeper_than_128() {
    let nested = |depth: usize| parquet_of_groups(&[vec![1; depth], vec![0]].concat());
    assert_eq!(faults(PARQUET, nested(128)), []);
    assert_eq!(faults(PARQUET, nested(129)), [TOO_DEEP]);
    assert_eq!(faults(PARQUET, nested(100_000)), [TOO_DEEP]);
}

#[test]
fn a_parquet_footer_must_hold_what_it_claims() {
    let most = i32::MAX as u64;
    assert_eq!(faults(PARQUET, parquet_of_groups(&[2, 0, 0])), []);
    assert_eq!(faults(PARQUET, parquet_of_groups(&[most, 0, 0])), [Fault::Corrupt]);
    // The schema, the row groups and the key-value pairs.
    for list in [0x29, 0x49, 0x59] {
        let footer = [&[list, 0xfc][..], &varint(most), b"\0\0"].concat();
        assert_eq!(faults(PARQUET, parquet_with_footer(b"PAR1", &footer)), [Fault::Corrupt]);
    }
}

#[test]
fn a_parquet_page_may_not_claim_gigabytes() {
    let texts = Arc::new(arrow::array::StringArray::from(vec!["x".repeat(40)]));
    let file = parquet_file(vec![("n", texts)]);
    assert_eq!(faults(PARQUET, file.clone()), []);
    // A dictionary page's header: its kind, its plain and stored sizes, and its number of values.
    let with_first_page = |plain: u64, values: u64| {
        let header = [
            b"\x15\x04\x15",
            &*zigzag(plain),
            b"\x15\x02\x4c\x15",
            &zigzag(values),
            b"\x15\0\0\0",
        ]
        .concat();
        [&file[..4], &header, &file[4 + header.len()..]].concat()
    };
    assert_eq!(faults(PARQUET, with_first_page(i32::MAX as u64, 1)), [TOO_LARGE]);
    assert_eq!(faults(PARQUET, with_first_page(44, i32::MAX as u64)), [Fault::Corrupt]);
}

#[test]
fn a_parquet_footer_with_indexes_and_many_groups_passes_the_check() {
    let batch =
        arrow::array::RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from_iter(0..100)) as _)]).unwrap();
    let settings = WriterProperties::builder()
        .set_bloom_filter_enabled(true)
        .set_bloom_filter_ndv(10)
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(settings)).unwrap();
    (0..20).for_each(|_| writer.write(&batch).and_then(|()| writer.flush()).unwrap());
    let profile = read(PARQUET, writer.into_inner().unwrap());
    assert_eq!((profile.rows, profile.faults), (2000, vec![]));
}

#[test]
fn orc_types_must_form_a_tree_of_at_most_128_levels() {
    let nested = |depth: u32| {
        let structs = (1..=depth).map(|next| orc_type(Kind::Struct, &[next]));
        orc_without_rows(structs.chain([orc_type(Kind::Int, &[])]).collect())
    };
    assert_eq!(faults(ORC, nested(128)), []);
    assert_eq!(faults(ORC, nested(129)), [TOO_DEEP]);
    assert_eq!(faults(ORC, nested(100_000)), [TOO_DEEP]);

    let within_itself = vec![orc_type(Kind::Struct, &[1]), orc_type(Kind::List, &[1])];
    assert_eq!(faults(ORC, orc_without_rows(within_itself)), [Fault::Corrupt]);
    let doubling = (1..60)
        .map(|next| orc_type(Kind::Struct, &[next, next]))
        .chain([orc_type(Kind::Int, &[])]);
    assert_eq!(faults(ORC, orc_without_rows(doubling.collect())), [Fault::Corrupt]);
}

#[test]
fn an_orc_footer_expands_only_so_far() {
    let claims_4_gib = varint(u32::MAX.into());
    for (stored, compression, block_size) in [
        (bomb(), CompressionKind::Zstd, 256 << 10),
        (claims_4_gib, CompressionKind::Snappy, 256 << 10),
        (vec![0], CompressionKind::Lz4, 1 << 60),
    ] {
        let file = [
            b"ORC".into(),
            orc_tail(&orc_chunk(&stored, false), compression, block_size),
        ]
        .concat();
        assert_eq!(faults(ORC, file), [TOO_LARGE], "{compression:?}");
    }
}

#[test]
fn avro_blocks_of_each_codec_are_read_and_checked() {
    let plain = [zigzag(1), zigzag(300), zigzag(2)].concat();
    let mut deflate = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    let mut checksum = flate2::Crc::new();
    deflate.write_all(&plain).and(bzip2.write_all(&plain)).unwrap();
    checksum.update(&plain);
    let snappy = |sum: u32| {
        [
            snap::raw::Encoder::new().compress_vec(&plain).unwrap(),
            sum.to_be_bytes().into(),
        ]
        .concat()
    };
    for (codec, stored) in [
        ("null", plain.clone()),
        ("deflate", deflate.finish().unwrap()),
        ("bzip2", bzip2.finish().unwrap()),
        ("zstandard", zstd::encode_all(&*plain, 1).unwrap()),
        ("snappy", snappy(checksum.sum())),
    ] {
        let mut file = [avro_header(NUMBERS, codec), avro_block(3, &stored).repeat(2)].concat();
        let whole = read(AVRO, file.clone());
        assert_eq!(
            (whole.rows, whole.root.children[0].values(), whole.faults),
            (6, 6, vec![]),
            "{codec}"
        );
        file.pop();
        let cut = read(AVRO, file);
        assert!(cut.rows == 3 && cut.has(Fault::Corrupt), "{codec}: {cut:?}");
    }
    assert_eq!(
        faults(
            AVRO,
            [avro_header(NUMBERS, "snappy"), avro_block(3, &snappy(7))].concat()
        ),
        [Fault::Corrupt]
    );
    let in_xz = [avro_header(NUMBERS, "xz"), avro_block(3, &plain)].concat();
    assert_eq!(faults(AVRO, in_xz), [Fault::Unchecked(Limit::Unsupported)]);
}

#[test]
fn an_avro_file_of_several_batches_is_read_whole_or_by_its_head() {
    let schema = NUMBERS.replace("long", "string");
    let row = [zigzag(1000), vec![b'x'; 1000]].concat();
    let source = Source::whole(
        [
            avro_header(&schema, "null"),
            avro_block(100, &row.repeat(100)).repeat(15),
        ]
        .concat(),
    );
    let [whole, head] = [Depth::Whole, Depth::Sample]
        .map(|depth| gluedrift_formats::read(&source, "a", &ReadSpec::new(AVRO, Vec::new()), depth).unwrap());
    assert_eq!((whole.rows, whole.sampled, whole.faults), (1500, false, vec![]));
    assert_eq!((head.rows, head.sampled, head.faults), (500, true, vec![]));
}

#[test]
fn an_avro_block_must_hold_what_it_claims() {
    let three_rows = [zigzag(1), zigzag(2), zigzag(3)].concat();
    let claims_an_exabyte = [zigzag(3), zigzag(1 << 60), three_rows.clone()].concat();
    for block in [0, 1, 2, 4, 1 << 60]
        .map(|rows| avro_block(rows, &three_rows))
        .into_iter()
        .chain([claims_an_exabyte])
    {
        assert_eq!(
            faults(AVRO, [avro_header(NUMBERS, "null"), block].concat()),
            [Fault::Corrupt]
        );
    }
    assert_eq!(
        faults(
            AVRO,
            [avro_header(NUMBERS, "zstandard"), avro_block(1, &bomb())].concat()
        ),
        [TOO_LARGE]
    );
}

/// Each record has so many fields of the record before it.
fn avro_chain(records: usize, fields: usize) -> Value {
    let field = |name: String, kind: Value| json!({"name": name, "type": kind});
    let record = |number: usize| {
        let inner = if number == 0 {
            "int".into()
        } else {
            format!("r{}", number - 1)
        };
        let fields = (0..fields)
            .map(|at| field(format!("f{at}"), json!(inner)))
            .collect_vec();
        field(
            format!("c{number}"),
            json!({"type": "record", "name": format!("r{number}"), "fields": fields}),
        )
    };
    json!({"type": "record", "name": "top", "fields": (0..records).map(record).collect_vec()})
}

#[test]
fn named_avro_types_expand_only_so_far() {
    let unsupported = Fault::Unchecked(Limit::Unsupported);
    let within_itself = json!({"type": "record", "name": "r", "fields": [{"name": "n", "type": ["null", "r"]}]});
    for (schema, expected) in [
        (avro_chain(127, 1), None),
        (avro_chain(5000, 1), Some(TOO_DEEP)),
        (avro_chain(60, 2), Some(unsupported)),
        (within_itself, Some(unsupported)),
    ] {
        // Unoptimised, the library takes over 2 MiB of stack at the limit. In a release it takes under 1 MiB.
        let file = avro_header(&schema.to_string(), "null");
        let thread = std::thread::Builder::new()
            .stack_size(8 << 20)
            .spawn(|| faults(AVRO, file))
            .unwrap();
        assert_eq!(thread.join().unwrap(), Vec::from_iter(expected));
        let registered = gluedrift_core::glue::RegisteredSchema {
            format: "AVRO".into(),
            text: schema.to_string(),
        };
        assert_eq!(
            gluedrift_core::table::columns_of(&registered).is_some(),
            expected.is_none()
        );
    }
}

#[test]
fn a_parquet_page_may_not_expand_past_what_its_header_says() {
    let noise = (0..60_000u64).map(|n| format!("{:x}", xxhash_rust::xxh3::xxh3_64(&n.to_le_bytes())));
    let batch =
        arrow::array::RecordBatch::try_from_iter([("n", Arc::new(StringArray::from_iter_values(noise)) as _)]).unwrap();
    let settings = WriterProperties::builder()
        .set_compression(Compression::GZIP(Default::default()))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(settings)).unwrap();
    writer.write(&batch).unwrap();
    let mut file = writer.into_inner().unwrap();
    assert_eq!(faults(PARQUET, file.clone()), []);
    // 400 MiB, where the first page's own bytes were.
    let bomb = gzip(&vec![0; 1 << 20]).repeat(400);
    let start = memchr::memmem::find(&file, b"\x1f\x8b\x08").unwrap();
    file[start..][..bomb.len()].copy_from_slice(&bomb);
    assert_eq!(faults(PARQUET, file), [Fault::Corrupt]);
}

#[test]
fn an_orc_stripe_must_hold_what_its_lengths_claim() {
    let one = |number: u64| orc_chunk(&[vec![0xff], varint(number)].concat(), true);
    let text = |length: u64, data: Vec<u8>| {
        let types = vec![orc_type(Kind::Struct, &[1]), orc_type(Kind::String, &[])];
        faults(
            ORC,
            orc_with_stripe(types, &[(1, Stream::Length, one(length)), (1, Stream::Data, data)]),
        )
    };
    assert_eq!(text(2, orc_chunk(b"ab", true)), []);
    assert_eq!(text(2_000_000_000, orc_chunk(b"ab", true)), [Fault::Corrupt]);
    assert_eq!(text(2, orc_chunk(&bomb(), false)), [TOO_LARGE]);
    let list = |length: u64| {
        let types = vec![
            orc_type(Kind::Struct, &[1]),
            orc_type(Kind::List, &[2]),
            orc_type(Kind::Long, &[]),
        ];
        faults(
            ORC,
            orc_with_stripe(types, &[(1, Stream::Length, one(length)), (2, Stream::Data, one(14))]),
        )
    };
    assert_eq!(list(1), []);
    assert_eq!(list(1 << 40), [TOO_LARGE]);
}

#[test]
fn an_avro_array_may_not_hold_countless_nulls() {
    let schema = NUMBERS.replace("\"long\"", r#"{"type":"array","items":"null"}"#);
    let nulls = |count: u64| {
        [
            avro_header(&schema, "null"),
            avro_block(1, &[zigzag(count), zigzag(0)].concat()),
        ]
        .concat()
    };
    // The library cannot make such a list at all, which is no sign of damage.
    assert_eq!(faults(AVRO, nulls(3)), [Fault::Unchecked(Limit::Unsupported)]);
    assert_eq!(faults(AVRO, nulls(1 << 60)), [TOO_LARGE]);
}

#[test]
fn a_large_avro_block_is_decoded_in_pieces_and_must_hold_what_it_claims() {
    let schema = json!({"type": "record", "name": "r", "namespace": "x", "fields": [
        {"name": "n", "type": ["null", {"type": "fixed", "name": "f", "size": 2}]},
        {"name": "m", "type": {"type": "map", "values": {"type": "array", "items": "x.f"}}},
        {"name": "d", "type": {"type": "int", "logicalType": "date"}},
    ]});
    let row = [
        &zigzag(1)[..],
        b"ab",
        &zigzag(1),
        &zigzag(1),
        b"k",
        &zigzag(1),
        b"cd",
        &[0, 0],
        &zigzag(20_000),
    ]
    .concat();
    let file = |rows: u64| {
        [
            avro_header(&schema.to_string(), "null"),
            avro_block(rows, &row.repeat(50_000)),
        ]
        .concat()
    };
    let whole = read(AVRO, file(50_000));
    assert_eq!(
        (whole.rows, whole.root.children[2].values(), whole.faults),
        (50_000, 50_000, vec![])
    );
    for rows in [49_999, 50_001] {
        assert_eq!(faults(AVRO, file(rows)), [Fault::Corrupt]);
    }
}

#[test]
fn a_decoder_asks_for_room_before_it_holds_much() {
    let long = "x".repeat(10 << 20);
    let avro = [
        avro_header(&NUMBERS.replace("long", "string"), "null"),
        avro_block(1, &[zigzag(10 << 20), long.clone().into()].concat()),
    ];
    let table = Definition::new(table_id(), json("n string").0, false, 0).ok().unwrap();
    for (format, file) in [
        (
            PARQUET,
            parquet_file(vec![("n", Arc::new(StringArray::from(vec![long.clone()])))]),
        ),
        (AVRO, avro.concat()),
        (
            table.storage.spec.as_ref().ok().unwrap().format.clone(),
            format!("{{\"n\":\"{long}\"}}").into(),
        ),
    ] {
        let spec = ReadSpec::new(format, vec![Field::new("n", DataType::Varchar(1))]);
        let within = |most: u64| {
            let source = Source::whole(file.clone()).within(Arc::new(move |bytes| bytes <= most));
            gluedrift_formats::read(&source, "a", &spec, Depth::Whole)
        };
        assert!(
            matches!(within(10 << 20), Err(Interruption::NeedsMemory(_))),
            "{}",
            spec.format.name()
        );
        assert_eq!(within(64 << 20).unwrap().rows, 1);
    }
}
