//! Who a command is to a server, and how the two trust each other.

use std::path::PathBuf;

use clap::Args;
use leaseq_io::{Client, ClientOptions};

use super::failure::{Failure, Outcome};
use super::{password, variable};

#[derive(Debug, Args)]
#[command(next_help_heading = "Login and TLS")]
pub(super) struct LoginArgs {
    /// The user to log in as [default: default] [env: LEASEQ_USER]
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// A file with the password, to give or for `serve` to demand [default: $LEASEQ_PASSWORD]
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) password_file: Option<PathBuf>,
    /// Connect with TLS, and trust the system's authorities
    #[arg(long, global = true)]
    pub(super) tls: bool,
    /// Connect with TLS, and trust the certificates of this PEM file [env: LEASEQ_TLS_CA]
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) tls_ca: Option<PathBuf>,
    /// A certificate and its chain in PEM: for `serve` the server's, and otherwise the client's
    #[arg(long, global = true, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// That certificate's key, in PEM
    #[arg(long, global = true, value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl LoginArgs {
    /// The certificate and its key.
    pub(super) fn identity(&self) -> Outcome<Option<(PathBuf, PathBuf)>> {
        // clap's `requires` would miss one of them that stands before the command.
        if self.tls_cert.is_some() != self.tls_key.is_some() {
            return Err(Failure::Usage("--tls-cert and --tls-key go together".into()));
        }
        Ok(self.tls_cert.clone().zip(self.tls_key.clone()))
    }

    pub(super) fn client_options(&self) -> Outcome<ClientOptions> {
        let user = self
            .user
            .clone()
            .or_else(|| Some(variable::get("LEASEQ_USER")?.to_string_lossy().into()));
        let ca = self.tls_ca.clone().or_else(|| variable::get("LEASEQ_TLS_CA").map(PathBuf::from));
        let mut options = if self.tls { Client::options().tls() } else { Client::options() };
        options = user.into_iter().fold(options, ClientOptions::user);
        options = ca.into_iter().fold(options, ClientOptions::tls_ca);
        options = self
            .identity()?
            .into_iter()
            .fold(options, |it, (cert, key)| it.tls_identity(cert, key));
        Ok(password::find(self.password_file.as_deref())?
            .into_iter()
            .fold(options, ClientOptions::password))
    }
}
