//! Building a reply of many rows, a slice at a time, within the memory budget.
//!
//! The engine checksums what it hands over, so it is asked for little at once. How many rows there are
//! is then known only at the end, when their header is put before them.

use std::ops::Deref;
use std::time::Duration;

use leaseq::internal::streams_after;
use leaseq::{Error, ErrorKind, Page, Result, StoredMessage, Stream};

use super::call::{Get, ListCall, Read};
use super::changes::Changes;
use super::outbox::{CHUNK_BYTES, Outbox};
use super::pace::{LOOK_COST, Pace, SLICE_BYTES, STEP_COST};
use super::reply::{Outcome, Refusal, ReplyEncoder};
use super::rights::Scope;
use super::row::Row;
use super::source::{Leased, Source};
use crate::resp::REPLY_BYTES;
use crate::served::Served;
use crate::server::access::{Need, User};
use crate::server::memory::{Account, Part, SMALL_BYTES, Shortage};

/// How many leases or names the engine is asked for at once.
const SLICE_ROWS: usize = 256;
/// How many messages a store is asked to list at once.
const STORE_ROWS: usize = 16;

/// The newest reply of an outbox. It ends with [`finish`](Self::finish) or [`abandon`](Self::abandon).
pub(super) struct Listing<'a, E> {
    outbox: &'a mut Outbox<E>,
    account: &'a Account,
    pace: &'a mut Pace,
    start: u64,
    rows: usize,
    /// The [sizes](Row::bytes) of the rows so far, and how much of that the account has granted.
    bytes: usize,
    granted: usize,
}

