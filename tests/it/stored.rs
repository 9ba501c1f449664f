//! State that a release stored must open whole in every later one. These files are never regenerated: a new
//! format gets a folder of its own, and a migration.

use gluedrift::alerts::Alerts;
use gluedrift::profile::{Carrier, Form, Measure};
use gluedrift::report::{Kind, Severity};
use gluedrift::state::{Remembered, TableMemory};

#[test]
fn profiles_of_format_1_keep_their_meaning() {
    let memory = TableMemory::decode(include_bytes!("format_1/orders.bin")).ok().unwrap();
    let (_, march_2) = memory.folders.iter().find(|((folder, _), _)| folder.ends_with("dt=2026-03-02/")).unwrap();
    let profile = memory.outlines.unpack(&march_2.groups[0].profile).unwrap();
    let amount = profile.root.child("amount").unwrap();
    let classes: Vec<_> = amount.classes.iter().map(|(class, seen)| (class.carrier, class.form, seen.line)).collect();
    assert_eq!(classes, [(Carrier::Bare, Form::Int8, 1), (Carrier::Bare, Form::Fraction, 2)]);
    assert_eq!((memory.folders.len(), profile.rows, amount.peak(Measure::WrittenScale).number), (3, 2, 2));
}

#[test]
fn open_findings_of_format_1_stay_open() {
    let alerts: Alerts = serde_json::from_slice(include_bytes!("format_1/alerts.json")).unwrap();
    let mut errors: Vec<_> = alerts.tracker.open(Severity::Error).map(|open| (open.kind, &*open.table)).collect();
    errors.sort();
    assert_eq!(errors, [(Kind::TypeDrift, "shipments"), (Kind::MixedTypes, "orders")]);
}

#[test]
fn a_large_memory_comes_back_whole_and_a_cut_one_not_at_all() {
    let mut memory = TableMemory::decode(include_bytes!("format_1/orders.bin")).ok().unwrap();
    let ((_, fingerprint), model) = memory.folders.iter().next().unwrap();
    for number in 0..20_000 {
        let mut folder = Remembered { bytes: number, ..Remembered::clone(&model) };
        // One entry is longer than what the decoder reads at a time.
        folder.groups[0].members[0].name = "x".repeat(if number == 9000 { 1 << 20 } else { 9 }).into();
        memory.folders.insert((format!("s3://lake/t/{number}/").into(), fingerprint), folder.into());
    }
    memory.removed.insert("s3://lake/t/gone/".into());
    let stored = memory.encode();
    let decoded = TableMemory::decode(&stored).ok().unwrap();
    assert!(decoded.folders.len() == 20_003 && !decoded.differs_from(&memory));
    assert!(TableMemory::decode(&stored[..stored.len() - 1]).is_err());
}

#[test]
fn profiles_are_still_written_as_format_1() {
    let pinned = include_bytes!("format_1/orders.bin");
    let written = TableMemory::decode(pinned).ok().unwrap().encode();
    let parts = |file: &[u8]| (file[..13].to_vec(), zstd::decode_all(&file[13..]).unwrap());
    assert_eq!(parts(&written), parts(pinned));
}
