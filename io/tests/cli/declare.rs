//! `declare` on a queue that exists, and the units of its settings.

use serde_json::{Value, json};

use crate::rig::{Ran, Rig, in_both_places};

const EVERY_SETTING: &str = "--unlimited-attempts --visibility 1m --dedupe-window 1h --ttl 2h \
    --max-messages 9 --max-bytes 1MiB --discard-expired --discard-dead-after 7d \
    --discard-oldest-when-full --description mail --owner ops --max-leased 4 \
    --max-leased-per-tenant 2 --rate-limit 10/s --rate-limit-per-tenant 500/5m --dead-letter-to failed";

fn changed(before: &Value, after: &Value) -> Vec<String> {
    let differs = |key: &&String| before[key] != after[key];
    before.as_object().unwrap().keys().filter(differs).cloned().collect()
}

fn keeps_what_is_left_out(rig: &Rig) {
    let defaults = rig.json("declare jobs");
    let all = rig.json(&format!("declare jobs {EVERY_SETTING}"));
    assert_eq!(changed(&defaults, &all).len(), all.as_object().unwrap().len() - 1);
    assert_eq!(rig.json("declare jobs"), all);
    assert_eq!(changed(&all, &rig.json("declare jobs --max-attempts 3")), ["max_attempts"]);

    rig.run("put jobs a --dedupe-key k").text();
    rig.run("get jobs --ack").text();
    assert_eq!(rig.json("put jobs a --dedupe-key k")["duplicate"], true);
    assert_eq!(changed(&defaults, &rig.json("declare jobs --reset --ttl 1h")), ["ttl_ms"]);
}

#[test]
fn a_setting_that_is_left_out_stays_unless_reset() {
    in_both_places(keeps_what_is_left_out);
    let mut rig = Rig::new();
    rig.place = "--store file:data".into();
    let windowed = rig.json("declare jobs --dedupe-window 1h");
    assert_eq!(changed(&windowed, &rig.json("declare jobs --visibility 1m")), ["visibility_ms"]);
}

#[test]
fn each_setting_can_be_unset_alone() {
    let rig = Rig::serving("");
    let defaults = rig.json("declare jobs");
    let all = rig.json(&format!("declare jobs {EVERY_SETTING}"));
    let mut before = all.clone();
    for key in changed(&defaults, &all) {
        let setting = key.trim_end_matches("_ms").replace('_', "-");
        let after = rig.json(&format!("declare jobs --unset {setting}"));
        assert_eq!(changed(&before, &after), [key]);
        before = after;
    }
    assert_eq!(before, defaults);
}

#[test]
fn a_manifest_still_replaces_every_setting() {
    let rig = Rig::new();
    let defaults = rig.json("declare jobs");
    rig.run(&format!("declare jobs {EVERY_SETTING}")).text();
    rig.write("queues.json", r#"{"version": 1, "queues": [{"name": "jobs"}]}"#);
    rig.run("apply queues.json").text();
    assert_eq!(rig.json("declare jobs"), defaults);
}

#[test]
fn only_the_documented_units_are_taken() {
    let rig = Rig::serving("");
    let declare =
        |flag, value| Ran::of(rig.command("declare jobs --json").args([flag, value]), b"");
    let taken = |flag, value, key: &str| {
        serde_json::from_str::<Value>(declare(flag, value).text()).unwrap()[key].take()
    };
    for (value, ms) in [("250ms", 250), ("5m", 300_000), ("1h30m", 5_400_000), ("1.5s", 1500)]
        .into_iter()
        .chain([("1d 1 s", 86_401_000), ("0", 0)])
    {
        assert_eq!(taken("--dedupe-window", value, "dedupe_window_ms"), json!(ms), "{value}");
    }
    for (value, bytes) in [("4096", 4096), ("500kB", 500_000), ("1.5 KiB", 1536), ("7B", 7)] {
        assert_eq!(taken("--max-bytes", value, "max_bytes"), json!(bytes), "{value}");
    }
    for value in ["5M", "5S", "1y", "2w", "5min", "9us", "1 5m", "1h30", "1,5h", "s", "", "1e3s"] {
        declare("--ttl", value).fails(2, "250ms");
    }
    declare("--ttl", "99999999999999999999d").fails(2, "250ms");
    for value in ["64M", "64KB", "64mb", "64Mb", "64Mi", "1.000", "1,000", "1 000", "MiB", "1PB"] {
        declare("--max-bytes", value).fails(2, "64MiB");
    }
    rig.run("put jobs a --delay 5M").fails(2, "5m");
    assert!(rig.run("declare jobs --ttl 960h1m").text().contains(" 40d1m "));
}
