//! How much of a new segment a caller makes itself.

use super::{Site, spec};

#[test]
fn caller_who_overtakes_upkeep_makes_only_small_segments() {
    let site = Site::new(spec());
    let largest = || {
        let files = std::fs::read_dir(site.directory.path()).unwrap().map(Result::unwrap);
        let segments = files.filter(|file| file.path().extension().is_some_and(|end| end == "log"));
        segments.map(|file| file.metadata().unwrap().len()).max().unwrap()
    };
    (0..2500).for_each(|_| _ = site.jobs.enqueue(&[7; 16 << 10]).unwrap());
    assert_eq!(largest(), 2 << 20);
    site.engine.prepare_manually().unwrap();
    assert!(largest() > 2 << 20);
}
