//! `compare` as its users run it, on light rows and for a few milliseconds.

use std::io::{BufRead, BufReader};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

fn command(dir: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_leaseq-bench"));
    command.arg("compare").args(arguments.split(' ')).current_dir(dir);
    command
}

/// Also checks that the run leaves nothing behind.
fn compare(arguments: &str) -> Output {
    let dir = TempDir::new().unwrap();
    let output = command(&dir, arguments).output().unwrap();
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    output
}

fn printed(arguments: &str) -> String {
    let output = compare(&format!("--dir . --time 10ms {arguments}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn refusal(arguments: &str, code: i32) -> String {
    let output = compare(arguments);
    assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn json_has_every_round_and_their_ratio() {
    let report: Value = serde_json::from_str(&printed("process-1x1 --rounds 3 --json")).unwrap();
    assert_eq!(report["rows"].as_array().unwrap().len(), 1);
    let line = &report["rows"][0]["lines"][0];
    let figure = |side: &str, round: usize| line[side]["rounds"][round].as_f64().unwrap();
    let mut ratios = [0, 1, 2].map(|round| figure("ours", round) / figure("peer", round));
    ratios.sort_by(f64::total_cmp);
    assert!((line["ratio"]["median"].as_f64().unwrap() / ratios[1] - 1.0).abs() < 1e-9);
    assert_eq!(line["lower_is_better"], false);
}

#[test]
fn ours_runs_no_peer() {
    let report: Value = serde_json::from_str(&printed("process --ours --json")).unwrap();
    let line = &report["rows"][0]["lines"][0];
    assert!(line["ours"]["figure"]["median"].as_f64().unwrap() > 0.0);
    assert!(line["peer"]["figure"].is_null() && line["ratio"].is_null());
}

#[test]
fn markdown_is_one_table() {
    let table = printed("envelope delivery-1x1 evict --rounds 1 --markdown");
    assert!(table.lines().all(|line| line.matches('|').count() == 7), "{table}");
    assert!(table.contains("| `envelope` |") && table.contains("| all ephemeral, no keys |"));
}

#[test]
fn a_store_that_is_not_at_hand_says_so() {
    let dir = TempDir::new().unwrap();
    let mut command = command(&dir, "--dir . --time 10ms --rounds 1 stores behind-mongodb");
    let Output { status, stdout, stderr } = command.env("PATH", dir.path()).output().unwrap();
    let [table, notes] = [stdout, stderr].map(|text| String::from_utf8(text).unwrap());
    let why =
        if cfg!(feature = "stores") { "mongod is not installed" } else { "--features stores" };
    assert!(status.success() && notes.contains(why), "{notes}");
    let line = |side| table.lines().find(|line| line.trim_start().starts_with(side)).unwrap();
    assert!(line("file").contains("/s") && line("MongoDB").contains("not measured"), "{table}");
}

#[test]
fn charts_name_each_side_that_ran() {
    let charts = TempDir::new().unwrap();
    printed(&format!("process latency --rounds 1 --charts {}", charts.path().display()));
    let chart = |name| std::fs::read_to_string(charts.path().join(name)).unwrap();
    let (throughput, latency) = (chart("throughput.svg"), chart("latency.svg"));
    assert!(["leaseq", "SQLite, OFF", "queue-file"].iter().all(|side| throughput.contains(side)));
    assert!(["leaseq, polling", "ArrayQueue", "p99.99"].iter().all(|word| latency.contains(word)));
}

#[test]
fn every_bounded_row_runs_and_has_a_goal() {
    let arguments = "--dir . --time 2ms --rounds 1 --scale 0.0001 --json bounded";
    // In memory if possible, since the rows sync very often.
    let dir = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
    let Output { status, stdout, stderr } = command(&dir, arguments).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    let report: Value = serde_json::from_slice(&stdout).unwrap();
    let rows = report["rows"].as_array().unwrap();
    assert_eq!((&rows[0]["name"], rows.len()), (&"pauses".into(), 13));
    for row in rows {
        // These need a file system whose reads and writes Linux counts.
        let may_be_unmeasured =
            ["idle-windows", "cold-drain"].iter().any(|name| row["name"] == *name);
        let has_verdict = |line: &Value| line["goal"]["met"].is_boolean();
        assert!(
            may_be_unmeasured || row["lines"].as_array().unwrap().iter().any(has_verdict),
            "{row}"
        );
    }
}

#[test]
fn one_side_is_shown_beside_its_goal() {
    let table = printed("states --side keyed --scale 0.0001 --rounds 1");
    assert!(table.contains("≤ 160 B: ") && !table.contains("delayed"), "{table}");
    assert!(refusal("states --dir . --side nonsense", 1).contains("no side has \"nonsense\""));
}

#[test]
fn an_unknown_row_lists_the_rows() {
    let text = refusal("process nonsense", 2);
    assert!(["'nonsense'", "disk-batch", "envelope"].iter().all(|word| text.contains(word)));
}

#[test]
fn a_bad_option_is_named() {
    for time in ["2", "0s", "NaNs", "1e99s", "soon"] {
        assert!(refusal(&format!("--time {time}"), 2).contains("500ms or 2s"));
    }
    for scale in ["0", "2", "NaN", "half"] {
        assert!(refusal(&format!("--scale {scale}"), 2).contains("0.0001 to 1"));
    }
    assert!(refusal("--rounds 0", 2).contains("--rounds"));
    assert!(refusal("--json --markdown", 2).contains("--markdown"));
    assert!(refusal("--charts missing", 2).contains("no such directory"));
    assert!(refusal("--dir missing", 1).contains("cannot work in missing"));
}

#[test]
fn an_interrupted_run_leaves_nothing_behind() {
    use rustix::process::{Pid, Signal, kill_process};
    let dir = TempDir::new().unwrap();
    let mut child = command(&dir, "--dir . --time 20ms --rounds 100000 --ours disk")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while dir.path().read_dir().unwrap().count() < 2 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let last_line = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap).last();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(last_line.as_deref(), Some("error: interrupted"));
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}
