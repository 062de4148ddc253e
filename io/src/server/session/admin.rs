//! Declaring queues, looking into them and clearing them.

use leaseq::{Page, Queue, QueueSpec};

use super::args::Args;
use super::refusal::Outcome;
use super::verb::AdminVerb;
use super::{Session, rows};

/// How many entries a listing has unless `COUNT` says otherwise.
pub(super) const DEFAULT_COUNT: usize = 100;

impl Session {
    pub(super) async fn admin_command(&mut self, verb: AdminVerb, mut args: Args<'_>) -> Outcome {
        let engine = self.service.engine.clone();
        match verb {
            AdminVerb::Declare => drop(engine.declare_async(spec(&mut args)?).await?),
            AdminVerb::Pause => self.only_queue(args)?.pause_async().await?,
            AdminVerb::Resume => self.only_queue(args)?.resume_async().await?,
            AdminVerb::Save => {
                args.end()?;
                engine.sync_async().await?;
            }
            AdminVerb::Purge => return self.count(self.only_queue(args)?.purge_async().await?),
            AdminVerb::Drop => {
                return self.count(engine.drop_queue_async(self.only_queue(args)?.name()).await?);
            }
            AdminVerb::Redrive | AdminVerb::Discard => return self.by_id(verb, args).await,
            _ => return self.show(verb, args).await,
        }
        self.ok()
    }

    async fn by_id(&mut self, verb: AdminVerb, mut args: Args<'_>) -> Outcome {
        let queue = self.queue(&mut args)?;
        let is_all = verb == AdminVerb::Redrive && args.take("ALL");
        let id = if is_all { None } else { Some(args.token("an id")?) };
        args.end()?;
        match id {
            None => self.count(queue.redrive_all_async().await?),
            Some(id) if verb == AdminVerb::Redrive => self.count(queue.redrive_async(id).await?),
            Some(id) => self.count(queue.discard_async(id).await?),
        }
    }

    async fn show(&mut self, verb: AdminVerb, mut args: Args<'_>) -> Outcome {
        match verb {
            AdminVerb::Settings => {
                let spec = self.only_queue(args)?.spec();
                rows::settings(&mut self.replies.out, spec.settings());
            }
            AdminVerb::Stats => {
                let stats = self.only_queue(args)?.stats_async().await?;
                rows::stats(&mut self.replies.out, &stats);
            }
            AdminVerb::Peek => {
                let peeked = self.queue(&mut args)?.peek_async(page(args)?).await?;
                self.replies.list(peeked, rows::peeked);
            }
            AdminVerb::Dead => {
                let dead = self.queue(&mut args)?.dead_letters_async(page(args)?).await?;
                self.replies.list(dead, rows::dead_letter);
            }
            _ => {
                args.end()?;
                self.replies.list(self.service.engine.queues()?, |out, it| _ = out.bulk(it.name()));
            }
        }
        Ok(())
    }

    fn only_queue(&self, mut args: Args<'_>) -> Outcome<Queue> {
        let queue = self.queue(&mut args)?;
        args.end().map(|()| queue)
    }
}

fn spec(args: &mut Args<'_>) -> Outcome<QueueSpec> {
    let mut spec = QueueSpec::new(args.text("a queue name")?);
    while let Some(option) = args.keyword() {
        spec = match &*option {
            b"ATTEMPTS" if args.take("UNLIMITED") => spec.unlimited_attempts(),
            b"ATTEMPTS" => spec.max_attempts(args.number("ATTEMPTS")?),
            b"VISIBILITY" => spec.visibility(args.millis("VISIBILITY")?),
            b"WINDOW" => spec.dedupe_window(args.millis("WINDOW")?),
            b"TTL" => spec.ttl(args.millis("TTL")?),
            b"MAXMESSAGES" => spec.max_messages(args.number("MAXMESSAGES")?),
            b"MAXBYTES" => spec.max_bytes(args.number("MAXBYTES")?),
            b"DISCARDEXPIRED" => spec.discard_expired(true),
            b"DISCARDDEAD" => spec.discard_dead_after(args.millis("DISCARDDEAD")?),
            b"DISCARDOLDEST" => spec.discard_oldest_when_full(true),
            b"DESCRIPTION" => spec.description(args.text("a description")?),
            b"OWNER" => spec.owner(args.text("an owner")?),
            _ => return args.unknown(),
        };
    }
    Ok(spec)
}

fn page(mut args: Args<'_>) -> Outcome<Page> {
    let (mut count, mut after) = (DEFAULT_COUNT, None);
    while let Some(option) = args.keyword() {
        match &*option {
            b"COUNT" => count = args.count()?,
            b"AFTER" => after = Some(args.token("an id")?),
            _ => return args.unknown(),
        }
    }
    Ok(after.into_iter().fold(Page::first(count), Page::after))
}
