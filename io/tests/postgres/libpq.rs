//! With the same URL, variables and home, the command and `psql` come to the same kind of connection.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use Link::{Plain, Refused, Tls};

use crate::{SERVER_CERTIFICATE, Schema};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    Refused,
    Plain,
    Tls,
}

/// The URL's options, then words that are each `VARIABLE=value` or `FILE<source` for a file in
/// `~/.postgresql`, and the outcome. `~` is the certificates' directory. With no `host` option the host
/// is 127.0.0.1, unless there is a `hostaddr`.
type Case = (&'static str, &'static str, Link);

struct Site {
    schema: Schema,
    dir: String,
}

impl Site {
    /// Each new document records whether its writer's connection is encrypted.
    fn new() -> Self {
        let schema = Schema::new();
        drop(schema.queues());
        ["certified", "plain_only", "tls_only"].iter().for_each(|role| schema.add_role(role));
        let spy = "CREATE FUNCTION is_tls() RETURNS boolean LANGUAGE sql \
            AS 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'; \
            ALTER TABLE leaseq_documents ADD is_tls boolean DEFAULT is_tls()";
        schema.connect().batch_execute(spy).unwrap();
        Self { schema, dir: std::env::var("LEASEQ_TEST_POSTGRES_TLS").expect("run .ci/postgres") }
    }

    fn url(&self, options: &str) -> String {
        let usual = self.schema.url().replace("sslmode=disable&", "");
        let (login, rest) = usual.split_once("@127.0.0.1:").unwrap();
        let (port, rest) = rest.split_once('/').unwrap();
        let host = if options.contains("host") { "" } else { "&host=127.0.0.1" };
        let url = format!("{login}@/{rest}&port={port}{host}&{}", options.replace('~', &self.dir));
        url.trim_end_matches('&').into()
    }

    fn check(&self, cases: &[Case]) {
        let outcomes = cases.iter().map(|case| (case, self.run(case)));
        let wrong = Vec::from_iter(outcomes.filter(|(case, (links, _))| *links != [case.2; 2]));
        assert!(wrong.is_empty(), "the command's outcome, and then psql's: {wrong:#?}");
    }

    /// The outcomes of the command and of `psql`, and the command's errors.
    fn run(&self, &(options, surroundings, _): &Case) -> ([Link; 2], String) {
        let (home, url) = (tempfile::tempdir().unwrap(), self.url(options));
        let files = home.path().join(".postgresql");
        fs::create_dir(&files).unwrap();
        let mut ours = Command::new(env!("CARGO_BIN_EXE_leaseq"));
        let mut psql = Command::new(std::env::var("LEASEQ_TEST_POSTGRES_PSQL").unwrap());
        for command in [&mut ours, &mut psql] {
            command.env_clear().env("HOME", home.path());
            for word in surroundings.replace('~', &self.dir).split_whitespace() {
                match (word.split_once('='), word.split_once('<')) {
                    (Some((name, value)), _) => drop(command.env(name, value)),
                    (_, Some((name, source))) => drop(fs::copy(source, files.join(name)).unwrap()),
                    _ => panic!("{word} is neither a variable nor a file"),
                }
            }
        }
        let ours = ours.env("LEASEQ_STORE", &url).args(["put", "jobs", "a"]).output().unwrap();
        let psql = psql.args(["-XAtwc", "SELECT is_tls()", &url]).output().unwrap();
        let stored = "DELETE FROM leaseq_documents WHERE body = 'a' RETURNING is_tls";
        let ours_is_tls =
            self.schema.connect().query_opt(stored, &[]).unwrap().map(|row| row.get(0));
        let psql_is_tls = psql.status.success().then(|| psql.stdout == b"t\n");
        let link = |is_tls: Option<bool>| is_tls.map_or(Refused, |it| if it { Tls } else { Plain });
        ([ours_is_tls, psql_is_tls].map(link), String::from_utf8_lossy(&ours.stderr).into())
    }
}

fn check(cases: &[Case]) {
    let _certificate = SERVER_CERTIFICATE.lock();
    Site::new().check(cases);
}

