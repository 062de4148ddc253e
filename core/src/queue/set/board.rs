//! Which members of a set are worth a look, and where its receivers sleep.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use super::rotation::Rotation;
use crate::call::driver::Waitable;
use crate::clock::{Millis, Timeline};
use crate::queue::state::QueueState;
use crate::sync::shim::Mutex;
use crate::sync::signal::Signal;

/// Nobody calls a queue under its lock, since queues call [`wake`](Self::wake) under theirs.
pub(crate) struct Board {
    state: Mutex<State>,
    deliverable: Signal,
}

struct State {
    members: Vec<Member>,
    rotation: Rotation,
    /// The resting members that have a timer.
    timers: BTreeSet<(Millis, usize)>,
}

struct Member {
    /// Weak, so that a set keeps no engine open.
    queue: Weak<QueueState>,
    /// How often it has been woken.
    wakes: u64,
    /// `None` while it is active.
    rests_until: Option<Millis>,
}

/// One look at a member.
pub(super) struct Look {
    pub(super) member: usize,
    /// `None` if it is gone.
    pub(super) queue: Option<Arc<QueueState>>,
    /// The most messages to take.
    pub(super) count: usize,
    wakes: u64,
}

impl Board {
    pub(crate) fn new(queues: &[Arc<QueueState>], rotation: Rotation) -> Self {
        let member = |queue| Member { queue: Arc::downgrade(queue), wakes: 0, rests_until: None };
        let state = State {
            members: queues.iter().map(member).collect(),
            rotation,
            timers: BTreeSet::new(),
        };
        Self { state: Mutex::new(state), deliverable: Signal::new() }
    }

    /// `None` if all members rest.
    #[inline]
    pub(super) fn next(&self, wanted: usize, time: &Timeline) -> Option<Look> {
        let mut state = self.state.lock();
        // One is enough, since the caller comes back until there is none.
        if let Some(&(until, member)) = state.timers.first()
            && until <= time.now().millis()
        {
            state.activate(member);
        }
        let (member, count) = state.rotation.next(wanted)?;
        let Member { ref queue, wakes, .. } = state.members[member];
        Some(Look { member, queue: queue.upgrade(), count, wakes })
    }

    /// Lets a member that was empty rest `until` its next timer, unless it has been woken since the look began.
    pub(super) fn rest(&self, look: &Look, until: Millis) {
        let State { members, rotation, timers } = &mut *self.state.lock();
        let member = &mut members[look.member];
        if member.wakes != look.wakes {
            return rotation.end_turn(look.member);
        }
        if member.rests_until.is_none() {
            rotation.remove(look.member);
            member.rests_until = Some(until);
            timers.extend((until != Millis::NEVER).then_some((until, look.member)));
        }
    }

    #[cold]
    pub(super) fn turn_to(&self, member: usize) {
        self.state.lock().rotation.turn_to(member);
    }

    pub(in crate::queue) fn wake(&self, member: usize) {
        self.state.lock().activate(member);
        self.deliverable.notify(1);
    }

    /// Follows each receive that goes away. A member is woken once however many messages it has, so each receiver
    /// wakes the next.
    #[inline]
    pub(super) fn hand_on(&self) {
        if self.deliverable.has_sleepers() && !self.state.lock().rotation.is_empty() {
            self.deliverable.notify(1);
        }
    }

    /// For a member whose queue has been dropped, and declared again.
    pub(super) fn replace(&self, member: usize, queue: &Arc<QueueState>) {
        self.state.lock().members[member].queue = Arc::downgrade(queue);
    }
}

impl State {
    fn activate(&mut self, index: usize) {
        let member = &mut self.members[index];
        member.wakes += 1;
        if let Some(until) = member.rests_until.take() {
            self.timers.remove(&(until, index));
            self.rotation.add(index);
        }
    }
}

/// It needs no alarm of its own, since a queue with watchers has one.
impl Waitable for Board {
    fn deliverable(&self) -> &Signal {
        &self.deliverable
    }

    fn next_timer(&self) -> Millis {
        self.state.lock().timers.first().map_or(Millis::NEVER, |first| first.0)
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        let members = std::mem::take(&mut self.state.lock().members);
        for queue in members.iter().filter_map(|member| member.queue.upgrade()) {
            queue.waiters.watchers.remove(self);
        }
    }
}
