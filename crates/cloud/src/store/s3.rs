//! S3, through the AWS SDK.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, RwLock};

use async_trait::async_trait;
use aws_config::{Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::config::{RequestChecksumCalculation, ResponseChecksumValidation};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::{ChecksumAlgorithm, EncodingType, OptionalObjectAttributes, RequestPayer};
use bytes::Bytes;
use futures::{StreamExt, stream};
use gluedrift_core::error::{Error, Failure, Result};
use gluedrift_core::object::{ColdClass, Object, Tier, Uri};
use percent_encoding::percent_decode_str;

use super::{Body, Get, Listing, ObjectStore, Page, Precondition, Route, Surcharges};
use crate::service::sdk;

/// A body of more bytes than this is a large one, as a listing's may be.
const LARGE: u64 = 128 << 10;

/// A connection keeps a buffer as large as its last bodies needed, up to 400 KiB. Large ones have connections of their
/// own, so that the hundreds that fetch footers stay small.
#[derive(Clone)]
struct Clients {
    usual: Client,
    for_large: Client,
}

impl Clients {
    fn new(config: aws_sdk_s3::Config) -> Self {
        Self {
            usual: Client::from_conf(config.clone()),
            for_large: Client::from_conf(config),
        }
    }
}

#[derive(Clone)]
pub struct S3Store {
    home: Clients,
    /// Clients for the buckets that turned out to be in another region.
    abroad: Arc<RwLock<HashMap<Arc<str>, Clients>>>,
    /// The buckets in which a GET has called KMS.
    under_kms: Arc<RwLock<HashSet<Arc<str>>>>,
    /// Where the process runs, which may not be where its catalog is.
    own_region: Option<Region>,
    payer: Option<RequestPayer>,
}

impl S3Store {
    pub fn new(aws: &SdkConfig) -> Self {
        let custom_endpoint = aws.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
        let config = aws_sdk_s3::config::Builder::from(aws)
            .force_path_style(custom_endpoint)
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        Self {
            home: Clients::new(config.build()),
            abroad: Arc::default(),
            under_kms: Arc::default(),
            own_region: std::env::var("AWS_REGION")
                .ok()
                .map(Region::new)
                .or(aws.region().cloned()),
            payer: None,
        }
    }

    /// The same connections, accepting the charges of Requester Pays buckets.
    pub fn paying(&self) -> Self {
        Self {
            payer: Some(RequestPayer::Requester),
            ..self.clone()
        }
    }

    fn clients(&self, at: &Uri) -> Clients {
        self.abroad
            .read()
            .unwrap()
            .get(&at.bucket)
            .unwrap_or(&self.home)
            .clone()
    }

    /// The SDK follows no redirect. On one, notes the bucket's region and asks for a retry.
    async fn failed<E>(&self, action: &str, at: &Uri, used: &Client, error: SdkError<E, HttpResponse>) -> Error
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let named = |reply: &HttpResponse| reply.headers().get("x-amz-bucket-region").map(str::to_owned);
        let status = error.raw_response().map_or(0, |reply| reply.status().as_u16());
        let mut region = error.raw_response().and_then(named);
        let failure = sdk::error(action, &error);
        if region.is_none() && (matches!(status, 301 | 307) || error.code() == Some("AuthorizationHeaderMalformed")) {
            region = match self.home.usual.head_bucket().bucket(&*at.bucket).send().await {
                Ok(reply) => reply.bucket_region,
                Err(error) => error.raw_response().and_then(named),
            };
        }
        match region
            .map(Region::new)
            .filter(|region| Some(region) != used.config().region())
        {
            Some(region) if matches!(status, 301 | 307 | 400) => {
                let message = format!("{action}: the bucket is in {region}");
                let client = Clients::new(self.home.usual.config().to_builder().region(region).build());
                self.abroad.write().unwrap().insert(at.bucket.clone(), client);
                Failure::Transient.because(message)
            }
            _ => failure,
        }
    }
}

fn tier(class: Option<&str>, restored: bool) -> Tier {
    match class {
        Some("GLACIER" | "DEEP_ARCHIVE") if restored => Tier::Restored,
        Some("GLACIER" | "DEEP_ARCHIVE") => Tier::Archived,
        Some("STANDARD_IA" | "ONEZONE_IA") => Tier::Cold(ColdClass::InfrequentAccess),
        Some("GLACIER_IR") => Tier::Cold(ColdClass::InstantRetrieval),
        Some("INTELLIGENT_TIERING") => Tier::Cold(ColdClass::IntelligentTiering),
        _ => Tier::Standard,
    }
}

#[async_trait]
impl ObjectStore for S3Store {
    fn surcharges(&self, bucket: &str) -> Surcharges {
        let abroad = self.abroad.read().unwrap();
        let is_own = abroad.get(bucket).unwrap_or(&self.home).usual.config().region() == self.own_region.as_ref();
        Surcharges {
            route: if is_own { Route::OwnRegion } else { Route::OtherRegion },
            calls_kms: self.under_kms.read().unwrap().contains(bucket),
        }
    }