#[test]
#[ignore = "needs a server"]
fn variables_and_the_home_directory_count_unless_the_url_says_otherwise() {
    check(&[
        ("", "", Tls),
        ("", "PGSSLMODE=disable", Plain),
        ("sslmode=require", "PGSSLMODE=disable", Tls),
        ("ssl=true", "PGSSLMODE=disable", Tls),
        ("", "PGSSLMODE=verify", Refused),
        ("", "PGSSLMODE=verify-full", Refused),
        ("", "PGSSLMODE=verify-full PGSSLROOTCERT=~/ca.crt", Tls),
        ("", "PGSSLMODE=verify-full root.crt<~/ca.crt", Tls),
        ("host=localhost&hostaddr=127.0.0.1", "PGSSLMODE=verify-full root.crt<~/ca.crt", Refused),
        ("sslmode=require", "PGSSLROOTCERT=~/stranger.crt", Refused),
        ("sslmode=require", "root.crt<~/stranger.crt", Refused),
        ("sslmode=require", "PGSSLROOTCERT=~/ca.crt root.crt<~/stranger.crt", Tls),
        ("sslmode=require&sslrootcert=~/ca.crt", "PGSSLROOTCERT=~/stranger.crt", Tls),
        ("sslmode=require", "PGSSLROOTCERT=~/absent.crt", Tls),
        ("sslmode=verify-ca", "PGSSLROOTCERT=~/absent.crt", Refused),
        ("sslmode=require", "root.crt<~/ca.crt root.crl<~/empty.crl", Tls),
        ("sslmode=require", "root.crt<~/ca.crt root.crl<~/server.crl", Refused),
        ("sslmode=require", "root.crt<~/ca.crt PGSSLCRL=~/server.crl", Refused),
        ("user=plain_only", "PGREQUIRESSL=1", Refused),
        ("sslmode=disable", "PGCHANNELBINDING=require", Refused),
        ("sslmode=require", "PGSSLMAXPROTOCOLVERSION=TLSv1.2 PGSSLSNI=0", Tls),
        (
            "sslmode=require",
            "PGSSLMINPROTOCOLVERSION=TLSv1.3 PGSSLMAXPROTOCOLVERSION=TLSv1.2",
            Refused,
        ),
        ("user=certified", "PGSSLCERT=~/client.crt PGSSLKEY=~/client.key", Tls),
        ("user=certified", "postgresql.crt<~/client.crt postgresql.key<~/client.key", Tls),
        (
            "user=certified",
            "postgresql.crt<~/plain-client.crt postgresql.key<~/plain-client.key",
            Tls,
        ),
        ("user=certified", "postgresql.crt<~/client.crt", Refused),
    ]);
}

#[test]
#[ignore = "needs a server"]
fn only_prefer_and_allow_try_the_other_way() {
    check(&[
        ("user=plain_only", "", Plain),
        ("user=plain_only&sslmode=require", "", Refused),
        ("", "root.crt<~/stranger.crt", Plain),
        ("user=tls_only", "root.crt<~/stranger.crt", Refused),
        ("sslmode=allow", "", Plain),
        ("user=tls_only&sslmode=allow", "", Tls),
        ("user=tls_only&sslmode=disable", "", Refused),
    ]);
}

#[test]
#[ignore = "needs a server"]
fn socket_has_no_tls_and_an_address_alone_has_no_name() {
    check(&[
        ("host=~&sslmode=require", "", Plain),
        ("host=~", "PGSSLMODE=verify-full", Plain),
        ("hostaddr=127.0.0.1", "", Tls),
        ("hostaddr=127.0.0.1&sslmode=verify-ca", "root.crt<~/ca.crt", Tls),
        ("hostaddr=127.0.0.1&sslmode=verify-full", "root.crt<~/ca.crt", Refused),
    ]);
}

