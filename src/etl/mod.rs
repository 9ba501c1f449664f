//! What a Glue job will make of a table: its DynamicFrame, the load into a target, and the code that repairs both.
//!
//! Only `source` and `target` do I/O.

mod conformed;
mod emit;
mod findings;
mod frame;
mod iceberg;
mod load;
mod loss;
mod prediction;
mod source;
mod target;
mod text;

pub use emit::pyspark;
pub use findings::{check_configured, sourceless_loads};
pub use prediction::{Document, Prediction};
pub use source::predict;
pub use text::write_text;
