//! URLs among the arguments, whose passwords no message may repeat.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::ArgMatches;
use leaseq::{Error, ErrorKind};
use leaseq_io::StoreUrl;

use super::failure::{Failure, Outcome};

/// The arguments, other than paths, that errors quote.
const NAMES: [&str; 3] = ["queue", "stream", "name"];

/// A store's URL. Its faults are kept for later, since clap would report them with the text.
#[derive(Clone, Debug)]
pub(super) struct UrlArgument(leaseq::Result<StoreUrl>);

impl From<OsString> for UrlArgument {
    fn from(text: OsString) -> Self {
        let not_text = || Error::new(ErrorKind::Invalid, "the store's URL is not UTF-8");
        Self(text.to_str().ok_or_else(not_text).and_then(str::parse))
    }
}

impl UrlArgument {
    pub(super) fn url(&self) -> Outcome<&StoreUrl> {
        match &self.0 {
            Ok(url) if url.scheme() == "memory" => {
                Err(Failure::Usage("memory: would lose its messages when the command ends".into()))
            }
            url => url.as_ref().map_err(|error| Failure::usage(error.clone())),
        }
    }
}

/// An argument as clap's complaints may quote it.
pub(super) fn concealed(argument: OsString) -> OsString {
    let text = argument.to_string_lossy();
    if !may_hold_password(&text) {
        return argument;
    }
    // `--option=` and a header's name stay, or clap would find another mistake.
    let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it));
    match text.split_once('=') {
        Some((name, _)) if is_name(name) => format!("{name}=<hidden>").into(),
        _ => "<hidden>".into(),
    }
}

/// Refuses a URL that stands where a name or a path belongs, before an error quotes it or a
/// directory is named after it.
pub(super) fn check_none_misplaced(matches: &ArgMatches) -> Outcome {
    for id in matches.ids().map(clap::Id::as_str) {
        if NAMES.contains(&id) || matches.try_get_one::<PathBuf>(id).is_ok() {
            let mut values = matches.try_get_raw(id).into_iter().flatten().flatten();
            values.try_for_each(check_is_no_url)?;
        }
    }
    matches.subcommand().map_or(Ok(()), |(_, matches)| check_none_misplaced(matches))
}

pub(super) fn check_is_no_url(value: &OsStr) -> Outcome {
    let text = value.to_string_lossy();
    // A path may well hold an @.
    if may_hold_password(&text) && text.contains([':', '=']) {
        let text = "a URL stands where a name or a path belongs; a store's URL goes with --store";
        return Err(Failure::Usage(text.into()));
    }
    Ok(())
}

fn may_hold_password(text: &str) -> bool {
    text.contains("://") || text.contains('@') || text.to_lowercase().contains("password=")
}
