//! No reply makes the client's readers panic, and an id, a receipt or a position that parses is the
//! same after it has been printed.
//!
//! The input is words, which mutate better than RESP's lengths do: brackets enclose a list, braces a
//! map, and `_` is nil.

#![no_main]

#[path = "../../io/src/client/rows.rs"]
mod rows;

use std::fmt::{Debug, Display};
use std::str::FromStr;

use bytes::Bytes;
use leaseq::{MessageId, Receipt, StoredMessage, StreamPosition};
use leaseq_io::resp::{self, Value};

const MAX_DEPTH: usize = 8;

fn values<'a>(words: &mut impl Iterator<Item = &'a [u8]>, depth: usize) -> Vec<Value> {
    let mut found = Vec::new();
    while let Some(word) = words.next() {
        let text = str::from_utf8(word).unwrap_or_default();
        found.push(match (word, text.parse()) {
            (b"]" | b"}", _) => break,
            (b"[", _) if depth < MAX_DEPTH => Value::Array(values(words, depth + 1)),
            (b"{", _) if depth < MAX_DEPTH => {
                let mut items = values(words, depth + 1).into_iter();
                Value::Map(std::iter::from_fn(|| items.next().zip(items.next())).collect())
            }
            (b"_", _) => Value::Nil,
            (_, Ok(number)) => Value::Integer(number),
            _ => Value::Bulk(Bytes::copy_from_slice(word)),
        });
        round_trip::<MessageId>(text);
        round_trip::<Receipt>(text);
        round_trip::<StreamPosition>(text);
    }
    found
}

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(token) = text.parse::<T>() {
        assert_eq!(token.to_string().parse().ok(), Some(token));
    }
}

/// The message must show what its row held.
fn check_message(message: &StoredMessage, row: &[Value]) {
    assert_eq!(Some(message.payload()), row[3].as_bytes());
    assert_eq!((message.group(), message.dedupe_key()), (row[4].as_str(), row[7].as_str()));
    let headers = row[5].as_list().unwrap().chunks_exact(2);
    let headers = headers.map(|pair| (pair[0].as_str().unwrap(), &pair[1].as_bytes().unwrap()[..]));
    assert!(message.headers().eq(headers));
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let set = leaseq::QueueSet::new(["jobs"]).unwrap();
    for reply in &values(&mut data.split(|&byte| byte == b' '), 0) {
        let row = reply.as_list().unwrap_or_default();
        rows::lease(reply).inspect(|lease| check_message(lease, row));
        rows::dead_letter(reply).inspect(|letter| check_message(letter, row));
        rows::peeked(reply).inspect(|peeked| check_message(peeked, row));
        rows::lease_of(&set, reply).inspect(|(queue, _)| assert_eq!(*queue, "jobs"));
        rows::scheduled(reply).inspect(|listed| _ = listed.schedule.check());
        rows::spec(reply).inspect(|spec| _ = spec.check());
        _ = (rows::ok(reply), rows::count(reply), rows::names(reply), rows::enqueued(reply));
        _ = (rows::stats(reply), rows::stream_spec(reply), rows::stream_stats(reply));
        _ = (
            rows::position(reply),
            rows::chunk(reply),
            rows::update(row),
            rows::directory_id(reply),
            rows::is_disk(reply),
        );
        assert!(!rows::is_newer_push(row) || rows::update(row).is_none());
        _ = reply.as_str().map(resp::error_from_reply);
    }
});
