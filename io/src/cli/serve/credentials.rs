//! A server's users and certificate: reading them at the start, and again on SIGHUP.

use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::{env, io, thread};

use leaseq_io::{ServerReloader, ServerTls, Users};

use super::systemd;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::password;

/// Where they come from.
pub(super) struct Credentials {
    pub(super) users: Option<PathBuf>,
    pub(super) password_file: Option<PathBuf>,
    /// The certificate and its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
    pub(super) client_ca: Option<PathBuf>,
}

impl Credentials {
    pub(super) fn users(&self) -> Outcome<Option<Users>> {
        let usage = |text: String| Err(Failure::Usage(text));
        match (&self.users, &self.password_file) {
            (Some(_), Some(_)) => usage("give only one of --users and --password-file".into()),
            (Some(path), None) => Ok(Some(Users::load(path)?)),
            (None, file) => match password::find(file.as_deref())? {
                // A client takes an empty variable as unset. Here a secret that went missing would leave no password.
                None if env::var_os(password::VARIABLE).is_some() => usage(format!(
                    "{} is empty; give it a password, or unset it",
                    password::VARIABLE
                )),
                password => Ok(password.map(Users::with_password)),
            },
        }
    }

    pub(super) fn tls(&self) -> Outcome<Option<ServerTls>> {
        Ok(match (&self.identity, &self.client_ca) {
            (Some((cert, key)), Some(ca)) => Some(ServerTls::load_with_client_ca(cert, key, ca)?),
            (Some((cert, key)), None) => Some(ServerTls::load(cert, key)?),
            (None, Some(_)) => {
                return Err(Failure::Usage(
                    "--tls-client-ca needs --tls-cert and --tls-key".into(),
                ));
            }
            (None, None) => None,
        })
    }

    /// Reloads after each of `hangups`, on a thread that the process does not wait for.
    pub(super) fn spawn(self, server: ServerReloader, hangups: Receiver<()>) -> io::Result<()> {
        let run = move || {
            for () in hangups {
                systemd::reloading();
                self.reload(&server);
                systemd::ready();
            }
        };
        thread::Builder::new().name("leaseq-reload".into()).spawn(run).map(drop)
    }

    /// A pipe has been read to its end, and reading it again could hang.
    fn reload(&self, server: &ServerReloader) {
        let is_no_pipe = |path: &PathBuf| path.metadata().map_or(true, |it| it.is_file());
        if self.users.as_ref().or(self.password_file.as_ref()).is_some_and(is_no_pipe) {
            report(
                "the users",
                self.users()
                    .and_then(|it| Ok(it.iter().try_for_each(|it| server.set_users(it))?)),
            );
        }
        if let Some((cert, key)) = &self.identity
            && [cert, key].into_iter().chain(&self.client_ca).all(is_no_pipe)
        {
            report(
                "the certificate",
                self.tls()
                    .and_then(|it| Ok(it.into_iter().try_for_each(|it| server.set_tls(it))?)),
            );
        }
    }
}

fn report(what: &str, outcome: Outcome) {
    match outcome {
        Err(Failure::Failed(error) | Failure::Usage(error)) => {
            tracing::error!(%error, "cannot reload {what}; still serving with the old");
        }
        _ => tracing::info!("reloaded {what}"),
    }
}
