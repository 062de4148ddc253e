//! From the numbers that C holds to what they stand for.
//!
//! No number is used twice. Each thread remembers its last few, so a call on the hot path takes no lock and updates no
//! count. What it remembers may have been freed since, which `Entry::is_freed` tells.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

use leaseq::internal::hold_forks;
use leaseq::{Error, ErrorKind};
use try_lock::{Locked, TryLock};

use crate::status::{Outcome, failure, invalid};

/// Numbers go in these steps, as aligned addresses do.
const STEP: usize = 16;
const REMEMBERED: usize = 16;

static TABLE: Mutex<Table> = Mutex::new(Table { entries: BTreeMap::new(), last: 0 });

thread_local! {
    static RECENT: [Cell<Option<Arc<Entry>>>; REMEMBERED] = const { [const { Cell::new(None) }; REMEMBERED] };
}

pub(crate) trait Object: Any + Send + Sync {
    /// For errors.
    const NAME: &str;
}

#[repr(transparent)]
pub(crate) struct Handle<T>(usize, PhantomData<fn() -> T>);

struct Table {
    entries: BTreeMap<usize, Arc<Entry>>,
    last: usize,
}

struct Entry {
    number: usize,
    is_freed: AtomicBool,
    /// That of `object`, which would take a call to tell.
    kind: TypeId,
    object: Box<dyn Any + Send + Sync>,
}

impl Entry {
    #[inline(always)]
    fn object<T: Object>(&self) -> Outcome<&T> {
        if self.kind != TypeId::of::<T>() {
            return Err(Handle::<T>::of_another_type());
        }
        // SAFETY: it has just been found to be a `T`.
        Ok(unsafe { &*std::ptr::from_ref(&*self.object).cast() })
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Object> Handle<T> {
    pub(crate) fn new(object: T) -> Self {
        with_table(|table| {
            table.last += STEP;
            let (number, is_freed, object) = (table.last, AtomicBool::new(false), Box::new(object));
            table.entries.insert(
                number,
                Arc::new(Entry { number, is_freed, kind: TypeId::of::<T>(), object }),
            );
            Self(number, PhantomData)
        })
    }

    /// The one number that stands for something else in each thread.
    #[inline(always)]
    pub(crate) fn is_threads_own(self) -> bool {
        self.0 == 1
    }

    #[inline(always)]
    pub(crate) fn with<R>(self, call: impl FnOnce(&T) -> Outcome<R>) -> Outcome<R> {
        let place = self.0 / STEP % REMEMBERED;
        let entry = match RECENT.try_with(|recent| recent[place].take()) {
            Ok(Some(entry)) if entry.number == self.0 && !entry.is_freed.load(SeqCst) => entry,
            _ => self.look_up()?,
        };
        let outcome = entry.object().and_then(call);
        let _ = RECENT.try_with(|recent| recent[place].set(Some(entry)));
        outcome
    }

    /// Ends the handle, and then runs `end`. That must let go of whatever is large, since the object itself lasts while
    /// any thread remembers it.
    pub(crate) fn free<R>(self, end: impl FnOnce(&T) -> Outcome<R>) -> Outcome<R> {
        let entry = self.look_up()?;
        let object = entry.object()?;
        if entry.is_freed.swap(true, SeqCst) {
            return Err(Self::freed());
        }
        with_table(|table| table.entries.remove(&self.0));
        end(object)
    }

    #[cold]
    fn look_up(self) -> Outcome<Arc<Entry>> {
        match with_table(|table| (table.entries.get(&self.0).cloned(), table.last)) {
            (Some(entry), _) => Ok(entry),
            _ if self.0 == 0 => Err(invalid(format!("the {} is NULL", T::NAME))),
            (None, last) if self.0 <= last && self.0.is_multiple_of(STEP) => Err(Self::freed()),
            _ => Err(Self::of_another_type()),
        }
    }

    #[cold]
    fn of_another_type() -> Error {
        invalid(format!("that is not the handle of any {}", T::NAME))
    }

    pub(crate) fn freed() -> Error {
        failure(ErrorKind::Closed, format!("the {} has been closed or freed", T::NAME))
    }
}

/// No fork comes meanwhile, so a child never finds the table locked.
fn with_table<R>(call: impl FnOnce(&mut Table) -> R) -> R {
    let _held = hold_forks();
    call(&mut TABLE.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Locks what takes one call at a time.
#[inline]
pub(crate) fn alone<'a, T>(lock: &'a TryLock<T>, name: &str) -> Outcome<Locked<'a, T>> {
    lock.try_lock().ok_or_else(|| invalid(format!("another call is using the {name}")))
}
