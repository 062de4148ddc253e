//! Opening and closing, and the handles that belong to an engine.

use std::collections::BTreeMap;
use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use leaseq::internal::{Mutex, PerProcess};
use leaseq::{Queue, QueueStore, Stream, UpkeepBudget, UpkeepLeft};
use leaseq_io::{AnyStore, Client, SharedEngine, StoreUrl};

use crate::handles::{Handle, Object};
use crate::named::{Named, Subject};
use crate::options::{OpenOptions, QueueOptions, StreamOptions};
use crate::pointers::{In, Out, Text};
use crate::status::{Outcome, Status, call, invalid};

pub(crate) struct Opened {
    pub(crate) store: AnyStore,
    queues: Names<Queue>,
    streams: Names<Stream>,
}

/// A forked child starts its own. Its parent's handles go on working there, through their store.
struct Names<T>(PerProcess<Mutex<BTreeMap<String, Handle<Named<T>>>>>);

impl Object for Opened {
    const NAME: &str = "engine";
}

impl Opened {
    fn handle(store: AnyStore) -> Handle<Self> {
        Handle::new(Self {
            store,
            queues: Names(PerProcess::new()),
            streams: Names(PerProcess::new()),
        })
    }
}

impl<T: Subject> Names<T>
where
    Named<T>: Object,
{
    fn handle(&self, engine: Handle<Opened>, store: &AnyStore, name: &str) -> Handle<Named<T>> {
        let mut names = self.0.get_or_init(Mutex::default).lock();
        *names
            .entry(name.into())
            .or_insert_with(|| Handle::new(Named::new(engine, store.clone(), name)))
    }

    fn free(&self) -> Outcome {
        let names = std::mem::take(&mut *self.0.get_or_init(Mutex::default).lock());
        names.into_values().try_for_each(|handle| handle.free(|_| Ok(())))
    }
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_open(
    directory: Text,
    options: In<OpenOptions>,
    engine: Out<Handle<Opened>>,
) -> Status {
    call(|| {
        let directory =
            OsStr::from_bytes(directory.bytes().ok_or_else(|| invalid("the directory is NULL"))?);
        let engine = engine.required("the place for the engine")?;
        engine.set(Opened::handle(match options.options()?.engine()? {
            (options, true) => options.open(directory)?.into(),
            (options, false) => SharedEngine::options().engine(options).open(directory)?.into(),
        }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_open_url(url: Text, engine: Out<Handle<Opened>>) -> Status {
    call(|| {
        let url: StoreUrl = url.required("the URL")?.parse()?;
        engine
            .required("the place for the engine")?
            .set(Opened::handle(url.open_any(Client::options())?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_close(engine: Handle<Opened>) -> Status {
    call(|| engine.free(|it| it.store.close().and(it.queues.free()).and(it.streams.free())))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_is_owner(engine: Handle<Opened>, is_owner: Out<c_int>) -> Status {
    call(|| engine.with(|it| Ok(it.store.engine().is_some().into())).map(|it| is_owner.set(it)))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_sync(engine: Handle<Opened>) -> Status {
    call(|| engine.with(|it| it.store.sync()))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_run_upkeep(
    engine: Handle<Opened>,
    budget_us: u64,
    may_wait: c_int,
    left: Out<c_int>,
) -> Status {
    let budget =
        UpkeepBudget::new(Duration::from_micros(budget_us)).may_wait_for_disk(may_wait != 0);
    let run = |it: &Opened| match it
        .store
        .engine()
        .map(|engine| engine.run_upkeep(budget))
        .transpose()?
    {
        None | Some(UpkeepLeft::Nothing) => Ok(0),
        Some(UpkeepLeft::DiskSteps) => Ok(2),
        Some(_) => Ok(1),
    };
    call(|| engine.with(run).map(|it| left.set(it)))
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_declare(
    engine: Handle<Opened>,
    name: Text,
    options: In<QueueOptions>,
    queue: Out<Handle<Named<Queue>>>,
) -> Status {
    call(|| {
        let (name, queue) =
            (name.required("the name")?, queue.required("the place for the queue")?);
        engine.with(|it| {
            it.store.declare(options.options()?.spec(name)?)?;
            queue.set(it.queues.handle(engine, &it.store, name));
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_find_queue(
    engine: Handle<Opened>,
    name: Text,
    queue: Out<Handle<Named<Queue>>>,
) -> Status {
    call(|| {
        let (name, queue) =
            (name.required("the name")?, queue.required("the place for the queue")?);
        engine.with(|it| {
            it.store.spec(name).map(|_| queue.set(it.queues.handle(engine, &it.store, name)))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_declare_stream(
    engine: Handle<Opened>,
    name: Text,
    options: In<StreamOptions>,
    stream: Out<Handle<Named<Stream>>>,
) -> Status {
    call(|| {
        let (name, stream) =
            (name.required("the name")?, stream.required("the place for the stream")?);
        engine.with(|it| {
            it.store.declare_stream(options.options()?.spec(name)?)?;
            stream.set(it.streams.handle(engine, &it.store, name));
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn leaseq_find_stream(
    engine: Handle<Opened>,
    name: Text,
    stream: Out<Handle<Named<Stream>>>,
) -> Status {
    call(|| {
        let (name, stream) =
            (name.required("the name")?, stream.required("the place for the stream")?);
        engine.with(|it| {
            it.store
                .stream_spec(name)
                .map(|_| stream.set(it.streams.handle(engine, &it.store, name)))
        })
    })
}
