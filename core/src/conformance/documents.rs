//! The contract of a [`DocumentStore`], checked without any queue.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;

use super::case::{Outcome, Stop};
use super::report::Report;
use super::threads::race;
use crate::document::{
    Answers, Bodies, Change, Document, DocumentStore, Index, Most, Reads, Scan, Stamp, Taken,
    Tally, Timers, Unnumbered,
};
use crate::error::Result;

pub(super) type Case = (&'static str, fn(&Namespace<'_>) -> Outcome);

cases![
    document_comes_back_unaltered,
    documents_may_reach_their_limits,
    change_needs_the_expected_version,
    update_moves_a_document_and_keeps_its_body,
    write_is_all_or_nothing,
    scan_is_in_byte_order_and_keeps_to_its_range,
    tally_sums_up_its_range,
    read_answers_as_its_parts_would,
    take_stamps_the_first_documents_of_its_range,
    take_gives_way_to_timers_that_are_due,
    take_keeps_to_its_bytes,
    append_numbers_documents_in_their_order,
    large_write_is_applied_whole,
    numbers_rise_and_never_repeat,
    racing_takes_share_no_document,
    racing_writes_lose_no_update,
];

/// Holds a store to the contract of [`DocumentStore`], and blocks while it does.
///
/// Each case keeps to keys that start with `conformance-` and a random part, and deletes them at its
/// end. Durability and lost connections are not covered.
///
/// ```
/// leaseq::conformance::check_documents(&leaseq::document::MemoryStore::new()).assert_passed();
/// ```
pub fn check_documents(store: &(dyn DocumentStore + Sync)) -> Report {
    let mut report = Report::default();
    for (behaviour, case) in CASES {
        let namespace =
            Namespace { store, prefix: format!("conformance-{:016x}/", fastrand::u64(..)) };
        let outcome = catch_unwind(AssertUnwindSafe(|| case(&namespace).and(namespace.clear())));
        report.add(format!("documents::{behaviour}"), outcome.unwrap_or_else(Stop::panicked));
    }
    report
}

/// The part of the store that one case uses. Its calls take and give names without the prefix.
pub(super) struct Namespace<'a> {
    store: &'a (dyn DocumentStore + Sync),
    prefix: String,
}

impl Namespace<'_> {
    fn at(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn stamp(&self, version: i64, order: Option<&str>, timer: Option<&str>) -> Stamp {
        Stamp { version, order: order.map(|it| self.at(it)), timer: timer.map(|it| self.at(it)) }
    }

    /// Of version 1, with `value` in both indexes.
    fn document(&self, name: &str, value: &str) -> Document {
        let stamp = self.stamp(1, Some(value), Some(value));
        Document { key: self.at(name), stamp, head: "head".into(), body: "body".into() }
    }

    fn update(&self, name: &str, expected: i64, stamp: Stamp) -> Change {
        Change::Update { key: self.at(name), expected, stamp, head: "new".into() }
    }

    fn delete(&self, name: &str, expected: i64) -> Change {
        Change::Delete { key: self.at(name), expected }
    }

    #[track_caller]
    fn insert(&self, documents: impl IntoIterator<Item = Document>) -> Outcome {
        let mut changes: Vec<_> = documents.into_iter().map(Change::Insert).collect();
        changes.sort_by(|a, b| a.key().cmp(b.key()));
        expect!(self.store.write(&changes)?);
        Ok(())
    }

    fn scan(&self, index: Index, start: &str, end: &str, limit: usize) -> Result<Vec<Document>> {
        self.store.scan(index, &self.at(start)..&self.at(end), limit, Bodies::With)
    }

    fn all(&self) -> Result<Vec<Document>> {
        self.scan(Index::Key, "", "~~", 10_000)
    }

    fn take(&self, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        self.store.take(&self.at("1")..&self.at("5"), limit, stamp)
    }

    fn names(&self, documents: &[Document]) -> Vec<String> {
        documents.iter().map(|document| document.key.replacen(&self.prefix, "", 1)).collect()
    }

    fn clear(&self) -> Outcome {
        let delete = |old: Document| Change::Delete { key: old.key, expected: old.stamp.version };
        let changes: Vec<_> = self.all()?.into_iter().map(delete).collect();
        expect!(changes.is_empty() || self.store.write(&changes)?);
        expect!(self.all()?.len(), 0);
        Ok(())
    }
}

fn sorted(mut documents: Vec<Document>) -> Vec<Document> {
    documents.sort_by(|a, b| a.key.cmp(&b.key));
    documents
}

