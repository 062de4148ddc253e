//! The commands that stock clients send to connect.

use leaseq::internal::lacked_features;
use leaseq::{Durability, Engine};

use super::args::Args;
use super::refusal::{invalid, refusal, too_large};
use super::rows::text;
use super::verb::{COMMANDS, Command, ConnectionVerb};
use crate::resp::{Encoder, Protocol};
use crate::server::access::DEFAULT_USER;
use crate::server::broker::{Broker, Caller, Outcome};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LABEL_BYTES: usize = 256;
/// What a bulk string takes beside its bytes, and the most that describes one command.
const BULK_BYTES: usize = 32;
const DESCRIPTION_BYTES: usize = 384;

/// What a client and the server have told each other about themselves.
pub(super) struct Greeting {
    id: u64,
    name: Option<String>,
    /// Only for `INFO` to show.
    max_connections: usize,
}

impl Greeting {
    pub(super) fn new(id: u64, max_connections: usize) -> Self {
        Self { id, name: None, max_connections }
    }

    pub(super) async fn run(
        &mut self,
        verb: ConnectionVerb,
        mut args: Args<'_>,
        caller: &mut Caller<Encoder>,
    ) -> Outcome {
        match verb {
            ConnectionVerb::Ping if args.remaining() == 0 => caller.start_reply().status("PONG"),
            ConnectionVerb::Ping | ConnectionVerb::Echo => {
                let text = args.bytes()?;
                args.end()?;
                caller.account().reserve_reply(text.len() + BULK_BYTES)?;
                caller.start_reply().bulk(text)
            }
            ConnectionVerb::Auth => {
                let user =
                    if args.remaining() > 1 { args.bytes()? } else { DEFAULT_USER.as_bytes() };
                let password = args.bytes()?;
                args.end()?;
                caller.authenticate(user, password).await?;
                caller.start_reply().status("OK")
            }
            ConnectionVerb::Select => match (args.number::<u64>("a database")?, args.end()?) {
                (0, ()) => caller.start_reply().status("OK"),
                (index, ()) => {
                    let text =
                        format!("there is no database {index}, only 0; connect with that one");
                    return Err(invalid(text));
                }
            },
            ConnectionVerb::Info => {
                let info = self.info(caller.broker());
                caller.start_reply().bulk(info)
            }
            ConnectionVerb::Hello => return self.hello(args, caller).await,
            ConnectionVerb::Client => return self.client(args, caller),
            ConnectionVerb::Command => return describe(args, caller),
        };
        Ok(())
    }

    async fn hello(&mut self, mut args: Args<'_>, caller: &mut Caller<Encoder>) -> Outcome {
        let protocol = match args.optional() {
            None => None,
            Some(b"2") => Some(Protocol::Resp2),
            Some(b"3") => Some(Protocol::Resp3),
            Some(_) => return Err(refusal("NOPROTO", "the protocol version must be 2 or 3")),
        };
        let (mut login, mut name) = (None, None);
        while let Some(option) = args.keyword() {
            match &*option {
                b"AUTH" => login = Some((args.bytes()?, args.bytes()?)),
                b"SETNAME" => name = Some(label(&mut args, "a client's name")?),
                _ => return args.unknown(),
            }
        }
        if let Some((user, password)) = login {
            caller.authenticate(user, password).await?;
        }
        if !caller.is_authenticated() {
            let text = "authenticate first, with HELLO 3 AUTH user password";
            return Err(refusal("NOAUTH", text));
        }
        name.into_iter().for_each(|name| self.set_name(name));
        let lacked = lacked_features(caller.broker().served().store().features());
        let out = caller.start_reply();
        let protocol = protocol.unwrap_or(out.protocol());
        out.set_protocol(protocol);
        out.map(7 + usize::from(!lacked.is_empty()))
            .bulk("server")
            .bulk("leaseq")
            .bulk("version")
            .bulk(VERSION);
        out.bulk("proto").integer(if protocol == Protocol::Resp2 { 2 } else { 3 });
        out.bulk("id").integer(self.id).bulk("mode").bulk("standalone");
        out.bulk("role").bulk("master").bulk("modules").array(0);
        if !lacked.is_empty() {
            out.bulk("lacks").bulk(lacked.join(" "));
        }
        Ok(())
    }

    fn client(&mut self, mut args: Args<'_>, caller: &mut Caller<Encoder>) -> Outcome {
        match &*args.keyword().ok_or_else(|| args.miscounted())? {
            b"SETNAME" => {
                let name = label(&mut args, "a client's name")?;
                args.end()?;
                self.set_name(name);
                caller.start_reply().status("OK")
            }
            b"SETINFO" => {
                let (name, value) = (label(&mut args, "a name")?, label(&mut args, "a value")?);
                args.end()?;
                tracing::debug!(?name, ?value, "the client describes itself");
                caller.start_reply().status("OK")
            }
            b"GETNAME" => args.end().map(|()| text(caller.start_reply(), self.name.as_deref()))?,
            b"ID" => args.end().map(|()| caller.start_reply().integer(self.id))?,
            _ => return args.unknown(),
        };
        Ok(())
    }

