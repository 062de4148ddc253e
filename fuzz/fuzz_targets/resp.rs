//! Both RESP decoders: no input panics, the size of the pieces changes nothing, and what is decoded
//! survives encoding.

#![no_main]

use leaseq_io::resp::{Encoder, FrameError, ReplyDecoder, RequestDecoder, Value};
use libfuzzer_sys::fuzz_target;

const MAX_ARGUMENTS: usize = 12;
const MAX_BYTES: usize = 600;

/// What was decoded, and whether the input then broke.
type Decoded<T> = (Vec<T>, bool);

fn requests(input: &[u8], piece_bytes: usize) -> Decoded<Vec<Vec<u8>>> {
    let (mut decoder, mut decoded) = (RequestDecoder::new(MAX_ARGUMENTS, MAX_BYTES), Vec::new());
    let outcome = input.chunks(piece_bytes).try_for_each(|piece| {
        decoder.feed(piece);
        while let Some(request) = decoder.decode()? {
            assert!((1..=MAX_ARGUMENTS).contains(&request.iter().len()));
            assert!(request.as_bytes().len() <= MAX_BYTES + 2);
            decoded.push(request.iter().map(<[u8]>::to_vec).collect());
        }
        decoder.shrink();
        Ok::<(), FrameError>(())
    });
    (decoded, outcome.is_err())
}

/// Discards every request that is unfinished at the end of a piece, and counts the others with them.
fn count_discarding(input: &[u8], piece_bytes: usize) -> Result<usize, FrameError> {
    let (mut decoder, mut count) = (RequestDecoder::new(MAX_ARGUMENTS, MAX_BYTES), 0);
    for piece in input.chunks(piece_bytes) {
        decoder.feed(piece);
        while decoder.decode()?.is_some() {
            count += 1;
        }
        count += usize::from(decoder.discard_unfinished());
    }
    Ok(count)
}

fn replies(input: &[u8], piece_bytes: usize) -> Decoded<Value> {
    let (mut decoder, mut decoded) = (ReplyDecoder::new(), Vec::new());
    let outcome = input.chunks(piece_bytes).try_for_each(|piece| {
        decoder.feed(piece);
        while let Some(value) = decoder.decode()? {
            decoded.push(value);
        }
        Ok::<(), FrameError>(())
    });
    (decoded, outcome.is_err())
}

fuzz_target!(|input: &[u8]| {
    let whole = (requests(input, usize::MAX), replies(input, usize::MAX));
    for piece_bytes in [1, 2 + input.len() % 13] {
        assert_eq!((requests(input, piece_bytes), replies(input, piece_bytes)), whole);
    }

    let (decoded, mut encoder) = (whole.0.0, Encoder::new());
    decoded.iter().for_each(|request| _ = encoder.request(request));
    assert_eq!(requests(encoder.as_bytes(), usize::MAX), (decoded.clone(), false));
    let piece_bytes = 1 + input.len() % 31;
    _ = count_discarding(input, piece_bytes);
    assert_eq!(count_discarding(encoder.as_bytes(), piece_bytes), Ok(decoded.len()));
    let as_reply = |request: Vec<Vec<u8>>| {
        Value::Array(request.into_iter().map(|argument| Value::Bulk(argument.into())).collect())
    };
    let expected = decoded.into_iter().map(as_reply).collect();
    assert_eq!(replies(encoder.as_bytes(), usize::MAX), (expected, false));
});