    async fn list(&self, listing: &Listing) -> Result<Page> {
        let at = &listing.prefix;
        let client = self.clients(at).for_large;
        let start_after = Some(&listing.start_after).filter(|key| !key.is_empty() && listing.token.is_none());
        let request = client
            .list_objects_v2()
            .bucket(&*at.bucket)
            .prefix(&at.key)
            .encoding_type(EncodingType::Url)
            .optional_object_attributes(OptionalObjectAttributes::RestoreStatus)
            .set_start_after(start_after.cloned())
            .set_continuation_token(listing.token.clone())
            .set_delimiter(listing.by_folder.then(|| "/".into()))
            .set_request_payer(self.payer.clone());
        let reply = match request.send().await {
            Ok(reply) => reply,
            Err(error) => return Err(self.failed("s3:ListBucket", at, &client, error).await),
        };
        let encoded = reply.encoding_type.is_some();
        let decoded = |key: String| {
            if encoded && key.contains(['%', '+']) {
                percent_decode_str(&key.replace('+', " "))
                    .decode_utf8_lossy()
                    .into_owned()
            } else {
                key
            }
        };
        let objects = reply.contents.into_iter().flatten().map(|entry| {
            let restored = entry
                .restore_status()
                .is_some_and(|status| status.restore_expiry_date().is_some());
            Object {
                bucket: at.bucket.clone(),
                tier: tier(entry.storage_class().map(|class| class.as_str()), restored),
                key: decoded(entry.key.unwrap_or_default()),
                size: entry.size.unwrap_or_default() as u64,
                etag: entry.e_tag.unwrap_or_default(),
                modified: entry.last_modified.map_or(0, |at| at.secs()),
            }
        });
        let folders = reply
            .common_prefixes
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.prefix)
            .map(decoded);
        let next = reply
            .next_continuation_token
            .filter(|token| reply.is_truncated == Some(true) && !token.is_empty());
        Ok(Page {
            objects: objects.collect(),
            folders: folders.collect(),
            next,
        })
    }

    async fn head(&self, at: &Uri) -> Result<Object> {
        let client = self.clients(at).usual;
        let request = client
            .head_object()
            .bucket(&*at.bucket)
            .key(&at.key)
            .set_request_payer(self.payer.clone());
        match request.send().await {
            Ok(reply) => Ok(Object {
                bucket: at.bucket.clone(),
                key: at.key.clone(),
                size: reply.content_length.unwrap_or_default() as u64,
                modified: reply.last_modified.map_or(0, |at| at.secs()),
                tier: tier(
                    reply.storage_class().map(|class| class.as_str()),
                    reply.restore().is_some_and(|status| status.contains("expiry-date")),
                ),
                etag: reply.e_tag.unwrap_or_default(),
            }),
            Err(error) => Err(self.failed("s3:GetObject", at, &client, error).await),
        }
    }

    async fn get(&self, get: &Get) -> Result<Body> {
        let clients = self.clients(&get.at);
        let is_large = get.range.as_ref().is_none_or(|range| range.end - range.start > LARGE);
        let client = if is_large { clients.for_large } else { clients.usual };
        let request = client
            .get_object()
            .bucket(&*get.at.bucket)
            .key(&get.at.key)
            .set_range(
                get.range
                    .as_ref()
                    .map(|range| format!("bytes={}-{}", range.start, range.end - 1)),
            )
            .set_if_match(get.etag.clone())
            .set_request_payer(self.payer.clone());
        let reply = match request.send().await {
            Ok(reply) => reply,
            Err(error) => return Err(self.failed("s3:GetObject", &get.at, &client, error).await),
        };
        let is_under_kms = reply
            .server_side_encryption()
            .is_some_and(|kind| kind.as_str().starts_with("aws:kms"));
        if is_under_kms && reply.bucket_key_enabled != Some(true) {
            self.under_kms.write().unwrap().insert(get.at.bucket.clone());
        }
        let chunks = stream::unfold(reply.body, |mut body| async move {
            let cut = |error| Failure::Transient.because(format!("s3:GetObject: {}", sdk::root_cause(&error)));
            Some((body.next().await?.map_err(cut), body))
        });
        Ok(Body {
            etag: reply.e_tag.unwrap_or_default(),
            chunks: chunks.boxed(),
        })
    }

    async fn put(&self, at: &Uri, body: Bytes, precondition: &Precondition) -> Result<String> {
        let client = self.clients(at).usual;
        let kind = match at.key.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("json") => "application/json",
            _ => "application/octet-stream",
        };
        let request = client
            .put_object()
            .bucket(&*at.bucket)
            .key(&at.key)
            .content_type(kind)
            .body(body.into());
        // A bucket with Object Lock refuses a PUT without a checksum.
        let request = request.checksum_algorithm(ChecksumAlgorithm::Crc32);
        let request = match precondition {
            Precondition::None => request,
            Precondition::Absent => request.if_none_match("*"),
            Precondition::Matches(etag) => request.if_match(etag),
        };
        match request.send().await {
            Ok(reply) => Ok(reply.e_tag.unwrap_or_default()),
            Err(error) => Err(self.failed("s3:PutObject", at, &client, error).await),
        }
    }
}
