//! Whom an ack wakes, and whom the alarm thread serves.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::{SECOND, Site, spec};
use crate::queue::serve_alarms;
use crate::{Queue, QueueSpec};

/// A call that waits, and is polled only when it has been woken.
struct Task<'a> {
    future: Pin<Box<dyn Future<Output = ()> + 'a>>,
    woken: Arc<Woken>,
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

impl<'a> Task<'a> {
    fn asleep<T>(call: impl Future<Output = crate::Result<T>> + 'a) -> Self {
        let future = Box::pin(async { drop(call.await.unwrap()) });
        let mut this = Self { future, woken: Arc::default() };
        assert!(this.poll().is_pending());
        this
    }

    fn producer(queue: &'a Queue, bytes: usize) -> Self {
        Self::asleep(queue.enqueue_timeout_async(&[0; 100][..bytes], Duration::MAX))
    }

    fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    fn poll(&mut self) -> Poll<()> {
        self.woken.0.store(false, SeqCst);
        self.future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.woken.clone())))
    }
}

/// Polls tasks until none is woken. Returns how many polls that took, and how many tasks finished.
fn run(tasks: &mut Vec<Task<'_>>) -> (usize, usize) {
    let (mut polls, before) = (0, tasks.len());
    while let Some(index) = tasks.iter().position(Task::is_woken) {
        polls += 1;
        if tasks[index].poll().is_ready() {
            tasks.remove(index);
        }
    }
    (polls, before - tasks.len())
}

fn ack_one(queue: &Queue) {
    assert!(queue.ack(queue.try_receive().unwrap().unwrap().receipt()).unwrap());
}

/// A queue that messages of these sizes have filled.
fn full(sizes: &[usize]) -> Site {
    let site = Site::new(spec().max_bytes(sizes.iter().sum::<usize>() as u64));
    sizes.iter().for_each(|&bytes| _ = site.jobs.enqueue(&[0; 100][..bytes]).unwrap());
    site
}

#[test]
fn ack_wakes_one_of_many_producers() {
    for spec in [spec().max_messages(1), spec().max_bytes(15)] {
        let site = Site::new(spec);
        site.jobs.enqueue(&[0; 10]).unwrap();
        let mut tasks: Vec<_> = (0..500).map(|_| Task::producer(&site.jobs, 10)).collect();
        while !tasks.is_empty() {
            ack_one(&site.jobs);
            assert!(tasks[0].is_woken());
            assert_eq!(run(&mut tasks), (1, 1));
        }
    }
}

#[test]
fn large_message_makes_way_for_all_who_fit_behind_those_who_do_not() {
    let site = full(&[30, 70]);
    let sizes = [[31; 40], [10; 40]].concat();
    let mut tasks: Vec<_> = sizes.iter().map(|&bytes| Task::producer(&site.jobs, bytes)).collect();
    ack_one(&site.jobs);
    assert_eq!(run(&mut tasks), (3, 3));
}

#[test]
fn woken_producer_who_gives_up_or_no_longer_fits_hands_the_room_on() {
    let site = full(&[10, 10, 10]);
    let mut tasks = Vec::from([10, 10, 10, 5].map(|bytes| Task::producer(&site.jobs, bytes)));
    ack_one(&site.jobs);
    assert!(tasks.remove(0).is_woken());
    assert_eq!(run(&mut tasks), (1, 1));

    ack_one(&site.jobs);
    site.jobs.enqueue(&[0; 5]).unwrap();
    assert_eq!(run(&mut tasks), (2, 1));
}

#[test]
fn queue_with_many_timers_keeps_no_other_alarm_waiting() {
    let site = Site::new(spec());
    site.fill(5000, |message, _| message.delay(SECOND));
    site.jobs.pause().unwrap();
    let other = site.engine.declare(QueueSpec::new("other")).unwrap();
    other.enqueue(crate::Message::new("x").delay(2 * SECOND)).unwrap();
    let tasks = [&site.jobs, &other].map(|queue| Task::asleep(queue.receive_async()));
    site.clock.advance(2 * SECOND);
    let serve = || serve_alarms(&site.engine.shared().alarms, site.engine.time().now().millis());
    let delayed = || site.jobs.state.with_table(|table| table.counts()[0]);
    serve();
    assert!(tasks[1].is_woken() && (4000..5000).contains(&delayed()));
    (0..30).for_each(|_| _ = serve());
    assert_eq!(delayed(), 0);
}
