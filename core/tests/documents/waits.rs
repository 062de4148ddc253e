//! Many receivers that wait on one handle.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use futures_util::future::join_all;
use leaseq::{AsyncStore, Message, QueueSet, QueueSpec, QueueStore, Receive};

use crate::rig::{JOBS, Site, secs};

fn one() -> Receive {
    Receive::up_to(1).wait(secs(60))
}

#[test]
fn far_more_async_receivers_than_the_pool_has_threads_share_one_poll_and_all_get_a_message() {
    const RECEIVERS: usize = 1500;
    let site = Site::new(|spec| spec);
    let queues = Arc::new(site.handle().poll_interval(secs(3600)));
    queues.declare(QueueSpec::new("other")).unwrap();
    let (store, set) = (AsyncStore::new(queues.clone()), QueueSet::new(["other", JOBS]).unwrap());
    let receive = async |index: usize| match index % 3 {
        0 => store.receive_any(&set, one()).await.unwrap().len(),
        _ => store.receive(JOBS, one()).await.unwrap().len(),
    };
    let calls = || queues.store().calls.load(SeqCst);
    thread::scope(|scope| {
        let receiving = scope.spawn(|| block_on(join_all((0..RECEIVERS).map(receive))));
        let is_quiet = (0..300).any(|_| {
            let before = calls();
            thread::sleep(Duration::from_millis(100));
            before > RECEIVERS && calls() == before
        });
        assert!(is_quiet, "the receivers go on asking");
        queues.enqueue_batch(JOBS, &vec![Message::new("a"); RECEIVERS]).unwrap();
        assert_eq!(receiving.join().unwrap(), [1; RECEIVERS]);
    });
}

#[test]
fn next_receiver_takes_over_the_poll_from_one_that_is_dropped_times_out_or_is_not_polled() {
    [true, false].into_iter().for_each(take_over);
}

fn take_over(is_dropped: bool) {
    let site = Site::new(|spec| spec);
    let store = AsyncStore::new(site.handle());
    store.blocking().spec(JOBS).unwrap();
    let mut first = Box::pin(store.receive(JOBS, one()));
    for _ in 0..20 {
        assert!(block_on(poll_once(&mut first)).is_none());
        thread::sleep(Duration::from_millis(1));
    }
    thread::scope(|scope| {
        let brief = scope.spawn(|| {
            store.blocking().receive(JOBS, one().wait(Duration::from_millis(50))).unwrap()
        });
        let patient = scope.spawn(|| store.blocking().receive(JOBS, one()).unwrap());
        let _kept = (!is_dropped).then_some(first);
        assert!(brief.join().unwrap().is_empty());
        site.handle().enqueue(JOBS, "from another process".into()).unwrap();
        assert_eq!(patient.join().unwrap().len(), 1);
    });
}
