//! Tenants, limits, single messages, sets and schedules.

use serde_json::json;

use crate::rig::{Rig, in_both_places};

#[test]
fn tenants_take_turns_up_to_their_limit() {
    in_both_places(|rig| {
        rig.run("declare jobs --max-leased-per-tenant 1").text();
        for put in ["a1 --tenant a", "a2 --tenant a", "b1 --tenant b\x1b[2J"] {
            rig.run(&format!("put jobs {put}")).text();
        }
        assert_eq!(rig.column("get jobs --count 9", "payload"), ["a1", "b1"]);
        let stats = &rig.json("stats jobs")["queues"][0];
        assert_eq!(
            [&stats["held_back"], &stats["tenants"], &stats["largest_tenants"][0]["name"]],
            [&json!(1), &json!(2), &json!("a")]
        );
        assert!(!rig.run("stats jobs").text().contains('\x1b'));
        assert_eq!(rig.json("settings jobs")["max_leased_per_tenant"], 1);
    });
}

#[test]
fn message_is_replaced_deferred_found_and_cancelled() {
    in_both_places(|rig| {
        rig.run("put jobs old --dedupe-key k --at 2099-01-01T00:00:00+01:00").text();
        assert_eq!(rig.counts(), [0, 1, 0, 0]);
        let id =
            rig.json("put jobs new --dedupe-key k --replace")["id"].as_str().unwrap().to_owned();
        let receipt = rig.column("get jobs", "receipt").remove(0);
        rig.run(&format!("release jobs {receipt} --after 1h")).text();
        let found = rig.json(&format!("find jobs {id}"));
        assert_eq!(
            [&found["state"], &found["attempts"], &found["payload"]],
            [&json!("delayed"), &json!(0), &json!("new")]
        );
        rig.run(&format!("cancel jobs {id}")).text();
        ["find", "cancel"]
            .iter()
            .for_each(|command| rig.run(&format!("{command} jobs {id}")).fails(1, &id));
        assert_eq!(rig.counts(), [0; 4]);
    });
}

#[test]
fn get_and_work_take_a_set() {
    in_both_places(|rig| {
        rig.run("declare mail").text();
        ["jobs a", "jobs b", "jobs c", "mail d", "mail e"]
            .iter()
            .for_each(|put| _ = rig.run(&format!("put {put}")).text());
        assert_eq!(
            rig.column("get jobs:2,mail --count 3 --ack", "queue"),
            ["jobs", "jobs", "mail"]
        );
        assert_eq!(
            rig.run("work jobs,mail --until-empty -- printenv LEASEQ_QUEUE").text(),
            "jobs\nmail\n"
        );
    });
}

#[test]
fn schedules_come_from_commands_and_from_a_manifest() {
    in_both_places(|rig| {
        rig.run("schedule hourly jobs sweep --every 1h --missed all --tenant ops").text();
        let nightly = json!({ "name": "nightly", "queue": "mail", "cron": "30 2 * * *", "zone": "Europe/Berlin" });
        let mail = json!({ "name": "mail", "rate_limit": { "count": 10, "period_ms": 1000 } });
        rig.write(
            "queues.json",
            json!({ "version": 1, "queues": [mail], "schedules": [nightly] }).to_string(),
        );
        rig.run("apply queues.json").text();
        let listed = rig.json("schedules");
        assert_eq!(
            [&listed[0]["every_ms"], &listed[0]["tenant"], &listed[1]["zone"]],
            [&json!(3_600_000), &json!("ops"), &nightly["zone"]]
        );
        assert_eq!(rig.json("settings mail")["rate_limit"], mail["rate_limit"]);
        rig.run("unschedule hourly").text();
        rig.run("unschedule hourly").fails(1, "no schedule");
        assert_eq!(rig.column("schedules", "name"), ["nightly"]);
    });
}

#[test]
fn bad_rate_time_or_schedule_is_a_usage_error() {
    let rig = Rig::new();
    for (words, saying) in [
        ("declare jobs --rate-limit 10", "10/s"),
        ("declare jobs --rate-limit 0/s", "rate_limit"),
        ("put jobs a --at 2030-01-31T09:00:00", "offset"),
        ("schedule s jobs a --cron sometimes", "sometimes"),
        ("schedule s jobs a --cron @daily --zone Mars", "Mars"),
        ("schedule s jobs a", "--every"),
    ] {
        rig.run(words).fails(2, saying);
    }
    assert!(!rig.path("data").exists());
}
