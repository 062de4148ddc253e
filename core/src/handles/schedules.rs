//! An engine's schedules, as users hold them.

use super::engine::Engine;
use crate::error::Result;
use crate::schedule::{Schedule, Scheduled};

impl Engine {
    /// Sets a schedule, in place of any with its name. Waits for the disk in `Disk` mode.
    ///
    /// Each tick enqueues exactly once, across crashes too. A schedule whose timing is as before keeps its next tick,
    /// so a program may set its schedules at every start. Ticks are part of the engine's upkeep.
    ///
    /// ```
    /// use std::time::Duration;
    /// use leaseq::{Engine, ManualClock, QueueSpec, Schedule, When};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let clock = ManualClock::new();
    /// let engine = Engine::options().clock(clock.clone()).open(dir.path())?;
    /// let jobs = engine.declare(QueueSpec::new("jobs"))?;
    /// let nightly = Schedule::new("nightly", When::cron("30 3 * * *"), "jobs", "send reports");
    /// engine.schedule(nightly.zone("Europe/Berlin"))?;
    ///
    /// clock.advance(Duration::from_secs(24 * 60 * 60));
    /// assert_eq!(jobs.receive()?.payload(), "send reports");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) for a bad name, cron text, period or zone, and
    /// [`NoQueue`](crate::ErrorKind::NoQueue) if its queue has not been declared. Neither changes anything.
    pub fn schedule(&self, schedule: Schedule) -> Result<()> {
        self.shared().run(|| self.shared().schedules.set(self.shared(), &schedule))
    }

    /// The async twin of [`schedule`](Self::schedule).
    pub async fn schedule_async(&self, schedule: Schedule) -> Result<()> {
        self.shared().run_async(|| self.shared().schedules.set(self.shared(), &schedule)).await
    }

    /// Removes a schedule, and keeps the messages that it has enqueued. False if there is none with this name.
    pub fn unschedule(&self, name: &str) -> Result<bool> {
        self.shared().run(|| self.shared().schedules.remove(self.shared(), name))
    }

    /// The async twin of [`unschedule`](Self::unschedule).
    pub async fn unschedule_async(&self, name: &str) -> Result<bool> {
        self.shared().run_async(|| self.shared().schedules.remove(self.shared(), name)).await
    }

    /// Every schedule, in the order of their names. Never waits for the disk.
    pub fn schedules(&self) -> Result<Vec<Scheduled>> {
        self.shared().log.check().map(|()| self.shared().schedules.after("", usize::MAX))
    }
}
