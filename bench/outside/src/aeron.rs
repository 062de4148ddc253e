//! Aeron's IPC channel, with its C driver in this process.

use std::time::{Duration, Instant};

use anyhow::Result;
use rusteron_client::{AERON_IPC_STREAM, Aeron, AeronContext, Handlers, cformat};
use rusteron_media_driver::testing::EmbeddedDriver;
use rusteron_media_driver::{AeronIdleStrategyKind, bindings::aeron_threading_mode_t};

use crate::paced::{self, Layout};
use crate::{check, payload};

const STREAM: i32 = 1;
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) fn latencies(time: Duration) -> Result<Vec<Duration>> {
    // IPC messages do not pass the driver. So it gets one thread that sleeps, and the terms their pages at once.
    let driver = EmbeddedDriver::launch_with(|context| {
        context.set_threading_mode(aeron_threading_mode_t::AERON_THREADING_MODE_SHARED)?;
        context.set_shared_idle_strategy_kind(AeronIdleStrategyKind::Backoff)?;
        context.set_term_buffer_sparse_file(false)?;
        context.set_ipc_term_buffer_length(4 << 20).map(drop)
    })?;
    let context = AeronContext::new()?;
    context.set_dir(&cformat!("{}", driver.dir()))?;
    context.set_pre_touch_mapped_memory(true)?;
    let aeron = Aeron::new(&context)?;
    aeron.start()?;
    let subscription = aeron
        .async_add_subscription(AERON_IPC_STREAM, STREAM, Handlers::NONE, Handlers::NONE)?
        .poll_blocking(PATIENCE)?;
    let publication =
        aeron.async_add_exclusive_publication(AERON_IPC_STREAM, STREAM)?.poll_blocking(PATIENCE)?;
    let deadline = Instant::now() + PATIENCE;
    while !(publication.is_connected() && subscription.is_connected()) {
        anyhow::ensure!(Instant::now() < deadline, "the subscription does not connect");
        std::thread::sleep(Duration::from_millis(1));
    }
    let send = move |number| loop {
        match publication.offer(&payload(number)) {
            Err(error) if error.is_retryable() => std::hint::spin_loop(),
            outcome => return Ok(outcome.map(drop)?),
        }
    };
    paced::latencies(Layout::Apart, time, send, move |number| {
        let mut arrival = None;
        subscription
            .poll_fn(|bytes, _| arrival = Some((Instant::now(), check(number, bytes))), 1)?;
        arrival.map(|(at, checked)| checked.map(|()| at)).transpose()
    })
}
