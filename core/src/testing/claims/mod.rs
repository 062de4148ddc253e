//! Claims, on an engine that syncs and compacts only when told to.

mod loss;
mod prune;

use std::path::Path;

use crate::storage::Directory;
use crate::{Durability, Engine, EngineOptions, QueueSpec};

fn options(durability: Durability) -> EngineOptions {
    Engine::options().durability(durability).segment_bytes(4096)
}

fn open(options: &EngineOptions, directory: &Path) -> Engine {
    options.open_manual(Box::new(Directory::lock(directory).unwrap())).unwrap()
}

/// Fills about `segments` with records that nothing needs.
fn add_garbage(engine: &Engine, segments: usize) {
    let garbage = engine.declare(QueueSpec::new("garbage")).unwrap();
    (0..segments).for_each(|_| _ = garbage.enqueue(&[0_u8; 3500][..]).unwrap());
    garbage.purge().unwrap();
}
