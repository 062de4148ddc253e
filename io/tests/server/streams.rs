use crate::harness::{Client, Fixture};

fn with_stream() -> (Fixture, Client) {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    assert_eq!(client.call("S.DECLARE chat"), "OK");
    (fixture, client)
}

fn shown<const N: usize>(client: &mut Client) -> [String; N] {
    std::array::from_fn(|_| client.shown())
}

#[test]
fn events_are_numbered_and_read_in_pages() {
    let (fixture, mut client) = with_stream();
    client
        .send("S.APPEND chat a\nS.APPENDMANY chat b c\nS.READ chat 0 COUNT 2\nS.READ chat 2 FULL");
    let replies = shown::<4>(&mut client);
    let tip = fixture.engine.stream("chat").unwrap().tip().unwrap();
    assert_eq!(
        replies,
        [
            "1",
            &format!("[3, {tip}]"),
            "[[1, a], [2, b]]",
            &format!("[[3, c, {tip}, 1735689600000, []]]")
        ]
    );
    assert_eq!(client.call("S.TIP chat"), replies[1]);
    assert!(client.call("S.APPEND chat d FULL").starts_with("[4, 4-"));
    assert_eq!(client.call(&format!("S.READ chat {tip}")), "[[4, d]]");
}

#[test]
fn a_follower_catches_up_and_goes_live_in_both_versions() {
    for (hello, mark) in [("HELLO 2", ""), ("HELLO 3", ">")] {
        let (fixture, mut producer) = with_stream();
        producer.call("S.APPENDMANY chat a b");
        let mut follower = fixture.connect();
        follower.call(hello);
        assert_eq!(follower.call("S.FOLLOW chat 1"), "OK");
        producer.send("S.APPEND chat c\nS.EMIT chat typing KEY ann");
        assert_eq!(shown(&mut producer), ["3", "1"]);
        let pushes = ["[event, 2, b]", "[tip, 2]", "[event, 3, c]", "[delta, typing]"];
        assert_eq!(shown(&mut follower), pushes.map(|push| format!("{mark}{push}")));

        follower.refused("S.FOLLOW chat 0", "ERR");
        assert_eq!([follower.call("S.UNFOLLOW"), producer.call("S.EMIT chat a")], ["OK", "0"]);
    }
}

#[test]
fn a_named_follower_resumes_where_it_committed() {
    let (_fixture, mut client) = with_stream();
    client.call("S.APPENDMANY chat a b c");
    let position = client.rows("S.READ chat 1 FULL").remove(0).remove(2);
    assert_eq!(client.call("S.POSITION chat ann"), "nil");
    client.send(&format!("S.COMMIT chat ann {position}\nS.POSITION chat ann"));
    assert_eq!(shown(&mut client), ["OK", &format!("[2, {position}]")]);
    assert!(
        client.call("S.STATS chat").ends_with(&format!("positions, [[ann, {position}, 1, 0]]]"))
    );

    client.send("S.FOLLOW chat 0 NAME ann");
    assert_eq!(shown(&mut client), ["OK", "[event, 3, c]", "[tip, 3]"]);
    client.send("S.UNFOLLOW\nS.FORGET chat ann\nS.FOLLOW chat TIP NAME ann");
    assert_eq!(shown(&mut client), ["OK", "1", "OK", "[tip, 3]"]);
}

#[test]
fn a_follower_gets_pushes_while_a_get_blocks_and_is_told_of_the_end() {
    let (fixture, mut client) = with_stream();
    client.send("S.FOLLOW chat 0\nQ.GET jobs BLOCK FOREVER");
    assert_eq!(shown(&mut client), ["OK", "[tip, 0]"]);
    fixture.engine.stream("chat").unwrap().append("a").unwrap();
    assert_eq!(client.shown(), "[event, 1, a]");
    assert_eq!(fixture.connect().call("S.DROP chat"), "1");
    assert!(client.shown().starts_with("[error, NOSTREAM, "));
}

#[test]
fn retention_and_bad_positions_have_words_of_their_own() {
    let (_fixture, mut client) = with_stream();
    client.call("S.DECLARE short MAXBYTES 2 MAXAGE 9");
    let settings = "[name, short, max_bytes, 2, max_age_ms, 9, dedupe_window_ms, 120000]";
    assert_eq!(client.call("S.SETTINGS short"), settings);
    assert_eq!(client.call("S.LIST"), "[chat, short]");
    client.call("S.APPENDMANY short a b c");
    client.refused("S.READ short 0", "TRIMMED");
    client.refused("S.FOLLOW short 4", "BADPOSITION");
    client.refused("S.FOLLOW short 3 CAPACITY 0", "INVALID");
    client.refused("S.APPEND missing a", "NOSTREAM");
}

