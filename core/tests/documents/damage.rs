//! Documents whose heads have been damaged in the store.

use leaseq::{ErrorKind, Lease, Message, Nack, Page, QueueSpec, QueueStore};
use tracing::Level;

use crate::logged::Logged;
use crate::rig::{JOBS, Site, drain, secs, take, text};

fn damage(site: &Site, place: usize) {
    let key = site.keys().into_iter().filter(|key| key.contains("/message/")).nth(place);
    site.set_head(&key.unwrap(), |head| head.truncate(5));
}

/// Cuts the head of every document whose key holds `kind`.
fn damage_all(site: &Site, kind: &str) {
    let keys = site.keys().into_iter().filter(|key| key.contains(kind));
    assert!(keys.map(|key| site.set_head(&key, |head| head.truncate(5))).count() > 0);
}

/// Two groups of three, in which each member has its name as its key.
fn members() -> [Message<'static>; 6] {
    ["g1", "h1", "g2", "h2", "g3", "h3"].map(|it| Message::new(it).group(&it[..1]).dedupe_key(it))
}

#[test]
fn ack_batch_goes_on_past_damaged_groups_and_keys_and_logs_them() {
    // A subscriber for one thread could miss an event that another test's thread has met first.
    let log = Logged::up_to(Level::ERROR);
    tracing::subscriber::set_global_default(log.clone()).unwrap();
    let site = Site::new(|spec| spec.dedupe_window(secs(60)));
    let queues = site.handle();
    queues.enqueue_batch(JOBS, &members()).unwrap();
    queues.enqueue(JOBS, Message::new("logged").group("logged").dedupe_key("logged")).unwrap();
    let mut leases = take(&queues, 9);
    damage_all(&site, "/group/");
    damage_all(&site, "/dedupe/");

    // A group that is held stays so, and a new member takes its turn.
    queues.enqueue(JOBS, Message::new("g4").group("g")).unwrap();
    assert!(take(&queues, 9).is_empty());
    for next in [&["g2", "h2"][..], &["g3", "h3"], &["g4"], &[]] {
        let receipts = Vec::from_iter(leases.iter().map(Lease::receipt));
        assert_eq!(queues.ack_batch(JOBS, &receipts).unwrap(), receipts.len());
        leases = take(&queues, 9);
        assert_eq!(Vec::from_iter(leases.iter().map(text)), next);
    }
    assert!(queues.enqueue_batch(JOBS, &members()).unwrap().iter().all(|it| it.is_duplicate()));
    let log = log.text();
    assert!(["group", "dedupe"].iter().all(|kind| log.contains(&format!("{kind}/6c6f67676564"))));
}

#[test]
fn purge_goes_on_past_any_mix_of_damaged_documents() {
    for mix in 1..8 {
        let site = Site::new(|spec| spec.dedupe_window(secs(60)));
        let queues = site.handle();
        queues.enqueue_batch(JOBS, &members()).unwrap();
        assert!(queues.ack(JOBS, take(&queues, 2)[0].receipt()).unwrap());
        let kinds = ["/group/", "/dedupe/", "/message/"].into_iter().enumerate();
        kinds.filter(|(bit, _)| mix >> bit & 1 == 1).for_each(|(_, kind)| damage_all(&site, kind));
        assert_eq!((queues.purge(JOBS).unwrap(), queues.stats(JOBS).unwrap().discarded), (5, 5));
        assert_eq!(site.keys(), [""; 0]);
    }
}

#[test]
fn damaged_key_refuses_no_enqueue_and_is_taken_again() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    let is_duplicate =
        || queues.enqueue(JOBS, Message::new("a").dedupe_key("k")).unwrap().is_duplicate();
    assert!(!is_duplicate());
    damage_all(&site, "/dedupe/");
    assert_eq!([is_duplicate(), is_duplicate()], [false, true]);
    assert_eq!(drain(&queues), ["a", "a"]);
}

#[test]
fn damaged_count_of_discards_starts_again() {
    let site = Site::new(|spec| spec.ttl(secs(1)).discard_expired(true));
    let queues = site.handle();
    for _ in 0..2 {
        queues.enqueue(JOBS, "a".into()).unwrap();
        site.pass(1);
        assert_eq!(queues.stats(JOBS).unwrap().discarded, 1);
        site.set_head("jobs/discards/", |head| head.truncate(5));
    }
    assert_eq!(queues.stats(JOBS).unwrap().discarded, 0);
}

#[test]
fn damaged_declaration_hides_no_other_and_is_mended_by_declaring() {
    mend_declaration(|head| head.truncate(5));
    // Its name becomes "j?bs".
    mend_declaration(|head| head[6] = b'?');
}

fn mend_declaration(damage: fn(&mut Vec<u8>)) {
    let site = Site::new(|spec| spec);
    site.handle().declare(QueueSpec::new("other")).unwrap();
    site.handle().enqueue(JOBS, "a".into()).unwrap();
    site.set_head("/queues/jobs", damage);
    let queues = site.handle();
    let error = queues.stats(JOBS).unwrap_err();
    assert!(error.kind() == ErrorKind::Damaged && error.to_string().contains("declare the queue"));
    assert_eq!(queues.queues().unwrap(), [QueueSpec::new("other")]);
    queues.declare(QueueSpec::new(JOBS)).unwrap();
    assert_eq!(drain(&queues), ["a"]);
}

#[test]
fn damaged_message_is_counted_as_dead_and_costs_its_neighbours_nothing() {
    for delay in [0, 5] {
        let site = Site::new(|spec| spec);
        let queues = site.handle();
        let messages = ["a", "b", "c"].map(|name| Message::new(name).delay(secs(delay)));
        queues.enqueue_batch(JOBS, &messages).unwrap();
        damage(&site, 0);
        site.pass(delay);
        queues.stats(JOBS).unwrap();
        let leases = take(&queues, 9);
        let got = Vec::from_iter(leases.iter().map(|lease| (text(lease), lease.attempt())));
        assert_eq!(got, [("b".into(), 1), ("c".into(), 1)]);
        site.pass(30);
        assert_eq!(queues.redrive_all(JOBS).unwrap(), 0);
        assert_eq!(drain(&queues), ["b", "c"]);
        assert_eq!(queues.stats(JOBS).unwrap().dead, 1);
    }
}

#[test]
fn group_passes_over_a_damaged_member_that_waits() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    queues.enqueue_batch(JOBS, &["a", "b", "c"].map(|it| Message::new(it).group("g"))).unwrap();
    queues.stats(JOBS).unwrap();
    damage(&site, 1);
    assert_eq!(drain(&queues), ["a", "c"]);
}

#[test]
fn listing_passes_over_a_damaged_dead_letter() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    queues.enqueue_batch(JOBS, &["a".into(), "b".into()]).unwrap();
    for lease in take(&queues, 2) {
        queues.nack(JOBS, lease.receipt(), Nack::DeadLetter(text(&lease))).unwrap();
    }
    damage(&site, 0);
    assert_eq!(queues.dead_letters(JOBS, Page::first(1)).unwrap()[0].reason(), "b");
}

#[test]
fn purge_removes_a_damaged_message_with_its_group_and_key() {
    for place in 0..3 {
        let site = Site::new(|spec| spec);
        let queues = site.handle();
        let members = ["a", "b", "c"].map(|name| Message::new(name).group("g").dedupe_key(name));
        queues.enqueue_batch(JOBS, &members).unwrap();
        queues.stats(JOBS).unwrap();
        damage(&site, place);
        assert_eq!(queues.purge(JOBS).unwrap(), 3);
        assert_eq!(site.keys(), [""; 0]);
    }
}
