//! A mail queue, declared by a manifest: dedupe, groups, retries, a dead letter and its redrive.
//!
//! It runs on a manual clock, so that the backoff takes no real time, and it checks its own results.

use std::time::Duration;

use leaseq::{
    DeadLetter, Engine, Lease, ManualClock, Message, Nack, Page, Queue, QueueManifest, Receive,
};

/// The sender's id for the mail, the customer and the text.
const MAILS: [(&str, &str, &str); 5] = [
    ("1", "ada", "welcome, Ada"),
    ("2", "ada", "your invoice, Ada"),
    ("3", "bo", "welcome, Bo"),
    ("3", "bo", "welcome, Bo"),
    ("4", "cy", "welcome, Cy"),
];

/// Stands in for a mail server, which is busy once and refuses Cy's mail until that is mended.
#[derive(Default)]
struct Mailer {
    knows_cy: bool,
    sent: Vec<String>,
}

impl Mailer {
    fn send(&mut self, mail: &Lease) -> Result<(), &'static str> {
        let text = String::from_utf8_lossy(mail.payload());
        if text == "welcome, Ada" && mail.attempt() == 1 {
            return Err("the server is busy");
        }
        if mail.group() == Some("cy") && !self.knows_cy {
            return Err("no such mailbox");
        }
        self.sent.push(text.into_owned());
        Ok(())
    }
}

/// Works until nothing is left but dead letters.
fn drain(queue: &Queue, mailer: &mut Mailer, clock: &ManualClock) -> leaseq::Result<()> {
    loop {
        for mail in queue.receive_batch(Receive::up_to(10))? {
            let (text, attempt) = (String::from_utf8_lossy(mail.payload()), mail.attempt());
            match mailer.send(&mail) {
                Ok(()) => {
                    println!("sent    {text:?} on attempt {attempt}");
                    queue.ack(mail.receipt())?;
                }
                Err(why) => {
                    println!("failed  {text:?} on attempt {attempt}: {why}");
                    queue.nack(mail.receipt(), Nack::After(Duration::from_secs(1 << attempt)))?;
                }
            }
        }
        let stats = queue.stats()?;
        if stats.ready + stats.delayed == 0 {
            return Ok(());
        }
        clock.advance(Duration::from_secs(1));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (dir, clock) = (tempfile::tempdir()?, ManualClock::new());
    let engine = Engine::options().clock(clock.clone()).open(dir.path())?;
    QueueManifest::from_bytes(include_str!("queues.json"))?.apply(&engine)?;
    let queue = engine.queue("mail")?;

    // The key drops the repeat, and the group keeps each customer's mail in order.
    let mails = MAILS.map(|(id, to, text)| Message::new(text).dedupe_key(id).group(to));
    let answers = queue.enqueue_batch(mails.clone())?;
    assert!(answers[3].is_duplicate() && answers[3].id() == answers[2].id());
    assert_eq!(queue.stats()?.ready, 4);
    println!("queued  4 mails, and dropped 1 duplicate");

    // Ada's invoice waits for the retry of her welcome. Bo's mail does not.
    let mut mailer = Mailer::default();
    drain(&queue, &mut mailer, &clock)?;
    assert_eq!(mailer.sent, ["welcome, Bo", "welcome, Ada", "your invoice, Ada"]);

    let dead = queue.dead_letters(Page::first(10))?;
    let seen: Vec<_> = dead.iter().map(|it| (it.id(), it.attempts(), it.reason())).collect();
    assert_eq!(seen, [(answers[4].id(), 3, DeadLetter::MAX_ATTEMPTS)]);
    println!("dead    {}: {}; redriving it", dead[0].id(), dead[0].reason());

    mailer.knows_cy = true;
    assert!(queue.redrive(dead[0].id())?);
    drain(&queue, &mut mailer, &clock)?;
    assert_eq!(mailer.sent[3..], ["welcome, Cy"]);

    // The manifest's window keeps the keys taken for an hour after each ack.
    assert!(queue.enqueue_batch(mails)?.iter().all(|answer| answer.is_duplicate()));
    let left = queue.stats()?;
    assert_eq!((left.ready, left.delayed, left.leased, left.dead), (0, 0, 0, 0));
    assert_eq!(left.acked, left.enqueued);
    println!("done    every mail went out once, and the queue is empty");
    Ok(engine.close()?)
}
