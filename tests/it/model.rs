//! The daemon against a reference: a fresh full audit of the same lake, after a random history.
//!
//! Pages hold a few keys, so that small folders are listed in pieces, shrink to several digests, and rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray};
use bytes::Bytes;
use fastrand::Rng;
use gluedrift::report::{Coverage, Finding, Report};
use gluedrift_cloud::catalog::{Catalog, Write};
use gluedrift_core::glue::Timestamp;
use gluedrift_core::verdict::Status;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use crate::support::*;

const STEPS: usize = 30;
const ROWS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Registered,
    /// By region and by an unpadded number, so that new folders lie among old ones.
    Projected,
    Flat,
}

#[derive(Clone, Copy, Debug)]
enum Content {
    Healthy,
    /// Too large for an int.
    Large,
    Fraction,
    NoText,
    LittleText,
    ExtraColumn,
    /// A Parquet file without the column of text.
    NoColumn,
    Garbage,
}

struct Lake {
    rng: Rng,
    world: World,
    layout: Layout,
    format: &'static str,
    /// Its objects are only ever added, and only to its newest folders.
    only_grows: bool,
    /// The hour of each series' last object, and whether one has gone on after so long that a run may think it ended.
    last_written: BTreeMap<String, i64>,
    has_revived: bool,
    has_random_names: bool,
    number_type: &'static str,
    created: i64,
    /// The newest folder's number.
    period: usize,
    serial: usize,
    objects: BTreeMap<String, Content>,
    registered: BTreeSet<String>,
    /// The keys whose present content some run has fetched, and those of which any content was.
    fetched: HashSet<String>,
    ever_fetched: HashSet<String>,
    /// For a failure's message.
    history: Vec<String>,
}

fn body(format: &str, content: Content, serial: usize) -> Vec<u8> {
    let number = |row: usize| match content {
        Content::Large if row == 7 => 5e9,
        Content::Fraction if row == 7 => 1.5,
        _ => (serial * ROWS + row) as f64,
    };
    let text = |row: usize| match content {
        Content::NoText => None,
        Content::LittleText if row > 0 => None,
        _ => Some("word"),
    };
    let has_extra = matches!(content, Content::ExtraColumn);
    let line = |row: usize| match format {
        "csv" => format!(
            "{},{}{}\n",
            number(row),
            text(row).unwrap_or("\\N"),
            if has_extra { ",1" } else { "" }
        ),
        _ => {
            let text = text(row).map_or("null".into(), |text| format!("{text:?}"));
            format!(
                "{{\"n\":{},\"s\":{text}{}}}\n",
                number(row),
                if has_extra { ",\"extra\":1" } else { "" }
            )
        }
    };
    match (format, content) {
        (_, Content::Garbage) => gzip(format!("garbage {serial}").as_bytes()),
        ("parquet", _) => {
            let whole = || Arc::new(Int64Array::from_iter((0..ROWS).map(|row| number(row) as i64))) as ArrayRef;
            let numbers = match content {
                Content::Fraction => Arc::new(Float64Array::from_iter((0..ROWS).map(number))),
                _ => whole(),
            };
            let texts = Arc::new(StringArray::from_iter((0..ROWS).map(text))) as ArrayRef;
            let extra = has_extra.then(|| ("extra", whole()));
            let texts = (!matches!(content, Content::NoColumn)).then_some(("s", texts));
            parquet_file(itertools::chain!([("n", numbers)], texts, extra).collect())
        }
        _ => (0..ROWS).map(line).collect::<String>().into(),
    }
}

