//! A note with two texts: a consumer's name or a dead letter's reason, and the message's last error.
//!
//! Its first character has the length of the first text as its code. Being one string, it is stored, shared and cut
//! like any other note, and a message with no error pays nothing for it.

use std::sync::Arc;

/// `label` is no longer than a consumer's name may be.
pub(super) fn join(label: Option<&str>, error: &str) -> Arc<str> {
    let label = label.unwrap_or_default();
    let length = char::from_u32(label.len() as u32).unwrap_or_default();
    format!("{length}{label}{error}").into()
}

/// A note that has been cut loses its error first.
pub(super) fn split(note: &str) -> (Option<&str>, Option<&str>) {
    let mut characters = note.chars();
    let (length, rest) = (characters.next().unwrap_or_default() as usize, characters.as_str());
    let texts: [&str; 2] = rest.split_at_checked(length).unwrap_or((rest, "")).into();
    texts.map(|text| Some(text).filter(|text| !text.is_empty())).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_texts_come_back_and_a_cut_note_gives_their_starts() {
        for label in [None, Some("\0:"), Some(&*"é".repeat(128))] {
            assert_eq!(split(&join(label, "\u{1}é")), (label, Some("\u{1}é")));
        }
        let note = join(Some("worker"), "timed out");
        assert_eq!(split(&note[..12]), (Some("worker"), Some("timed")));
        assert_eq!(split(&note[..3]), (Some("wo"), None));
        assert_eq!(split(""), (None, None));
    }
}
