//! How much of the log lies between the records of a run, in units of a [`Position`](crate::log::Position).
//!
//! Each LEB128 number is twice a new gap, or one more than twice a count of repeats of the gap before. Past the last
//! number that gap repeats for ever, and the first is 0. So events that lie back to back take no byte, and those at a
//! regular distance take one or two in all.

#[derive(Default)]
pub(super) struct Gaps {
    numbers: Vec<u8>,
    last: u32,
    /// How often `last` has repeated since the last number.
    repeats: u32,
}

/// Never ends.
pub(super) struct GapReader {
    numbers: std::io::Cursor<Vec<u8>>,
    last: u32,
    repeats: u32,
}

impl Gaps {
    #[inline]
    pub(super) fn push(&mut self, gap: u32) {
        if gap == self.last { self.repeats += 1 } else { self.change_to(gap) }
    }

    fn change_to(&mut self, gap: u32) {
        let repeats = (self.repeats > 0).then(|| u64::from(self.repeats) * 2 + 1);
        for number in repeats.into_iter().chain([u64::from(gap) * 2]) {
            // A vector takes every write.
            let _ = leb128::write::unsigned(&mut self.numbers, number);
        }
        (self.last, self.repeats) = (gap, 0);
    }

    /// Follows the last push.
    pub(super) fn shrink(&mut self) {
        self.numbers.shrink_to_fit();
    }

    /// The gaps after the first `skipped`.
    pub(super) fn after(&self, skipped: u16) -> GapReader {
        let numbers = std::io::Cursor::new(self.numbers.clone());
        let mut reader = GapReader { numbers, last: 0, repeats: 0 };
        (0..skipped).for_each(|_| _ = reader.next());
        reader
    }
}

impl GapReader {
    #[inline]
    pub(super) fn next(&mut self) -> u32 {
        if self.repeats > 0 {
            self.repeats -= 1;
        } else if self.numbers.position() < self.numbers.get_ref().len() as u64
            && let Ok(number) = leb128::read::unsigned(&mut self.numbers)
        {
            match number % 2 {
                0 => self.last = (number / 2) as u32,
                _ => self.repeats = (number / 2) as u32 - 1,
            }
        }
        self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_read_back_from_any_point_and_regular_ones_take_no_room() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let choices = [0, 1, random.u32(..200), random.u32(..1 << 28)];
            let choices = &choices[..random.usize(1..=4)];
            let all: Vec<_> = (0..255).map(|_| choices[random.usize(..choices.len())]).collect();
            let (mut gaps, skipped) = (Gaps::default(), random.u16(..255));
            all.iter().for_each(|&gap| gaps.push(gap));
            let mut reader = gaps.after(skipped);
            assert!(all[skipped.into()..].iter().all(|&gap| reader.next() == gap));
        }
        let mut gaps = Gaps::default();
        (0..255).for_each(|_| gaps.push(14));
        assert_eq!(gaps.numbers.len(), 1);
    }
}