fn document_comes_back_unaltered(c: &Namespace<'_>) -> Outcome {
    let every_byte: Bytes = (0..=255).collect();
    let odd = "b '\"\\$%_{}.;--";
    let stamp = c.stamp(i64::MIN, None, None);
    let empty = Document { key: c.at("a"), stamp, head: Bytes::new(), body: Bytes::new() };
    let stamp = c.stamp(i64::MAX, Some(odd), Some("$t"));
    let full = Document { key: c.at(odd), stamp, head: every_byte.clone(), body: every_byte };
    let both = [empty, full];
    c.insert(both.clone())?;
    expect!(c.all()?, both);

    let bare = both.map(|document| Document { body: Bytes::new(), ..document });
    expect!(sorted(c.store.get(&[c.at(odd), c.at("missing"), c.at("a")])?), bare);
    expect!(c.store.scan(Index::Key, &c.at("")..&c.at("~"), 5, Bodies::Without)?, bare);
    Ok(())
}

fn documents_may_reach_their_limits(c: &Namespace<'_>) -> Outcome {
    let name: String = (c.prefix.len()..1000).map(|_| fastrand::alphanumeric()).collect();
    let (head, body) = (vec![1; 128 << 10].into(), vec![2; c.store.max_body_bytes()].into());
    let largest = Document { head, body, ..c.document(&name, &name) };
    c.insert([largest.clone()])?;
    expect!(c.scan(Index::Timer, "", "~", 1)? == [largest]);
    Ok(())
}

fn change_needs_the_expected_version(c: &Namespace<'_>) -> Outcome {
    let write = |change| c.store.write(&[change]);
    let update = |expected| c.update("a", expected, c.stamp(2, None, None));
    expect!([write(update(1))?, write(c.delete("a", 1))?], [false; 2]);
    c.insert([c.document("a", "1")])?;
    expect!(!write(Change::Insert(c.document("a", "2")))?);
    expect!([write(update(0))?, write(c.delete("a", 2))?], [false; 2]);
    expect!(c.all()?, [c.document("a", "1")]);
    expect!([write(update(1))?, write(update(1))?], [true, false]);
    expect!([write(c.delete("a", 2))?, write(c.delete("a", 2))?], [true, false]);
    c.insert([c.document("a", "1")])
}

fn update_moves_a_document_and_keeps_its_body(c: &Namespace<'_>) -> Outcome {
    c.insert([c.document("a", "1")])?;
    for (expected, order, timer) in [(1, Some("2"), None), (2, None, Some("3"))] {
        let stamp = c.stamp(expected + 1, order, timer);
        expect!(c.store.write(&[c.update("a", expected, stamp.clone())])?);
        let new = Document { stamp, head: "new".into(), ..c.document("a", "1") };
        for (index, value) in [(Index::Order, order), (Index::Timer, timer)] {
            expect!(c.scan(index, "", "~", 5)?, Vec::from_iter(value.map(|_| new.clone())));
            expect!(c.scan(index, "1", "2", 5)?, []);
        }
    }
    Ok(())
}

fn write_is_all_or_nothing(c: &Namespace<'_>) -> Outcome {
    c.insert(["b", "c", "d"].map(|name| c.document(name, "1")))?;
    let before = c.all()?;
    let update = |name, expected| c.update(name, expected, c.stamp(2, None, None));
    let good = [Change::Insert(c.document("a", "1")), update("b", 1), c.delete("c", 1)];
    let taken = Change::Insert(c.document("d", "2"));
    for bad in [taken, update("d", 0), update("e", 1), c.delete("d", 0), c.delete("e", 1)] {
        expect!(!c.store.write(&[&good[..], &[bad]].concat())?);
        expect!(c.all()?, before);
    }
    expect!(!c.store.write(&[c.delete("b", 1), c.delete("c", 0)])?);
    expect!(c.store.write(&good)?);
    expect!(c.names(&c.all()?), ["a", "b", "d"]);
    Ok(())
}

fn scan_is_in_byte_order_and_keeps_to_its_range(c: &Namespace<'_>) -> Outcome {
    let names = ["-z", "/", "10", "9", "B", "_", "a", "a ", "a/b", "a0", "ab", "~"];
    c.insert(names.map(|name| c.document(name, name)))?;
    for index in [Index::Key, Index::Order, Index::Timer] {
        expect!(c.names(&c.scan(index, "", "~~", 100)?), names);
        expect!(c.names(&c.scan(index, "9", "ab", 100)?), &names[3..10]);
        expect!(c.names(&c.scan(index, "9 ", "~", 2)?), ["B", "_"]);
        expect!(c.scan(index, "a", "a", 1)?, []);
    }
    c.insert([c.document("first", "!"), c.document("tied", "!")])?;
    expect!(c.names(&sorted(c.scan(Index::Order, "", "~", 2)?)), ["first", "tied"]);
    Ok(())
}

