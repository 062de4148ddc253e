//! `put` from standard input.

use std::io::Write;

use crate::rig::{Rig, Running, in_both_places};

#[test]
fn input_is_split_as_it_was_meant() {
    let cases: [(&str, &[u8], &[&str]); 7] = [
        ("", b"a\n\n b \nc", &["a", "", " b ", "c"]),
        ("", b"\xef\xbb\xbfa\r\nb\r\n", &["a", "b"]),
        ("", b"\xef\xbb\xbf", &[]),
        ("--skip-empty", b"\r\na\n\n", &["a"]),
        ("--null", b"a\r\n\0b\0", &["a\r\n", "b"]),
        ("--whole", b"a\nb\n", &["a\nb\n"]),
        ("--whole", b"", &[""]),
    ];
    let rig = Rig::new();
    rig.run("declare jobs").text();
    for (option, input, payloads) in cases {
        let ids = rig.feed(&format!("put jobs {option}"), input);
        assert_eq!(ids.text().lines().count(), payloads.len());
        assert_eq!(rig.column("get jobs -n 9 --ack", "payload"), payloads, "{input:?}");
    }
    rig.feed("put jobs", b"\xff\xfea\0\n\0").fails(1, "UTF-16");
    rig.feed("put jobs", b"a\rb\r").fails(1, "CR alone");
    assert_eq!(rig.counts(), [0; 4]);
}

#[test]
fn a_refused_line_is_named_and_those_before_it_are_stored() {
    in_both_places(|rig| {
        rig.run("declare jobs --max-messages 3").text();
        let ran = rig.feed("put jobs", b"1\n2\n3\n4\n5\n6\n7\n");
        ran.fails(1, "stopped at line 4, with 3 messages stored");
        assert_eq!(rig.column("peek jobs", "payload"), ["1", "2", "3"]);
    });
}

#[test]
fn a_line_is_stored_without_waiting_for_the_next() {
    in_both_places(|rig| {
        let mut put = Running::start(rig.command("put jobs"));
        let mut stdin = put.child.stdin.take().unwrap();
        stdin.write_all(b"first\nsec").unwrap();
        let first = put.line();
        stdin.write_all(b"ond\n").unwrap();
        let ids = [first, put.line()];
        drop(stdin);
        assert_eq!(put.wait(), Some(0));
        assert_eq!(rig.column("peek jobs", "id"), ids);
        assert_eq!(rig.column("peek jobs", "payload"), ["first", "second"]);
    });
}
