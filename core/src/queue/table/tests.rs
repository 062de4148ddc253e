//! The table against a plain map of states, searched from end to end.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Entry, GroupName, NewEntry, Table};
use crate::api::QueueSpec;
use crate::clock::Millis;
use crate::collections::Hashed;
use crate::log::Position;
use crate::queue::rules::{Phase, Rules, Seq, Size, State, set_bits};

/// A state, the version last logged, and a position.
type Plain = BTreeMap<Seq, (State, u64, Position)>;

fn apply_timers(table: &mut Table, plain: &mut Plain, now: Millis, rules: &Rules) {
    if let Some((first, _)) = table.scan_for_due(now, rules) {
        table.break_off_scan(first);
    }
    while let Some((first, due)) = table.scan_for_due(now, rules) {
        for seq in set_bits(due).map(|index| first.plus(index)) {
            match table.get(seq).unwrap().state.when_due(rules) {
                Some(state) => table.set_state(seq, &state, false),
                None => _ = table.remove(seq, None),
            }
        }
    }
    plain.retain(|_, (state, ..)| {
        while state.due(rules) <= now {
            let Some(next) = state.when_due(rules) else { return false };
            *state = next;
        }
        true
    });
}

fn compare(table: &mut Table, plain: &Plain, from: Seq, rules: &Rules) {
    let entries = table.from(from).map(|(seq, entry)| (seq, entry.state, entry.position));
    assert!(entries.eq(plain.range(from..).map(|(&seq, it)| (seq, it.0.clone(), it.2))));
    let first = |is_it: &dyn Fn(Phase) -> bool| plain.range(from..).find(|it| is_it(it.1.0.phase));
    assert_eq!(table.next_dead(from), first(&|phase| phase == Phase::Dead).map(|it| *it.0));
    assert_eq!(table.next_alive(from), first(&|phase| phase != Phase::Dead).map(|it| *it.0));
    let unlogged = plain.iter().find(|(_, (state, logged, _))| state.version != *logged);
    assert_eq!(table.first_unlogged(), unlogged.map(|it| *it.0));
    let page = plain.keys().filter(|seq| seq.0 / 64 == from.0 / 64);
    assert_eq!(table.present(from.0 / 64), page.map(|seq| 1 << (seq.0 % 64)).sum::<u64>());

    let states = || plain.values().map(|it| &it.0);
    assert!(states().all(|state| table.due(rules) <= state.due(rules)));
    while table.earliest_return().is_some() && !table.confirm_earliest_return() {}
    let returned = states().filter(|state| state.phase == Phase::Ready && state.at != Millis(0));
    assert_eq!(table.earliest_return(), returned.map(|state| state.at).min());
}

#[test]
fn behaves_as_a_plain_map_of_states() {
    let spec = QueueSpec::new("q").max_attempts(2).discard_dead_after(Duration::from_millis(90));
    let rules = Rules::new(spec, false);
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut table, mut plain, mut now) = (Table::default(), Plain::new(), Millis(1 << 40));
        for step in 0..400 {
            let (seq, soon) = (Seq(random.u64(..40) * 5), now.plus(random.u64(1..60)));
            match (plain.get_mut(&seq), random.u8(..6)) {
                (None, choice) => {
                    let state = State::new(
                        (choice < 2).then_some(soon),
                        (choice % 2 == 0).then(|| now.plus(30)),
                    );
                    plain.insert(seq, (state.clone(), 0, Position(step)));
                    let (position, size) = (Position(step), Size::new(1, 0));
                    let entry = Entry { position, size, state: state.borrowed(), is_hidden: false };
                    let group =
                        random.bool().then(|| GroupName::Text(["g", "h"][random.usize(..2)]));
                    let tenant = random.bool().then(|| Hashed::new(["t", "u"][random.usize(..2)]));
                    table.insert(
                        seq,
                        NewEntry { entry, priority: choice, group, tenant, key: None },
                    );
                }
                (Some(_), 0) => {
                    assert!(table.remove(seq, None).is_some() && plain.remove(&seq).is_some())
                }
                (Some((.., position)), 1) => {
                    table.move_record(seq, *position, Position(step));
                    table.move_record(seq, *position, Position(u64::MAX));
                    *position = Position(step);
                }
                (Some((state, logged, _)), choice) => {
                    let note = ["ann", "bob"][random.usize(..2)].into();
                    *state = if choice < 5 {
                        state.leased(1, soon, Some(note))
                    } else {
                        state.dead(now, note, &rules)
                    };
                    *logged = state.version;
                    table.set_state(seq, state, true);
                }
            }
            if random.u8(..8) == 0 {
                now = now.plus(random.u64(..20));
                apply_timers(&mut table, &mut plain, now, &rules);
            }
            compare(&mut table, &plain, Seq(random.u64(..40) * 5), &rules);
        }
        plain.keys().for_each(|&seq| _ = table.remove(seq, None));
        while table.earliest_leftover().is_some() {
            table.forget_leftover(now);
        }
        assert_eq!((table.is_empty(), table.due(&rules)), (true, Millis::NEVER), "seed {seed}");
    }
}
