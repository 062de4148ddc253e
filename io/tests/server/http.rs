//! The dashboard's side of HTTP. `.ci/browser` drives its pages in a browser.

use std::io::{Read, Write};
use std::net::SocketAddr;

use leaseq::{Message, Nack, Page, QueueSpec};
use leaseq_io::Server;
use serde_json::{Value, json};

use crate::harness::{Client, Fixture, any_port, eventually};

#[derive(Clone)]
pub(crate) struct Http(SocketAddr, Vec<String>);

impl Http {
    pub(crate) fn of(fixture: &Fixture) -> Self {
        Self::at(&fixture.server)
    }

    pub(crate) fn at(server: &Server) -> Self {
        Self(
            server.http_addr().unwrap(),
            vec!["Host: localhost".into(), "Content-Type: application/json".into()],
        )
    }

    /// Adds a header, in place of any with that name.
    pub(crate) fn with(&self, header: &str) -> Self {
        let others = self.1.iter().filter(|old| old.split(':').next() != header.split(':').next());
        Self(self.0, others.cloned().chain([header.into()]).collect())
    }

    pub(crate) fn logged_in(&self, user: &str, password: &str) -> Self {
        let answer =
            self.json("/api/login", &json!({ "user": user, "password": password }).to_string());
        self.with(&format!("Authorization: Bearer {}", answer["token"].as_str().unwrap()))
    }

