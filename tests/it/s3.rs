//! The S3 client, against scripted replies on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use gluedrift_cloud::service::Meter;
use gluedrift_cloud::store::{Listing, Precondition, S3Store, Store};
use gluedrift_core::error::Failure;
use gluedrift_core::object::{ColdClass, Tier, Uri};

/// `reply` gets a request's head in lower case, and gives a status with any headers, and a body.
fn serve(reply: fn(&str) -> (&'static str, &'static str)) -> S3Store {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = reply(&head.join("\n").to_lowercase());
            let length = body.len();
            let _ = write!(
                connection,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
            );
        }
    });
    let config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(endpoint)
        .region(Region::new("us-east-1"))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new(
            "test", "test", None, None, "test",
        )))
        .retry_config(RetryConfig::disabled());
    S3Store::new(&config.build())
}

async fn first_bytes(s3: S3Store, etag: &str) -> Result<bytes::Bytes, Failure> {
    let store = Store::new(Arc::new(s3), Meter::unlimited());
    store
        .download(Uri::typed("s3a://lake/t/a"), etag, 0..3)
        .bytes()
        .await
        .map_err(|error| error.failure)
}

#[tokio::test]
async fn a_bucket_in_another_region_is_followed() {
    let named_at_once = serve(|request| {
        if request.contains("/eu-west-1/s3/") {
            ("206 Partial Content", "abc")
        } else {
            (
                "301 Moved\r\nx-amz-bucket-region: eu-west-1",
                "<Error><Code>PermanentRedirect</Code></Error>",
            )
        }
    });
    let named_on_request = serve(|request| match request.contains("/eu-west-1/s3/") {
        true => ("206 Partial Content", "abc"),
        false if request.starts_with("head /lake") => ("403 Forbidden\r\nx-amz-bucket-region: eu-west-1", ""),
        false => (
            "400 Bad Request",
            "<Error><Code>AuthorizationHeaderMalformed</Code></Error>",
        ),
    });
    for s3 in [named_at_once, named_on_request] {
        assert_eq!(first_bytes(s3, "").await.unwrap(), "abc");
    }
}

#[tokio::test]
async fn the_requester_pays_only_on_request() {
    let s3 = serve(|request| {
        if request.contains("x-amz-request-payer: requester") {
            ("206 Partial Content", "abc")
        } else {
            ("403 Forbidden", "<Error><Code>AccessDenied</Code></Error>")
        }
    });
    assert_eq!(first_bytes(s3.paying(), "").await.unwrap(), "abc");
    assert_eq!(first_bytes(s3, "").await, Err(Failure::Denied));
}

#[tokio::test]
async fn a_read_is_pinned_to_its_range_and_etag() {
    let s3 = serve(|request| {
        if request.contains("if-match: \"new\"") && request.contains("range: bytes=0-2") {
            ("206 Partial Content", "abc")
        } else {
            (
                "412 Precondition Failed",
                "<Error><Code>PreconditionFailed</Code></Error>",
            )
        }
    });
    assert_eq!(first_bytes(s3.clone(), "\"new\"").await.unwrap(), "abc");
    assert_eq!(first_bytes(s3, "\"old\"").await, Err(Failure::Changed));
}

#[tokio::test]
async fn a_listing_goes_past_an_empty_page_and_decodes_keys_and_tiers() {
    let s3 = serve(|request| {
        if request.contains("continuation-token=more") {
            (
                "200 OK",
                "<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>false</IsTruncated>\
             <Contents><Key>t/at%3D08%253A00/a+b%2Bc</Key><StorageClass>GLACIER_IR</StorageClass></Contents>\
             <Contents><Key>t/b</Key><StorageClass>GLACIER</StorageClass>\
             <RestoreStatus><IsRestoreInProgress>true</IsRestoreInProgress></RestoreStatus></Contents>\
             <Contents><Key>t/c</Key><StorageClass>DEEP_ARCHIVE</StorageClass>\
             <RestoreStatus><RestoreExpiryDate>2030-01-01T00:00:00Z</RestoreExpiryDate></RestoreStatus></Contents>\
             </ListBucketResult>",
            )
        } else {
            (
                "200 OK",
                "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken>\
             </ListBucketResult>",
            )
        }
    });
    let store = Store::new(Arc::new(s3), Meter::unlimited());
    let page = store.list_all(Listing::of(Uri::typed("s3://lake/t/"))).await.unwrap();
    let listed: Vec<_> = page
        .objects
        .iter()
        .map(|object| (object.key.as_str(), object.tier))
        .collect();
    assert_eq!(
        listed,
        [
            ("t/at=08%3A00/a b+c", Tier::Cold(ColdClass::InstantRetrieval)),
            ("t/b", Tier::Archived),
            ("t/c", Tier::Restored)
        ]
    );
}

#[tokio::test]
async fn a_put_has_the_checksum_that_object_lock_needs() {
    let s3 = serve(|request| {
        if request.contains("x-amz-checksum-crc32: ") {
            ("200 OK\r\netag: \"1\"", "")
        } else {
            ("400 Bad Request", "<Error><Code>InvalidRequest</Code></Error>")
        }
    });
    let store = Store::new(Arc::new(s3), Meter::unlimited());
    store
        .put(&Uri::typed("s3://state/a"), "".into(), Precondition::None)
        .await
        .unwrap();
}
