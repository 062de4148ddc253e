//! The commands that stock clients send to connect.

use leaseq::Durability;
use subtle::ConstantTimeEq;

use super::Session;
use super::args::Args;
use super::refusal::{Outcome, Refusal};
use super::verb::{COMMANDS, Command, ConnectionVerb};
use crate::resp::{Encoder, Protocol};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The only user, under the name that Redis clients send when they are given none.
const USER: &[u8] = b"default";
const NAME_BYTES: usize = 256;
/// After this many the connection closes, so that guesses cannot be pipelined.
const MAX_WRONG_PASSWORDS: u8 = 8;

impl Session {
    pub(super) fn connection_command(
        &mut self,
        verb: ConnectionVerb,
        mut args: Args<'_>,
    ) -> Outcome {
        match verb {
            ConnectionVerb::Ping if args.remaining() == 0 => _ = self.replies.out.status("PONG"),
            ConnectionVerb::Ping | ConnectionVerb::Echo => {
                let text = args.bytes()?;
                args.end()?;
                self.replies.out.bulk(text);
            }
            ConnectionVerb::Auth => {
                let user = if args.remaining() > 1 { args.bytes()? } else { USER };
                let password = args.bytes()?;
                args.end()?;
                self.authenticate(user, password)?;
                return self.ok();
            }
            ConnectionVerb::Select => {
                let database: u64 = args.number("a database")?;
                args.end()?;
                return if database == 0 { self.ok() } else { args.unknown() };
            }
            ConnectionVerb::Info => {
                let info = self.info();
                self.replies.out.bulk(info);
            }
            ConnectionVerb::Hello => return self.hello(args),
            ConnectionVerb::Client => return self.client(args),
            ConnectionVerb::Command => return describe(&mut self.replies.out, args),
        }
        Ok(())
    }

    pub(super) fn quit(&mut self) -> Outcome {
        self.has_ended = true;
        self.ok()
    }

    fn hello(&mut self, mut args: Args<'_>) -> Outcome {
        let protocol = match args.optional() {
            None => self.replies.out.protocol(),
            Some(b"2") => Protocol::Resp2,
            Some(b"3") => Protocol::Resp3,
            Some(_) => return Err(Refusal::new("NOPROTO", "the protocol version must be 2 or 3")),
        };
        let (mut login, mut name) = (None, None);
        while let Some(option) = args.keyword() {
            match &*option {
                b"AUTH" => login = Some((args.bytes()?, args.bytes()?)),
                b"SETNAME" => name = Some(client_name(&mut args)?),
                _ => return args.unknown(),
            }
        }
        login.map(|(user, password)| self.authenticate(user, password)).transpose()?;
        if !self.is_authenticated {
            return Err(Refusal::no_auth("authenticate first, with HELLO 3 AUTH default password"));
        }
        name.into_iter().for_each(|name| self.set_name(name));
        let out = &mut self.replies.out;
        out.set_protocol(protocol);
        out.map(7).bulk("server").bulk("leaseq").bulk("version").bulk(VERSION);
        out.bulk("proto").integer(if protocol == Protocol::Resp2 { 2 } else { 3 });
        out.bulk("id").integer(self.id).bulk("mode").bulk("standalone");
        out.bulk("role").bulk("master").bulk("modules").array(0);
        Ok(())
    }

    fn authenticate(&mut self, user: &[u8], given: &[u8]) -> Outcome {
        let Some(password) = &self.service.options.password else {
            return Err(Refusal::misuse("this server has no password; connect without one"));
        };
        if bool::from(password.0.ct_eq(given)) && user == USER {
            self.is_authenticated = true;
            return Ok(());
        }
        tracing::warn!("a wrong password was given");
        self.service.traffic.auth_failures.add(1);
        self.wrong_passwords += 1;
        self.has_ended = self.wrong_passwords >= MAX_WRONG_PASSWORDS;
        Err(Refusal::no_auth("wrong password, or a user other than 'default'"))
    }

