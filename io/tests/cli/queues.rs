//! Each queue command, on a directory and through a server.

use serde_json::{Value, json};

use crate::rig::{Ran, Rig, Running, in_both_places};

#[test]
fn a_message_keeps_its_options_from_put_to_ack() {
    in_both_places(|rig| {
        let id = rig.json("put jobs hello --priority 7 --group g --header a=b=c")["id"].take();
        let lease = rig.json("get jobs --consumer me")[0].take();
        assert_eq!((&lease["id"], &lease["payload"]), (&id, &json!("hello")));
        assert_eq!((&lease["priority"], &lease["group"]), (&json!(7), &json!("g")));
        assert_eq!(lease["headers"], json!([{ "name": "a", "value": "b=c" }]));
        assert_eq!(rig.column("peek jobs", "consumer"), ["me"]);

        let receipt = lease["receipt"].as_str().unwrap();
        assert_eq!(rig.json(&format!("extend jobs {receipt} 1h")), json!({ "extended": 1 }));
        assert_eq!(rig.run(&format!("ack jobs {receipt} {receipt}")).text(), "acked 1\n");
        rig.run(&format!("ack jobs {receipt}")).fails(1, "1 receipt did not hold");
        assert_eq!(rig.json("get jobs --wait 10ms"), json!([]));
    });
}

#[test]
fn a_lease_can_be_released_retried_or_made_a_dead_letter() {
    in_both_places(|rig| {
        rig.feed("put jobs", b"a\nb\nc\n").text();
        let receipts = rig.column("get jobs -n 3", "receipt");
        rig.run(&format!("release jobs {}", receipts[0])).text();
        rig.run(&format!("nack jobs {} --after 1h", receipts[1])).text();
        rig.run(&format!("nack jobs {} --dead broken", receipts[2])).text();
        assert_eq!(rig.column("peek jobs", "state"), ["ready", "delayed"]);
        assert_eq!(rig.column("dead jobs", "reason"), ["broken"]);

        let redrive = format!("redrive jobs {}", rig.column("dead jobs", "id")[0]);
        assert_eq!(rig.json(&redrive), json!({ "redriven": 1 }));
        rig.run(&redrive).fails(1, "no such dead letter");
        assert_eq!(rig.json("redrive jobs --all"), json!({ "redriven": 0 }));
        assert_eq!(rig.counts(), [2, 1, 0, 0]);
    });
}

#[test]
fn an_operator_pauses_discards_purges_and_drops() {
    in_both_places(|rig| {
        let ids = rig.feed("put jobs", b"a\nb\nc\nd\n");
        rig.run("pause jobs").text();
        assert_eq!(rig.json("get jobs"), json!([]));
        assert!(rig.run("stats").text().contains("paused"));
        rig.run("resume jobs").text();
        rig.run(&format!("discard jobs {}", ids.text().lines().next().unwrap())).text();
        assert_eq!(rig.column("get jobs --ack", "payload"), ["b"]);
        assert_eq!(rig.json("purge jobs"), json!({ "purged": 2 }));
        rig.run("drop jobs").text();
        assert_eq!(rig.json("stats"), json!({ "queues": [], "streams": [], "pinned_bytes": 0 }));
        for words in ["stats jobs", "put jobs", "peek jobs", "pause jobs", "purge jobs"] {
            rig.run(words).fails(1, "\"jobs\"");
        }
    });
}

#[test]
fn declared_settings_take_effect() {
    in_both_places(|rig| {
        let spec = rig.json("declare jobs --max-attempts 1 --dedupe-window 5m --max-bytes 1KiB");
        assert_eq!([&spec["dedupe_window_ms"], &spec["max_bytes"]], [300_000, 1024]);
        assert_eq!(rig.json("put jobs a --dedupe-key k")["duplicate"], false);
        assert_eq!(rig.json("put jobs a --dedupe-key k")["duplicate"], true);
        rig.feed("put jobs --whole", &[0; 1024]).fails(1, "\"jobs\"");
        rig.run(&format!("nack jobs {}", rig.column("get jobs", "receipt")[0])).text();
        assert_eq!(rig.counts(), [0, 0, 0, 1]);
    });
}

