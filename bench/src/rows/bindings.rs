//! The plain cycle from C and from Python. The programs are in `bench/programs`, and each prints its rate.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::takeover::start_owner;
use crate::harness::metric::RATE;
use crate::harness::{Figures, Plan, Round, Row};
use crate::load::cycle;
use crate::peers::daemon::say_missing;

pub(super) const ROWS: &[Row] = &[
    Row { name: "c", about: "the plain cycle from C", plan: c_plan },
    Row {
        name: "python",
        about: "the plain cycle from Python, owning and attached",
        plan: |_| Ok(python_plan()),
    },
];

fn c_plan(dir: &Path) -> Result<Plan> {
    let shared = r#"$(pkg-config --libs leaseq) -Wl,-rpath,"$lib""#;
    let plan = Plan::default()
        .ours("C, shared library", c(&dir.join("shared"), shared)?)
        .against("Rust", cycle::plain);
    Ok(plan
        .ours("C, static", c(&dir.join("static"), r#""$lib/libleaseq.a" -lpthread -lm -ldl"#)?)
        .ratio(RATE))
}

/// Builds `program`. `link` is the shell's words for the library, whose folder is `$lib`.
fn c(program: &Path, link: &str) -> Result<impl FnMut(Round<'_>) -> Result<Figures> + use<>> {
    let (program, is_installed) =
        (program.to_owned(), succeeds(Command::new("pkg-config").args(["--exists", "leaseq"])));
    if is_installed {
        fs::write(program.with_extension("c"), include_str!("../../programs/cycle.c"))?;
        let build = format!(
            r#"lib=$(pkg-config --variable=libdir leaseq); cc -O2 "$0.c" $(pkg-config --cflags leaseq) {link} -o "$0""#
        );
        ensure!(
            Command::new("sh").args(["-c", &build]).arg(&program).status()?.success(),
            "cycle.c does not build"
        );
    }
    Ok(move |round: Round<'_>| match is_installed {
        true => rate(&mut Command::new(&program), round),
        false => Ok(missing("bindings/c")),
    })
}

fn python_plan() -> Plan {
    let attached = |round: Round<'_>| {
        let (mut owner, figures) = (start_owner(round.dir)?, python("leaseq", round));
        owner.wait()?;
        figures
    };
    let with_peers = |plan: Plan| {
        plan.against("litequeue", |round| python("litequeue", round))
            .against("persist-queue", |round| python("persistqueue", round))
    };
    let plan = with_peers(Plan::default().ours("owning", |round| python("leaseq", round)));
    with_peers(plan.ours("attached", attached))
}

fn python(module: &str, round: Round<'_>) -> Result<Figures> {
    if !succeeds(Command::new("python3").args(["-c", &format!("import {module}")])) {
        return Ok(missing(&format!("the Python module {module}")));
    }
    let mut command = Command::new("python3");
    command.args(["-c", include_str!("../../programs/cycle.py"), module]);
    rate(&mut command, round)
}

pub(super) fn succeeds(command: &mut Command) -> bool {
    command.stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

pub(super) fn missing(name: &str) -> Figures {
    say_missing(name);
    Figures::default()
}

fn rate(command: &mut Command, round: Round<'_>) -> Result<Figures> {
    printed_rate(command.arg(round.dir).arg(round.time.as_secs_f64().to_string()))
}

pub(super) fn printed_rate(command: &mut Command) -> Result<Figures> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(
        output.status.success(),
        "{:?} has ended with {}",
        command.get_program(),
        output.status
    );
    let rate: f64 =
        String::from_utf8_lossy(&output.stdout).trim().parse().context("it has printed no rate")?;
    Ok(Figures::default().with(RATE, rate))
}
