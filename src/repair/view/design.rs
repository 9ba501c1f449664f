//! Decides a view: what each column becomes, and which helper reads which partitions and files.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::choose::{Choices, choose};
use super::columns::Treatments;
use super::filter::{self, Run};
use super::future::Future;
use super::reading::{Reading, is_repairable};
use crate::audit::{Detail, Subject};
use crate::config::TableSettings;
use crate::engines::athena;
use crate::formats::Format;
use crate::profile::{Fault, Measure, Node};
use crate::repair::plan::ColumnChange;
use crate::repair::survey::{Files, Survey};
use crate::report::Kind;
use crate::rules::definition::is_valid_value;
use crate::table::{Definition, Order, Partition};
use crate::types::{DataType, Family, is_within};

/// Up to this many partitions are all sent through a helper when only their text keeps a value's spelling.
const MAX_REROUTED: usize = 2000;

/// Which of a partition's files a helper reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    All,
    /// Those in its runs.
    Listed,
    /// Those outside its runs, which are other helpers'. New files come here.
    Rest,
    Future,
}

#[derive(Default)]
pub struct Route {
    pub partitions: Vec<Arc<Partition>>,
    pub runs: Vec<Run>,
}

/// What a design needs to know to reach into the future.
#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    pub this_year: i32,
    /// That of the view as it is.
    pub earlier: Option<&'a Future>,
}

#[derive(Default)]
pub struct Design {
    pub treatments: Treatments,
    pub changes: Vec<ColumnChange>,
    pub accepted_loss: Vec<String>,
    pub seen: Node,
    pub routes: BTreeMap<(Reading, Role), Route>,
    pub future: Option<Future>,
    /// Why some files stay as the source reads them.
    pub beyond_help: BTreeSet<String>,
}

pub fn has_clash(table: &Definition, partition: &Partition) -> bool {
    partition.storage.own_types.iter().any(|(at, own)| !athena::coerces(own, &table.columns[*at].data_type))
}

impl Files<'_> {
    /// The paths whose values Athena misreads.
    pub fn drifted<'s>(&'s self, settings: &'s TableSettings) -> impl Iterator<Item = &'s str> {
        let drifted = self.errors.iter().filter(|symptom| symptom.kind == Kind::TypeDrift);
        drifted
            .filter_map(|symptom| symptom.column.as_deref())
            .filter(|path| !settings.ignores(Kind::TypeDrift, Some(path)))
    }

    pub fn needs_helper(&self, settings: &TableSettings) -> bool {
        let is_misframed = self.profile.faults.iter().any(|(fault, _)| is_repairable(*fault))
            && self.profile.dialect.is_some_and(|dialect| {
                !self.profile.has(Fault::HeaderAsData) || dialect.preamble as usize != self.spec.header_lines
            });
        let is_misplaced =
            self.errors.iter().any(|symptom| matches!(symptom.kind, Kind::ColumnOrder | Kind::PartitionSchemaMismatch));
        is_misframed || is_misplaced || self.drifted(settings).next().is_some()
    }
}

impl Design {
    pub fn new(subject: &Subject, survey: &Survey, settings: &TableSettings, outlook: Outlook) -> Result<Self, String> {
        let (table, details) = (survey.table, &survey.audited.details);
        let seen = survey.merged();
        let Choices { treatments, changes, beyond_help } = choose(subject, survey, &seen, settings)?;
        let is_accepted = |path: &&str| settings.accept_loss.iter().any(|own| own == path);
        let accepted_loss = treatments.with_actions().filter(is_accepted).map(Into::into).collect();
        let mut design = Self { treatments, changes, accepted_loss, seen, beyond_help, ..Self::default() };
        let reroutes = design.needs_original_text(table) && (details.len() <= MAX_REROUTED || design.has_action());
        let by_values = survey.by_values();
        let unlisted =
            subject.partitions.iter().filter(|partition| !by_values.contains_key(partition.values.as_slice()));
        for partition in unlisted.filter(|partition| partition.folder.is_some() && has_clash(table, partition)) {
            design.add(Reading::plain(table, partition, &design.treatments), Role::All, partition, Vec::new());
        }
        for detail in details.iter().sorted_by_key(|detail| &detail.partition.values) {
            design.route(survey, detail, settings, reroutes);
        }
        design.route_twins(survey, settings);
        design.routes.values_mut().for_each(|route| route.runs.sort());
        if let Some((reading, future)) = design.look_ahead(subject, survey, settings, outlook) {
            design.routes.insert((reading, Role::Future), Route::default());
            design.future = Some(future);
        }
        Ok(design)
    }

