//! The tests that need no server. They are one binary, because each binary takes long to link.

mod binary;
mod catalog;
mod delta;
mod failures;
mod fix;
mod formats;
mod founding;
mod generated;
mod hudi;
mod iceberg;
mod infer;
mod limits;
mod listing;
mod memory;
mod pressure;
mod privacy;
mod projection;
mod published;
mod s3;
mod stored;
mod support;
mod sync;
mod undo;
