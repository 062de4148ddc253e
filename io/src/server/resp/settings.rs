//! Decoding a queue's settings.

use leaseq::{QueueSpec, Rate, Setting};

use super::args::Args;
use crate::server::broker::{EngineCall, Outcome, QueueCall};

pub(super) fn declare<'a>(args: &mut Args<'a>) -> Outcome<EngineCall<'a>> {
    let mut spec = QueueSpec::new(args.text("a queue name")?);
    while let Some(option) = args.keyword() {
        spec = spec.with(setting(&option, args)?);
    }
    Ok(EngineCall::DeclareQueue(spec.into()))
}

pub(super) fn alter(args: &mut Args<'_>) -> Outcome<QueueCall> {
    let mut settings = Vec::<Setting>::new();
    while let Some(option) = args.keyword() {
        let new = if &*option == b"UNSET" { default(args)? } else { setting(&option, args)? };
        // The engine applies the list under the queue's lock, so it must not grow with the request.
        settings.retain(|old| std::mem::discriminant(old) != std::mem::discriminant(&new));
        settings.push(new);
    }
    Ok(QueueCall::Alter(settings))
}

fn setting(name: &[u8], args: &mut Args<'_>) -> Outcome<Setting> {
    Ok(match name {
        b"ATTEMPTS" if args.take("UNLIMITED") => Setting::MaxAttempts(None),
        b"ATTEMPTS" => Setting::MaxAttempts(Some(args.number("ATTEMPTS")?)),
        b"VISIBILITY" => Setting::Visibility(args.millis("VISIBILITY")?),
        b"WINDOW" => Setting::DedupeWindow(args.millis("WINDOW")?),
        b"TTL" => Setting::Ttl(Some(args.millis("TTL")?)),
        b"MAXMESSAGES" => Setting::MaxMessages(Some(args.number("MAXMESSAGES")?)),
        b"MAXBYTES" => Setting::MaxBytes(Some(args.number("MAXBYTES")?)),
        b"DISCARDEXPIRED" => Setting::DiscardExpired(true),
        b"DISCARDDEAD" => Setting::DiscardDeadAfter(Some(args.millis("DISCARDDEAD")?)),
        b"DISCARDOLDEST" => Setting::DiscardOldestWhenFull(true),
        b"MAXLEASED" => Setting::MaxLeased(Some(args.number("MAXLEASED")?)),
        b"TENANTLEASED" => Setting::MaxLeasedPerTenant(Some(args.number("TENANTLEASED")?)),
        b"RATE" => Setting::RateLimit(Some(rate("RATE", args)?)),
        b"TENANTRATE" => Setting::RateLimitPerTenant(Some(rate("TENANTRATE", args)?)),
        b"DEADTO" => Setting::DeadLetterTo(Some(args.text("a queue name")?.into())),
        b"DESCRIPTION" => Setting::Description(args.text("a description")?.into()),
        b"OWNER" => Setting::Owner(args.text("an owner")?.into()),
        _ => return args.unknown(),
    })
}

/// The default of the setting that is named next.
fn default(args: &mut Args<'_>) -> Outcome<Setting> {
    let new = QueueSpec::new("");
    Ok(match &*args.keyword().ok_or_else(|| args.miscounted())? {
        b"ATTEMPTS" => Setting::MaxAttempts(new.settings().max_attempts),
        b"VISIBILITY" => Setting::Visibility(new.settings().visibility),
        b"WINDOW" => Setting::DedupeWindow(new.settings().dedupe_window),
        b"TTL" => Setting::Ttl(None),
        b"MAXMESSAGES" => Setting::MaxMessages(None),
        b"MAXBYTES" => Setting::MaxBytes(None),
        b"DISCARDEXPIRED" => Setting::DiscardExpired(false),
        b"DISCARDDEAD" => Setting::DiscardDeadAfter(None),
        b"DISCARDOLDEST" => Setting::DiscardOldestWhenFull(false),
        b"MAXLEASED" => Setting::MaxLeased(None),
        b"TENANTLEASED" => Setting::MaxLeasedPerTenant(None),
        b"RATE" => Setting::RateLimit(None),
        b"TENANTRATE" => Setting::RateLimitPerTenant(None),
        b"DEADTO" => Setting::DeadLetterTo(None),
        b"DESCRIPTION" => Setting::Description(String::new()),
        b"OWNER" => Setting::Owner(String::new()),
        _ => return args.unknown(),
    })
}

fn rate(name: &str, args: &mut Args<'_>) -> Outcome<Rate> {
    Ok(Rate::new(args.number(name)?, args.millis(&format!("the period of {name}"))?))
}