    /// The partitions that helpers serve. One with several helpers comes several times.
    pub fn routed(&self) -> impl Iterator<Item = &Arc<Partition>> {
        self.routes.values().flat_map(|route| &route.partitions)
    }

    pub fn unaccepted_loss(&self) -> Option<&ColumnChange> {
        self.changes.iter().find(|change| change.lost > 0 && !self.accepted_loss.contains(&change.column))
    }

    fn has_action(&self) -> bool {
        self.treatments.with_actions().next().is_some()
    }

    /// An action tells values apart by how they were written, and a value that the source has parsed may not come
    /// back as it was: 007 as text, or a float's 0.1 as a double.
    fn needs_original_text(&self, table: &Definition) -> bool {
        let is_respelled = |change: &ColumnChange| {
            let declared = change.declared.parse().unwrap_or(DataType::String);
            let prints_alike = match declared.family() {
                Family::Text | Family::Date => true,
                Family::Integer => !self.has_padding(table, &change.column),
                _ => false,
            };
            declared == DataType::Float || change.in_view == "string" && !prints_alike
        };
        match table.storage.spec.as_ref().map(|spec| &spec.format) {
            _ if self.has_action() => true,
            // Trino gives every OpenCSVSerde column as text, so a cast of the source's would trip on what drifted.
            Ok(Format::OpenCsv(_)) => !self.changes.is_empty(),
            Ok(format) => !format.is_typed() && self.changes.iter().any(is_respelled),
            Err(_) => false,
        }
    }

    /// Whether a number in the column that holds this path has leading zeros.
    fn has_padding(&self, table: &Definition, path: &str) -> bool {
        fn is_padded(node: &Node) -> bool {
            node.peak(Measure::LeadingZeros).number > 0 || node.children.iter().any(is_padded)
        }
        let column = table.columns.iter().find(|column| is_within(path, &column.name));
        column.and_then(|column| self.seen.child(&column.name)).is_some_and(is_padded)
    }

    /// No filter tells `month=1` from `month=01` under an integer key, so where one leaves the source, both do.
    fn route_twins(&mut self, survey: &Survey, settings: &TableSettings) {
        let in_sql = |values: &[String]| filter::printed(&survey.table.keys, values);
        let routed: HashSet<Vec<String>> = self.routed().map(|partition| partition.values.clone()).collect();
        let excluded: HashSet<String> = routed.iter().map(|values| in_sql(values)).collect();
        for detail in survey.audited.details.iter().sorted_by_key(|detail| &detail.partition.values) {
            if !routed.contains(&detail.partition.values) && excluded.contains(&in_sql(&detail.partition.values)) {
                self.route(survey, detail, settings, true);
            }
        }
    }

    fn add(&mut self, reading: Reading, role: Role, partition: &Arc<Partition>, runs: Vec<Run>) {
        let route = self.routes.entry((reading, role)).or_default();
        route.partitions.push(partition.clone());
        route.runs.extend(runs);
    }

