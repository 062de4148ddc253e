//! The idle connections of a client or of a PostgreSQL store.
//!
//! A connection is handed out only if it has been idle for less than `max_idle_time` and passes its
//! owner's check. Opening connections, and limiting those in use, is left to the owner.
//! A forked child gets none of its parent's, since the two would read each other's replies.

use std::time::{Duration, Instant};

use leaseq::internal::{Mutex, ProcessBound};

pub(crate) struct IdleConnections<C> {
    /// Each with the time of its last use, oldest first.
    idle: Mutex<Vec<(ProcessBound<C>, Instant)>>,
    capacity: usize,
    /// A router may drop an idle connection without telling either end, so an older one is not used.
    max_idle_time: Duration,
}

impl<C> IdleConnections<C> {
    pub(crate) fn new(capacity: usize, max_idle_time: Duration) -> Self {
        Self { idle: Mutex::default(), capacity, max_idle_time }
    }

    /// The most recently used connection that `is_open` accepts. That check runs without the lock.
    pub(crate) fn take(&self, is_open: impl Fn(&C) -> bool) -> Option<C> {
        loop {
            let (connection, since) = self.idle.lock().pop()?;
            let is_usable = |it: &C| since.elapsed() < self.max_idle_time && is_open(it);
            if let Some(connection) = connection.into_inner().filter(is_usable) {
                return Some(connection);
            }
        }
    }

    /// Keeps a connection on which no reply is owed, or closes it if `capacity` are kept already.
    pub(crate) fn put(&self, connection: C) {
        let mut idle = self.idle.lock();
        let expired = idle.partition_point(|(_, since)| since.elapsed() >= self.max_idle_time);
        idle.drain(..expired);
        if idle.len() < self.capacity {
            idle.push((ProcessBound::new(connection), Instant::now()));
        }
    }

    /// Closes them all. Whatever broke one connection to a server has likely broken the rest.
    pub(crate) fn clear(&self) {
        self.idle.lock().clear();
    }
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests {
    use super::*;

    struct Connection;

    impl Drop for Connection {
        fn drop(&mut self) {
            // SAFETY: it takes no pointer. Only the child drops a connection.
            unsafe { libc::_exit(2) }
        }
    }

    #[test]
    fn a_forked_child_neither_takes_nor_closes_the_parents_connections() {
        let (idle, mut status) = (IdleConnections::new(1, Duration::MAX), -1);
        idle.put(Connection);
        // SAFETY: the child touches nothing but `idle`, and exits.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let taken = idle.take(|_| true);
            // SAFETY: it takes no pointer.
            unsafe { libc::_exit(taken.is_some().into()) }
        }
        // SAFETY: the pointer is to a local.
        assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
        std::mem::forget(idle.take(|_| true).unwrap());
    }
}
