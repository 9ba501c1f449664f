//! Decides a view: what each column becomes, and which helper reads which partitions and files.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use gluedrift_core::columns::{DeclaredColumn, DeclaredColumns};
use gluedrift_core::format::Format;
use gluedrift_core::table::{Definition, Order, Partition, is_valid_value};
use gluedrift_core::types::{DataType, Family};
use gluedrift_scan::{LoadedTable, PartitionScan};
use itertools::Itertools;

use super::choose::{Choices, choose};
use super::columns::{Treatment, Treatments};
use super::filter;
use super::future::Future;
use super::reading::Reading;
use super::routes::{General, HelperRole, Route, Router};
use super::symptoms::has_clash;
use crate::plan::ColumnChange;
use crate::settings::{Resolution, TableSettings};
use crate::survey::{Files, Survey};

/// Up to this many partitions are all sent through a helper when only their text keeps a value's spelling.
const MAX_REROUTED: usize = 2000;
/// Drift in one of so many of the newest partitions will probably come again.
const RECENT: usize = 7;

/// What a design depends on, beside the table.
#[derive(Clone, Copy)]
pub(crate) struct Outlook<'a> {
    /// Seconds since 1970.
    pub now: i64,
    /// That of the view as it is.
    pub earlier: Option<&'a Future>,
    /// How many drifted files the SQL may name so that new ones beside them read right.
    pub room: usize,
}

pub(crate) struct Design {
    pub treatments: Treatments,
    pub changes: Vec<ColumnChange>,
    pub actions: BTreeMap<String, Resolution>,
    pub accepted_loss: Vec<String>,
    pub routes: Vec<Route>,
    pub future: Option<Future>,
    /// Why some files stay as the source reads them.
    pub beyond_help: BTreeSet<String>,
    /// The partitions in which a new file may be taken for a drifted one.
    pub unnamed: usize,
}

/// Whether the SQL can tell this partition from the others.
fn is_addressable(table: &Definition, partition: &Partition) -> bool {
    let is_valid = table
        .keys
        .iter()
        .zip(&partition.values)
        .all(|(key, value)| is_valid_value(value, &key.data_type));
    is_valid && partition.values.len() == table.keys.len()
}

/// Whether the source would not give a healthy value back as it was written, such as 1.50 in a column of text.
fn needs_original_text(table: &Definition, treatments: &Treatments) -> bool {
    let Ok(spec) = &table.storage.spec else { return false };
    // Trino gives every OpenCSVSerde column as text, and Athena types them.
    if matches!(spec.format, Format::OpenCsv(_)) {
        return !treatments.0.is_empty();
    }
    let is_respelled = |column: &DeclaredColumn| {
        let Some(treatment) = treatments.0.get(&column.path) else {
            return false;
        };
        let prints_alike = matches!(column.data_type.family(), Family::Text | Family::Date | Family::Integer);
        column.data_type == DataType::Float || *treatment == Treatment::Hold(DataType::String) && !prints_alike
    };
    !spec.format.is_typed() && DeclaredColumns::new(&table.columns, &[]).all.iter().any(is_respelled)
}

/// The partitions that helpers serve, newest first. `None` stands for one that was not listed.
fn to_route<'a>(
    loaded: &'a LoadedTable,
    survey: &Survey<'a>,
    order: &Order,
    is_wanted: impl Fn(&Files) -> bool,
) -> Vec<(&'a Arc<Partition>, Option<&'a PartitionScan>)> {
    let table = survey.table;
    let by_values = survey.by_values();
    let listed = survey
        .scan
        .details
        .iter()
        .map(|detail| (&detail.partition, Some(detail)));
    let unlisted = loaded
        .partitions
        .iter()
        .filter(|partition| !by_values.contains_key(partition.values.as_slice()));
    let mut all = listed.chain(unlisted.map(|partition| (partition, None))).collect_vec();
    all.retain(|(partition, _)| partition.folder.is_some() && is_addressable(table, partition));
    let wanted = all.iter().filter(|(partition, detail)| {
        has_clash(table, partition) || detail.is_some_and(|detail| survey.files(detail).iter().any(&is_wanted))
    });
    // No filter tells `month=1` from `month=01` under an integer key, so where one leaves the source, both do.
    let in_sql = |partition: &Partition| filter::printed(&table.keys, &partition.values);
    let leaving: HashSet<String> = wanted.map(|(partition, _)| in_sql(partition)).collect();
    all.retain(|(partition, _)| leaving.contains(&in_sql(partition)));
    order.sort(&mut all, |(partition, _)| &partition.values);
    all.reverse();
    all
}

