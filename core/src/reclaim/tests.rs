//! The inventory and the census against plain maps.

use std::collections::{BTreeMap, BTreeSet};

use super::census::Census;
use super::sheet::Sheet;
use super::{Family, Inventory, Keys, Page, check_round_trip};
use crate::clock::Millis;

/// A subject, a segment, a family and a key.
type Plain = BTreeSet<(u32, u64, Family, u64)>;

fn plain(inventory: &Inventory) -> Plain {
    let each = inventory.shares().flat_map(|(subject, share)| {
        let keys = share.keys.pages().iter().flat_map(|page| page.keys());
        keys.map(move |key| (subject, share.segment, share.family, key))
    });
    each.collect()
}

#[test]
fn inventory_agrees_with_a_plain_set_and_survives_its_listing() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut inventory, mut model) = (Inventory::default(), Plain::new());
        for segment in (0..30).map(|step| 1 + step / 10) {
            let (mut sheet, mut added) = (Sheet::default(), Plain::new());
            for _ in 0..rng.usize(..6) {
                let (subject, family) = (rng.u32(..3), Family::ALL[rng.usize(..4)]);
                let (first, count) =
                    (rng.u64(..300) << rng.choice([0, 0, 50]).unwrap(), rng.u32(1..200));
                sheet.add(subject, Keys { family, first, count, bytes: 16 << rng.u32(..8) });
                added.extend(
                    (first..first + u64::from(count)).map(|key| (subject, segment, family, key)),
                );
            }
            sheet
                .into_shares(segment)
                .for_each(|(subject, share)| inventory.add_newest(subject, share));
            model.retain(|it| {
                it.2 != Family::State || !added.contains(&(it.0, segment, it.2, it.3))
            });
            model.append(&mut added);

            let (subject, floor) = (rng.u32(..3), rng.u64(..300));
            let clear = |_, _, pages: &mut [Page]| {
                pages.iter_mut().for_each(|page| page.remove_below(floor));
                Ok::<_, ()>(())
            };
            inventory.retain(subject, |_| true, clear).unwrap();
            model.retain(|it| it.0 != subject || it.3 >= floor);
            assert_eq!(plain(&inventory), model, "seed {seed}");
            assert_eq!(
                inventory.total_live_bytes(),
                inventory.shares().map(|it| it.1.bytes).sum::<u64>()
            );
        }
        let mut listing = inventory.encode(3);
        model.retain(|it| it.1 < 3);
        assert_eq!(plain(&Inventory::decode(&listing, &[1, 2]).unwrap()), model);
        assert!(check_round_trip(&listing) && !check_round_trip(&listing[..listing.len() - 1]));
        for _ in 0..20 {
            let index = rng.usize(..listing.len());
            listing[index] = rng.u8(..);
            check_round_trip(&listing);
        }
    }
}

#[test]
fn census_visits_only_the_subjects_that_have_changed_or_are_due() {
    let (mut rng, mut census) = (fastrand::Rng::with_seed(1), Census::default());
    let (mut due, mut messages) = (BTreeMap::new(), BTreeMap::new());
    for now in 1..2000 {
        for (subject, count) in [(); 2].map(|()| (rng.u32(..100), rng.u64(..3))) {
            messages.insert(subject, count);
            if rng.bool() && count == 0 {
                census.forget(subject);
                due.remove(&subject);
            } else {
                census.count(subject, count);
                due.insert(subject, now);
            }
        }
        assert_eq!(census.messages(), messages.values().sum::<u64>());
        let expected: BTreeSet<_> = due.iter().filter(|it| *it.1 <= now).map(|it| *it.0).collect();
        let mut visited = BTreeSet::new();
        census.begin_round(Millis(now));
        while let Some(subject) = census.next() {
            assert!(visited.insert(subject));
            let next = rng.bool().then(|| now - 1 + rng.u64(..50));
            census.schedule(subject, next.map(Millis));
            due.insert(subject, next.unwrap_or(u64::MAX));
        }
        assert_eq!(visited, expected);
    }
}
