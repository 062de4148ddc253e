//! `leaseq check` and `apply`.

use std::path::PathBuf;

use clap::Args;
use leaseq::{QueueManifest, Schedule};

use super::failure::Outcome;
use super::output::{self, Output};
use super::store_args::StoreArgs;
use super::units::counted;

#[derive(Debug, Args)]
pub(super) struct Manifest {
    /// A queues.json; `leaseq schema` describes it
    file: PathBuf,
}

impl Manifest {
    pub(super) fn check(self, output: &mut Output) -> Outcome {
        list(&QueueManifest::load(self.file)?, output)
    }

    pub(super) fn apply(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let manifest = QueueManifest::load(self.file)?;
        args.creating(|store| Ok(manifest.apply(store)?))?;
        list(&manifest, output)
    }
}

fn list(manifest: &QueueManifest, output: &mut Output) -> Outcome {
    let mut listing = output.listing();
    listing.add(manifest.queues())?;
    listing.finish("the manifest is valid, and declares no queues")?;
    let names: Vec<_> = manifest.schedules().iter().map(Schedule::name).collect();
    if !names.is_empty() && !output.is_json() {
        output::note(format_args!(
            "and {}: {}",
            counted(names.len(), "schedule"),
            names.join(", ")
        ));
    }
    Ok(())
}
