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

use crate::catalog::model::Table;
use crate::table::{TableFormat, reason_to_skip};

/// Why no DynamicFrame is made of a table's files.
pub fn why_no_frame(table: &Table) -> Option<String> {
    let through_spark =
        |format: TableFormat| format!("a job reads {} through Spark, not as a DynamicFrame", format.a_table());
    reason_to_skip(table).or_else(|| TableFormat::of(table).map(through_spark))
}
