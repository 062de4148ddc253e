//! Inbox claims. They are made in a transaction, and looked up and pruned here.

use super::Session;
use super::args::Args;
use super::refusal::{Outcome, Refusal};
use super::verb::InboxVerb;

impl Session {
    pub(super) async fn inbox_command(&mut self, verb: InboxVerb, mut args: Args<'_>) -> Outcome {
        let engine = self.service.engine.clone();
        match verb {
            InboxVerb::Claimed => {
                let [consumer, source, id] = claim(args)?;
                self.count(engine.is_claimed_async(consumer, source, id).await?)
            }
            InboxVerb::Prune => {
                let age = args.millis("an age")?;
                args.end()?;
                self.count(engine.prune_claims_async(age).await?)
            }
        }
    }
}

/// Reads a consumer, a source and an id.
pub(super) fn claim<'a>(mut args: Args<'a>) -> Outcome<[&'a str; 3]> {
    let parts = [args.text("a consumer")?, args.text("a source")?, args.text("an id")?];
    args.end().map(|()| parts)
}

pub(super) fn outside_multi() -> Refusal {
    Refusal::misuse("I.CLAIM without MULTI; a claim commits together with the work that it guards")
}
