//! Cycles through the server, beside Redis Streams and beanstalkd.

use leaseq::Durability::{Disk, Process};

use crate::harness::{Chart, Plan, Round, Row};
use crate::load::wire::{self, Clients};
use crate::load::{dashboard, tls};
use crate::peers::{beanstalkd, canned, redis};

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "server",
        about: "server, Process, pipelines of 64",
        plan: |_| Ok(process(Clients::PIPELINED).floor("floor", canned::cycles)),
    },
    Row {
        name: "server-tls",
        about: "server with TLS, beside one without",
        plan: |_| {
            let plain = |round: Round<'_>| wire::cycles(round, Process, Clients::PIPELINED);
            Ok(Plan::default().ours("leaseq, TLS", tls::cycles).against("leaseq, plain", plain))
        },
    },
    Row {
        name: "server-watched",
        about: "server with an open dashboard",
        plan: |_| Ok(watched(false)),
    },
    Row {
        name: "server-watched-100k",
        about: "the same with 100,000 queues",
        plan: |_| Ok(watched(true)),
    },
    Row { name: "server-disk", about: "server, Disk, pipelines of 64", plan: |_| Ok(disk()) },
    Row {
        name: "server-single",
        about: "server, Process, one request at a time",
        plan: |_| Ok(process(Clients::SINGLE)),
    },
    Row {
        name: "server-crowd",
        about: "server, Process, 50 connections, one request at a time on each",
        plan: |_| Ok(process(Clients::CROWD)),
    },
];

fn process(clients: Clients) -> Plan {
    Plan::default()
        .ours("leaseq", move |round| wire::cycles(round, Process, clients))
        .against("Redis Streams, everysec", move |round| redis::cycles(round, "everysec", clients))
        .against("beanstalkd", move |round| beanstalkd::cycles(round, clients))
        .shown_in(Chart::Throughput)
}

fn watched(has_idle_queues: bool) -> Plan {
    Plan::default()
        .ours("leaseq, dashboard open", move |round| {
            dashboard::cycles(round, has_idle_queues, true)
        })
        .against("leaseq, no HTTP", move |round| dashboard::cycles(round, has_idle_queues, false))
}

fn disk() -> Plan {
    Plan::default()
        .ours("leaseq", |round| wire::cycles(round, Disk, Clients::PIPELINED))
        .against("Redis Streams, always", |round| {
            redis::cycles(round, "always", Clients::PIPELINED)
        })
        .shown_in(Chart::Throughput)
}
