//! Users and their rights, on the wire and on HTTP.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::sync::LazyLock;

use leaseq::{ErrorKind, QueueSpec, QueueStore, StreamSpec};
use leaseq_io::{Server, Users};

use crate::harness::{Client, Fixture, any_port, show};
use crate::http::Http;

/// Each user is a letter: the four rights on `job*`, then admin of everything, and admin of something else.
const USERS: [(char, &str); 6] = [
    ('p', "produce:job*"),
    ('c', "consume:job*"),
    ('r', "read:job*"),
    ('a', "admin:job*"),
    ('x', "admin:*"),
    ('o', "admin:other"),
];
const ANYONE: &str = "pcraxo";

/// Who may send each. `jobs` and `jobs2` are queues, `joblog` is a stream, and `job-tick` is a schedule of `jobs`.
const COMMANDS: &[(&str, &str)] = &[
    ("Q.PUT jobs a", "pax"),
    ("Q.PUT jobs a\nQ.PUT jobs a\nQ.PUT jobs a", "pax"),
    ("Q.PUTMANY jobs MESSAGE a", "pax"),
    ("Q.GET jobs", "cax"),
    ("Q.GETANY 2 jobs jobs2", "cax"),
    ("Q.GETANY 2 jobs other", "x"),
    ("Q.ACK jobs RECEIPT", "cax"),
    ("Q.ACKEACH jobs RECEIPT", "cax"),
    ("Q.NACK jobs RECEIPT", "cax"),
    ("Q.EXTEND jobs RECEIPT 5", "cax"),
    ("Q.RELEASE jobs RECEIPT", "cax"),
    ("Q.SETTINGS jobs", "pcrax"),
    ("Q.STATS jobs", "pcrax"),
    ("Q.PEEK jobs", "rax"),
    ("Q.DEAD jobs", "rax"),
    ("Q.FIND jobs ID", "rax"),
    ("Q.DECLARE jobs", "ax"),
    ("Q.DECLARE jobs DEADTO other", "x"),
    ("Q.ALTER jobs DEADTO jobs2", "ax"),
    ("Q.ALTER jobs DEADTO other", "x"),
    ("Q.CANCEL jobs ID", "ax"),
    ("Q.DISCARD jobs ID", "ax"),
    ("Q.REDRIVE jobs ID", "ax"),
    ("Q.REDRIVE jobs ALL", "ax"),
    ("Q.MOVE jobs jobs2 ID", "ax"),
    ("Q.MOVE jobs other ID", "x"),
    ("Q.EDIT jobs ID b", "ax"),
    ("Q.PURGE jobs", "ax"),
    ("Q.PAUSE jobs", "ax"),
    ("Q.RESUME jobs", "ax"),
    ("Q.DROP jobs", "ax"),
    ("Q.SCHEDULE new jobs a EVERY 60000", "ax"),
    ("Q.SCHEDULE job-tick other a EVERY 60000", "x"),
    ("Q.UNSCHEDULE job-tick", "ax"),
    ("S.DECLARE joblog", "ax"),
    ("S.APPEND joblog a", "pax"),
    ("S.APPENDMANY joblog a", "pax"),
    ("S.APPENDEVENTS joblog EVENT a", "pax"),
    ("S.EMIT joblog a", "pax"),
    ("S.READ joblog 0", "crax"),
    ("S.SEEK joblog 0", "crax"),
    ("S.POSITION joblog me", "crax"),
    ("S.FOLLOW joblog TIP", "crax"),
    ("S.COMMIT joblog me 0", "cax"),
    ("S.FORGET joblog me", "cax"),
    ("S.TIP joblog", "pcrax"),
    ("S.SETTINGS joblog", "pcrax"),
    ("S.STATS joblog", "pcrax"),
    ("S.DROP joblog", "ax"),
    ("I.CLAIMED jobber s 1", "cax"),
    ("I.PRUNE 5", "x"),
    ("BACKUP START", "x"),
    ("MULTI\nQ.PUT jobs a", "pax"),
    ("MULTI\nQ.ACK jobs RECEIPT", "cax"),
    ("MULTI\nS.APPEND joblog a", "pax"),
    ("MULTI\nS.COMMIT joblog me 1", "cax"),
    ("MULTI\nI.CLAIM jobber s 1", "cax"),
    ("MULTI\nEXEC", ANYONE),
    ("MULTI\nDISCARD", ANYONE),
    (
        "Q.LIST\nS.LIST\nQ.SCHEDULES\nS.UNFOLLOW\nSAVE\nPING\nECHO a\nINFO\nSELECT 0\nCLIENT ID\nCOMMAND COUNT",
        ANYONE,
    ),
];

