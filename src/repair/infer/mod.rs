//! The table definition that a folder's files call for. It is read, and then checked, by the audit itself.

mod delimited;

use std::sync::Arc;

use anyhow::{Context, bail};
use itertools::Itertools;

use super::survey::{self, Survey};
use super::values::{is_plain_name, natural_type};
use super::view::HEADER_LINES;
use crate::audit::{Audited, Auditor, Subject};
use crate::catalog::TableId;
use crate::catalog::model::{Column, Parameters, Partition, SerdeInfo, StorageDescriptor, Table};
use crate::lakehouse::discover;
use crate::layout::is_read;
use crate::profile::{ANY_KEY, Content, Fault, Form, Node};
use crate::report::terminal::counted;
use crate::report::{Finding, Severity};
use crate::state::TableMemory;
use crate::store::{Listing, Object, Uri};
use crate::table::{Definition, Storage, formats, library};
use crate::types::{DataType, Field};

pub struct Inferred {
    pub table: Table,
    pub partitions: Vec<Partition>,
    pub notes: Vec<String>,
    /// What an audit of this definition would still report.
    pub findings: Vec<Finding>,
}

pub struct Inference<'a> {
    pub auditor: Auditor<'a>,
    pub id: TableId,
    pub location: Uri,
    /// Whether the first line of a delimited file is a header, if the user has said.
    pub header: Option<bool>,
}

/// Where the files are: the table's folder, and its partitions' values and folders.
struct Layout {
    root: Uri,
    keys: Vec<Field>,
    partitions: Vec<(Vec<String>, Uri)>,
    /// The one file that was asked about, if it was not a folder.
    file: Option<Object>,
}

/// `Order Date` becomes `order_date`.
fn column_name(label: &str, position: usize) -> String {
    let mut spaced = String::new();
    for (before, c) in std::iter::once(' ').chain(label.chars()).tuple_windows() {
        spaced.extend((before.is_lowercase() && c.is_uppercase()).then_some(' ').into_iter().chain(c.to_lowercase()));
    }
    let name = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).join("_");
    if name.is_empty() { format!("col{position}") } else { name.chars().take(120).collect() }
}

/// Why a column that is mostly numbers or dates is a string, without its values.
fn odd_values(node: &Node) -> Option<String> {
    let odd = node.classes.iter().filter(|(class, _)| !class.form.is_data() && class.form != Form::Empty);
    let (count, line) = (odd.clone().map(|(_, seen)| seen.number).sum::<u64>(), odd.map(|(_, seen)| seen.line).min()?);
    let (name, place) = (&node.name, if line > 0 { format!(", first at line {line}") } else { String::new() });
    let causes = "A total, a row of units, a placeholder or a decimal comma does that";
    (count > 0 && count <= node.counted(|class| class.form.is_data()))
        .then(|| format!("{name} is a string only because of {}{place}. {causes}.", counted(count, "value")))
}

fn record(id: &TableId, layout: &Layout, serde: &str, properties: Parameters, columns: Vec<Column>) -> Table {
    let ((input, output), (parameters, own)) =
        (formats(serde), properties.into_iter().partition(|(key, _)| key == HEADER_LINES));
    let mut parameters: Parameters = parameters;
    let classification =
        [(library::PARQUET, "parquet"), (library::ORC, "orc"), (library::AVRO, "avro"), (library::OPENX, "json")];
    let classification = classification.iter().find(|(own, _)| *own == serde).map_or("csv", |(_, name)| name);
    parameters.extend([("EXTERNAL".into(), "TRUE".into()), ("classification".into(), classification.into())]);
    Table {
        name: id.name.clone(),
        database_name: id.database.name.clone(),
        table_type: Some("EXTERNAL_TABLE".into()),
        partition_keys: layout.keys.iter().map(|key| Column::new(&key.name, &key.data_type)).collect(),
        storage_descriptor: Some(StorageDescriptor {
            columns,
            location: Some(layout.root.address()),
            input_format: Some(input.into()),
            output_format: Some(output.into()),
            serde_info: Some(SerdeInfo { name: None, serialization_library: Some(serde.into()), parameters: own }),
            ..StorageDescriptor::default()
        }),
        parameters,
        ..Table::default()
    }
}

