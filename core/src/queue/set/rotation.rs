//! Turns by weight, among the members of a set that may have a message.

use std::collections::VecDeque;

/// The first member gives as many messages as its weight, and then goes to the back.
pub(crate) struct Rotation {
    weights: Box<[usize]>,
    active: VecDeque<usize>,
    /// How many messages the first has been asked for in this turn.
    asked: usize,
}

impl Rotation {
    /// All members are active.
    pub(crate) fn new(weights: impl Iterator<Item = u32>) -> Self {
        let weights: Box<[_]> = weights.map(|weight| weight as usize).collect();
        Self { active: (0..weights.len()).collect(), weights, asked: 0 }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.active.is_empty()
    }

    /// The member to ask, and for how many of the `wanted` messages.
    #[inline]
    pub(crate) fn next(&mut self, wanted: usize) -> Option<(usize, usize)> {
        let &member = self.active.front()?;
        if self.active.len() == 1 {
            return Some((member, wanted));
        }
        let count = wanted.min(self.weights[member] - self.asked);
        self.asked += count;
        if self.asked == self.weights[member] {
            self.end_turn(member);
        }
        Some((member, count))
    }

    /// Sends `member` to the back, if it is first.
    pub(crate) fn end_turn(&mut self, member: usize) {
        if self.active.front() == Some(&member) {
            self.active.rotate_left(1);
            self.asked = 0;
        }
    }

    /// Makes `member` the first, if it is active.
    pub(crate) fn turn_to(&mut self, member: usize) {
        if let Some(index) = self.active.iter().position(|&other| other == member) {
            self.active.rotate_left(index);
            self.asked = 0;
        }
    }

    /// `member` is not active.
    pub(crate) fn add(&mut self, member: usize) {
        self.active.push_back(member);
    }

    /// `member` has just been asked, so it is near one end.
    pub(crate) fn remove(&mut self, member: usize) {
        self.end_turn(member);
        if let Some(index) = self.active.iter().rposition(|&other| other == member) {
            self.active.remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_as_a_list_in_which_each_member_stands_as_often_as_its_weight() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let weights: Vec<u32> = (0..random.usize(3..7)).map(|_| random.u32(1..5)).collect();
            let turn = |member: usize| std::iter::repeat_n(member, weights[member] as usize);
            let mut rotation = Rotation::new(weights.iter().copied());
            let mut plain: VecDeque<usize> = (0..weights.len()).flat_map(turn).collect();
            for _ in 0..200 {
                // The first two stay, since a lone member has no turns.
                let other = random.usize(2..weights.len());
                match (random.u8(..5), plain.contains(&other)) {
                    (0, true) => {
                        rotation.remove(other);
                        plain.retain(|&member| member != other);
                    }
                    (0, false) => {
                        rotation.add(other);
                        plain.extend(turn(other));
                    }
                    _ => {
                        let (wanted, first) = (random.usize(1..4), plain[0]);
                        let count =
                            plain.iter().take(wanted).take_while(|&&it| it == first).count();
                        assert_eq!(rotation.next(wanted), Some((first, count)), "seed {seed}");
                        plain.drain(..count);
                        if plain[0] != first {
                            plain.extend(turn(first));
                        }
                    }
                }
            }
        }
    }
}