#[test]
#[ignore = "needs a server"]
fn certificates_as_the_postgresql_manual_makes_them_are_checked() {
    const NAMED: &str = "host=localhost&hostaddr=127.0.0.1&sslmode=verify-full";
    let (_certificate, site) = (SERVER_CERTIFICATE.lock(), Site::new());
    let with = |name: Option<&str>, cases: &[Case]| {
        for (setting, ending) in [("ssl_cert_file", "crt"), ("ssl_key_file", "key")] {
            let path = name.map(|name| format!("{}/{name}.{ending}", site.dir));
            site.schema.set_on_server(setting, path.as_deref());
        }
        site.check(cases);
    };
    with(
        Some("own"),
        &[
            (NAMED, "root.crt<~/own.crt", Tls),
            (NAMED, "root.crt<~/ca.crt", Refused),
            ("sslmode=verify-full", "root.crt<~/own.crt", Refused),
        ],
    );
    with(
        Some("plain"),
        &[
            ("sslmode=require", "", Tls),
            (NAMED, "root.crt<~/ca.crt", Tls),
            (NAMED, "root.crt<~/ca.crt PGSSLMAXPROTOCOLVERSION=TLSv1.2", Tls),
            (NAMED, "root.crt<~/stranger.crt", Refused),
            ("sslmode=verify-full", "root.crt<~/ca.crt", Refused),
        ],
    );
    with(Some("forged"), &[(NAMED, "root.crt<~/ca.crt", Refused)]);
    with(None, &[("sslmode=verify-full", "root.crt<~/ca.crt", Tls)]);
}

#[test]
#[ignore = "needs a server"]
fn what_the_url_leaves_out_comes_from_a_service_a_variable_or_the_password_file() {
    let schema = Schema::new();
    drop(schema.queues());
    let config: postgres::Config = schema.url().parse().unwrap();
    let (port, password) =
        (config.get_ports()[0], str::from_utf8(config.get_password().unwrap()).unwrap());
    let place = format!("PGHOST=127.0.0.1 PGPORT={port} PGDATABASE=postgres PGUSER=leaseq");
    let service = format!(
        "[other]\nport=1\n# Ours\n[shop]\nhost=127.0.0.1\nport={port}\ndbname=postgres\nuser=leaseq\n"
    );
    let filed =
        format!("# Ours\nother:*:*:*:wrong\n127.0.0.1:{port}:*:leaseq:{password}\n*:*:*:*:wrong\n");
    for (url, variables, mode, connects) in [
        ("postgres://", place.clone(), 0o600, true),
        ("postgres://", place.clone(), 0o644, false),
        ("postgres://", format!("{place} PGPASSWORD=wrong"), 0o600, false),
        ("postgres://", format!("{place} PGPASSWORD={password}"), 0o644, true),
        ("postgres:///absent", place.clone(), 0o600, false),
        ("postgres://?service=shop", "PGDATABASE=absent".into(), 0o600, true),
        ("postgres://?dbname=absent", "PGSERVICE=shop".into(), 0o600, false),
        ("postgres://?service=absent", place.clone(), 0o600, false),
    ] {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(".pg_service.conf"), &service).unwrap();
        fs::write(home.path().join(".pgpass"), &filed).unwrap();
        fs::set_permissions(home.path().join(".pgpass"), fs::Permissions::from_mode(mode)).unwrap();
        let run = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(program);
            command
                .env_clear()
                .env("HOME", home.path())
                .env("PGOPTIONS", format!("-c search_path={}", schema.0));
            command
                .envs(variables.split(' ').filter_map(|word| word.split_once('=')))
                .args(arguments)
                .output()
                .unwrap()
        };
        let ours = run(env!("CARGO_BIN_EXE_leaseq"), &["put", "jobs", "a", "--store", url]);
        let psql = run(
            &std::env::var("LEASEQ_TEST_POSTGRES_PSQL").unwrap(),
            &["-Xwc", "TABLE leaseq_store", url],
        );
        assert_eq!(
            [ours.status.success(), psql.status.success()],
            [connects; 2],
            "{url} {variables} {mode:o}: {ours:?} {psql:?}"
        );
    }
}