    /// The status and the whole response. With a body it is a POST.
    pub(crate) fn send(&self, path: &str, body: &str) -> (u16, String) {
        let (method, headers) = (if body.is_empty() { "GET" } else { "POST" }, self.1.join("\r\n"));
        let request = format!(
            "{method} {path} HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut stream, mut response) = (Client::connect(self.0).stream, Vec::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_end(&mut response).unwrap();
        let response = String::from_utf8_lossy(&response).into_owned();
        (response[9..12].parse().unwrap(), response)
    }

    pub(crate) fn json(&self, path: &str, body: &str) -> Value {
        let (status, response) = self.send(path, body);
        assert_eq!(status, 200, "{response}");
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

fn fixture() -> (Fixture, Http) {
    let fixture = Fixture::fast(Server::options().http(any_port()).metrics(any_port()));
    let http = Http::of(&fixture);
    (fixture, http)
}

#[test]
fn another_site_can_neither_read_nor_change_anything() {
    let (fixture, http) = fixture();
    fixture.jobs.enqueue("secret").unwrap();
    let purge = r#"{"name":"jobs","change":"purge"}"#;
    for header in [
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
        "Origin: http://localhost:81",
        "Origin: null",
        "Host: rebound.example",
        "Host: localhost.example",
    ] {
        let http = http.with(header);
        assert_eq!(
            [http.send("/api/messages?name=jobs", "").0, http.send("/api/change", purge).0],
            [403; 2],
            "{header}"
        );
    }
    assert_eq!(http.with("Host: rebound.example").send("/metrics", "").0, 403);
    assert_eq!(http.with("Content-Type: text/plain").send("/api/change", purge).0, 415);
    assert_eq!(
        Http(fixture.server.metrics_addr().unwrap(), http.1.clone()).send("/api/change", purge).0,
        404
    );
    let (_, page) = http.with("Origin: http://localhost").send("/api/messages?name=jobs", "");
    assert!(
        page.contains("secret")
            && page.contains("frame-ancestors 'none'")
            && !page.contains("Access-Control"),
        "{page}"
    );

    let mut wire = fixture.connect();
    wire.send_bytes(
        b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n*2\r\n$7\r\nQ.PURGE\r\n$4\r\njobs\r\n",
    );
    assert!(wire.shown().contains("not HTTP") && wire.try_reply().is_none());
    assert_eq!(fixture.jobs.stats().unwrap().ready, 1);
}

#[test]
fn a_filter_is_applied_in_steps_and_spares_what_came_after_the_first() {
    let (fixture, http) = fixture();
    let message = |number: u32| {
        Message::new("a").tenant(if number.is_multiple_of(2) { "even" } else { "odd" })
    };
    fixture.jobs.enqueue_batch((0..9000).map(message)).unwrap();
    let (mut step, mut done, mut steps) = (json!({ "after": "" }), 0, 0);
    while let Some(after) = step["after"].as_str() {
        let choice = json!({ "name": "jobs", "tenant": "even", "after": after });
        step = http.json(
            "/api/apply",
            &json!({ "action": "discard", "choice": choice, "before": step["before"] }).to_string(),
        );
        (done, steps) = (done + step["done"].as_u64().unwrap(), steps + 1);
        fixture.clock.advance(std::time::Duration::from_secs(1));
        fixture.jobs.enqueue(message(0)).unwrap();
    }
    assert!(done == 4500 && steps >= 3, "{done} in {steps}");
    assert_eq!(fixture.jobs.stats().unwrap().ready, 4500 + steps);
    let mistyped = r#"{"action":"discard","choice":{"name":"jobs","tennant":"even"}}"#;
    assert_eq!(
        (http.send("/api/apply", mistyped).0, fixture.jobs.stats().unwrap().ready),
        (400, 4500 + steps)
    );
}

#[test]
fn pages_of_dead_letters_and_of_queues_leave_none_out() {
    let (fixture, http) = fixture();
    for number in 0..150 {
        fixture.jobs.enqueue("é".repeat(200)).unwrap();
        fixture
            .jobs
            .nack(
                fixture.jobs.receive().unwrap().receipt(),
                Nack::DeadLetter(format!("reason {}", number % 2)),
            )
            .unwrap();
        _ = fixture.engine.declare(QueueSpec::new(format!("q{number}"))).unwrap();
    }
    let (mut page, mut ids) = (json!({ "after": "" }), Vec::new());
    while let Some(after) = page["after"].as_str() {
        page =
            http.json(&format!("/api/messages?name=jobs&dead=true&reason=n+1&after={after}"), "");
        ids.extend(
            page["rows"]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["id"].as_str().unwrap().to_owned()),
        );
    }
    let letters = fixture.jobs.dead_letters(Page::first(999)).unwrap();
    assert_eq!(
        ids,
        Vec::from_iter(letters.iter().skip(1).step_by(2).map(|it| it.id().to_string()))
    );
    assert_eq!(page["rows"][0]["payload"], "é".repeat(128));

    eventually("all are seen", || http.json("/api/queues", "")["queues"] == 151);
    let rows = [0, 50, 100, 150]
        .map(|offset| {
            http.json(&format!("/api/queues?offset={offset}"), "")["rows"]
                .as_array()
                .unwrap()
                .clone()
        })
        .concat();
    let names: Vec<_> = rows.iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert!(names.len() == 151 && names[1..].is_sorted_by(|a, b| a < b), "{names:?}");
    assert_eq!((names[0], &rows[0]["trouble"]), ("jobs", &json!("dead")));
}

#[test]
fn consumers_are_listed_until_they_leave() {
    let (fixture, http) = fixture();
    fixture.jobs.enqueue("a").unwrap();
    let mut client = fixture.connect();
    client.call("Q.GET jobs CONSUMER ann");
    let consumers = || http.json("/api/consumers?name=jobs", "");
    assert_eq!(
        [&consumers()["holders"][0]["name"], &consumers()["connections"][0]["name"]],
        ["ann"; 2]
    );
    drop(client);
    eventually("it has gone", || consumers()["connections"] == json!([]));
}

#[test]
fn a_server_whose_engine_has_stopped_is_alive_but_not_ready() {
    let (fixture, http) = fixture();
    assert_eq!(http.send("/readyz", "").0, 200);
    fixture.engine.close().unwrap();
    assert_eq!([http.send("/healthz", "").0, http.send("/readyz", "").0], [200, 503]);
}

#[test]
fn an_address_beyond_loopback_needs_users_and_tls() {
    let (fixture, _) = fixture();
    let (local, exposed) = (Server::options().listen(any_port()), ([0, 0, 0, 0], 0).into());
    for (options, text) in [
        (local.clone().http(exposed).plaintext(true), "set a password"),
        (local.clone().http(exposed).password("sesame"), "set tls"),
        (local.listen(exposed).password("sesame"), "set tls"),
    ] {
        assert!(options.start(&fixture.engine).unwrap_err().to_string().contains(text));
    }
}
