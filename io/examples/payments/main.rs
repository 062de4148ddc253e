//! Charges 2,000 orders at a flaky gateway, each exactly once, while the shop resends them and the service is killed.
//!
//! `service.rs` is the part to copy. This file runs it as a child process, kills that three times, and checks the books.

mod gateway;
mod service;

use std::error::Error;
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, thread};

use gateway::Gateway;
use leaseq::{DeadLetter, Engine, Page};

const ORDERS: u64 = 2000;
/// This many more are on cards that the gateway declines.
const DECLINED: u64 = 40;

fn main() -> Result<(), Box<dyn Error>> {
    if let Some(directory) = env::args_os().nth(1) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        return runtime.block_on(service::run(directory.as_ref()));
    }
    let directory = tempfile::tempdir()?;
    let gateway = Gateway::start(&directory.path().join("gateway"))?;
    let start = || -> std::io::Result<Child> {
        Command::new(env::current_exe()?).arg(directory.path()).spawn()
    };
    for charges in [400, 900, 1400] {
        let mut service = start()?;
        while gateway.books().charges.len() < charges && service.try_wait()?.is_none() {
            thread::sleep(Duration::from_millis(1));
        }
        service.kill().and_then(|()| service.wait())?;
        println!("the service was killed after {} charges", gateway.books().charges.len());
    }
    assert!(start()?.wait()?.success());

    let (engine, all) = (Engine::open(directory.path().join("queues"))?, Page::first(usize::MAX));
    let receipts = engine.queue("receipts")?.peek(all)?;
    let declined = engine.queue("declined")?.peek(all)?;
    let books = gateway.books();
    println!(
        "the gateway refused {} calls, left {} unanswered, and knew {} as repeats",
        books.refused, books.unanswered, books.repeats
    );

    let mut charged = books.charges.clone();
    charged.sort_unstable();
    assert_eq!(charged, Vec::from_iter(1..=ORDERS));
    assert_eq!((receipts.len() as u64, declined.len() as u64), (ORDERS, DECLINED));
    assert!(
        declined
            .iter()
            .all(|order| order.header(DeadLetter::REASON_HEADER) == Some(b"card declined"))
    );
    assert!(books.repeats >= books.unanswered && books.unanswered > 0);
    println!(
        "each of {ORDERS} orders was charged once and has one receipt, and {DECLINED} wait in the queue \"declined\""
    );
    Ok(())
}
