//! `move`, `export`, `import`, the filters of `redrive` and `discard`, and `stream`.

use serde_json::{Value, json};

use crate::rig::{Rig, in_both_places};

fn exported(rig: &Rig, words: &str) -> Vec<Value> {
    rig.run(&format!("export {words}"))
        .text()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn filters_choose_what_is_redriven_moved_and_discarded() {
    in_both_places(|rig| {
        rig.run("declare other").text();
        for reason in ["timeout", "refused", "timeout"] {
            rig.run(&format!("put jobs {reason}")).text();
            rig.run(&format!("nack jobs {} --dead {reason}", rig.column("get jobs", "receipt")[0]))
                .text();
        }
        rig.feed("put jobs --tenant big", "a\n".repeat(1200).as_bytes()).text();
        rig.run("put jobs small --header kind=x").text();

        rig.run("discard jobs").fails(2, "required");
        rig.run("move jobs --to-queue nope --tenant nobody").fails(1, "nope");
        assert_eq!(rig.run("redrive jobs --reason time").text(), "redriven 2\n");
        assert_eq!(
            rig.json("move jobs --to-queue other --tenant big"),
            json!({ "moved": 1200, "left": 0 })
        );
        assert_eq!(rig.run("move jobs --to-queue other --dead").text(), "moved 1\n");
        assert_eq!(rig.run("discard jobs --header kind=x").text(), "discarded 1\n");
        assert_eq!(rig.column("peek jobs", "payload"), ["timeout"; 2]);
        assert_eq!(rig.run("discard other --all").text(), "discarded 1201\n");
    });
}

#[test]
fn an_export_is_imported_with_every_attribute() {
    in_both_places(|rig| {
        rig.run("declare copy").text();
        let options = "--priority 7 --tenant t --group g --dedupe-key k --header h=1 --header h=2 --delay 1h --ttl 2h";
        rig.feed(&format!("put jobs --whole {options}"), b"\0\xff\n").text();
        rig.feed("put jobs --whole", "\u{202e}é\r\n".as_bytes()).text();
        rig.write("lines", rig.run("export jobs").text());
        assert_eq!(rig.run("import copy lines").text(), "imported 2\n");
        for (mut old, mut new) in exported(rig, "jobs").into_iter().zip(exported(rig, "copy")) {
            for line in [&mut old, &mut new] {
                (line["id"], line["enqueued_at"]) = (Value::Null, Value::Null);
                line["expires_at"] = line["expires_at"].is_u64().into();
            }
            assert_eq!(old, new);
        }
        assert!(exported(rig, "copy --tenant t")[0]["expires_at"].is_u64());
        assert_eq!(rig.json("import copy lines"), json!({ "imported": 1, "duplicates": 1 }));
    });
}

#[test]
fn a_bad_line_is_named_and_nothing_is_stored() {
    let rig = Rig::new();
    rig.run("declare jobs --max-messages 2").text();
    for (line, text) in [
        ("plain", "no JSON object"),
        (r#"{"payload":"a""#, "EOF"),
        (r#"{"payload":"a","prio":1}"#, "unknown field `prio`"),
        (r#"{"payload":"a","priority":10}"#, "priority 10"),
        (r#"{"payload_base64":"!"}"#, "not base64"),
        ("{}", "either payload"),
    ] {
        let ran =
            rig.feed("import jobs", format!("{{\"payload\":\"good\"}}\r\n\n{line}").as_bytes());
        [text, "line 3: ", "nothing was stored"].iter().for_each(|text| ran.fails(1, text));
    }
    let lines = ["a", "b", "c"].map(|it| format!("\n{{\"payload\":\"{it}\"}}\n")).concat();
    rig.feed("import jobs", lines.as_bytes()).fails(1, "--from-line 6");
    assert_eq!(rig.run("purge jobs").text(), "purged 2\n");
    rig.feed("import jobs --from-line 6", lines.as_bytes()).text();
    assert_eq!(rig.column("peek jobs", "payload"), ["c"]);
}

#[test]
fn a_stream_is_declared_appended_to_and_dropped() {
    in_both_places(|rig| {
        rig.run("stream append log a").fails(1, "log");
        rig.run("stream declare log --max-age 1h").text();
        let settings = rig.json("stream declare log --dedupe-window 5m");
        assert_eq!([&settings["max_age_ms"], &settings["dedupe_window_ms"]], [3_600_000, 300_000]);
        assert_eq!(rig.feed("stream append log", b"a\r\n\nb\n").text(), "2\n");
        (0..2)
            .for_each(|_| assert_eq!(rig.run("stream append log c --dedupe-key k").text(), "3\n"));
        assert_eq!(rig.json("stream positions log"), json!([]));
        assert_eq!(rig.run("stream drop log").text(), "dropped 3\n");
    });
}
