//! The header's plain structs.

use std::ffi::c_int;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leaseq::{Enqueued, ErrorKind, MessageId, Receipt, StreamPosition};

use crate::pointers::{In, Out, utf8};
use crate::status::{Outcome, Status, call, failure};

#[repr(C)]
pub(crate) struct Bytes {
    pub(crate) data: In<u8>,
    pub(crate) length: usize,
}

#[repr(C)]
pub(crate) struct Header {
    pub(crate) name: Bytes,
    pub(crate) value: Bytes,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Words([u64; 2]);

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct PlainReceipt {
    id: Words,
    token: Words,
}

#[repr(C)]
pub(crate) struct PlainEnqueued {
    id: Words,
    is_duplicate: c_int,
}

impl Bytes {
    pub(crate) const ABSENT: Self = Self { data: In::NULL, length: 0 };

    #[inline]
    pub(crate) fn of(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { data: In::to(bytes.as_ref()), length: bytes.as_ref().len() }
    }
}

impl Header {
    pub(crate) fn parts(&self) -> Outcome<(&str, &[u8])> {
        let name =
            utf8(self.name.data.many(self.name.length, "a header's name")?, "a header's name")?;
        Ok((name, self.value.data.many(self.value.length, "a header's value")?))
    }
}

impl Words {
    #[inline]
    fn of(number: u128) -> Self {
        Self([number as u64, (number >> 64) as u64])
    }

    #[inline]
    fn number(self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }

    #[inline]
    pub(crate) fn id(self) -> MessageId {
        MessageId::from_u128(self.number())
    }

    pub(crate) fn position(self) -> StreamPosition {
        StreamPosition::from_words(self.0)
    }
}

impl From<StreamPosition> for Words {
    fn from(position: StreamPosition) -> Self {
        Self(position.to_words())
    }
}

impl From<Receipt> for PlainReceipt {
    #[inline]
    fn from(receipt: Receipt) -> Self {
        Self { id: Words::of(receipt.id().to_u128()), token: Words::of(receipt.token()) }
    }
}

impl From<&PlainReceipt> for Receipt {
    #[inline]
    fn from(plain: &PlainReceipt) -> Self {
        Self::new(plain.id.id(), plain.token.number())
    }
}

impl From<Enqueued> for PlainEnqueued {
    #[inline]
    fn from(it: Enqueued) -> Self {
        Self { id: Words::of(it.id().to_u128()), is_duplicate: it.is_duplicate().into() }
    }
}

/// `LEASEQ_UNLIMITED` never ends.
#[inline]
pub(crate) fn wait(ms: u64) -> Duration {
    if ms == u64::MAX { Duration::MAX } else { Duration::from_millis(ms) }
}

pub(crate) fn time(ms: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(ms)
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_id_text(id: Words, text: Out<u8>, capacity: usize) -> Status {
    call(|| {
        let shown = format!("{}\0", id.id());
        if shown.len() > capacity {
            return Err(failure(
                ErrorKind::TooLarge,
                format!("the id needs {} bytes", shown.len()),
            ));
        }
        text.required("the text")?.set_all(shown.bytes(), capacity);
        Ok(())
    })
}
