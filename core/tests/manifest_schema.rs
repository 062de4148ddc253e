//! The shipped JSON Schema and the parser must take and refuse the same manifests.

use std::collections::BTreeSet;

use leaseq::{QueueManifest, QueueSpec};
use serde_json::{Value, json};

fn schema() -> Value {
    serde_json::from_str(QueueManifest::SCHEMA).unwrap()
}

fn entry_schema() -> Value {
    schema()["properties"]["queues"]["items"].take()
}

fn parse(manifest: &Value) -> leaseq::Result<QueueManifest> {
    QueueManifest::from_bytes(manifest.to_string())
}

fn with_entry(entry: Value) -> Value {
    json!({"version": 1, "queues": [entry]})
}

fn schedule_schema() -> Value {
    schema()["properties"]["schedules"]["items"].take()
}

fn with_schedule(schedule: Value) -> Value {
    json!({"version": 1, "queues": [{"name": "a"}], "schedules": [schedule]})
}

/// Validates by the keywords that the schema uses. Any other fails the test, rather than pass unseen.
fn allows(schema: &Value, value: &Value) -> bool {
    let length = value.as_str().map(|text| text.chars().count() as f64);
    schema.as_object().unwrap().iter().all(|(keyword, rule)| {
        let bound = || rule.as_f64().unwrap();
        let mut rules = rule.as_array().into_iter().flatten();
        let mut members = value.as_object().into_iter().flatten();
        match keyword.as_str() {
            "$schema" | "title" | "description" | "default" => true,
            "type" => has_type(value, rule.as_str().unwrap()),
            "const" => value == rule || (rule.is_number() && value.as_f64() == rule.as_f64()),
            "minimum" => value.as_f64().is_none_or(|number| number >= bound()),
            "maximum" => value.as_f64().is_none_or(|number| number <= bound()),
            "minLength" => length.is_none_or(|length| length >= bound()),
            "maxLength" => length.is_none_or(|length| length <= bound()),
            "maxItems" => value.as_array().is_none_or(|items| items.len() as f64 <= bound()),
            "pattern" => value.as_str().is_none_or(|text| matches(rule.as_str().unwrap(), text)),
            "not" => !allows(rule, value),
            "anyOf" => rules.any(|rule| allows(rule, value)),
            "oneOf" => rules.filter(|rule| allows(rule, value)).count() == 1,
            "enum" => rules.any(|rule| rule == value),
            "dependencies" => members.all(|(name, _)| match rule.get(name) {
                Some(names @ Value::Array(_)) => allows(&json!({ "required": names }), value),
                other => other.is_none_or(|rule| allows(rule, value)),
            }),
            "maxProperties" => members.count() as f64 <= bound(),
            "propertyNames" => members.all(|(name, _)| allows(rule, &json!(name))),
            "items" => value.as_array().into_iter().flatten().all(|item| allows(rule, item)),
            "required" => rules.all(|name| value.get(name.as_str().unwrap()).is_some()),
            "properties" => members.all(|(name, it)| rule.get(name).is_none_or(|r| allows(r, it))),
            "additionalProperties" => members.all(|(name, it)| {
                schema["properties"].get(name).is_some() || rule.is_object() && allows(rule, it)
            }),
            other => panic!("teach this test the keyword {other}"),
        }
    })
}

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        other => panic!("teach this test the type {other}"),
    }
}

/// Searches for a pattern that is one negated class, such as `[^a-z_]`.
fn matches(pattern: &str, text: &str) -> bool {
    let class = pattern.strip_prefix("[^").and_then(|rest| rest.strip_suffix(']'));
    let mut class = class.expect("teach this test the pattern").as_bytes();
    let mut listed = Vec::new();
    while let [low, b'-', high, rest @ ..] | [low @ high, rest @ ..] = class {
        listed.extend(*low..=*high);
        class = rest;
    }
    text.bytes().any(|byte| !listed.contains(&byte))
}

/// Values of every type, and those on both sides of every bound of the schema's or the parser's.
fn probes() -> Vec<Value> {
    let mut bounds = BTreeSet::from([0, 1, 64, 256, 4096, 315_619_200_000, u32::MAX.into()]);
    let in_schema = QueueManifest::SCHEMA.split(|c: char| !c.is_ascii_digit());
    bounds.extend(in_schema.filter_map(|digits| digits.parse::<i64>().ok()).chain([1 << 53]));
    let near = bounds.iter().flat_map(|bound| [bound - 1, *bound, bound + 1]);

    let mut probes = vec![json!(null), json!(true), json!(false), json!([]), json!({}), json!(1.5)];
    probes.extend([json!(u64::MAX), json!(1e300), json!([{"name": "a"}]), json!([[]])]);
    probes.extend([
        json!({"count": 1, "period_ms": 1}),
        json!({"a": "b"}),
        json!({"": "b"}),
        json!("all"),
    ]);
    probes.extend(["unlimited", "Unlimited", "30s", "1", "é", "a\n"].map(Value::from));
    probes.extend((0..128).map(|ascii: u8| json!(char::from(ascii))));
    for number in near {
        probes.extend([json!(number), json!(number as f64)]);
        probes.extend((0..5000).contains(&number).then(|| json!("a".repeat(number as usize))));
    }
    probes
}

