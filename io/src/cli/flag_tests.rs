//! Every flag of every command in every position, generated from clap's definition of them.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches};
use leaseq::{MessageId, Receipt};
use tracing::level_filters::LevelFilter;

use super::Arguments;

/// An argument's id and the words that give it.
type Given = (String, Vec<String>);

/// A value that `arg` takes. None is a host's name, so that nothing is looked up.
fn value_for(arg: &Arg) -> String {
    let id = MessageId::from_u128(1);
    let (id, receipt) = (id.to_string(), Receipt::new(id, 1).to_string());
    let named = arg.get_possible_values().into_iter().map(|value| value.get_name().to_owned());
    let others =
        ["1", "3", "1s", "a=b", "1/s", "2030-01-01T00:00:00Z", "127.0.0.1:1", &id, &receipt]
            .map(str::to_owned);
    let probe = Arg::new("value").value_parser(arg.get_value_parser().clone());
    let probe = clap::Command::new("probe").arg(probe);
    let is_taken = |value: &String| probe.clone().try_get_matches_from(["probe", value]).is_ok();
    named.chain(others).find(is_taken).unwrap_or_else(|| panic!("add a value that {arg} takes"))
}

/// Each way to write `flag`.
fn spellings(flag: &Arg) -> Vec<Vec<String>> {
    let long = flag.get_long().map(|long| (format!("--{long}"), "="));
    let short = flag.get_short().map(|short| (format!("-{short}"), ""));
    let spell = |(name, joint): (String, &str)| match flag.get_action().takes_values() {
        true => {
            let value = value_for(flag);
            vec![vec![format!("{name}{joint}{value}")], vec![name, value]]
        }
        false => vec![vec![name]],
    };
    long.into_iter().chain(short).flat_map(spell).collect()
}

fn given(arg: &Arg) -> Given {
    let words = match (arg.is_positional(), arg.is_last_set()) {
        (true, true) => vec!["--".into(), value_for(arg)],
        (true, false) => vec![value_for(arg)],
        (false, _) => spellings(arg).remove(0),
    };
    (arg.get_id().to_string(), words)
}

/// The values that the words give each argument of the command, or `None` if they are refused.
fn parse(root: &mut clap::Command, words: &[String]) -> Option<BTreeMap<String, Vec<OsString>>> {
    let matches = root.try_get_matches_from_mut(words).ok()?;
    Arguments::from_arg_matches(&matches).unwrap();
    let (mut command, mut own): (&clap::Command, &ArgMatches) = (root, &matches);
    while let Some((name, inner)) = own.subcommand() {
        (command, own) = (command.find_subcommand(name).unwrap(), inner);
    }
    let ids = command.get_arguments().map(|arg| arg.get_id().as_str());
    let is_given = |id: &&str| {
        own.ids().any(|it| it == id) && own.value_source(id) == Some(ValueSource::CommandLine)
    };
    let values = |id: &str| (id.into(), own.get_raw(id).unwrap().map(Into::into).collect());
    Some(ids.filter(is_given).map(values).collect())
}

/// Puts `flag` before each of `others` and after the last, and if it is global, before the command.
/// Every line must mean the same, with the flag as a flag. False if all are refused.
fn check(root: &mut clap::Command, command: &clap::Command, flag: &Arg, others: &[Given]) -> bool {
    let mut pieces = vec![vec!["leaseq".to_owned()], path(command)];
    pieces.extend(others.iter().map(|(_, words)| words.clone()));
    // What follows `--` is the program's.
    let last = pieces.iter().position(|words| words[0] == "--").unwrap_or(pieces.len());
    let mut expected = None;
    for spelling in spellings(flag) {
        for position in if flag.is_global_set() { 1 } else { 2 }..=last {
            let (front, back) = pieces.split_at(position);
            let words = [front.concat(), spelling.clone(), back.concat()].concat();
            let found = parse(root, &words);
            assert_eq!(&found, expected.get_or_insert_with(|| found.clone()), "{words:?}");
            let Some(found) = found else { continue };
            let mut ids: Vec<_> = others.iter().map(|(id, _)| id.as_str()).collect();
            ids.push(flag.get_id().as_str());
            ids.sort_unstable();
            assert_eq!(found.keys().collect::<Vec<_>>(), ids, "{words:?}");
        }
    }
    expected.flatten().is_some()
}

/// The command's arguments that must be given, and its first `optional` positional ones that need not.
fn operands(command: &clap::Command, optional: usize) -> Vec<Given> {
    let spare: Vec<_> = command.get_positionals().filter(|arg| !arg.is_required_set()).collect();
    let is_given =
        |arg: &&Arg| arg.is_required_set() || spare[..optional.min(spare.len())].contains(arg);
    command.get_arguments().filter(is_given).map(given).collect()
}

fn commands() -> (clap::Command, Vec<clap::Command>) {
    let mut root = Arguments::command();
    root.build();
    let outer = root.get_subcommands().filter(|it| it.get_name() != "help");
    let all = outer.flat_map(|it| it.get_subcommands().chain([it]));
    let commands =
        all.filter(|it| it.get_name() != "help" && !it.has_subcommands()).cloned().collect();
    (root, commands)
}

/// The words that name the command, such as `stream append`.
fn path(command: &clap::Command) -> Vec<String> {
    command.get_bin_name().unwrap().split(' ').skip(1).map(str::to_owned).collect()
}

#[test]
fn every_flag_of_every_command_means_the_same_in_every_position() {
    let (mut root, commands) = commands();
    let mut checked = 0;
    for command in &commands {
        let is_flag = |arg: &&Arg| !arg.is_positional() && arg.get_id() != "help";
        let flags: Vec<_> = command.get_arguments().filter(is_flag).collect();
        for &flag in &flags {
            let mut check_with = |companion: Option<&Arg>| {
                let taken = (0..=command.get_positionals().count()).filter(|&optional| {
                    let mut others = operands(command, optional);
                    others.splice(..0, companion.map(given));
                    others.retain(|(id, _)| flag.get_id() != id);
                    check(&mut root, command, flag, &others)
                });
                taken.count() > 0
            };
            // A flag may need another, as `--interval` does `--watch`.
            let is_taken = check_with(None) || flags.iter().any(|other| check_with(Some(other)));
            assert!(is_taken, "{} never takes {flag}", command.get_name());
            checked += 1;
        }
    }
    assert!(checked > 200, "only {checked} flags were found");
}

#[test]
fn no_operand_swallows_a_mistyped_flag() {
    let (mut root, commands) = commands();
    for (command, typo) in
        commands.iter().flat_map(|it| ["-9", "-q", "--nul"].map(|typo| (it, typo)))
    {
        for optional in 0..=command.get_positionals().count() {
            let mut words = [vec!["leaseq".to_owned()], path(command)].concat();
            words.extend(operands(command, optional).into_iter().flat_map(|(_, words)| words));
            words
                .insert(words.iter().position(|it| it == "--").unwrap_or(words.len()), typo.into());
            assert_eq!(parse(&mut root, &words), None, "{words:?}");
        }
    }
}

#[test]
fn every_command_logs_warnings() {
    let (mut root, commands) = commands();
    for command in commands {
        let mut words = [vec!["leaseq".to_owned()], path(&command)].concat();
        words.extend(operands(&command, 1).into_iter().flat_map(|(_, words)| words));
        let matches = root.try_get_matches_from_mut(&words).unwrap();
        let arguments = Arguments::from_arg_matches(&matches).unwrap();
        assert!(arguments.command.log_level() >= LevelFilter::WARN, "{words:?}");
    }
}
