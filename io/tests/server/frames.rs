//! The codec alone.

use leaseq::ErrorKind;
use leaseq_io::resp::{
    Encoder, FrameError, Protocol, ReplyDecoder, RequestDecoder, Value, error_from_reply,
    error_text, error_word,
};

fn random_bytes(rng: &mut fastrand::Rng) -> Vec<u8> {
    (0..rng.usize(..30)).map(|_| rng.choice(*b"\r\n$*0a\xff").unwrap()).collect()
}

/// Writes a random value, and returns it.
fn random_value(rng: &mut fastrand::Rng, depth: u8, out: &mut Encoder) -> Value {
    let (count, number, bytes) = (rng.usize(..4), rng.u64(..) >> rng.u8(1..64), random_bytes(rng));
    match rng.u8(..if depth < 4 { 8 } else { 5 }) {
        0 => (out.nil(), Value::Nil).1,
        1 => (out.integer(number), Value::Integer(number as i64)).1,
        2 => (out.bulk(&bytes), Value::Bulk(bytes.into())).1,
        3 => (out.status("O\nK"), Value::Status("O K".into())).1,
        4 => (out.error("ERR", "a\r\n+OK"), Value::Error("ERR a  +OK".into())).1,
        kind => {
            let out = match kind {
                5 => out.array(count),
                6 => out.push(count),
                _ => out.map(count),
            };
            let mut item = || random_value(rng, depth + 1, out);
            match kind {
                5 => Value::Array((0..count).map(|_| item()).collect()),
                6 => Value::Push((0..count).map(|_| item()).collect()),
                _ => Value::Map((0..count).map(|_| (item(), item())).collect()),
            }
        }
    }
}

#[test]
fn replies_decode_as_written_in_pieces_of_any_size() {
    for seed in 0..300 {
        let (mut rng, mut out) = (fastrand::Rng::with_seed(seed), Encoder::new());
        out.set_protocol(Protocol::Resp3);
        let written: Vec<_> = (0..9).map(|_| random_value(&mut rng, 0, &mut out)).collect();
        let (mut decoder, mut decoded) = (ReplyDecoder::new(), Vec::new());
        for piece in out.as_bytes().chunks(rng.usize(1..20)) {
            decoder.feed(piece);
            decoded.extend(std::iter::from_fn(|| decoder.decode().unwrap()));
        }
        assert_eq!(decoded, written, "seed {seed}");
    }
}

#[test]
fn requests_decode_as_written_in_pieces_of_any_size() {
    for seed in 0..300 {
        let (mut rng, mut out) = (fastrand::Rng::with_seed(seed), Encoder::new());
        let request = |_| (0..rng.usize(..12)).map(|_| random_bytes(&mut rng)).collect();
        let mut written: Vec<Vec<_>> = (0..9).map(request).collect();
        written.iter().for_each(|request| _ = out.request(request));
        let (mut decoder, mut decoded) = (RequestDecoder::new(11, 999), Vec::<Vec<_>>::new());
        for piece in out.as_bytes().chunks(rng.usize(1..99)) {
            decoder.feed(piece);
            while let Some(request) = decoder.decode().unwrap() {
                decoded.push(request.iter().map(<[u8]>::to_vec).collect());
            }
            decoder.shrink();
        }
        written.retain(|request| !request.is_empty());
        assert_eq!(decoded, written, "seed {seed}");
    }
}

#[test]
fn a_discarded_request_takes_no_memory_and_those_behind_it_decode() {
    let mut discards = 0;
    for seed in 0..300 {
        let (mut rng, mut out) = (fastrand::Rng::with_seed(seed), Encoder::new());
        let request =
            |_| (0..rng.usize(1..12)).map(|_| random_bytes(&mut rng).repeat(40)).collect();
        let written: Vec<Vec<_>> = (0..9).map(request).collect();
        written.iter().for_each(|request| _ = out.request(request));
        let (mut decoder, mut expected) = (RequestDecoder::new(11, 99_999), written.iter());
        for piece in out.as_bytes().chunks(rng.usize(1..999)) {
            let most = decoder.allocated_bytes() + decoder.growth(piece.len());
            decoder.feed(piece);
            assert!(decoder.allocated_bytes() <= most, "seed {seed}");
            while let Some(request) = decoder.decode().unwrap() {
                assert!(request.iter().eq(expected.next().unwrap()), "seed {seed}");
            }
            if rng.u8(..9) == 0 && decoder.discard_unfinished() {
                assert!(expected.next().is_some() && decoder.allocated_bytes() <= 2 << 10);
                discards += 1;
            }
            decoder.shrink();
        }
        assert_eq!(expected.next(), None, "seed {seed}");
    }
    assert!(discards > 100);
}

#[test]
fn a_reply_that_is_too_deep_or_too_long_is_refused() {
    for input in ["*1\r\n".repeat(17), "$999999999999\r\n".into(), "%999999999999\r\n".into()] {
        let mut decoder = ReplyDecoder::new();
        decoder.feed(input.as_bytes());
        assert!(matches!(decoder.decode(), Err(FrameError::TooLarge { .. })), "{input}");
    }
}

#[test]
fn an_errors_kind_survives_the_wire() {
    use ErrorKind::*;
    let of_streams = [NoStream, Trimmed, StalePosition];
    let others = [Invalid, TooLarge, NoQueue, Full, StaleReceipt, Unsupported, Damaged, Io, Closed];
    for kind in others.into_iter().chain(of_streams) {
        let error = error_from_reply(&format!("{} what happened", error_word(kind)));
        assert_eq!((error.kind(), &*error.to_string()), (kind, "what happened"));
    }
}

#[test]
fn a_word_of_a_later_server_blames_no_caller() {
    let kinds = ["NOAUTH say who you are", "MOVED elsewhere"].map(|it| error_from_reply(it).kind());
    assert_eq!(kinds, [ErrorKind::Invalid, ErrorKind::Io]);
}

#[test]
fn an_unknown_outcome_survives_the_wire() {
    let sent = leaseq::Error::new(ErrorKind::Io, "cannot sync").with_unknown_outcome();
    let reply = format!("{} {}", error_word(sent.kind()), error_text(&sent));
    assert!(reply.starts_with("IOERR UNCERTAIN cannot sync"), "{reply}");
    let got = error_from_reply(&reply);
    assert_eq!((got.kind(), got.is_outcome_unknown()), (ErrorKind::Io, true));
    assert_eq!(got.to_string(), sent.to_string());
}
