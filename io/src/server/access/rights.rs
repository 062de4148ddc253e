//! Rights, and the names on which a user has them.

use wildmatch::WildMatch;

/// The longest pattern is as long as the longest name.
const PATTERN_BYTES: usize = 64;
const RIGHTS: [(&str, Need); 4] = [
    ("produce", Need::PRODUCE),
    ("consume", Need::CONSUME),
    ("read", Need::READ),
    ("admin", Need::ADMIN),
];

/// A set of rights, of which a call needs any one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Need(u8);

impl Need {
    pub(crate) const PRODUCE: Self = Self(1);
    pub(crate) const CONSUME: Self = Self(2);
    pub(crate) const READ: Self = Self(4);
    pub(crate) const ADMIN: Self = Self(8);
    /// Reading a stream is how it is consumed.
    pub(crate) const FOLLOW: Self = Self(2 | 4);
    pub(crate) const ANY: Self = Self(15);

    /// Completes "has no ...".
    pub(super) fn in_words(self) -> String {
        let names = RIGHTS.iter().filter(|(_, right)| right.0 & self.0 != 0).map(|(name, _)| *name);
        if self == Self::ANY {
            "right".into()
        } else {
            names.collect::<Vec<_>>().join(" or ") + " right"
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Rights {
    /// The bits of the rights that hold on `*`, and so need no matching.
    everywhere: u8,
    on_patterns: Vec<(u8, WildMatch)>,
}

impl Rights {
    pub(super) fn all() -> Self {
        Self { everywhere: Need::ANY.0, on_patterns: Vec::new() }
    }

    /// Adds a word such as `produce:orders,mail.*`. The error does not quote it, since it may be a stray password.
    pub(super) fn grant(&mut self, word: &str) -> Result<(), &'static str> {
        let (right, patterns) =
            word.split_once(':').ok_or("a right is written like produce:orders,mail.*")?;
        let right = RIGHTS.iter().find(|(name, _)| *name == right);
        let (_, right) = right.ok_or("a right must be produce, consume, read or admin")?;
        let bits = if *right == Need::ADMIN { Need::ANY.0 } else { right.0 };
        for pattern in patterns.split(',') {
            let is_allowed =
                |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-' | b'*');
            if !(1..=PATTERN_BYTES).contains(&pattern.len()) || !pattern.bytes().all(is_allowed) {
                return Err(
                    "a pattern must be 1 to 64 characters of a-z 0-9 . _ - *, with no space after a comma",
                );
            }
            match pattern {
                "*" => self.everywhere |= bits,
                _ => self.on_patterns.push((bits, WildMatch::new(pattern))),
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn hold_everywhere(&self, need: Need) -> bool {
        self.everywhere & need.0 != 0
    }

    #[inline]
    pub(super) fn hold_on(&self, need: Need, name: &str) -> bool {
        // Matching takes time in proportion to the name, and a client may send one of any length.
        let matches =
            |pattern: &WildMatch| name.len() <= 4 * PATTERN_BYTES && pattern.matches(name);
        self.hold_everywhere(need)
            || self.on_patterns.iter().any(|(bits, pattern)| bits & need.0 != 0 && matches(pattern))
    }
}
