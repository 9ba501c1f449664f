//! How much of something was seen.

use serde::{Deserialize, Serialize};

use crate::verdict::Basis;

/// Of a listing, an object, a partition or a finding. Greater means that less was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Whole,
    /// Some was left out, as planned.
    #[default]
    Sampled,
    /// A limit ended the read.
    Stopped(Limit),
}

impl Extent {
    pub fn whole_if(is_whole: bool) -> Self {
        if is_whole { Self::Whole } else { Self::Sampled }
    }

    pub fn is_whole(self) -> bool {
        self == Self::Whole
    }

    /// The extent of two things together.
    pub fn and(self, other: Self) -> Self {
        self.max(other)
    }

    pub fn basis(self) -> Basis {
        match self {
            Self::Whole => Basis::Proven,
            Self::Sampled | Self::Stopped(_) => Basis::Sampled,
        }
    }
}

/// Why part of an object was not checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
pub enum Limit {
    #[strum(to_string = "a record is nested deeper than the limit of 128")]
    Depth,
    #[strum(to_string = "the footer is larger than the limit of 32 MiB")]
    Footer,
    #[strum(to_string = "it expands past the limit of 128 MiB and 250 times its size")]
    Expansion,
    #[strum(to_string = "the regex passed the limit on backtracking")]
    Backtracking,
    #[strum(to_string = "its values are needed, and one column of an ORC stripe is larger than the limit of 64 MiB")]
    Chunk,
    #[strum(to_string = "it uses a codec or feature that gluedrift cannot decode")]
    Unsupported,
    #[strum(to_string = "it is encrypted")]
    Encrypted,
    #[strum(to_string = "the decoder crashed on it")]
    Crash,
    #[strum(to_string = "its records are on one line that passes the limit of 32 MB")]
    Line,
    #[strum(to_string = "one block or page of it expands past the limit of 128 MiB")]
    Block,
    #[strum(to_string = "its values do not decode: they are damaged, or use a feature that gluedrift lacks")]
    Values,
}
