//! The delivery queue against a plain model, on seeded steps.

mod model;

use leaseq::delivery::Class;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::model::{Ending, Send, Step};

fn send(keys: u8) -> impl Strategy<Value = Send> {
    let class = prop_oneof![
        3 => Just(Class::Enduring),
        1 => Just(Class::Control),
        16 => Just(Class::Ephemeral),
    ];
    let key = proptest::option::weighted(0.7, 0..keys);
    prop_oneof![
        2000 => (class, key).prop_map(|(class, key)| Send::Enqueue(class, key)),
        6 => Just(Send::Repair),
        4 => Just(Send::Clear),
        1 => Just(Send::Close),
    ]
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    (1..40_u8, 2..30_u32).prop_flat_map(|(keys, sending)| {
        let ending =
            prop_oneof![4 => Just(Ending::Consume), 3 => Just(Ending::Drop), 1 => Just(Ending::Leak)];
        let step = prop_oneof![
            sending => send(keys).prop_map(Step::Send),
            2 => Just(Step::Next),
            2 => (vec(send(keys), 0..4), ending).prop_map(|(sends, end)| Step::Head(sends, end)),
        ];
        vec(step, 0..500)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn queue_agrees_with_the_model(capacity in prop_oneof![1..6_usize, 6..80_usize], steps in steps()) {
        model::check(capacity, &steps);
    }
}
