//! The caller's memory.
//!
//! Only C makes these types. Each is NULL, or points to what the header says for the length of the call.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use leaseq::internal::BATCH_BYTES;
use leaseq::{Error, ErrorKind};

use crate::status::{ABORTED, Outcome, Status, call, failure, invalid};

/// A `size` above this was never set.
const MAX_STRUCT_BYTES: usize = 4096;

/// One value or an array to read.
#[repr(transparent)]
pub(crate) struct In<T>(*const T);

/// One value or an array to write.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

/// It ends in NUL.
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

/// A fill function and its context.
pub(crate) struct Fill {
    function: Option<FillFunction>,
    context: *mut c_void,
    has_failed: Cell<bool>,
}

pub(crate) type FillFunction = unsafe extern "C" fn(*mut c_void, *mut u8, usize) -> c_int;

/// A struct that a later header may lengthen.
///
/// # Safety
/// It is `repr(C)`, begins with its size as a `usize`, and any bytes are a valid value.
pub(crate) unsafe trait Growing: Sized {}

#[cold]
fn null(what: &str) -> Error {
    invalid(format!("{what} is NULL"))
}

/// The size that the caller's struct says it has.
fn size_at(start: *const usize) -> Outcome<usize> {
    // SAFETY: it is not NULL, and a `Growing` begins with its size.
    match unsafe { start.read() } {
        size if (size_of::<usize>()..=MAX_STRUCT_BYTES).contains(&size) => Ok(size),
        size => Err(invalid(format!("a struct has a size of {size}; start it with LEASEQ_INIT"))),
    }
}

impl<T> In<T> {
    /// For what the caller will read.
    pub(crate) fn to(values: &[T]) -> Self {
        Self(values.as_ptr())
    }

    pub(crate) const NULL: Self = Self(ptr::null());

    #[inline]
    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    #[inline]
    pub(crate) fn one(&self, what: &str) -> Outcome<&T> {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ref() }.ok_or_else(|| null(what))
    }

    /// The answer lasts for the call, however long `self` does.
    #[inline]
    pub(crate) fn many<'call>(&self, count: usize, what: &str) -> Outcome<&'call [T]> {
        match count {
            0 => Ok(&[]),
            _ if self.0.is_null() => Err(null(what)),
            // No store takes more, so such a length is a mistake, and must not be copied first.
            _ if count > BATCH_BYTES / size_of::<T>() => {
                Err(failure(ErrorKind::TooLarge, format!("{what} has a length of {count}")))
            }
            // SAFETY: the caller's promise, and the checks above.
            _ => Ok(unsafe { slice::from_raw_parts(self.0, count) }),
        }
    }
}

impl<T: Growing> In<T> {
    /// The fields that an older caller lacks are zero. So must those be that only a newer one has.
    #[inline]
    pub(crate) fn options(&self) -> Outcome<T> {
        let mut options = MaybeUninit::<T>::zeroed();
        if !self.0.is_null() {
            let given = In(self.0.cast::<u8>()).many(size_at(self.0.cast())?, "options")?;
            let (known, newer) = given.split_at(given.len().min(size_of::<T>()));
            if newer.iter().any(|&byte| byte != 0) {
                let text = "an option is set that this library lacks; link a newer one";
                return Err(failure(ErrorKind::Unsupported, text));
            }
            // SAFETY: `known` is no longer than a `T`.
            unsafe {
                ptr::copy_nonoverlapping(known.as_ptr(), options.as_mut_ptr().cast(), known.len())
            };
        }
        // SAFETY: any bytes are a valid `Growing`.
        Ok(unsafe { options.assume_init() })
    }
}

impl<T> Out<T> {
    /// Fails for NULL. Ask before anything is changed.
    #[inline]
    pub(crate) fn required(self, what: &str) -> Outcome<Self> {
        if self.0.is_null() { Err(null(what)) } else { Ok(self) }
    }

    /// Does nothing for NULL.
    #[inline]
    pub(crate) fn set(&self, value: T) {
        self.set_all([value], 1);
    }

    /// `capacity` is what the caller has room for.
    #[inline]
    pub(crate) fn set_all(&self, values: impl IntoIterator<Item = T>, capacity: usize) {
        if !self.0.is_null() {
            for (index, value) in values.into_iter().take(capacity).enumerate() {
                // SAFETY: the caller's promise.
                unsafe { self.0.wrapping_add(index).write(value) };
            }
        }
    }
}

impl<T: Growing> Out<T> {
    /// Writes the fields that the caller knows, and leaves its size.
    pub(crate) fn set_known(self, value: T, what: &str) -> Outcome {
        let (to, from) =
            (self.required(what)?.0.cast::<usize>(), ptr::from_ref(&value).cast::<usize>());
        let length = size_at(to)?.min(size_of::<T>()) - size_of::<usize>();
        // SAFETY: both have `length` bytes after their size.
        unsafe {
            ptr::copy_nonoverlapping(
                from.wrapping_add(1).cast::<u8>(),
                to.wrapping_add(1).cast(),
                length,
            )
        };
        Ok(())
    }
}

impl Text {
    /// The answer lasts for the call, however long `self` does.
    pub(crate) fn bytes<'call>(&self) -> Option<&'call [u8]> {
        // SAFETY: the caller's promise.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    #[inline]
    pub(crate) fn optional<'call>(&self, what: &str) -> Outcome<Option<&'call str>> {
        self.bytes().map(|bytes| utf8(bytes, what)).transpose()
    }

    pub(crate) fn required<'call>(&self, what: &str) -> Outcome<&'call str> {
        self.optional(what)?.ok_or_else(|| null(what))
    }
}

pub(crate) fn utf8<'a>(bytes: &'a [u8], what: &str) -> Outcome<&'a str> {
    str::from_utf8(bytes).map_err(|_| invalid(format!("{what} is not UTF-8")))
}

impl Fill {
    /// As [`call`], for a body that runs the function.
    #[inline(always)]
    pub(crate) fn call(
        function: Option<FillFunction>,
        context: *mut c_void,
        body: impl FnOnce(&Self) -> Outcome,
    ) -> Status {
        let fill = Self { function, context, has_failed: Cell::new(false) };
        let status = call(|| body(&fill));
        if fill.has_failed.get() { ABORTED } else { status }
    }

    #[inline]
    pub(crate) fn run(&self, payload: &mut [u8]) -> Outcome {
        let function = self.function.ok_or_else(|| null("the fill function"))?;
        // SAFETY: the caller's promise.
        match unsafe { function(self.context, payload.as_mut_ptr(), payload.len()) } {
            0 => Ok(()),
            code => {
                self.has_failed.set(true);
                Err(invalid(format!("the fill function returned {code}")))
            }
        }
    }

    /// For a store that is reached through a socket.
    pub(crate) fn aside(&self, length: usize) -> Outcome<Vec<u8>> {
        if length > BATCH_BYTES {
            return Err(failure(
                ErrorKind::TooLarge,
                format!("no store takes a payload of {length} bytes"),
            ));
        }
        let mut payload = vec![0; length];
        self.run(&mut payload).map(|()| payload)
    }
}
