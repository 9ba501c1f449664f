//! How much of a table was read, and what should have been and was not.

use gluedrift_core::error::{Error, Failure};

/// "Read" counts what earlier runs read too, where it has not changed since.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Coverage {
    pub partitions_seen: u64,
    pub partitions_read: u64,
    /// Their listing was due, and did not reach their end. What lies beyond is not counted anywhere.
    pub partitions_unlisted: u64,
    pub objects_seen: u64,
    pub objects_read: u64,
    /// Among those read.
    pub objects_partly_read: u64,
    /// Neither read, nor cold, nor vouched for by a table format's metadata.
    pub objects_unread: u64,
    /// Old objects in a class that charges for retrieval.
    pub objects_cold: u64,
    pub bytes_seen: u64,
    /// In this run.
    pub bytes_read: u64,
}

impl std::ops::AddAssign for Coverage {
    fn add_assign(&mut self, other: Self) {
        self.partitions_seen += other.partitions_seen;
        self.partitions_read += other.partitions_read;
        self.objects_seen += other.objects_seen;
        self.objects_read += other.objects_read;
        self.partitions_unlisted += other.partitions_unlisted;
        self.objects_partly_read += other.objects_partly_read;
        self.objects_unread += other.objects_unread;
        self.objects_cold += other.objects_cold;
        self.bytes_seen += other.bytes_seen;
        self.bytes_read += other.bytes_read;
    }
}

/// The reads that failed.
#[derive(Clone)]
pub struct Unread {
    /// The one that says most.
    pub error: Error,
    pub count: usize,
}

impl Unread {
    pub fn new(error: Error) -> Self {
        Self { error, count: 1 }
    }

    pub fn add(&mut self, error: Error) {
        // One budget stops any number of reads.
        if error.failure != Failure::Halted {
            self.count += 1;
        }
        if urgency(&error) > urgency(&self.error) {
            self.error = error;
        }
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.error.failure == Failure::Halted
    }
}

/// A budget explains all that followed it, and a denial is the user's to mend.
fn urgency(error: &Error) -> u8 {
    match error.failure {
        Failure::Halted => 2,
        Failure::Denied => 1,
        _ => 0,
    }
}
