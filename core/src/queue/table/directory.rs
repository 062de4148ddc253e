//! Finding a page by its number.

use std::collections::BTreeMap;

/// The length of `Directory::near` at its longest.
const MOST_NEAR: usize = if cfg!(test) { 4 } else { 1024 };

/// Calls mostly come back to the pages that were changed last. Those are found without a search.
pub(super) struct Directory<T> {
    /// A page's place is its number modulo the length, which is a power of two.
    near: Vec<Option<(u64, Box<T>)>>,
    /// The pages that have lost their place to another.
    far: BTreeMap<u64, Box<T>>,
    len: usize,
}

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self { near: Vec::from([None]), far: BTreeMap::new(), len: 0 }
    }
}

impl<T> Directory<T> {
    #[inline(always)]
    pub(super) fn get(&self, number: u64) -> Option<&T> {
        match &self.near[self.place(number)] {
            Some((near, page)) if *near == number => Some(page),
            _ => self.get_far(number),
        }
    }

    /// It brings the page near.
    #[inline(always)]
    pub(super) fn get_mut(&mut self, number: u64) -> Option<&mut T> {
        let place = self.place(number);
        if self.near[place].as_ref().is_none_or(|near| near.0 != number) {
            return self.bring_near(number);
        }
        Some(&mut self.near[place].as_mut()?.1)
    }

    /// There is no page with this `number` yet.
    pub(super) fn insert(&mut self, number: u64, page: Box<T>) -> &mut T {
        self.len += 1;
        self.put_near(number, page)
    }

    pub(super) fn remove(&mut self, number: u64) -> Option<Box<T>> {
        let place = self.place(number);
        let near = self.near[place].take_if(|near| near.0 == number).map(|near| near.1);
        near.or_else(|| self.far.remove(&number)).inspect(|_| self.len -= 1)
    }

    /// In no order.
    #[cfg(test)]
    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        let near = self.near.iter().flatten().map(|(number, page)| (number, page));
        near.chain(&self.far).map(|(&number, page)| (number, &**page))
    }

    #[inline(always)]
    fn place(&self, number: u64) -> usize {
        number as usize & (self.near.len() - 1)
    }

    #[inline(never)]
    fn get_far(&self, number: u64) -> Option<&T> {
        self.far.get(&number).map(|page| &**page)
    }

    #[inline(never)]
    fn bring_near(&mut self, number: u64) -> Option<&mut T> {
        let page = self.far.remove(&number)?;
        Some(self.put_near(number, page))
    }

    /// If the place is taken, `near` grows, unless it is twice as long as there are pages.
    fn put_near(&mut self, number: u64, page: Box<T>) -> &mut T {
        let len = self.near.len();
        if self.near[self.place(number)].is_some() && len < MOST_NEAR.min(2 * self.len) {
            let longer = (0..2 * len).map(|_| None).collect();
            for (number, page) in std::mem::replace(&mut self.near, longer).into_iter().flatten() {
                self.put_near(number, page);
            }
        }
        let place = self.place(number);
        if let Some((number, page)) = self.near[place].take() {
            self.far.insert(number, page);
        }
        &mut self.near[place].insert((number, page)).1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_as_a_plain_map() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut directory, mut plain) = (Directory::default(), BTreeMap::new());
            for step in 0..300 {
                let number = random.u64(..=seed);
                assert_eq!(directory.get(number), plain.get(&number), "seed {seed}");
                if random.bool() {
                    assert_eq!(directory.remove(number), plain.remove(&number).map(Box::new));
                } else if let Some(page) = directory.get_mut(number) {
                    assert_eq!(plain.insert(number, step), Some(std::mem::replace(page, step)));
                } else {
                    directory.insert(number, Box::new(step));
                    assert_eq!(plain.insert(number, step), None, "seed {seed}");
                }
                assert_eq!(directory.iter().count(), plain.len(), "seed {seed}");
            }
        }
    }
}