impl Inference<'_> {
    async fn layout(&self) -> anyhow::Result<Layout> {
        let (store, root) =
            (self.auditor.lake.store(self.auditor.config.requester_pays), self.location.clone().folder());
        if let Some((format, _)) = discover(&store, &root).await.with_context(|| format!("cannot list {root}"))? {
            anyhow::bail!("{root} is {}'s folder. A plain table over it would return old rows", format.a_table());
        }
        let mut listing = Listing::of(root.clone());
        let first = loop {
            let page = store.list(&listing).await.with_context(|| format!("cannot list {root}"))?;
            let found = page.objects.into_iter().filter(|object| is_read(&object.key[root.key.len()..], object));
            // A README beside the partitions' folders does not hide them.
            let found = found.max_by_key(|object| object.key[root.key.len()..].matches('=').count());
            listing.token = page.next;
            if found.is_some() || listing.token.is_none() {
                break found;
            }
        };
        let Some(first) = first else {
            let file = store
                .head(&self.location)
                .await
                .ok()
                .filter(|file| file.size > 0)
                .with_context(|| format!("{} holds no data", self.location))?;
            let root = root.with_key(&file.key[..file.key.rfind('/').map_or(0, |at| at + 1)]);
            return Ok(Layout {
                partitions: vec![(Vec::new(), root.clone())],
                root,
                keys: Vec::new(),
                file: Some(file),
            });
        };
        let folders = first.key[root.key.len()..].split_inclusive('/').filter(|name| name.ends_with('/'));
        let keys = folders
            .map_while(|name| name.split_once('='))
            .map(|(key, _)| Field::new(key, DataType::String))
            .collect_vec();
        let mut layout = Layout { partitions: vec![(Vec::new(), root.clone())], root, keys, file: None };
        if !layout.keys.is_empty() {
            layout.partitions.clear();
            let (_, audited) =
                self.read(&layout, record(&self.id, &layout, library::OPENX, Parameters::new(), Vec::new())).await?;
            let found = audited.strays.into_iter().filter_map(|stray| Some((stray.values?, stray.folder)));
            layout.partitions = found.sorted().dedup_by(|a, b| a.0 == b.0).collect();
        }
        Ok(layout)
    }

    async fn read(&self, layout: &Layout, raw: Table) -> anyhow::Result<(Subject, Audited)> {
        let columns = crate::table::parse_columns(raw.columns(), &mut Vec::new());
        let storage = Arc::new(Storage::new(&raw, &columns, raw.storage_descriptor.clone().unwrap_or_default(), false));
        let (id, keys, root) = (self.id.clone(), layout.keys.clone(), layout.root.clone());
        let definition = Definition { id, raw, columns, keys, root, storage, projection: None, defects: Vec::new() };
        let partitions = layout
            .partitions
            .iter()
            .map(|(values, folder)| definition.partition(values.clone(), folder.clone()))
            .collect();
        let subject = Subject { definition, partitions, is_narrowed: false, filter: None };
        let audited =
            survey::read_some(&self.auditor, &subject, &TableMemory::default(), false, layout.file.as_ref()).await;
        if let Some((error, _)) = &audited.gap {
            bail!(self.auditor.lake.explain(error));
        }
        Ok((subject, audited))
    }

    /// Reads the files as JSON, and lets the faults say what they are instead.
    async fn serde(&self, layout: &Layout) -> anyhow::Result<&'static str> {
        let (subject, audited) =
            self.read(layout, record(&self.id, layout, library::OPENX, Parameters::new(), Vec::new())).await?;
        let survey = Survey::new(&subject.definition, &audited);
        let content = |files: survey::Files| {
            let foreign = files
                .profile
                .faults
                .iter()
                .find_map(|(fault, _)| if let Fault::Foreign(content) = fault { Some(*content) } else { None });
            std::iter::repeat_n(foreign.unwrap_or(Content::Json), files.members.len())
        };
        let commonest = survey
            .all_files()
            .flat_map(content)
            .counts()
            .into_iter()
            .max_by_key(|(content, count)| (*count, std::cmp::Reverse(*content)));
        Ok(match commonest.context("none of its objects can be read")?.0 {
            Content::Json => library::OPENX,
            Content::Parquet => library::PARQUET,
            Content::Orc => library::ORC,
            Content::Avro => library::AVRO,
            Content::Text => library::LAZY,
            Content::Utf16 => bail!("the files are UTF-16, which Athena cannot read. Save them as UTF-8"),
            Content::Gzip | Content::Zstd | Content::Bzip2 => {
                bail!("the files are compressed, but lack the suffix (.gz, .zst or .bz2) that Athena goes by")
            }
            other => bail!("the files are {other}, which Athena cannot read"),
        })
    }

    pub async fn run(&self) -> anyhow::Result<Inferred> {
        let (layout, mut notes) = (self.layout().await?, Vec::new());
        let (mut serde, mut properties, mut columns) =
            (self.serde(&layout).await?, Parameters::new(), Vec::<Column>::new());
        let is_key = |name: &str| layout.keys.iter().any(|key| key.name == name);
        let unused = |columns: &[Column], name: String| {
            let candidates = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
            candidates
                .into_iter()
                .find(|name| !is_key(name) && columns.iter().all(|column| column.name != *name))
                .unwrap_or_default()
        };
        if serde == library::LAZY {
            let header;
            (serde, properties, header) = self.dialect(&layout, &mut notes).await?;
            for (node, position) in header.children.iter().zip(0..) {
                columns.push(Column::new(&unused(&columns, column_name(node.label(), position)), DataType::String));
            }
        }
        let (subject, audited) =
            self.read(&layout, record(&self.id, &layout, serde, properties.clone(), columns.clone())).await?;
        let spec = subject.definition.storage.spec.as_ref().ok().context("the format is not supported")?;
        let seen = Survey::new(&subject.definition, &audited).merged();
        let is_delimited = !columns.is_empty();
        for node in seen.children.iter().filter(|node| is_delimited || !is_key(&node.name) || spec.format.by_position())
        {
            let Some(mut data_type) = natural_type(spec, node).filter(|_| node.name != ANY_KEY) else {
                notes.push(format!(
                    "{} was left out: it is a set of ids, or no one type reads it in every file.",
                    node.name
                ));
                continue;
            };
            if node.values() == 0 && !spec.format.is_typed() {
                notes.push(format!("{} is empty, which says nothing of its type, so it is a string.", node.name));
            }
            if data_type == DataType::String && !spec.format.is_typed() {
                notes.extend(odd_values(node));
            }
            if data_type == DataType::Double && delimited::may_group_thousands(&properties, node) {
                let why = "in a file with semicolons, a point before three digits may group thousands";
                notes.push(format!("{} is a string: {why}.", node.name));
                data_type = DataType::String;
            }
            match columns.iter_mut().find(|column| is_delimited && column.name == node.name) {
                Some(column) => column.r#type = Some(data_type.to_string()),
                None if serde == library::OPENX && !is_plain_name(&node.name) => {
                    let name = unused(&columns, column_name(&node.name, columns.len()));
                    properties.insert(format!("mapping.{name}"), node.name.clone());
                    columns.push(Column::new(&name, data_type));
                }
                None => columns.push(Column::new(&unused(&columns, node.name.clone()), data_type)),
            }
        }
        let problems = |audited: Audited| {
            audited.verdicts.findings.into_iter().filter(|finding| finding.severity > Severity::Info).collect_vec()
        };
        if columns.is_empty() {
            bail!(
                "no columns were found: {}",
                problems(audited).first().map_or("the files have no rows", |finding| &finding.message)
            );
        }
        let table = record(&self.id, &layout, serde, properties, columns);
        let findings = problems(self.read(&layout, table.clone()).await?.1);
        notes.extend(
            layout
                .file
                .iter()
                .map(|_| format!("A table's location is a folder, and Athena reads every file in {}.", layout.root)),
        );
        let partition = |(values, folder): &(Vec<String>, Uri)| {
            let storage_descriptor = table
                .storage_descriptor
                .clone()
                .map(|storage| StorageDescriptor { location: Some(folder.address()), ..storage });
            Partition { values: values.clone(), storage_descriptor, ..Partition::default() }
        };
        let partitions = layout.partitions.iter().filter(|_| !layout.keys.is_empty()).map(partition).collect();
        Ok(Inferred { table, partitions, notes, findings })
    }
}
