//! Several queues to receive from in one wait.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwapOption;

use super::engine::Engine;
use crate::api::{Lease, Receive};
use crate::call::driver::{self, WaitLimit};
use crate::call::{Done, Step};
use crate::engine::Shared;
use crate::error::{Error, Result};
use crate::limits;
use crate::queue::set::{self, Board, Rotation};
use crate::sync::locks::Mutex;

/// The names of several queues, each with a weight, to receive from in one wait on any store.
///
/// Queues that have messages take turns, and each gives as many in a turn as its weight. The set remembers whose turn
/// it is and, on an engine, which queues are empty. So make it once: clones share that.
///
/// ```
/// use leaseq::{Engine, QueueSet, QueueSpec, Receive};
///
/// # let dir = tempfile::tempdir()?;
/// let engine = Engine::open(dir.path())?;
/// engine.declare(QueueSpec::new("urgent"))?.enqueue_batch(["u1", "u2", "u3"])?;
/// engine.declare(QueueSpec::new("bulk"))?.enqueue("b1")?;
///
/// let set = QueueSet::weighted([("urgent", 2), ("bulk", 1)])?;
/// let leases = engine.receive_any(&set, Receive::up_to(10))?;
/// let queues: Vec<_> = leases.iter().map(|(queue, _)| *queue).collect();
/// assert_eq!(queues, ["urgent", "urgent", "bulk", "urgent"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct QueueSet(Arc<Members>);

struct Members {
    in_order: Vec<(Arc<str>, u32)>,
    indices: BTreeMap<Arc<str>, usize>,
    /// For the engine that was last asked.
    bound: ArcSwapOption<Bound>,
    /// For stores that have to be polled.
    rotation: Mutex<Rotation>,
}

struct Bound {
    engine: Weak<Shared>,
    board: Arc<Board>,
}

impl QueueSet {
    /// A set of 1 to 10,000 different queues, each of weight 1.
    pub fn new(queues: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        Self::weighted(queues.into_iter().map(|queue| (queue, 1)))
    }

    /// As [`new`](Self::new), with weights of at least 1.
    pub fn weighted(queues: impl IntoIterator<Item = (impl AsRef<str>, u32)>) -> Result<Self> {
        let (mut in_order, mut indices) = (Vec::new(), BTreeMap::new());
        for (index, (name, weight)) in queues.into_iter().enumerate() {
            limits::at_most("a set", index + 1, limits::SET_QUEUES, "queues")?;
            limits::name("queue", name.as_ref())?;
            let name = Arc::<str>::from(name.as_ref());
            if weight == 0 {
                return Err(Error::invalid(format!(
                    "the weight of queue {name:?} is 0; it must be at least 1"
                )));
            }
            if indices.insert(name.clone(), index).is_some() {
                return Err(Error::invalid(format!(
                    "queue {name:?} is in the set twice; name it once, with a weight"
                )));
            }
            in_order.push((name, weight));
        }
        if in_order.is_empty() {
            return Err(Error::invalid("a set has no queue; name at least one"));
        }
        let rotation = Rotation::new(in_order.iter().map(|member| member.1)).into();
        Ok(Self(Arc::new(Members { in_order, indices, bound: ArcSwapOption::empty(), rotation })))
    }

    /// Each queue's name and weight, in the order in which they were given.
    pub fn queues(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.0.in_order.iter().map(|(name, weight)| (&**name, *weight))
    }

    /// The set's own copy of a name, for a store of your own to answer with. `None` if it is no member's.
    pub fn member(&self, name: &str) -> Option<&str> {
        self.index_of(name).map(|index| &**self.name(index))
    }

    pub(crate) fn index_of(&self, name: &str) -> Option<usize> {
        self.0.indices.get(name).copied()
    }

    pub(crate) fn name(&self, index: usize) -> &Arc<str> {
        &self.0.in_order[index].0
    }

    pub(crate) fn rotation(&self) -> &Mutex<Rotation> {
        &self.0.rotation
    }

    #[inline]
    fn board(&self, shared: &Arc<Shared>) -> Result<Arc<Board>> {
        shared.log.check()?;
        match &*self.0.bound.load() {
            Some(bound) if bound.engine.as_ptr() == Arc::as_ptr(shared) => Ok(bound.board.clone()),
            _ => self.bind(shared),
        }
    }

    /// Receivers that race here each get a board that works, and the last one stays.
    #[cold]
    fn bind(&self, shared: &Arc<Shared>) -> Result<Arc<Board>> {
        let queues = self
            .queues()
            .map(|(name, _)| shared.catalog.named(name))
            .collect::<Result<Vec<_>>>()?;
        let board =
            Arc::new(Board::new(&queues, Rotation::new(self.queues().map(|member| member.1))));
        self.0
            .bound
            .store(Some(Bound { engine: Arc::downgrade(shared), board: board.clone() }.into()));
        Ok(board)
    }
}

impl fmt::Debug for QueueSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QueueSet").field(&self.0.in_order).finish()
    }
}

impl Engine {
    /// As [`Queue::receive_batch`](crate::Queue::receive_batch), from all the queues of a set. Each lease comes with
    /// the name of its queue. Queues that are empty cost it nothing.
    ///
    /// # Errors
    /// [`NoQueue`](crate::ErrorKind::NoQueue) if one of them has not been declared, or has been dropped.
    pub fn receive_any<'s>(
        &self,
        set: &'s QueueSet,
        request: Receive,
    ) -> Result<Vec<(&'s str, Lease)>> {
        let board = request.check().and_then(|()| set.board(self.shared()))?;
        let leases = driver::run(self.shared(), wait_limit(&board, &request), || {
            self.receive_any_step(set, &board, &request)
        })?;
        Ok(leases.unwrap_or_default())
    }

    /// The async twin of [`receive_any`](Self::receive_any).
    pub async fn receive_any_async<'s>(
        &self,
        set: &'s QueueSet,
        request: Receive,
    ) -> Result<Vec<(&'s str, Lease)>> {
        let board = request.check().and_then(|()| set.board(self.shared()))?;
        let step = || self.receive_any_step(set, &board, &request);
        let leases = driver::run_async(self.shared(), wait_limit(&board, &request), step).await?;
        Ok(leases.unwrap_or_default())
    }

    fn receive_any_step<'s>(
        &self,
        set: &'s QueueSet,
        board: &Arc<Board>,
        request: &Receive,
    ) -> Step<Done<Vec<(&'s str, Lease)>>> {
        let Shared { log, catalog, .. } = &**self.shared();
        log.check()?;
        set::receive(
            board,
            request.parts(),
            &log.time,
            |member| &**set.name(member),
            |name| catalog.named(name),
        )
        .map(Done::now)
    }
}

fn wait_limit<'b>(board: &'b Board, request: &Receive) -> WaitLimit<'b> {
    WaitLimit::on(board, request.parts().wait).spinning(request.parts().spin)
}
