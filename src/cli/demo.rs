//! `gluedrift demo`: a small lake on disk, with planted faults, through the same pipeline as any other.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use gluedrift_core::glue::{Column, Partition, SerdeInfo, StorageDescriptor, Table};
use gluedrift_core::table::{formats, library};
use gluedrift_repair::Job;
use gluedrift_repair::journal::Origin;
use serde_json::json;

use super::args::Output;
use super::repair_session::RepairSession;
use super::{audit, print};
use crate::report::terminal::{BOLD, DIM};
use crate::report::{self, OutputFormat};
use crate::session::{Common, Session};

#[derive(Args)]
pub(crate) struct DemoArgs {
    #[command(flatten)]
    output: Output,
    /// Build the lake in this folder and keep it, to try other commands with --catalog
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
}

struct Planted {
    name: &'static str,
    story: &'static str,
    serde: &'static str,
    columns: &'static [(&'static str, &'static str)],
    /// One file for each day.
    days: [&'static str; 3],
}

const TABLES: [Planted; 5] = [
    Planted {
        name: "orders",
        story: "a JSON field holds 4 in one record and 3.50 in the next",
        serde: library::OPENX,
        columns: &[("id", "int"), ("amount", "int")],
        days: [
            "{\"id\":1,\"amount\":4}\n{\"id\":2,\"amount\":7}\n",
            "{\"id\":3,\"amount\":4}\n{\"id\":4,\"amount\":3.50}\n",
            "{\"id\":5,\"amount\":12.25}\n{\"id\":6,\"amount\":9}\n",
        ],
    },
    Planted {
        name: "payments",
        story: "a CSV table whose binary, date, decimal and timestamp columns change type in a Glue job",
        serde: library::LAZY,
        columns: &[
            ("id", "int"),
            ("token", "binary"),
            ("day", "date"),
            ("price", "decimal(10,2)"),
            ("paid_at", "timestamp"),
        ],
        days: [
            "1,Z2x1ZQ==,2026-03-01,321.75,2026-03-01 08:00:01\n",
            "2,ZHJpZnQ=,2026-03-02,654.10,2026-03-02 21:15:40\n",
            "3,ZGVtbw==,2026-03-03,18.99,2026-03-03 12:30:00\n",
        ],
    },
    Planted {
        name: "customers",
        story: "a column is empty in every row of one partition",
        serde: library::LAZY,
        columns: &[("id", "int"), ("name", "string"), ("city", "string")],
        days: ["1,Ann,Oslo\n2,Bo,Lima\n", "3,Cy,Pune\n4,Di,Kyiv\n", "5,Ed,\n6,Flo,\n"],
    },
    Planted {
        name: "shipments",
        story: "a CSV column silently cuts off fractions",
        serde: library::LAZY,
        columns: &[("id", "int"), ("weight_kg", "int")],
        days: ["1,12\n2,3\n", "3,8\n4,20\n", "5,12.75\n6,0.4\n"],
    },
    Planted {
        name: "products",
        story: "nothing is wrong",
        serde: library::OPENX,
        columns: &[("sku", "string"), ("tags", "array<string>")],
        days: [
            "{\"sku\":\"a\",\"tags\":[\"new\"]}\n",
            "{\"sku\":\"b\",\"tags\":[]}\n",
            "{\"sku\":\"c\",\"tags\":[\"sale\"]}\n",
        ],
    },
];

fn build(folder: &Path) -> std::io::Result<()> {
    let mut tables = Vec::new();
    let mut partitions = Vec::new();
    for planted in TABLES {
        let (input, output) = formats(planted.serde);
        let is_csv = planted.serde == library::LAZY;
        let storage = |location: String| StorageDescriptor {
            columns: planted
                .columns
                .iter()
                .map(|(name, data_type)| Column::new(name, data_type))
                .collect(),
            location: Some(location),
            input_format: Some(input.into()),
            output_format: Some(output.into()),
            serde_info: Some(SerdeInfo {
                serialization_library: Some(planted.serde.into()),
                parameters: is_csv.then(|| ("field.delim".into(), ",".into())).into_iter().collect(),
                ..SerdeInfo::default()
            }),
            ..StorageDescriptor::default()
        };
        for (text, day) in planted.days.iter().zip(1..) {
            let day = format!("2026-03-0{day}");
            let table_name = planted.name.to_owned();
            let location = format!("{table_name}/dt={day}/");
            fs::create_dir_all(folder.join(&location))?;
            fs::write(
                folder
                    .join(&location)
                    .join(if is_csv { "part.csv" } else { "part.json" }),
                text,
            )?;
            let storage_descriptor = Some(storage(location));
            partitions.push(Partition {
                values: vec![day],
                database_name: "shop".into(),
                table_name,
                storage_descriptor,
                ..Partition::default()
            });
        }
        tables.push(Table {
            name: planted.name.into(),
            database_name: "shop".into(),
            table_type: Some("EXTERNAL_TABLE".into()),
            partition_keys: vec![Column::new("dt", "string")],
            storage_descriptor: Some(storage(format!("{}/", planted.name))),
            ..Table::default()
        });
    }
    fs::write(
        folder.join("tables.json"),
        format!("{:#}\n", json!({ "TableList": tables })),
    )?;
    fs::write(
        folder.join("partitions.json"),
        format!("{:#}\n", json!({ "Partitions": partitions })),
    )
}

pub(crate) async fn run(args: DemoArgs) -> anyhow::Result<()> {
    let temporary = tempfile::Builder::new()
        .prefix("gluedrift-demo-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let folder = args.keep.as_deref().unwrap_or(temporary.path());
    anyhow::ensure!(
        fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none()),
        "{} is not empty",
        folder.display()
    );
    build(folder).with_context(|| format!("cannot build the lake in {}", folder.display()))?;
    let session = Session::new(Common {
        catalog: Some(folder.into()),
        ..Common::default()
    })
    .await?;
    let report = audit::report_of(&session, |_| Ok(())).await?;
    if args.output.format != OutputFormat::Text {
        return print(|out| report::write(out, &report, args.output.format));
    }
    let plan = RepairSession::open(session, Origin::Fix, false)
        .await?
        .run(Job::Fix { prune: false })
        .await;
    print(|out| {
        writeln!(out, "{BOLD}A lake of five tables, on disk:{BOLD:#}")?;
        for table in TABLES.iter() {
            writeln!(out, "  shop.{:<10} {}", table.name, table.story)?;
        }
        writeln!(out, "\n{DIM}$ gluedrift audit{DIM:#}\n")?;
        report::write(out, &report, OutputFormat::Text)?;
        writeln!(out, "\n{DIM}$ gluedrift fix{DIM:#}\n")?;
        report::plan::write_text(out, &plan)?;
        match &args.keep {
            Some(folder) => writeln!(out, "\nTry it yourself: gluedrift audit --catalog {}", folder.display()),
            None => writeln!(out, "\nNext, on your own catalog: gluedrift audit --database NAME"),
        }
    })
}