/// The newest partitions that hold objects, newest first.
fn recent<'a>(details: &'a [PartitionScan], order: &Order) -> Vec<&'a Arc<Partition>> {
    let filled = details
        .iter()
        .filter(|detail| detail.remembered.totals.objects > 0)
        .map(|detail| &detail.partition);
    let mut filled = filled
        .filter(|partition| order.is_usual(&partition.values))
        .collect_vec();
    order.sort(&mut filled, |partition| &partition.values);
    filled.into_iter().rev().take(RECENT).collect()
}

impl Design {
    pub(crate) fn new(
        loaded: &LoadedTable,
        survey: &Survey,
        settings: &TableSettings,
        outlook: Outlook,
    ) -> Result<Self, String> {
        let table = survey.table;
        let details = &survey.scan.details;
        let Choices {
            treatments,
            changes,
            beyond_help,
        } = choose(survey, &survey.merged(), settings)?;
        let mut actions = settings.resolve.clone();
        actions.retain(|path, _| treatments.0.contains_key(path.as_str()));
        let accepted_loss = actions
            .keys()
            .filter(|path| settings.accept_loss.contains(path))
            .cloned()
            .collect();
        // An action tells values apart by how they were written.
        let reroutes = !actions.is_empty() || details.len() <= MAX_REROUTED && needs_original_text(table, &treatments);
        let is_wanted = |files: &Files| {
            let is_wanted = reroutes || files.needs_helper(settings) || files.is_respelled(table, &treatments);
            let has_rows = files.profile.rows > 0 || !files.profile.root.children.is_empty();
            is_wanted && has_rows && Reading::of(table, files, &treatments).is_ok()
        };
        let order = loaded.order.again(
            &table.keys,
            details.iter().map(|detail| detail.partition.values.as_slice()),
        );
        let recent = recent(details, &order);
        let mut router = Router::new(table, &treatments, settings, outlook.room);
        let mut going_on = None;
        for (partition, detail) in to_route(loaded, survey, &order, is_wanted) {
            let Some(folder) = &partition.folder else { continue };
            let groups = detail.map(|detail| survey.files(detail)).unwrap_or_default();
            let General { reading, takes_drift } = router.route(partition, folder, &groups);
            let is_recent = recent.iter().any(|own| Arc::ptr_eq(own, partition));
            if going_on.is_none() && is_recent && (takes_drift || reading.is_raw && !actions.is_empty()) {
                going_on = Some(reading);
            }
        }
        let unnamed = router.unnamed;
        let routes = router.finish();
        let mut design = Self {
            treatments,
            changes,
            actions,
            accepted_loss,
            routes,
            future: None,
            beyond_help,
            unnamed,
        };
        if let Some((reading, newest)) = going_on.zip(recent.first()) {
            design.look_ahead(loaded, survey, reading, newest, outlook);
        }
        Ok(design)
    }

    /// The partitions that helpers serve. One with several helpers comes several times.
    pub(crate) fn routed(&self) -> impl Iterator<Item = &Arc<Partition>> {
        self.routes.iter().flat_map(|route| &route.partitions)
    }

    pub(crate) fn unaccepted_loss(&self) -> Option<&ColumnChange> {
        self.changes
            .iter()
            .find(|change| change.lost > 0 && !self.accepted_loss.contains(&change.column))
    }

    /// Sends the partitions after `newest` through `reading`, if it is right for a healthy one too.
    fn look_ahead(
        &mut self,
        loaded: &LoadedTable,
        survey: &Survey,
        reading: Reading,
        newest: &Partition,
        outlook: Outlook,
    ) {
        let table = survey.table;
        let is_covered = |partition: &Partition| reading.covers(&Reading::declared(table, partition, &self.treatments));
        if !is_covered(&table.partition(newest.values.clone(), table.root.clone())) {
            return;
        }
        let listed = survey.scan.details.iter().map(|detail| &detail.partition);
        let known = loaded.partitions.iter().chain(listed).map(Arc::as_ref).collect_vec();
        let Some(open) = Future::after(table, newest, &known) else {
            return;
        };
        let later = known
            .iter()
            .copied()
            .filter(|partition| open.follows(table, &partition.values));
        let astray = later.filter(|own| !open.finds(table, own) || has_clash(table, own) || !is_covered(own));
        // A projection would show a folder that is not registered, or whose partition was dropped.
        let unregistered = survey.scan.strays.iter().flat_map(|stray| &stray.values);
        let taken = astray
            .chain(self.routed().map(Arc::as_ref))
            .map(|partition| &partition.values);
        let taken = taken
            .chain(unregistered)
            .chain(outlook.earlier.map(|earlier| &earlier.last));
        let taken = taken.map(Vec::as_slice).collect_vec();
        self.future = open.avoiding(table, &taken, outlook.now);
        if self.future.is_some() {
            self.routes.push(Route {
                reading,
                role: HelperRole::Future,
                partitions: Vec::new(),
                runs: Vec::new(),
            });
        }
    }
}