impl Lake {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut lake = Self {
            world: World::paging_by(rng.choice([1, 2, 3, 5, 20]).unwrap())
                .with_state()
                .at_hour(0),
            layout: [Layout::Registered, Layout::Projected, Layout::Flat][seed as usize % 3],
            format: rng.choice(["csv", "json", "parquet"]).unwrap(),
            only_grows: seed % 4 == 3,
            last_written: BTreeMap::new(),
            has_revived: false,
            has_random_names: rng.bool(),
            number_type: "bigint",
            created: 1,
            period: 0,
            serial: 0,
            objects: BTreeMap::new(),
            registered: BTreeSet::new(),
            fetched: HashSet::new(),
            ever_fetched: HashSet::new(),
            history: vec![format!("seed {seed}")],
            rng,
        };
        lake.world.create(&lake.table());
        for days_ago in (1..=lake.rng.i64(1..9)).rev() {
            lake.period += 1;
            lake.add(lake.period, days_ago * 3 * DAY);
        }
        lake
    }

    fn table(&self) -> TableBuilder {
        let columns = format!("n {}, s string", self.number_type);
        let mut table = match self.format {
            "csv" => csv(&columns),
            "json" => json(&columns),
            _ => parquet(&columns),
        };
        table.0.create_time = Some(Timestamp(self.created));
        match self.layout {
            Layout::Registered => table.keys("dt string"),
            Layout::Projected => table
                .keys("region string, batch int")
                .projecting("region", "type=enum; values=eu,us")
                .projecting("batch", "type=integer; range=0,999"),
            Layout::Flat => table,
        }
    }

    fn note(&mut self, step: String) {
        self.history.push(format!("hour {}: {step}", self.world.hours_later));
    }

    fn write(&mut self, key: String, age: i64) {
        let faults = [
            Content::Large,
            Content::Fraction,
            Content::NoText,
            Content::LittleText,
            Content::ExtraColumn,
            Content::NoColumn,
            Content::Garbage,
        ];
        let content = if self.rng.u8(..6) == 0 {
            self.rng.choice(faults).unwrap()
        } else {
            Content::Healthy
        };
        self.serial += 1;
        self.world.write(&key, body(self.format, content, self.serial), age);
        self.note(format!("write {key} {content:?}, {age} s old"));
        self.fetched.remove(&key);
        self.objects.insert(key, content);
    }

    fn write_new(&mut self, folder: &str, age: i64) {
        let name = if self.has_random_names {
            self.rng.usize(..1_000_000)
        } else {
            self.serial
        };
        self.write(format!("{folder}{name:06}-{}", self.serial), age);
    }

    fn add(&mut self, period: usize, age: i64) {
        let folder = match self.layout {
            Layout::Registered => format!("t/dt={}/", day(period)),
            Layout::Projected => format!("t/region={}/batch={period}/", self.rng.choice(["eu", "us"]).unwrap()),
            Layout::Flat => "t/".into(),
        };
        // A series that has ended is listed only in its turn.
        let (series, hour) = (
            folder.split("batch").next().unwrap(),
            self.world.hours_later - age / 3600,
        );
        let before = self.last_written.insert(series.into(), hour);
        self.has_revived |= self.layout == Layout::Projected && before.is_some_and(|before| hour - before > 25 * 24);
        for _ in 0..self.rng.choice([1, 1, 2, 3, 8, 30]).unwrap() {
            let age = age + self.rng.i64(1..50);
            self.write_new(&folder, age);
        }
        if self.only_grows || self.rng.u8(..6) > 0 {
            self.register(folder);
        }
    }

    fn register(&mut self, folder: String) {
        if self.layout == Layout::Registered && self.registered.insert(folder.clone()) {
            self.world
                .register(&self.table(), &folder[2..folder.len() - 1], &folder);
            self.note(format!("register {folder}"));
        }
    }

    async fn unregister(&mut self, folder: String) {
        if self.registered.remove(&folder) {
            let write = Write::DeletePartitions(vec![vec![folder[5..folder.len() - 1].into()]]);
            self.world.glue.write(&table_id(), &write).await.unwrap();
            self.note(format!("unregister {folder}"));
        }
    }

    fn delete(&mut self, key: &str) {
        self.objects.remove(key);
        self.world.store.remove(key);
        self.note(format!("delete {key}"));
    }

    /// Makes the table again with the partitions that it had, as a crawler's update or a new CREATE TABLE does.
    fn redefine(&mut self) {
        self.world.create(&self.table());
        for folder in std::mem::take(&mut self.registered) {
            self.register(folder);
        }
    }

    async fn change(&mut self) {
        let Some(key) = self.rng.choice(self.objects.keys()).cloned() else {
            return self.add(self.period, 0);
        };
        let folder = key[..=key.rfind('/').unwrap()].to_owned();
        match self.rng.u8(..if self.only_grows { 4 } else { 16 }) {
            0 | 1 => self.add(self.period, 0),
            2 | 3 => {
                self.period += 1;
                self.add(self.period, 0);
            }
            4 => {
                let (period, age) = (self.rng.usize(..=self.period), self.rng.choice([0, 20 * DAY]).unwrap());
                self.add(period, age);
            }
            5 | 6 => self.write(key, 0),
            7 => self.delete(&key),
            8 => {
                let is_faulty = |content: &Content| !matches!(content, Content::Healthy);
                let faulty = self
                    .objects
                    .iter()
                    .filter(|(_, content)| is_faulty(content))
                    .map(|(key, _)| key.clone());
                faulty.step_by(2).collect_vec().iter().for_each(|key| self.delete(key));
            }
            9 => {
                let parts = self
                    .objects
                    .keys()
                    .filter(|own| own.starts_with(&folder))
                    .take(40)
                    .cloned()
                    .collect_vec();
                parts.iter().for_each(|part| self.delete(part));
                if self.rng.bool() {
                    self.write_new(&folder, 0);
                }
            }
            10 => self.register(folder),
            11 => self.unregister(folder).await,
            12 | 13 => {
                self.number_type = self.rng.choice(["bigint", "int", "smallint", "double"]).unwrap();
                self.note(format!("retype to {}", self.number_type));
                self.redefine();
            }
            14 if self.rng.bool() => {
                self.created += 1;
                self.note("recreate".into());
                self.redefine();
            }
            15 if self.rng.bool() => {
                self.note("lose the cache".into());
                self.world
                    .state_files()
                    .add("tables/us-east-1/shop/t.bin", Bytes::new());
            }
            _ => {}
        }
    }

    /// `None` if it was killed.
    async fn run(&mut self, config: &str, kill_at: Option<usize>) -> Option<Report> {
        let killed = CancellationToken::new();
        if let Some(request) = kill_at {
            let kill = killed.clone();
            self.world
                .faults
                .nth("", request, Effect::Race(Box::new(move || kill.cancel())));
        }
        self.world.config = config.into();
        let report = killed.run_until_cancelled(self.world.audit()).await;
        self.world.faults.clear();
        let gets = self.world.store.take_requests().gets;
        self.note(format!(
            "run {config:?}, {} GETs: {:?}",
            gets.len(),
            report.as_ref().map(|own| &own.tables[0])
        ));
        self.ever_fetched.extend(gets.iter().cloned());
        self.fetched.extend(gets);
        Some(report?).inspect(|report| self.check_claims(report))
    }

    fn check_claims(&self, report: &Report) {
        let coverage = report.tables[0].coverage;
        let story = || self.history.join("\n");
        assert!(coverage.objects_read as usize <= self.ever_fetched.len(), "{}", story());
        assert_eq!(
            coverage.objects_read + coverage.objects_unread,
            coverage.objects_seen,
            "{}",
            story()
        );
        let is_complete = report.tables[0].status == Status::Audited && coverage.partitions_unlisted == 0;
        // What it does not count as read, it counts as unread.
        if self.only_grows && !self.has_revived && is_complete && coverage.objects_unread == 0 {
            let missed = self
                .objects
                .keys()
                .filter(|key| !self.fetched.contains(*key))
                .collect_vec();
            assert!(missed.is_empty(), "{}\nnever fetched: {missed:?}", story());
        }
    }

    async fn run_somehow(&mut self) {
        let config = match self.rng.u8(..8) {
            0 => format!("sample.usd = {:.7}", self.rng.f64() * 1e-4 + 1e-7),
            1 => format!("budget.requests = {}", self.rng.u8(6..60)),
            _ => String::new(),
        };
        let kill_at = (self.rng.u8(..8) == 0).then(|| self.rng.usize(1..30));
        self.run(&config, kill_at).await;
    }

    /// Runs until every folder has had its turn, and a table that two kills set aside has been tried again.
    async fn settle(&mut self) -> Report {
        let interval = self.rng.choice([1, 2, 7]).unwrap();
        let mut days = 0;
        loop {
            self.world.hours_later += 24 * interval;
            days += interval;
            let report = self.run("", None).await.unwrap();
            if report.tables[0].status == Status::Failed && days < 40 {
                days = 0;
            } else if days >= 7 {
                return report;
            }
        }
    }
}

