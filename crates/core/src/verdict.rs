//! The words that findings and tables are graded in. The report, the config and the flags spell them alike.

/// Declares an enum that is written in snake case everywhere: JSON, config, flags and text.
#[macro_export]
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema, clap::ValueEnum, strum::Display)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        #[value(rename_all = "snake_case")]
        pub enum $name { $($body)* }
    };
}

words!(
    /// `error` exactly when an Athena query fails or returns wrong or missing data.
    Severity { Info, Warning, Error }
);

words!(
    /// The consequence, mildest first.
    Impact { None, EtlBreaks, MissingRows, SilentNull, WrongValue, QueryFails }
);

words!(Status {
    Audited,
    Partial,
    Skipped,
    Failed
});

words!(
    /// Whether a claim rests on everything that it is about, or on a sample.
    Basis { Sampled, Proven }
);

words!(
    /// Where the repair lies.
    Action { None, Writer, Catalog, View }
);

impl Impact {
    pub fn harms_athena(self) -> bool {
        self > Self::EtlBreaks
    }
}

impl Status {
    /// Whether the table should have been checked, and was not in full.
    pub fn is_incomplete(self) -> bool {
        matches!(self, Self::Partial | Self::Failed)
    }
}

words!(
    /// How much a run sets out to read.
    ReadMode {
        /// A few objects of each partition, and only the ends of large ones.
        Sample,
        /// Every object that the state does not know, as far as the allowance goes.
        Incremental,
        /// The same, with no allowance.
        Full,
        /// As `full`, and every Parquet and ORC page.
        Deep,
    }
);
