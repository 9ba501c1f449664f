//! Lists, plans and reads one table, and remembers what it read. `Scanner::scan_table` is the way in.

pub mod allowance;
pub mod cache;
mod coverage;
mod hive;
pub mod listing;
mod loaded;
mod no_match;
mod permits;
mod reader;
mod scanner;
pub mod scope;
mod settings;
pub mod table_formats;
mod turns;

pub use self::coverage::{Coverage, Unread};
pub use self::hive::{PartitionScan, TableScan};
pub use self::loaded::LoadedTable;
pub use self::permits::Permits;
pub use self::scanner::{ScanOptions, ScanRequest, Scanned, Scanner, TableOutcome};
pub use self::scope::{ListedTable, ListingError, TablesInScope};
pub use self::settings::{Sample, ScanSettings, Scope};
