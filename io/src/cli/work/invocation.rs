//! The arguments and the variables with which a message's program runs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use leaseq::worker::Job;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::output;
use crate::supervisor::{HEADER_PREFIX, Invocation, Sharing};

/// No system takes a longer one, so it is not worth sending to a guard.
const LONGEST_ARGUMENT_BYTES: usize = 1 << 20;

/// The program and its arguments, as they were given.
pub(super) struct Template {
    words: Vec<OsString>,
    placeholder: Option<OsString>,
}

impl Template {
    /// `words` is not empty.
    pub(super) fn new(words: Vec<OsString>, placeholder: Option<OsString>) -> Outcome<Self> {
        let Some(text) = &placeholder else { return Ok(Self { words, placeholder }) };
        if words[0] == *text {
            return Err(Failure::Usage(format!(
                "-I {text:?} names the program; a payload is never run, so make it an argument"
            )));
        }
        if text.is_empty() || !words.contains(text) {
            return Err(Failure::Usage(format!(
                "-I {text:?} replaces only whole arguments, and none is exactly that; for a part of one, \
                 pass it to a script: sh -c 'gzip <\"$1\" >\"$1.gz\"' _ {}",
                text.display()
            )));
        }
        let has_part = |word: &&OsString| {
            *word != text && word.as_bytes().windows(text.len()).any(|it| it == text.as_bytes())
        };
        if let Some(word) = words.iter().find(has_part) {
            output::note(format_args!("{word:?} stays as it is: -I replaces only whole arguments"));
        }
        Ok(Self { words, placeholder })
    }

    pub(super) fn program(&self) -> &OsStr {
        &self.words[0]
    }

    /// Fails with the reason why the payload cannot be an argument.
    pub(super) fn invocation(&self, job: &Job, sharing: Sharing) -> Result<Invocation, String> {
        let (payload, has_payload) = (job.payload(), self.placeholder.is_some());
        if has_payload && payload.len() > LONGEST_ARGUMENT_BYTES {
            return Err(format!(
                "the payload cannot be an argument: its {} bytes are too long for the system",
                payload.len()
            ));
        }
        if let Some(offset) =
            has_payload.then(|| payload.iter().position(|&byte| byte == 0)).flatten()
        {
            return Err(format!(
                "the payload cannot be an argument: it has a NUL byte at offset {offset}"
            ));
        }
        let word = |word: &OsString| match Some(word) == self.placeholder.as_ref() {
            true => OsStr::from_bytes(payload).to_owned(),
            false => word.clone(),
        };
        let words = self.words.iter().map(word).collect();
        Ok(Invocation { words, variables: variables(job), has_payload, sharing })
    }
}

/// No variable can hold a NUL.
fn variables(job: &Job) -> Vec<(String, OsString)> {
    let own = [
        ("LEASEQ_QUEUE", job.queue().into()),
        ("LEASEQ_TENANT", job.tenant().unwrap_or_default().replace('\0', "\u{fffd}")),
        ("LEASEQ_MESSAGE_ID", job.id().to_string()),
        ("LEASEQ_ATTEMPT", job.attempt().to_string()),
        ("LEASEQ_DELIVERIES", job.deliveries().to_string()),
        ("LEASEQ_LAST_ATTEMPT", u8::from(job.is_last_attempt()).to_string()),
    ];
    let mut headers = BTreeMap::new();
    for (name, value) in job.headers() {
        let letter =
            |it: char| if it.is_ascii_alphanumeric() { it.to_ascii_uppercase() } else { '_' };
        let name: String = HEADER_PREFIX.chars().chain(name.chars().map(letter)).collect();
        let (name, value) = match value.contains(&0) {
            true => (name + "_BASE64", BASE64_STANDARD.encode(value).into()),
            false => (name, OsStr::from_bytes(value).to_owned()),
        };
        headers.entry(name).or_insert(value);
    }
    own.into_iter().map(|(name, value)| (name.into(), value.into())).chain(headers).collect()
}
