//! Users' bytes as text that cannot steer a terminal, or pass for another row.

use std::fmt::Write;

use serde_json::Value;

/// Controls, and the characters that break a line or reorder the text around them.
fn steers(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// For a table. Backslashes are doubled, so no two payloads look the same.
pub(super) fn cell(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        text += &message(&chunk.valid().replace('\\', r"\\"));
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// For a sentence of our own, which may quote a path or a server.
pub(super) fn message(text: &str) -> String {
    replace(text, |escaped, character| match u8::try_from(character) {
        Ok(byte @ ..0x80) => escaped.extend(byte.escape_ascii().map(char::from)),
        _ => escaped.extend(character.escape_unicode()),
    })
}

/// JSON on one line. Its grammar would let DEL and the controls beyond ASCII through.
pub(super) fn json(value: &Value) -> String {
    replace(&value.to_string(), |escaped, character| {
        let _ = write!(escaped, r"\u{:04x}", u32::from(character));
    })
}

fn replace(text: &str, escape: impl Fn(&mut String, char)) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) { escape(&mut escaped, character) } else { escaped.push(character) }
    }
    escaped
}
