//! Help, wrong usage, and where the store is.

use std::fs;

use crate::rig::{Ran, Rig};

#[test]
fn every_command_has_help_completions_and_a_place_in_the_manual() {
    let rig = Rig::new();
    let (help, completions) = (rig.run_bare("--help"), rig.run_bare("completions bash"));
    let page =
        |name| fs::read_to_string(format!("{}/tests/data/{name}.md", env!("CARGO_MANIFEST_DIR")));
    let manual = ["commands", "work", "forwarding"].map(|name| page(name).expect(name)).concat();
    let listed = help.text().split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands: Vec<_> = listed.lines().filter_map(|line| line.split(' ').nth(2)).collect();
    assert!(commands.len() > 20, "{commands:?}");
    for command in commands.into_iter().filter(|name| !["", "help"].contains(name)) {
        assert!(completions.text().contains(command), "{command} is not completed");
        assert!(manual.contains(&format!("`{command}")), "{command} is not in the manual");
        let help = rig.run_bare(&format!("{command} --help"));
        let words = help.text().split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        for option in words.filter(|word| word.starts_with("--")) {
            assert!(manual.contains(option), "{command} {option} is not in the manual");
        }
    }
    assert_eq!(rig.json("schema")["type"], "object");
}

#[test]
fn wrong_usage_exits_2_and_creates_nothing() {
    let rig = Rig::new();
    for (words, saying) in [
        ("", "Usage"),
        ("pute jobs", "put"),
        ("stats", "--dir"),
        ("--dir data stats --socket s", "only one"),
        ("serve", "--dir"),
        ("serve --dir data --max-disk-bytes lots", "64MiB"),
        ("serve --dir data --listen 7411", "127.0.0.1:7411"),
        ("declare Jobs --dir data", "\"Jobs\""),
        ("declare jobs --dir data --visibility 30", "30s"),
        ("put jobs --dir data --dedupe-key k", "PAYLOAD"),
        ("put jobs a --dir data --priority 10", "10"),
        ("--json get jobs --raw --dir data", "--json"),
        ("get jobs --raw --dir data --json", "--json"),
        ("ack jobs nonsense --dir data", "receipt"),
        ("redrive jobs --dir data", "ID"),
        ("work jobs --dir data", "PROGRAM"),
        ("verify --socket s", "--dir"),
    ] {
        rig.run_bare(words).fails(2, saying);
    }
    assert_eq!(fs::read_dir(rig.path("")).unwrap().count(), 0);
}

#[test]
fn a_mistyped_directory_is_neither_created_nor_written_to() {
    let rig = Rig::new();
    fs::create_dir(rig.path("other")).unwrap();
    let commands = "put jobs a,get jobs,peek jobs,stats,dead jobs,purge jobs,pause jobs,tail s,\
                    work jobs -- true,verify,inspect,salvage --to new,backup --to new";
    for words in commands.split(',') {
        rig.run_bare(&format!("--dir typo {words}")).fails(1, "\"typo\"");
        rig.run_bare(&format!("--dir other {words}")).fails(1, "holds no leaseq data");
    }
    assert_eq!(fs::read_dir(rig.path("")).unwrap().count(), 1);
    assert_eq!(fs::read_dir(rig.path("other")).unwrap().count(), 0);
}

#[test]
fn the_environment_names_the_store_unless_an_option_does() {
    let rig = Rig::serving("");
    let addr = rig.place.trim_start_matches("--addr ");
    Ran::of(rig.bare("declare jobs").env("LEASEQ_ADDR", addr), b"").text();
    Ran::of(rig.command("put jobs a").env("LEASEQ_DIR", "typo"), b"").text();
    assert_eq!(rig.counts(), [1, 0, 0, 0]);
    Ran::of(rig.bare("put jobs b").env("LEASEQ_DIR", "data"), b"").text();
    assert_eq!(rig.counts(), [2, 0, 0, 0]);
}
