//! `--store URL`.

use std::fs;

use rustix::process::Signal;

use crate::rig::{Ran, Rig, Running};

fn at(url: &str, mut rig: Rig) -> Rig {
    rig.place = format!("--store {url}");
    rig
}

/// Every command that needs only the port.
fn works_through(rig: &Rig) {
    rig.write("queues.json", r#"{"version": 1, "queues": [{"name": "jobs", "max_attempts": 2}]}"#);
    rig.run("apply queues.json").text();
    rig.run("declare other").text();
    rig.feed("put jobs", b"a\nb\nc\nd\n").text();
    let [a, b, c] = &rig.column("get jobs --count 3", "receipt")[..] else { panic!("not three") };
    rig.run(&format!("ack jobs {a}")).text();
    rig.run(&format!("nack jobs {b} --dead why")).text();
    rig.run(&format!("extend jobs {c} 1h")).text();
    assert_eq!(rig.counts(), [1, 0, 1, 1]);
    rig.run(&format!("release jobs {c}")).text();
    assert_eq!(rig.column("dead jobs", "reason"), ["why"]);
    rig.run("redrive jobs --all").text();
    assert_eq!(rig.run("work jobs --until-empty -- cat").text(), "bcd");
    rig.run("pause jobs").text();
    rig.run("put jobs e").text();
    assert_eq!(rig.column("peek jobs", "payload"), ["e"]);
    assert_eq!(rig.run("export jobs").text().lines().count(), 1);
    let queues = &rig.json("stats")["queues"];
    assert!(queues[0]["paused"] == true && queues[1]["name"] == "other", "{queues}");
    rig.run("resume jobs").text();
    assert_eq!(rig.json("stats jobs")["queues"][0]["paused"], false);
    assert_eq!(rig.json("purge jobs")["purged"], 1);
    rig.run("put jobs f --tenant t").text();
    assert_eq!(rig.json("discard jobs --tenant t --yes")["discarded"], 1);
    rig.run("stats missing").fails(1, "\"missing\"");
}

#[test]
fn the_commands_of_the_port_work_on_any_store() {
    works_through(&at("dir:data", Rig::new()));
    works_through(&at("file:data", Rig::new()));
    #[cfg(feature = "sqlite")]
    works_through(&at("sqlite:queues.db", Rig::new()));
    let serving = Rig::serving("");
    works_through(&at(&serving.place.replace("--addr ", "leaseq://"), serving));
}

#[test]
fn serve_takes_any_store_but_a_server_and_no_option_of_a_directory() {
    let urls = [
        "dir:data",
        "file:data",
        #[cfg(feature = "sqlite")]
        "sqlite:queues.db",
    ];
    for url in urls {
        let mut rig = Rig::new();
        let mut server =
            Running::start(rig.bare(&format!("serve --store {url} --listen 127.0.0.1:0")));
        rig.place = server.line().replace("listening on", "--addr");
        works_through(&rig);
        assert_eq!(server.stop(Signal::TERM), Some(0));
    }
    let rig = Rig::new();
    rig.run_bare("serve --store file:data --standby").fails(2, "--standby is for a directory");
    rig.run_bare("serve --store leaseq://127.0.0.1:1").fails(2, "another server");
    let both = [("LEASEQ_DIR", "data"), ("LEASEQ_STORE", "file:other")];
    Ran::of(rig.bare("serve --listen 127.0.0.1:0").envs(both), b"").fails(2, "both LEASEQ_DIR and");
    assert!(!rig.path("data").exists());
}

#[test]
fn the_other_commands_refuse_a_url() {
    let rig = at("dir:data", Rig::new());
    let commands = "drop jobs,tail s,backup --to new,verify,\
                    inspect,salvage --to new";
    for words in commands.split(',') {
        rig.run(words).fails(2, "--store");
    }
    rig.run("stats jobs --dir data").fails(2, "only one");
    rig.run_bare("declare jobs --store memory:").fails(2, "would lose");
    assert_eq!(fs::read_dir(rig.path("")).unwrap().count(), 0);
}

#[test]
fn a_mistyped_path_is_not_created() {
    let rig = Rig::new();
    for scheme in ["dir", "file", "sqlite"] {
        rig.run_bare(&format!("put jobs a --store {scheme}:typo")).fails(1, "typo");
    }
    assert_eq!(fs::read_dir(rig.path("")).unwrap().count(), 0);
}

#[test]
fn a_fresh_volume_takes_a_new_store() {
    let urls = ["dir:volume", "file:volume", "sqlite:volume/db"];
    for url in &urls[..if cfg!(feature = "sqlite") { 3 } else { 2 }] {
        let rig = at(url, Rig::new());
        fs::create_dir_all(rig.path("volume/lost+found")).unwrap();
        rig.run("declare jobs").text();
        rig.run("put jobs a").text();
        assert_eq!(rig.counts(), [1, 0, 0, 0]);
        assert!(rig.path("volume/lost+found").is_dir());
    }
}

#[test]
#[cfg(feature = "sqlite")]
fn a_sqlite_path_is_never_a_uri() {
    let rig = at("sqlite:file:x.db", Rig::new());
    rig.run("declare jobs").text();
    rig.run("put jobs a").text();
    assert_eq!(rig.counts(), [1, 0, 0, 0]);
    assert!(rig.path("file:x.db").exists() && !rig.path("x.db").exists());

    rig.run_bare("declare jobs --store sqlite:y.db").text();
    rig.run_bare("declare jobs --store sqlite:file:y.db").fails(1, "did you mean \"y.db\"");
}

#[test]
fn the_environment_gives_a_url_unless_an_option_names_a_store() {
    let rig = Rig::new();
    Ran::of(rig.bare("declare jobs").env("LEASEQ_STORE", "dir:data"), b"").text();
    Ran::of(rig.command("put jobs a").env("LEASEQ_STORE", "nonsense"), b"").text();
    assert_eq!(rig.counts(), [1, 0, 0, 0]);
    let both = [("LEASEQ_STORE", "dir:data"), ("LEASEQ_DIR", "data")];
    Ran::of(rig.bare("purge jobs").envs(both), b"").fails(2, "more than one");
}

#[test]
fn a_server_s_password_comes_from_the_url_or_its_file() {
    let mut rig = Rig::new();
    rig.write("password", "hunter2");
    rig.serve("--password-file password");
    let addr = rig.place.trim_start_matches("--addr ");
    rig.run_bare(&format!("declare jobs --store leaseq://:hunter2@{addr}")).text();
    rig.run_bare(&format!("put jobs a --store leaseq://{addr} --password-file password")).text();
    rig.run_bare(&format!("put jobs a --store leaseq://{addr}")).fails(1, "password");
}

#[test]
fn no_mistake_shows_a_password() {
    let rig = Rig::new();
    rig.run("declare jobs").text();
    let urls = [
        "leaseq+unix://:hunter2@/dev/null/socket",
        "leaseq+unix:socket?password=hunter2",
        "postgres://me:hunter2/@db",
        "postgres://me:hunter2",
        "mongodb:/me:hunter2@db",
    ];
    let mistakes = "put jobs a --store URL,put jobs a --store=URL --store URL,put jobs a --stor=URL,\
                    URL stats,stats jobs URL,stats URL --dir data,put URL a --dir data,\
                    tail URL --dir data,ack jobs URL --dir data,get jobs --count=URL,apply URL,\
                    declare jobs --dir URL,stats --addr URL,stats --socket URL,--log URL stats,\
                    backup --dir data --to URL,stats --storeURL,stats --json=URL,help URL";
    for url in urls {
        let mut commands: Vec<_> =
            mistakes.split(',').map(|words| rig.bare(&words.replace("URL", url))).collect();
        for variable in ["LEASEQ_STORE", "LEASEQ_DIR", "LEASEQ_ADDR"] {
            commands.push(rig.bare("put jobs a --log trace"));
            commands.last_mut().unwrap().env(variable, url);
        }
        for mut command in commands {
            let ran = Ran::of(&mut command, b"");
            assert!(matches!(ran.code, Some(1 | 2)), "{command:?}: {ran:?}");
            assert!(
                ran.stdout.is_empty() && !ran.stderr.contains("hunter2"),
                "{command:?}: {ran:?}"
            );
        }
        let help = Ran::of(rig.bare("put --help").env("LEASEQ_STORE", url), b"");
        assert!(help.text().contains("LEASEQ_STORE") && !help.text().contains("hunter2"));
    }
    assert_eq!(fs::read_dir(rig.path("")).unwrap().count(), 1);
}
