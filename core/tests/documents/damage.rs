//! A message whose head has been damaged in the store.

use leaseq::{Message, Nack, Page, QueueStore};

use crate::rig::{JOBS, Site, drain, secs, take, text};

fn damage(site: &Site, place: usize) {
    let key = site.keys().into_iter().filter(|key| key.contains("/message/")).nth(place);
    site.set_head(&key.unwrap(), |head| head.truncate(5));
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
