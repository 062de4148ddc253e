//! The models, one file for each structure.

mod admission;
mod append;
mod commit;
mod delivery;
mod delivery_ends;
mod flow;
mod follow;
mod lease;
mod reclaim;
mod recycle;
mod rig;
mod ring;
mod signal;
mod wake;

/// Runs `model` under every interleaving with at most `preemptions` forced thread switches.
/// `LOOM_MAX_PREEMPTIONS` overrides the bound, for a deeper run.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 100_000;
    let model = std::sync::Arc::new(model);
    builder.check(move || {
        let model = model.clone();
        spawn(move || {
            model();
            crate::pinning::end_execution();
        })
        .join()
        .unwrap();
    });
}

/// Starts a model thread. Loom's default stack is too small for the engine's calls.
fn spawn<T: Send + 'static>(
    run: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    loom::thread::Builder::new().stack_size(1 << 15).spawn(run).unwrap()
}
