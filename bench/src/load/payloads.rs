//! The payloads that every side sends, and the check of those that it receives.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use bytes::Bytes;

/// The messages in a batch, which is also how many different payloads there are.
pub(crate) const BATCH: usize = 64;

pub(crate) const LARGE_BYTES: u64 = 4096;

/// For rows in which only the number of messages matters, so that millions are quick to write.
pub(crate) static TINY: LazyLock<Payloads> = LazyLock::new(|| Payloads::of(16));
pub(crate) static SMALL: LazyLock<Payloads> = LazyLock::new(|| Payloads::of(128));
pub(crate) static LARGE: LazyLock<Payloads> = LazyLock::new(|| Payloads::of(LARGE_BYTES as usize));

/// Random payloads, made beforehand. Each starts with its index.
pub(crate) struct Payloads([&'static [u8]; BATCH]);

impl Payloads {
    fn of(bytes: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        Self(std::array::from_fn(|index| {
            let payload = vec![0; bytes].leak();
            random.fill(payload);
            payload[0] = index as u8;
            &*payload
        }))
    }

    pub(crate) fn get(&self, number: u64) -> &'static [u8] {
        self.0[number as usize % BATCH]
    }

    /// One of each, on the heap, so that a clone and a drop each change a reference count.
    pub(crate) fn counted(&self) -> [Bytes; BATCH] {
        self.0.map(Bytes::copy_from_slice)
    }

    /// One of each with no reference count, which leaves only the cost of what carries them.
    pub(crate) fn uncounted(&self) -> [Bytes; BATCH] {
        self.0.map(Bytes::from_static)
    }

    pub(crate) fn batch(&self) -> impl Iterator<Item = &'static [u8]> {
        self.0.iter().copied()
    }

    /// Compares every byte with what was sent as message `number`.
    pub(crate) fn check(&self, number: u64, payload: &[u8]) -> Result<()> {
        ensure!(payload == self.get(number), "a payload is damaged or out of order");
        Ok(())
    }

    /// As [`check`](Self::check), where messages may arrive in any order.
    pub(crate) fn check_any(&self, payload: &[u8]) -> Result<()> {
        self.check(payload.first().map_or(0, |&index| index.into()), payload)
    }

    pub(crate) fn check_batch<'a>(&self, batch: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        ensure!(batch.eq(self.batch()), "a batch is short, damaged or out of order");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_payload_fails_the_check() {
        let mut damaged = SMALL.get(3).to_vec();
        assert!(SMALL.check(3, &damaged).is_ok() && SMALL.check_any(&damaged).is_ok());
        assert!(SMALL.check(4, &damaged).is_err());
        damaged[127] ^= 1;
        assert!(SMALL.check_any(&damaged).is_err() && SMALL.check_any(&[]).is_err());
        assert!(SMALL.check_batch(SMALL.batch().take(BATCH - 1)).is_err());
    }
}
