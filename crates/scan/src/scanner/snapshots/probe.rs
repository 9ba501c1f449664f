//! Opens as few of a partition's files as it takes to settle what their counts left open.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use gluedrift_cloud::store::Store;
use gluedrift_core::error::{Failure, Result};
use gluedrift_core::object::{Object, Uri};
use gluedrift_core::table::schema::{Column, Judged, judged};
use gluedrift_core::verdict::ReadMode;
use gluedrift_formats::rows::{FileFormat, Rows};
use gluedrift_formats::{Depth, Source};
use itertools::Itertools;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::allowance::TableQuota;
use crate::cache::Probed;
use crate::reader::Decoding;
use crate::table_formats::probe::{self, Answer, Deleted};
use crate::table_formats::tally::{Deletes, LivePartition, NullCounter};
use crate::table_formats::{File, FileRole, locate, path_of};
use crate::{Permits, Sample};

/// Beyond so many position delete files or rows in a partition, only their number is used.
const MAX_DELETE_FILES: usize = 64;
const MAX_DELETED_ROWS: u64 = 1_000_000;

type Positions = HashMap<Box<str>, Vec<u64>>;

pub(crate) struct Prober<'a> {
    pub store: &'a Store,
    pub permits: &'a Permits,
    pub quota: &'a TableQuota,
    pub root: &'a Uri,
    pub columns: Arc<[Column]>,
    pub counter: &'a NullCounter<'a>,
    pub sample: &'a Sample,
    pub mode: ReadMode,
    /// Files that had no values in the columns that were wanted of them, as the cache keeps them.
    pub known_empty: &'a BTreeMap<u64, u64>,
    pub found_empty: Mutex<Vec<(u64, u64)>>,
    /// The paths of files that are gone, or that cost too much to read.
    pub closed: &'a HashSet<&'a str>,
}

fn hash_columns(judged: &[Judged], places: impl Iterator<Item = usize>) -> u64 {
    let mut hasher = Xxh3::new();
    for column in places.flat_map(|at| &judged[at].chain) {
        (column.id, &column.stored_names).hash(&mut hasher);
    }
    hasher.finish()
}

/// Changes whenever a remembered probe no longer holds.
pub(crate) fn fingerprint(group: &LivePartition, judged: &[Judged], open: &[usize]) -> u64 {
    let mut hasher = Xxh3::new();
    let files = group.data.iter().chain(&group.deletes);
    files
        .map(|file| xxh3_64(file.path.as_bytes()) ^ file.rows.unwrap_or(0))
        .fold(0, u64::wrapping_add)
        .hash(&mut hasher);
    hash_columns(judged, open.iter().copied()).hash(&mut hasher);
    hasher.finish()
}