    fn set_name(&mut self, name: &str) {
        tracing::debug!(?name, "the client names itself");
        self.name = (!name.is_empty()).then(|| name.to_owned());
    }

    fn info(&self, broker: &Broker) -> String {
        let (engine, traffic, memory) =
            (broker.served().engine(), broker.traffic(), broker.memory_use());
        let (is_disk, log) = (
            engine.is_none_or(|it| it.durability() == Durability::Disk),
            engine.map(Engine::log_stats),
        );
        let (disk_bytes, pinned_bytes) =
            log.map_or((0, 0), |log| (log.disk_bytes, log.pinned_bytes));
        let lines = [
            "# Server".to_owned(),
            format!("leaseq_version:{VERSION}"),
            format!("process_id:{}", std::process::id()),
            format!("uptime_in_seconds:{}", broker.uptime().as_secs()),
            "\r\n# Clients".to_owned(),
            format!("connected_clients:{}", traffic.connections.get()),
            format!("blocked_clients:{}", traffic.blocked.get()),
            format!("maxclients:{}", self.max_connections),
            "\r\n# Memory".to_owned(),
            format!("memory_bytes:{}", memory.used),
            format!("memory_peak_bytes:{}", memory.peak),
            format!("max_memory_bytes:{}", memory.limit),
            format!("memory_waiting_clients:{}", memory.waiting),
            format!("memory_refusals:{}", traffic.memory_refusals.get()),
            format!("stalled_connections_closed:{}", traffic.stalled.get()),
            "\r\n# Persistence".to_owned(),
            "loading:0".to_owned(),
            format!("durability:{}", if is_disk { "disk" } else { "process" }),
            format!("disk_bytes:{disk_bytes}"),
            format!("pinned_bytes:{pinned_bytes}"),
            format!("directory_id:{:016x}", broker.served().identity().unwrap_or_default()),
            "\r\n# Stats".to_owned(),
            format!("total_connections_received:{}", traffic.accepted.get()),
            format!("total_commands_processed:{}", traffic.commands.get()),
            format!("rejected_connections:{}\r\n", traffic.rejected.get()),
        ];
        lines.join("\r\n")
    }
}

/// A short text that a client gives about itself.
fn label<'a>(args: &mut Args<'a>, what: &str) -> Outcome<&'a str> {
    let label = args.text(what)?;
    if label.len() > LABEL_BYTES {
        let text = format!("{what} of {} bytes is past the limit of {LABEL_BYTES}", label.len());
        return Err(too_large(text));
    }
    Ok(label)
}

/// `COMMAND`, in the shapes that Redis gives.
fn describe(mut args: Args<'_>, caller: &mut Caller<Encoder>) -> Outcome {
    let part = args.keyword();
    caller.account().reserve_reply(args.remaining() * DESCRIPTION_BYTES)?;
    // In the order asked for, with `None` for a name that is no command.
    let wanted = |args: &mut Args<'_>| -> Outcome<Vec<_>> {
        match args.remaining() {
            0 => Ok(COMMANDS.iter().map(Some).collect()),
            _ => args.batch(|args| args.bytes().map(Command::named)),
        }
    };
    match part.as_deref() {
        Some(b"COUNT") => _ = caller.start_reply().integer(COMMANDS.len() as u64),
        Some(b"LIST") => {
            let out = caller.start_reply().array(COMMANDS.len());
            COMMANDS.iter().for_each(|command| _ = out.bulk(command.name().to_lowercase()));
        }
        Some(b"DOCS") => {
            let commands: Vec<_> = wanted(&mut args)?.into_iter().flatten().collect();
            let out = caller.start_reply().map(commands.len());
            for command in commands {
                out.bulk(command.name().to_lowercase()).map(2);
                out.bulk("summary").display(&command.syntax).bulk("group").bulk("generic");
            }
        }
        Some(b"INFO") | None => {
            let commands = wanted(&mut args)?;
            let out = caller.start_reply().array(commands.len());
            for command in commands {
                let Some(command) = command else {
                    out.nil();
                    continue;
                };
                // Any number of arguments, no flags, and no keys for a cluster to route by.
                out.array(10).bulk(command.name().to_lowercase()).raw(b":-1\r\n").array(0);
                out.integer(0).integer(0).integer(0).array(0).array(0).array(0).array(0);
            }
        }
        Some(_) => return args.unknown(),
    }
    Ok(())
}
