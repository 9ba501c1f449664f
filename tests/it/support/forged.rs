//! Avro, ORC and Parquet files put together by hand, so that they can say what no writer would.

use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{
    ColumnEncoding, CompressionKind, Footer, PostScript, Stream, StripeFooter, StripeInformation, Type, stream,
};
use prost::Message;

const AVRO_MARKER: &[u8; 16] = b"0123456789abcdef";

pub fn varint(number: u64) -> Vec<u8> {
    postcard::to_stdvec(&number).unwrap()
}

/// As Avro and Thrift write a number that is not negative.
pub fn zigzag(number: u64) -> Vec<u8> {
    varint(number << 1)
}

pub fn avro_header(schema: &str, codec: &str) -> Vec<u8> {
    let texts =
        ["avro.schema", schema, "avro.codec", codec].map(|text| [zigzag(text.len() as u64), text.into()].concat());
    [&b"Obj\x01"[..], &zigzag(2), &texts.concat(), &zigzag(0), AVRO_MARKER].concat()
}

pub fn avro_block(rows: u64, stored: &[u8]) -> Vec<u8> {
    [&zigzag(rows), &zigzag(stored.len() as u64), stored, AVRO_MARKER].concat()
}

/// A struct with a field `n` for each subtype, or else a list or a number.
pub fn orc_type(kind: Kind, subtypes: &[u32]) -> Type {
    let field_names = subtypes
        .iter()
        .filter(|_| kind == Kind::Struct)
        .map(|_| "n".into())
        .collect();
    Type {
        kind: Some(kind.into()),
        subtypes: subtypes.into(),
        field_names,
        ..Type::default()
    }
}

/// What follows the stripes, with the footer as it is stored.
pub fn orc_tail(footer: &[u8], compression: CompressionKind, block_size: u64) -> Vec<u8> {
    let postscript = PostScript {
        footer_length: Some(footer.len() as u64),
        metadata_length: Some(0),
        compression: Some(compression.into()),
        compression_block_size: Some(block_size),
        magic: Some("ORC".into()),
        ..PostScript::default()
    };
    [footer, &postscript.encode_to_vec(), &[postscript.encoded_len() as u8]].concat()
}

/// One chunk of a compressed stream.
pub fn orc_chunk(stored: &[u8], is_plain: bool) -> Vec<u8> {
    [&(stored.len() << 1 | usize::from(is_plain)).to_le_bytes()[..3], stored].concat()
}

pub fn orc_without_rows(types: Vec<Type>) -> Vec<u8> {
    let footer = Footer {
        types,
        ..Footer::default()
    }
    .encode_to_vec();
    [b"ORC".into(), orc_tail(&footer, CompressionKind::None, 0)].concat()
}

/// One stripe of one row, in zstd. Each stream is given by its column, its kind and its one chunk.
pub fn orc_with_stripe(types: Vec<Type>, streams: &[(u32, stream::Kind, Vec<u8>)]) -> Vec<u8> {
    let described = |(column, kind, chunk): &(u32, stream::Kind, Vec<u8>)| Stream {
        kind: Some((*kind).into()),
        column: Some(*column),
        length: Some(chunk.len() as u64),
    };
    let stripe = StripeFooter {
        streams: streams.iter().map(described).collect(),
        columns: vec![ColumnEncoding::default(); types.len()],
        ..StripeFooter::default()
    };
    let data = streams.iter().flat_map(|(.., chunk)| chunk.clone()).collect::<Vec<_>>();
    let stripe = orc_chunk(&stripe.encode_to_vec(), true);
    let place = StripeInformation {
        offset: Some(3),
        data_length: Some(data.len() as u64),
        footer_length: Some(stripe.len() as u64),
        number_of_rows: Some(1),
        ..StripeInformation::default()
    };
    let footer = Footer {
        statistics: vec![Default::default(); types.len()],
        types,
        stripes: vec![place],
        number_of_rows: Some(1),
        ..Footer::default()
    };
    let tail = orc_tail(
        &orc_chunk(&footer.encode_to_vec(), true),
        CompressionKind::Zstd,
        256 << 10,
    );
    [b"ORC".into(), data, stripe, tail].concat()
}

/// `front` is the magic and the pages.
pub fn parquet_with_footer(front: &[u8], footer: &[u8]) -> Vec<u8> {
    [front, footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}