impl Prober<'_> {
    async fn with_rows<T: Send + 'static>(
        &self,
        file: &File,
        format: FileFormat,
        work: impl Fn(&Rows) -> anyhow::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let at = file.uri(self.root);
        let object = Object {
            bucket: at.bucket.clone(),
            key: at.key.clone(),
            size: file.size,
            ..Object::default()
        };
        let store = &self.store.metered_by(self.store.meter.branch());
        let decode = move |source: &Source| {
            let found = gluedrift_formats::guarded(|| work(&Rows::open(source, format)?));
            source.interruption().map_or(Ok(found), Err)
        };
        let decoding = Decoding {
            store,
            permits: self.permits,
            object: &object,
            held: Vec::new(),
            columns: self.columns.len(),
        };
        let outcome = decoding.run(decode).await;
        let tariff = self.sample.tariff(self.mode, store, None, &object);
        self.quota
            .charge(tariff.cost(store.meter.own_requests(), store.meter.own_bytes()));
        match outcome {
            Ok(Some(Ok(found))) => Ok(found),
            Ok(_) => Err(Failure::Invalid.because(format!("{at} is damaged, or passes a limit"))),
            Err(error) if error.failure == Failure::Halted => Err(error),
            Err(error) => Err(error.reworded(format!("cannot read {at}: {error}"))),
        }
    }

    /// Whether no further file of a partition is opened, after so many.
    fn has_had_enough(&self, opened: usize) -> bool {
        let is_past_sample = opened >= self.sample.size() + self.sample.follow_up as usize;
        is_past_sample && (self.mode == ReadMode::Sample || self.quota.is_spent())
    }

    /// `None` if they are too many, or not all there.
    async fn positions(&self, group: &LivePartition<'_>) -> Result<Option<Positions>> {
        let with_format = |file: &&'_ File| match file.role {
            FileRole::Positions { format, .. } => Some(format),
            _ => None,
        };
        let files = group
            .deletes
            .iter()
            .filter_map(|file| Some((*file, with_format(file)?)))
            .collect_vec();
        let rows = files
            .iter()
            .filter_map(|(file, _)| file.rows)
            .fold(0, u64::saturating_add);
        let is_closed = files.iter().any(|(file, _)| self.closed.contains(&*file.path));
        if is_closed || files.len() > MAX_DELETE_FILES || rows > MAX_DELETED_ROWS {
            return Ok(None);
        }
        let mut all = Positions::new();
        for (file, format) in files {
            for (address, rows) in self.with_rows(file, format, probe::positions).await? {
                if let Ok(at) = locate(&address, self.root) {
                    all.entry(path_of(&at, self.root)).or_default().extend(rows);
                }
            }
        }
        Ok(Some(all))
    }

    /// `open` are judged columns. `rows` is how many live rows the counts already prove.
    pub(crate) async fn run(
        &self,
        group: &LivePartition<'_>,
        deletes: &Deletes<'_>,
        open: &[usize],
        rows: u64,
    ) -> Result<Probed> {
        let mut probed = Probed {
            rows,
            answers: vec![Answer::Empty; open.len()],
            files_read: 0,
            is_sampled: false,
        };
        let mut positions = None;
        let mut opened = 0;
        for file in &group.data {
            let (FileRole::Data { format, .. }, counts) = (&file.role, self.counter.counts(file)) else {
                continue;
            };
            let known = |at: usize| file.rows.and_then(|rows| counts[open[at]].values(rows));
            let is_wanted = |at: &usize| known(*at) != Some(0) && !matches!(probed.answers[*at], Answer::Filled { .. });
            let wanted = (0..open.len()).filter(is_wanted).collect_vec();
            if wanted.is_empty() && probed.rows > 0 {
                continue;
            }
            let as_empty = (
                xxh3_64(file.path.as_bytes()),
                hash_columns(self.counter.judged, wanted.iter().map(|at| open[*at])),
            );
            if probed.rows > 0 && self.known_empty.get(&as_empty.0) == Some(&as_empty.1) {
                probed.files_read += 1;
                continue;
            }
            let is_past_sample = self.has_had_enough(opened);
            if is_past_sample || self.closed.contains(&*file.path) {
                probed.is_sampled = true;
                for at in wanted {
                    let is_sample = known(at).is_none() && is_past_sample;
                    probed.answers[at] = probed.answers[at].max(if is_sample {
                        Answer::EmptyInSample
                    } else {
                        Answer::Unknown
                    });
                }
                continue;
            }
            let exposure = deletes.exposure(file);
            if exposure.most > 0 && exposure.is_readable && positions.is_none() {
                positions = Some(self.positions(group).await?);
            }
            let deleted = match positions
                .as_mut()
                .and_then(Option::as_mut)
                .filter(|_| exposure.is_readable)
            {
                Some(all) => {
                    let own = all.remove(&file.path).unwrap_or_default();
                    Deleted {
                        positions: own.into_iter().sorted().dedup().collect(),
                        others: 0,
                    }
                }
                None => Deleted {
                    positions: Vec::new(),
                    others: exposure.most,
                },
            };
            let gone = deleted.others.saturating_add(deleted.positions.len() as u64);
            let mut held = file.rows;
            let is_futile = |at: &usize| known(*at).is_some_and(|values| values <= deleted.others);
            let (futile, wanted): (Vec<usize>, Vec<usize>) = wanted.into_iter().partition(is_futile);
            for at in futile {
                probed.answers[at] = Answer::Unknown;
            }
            let is_all_deleted = deleted.others == 0 && held.is_some_and(|rows| rows <= gone);
            if !is_all_deleted && (!wanted.is_empty() || held.is_none()) {
                let (answers, rows) = self
                    .look(file, *format, wanted.iter().map(|at| open[*at]).collect(), deleted)
                    .await?;
                // A file never changes, so what it lacks with no row deleted, it lacks for good.
                if gone == 0 && answers.iter().all(|answer| *answer == Answer::Empty) {
                    self.found_empty.lock().unwrap().push(as_empty);
                }
                opened += 1;
                for (at, answer) in wanted.iter().zip(answers) {
                    probed.answers[*at] = probed.answers[*at].max(answer);
                }
                held = held.or(rows);
                probed.files_read += 1;
            }
            probed.rows = probed.rows.max(held.unwrap_or(0).saturating_sub(gone));
        }
        probed.is_sampled |= probed.answers.contains(&Answer::EmptyInSample);
        Ok(probed)
    }

    /// With the file's number of rows.
    async fn look(
        &self,
        file: &File,
        format: FileFormat,
        wanted: Vec<usize>,
        deleted: Deleted,
    ) -> Result<(Vec<Answer>, Option<u64>)> {
        let columns = self.columns.clone();
        let depth = if self.mode == ReadMode::Sample {
            Depth::Sample
        } else {
            Depth::Whole
        };
        let work = move |rows: &Rows| {
            let judged = judged(&columns);
            let chains = wanted.iter().map(|at| judged[*at].chain.as_slice()).collect_vec();
            Ok((probe::look(rows, &chains, &deleted, depth)?, rows.count))
        };
        self.with_rows(file, format, work).await
    }
}