    fn route(&mut self, survey: &Survey, detail: &Detail, settings: &TableSettings, reroutes: bool) {
        let (table, partition) = (survey.table, &detail.partition);
        let all = survey.files(detail);
        let with_rows = all.iter().filter(|files| files.profile.rows > 0 || !files.profile.root.children.is_empty());
        let read = with_rows
            .filter_map(|files| Some((files, Reading::of(table, files, &self.treatments).ok()?)))
            .collect_vec();
        let is_addressable = partition.values.len() == table.keys.len()
            && table.keys.iter().zip(&partition.values).all(|(key, value)| is_valid_value(value, &key.data_type));
        let is_wanted =
            has_clash(table, partition) || read.iter().any(|(files, _)| reroutes || files.needs_helper(settings));
        let Some(folder) = partition.folder.as_ref().filter(|_| is_wanted && is_addressable) else { return };
        // New files most likely resemble the healthy ones, if there are any, and otherwise the newest.
        let precedence = |(files, _): &&(&Files, Reading)| {
            (
                !files.needs_helper(settings),
                files.members.iter().map(|member| (member.modified, member.name.clone())).max(),
            )
        };
        let rest = read
            .iter()
            .max_by_key(precedence)
            .map_or_else(|| Reading::plain(table, partition, &self.treatments), |(_, reading)| reading.clone());
        if read.iter().all(|(_, reading)| *reading == rest) {
            return self.add(rest, Role::All, partition, Vec::new());
        }
        let objects = read.iter().flat_map(|(files, reading)| {
            files.members.iter().map(move |member| (member.uri(folder).address(), reading))
        });
        let mut runs = BTreeMap::<&Reading, Vec<Run>>::new();
        for (reading, neighbours) in &objects.sorted().chunk_by(|(_, reading)| *reading) {
            runs.entry(reading).or_default().extend(filter::runs_of(neighbours.map(|(address, _)| address).collect()));
        }
        runs.remove(&rest);
        self.add(rest, Role::Rest, partition, runs.values().flatten().cloned().collect());
        runs.into_iter().for_each(|(reading, runs)| self.add(reading.clone(), Role::Listed, partition, runs));
    }

    /// A text table whose newest partition drifts will probably go on drifting.
    fn look_ahead(
        &self,
        subject: &Subject,
        survey: &Survey,
        settings: &TableSettings,
        outlook: Outlook,
    ) -> Option<(Reading, Future)> {
        let (table, details) = (survey.table, &survey.audited.details);
        let order = Order::new(&table.keys, details.iter().map(|detail| detail.partition.values.as_slice()).max());
        let filled = details.iter().filter(|detail| detail.remembered.objects > 0);
        let moment = |detail: &&Detail| (order.moment(&detail.partition.values), detail.partition.values.clone());
        let newest = filled.max_by_key(moment)?;
        let drifts = self.has_action() || survey.files(newest).iter().any(|files| files.needs_helper(settings));
        let newest = &newest.partition;
        let ((reading, _), _) = self.routes.iter().find(|((reading, role), route)| {
            let serves_newest = route.partitions.iter().any(|partition| Arc::ptr_eq(partition, newest));
            drifts && reading.is_raw && *role != Role::Listed && serves_newest
        })?;
        let mut future = Future::after(table, newest, &newest.values, outlook.this_year)?;
        // A projection would bring back a dropped partition whose files remain, so it never moves back over one.
        for values in outlook.earlier.map(|earlier| &earlier.last).into_iter().chain(survey.dropped()) {
            if values.len() == table.keys.len() && future.contains(values) {
                future = Future::after(table, newest, values, outlook.this_year)?;
            }
        }
        let known = subject.partitions.iter().chain(details.iter().map(|detail| &detail.partition));
        future.settle_digits(table, known.clone().map(|partition| &**partition));
        let is_missed = |partition: &Arc<Partition>| !future.finds(table, partition) || has_clash(table, partition);
        let is_later = |partition: &Arc<Partition>| future.contains(&partition.values);
        let fits = !known.filter(|partition| is_later(partition)).any(is_missed) && !self.routed().any(is_later);
        fits.then(|| (reading.clone(), future))
    }
}