/// All but the examples, which depend on the order of reading.
fn findings(report: &Report) -> Vec<String> {
    let described = |own: &Finding| {
        let evidence = &own.evidence;
        format!(
            "{}: {}, {:?} of {:?}, {}",
            brief(own),
            own.message,
            evidence.count,
            own.observed,
            evidence.basis
        )
    };
    report.findings.iter().map(described).collect()
}

async fn play(seed: u64) {
    let mut lake = Lake::new(seed);
    for _ in 0..STEPS {
        for _ in 0..lake.rng.u8(..3) {
            lake.change().await;
        }
        lake.world.hours_later += lake.rng.choice([1, 5, 24, 24, 24, 72, 168, 240]).unwrap();
        lake.run_somehow().await;
    }
    let daemon = lake.settle().await;
    let story = format!("{:?}, {}, {}", lake.layout, lake.format, lake.history.join("\n"));
    lake.world.state = None;
    let reference = lake.world.with_config("sample.full = true").audit().await;
    let extent = |report: &Report| {
        let table = &report.tables[0];
        (
            table.status,
            Coverage {
                bytes_read: 0,
                ..table.coverage
            },
        )
    };
    assert_eq!(extent(&daemon), extent(&reference), "{story}");
    assert_eq!(findings(&daemon), findings(&reference), "{story}");
}

/// `MODEL_SEEDS=100..5000` plays others.
#[tokio::test]
async fn after_any_history_the_daemon_finds_what_a_full_audit_does() {
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or("0..72".into());
    let (first, end) = seeds
        .split("..")
        .map(|number| number.parse().unwrap())
        .collect_tuple()
        .unwrap();
    for seed in first..end {
        play(seed).await;
    }
}
