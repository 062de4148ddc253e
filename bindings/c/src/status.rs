//! Errors as numbers, and the text of each thread's last one.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use leaseq::{Error, ErrorKind};

pub(crate) type Status = i32;
pub(crate) type Outcome<T = ()> = leaseq::Result<T>;

/// By number.
const STATUSES: [(&CStr, Option<ErrorKind>); 21] = [
    (c"LEASEQ_OK", None),
    (c"LEASEQ_INVALID", Some(ErrorKind::Invalid)),
    (c"LEASEQ_TOO_LARGE", Some(ErrorKind::TooLarge)),
    (c"LEASEQ_NO_QUEUE", Some(ErrorKind::NoQueue)),
    (c"LEASEQ_NO_STREAM", Some(ErrorKind::NoStream)),
    (c"LEASEQ_TRIMMED", Some(ErrorKind::Trimmed)),
    (c"LEASEQ_STALE_POSITION", Some(ErrorKind::StalePosition)),
    (c"LEASEQ_FULL", Some(ErrorKind::Full)),
    (c"LEASEQ_STALE_RECEIPT", Some(ErrorKind::StaleReceipt)),
    (c"LEASEQ_ALREADY_CLAIMED", Some(ErrorKind::AlreadyClaimed)),
    (c"LEASEQ_UNSUPPORTED", Some(ErrorKind::Unsupported)),
    (c"LEASEQ_LOCKED", Some(ErrorKind::Locked)),
    (c"LEASEQ_DAMAGED", Some(ErrorKind::Damaged)),
    (c"LEASEQ_NEWER_FORMAT", Some(ErrorKind::NewerFormat)),
    (c"LEASEQ_IO", Some(ErrorKind::Io)),
    (c"LEASEQ_UNAVAILABLE", Some(ErrorKind::Unavailable)),
    (c"LEASEQ_CLOSED", Some(ErrorKind::Closed)),
    (c"LEASEQ_DENIED", Some(ErrorKind::Denied)),
    (c"LEASEQ_OUTCOME_UNKNOWN", None),
    (c"LEASEQ_ABORTED", None),
    (c"LEASEQ_INTERNAL", None),
];
const OUTCOME_UNKNOWN: Status = 18;
pub(crate) const ABORTED: Status = 19;
const INTERNAL: Status = 20;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

#[cold]
pub(crate) fn failure(kind: ErrorKind, text: impl Into<String>) -> Error {
    Error::new(kind, text)
}

#[cold]
pub(crate) fn invalid(text: impl Into<String>) -> Error {
    failure(ErrorKind::Invalid, text)
}

#[inline(always)]
pub(crate) fn call(body: impl FnOnce() -> Outcome) -> Status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => 0,
        Ok(Err(failure)) => report(Some(failure)),
        Err(_) => report(None),
    }
}

/// `None` stands for a panic, which the panic hook has printed.
#[cold]
fn report(failure: Option<Error>) -> Status {
    let (status, text) = match failure {
        Some(error) if error.is_outcome_unknown() => (OUTCOME_UNKNOWN, error.to_string()),
        Some(error) => {
            let number = STATUSES.iter().position(|status| status.1 == Some(error.kind()));
            (number.map_or(INTERNAL, |number| number as Status), error.to_string())
        }
        None => (INTERNAL, "leaseq has panicked; its standard error says where".into()),
    };
    let text = CString::new(text.replace('\0', "\\0")).unwrap_or_default();
    // It fails only on a thread that is ending.
    let _ = LAST_ERROR.try_with(|last| last.replace(text));
    status
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_status_name(status: Status) -> *const c_char {
    STATUSES.get(status as usize).map_or(c"an unknown status", |status| status.0).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