impl<'a, E: ReplyEncoder> Listing<'a, E> {
    pub(super) fn new(outbox: &'a mut Outbox<E>, account: &'a Account, pace: &'a mut Pace) -> Self {
        Self { start: outbox.end(), outbox, account, pace, rows: 0, bytes: 0, granted: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Completes the reply, which is held unless `changes` are durable.
    pub(super) fn finish(self, changes: &Changes) {
        if !changes.is_durable() {
            self.outbox.hold(self.start);
        }
        self.outbox.finish_listing(self.start, self.rows);
        self.account.set(Part::Replies, self.outbox.allocated_bytes());
    }

    /// Removes the rows, among which there is no lease.
    pub(super) async fn abandon(self) {
        while !self.outbox.cut_back(self.start) {
            self.pace.spend(CHUNK_BYTES / 4).await;
        }
        self.account.set(Part::Replies, self.outbox.allocated_bytes());
    }

    /// Lists what is `leased`, and then leases more, up to what `get` asks for. It fails only with no row.
    pub(super) async fn add_leases(
        &mut self,
        changes: &mut Changes,
        (source, get): (&Source, &Get<'_>),
        mut leased: Leased,
    ) -> Outcome {
        let mut bytes_left = get.max_bytes.min(REPLY_BYTES);
        loop {
            if leased.leases.is_empty() {
                let mut request = next_slice(self.account, get, get.count - self.rows, bytes_left);
                if self.is_empty() && !get.wait.is_zero() && source.is_of_a_store() {
                    // A receive that may wait does not ask the store about a queue that it knows to be empty.
                    request = request.wait(Duration::from_nanos(1));
                }
                match source.receive(request, &mut leased).await {
                    Err(error) if self.is_empty() => return Err(error.into()),
                    // The leases so far must still be handed out, and the next call meets the error.
                    Ok(0) | Err(_) => return Ok(()),
                    Ok(_) => {}
                }
            }
            let row = |index| match (source, &leased.leases[index]) {
                (Source::Queue(_), lease) => Row::Lease(lease, get.detail),
                (Source::Set(..), lease) => {
                    Row::LeaseOf(source.queue_of(&leased, index).name(), lease, get.detail)
                }
            };
            let reserve = |index| Some((index, self.reserve_bytes(row(index).bytes()).err()?));
            let denied = (0..leased.leases.len()).find_map(reserve);
            let granted = &leased.leases[..denied.map_or(leased.leases.len(), |denied| denied.0)];
            let mut first = 0;
            for run in granted.chunk_by(|_, _| matches!(source, Source::Queue(_))) {
                self.outbox.add_leases(source.queue_of(&leased, first), run);
                first += run.len();
            }
            for (index, lease) in leased.leases.iter().enumerate().skip(granted.len()) {
                changes
                    .release_or_let_lapse(source.queue_of(&leased, index), lease.receipt())
                    .await;
            }
            for (index, lease) in granted.iter().enumerate() {
                let header_bytes = lease.headers().map(|(name, value)| name.len() + value.len());
                let bytes = lease.payload().len() + header_bytes.sum::<usize>();
                bytes_left = bytes_left.saturating_sub(bytes);
                self.write(row(index)).await;
            }
            match denied {
                Some((_, shortage)) if self.is_empty() => return Err(shortage.into()),
                None if self.rows < get.count && bytes_left > 0 => leased.leases.clear(),
                _ => return Ok(()),
            }
        }
    }

    pub(super) async fn add(
        &mut self,
        Scope { served, user }: Scope<'_>,
        call: ListCall,
    ) -> Outcome {
        let (store, mut last) = (served.store(), String::new());
        match call {
            ListCall::Peek(queue, page) => {
                self.add_page(
                    served,
                    page,
                    async |some| store.peek(queue.name(), some).await,
                    |it| Row::Peeked(it),
                )
                .await
            }
            ListCall::DeadLetters(queue, page) => {
                let fetch = async |some| store.dead_letters(queue.name(), some).await;
                self.add_page(served, page, fetch, |it| Row::DeadLetter(it)).await
            }
            ListCall::Queues => loop {
                let (page, is_last) = served.queues_after(&last, SLICE_ROWS).await?;
                self.add_names(user, page.iter().map(|it| it.name()), &mut last).await?;
                if is_last {
                    return Ok(());
                }
            },
            ListCall::Schedules => loop {
                let (page, is_last) = served.schedules_after(&last, 1).await?;
                for scheduled in &page {
                    self.pace.spend(LOOK_COST).await;
                    if user.may(Need::READ, &scheduled.schedule.parts().queue) {
                        self.add_row(Row::Schedule(scheduled)).await?;
                    }
                    scheduled.schedule.name().clone_into(&mut last);
                }
                if is_last {
                    return Ok(());
                }
            },
            ListCall::Streams => {
                while let Some(engine) = served.engine()
                    && let page @ [_, ..] = &streams_after(engine, &last, SLICE_ROWS)?[..]
                {
                    self.add_names(user, page.iter().map(Stream::name), &mut last).await?;
                }
                Ok(())
            }
        }
    }

    /// A client takes a short page for the last, so this lists the whole of `page` or fails.
    async fn add_page<T: Deref<Target = StoredMessage>>(
        &mut self,
        served: &Served,
        page: Page,
        fetch: impl AsyncFn(Page) -> Result<Vec<T>>,
        row: fn(&T) -> Row<'_>,
    ) -> Outcome {
        let (count, mut after) = (page.parts().count, page.parts().after);
        let limit = self.account.budget().reserve_bytes();
        // An engine is asked for one at a time. A store's calls cost more, so it is asked for more while they are small.
        let (most, mut step) = (if served.engine().is_some() { 1 } else { STORE_ROWS }, 1);
        loop {
            self.pace.spend(LOOK_COST).await;
            let wanted = step.min(count - self.rows);
            let (messages, before) = (
                fetch(after.into_iter().fold(Page::first(wanted), Page::after)).await?,
                self.bytes,
            );
            for message in &messages {
                if self.rows > 0 && self.bytes + row(message).bytes() > limit {
                    let text = format!(
                        "a page of {count} messages is past the limit of {limit} bytes, a quarter of the \
                         server's memory budget; read in pages of {}",
                        self.rows
                    );
                    return Err(Error::new(ErrorKind::TooLarge, text).into());
                }
                self.add_row(row(message)).await?;
                after = Some(message.id());
            }
            if self.rows == count || messages.len() < wanted {
                return Ok(());
            }
            step = if self.bytes - before < SLICE_BYTES { most.min(step * 4) } else { 1 };
        }
    }

    /// An obstacle after the first event is left for the next call to report.
    pub(super) async fn add_events(&mut self, stream: &Stream, read: Read) -> Outcome {
        let Read { mut after, count, detail, .. } = read;
        let mut payload_bytes = 0;
        let outcome: Outcome = async {
            while let Some(event) = stream.read(after, count.min(1))?.pop() {
                self.add_row(Row::Event(&event, detail)).await?;
                (after, payload_bytes) = (event.position(), payload_bytes + event.payload().len());
                if self.rows == count || payload_bytes >= REPLY_BYTES {
                    break;
                }
            }
            Ok(())
        }
        .await;
        if self.is_empty() { outcome } else { Ok(()) }
    }

    /// Leaves the last of `names` in `last`.
    async fn add_names(
        &mut self,
        user: &User,
        names: impl Iterator<Item = &str>,
        last: &mut String,
    ) -> Outcome {
        for name in names {
            match user.may(Need::ANY, name) {
                true => self.add_row(Row::Name(name)).await?,
                false => self.pace.spend(STEP_COST).await,
            }
            name.clone_into(last);
        }
        Ok(())
    }

    async fn add_row(&mut self, row: Row<'_>) -> Outcome {
        self.reserve_bytes(row.bytes()).map_err(Refusal::from)?;
        self.write(row).await;
        Ok(())
    }

    /// The shortage is that of the whole listing, which a second try would start again.
    #[inline]
    fn reserve_bytes(&mut self, more: usize) -> Result<(), Shortage> {
        let bytes = self.bytes + more;
        if bytes > SMALL_BYTES {
            self.account.take(Part::Replies, bytes - self.granted).map_err(|_| Shortage(bytes))?;
            self.granted = bytes;
        }
        self.bytes = bytes;
        Ok(())
    }

    #[inline]
    async fn write(&mut self, row: Row<'_>) {
        self.rows += 1;
        row.write(self.outbox, self.pace).await;
    }
}

/// The engine's request for the next slice of `count` messages and `bytes`. When memory is short it is
/// for one message, since each that finds no room must be released.
pub(super) fn next_slice(
    account: &Account,
    get: &Get<'_>,
    count: usize,
    bytes: usize,
) -> leaseq::Receive {
    let rows = if account.budget().has_spare() { SLICE_ROWS } else { 1 };
    get.up_to(count.min(rows)).max_bytes(bytes.min(SLICE_BYTES))
}
