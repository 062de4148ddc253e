//! MongoDB servers of our own on loopback.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use mongodb::bson::doc;

use super::postgres_server::retry;
use super::stores::Host;
use crate::peers::daemon::Daemon;

/// A replica set of three, or `None` if it is not installed. Each store gets a database.
pub(super) fn start(dir: &Path) -> Result<Option<Host>> {
    let mut members = Vec::new();
    for index in 0..3 {
        let home = dir.join(format!("mongod-{index}"));
        fs::create_dir(&home)?;
        let mut server = Command::new("mongod");
        server.args(["--replSet", "leaseq", "--bind_ip", "127.0.0.1", "--nounixsocket"]);
        // By default each would take half of the memory, and a twentieth of the disk.
        server.args(["--wiredTigerCacheSizeGB", "1", "--oplogSize", "1024"]);
        server.arg("--dbpath").arg(home).arg("--port");
        let Some(member) = Daemon::start(&mut server)? else { return Ok(None) };
        members.push(member);
    }
    let hosts: Vec<_> = members.iter().map(|member| member.addr.to_string()).collect();
    initiate(&hosts).context("the MongoDB replica set does not start")?;
    let hosts = hosts.join(",");
    Ok(Some(Host::new(members, move |name| Ok(format!("mongodb://{hosts}/{name}")))))
}

fn initiate(hosts: &[String]) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let first = format!("mongodb://{}/?directConnection=true", hosts[0]);
    let admin = runtime.block_on(mongodb::Client::with_uri_str(first))?.database("admin");
    let run = |command| Ok(runtime.block_on(admin.run_command(command).into_future())?);
    let members: Vec<_> = (0..).zip(hosts).map(|(id, it)| doc! { "_id": id, "host": it }).collect();
    run(doc! { "replSetInitiate": { "_id": "leaseq", "members": members } })?;
    // Left alone, they would wait ten seconds for their first election.
    retry(|| run(doc! { "replSetStepUp": 1 })).map(drop)
}