fn tally_sums_up_its_range(c: &Namespace<'_>) -> Outcome {
    let values = [("A", "5"), ("B", "3"), ("a", "1"), ("b", "3"), ("0", "0")];
    c.insert(values.map(|(name, value)| c.document(name, value)))?;
    let tally = |start, end| c.store.tally(&c.at(start)..&c.at(end));
    expect!(tally("1", "5")?, Tally { documents: 3, body_bytes: 12, least_key: Some(c.at("B")) });
    expect!(tally("6", "7")?, Tally::default());
    Ok(())
}

fn read_answers_as_its_parts_would(c: &Namespace<'_>) -> Outcome {
    c.insert([("a", "3"), ("b", "2"), ("c", "1")].map(|(name, value)| c.document(name, value)))?;
    let scan =
        |index, start, limit, bodies| Scan { index, range: c.at(start)..c.at("z"), limit, bodies };
    let reads = Reads {
        keys: vec![c.at("b"), c.at("missing")],
        scans: vec![
            scan(Index::Timer, "2", 9, Bodies::With),
            scan(Index::Key, "x", 1, Bodies::With),
            scan(Index::Order, "1", 2, Bodies::Without),
        ],
        tallies: vec![c.at("7")..c.at("8"), c.at("1")..c.at("3")],
    };
    let bare = |name, value| Document { body: Bytes::new(), ..c.document(name, value) };
    let expected = Answers {
        documents: vec![bare("b", "2")],
        scans: vec![
            vec![c.document("b", "2"), c.document("a", "3")],
            Vec::new(),
            vec![bare("c", "1"), bare("b", "2")],
        ],
        tallies: vec![
            Tally::default(),
            Tally { documents: 2, body_bytes: 8, least_key: Some(c.at("b")) },
        ],
    };
    expect!(c.store.read(&reads)?, expected);
    Ok(())
}

fn take_stamps_the_first_documents_of_its_range(c: &Namespace<'_>) -> Outcome {
    let values = [("a", "5"), ("b", "4"), ("c", "3"), ("d", "2"), ("e", "1"), ("f", "0")];
    c.insert(values.map(|(name, value)| c.document(name, value)))?;
    let rounds: [(_, _, &[&str]); 4] = [
        (1, c.stamp(2, Some("7"), Some("8")), &["e"]),
        (2, c.stamp(3, Some("7"), None), &["c", "d"]),
        (9, c.stamp(4, None, Some("8")), &["b"]),
        (1, c.stamp(5, None, None), &[]),
    ];
    for (limit, stamp, names) in rounds {
        let stamped = |name: &&str| Document { stamp: stamp.clone(), ..c.document(name, "") };
        let expected: Vec<_> = names.iter().map(stamped).collect();
        expect!(sorted(c.take(limit, &stamp)?), expected);
        expect!(Vec::from_iter(c.all()?.into_iter().filter(|it| it.stamp == stamp)), expected);
    }
    expect!(c.names(&sorted(c.scan(Index::Order, "7", "8", 9)?)), ["c", "d", "e"]);
    expect!(c.names(&sorted(c.scan(Index::Timer, "8", "9", 9)?)), ["b", "e"]);
    expect!(!c.store.write(&[c.delete("e", 1)])?);
    Ok(())
}

fn take_gives_way_to_timers_that_are_due(c: &Namespace<'_>) -> Outcome {
    c.insert(
        [("a", "3"), ("b", "7"), ("c", "6"), ("d", "8")]
            .map(|(name, value)| c.document(name, value)),
    )?;
    let stamp = c.stamp(2, None, None);
    let take = |now| {
        let [first, beyond, now, end] = ["1", "5", now, "9"].map(|name| c.at(name));
        c.store.take_unless_due(
            &first..&beyond,
            Most { documents: 9, bytes: None },
            &stamp,
            Timers { due: &beyond..&now, later: &now..&end, limit: 2 },
        )
    };
    let bare = |name, value| Document { body: Bytes::new(), ..c.document(name, value) };
    expect!(take("9")?, Taken::Due(vec![bare("c", "6"), bare("b", "7")]));
    expect!(
        take("6")?,
        Taken::Documents(vec![Document { stamp: stamp.clone(), ..c.document("a", "3") }])
    );
    expect!([Taken::Documents(Vec::new()), Taken::Empty(Some(c.at("6")))].contains(&take("6")?));
    Ok(())
}

