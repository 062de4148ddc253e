//! The thread that serves HTTP.

use std::io;
use std::rc::Rc;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::{LocalSet, spawn_local};

use super::port::{Port, Site};
use super::{Backend, State};

pub(crate) struct Http {
    runtime: Runtime,
    ports: Vec<Port>,
    backend: Backend,
}

impl Http {
    pub(crate) fn new(ports: Vec<Port>, backend: Backend) -> io::Result<Self> {
        Ok(Self { runtime: Builder::new_current_thread().enable_all().build()?, ports, backend })
    }

    /// Serves until the sender of `has_ended` is dropped, and then drops every connection.
    pub(crate) fn run(self, has_ended: oneshot::Receiver<()>) -> io::Result<()> {
        let Self { runtime, ports, backend } = self;
        let state = Rc::new(State {
            backend,
            downloads: Default::default(),
            scrapes: Default::default(),
            sessions: Default::default(),
            survey: Default::default(),
        });
        LocalSet::new().block_on(&runtime, async {
            for port in ports {
                if port.site() == Site::Dashboard {
                    let state = state.clone();
                    spawn_local(async move { state.survey.run(&state.backend.served).await });
                }
                spawn_local(port.accept(state.clone())?);
            }
            has_ended.await.ok();
            Ok(())
        })
    }
}
