//! All that a read costs, at list prices in us-east-1.

use gluedrift_cloud::service::Request;
use gluedrift_cloud::store::{Route, Store};
use gluedrift_core::format::Format;
use gluedrift_core::object::{ColdClass, Object, Tier};
use gluedrift_formats::Codec;

/// A Fargate core with 2 GB.
const USD_A_SECOND: f64 = 0.0494 / 3600.0;
/// How much plain text a core checks in a second.
const PLAIN_BYTES_A_SECOND: f64 = 500e6;
const USD_A_KMS_CALL: f64 = 3e-6;
/// To the internet. A NAT gateway or another region costs less, but the way cannot be told from here.
const TRANSFER_USD_A_BYTE: f64 = 0.09e-9;
/// A sample's bytes are priced for their time alone. At this price, a dollar buys about 300 GiB.
const SAMPLE_USD_A_BYTE: f64 = 3e-12;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub usd: f64,
    pub requests: f64,
    pub bytes: f64,
    /// Of one core.
    pub seconds: f64,
}

/// The prices of reading one object.
#[derive(Clone, Copy)]
pub(crate) struct Tariff {
    request_usd: f64,
    byte_usd: f64,
    byte_seconds: f64,
}

/// The most bytes that so many dollars can read.
pub fn bytes_for(usd: f64, free_transfer: bool) -> u64 {
    let byte_usd = if free_transfer {
        USD_A_SECOND / PLAIN_BYTES_A_SECOND
    } else {
        TRANSFER_USD_A_BYTE
    };
    (usd / byte_usd) as u64
}

/// How long a stored byte takes to decode, beside one of plain text.
fn slowness(format: &Format, key: &str) -> f64 {
    match Codec::of(key) {
        _ if format.is_typed() => 4.0,
        Codec::None | Codec::Lzo => 1.0,
        Codec::Snappy | Codec::Lz4 => 4.0,
        Codec::Gzip | Codec::Deflate | Codec::Zstd => 8.0,
        Codec::Bzip2 => 80.0,
    }
}

impl Cost {
    pub(crate) fn of(request: Request) -> Self {
        Self {
            usd: request.usd(),
            requests: 1.0,
            ..Self::default()
        }
    }
}

impl Tariff {
    pub(crate) fn of_samples() -> Self {
        Self {
            request_usd: Request::S3Get.usd(),
            byte_usd: SAMPLE_USD_A_BYTE,
            byte_seconds: 0.0,
        }
    }

    /// `format` is `None` for a file of a table format, which is typed.
    pub(crate) fn new(store: &Store, free_transfer: bool, format: Option<&Format>, object: &Object) -> Self {
        let surcharges = store.surcharges(&object.bucket);
        let (request_usd, retrieval_usd) = match object.tier {
            Tier::Cold(ColdClass::InfrequentAccess) => (1e-6, 0.01e-9),
            Tier::Cold(ColdClass::InstantRetrieval) => (1e-5, 0.03e-9),
            _ => (Request::S3Get.usd(), 0.0),
        };
        let is_free = surcharges.route == Route::Local || free_transfer && surcharges.route == Route::OwnRegion;
        let format = format.unwrap_or(&Format::Parquet { by_position: false });
        Self {
            request_usd: request_usd + if surcharges.calls_kms { USD_A_KMS_CALL } else { 0.0 },
            byte_usd: retrieval_usd + if is_free { 0.0 } else { TRANSFER_USD_A_BYTE },
            byte_seconds: slowness(format, &object.key) / PLAIN_BYTES_A_SECOND,
        }
    }

    pub(crate) fn cost(self, requests: u64, bytes: u64) -> Cost {
        let (requests, bytes) = (requests as f64, bytes as f64);
        let seconds = bytes * self.byte_seconds;
        let usd = requests * self.request_usd + bytes * self.byte_usd + seconds * USD_A_SECOND;
        Cost {
            usd,
            requests,
            bytes,
            seconds,
        }
    }
}