fn take_keeps_to_its_bytes(c: &Namespace<'_>) -> Outcome {
    let sized = |number: u8| Document {
        head: vec![0; 10].into(),
        body: vec![0; 90].into(),
        ..c.document(&number.to_string(), &format!("1{number}"))
    };
    c.insert((0..9).map(sized))?;
    let [first, beyond, end] = ["1", "5", "9"].map(|name| c.at(name));
    let timers = Timers { due: &beyond..&end, later: &end..&end, limit: 1 };
    for (bytes, count) in [(0, 1), (100, 1), (101, 2), (usize::MAX, 4)] {
        let (most, stamp) = (Most { documents: 4, bytes: Some(bytes) }, c.stamp(2, None, None));
        let taken = c.store.take_unless_due(&first..&beyond, most, &stamp, timers.clone())?;
        expect!(matches!(taken, Taken::Documents(taken) if taken.len() == count));
    }
    Ok(())
}

fn append_numbers_documents_in_their_order(c: &Namespace<'_>) -> Outcome {
    let documents = [("b/#", "1", true), ("a/#", "2/#", false)]
        .map(|(name, value, is_odd)| Unnumbered { document: c.document(name, value), is_odd });
    let (before, numbers) =
        (c.store.next_numbers(1)?, c.store.append(&documents)?.unwrap_or_default());
    expect!(numbers.len(), 2);
    expect!(
        [before, numbers.clone(), c.store.next_numbers(1)?].concat().is_sorted_by(|a, b| a < b)
    );
    expect!(c.all()?, [documents[1].numbered(numbers[1]), documents[0].numbered(numbers[0])]);
    c.store.confirm_reads()?;
    Ok(())
}

fn large_write_is_applied_whole(c: &Namespace<'_>) -> Outcome {
    let names: Vec<_> = (0..3000).map(|number| format!("{number:04}")).collect();
    c.insert(names.iter().map(|name| c.document(name, "1")))?;
    let update = |name: &String| c.update(name, 1, c.stamp(2, Some("6"), None));
    let mut changes: Vec<_> = names.iter().map(update).collect();
    changes.push(c.delete("missing", 1));
    expect!([c.store.write(&changes)?, c.store.write(&changes[..3000])?], [false, true]);
    let found = c.store.get(&Vec::from_iter(names.iter().map(|name| c.at(name))))?;
    expect!(found.iter().filter(|document| document.stamp.version == 2).count(), 3000);
    Ok(())
}

fn numbers_rise_and_never_repeat(c: &Namespace<'_>) -> Outcome {
    let mut numbers = c.store.next_numbers(10_000)?;
    let draws = race(|| (0..10).map(|_| c.store.next_numbers(3)).collect::<Result<Vec<_>>>())?;
    expect!(draws.iter().all(|draws| draws.concat().is_sorted()));
    let mut raced = draws.concat().concat();
    raced.sort_unstable();
    numbers.extend(raced.into_iter().chain(c.store.next_numbers(1)?));
    expect!(numbers.len(), 10_001 + 30 * draws.len());
    expect!(numbers.is_sorted_by(|a, b| a < b) && numbers.iter().all(|&number| number < 1 << 63));
    Ok(())
}

fn racing_takes_share_no_document(c: &Namespace<'_>) -> Outcome {
    let names: Vec<_> = (200..300).map(|number| number.to_string()).collect();
    c.insert(names.iter().map(|name| c.document(name, name)))?;
    let drain = || {
        let take = |limit| c.take(limit, &c.stamp(fastrand::i64(..), None, None));
        let takes = [1, 3].into_iter().cycle().take(names.len()).map(take);
        takes.take_while(|some| !some.as_ref().is_ok_and(Vec::is_empty)).collect::<Result<Vec<_>>>()
    };
    expect!(c.names(&sorted(race(drain)?.concat().concat())), names);
    Ok(())
}

/// Each write counts in two documents, whose versions are the counts.
fn racing_writes_lose_no_update(c: &Namespace<'_>) -> Outcome {
    c.insert([c.document("a", "1"), c.document("b", "1")])?;
    let version = |name| c.store.get(&[c.at(name)]).map(|it| it.first().map(|it| it.stamp.version));
    let count = || {
        let (mut wins, mut saw_half_a_write) = (0, false);
        for _ in 0..25 {
            let (a, b) = (version("a")?.unwrap_or(0), version("b")?.unwrap_or(0));
            saw_half_a_write |= b < a;
            let update = |name, old| c.update(name, old, c.stamp(old + 1, None, None));
            wins += i64::from(c.store.write(&[update("a", a), update("b", b)])?);
        }
        Ok((wins, saw_half_a_write))
    };
    let counts = race(count)?;
    expect!(counts.iter().all(|(_, saw_half_a_write)| !saw_half_a_write));
    let wins: i64 = counts.iter().map(|count| count.0).sum();
    expect!(wins > 0);
    expect!([version("a")?, version("b")?], [Some(1 + wins); 2]);
    Ok(())
}
