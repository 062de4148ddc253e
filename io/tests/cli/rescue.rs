//! `verify`, `inspect`, `salvage` and `backup`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::rig::{Rig, in_both_places};

fn files(rig: &Rig) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(rig.path("data")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn with_messages() -> Rig {
    let rig = Rig::new();
    rig.run("declare jobs").text();
    for payload in ["first", "unlucky", "last"] {
        rig.run(&format!("put jobs {payload}")).text();
    }
    rig
}

/// Flips a bit of the second message, and returns its file's name.
fn damage(rig: &Rig) -> String {
    for (path, mut bytes) in files(rig) {
        if let Some(at) = bytes.windows(7).position(|window| window == b"unlucky") {
            bytes[at] ^= 1;
            fs::write(&path, bytes).unwrap();
            return path.file_name().unwrap().display().to_string();
        }
    }
    panic!("the message is in no file");
}

#[test]
fn a_sound_directory_is_read_and_left_as_it_is() {
    let rig = with_messages();
    let before = files(&rig);
    assert!(rig.run("verify").text().ends_with("no damage\n"));
    let (verified, records) = (rig.json("verify"), rig.json("inspect"));
    assert_eq!(verified["damage"], json!([]));
    assert_eq!(verified["records"], records.as_array().unwrap().len());
    assert!(rig.run("inspect").text().matches("jobs").count() >= 4);
    assert_eq!(rig.unread("inspect", b"").code, Some(0));
    rig.run("backup --to copy").text();
    assert!(files(&rig) == before);
}

#[test]
fn damage_is_named_and_the_rest_is_salvaged() {
    let mut rig = with_messages();
    let (file, before) = (damage(&rig), files(&rig));
    rig.run("stats").fails(1, "leaseq salvage");
    let verified = rig.run("verify --json");
    verified.fails(1, "damaged");
    let report: Value = serde_json::from_slice(&verified.stdout).unwrap();
    assert!(report["damage"][0]["file"].as_str().unwrap().ends_with(&file));
    rig.unread("verify", b"").fails(1, "damaged");
    assert!(rig.run("inspect").stderr.contains(&file));

    let salvaged = rig.run("salvage --to new");
    assert!(salvaged.text().contains("2 messages") && salvaged.text().contains(&file));
    assert!(files(&rig) == before);
    rig.place = "--dir new".into();
    rig.run("verify").text();
    assert_eq!(rig.column("peek jobs", "payload"), ["first", "last"]);
}

#[test]
fn a_backup_opens_with_what_was_there_and_overwrites_nothing() {
    in_both_places(|rig| {
        rig.feed("put jobs", b"a\nb\n").text();
        rig.run("get jobs --ack").text();
        assert!(rig.json("backup --to copy")["bytes"].as_u64() > Some(0));
        rig.run("put jobs later").text();
        rig.run("backup --to copy").fails(1, "copy");
        rig.run_bare("verify --dir copy").text();
        assert_eq!(rig.run_bare("get jobs --raw --ack --dir copy").text(), "b");
        rig.run_bare("get jobs --raw --dir copy").fails(1, "no message");
    });
}
