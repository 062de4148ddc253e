//! `leaseq passwd`.

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::Args;
use leaseq_io::Users;

use super::failure::{Failure, Outcome};
use super::output::Output;
use super::password;
use super::store_args::StoreArgs;

/// Print a line for the file of `serve --users`, with the password hashed
///
/// The password is read from --password-file, or else from standard input. A terminal asks twice, and shows nothing.
#[derive(Debug, Args)]
#[command(
    after_help = "Example:\n  leaseq passwd shop produce:orders,'mail.*' consume:results >> users"
)]
pub(super) struct Passwd {
    /// The user's name
    #[arg(value_name = "USER")]
    name: String,
    /// produce, consume, read or admin, a colon, and patterns of names with commas between them
    #[arg(required = true, value_name = "RIGHT:PATTERNS")]
    rights: Vec<String>,
}

impl Passwd {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        // A mistake is told before the password has been typed.
        Users::entry(&self.name, "-", &self.rights).map_err(Failure::usage)?;
        // The environment's password is that of whoever runs this, and not the new user's.
        let password = match args.login.password_file.as_deref() {
            None if io::stdin().is_terminal() => ask()?,
            file => password::read(file.unwrap_or(Path::new("/dev/stdin")))?,
        };
        output.line(Users::entry(&self.name, password, &self.rights)?)
    }
}

fn ask() -> Outcome<Vec<u8>> {
    let ask = |prompt| {
        rpassword::prompt_password(prompt).map_err(|error| Failure::io("read the password", error))
    };
    let password = ask("Password: ")?;
    if password != ask("Again: ")? {
        return Err(Failure::Failed("the two passwords differ".into()));
    }
    Ok(password.into_bytes())
}
