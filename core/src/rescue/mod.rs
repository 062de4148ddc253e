//! What an operator reaches for on a bad day: [`verify`], [`inspect`], [`salvage`] and [`backup()`].
//!
//! Each blocks, reads a directory that no engine has open, and changes nothing in it, so the
//! directory may be read-only. A running engine is copied with [`Engine::backup`](crate::Engine::backup).
//!
//! ```
//! use leaseq::{Engine, QueueSpec, rescue};
//!
//! # let dir = tempfile::tempdir()?;
//! # let (data, copy) = (dir.path().join("data"), dir.path().join("copy"));
//! let engine = Engine::open(&data)?;
//! engine.declare(QueueSpec::new("jobs"))?.enqueue("resize 42")?;
//! engine.backup(&copy, |_progress| {})?;
//!
//! assert!(rescue::verify(&copy, |_| {})?.damage.is_empty());
//! assert_eq!(Engine::open(&copy)?.queue("jobs")?.stats()?.ready, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod backup;
mod inspect;
mod progress;
mod salvage;
pub(crate) mod snapshot;
mod verify;

pub use backup::{Copied, backup};
pub use inspect::{Entry, inspect};
pub use progress::{Progress, Stage};
pub use salvage::{Salvaged, salvage};
pub use verify::{Verified, verify};