#[test]
fn appends_and_positions_join_a_transaction() {
    let (_fixture, mut client) = with_stream();
    client.call("S.APPEND chat a");
    let mut exec = |position: u64| {
        client.send(&format!(
            "MULTI\nS.APPENDMANY chat b c\nS.COMMIT chat ann {position}\nS.APPEND chat d"
        ));
        assert_eq!(shown(&mut client), ["OK", "QUEUED", "QUEUED", "QUEUED"]);
        client.call("EXEC")
    };
    assert!(exec(99).starts_with("-BADPOSITION"));
    let reply = exec(1);
    assert!(reply.starts_with("[[3, 3-") && reply.ends_with("], OK, 4]"), "{reply}");
}

#[test]
fn oldest_and_a_new_name_start_at_the_first_event_held() {
    let (_fixture, mut client) = with_stream();
    client.call("S.DECLARE chat MAXBYTES 1");
    client.call("S.APPENDMANY chat a b c");
    assert_eq!(client.call("S.READ chat oldest"), "[[3, c]]");
    for start in ["OLDEST", "OLDEST NAME new", "0 NAME new"] {
        client.send(&format!("S.FOLLOW chat {start}"));
        assert_eq!(shown(&mut client), ["OK", "[event, 3, c]", "[tip, 3]"]);
        client.call("S.UNFOLLOW");
    }
    client.call("S.COMMIT chat late 0");
    for start in ["0", "1 NAME new", "OLDEST NAME late"] {
        client.refused(&format!("S.FOLLOW chat {start}"), "TRIMMED");
    }
}

#[test]
fn a_follow_with_two_names_is_refused() {
    let (_fixture, mut client) = with_stream();
    client.refused("S.FOLLOW chat 0 NAME ann NAME bob", "INVALID NAME is given twice");
    assert_eq!(client.call("S.FOLLOW chat 0 NAME ann"), "OK");
}

#[test]
fn events_have_headers_and_a_time_to_seek_by() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("S.DECLARE trades");
    assert_eq!(client.call("S.APPEND trades a HEADER venue x"), "1");
    fixture.clock.advance(std::time::Duration::from_secs(1));
    let now = fixture.clock.now().duration_since(std::time::UNIX_EPOCH).unwrap().as_millis();
    assert!(
        client.call("S.APPENDEVENTS trades EVENT b HEADER venue y EVENT c").starts_with("[3, ")
    );
    assert!(client.call("S.APPENDEVENTS trades HEADER venue y").contains("HEADER"));
    assert!(client.call(&format!("S.SEEK trades {now}")).starts_with("[1, 1-"));
    assert!(client.call(&format!("S.SEEK trades {}", u64::MAX)).starts_with("[3, 3-"));
    assert_eq!(client.call("S.READ trades 1"), "[[2, b], [3, c]]");
    assert!(
        client.call("S.READ trades 1 COUNT 1 FULL").ends_with(&format!(", {now}, [venue, y]]]"))
    );

    let remote = leaseq_io::Client::connect(fixture.server.addr().unwrap()).unwrap();
    remote.append_batch("trades", &[leaseq::NewEvent::new("d").header("venue", [255])]).unwrap();
    let position = remote.position_at("trades", fixture.clock.now()).unwrap();
    let local = fixture.engine.stream("trades").unwrap().read(1, 9).unwrap();
    assert_eq!(remote.read("trades", position, 9).unwrap(), local);
    assert_eq!(local[2].header("venue"), Some(&[255][..]));
}

#[test]
fn a_read_blocks_until_an_event_comes_and_no_delta_ends_it() {
    let fixture = Fixture::new();
    let (mut reader, mut writer) = (fixture.connect(), fixture.connect());
    assert_eq!([writer.call("S.DECLARE log"), writer.call("S.APPEND log a")], ["OK", "1"]);
    assert_eq!(
        [reader.call("S.READ log 0 BLOCK FOREVER"), reader.call("S.READ log 1 BLOCK 5")],
        ["[[1, a]]", "[]"]
    );
    reader.send("S.READ log TIP BLOCK FOREVER\nS.READ log 3 BLOCK FOREVER");
    writer.await_info("blocked_clients:1");
    (0..5).for_each(|_| _ = writer.call("S.EMIT log delta"));
    writer.call("S.APPENDMANY log b c");
    assert_eq!(reader.shown(), "[[2, b], [3, c]]");
    writer.await_info("blocked_clients:1");
    writer.call("S.DROP log");
    assert!(reader.shown().starts_with("-NOSTREAM"));
}

#[test]
fn an_append_with_a_key_is_stored_once_within_the_window() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.call("S.DECLARE log WINDOW 5000");
    assert_eq!(
        ["a", "b", "a"].map(|key| client.call(&format!("S.APPEND log x DEDUPE {key}"))),
        ["1", "2", "1"]
    );
    let remote = leaseq_io::Client::connect(fixture.server.addr().unwrap()).unwrap();
    let event = || [leaseq::NewEvent::new("x").dedupe_key("b")];
    assert_eq!(remote.append_batch("log", &event()).unwrap().seq(), 2);
    fixture.clock.advance(remote.stream_spec("log").unwrap().settings().dedupe_window);
    assert_eq!(remote.append_batch("log", &event()).unwrap().seq(), 3);
}