/// A body makes it a POST.
const ROUTES: &[(&str, &str, &str)] = &[
    ("/metrics", "", "x"),
    ("/api/session", "", ANYONE),
    ("/api/logout", "{}", ANYONE),
    ("/api/queues", "", ANYONE),
    ("/api/streams", "", ANYONE),
    ("/api/schedules", "", ANYONE),
    ("/api/queue?name=jobs", "", "pcrax"),
    ("/api/stream?name=joblog", "", "pcrax"),
    ("/api/events?name=joblog", "", "crax"),
    ("/api/consumers?name=jobs", "", "rax"),
    ("/api/messages?name=jobs", "", "rax"),
    ("/api/message?name=jobs&id=ID", "", "rax"),
    ("/api/payload?name=jobs&id=ID", "", "rax"),
    ("/api/change", r#"{"name":"jobs","change":"pause"}"#, "ax"),
    ("/api/change", r#"{"name":"jobs","change":"resume"}"#, "ax"),
    ("/api/change", r#"{"name":"jobs","change":"purge"}"#, "ax"),
    ("/api/change", r#"{"name":"jobs","change":"drop"}"#, "ax"),
    ("/api/change", r#"{"name":"jobs","change":{"alter":[{"ttl_ms":5000}]}}"#, "ax"),
    ("/api/change", r#"{"name":"jobs","change":{"alter":[{"dead_letter_to":"other"}]}}"#, "x"),
    ("/api/change", r#"{"name":"jobs","change":{"edit":{"id":"ID","payload":"b"}}}"#, "ax"),
    ("/api/apply", r#"{"action":"redrive","choice":{"name":"jobs","dead":true}}"#, "ax"),
    ("/api/apply", r#"{"action":"discard","choice":{"name":"jobs"}}"#, "ax"),
    ("/api/apply", r#"{"action":"cancel","choice":{"name":"jobs"},"ids":["ID"]}"#, "ax"),
    ("/api/apply", r#"{"action":{"move_to":"jobs2"},"choice":{"name":"jobs"}}"#, "ax"),
    ("/api/apply", r#"{"action":{"move_to":"other"},"choice":{"name":"jobs"}}"#, "x"),
];

/// The line of a user whose password is `sesame`.
fn line(name: impl std::fmt::Display, rights: &str) -> String {
    static ENTRY: LazyLock<String> =
        LazyLock::new(|| Users::entry("n", "sesame", &["read:*"]).unwrap());
    format!("{name} {} {rights}\n", ENTRY.split(' ').nth(1).unwrap())
}

fn fixture() -> Fixture {
    let users: String = USERS.iter().map(|(name, rights)| line(name, rights)).collect();
    Fixture::fast(Server::options().users(users.parse().unwrap()).http(any_port()))
}

fn as_user(fixture: &Fixture, user: char) -> Client {
    let mut client = fixture.connect();
    assert_eq!(client.call(&format!("AUTH {user} sesame")), "OK");
    client
}

/// Declares all anew, and returns `text` with a good receipt and the id of a ready message in it.
fn reset(Fixture { engine, .. }: &Fixture, text: &str) -> String {
    _ = (engine.drop_queue("jobs"), engine.drop_stream("joblog"));
    let [jobs, ..] =
        ["jobs", "jobs2", "other"].map(|name| engine.declare(QueueSpec::new(name)).unwrap());
    engine.declare_stream(StreamSpec::new("joblog")).unwrap().append("first").unwrap();
    let every = leaseq::When::Every(std::time::Duration::from_secs(60));
    engine.schedule(leaseq::Schedule::new("job-tick", every, "jobs", "tick")).unwrap();
    let id = jobs.enqueue_batch(["leased", "ready"]).unwrap()[1].id();
    text.replace("RECEIPT", &jobs.receive().unwrap().receipt().to_string())
        .replace(" ID", &format!(" {id}"))
        .replace("=ID", &format!("={id}"))
        .replace("\"ID\"", &format!("\"{id}\""))
        .replace(&format!("CLIENT {id}"), "CLIENT ID")
}

fn everything(Fixture { engine, .. }: &Fixture) -> String {
    let queues: Vec<_> =
        engine.queues().unwrap().iter().map(|it| (it.spec(), it.stats().unwrap())).collect();
    let streams: Vec<_> =
        engine.streams().unwrap().iter().map(|it| (it.spec(), it.stats().unwrap())).collect();
    format!("{queues:?} {streams:?} {:?}", engine.schedules().unwrap())
}

#[test]
fn every_command_is_tried_against_every_right() {
    let fixture = fixture();
    let listed = as_user(&fixture, 'x').send("COMMAND LIST").reply();
    let listed: BTreeSet<_> =
        listed.as_list().unwrap().iter().map(|it| show(it).to_uppercase()).collect();
    let lines = COMMANDS.iter().flat_map(|row| row.0.lines()).chain(["HELLO", "AUTH", "QUIT"]);
    assert_eq!(listed, lines.map(|line| line.split(' ').next().unwrap().to_owned()).collect());

    for (script, allowed) in COMMANDS {
        fixture.connect().refused(script.lines().last().unwrap(), "NOAUTH");
        for (user, _) in USERS {
            let (script, mut client) = (reset(&fixture, script), as_user(&fixture, user));
            let before = everything(&fixture);
            client.send(&script);
            for (line, reply) in
                script.lines().map(|line| (line, client.shown())).filter(|it| it.0 != "MULTI")
            {
                let is_right = if allowed.contains(user) {
                    !reply.starts_with('-')
                } else {
                    reply.starts_with("-NOPERM user")
                };
                assert!(is_right, "{user}: {line} gave {reply}");
            }
            if !allowed.contains(user) {
                assert!(client.call("EXEC").starts_with('-'));
                assert_eq!(everything(&fixture), before, "{user}: {script}");
            }
        }
    }
}

#[test]
fn every_route_is_tried_against_every_right() {
    let fixture = fixture();
    let open = ["/healthz", "/readyz", "/api/login"];
    let tried = ROUTES.iter().map(|row| row.0.split('?').next().unwrap()).chain(open);
    assert_eq!(BTreeSet::from_iter(leaseq_io::http_routes().map(|route| route.1)), tried.collect());
    let stranger = Http::of(&fixture);
    assert_eq!(["/healthz", "/readyz", "/"].map(|path| stranger.send(path, "").0), [200; 3]);

    for (path, body, allowed) in ROUTES {
        assert_eq!(stranger.send(path, body).0, 401, "{path}");
        for (user, _) in USERS {
            let request = reset(&fixture, &format!("{path}\n{body}"));
            let ((path, body), before) = (request.split_once('\n').unwrap(), everything(&fixture));
            let (status, text) = stranger.logged_in(&user.to_string(), "sesame").send(path, body);
            assert_eq!(
                status,
                if allowed.contains(user) { 200 } else { 403 },
                "{user}: {request} gave {text}"
            );
            assert!(status == 200 || everything(&fixture) == before, "{user}: {request}");
        }
    }
}

#[test]
fn a_user_learns_nothing_of_other_names_and_cannot_use_their_receipts() {
    let fixture = fixture();
    let (ack, mut client) =
        (reset(&fixture, "Q.ACK other RECEIPT\nQ.CANCEL other ID"), as_user(&fixture, 'o'));
    assert_eq!([client.send(&ack).shown(), client.shown()], ["0", "0"]);
    assert_eq!(
        ["Q.LIST", "S.LIST", "Q.SCHEDULES"].map(|it| client.call(it)),
        ["[other]", "[]", "[]"]
    );
    assert_eq!(client.call("Q.STATS jobs").replace("jobs", "nope"), client.call("Q.STATS nope"));
    assert!(!client.call("Q.UNSCHEDULE job-tick").contains("jobs"));
    assert_eq!(as_user(&fixture, 'p').call("Q.SCHEDULES"), "[]");

    let http = Http::of(&fixture).logged_in("o", "sesame");
    let overview = http.json("/api/queues", "");
    assert_eq!(
        [&overview["queues"], &overview["totals"]["ready"], &overview["history"][0][1][0]]
            .map(|it| it.as_f64()),
        [1.0, 0.0, 0.0].map(Some)
    );
    assert!(
        ["queues", "streams", "schedules"]
            .iter()
            .all(|it| !http.send(&format!("/api/{it}"), "").1.contains("job"))
    );
    let remote = leaseq_io::Client::options()
        .user("o")
        .password("sesame")
        .connect(fixture.server.addr().unwrap());
    assert_eq!(remote.unwrap().purge("jobs").unwrap_err().kind(), ErrorKind::Denied);
}

#[test]
fn a_wrong_login_is_refused_alike_before_and_after_a_right_one() {
    let fixture = fixture();
    for _ in 0..2 {
        for login in ["AUTH p wrong", "AUTH nobody sesame", "AUTH sesame"] {
            fixture.connect().refused(login, "NOAUTH wrong password, or no such user");
        }
        assert_eq!(
            Http::of(&fixture).send("/api/login", r#"{"user":"p","password":"wrong"}"#).0,
            401
        );
        as_user(&fixture, 'p');
        as_user(&fixture, 'a');
    }
    let basic = |text: &str| {
        Http::of(&fixture).with(&format!("Authorization: Basic {text}")).send("/metrics", "").0
    };
    // x:sesame and x:wrong.
    assert_eq!([basic("eDpzZXNhbWU="), basic("eDp3cm9uZw==")], [200, 401]);
}

#[test]
fn a_reload_ends_what_a_changed_user_has_open_and_spares_the_others() {
    let fixture = fixture();
    reset(&fixture, "");
    let [mut blocked, mut following, mut spared] =
        ['c', 'r', 'x'].map(|user| as_user(&fixture, user));
    let session = Http::of(&fixture).logged_in("r", "sesame");
    blocked.send("Q.GET jobs2 BLOCK FOREVER");
    assert_eq!([following.call("S.FOLLOW joblog TIP"), following.shown()], ["OK", "[tip, 1]"]);
    spared.await_info("blocked_clients:1");

    let users = line('x', "admin:*") + &line('r', "read:other");
    fixture.server.reloader().set_users(&users.parse().unwrap()).unwrap();
    assert_eq!(
        (blocked.try_reply(), following.try_reply(), spared.call("PING")),
        (None, None, "PONG".into())
    );
    assert_eq!(session.send("/api/session", "").0, 401);
    as_user(&fixture, 'r').refused("S.READ joblog 0", "NOPERM");
    fixture.connect().refused("AUTH c sesame", "NOAUTH");
}

#[test]
fn another_login_ends_the_follow_of_the_user_before() {
    let fixture = fixture();
    reset(&fixture, "");
    let mut client = as_user(&fixture, 'r');
    assert_eq!(
        [client.call("S.FOLLOW joblog TIP"), client.shown(), client.call("AUTH o sesame")],
        ["OK", "[tip, 1]", "OK"]
    );
    assert_eq!(fixture.engine.stream("joblog").unwrap().emit("secret").unwrap(), 0);
}

#[test]
fn a_bad_line_of_the_users_file_is_named_and_not_quoted() {
    let good = line("ann", "read:*");
    for (bad, text) in [
        ("bob hunter2 read:*".into(), "Argon2 hash"),
        ("hunter2".into(), "Argon2 hash"),
        (line("bob", ""), "needs a right"),
        (line("bob", "hunter2:*"), "must be produce"),
        (line("bob", "read:a, hunter2"), "no space after a comma"),
        (line("b:b", "read:*"), "a user's name"),
        (line("bob", "read:*").replace("m=19456", "m=4000000"), "costs more"),
        (good.clone(), "same user"),
    ] {
        let error = format!("# users\r\n{good}\n{bad}").parse::<Users>().unwrap_err().to_string();
        assert!(
            error.starts_with("line 4: ") && error.contains(text) && !error.contains("hunter2"),
            "{error}"
        );
    }
    assert!("# nobody\n".parse::<Users>().unwrap_err().to_string().contains("no user"));
}

#[test]
fn a_change_whose_body_comes_after_a_reload_is_refused() {
    let fixture = fixture();
    let (body, mut answer) = (r#"{"name":"jobs","change":"drop"}"#, [0; 12]);
    let mut stream = Client::connect(fixture.server.http_addr().unwrap()).stream;
    let headers = "Authorization: Basic eDpzZXNhbWU=\r\nContent-Type: application/json\r\nExpect: 100-continue";
    write!(
        stream,
        "POST /api/change HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    )
    .unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    fixture.server.reloader().set_users(&line('p', "read:*").parse().unwrap()).unwrap();
    stream.write_all(body.as_bytes()).and_then(|()| stream.read_exact(&mut answer)).unwrap();
    assert!(&answer == b"HTTP/1.1 403" && fixture.engine.queue("jobs").is_ok());
}
