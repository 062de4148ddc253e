//! Appends any records at all, with sound checksums.

use crate::error::Result;
use crate::log::{Encode, Log, SpaceClass, Writer};
use crate::sync::shim::pin;

/// A kind, flags, a subject and a body.
impl Encode for (u8, u8, u32, &[u8]) {
    fn tag(&self) -> (u8, u8, u32) {
        (self.0.max(16), self.1 & 0x3f, self.2)
    }

    fn body_bytes(&self) -> usize {
        self.3.len()
    }

    fn encode(&self, body: &mut [u8]) {
        body.copy_from_slice(self.3);
    }
}

pub(super) fn append(log: &Log, batch: &[impl Encode]) -> Result<()> {
    let add_all = |writer: &mut Writer<'_>| batch.iter().for_each(|one| _ = writer.add(one));
    while let Err(demand) = log.append(SpaceClass::Grow, &pin(), add_all) {
        log.allocator().grow(demand)?;
    }
    Ok(())
}
