//! Where an option comes from, in libpq's order: the connection string, its service, a variable, a file in `~/.postgresql`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::path::PathBuf;
use std::{env, io};

use leaseq::Result;

use super::failure::bad_url;
use crate::libpq;
use crate::text_file::decoded;

/// Each option, and the variable that stands in for it, if any does.
const VARIABLES: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("fallback_application_name", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
    ("client_encoding", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", ""),
    ("krbsrvname", ""),
    ("requirepeer", "PGREQUIREPEER"),
    ("require_auth", "PGREQUIREAUTH"),
    ("sslcompression", ""),
    ("sslmode", "PGSSLMODE"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslsni", "PGSSLSNI"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("channel_binding", "PGCHANNELBINDING"),
];

/// Holds those of the connection string and its service, and reads the environment when it is asked.
#[derive(Default)]
pub(super) struct Settings(HashMap<&'static str, OsString>);

impl Settings {
    /// Of two with one name, the later counts.
    pub(super) fn new(given: Vec<(String, OsString)>) -> Result<Self> {
        let mut this = Self::default();
        // After a password with an & or a space in it, the name of an "option" is a secret.
        let may_show = given.iter().all(|(name, _)| name != "password");
        for (name, value) in given {
            this.set(&name, value).ok_or_else(|| match may_show {
                true => bad_url(format!("the option {name:?} is unknown")),
                false => bad_url("an option is unknown"),
            })?;
        }
        let mut of_service = Self::default();
        for (name, value) in this.service()? {
            of_service
                .set(&name, value.into())
                .ok_or_else(|| bad_url("its service has an unknown option"))?;
        }
        of_service.0.extend(this.0);
        Ok(of_service)
    }

    fn set(&mut self, name: &str, value: OsString) -> Option<()> {
        let (name, value) = match (name, value.to_str()) {
            ("ssl", Some("true")) | ("requiressl", Some("1")) => ("sslmode", "require".into()),
            ("keepalives_retries", _) => ("keepalives_count", value),
            _ => (name, value),
        };
        VARIABLES.iter().find(|it| it.0 == name).map(|it| drop(self.0.insert(it.0, value)))
    }

    /// The options of the first file that has the service.
    fn service(&self) -> Result<Vec<(String, String)>> {
        let Some(name) = self.text("service")? else { return Ok(Vec::new()) };
        let own = env::var_os("PGSERVICEFILE").map(PathBuf::from);
        let own = own.or_else(|| Some(env::home_dir()?.join(".pg_service.conf")));
        let shared =
            PathBuf::from(env::var_os("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into()));
        for path in
            own.into_iter().chain([shared.join("pg_service.conf")]).filter(|path| path.exists())
        {
            let failed =
                |why: &dyn Display| bad_url(format!("cannot read {}: {why}", path.display()));
            let text = File::open(&path)
                .and_then(|file| io::read_to_string(decoded(file)))
                .map_err(|it| failed(&it))?;
            if let Some(options) = libpq::service(&text, &name).map_err(|it| failed(&it))? {
                return Ok(options);
            }
        }
        Err(bad_url(format!("no service file has the {}", self.source("service"))))
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<String>> {
        let not_text = |_| bad_url(format!("{} is not UTF-8", self.source(name)));
        self.get(name).map(|value| value.into_string().map_err(not_text)).transpose()
    }

    pub(super) fn number(&self, name: &str) -> Result<Option<i32>> {
        let no_number = |_| bad_url(format!("{} must be a whole number", self.source(name)));
        self.text(name)?.map(|text| text.trim().parse().map_err(no_number)).transpose()
    }

    /// An empty value counts as none.
    pub(super) fn get(&self, name: &str) -> Option<OsString> {
        let value = self.0.get(name).cloned().or_else(|| env::var_os(variable(name)));
        value.filter(|value| !value.is_empty())
    }

    pub(super) fn is_in_url(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| !value.is_empty())
    }

    /// What the option's value stands for among `choices`.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let chosen = choices.iter().find(|choice| value.eq_ignore_ascii_case(choice.0));
        chosen.map(|choice| Some(choice.1)).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|choice| choice.0).collect();
            bad_url(format!("{} must be one of {}", self.source(name), words.join(", ")))
        })
    }

    /// The file that the option names, or else `usual` in `~/.postgresql`. libpq passes over one that
    /// does not exist. So does this, unless the URL names it: that is a mistake in this very address.
    pub(super) fn file(&self, name: &str, usual: Option<&str>) -> Option<TlsFile> {
        let (path, source) = match self.get(name) {
            Some(path) => (PathBuf::from(path), format!("the file in {}", self.source(name))),
            None => {
                let path = env::home_dir()?.join(".postgresql").join(usual?);
                (path.clone(), path.display().to_string())
            }
        };
        (self.is_in_url(name) || path.exists()).then_some(TlsFile { path, source })
    }

    /// The option's name, or its variable's if the value is from there.
    pub(super) fn source<'a>(&self, name: &'a str) -> &'a str {
        if self.0.contains_key(name) { name } else { variable(name) }
    }
}

fn variable(name: &str) -> &'static str {
    VARIABLES.iter().find(|it| it.0 == name).expect("only these options are asked for").1
}

pub(super) struct TlsFile {
    pub(super) path: PathBuf,
    /// How errors name it. A path from the URL could be a piece of a password.
    pub(super) source: String,
}