#[test]
fn a_manifest_is_applied_whole_or_not_at_all() {
    in_both_places(|rig| {
        rig.write("bad.json", r#"{"version": 1, "queues": [{"name": "x"}, {"name": "B"}]}"#);
        rig.write("good.json", r#"{"version": 1, "queues": [{"name": "mail"}]}"#);
        rig.run_bare("check bad.json").fails(1, "queues[1]");
        rig.run("apply bad.json").fails(1, "queues[1]");
        assert!(rig.run_bare("check good.json").text().contains("mail"));
        assert_eq!(rig.column("apply good.json", "name"), ["mail"]);
        let queues = rig.json("stats")["queues"].take();
        assert_eq!([&queues[0]["name"], &queues[1]["name"]], ["jobs", "mail"]);
        assert_eq!(queues[2], Value::Null);
    });
}

#[test]
fn a_listing_goes_on_across_pages() {
    in_both_places(|rig| {
        let payloads: Vec<_> = (0..250).map(|number| number.to_string()).collect();
        rig.feed("put jobs", payloads.join("\n").as_bytes()).text();
        assert_eq!(rig.column("peek jobs --all", "payload"), payloads);
        let first = rig.run("peek jobs -n 150");
        assert_eq!(first.text().lines().count(), 151);
        let after = first.stderr.split_whitespace().last().unwrap();
        assert_eq!(rig.column(&format!("peek jobs --after {after}"), "payload"), payloads[150..]);
    });
}

#[test]
fn control_characters_never_reach_the_terminal() {
    in_both_places(|rig| {
        let hostile = "\x1b[2J\r\n\x7f\u{9b}\u{202e}\\é";
        Ran::of(rig.command("put jobs --group").args([hostile, hostile]), b"").text();
        let shown = r"\x1b[2J\r\n\x7f\u{9b}\u{202e}\\é";
        assert_eq!(rig.run("peek jobs").text().matches(shown).count(), 2);
        assert!(!rig.run("peek jobs --json").text().contains(['\x1b', '\x7f', '\u{9b}']));
        assert_eq!(rig.column("peek jobs", "payload"), [hostile]);

        let receipt = &rig.column("get jobs", "receipt")[0];
        Ran::of(rig.command("nack jobs").args([receipt, "--dead", hostile]), b"").text();
        assert_eq!(rig.run("dead jobs").text().matches(shown).count(), 2);
    });
}

#[test]
fn binary_payloads_come_back_exactly() {
    in_both_places(|rig| {
        rig.feed("put jobs --whole", b"\xff\xfe\0\r\n").text();
        assert!(rig.run("peek jobs").text().ends_with("\\xff\\xfe\\x00\\r\\n\n"));
        assert_eq!(rig.column("peek jobs", "payload_base64"), ["//4ADQo="]);
        assert_eq!(rig.run("get jobs --raw --ack").stdout, b"\xff\xfe\0\r\n");
        rig.run("get jobs --raw").fails(1, "no message");
    });
}

#[test]
fn a_closed_pipe_is_quiet_and_loses_nothing() {
    in_both_places(|rig| {
        let lines = "x\n".repeat(12_000);
        for words in ["put jobs", "get jobs --ack", "peek jobs --all", "stats --watch", "schema"] {
            let ran = rig.unread(words, lines.as_bytes());
            assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""), "{words}");
        }
        assert_eq!(rig.counts(), [12_000, 0, 0, 0]);
        assert_eq!(rig.json("get jobs")[0]["attempt"], 1);
    });
}

#[test]
fn watching_shows_changes() {
    let rig = Rig::serving("");
    rig.run("declare jobs").text();
    let mut watch = Running::start(rig.command("stats --watch --interval 10ms --json"));
    assert!(watch.line().contains(r#""ready":0"#));
    rig.run("put jobs a").text();
    crate::rig::eventually("the put showed", || watch.line().contains(r#""ready":1"#));
}