    fn client(&mut self, mut args: Args<'_>) -> Outcome {
        match args.keyword().as_deref() {
            Some(b"SETNAME") => {
                let name = client_name(&mut args)?;
                args.end()?;
                self.set_name(name);
                self.ok()
            }
            Some(b"SETINFO") => {
                let (name, value) = (client_name(&mut args)?, client_name(&mut args)?);
                args.end()?;
                tracing::debug!(?name, ?value, "the client describes itself");
                self.ok()
            }
            Some(b"GETNAME") => args.end().map(|()| match &self.name {
                Some(name) => _ = self.replies.out.bulk(name),
                None => _ = self.replies.out.nil(),
            }),
            Some(b"ID") => args.end().and_then(|()| self.count(self.id)),
            Some(_) => args.unknown(),
            None => args.bytes().map(drop),
        }
    }

    fn set_name(&mut self, name: &str) {
        tracing::debug!(?name, "the client names itself");
        self.name = (!name.is_empty()).then(|| name.to_owned());
    }

    fn info(&self) -> String {
        let (service, traffic) = (&self.service, &self.service.traffic);
        let is_disk = service.engine.durability() == Durability::Disk;
        let lines = [
            "# Server".to_owned(),
            format!("leaseq_version:{VERSION}"),
            format!("process_id:{}", std::process::id()),
            format!("uptime_in_seconds:{}", service.started.elapsed().as_secs()),
            "\r\n# Clients".to_owned(),
            format!("connected_clients:{}", traffic.connections.get()),
            format!("blocked_clients:{}", traffic.blocked.get()),
            format!("maxclients:{}", service.options.max_connections),
            "\r\n# Persistence".to_owned(),
            "loading:0".to_owned(),
            format!("durability:{}", if is_disk { "disk" } else { "process" }),
            format!("disk_bytes:{}", service.engine.log_stats().disk_bytes),
            "\r\n# Stats".to_owned(),
            format!("total_connections_received:{}", traffic.accepted.get()),
            format!("total_commands_processed:{}", traffic.commands.get()),
            format!("rejected_connections:{}\r\n", traffic.rejected.get()),
        ];
        lines.join("\r\n")
    }
}

fn client_name<'a>(args: &mut Args<'a>) -> Outcome<&'a str> {
    let name = args.text("a name")?;
    if name.len() > NAME_BYTES {
        let text = format!("a name of {} is past the limit of {NAME_BYTES} bytes", name.len());
        return Err(Refusal::too_large(text));
    }
    Ok(name)
}

/// `COMMAND`, in the shapes that Redis gives.
fn describe(out: &mut Encoder, mut args: Args<'_>) -> Outcome {
    let part = args.keyword();
    let wanted = |args: &mut Args<'_>| -> Vec<&Command> {
        let names: Vec<_> = std::iter::from_fn(|| args.optional()).collect();
        let is_named = |it: &Command| names.iter().any(|name| it.is_named(name));
        COMMANDS.iter().filter(|command| names.is_empty() || is_named(command)).collect()
    };
    match part.as_deref() {
        Some(b"COUNT") => _ = out.integer(COMMANDS.len() as u64),
        Some(b"LIST") => {
            out.array(COMMANDS.len());
            COMMANDS.iter().for_each(|command| _ = out.bulk(command.name.to_lowercase()));
        }
        Some(b"DOCS") => {
            let commands = wanted(&mut args);
            out.map(commands.len());
            for command in commands {
                out.bulk(command.name.to_lowercase()).map(2);
                out.bulk("summary").bulk(command.syntax()).bulk("group").bulk("generic");
            }
        }
        Some(b"INFO") | None => {
            let commands = wanted(&mut args);
            out.array(commands.len());
            for command in commands {
                // Any number of arguments, no flags, and no keys for a cluster to route by.
                out.array(10).bulk(command.name.to_lowercase()).raw(b":-1\r\n").array(0);
                out.integer(0).integer(0).integer(0).array(0).array(0).array(0).array(0);
            }
        }
        Some(_) => return args.unknown(),
    }
    Ok(())
}