#[track_caller]
fn assert_agree(schema: &Value, manifest: &Value) -> bool {
    let parsed = parse(manifest);
    assert_eq!(allows(schema, manifest), parsed.is_ok(), "{manifest}: {:?}", parsed.err());
    parsed.is_ok()
}

/// Sets each of an object's fields to every probe, and leaves it out.
fn probe_fields(object_schema: &Value, base: &Value, wrap: fn(Value) -> Value) {
    let (schema, probes) = (schema(), probes());
    for name in object_schema["properties"].as_object().unwrap().keys() {
        let mut object = base.clone();
        let mut outcomes = BTreeSet::new();
        // No schema can say that a queue may not route to itself.
        for probe in probes.iter().filter(|it| name != "dead_letter_to" || **it != base["name"]) {
            object[name] = probe.clone();
            outcomes.insert(assert_agree(&schema, &wrap(object.clone())));
        }
        assert_eq!(outcomes.len(), 2, "the probes of {name} are all good or all bad");
        object.as_object_mut().unwrap().remove(name);
        assert_agree(&schema, &wrap(object));
    }
}

#[test]
fn both_know_the_same_fields() {
    for (object_schema, manifest) in [
        (schema(), json!({"version": 1, "queues": [], "zzz": 1})),
        (entry_schema(), with_entry(json!({"name": "a", "zzz": 1}))),
        (schedule_schema(), with_schedule(json!({"zzz": 1}))),
    ] {
        assert!(!assert_agree(&schema(), &manifest));
        let error = parse(&manifest).unwrap_err().to_string();
        let known = error.split_once("the fields are ").unwrap().1.split(", ");
        let listed = object_schema["properties"].as_object().unwrap().keys().map(String::as_str);
        assert_eq!(known.collect::<BTreeSet<_>>(), listed.collect());
    }
}

#[test]
fn both_take_the_same_values_in_every_field() {
    probe_fields(&schema(), &json!({"version": 1, "queues": []}), |top| top);
    probe_fields(&entry_schema(), &json!({"name": "a"}), with_entry);
    let rate = entry_schema()["properties"]["rate_limit"].take();
    probe_fields(&rate, &json!({"count": 1, "period_ms": 1}), |rate| {
        with_entry(json!({"name": "a", "rate_limit": rate}))
    });
    // The schema cannot tell which queues, cron texts and zones there are.
    let mut schedule = schedule_schema();
    schedule["properties"]
        .as_object_mut()
        .unwrap()
        .retain(|name, _| !["queue", "cron", "zone"].contains(&&**name));
    let base =
        json!({"name": "a", "queue": "a", "every_ms": 1, "dedupe_key": "k", "replace": true});
    probe_fields(&schedule, &base, with_schedule);
    for probe in probes() {
        assert_agree(&schema(), &probe);
        assert_agree(&schema(), &with_entry(probe));
    }
}

#[test]
fn both_take_the_same_number_of_queues() {
    let most = schema()["properties"]["queues"]["maxItems"].as_u64().unwrap();
    for count in [most, most + 1] {
        let queues: Value = (0..count).map(|n| json!({"name": n.to_string()})).collect();
        let parsed = parse(&json!({"version": 1, "queues": queues}));
        assert_eq!(parsed.is_ok(), count == most);
    }
}

#[test]
fn defaults_in_the_schema_are_those_of_a_queue() {
    let mut entry = json!({"name": "a"});
    for (name, field) in entry_schema()["properties"].as_object().unwrap() {
        field.get("default").inspect(|&default| entry[name] = default.clone());
    }
    assert_eq!(entry.as_object().unwrap().len(), 6);
    assert_eq!(parse(&with_entry(entry)).unwrap().queues(), [QueueSpec::new("a")]);
}

#[test]
fn both_take_the_shipped_manifests() {
    for text in [include_str!("data/queues.json"), include_str!("../examples/queues.json")] {
        assert!(assert_agree(&schema(), &serde_json::from_str(text).unwrap()));
    }
}
