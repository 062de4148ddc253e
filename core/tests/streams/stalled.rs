//! What a follower holds while nobody asks it for anything.

use std::time::Duration;

use leaseq::{Bytes, Durability, Follower, StreamPosition, Update};

use crate::rig::{Rig, drain};

fn deltas(follower: &mut Follower) -> Vec<Bytes> {
    let updates = std::iter::from_fn(|| follower.try_receive().unwrap());
    updates
        .filter_map(|update| if let Update::Delta(it) = update { Some(it) } else { None })
        .collect()
}

#[cfg(target_os = "linux")]
#[test]
fn stalled_followers_keep_no_deleted_segment_mapped() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.stream();
    let mapped_and_deleted = || {
        let (maps, dir) = (std::fs::read_to_string("/proc/self/maps").unwrap(), rig.dir.path());
        let is_ours = |line: &&str| line.contains(dir.to_str().unwrap());
        maps.lines().filter(is_ours).filter(|line| line.ends_with("(deleted)")).count()
    };
    let mut followers = Vec::new();
    for payload in ["a", "b", "c"] {
        let [mut peeking, mut waiting, mut reading] = [(); 3].map(|()| stream.follow(0).unwrap());
        stream.append_batch([payload; 2]).unwrap();
        while matches!(peeking.peek().unwrap(), Some(Update::Tip(_))) {
            peeking.consume();
        }
        waiting.wait().unwrap();
        reading.receive().unwrap();
        followers.extend([
            peeking,
            waiting,
            reading,
            stream.follow(StreamPosition::OLDEST).unwrap(),
        ]);
        crate::rig::compact(&rig);
    }
    // A segment is unmapped some time after it is deleted, once no thread can be reading it.
    let is_unmapped = |_| {
        std::thread::sleep(Duration::from_millis(5));
        mapped_and_deleted() == 0
    };
    assert!((0..4000).any(is_unmapped), "{} are still mapped", mapped_and_deleted());
    for follower in &mut followers {
        assert!(drain(follower).contains("5:c"));
        assert_eq!(follower.position().seq(), 6);
    }
}

#[test]
fn follower_keeps_a_bounded_number_of_deltas_whatever_its_capacity() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.stream();
    let mut follower = stream.follow_with_capacity(0, 1 << 22).unwrap();
    (0..70_000).for_each(|number| assert_eq!(stream.emit(number.to_string()).unwrap(), 1));
    let kept = deltas(&mut follower);
    assert!(kept.iter().cloned().eq((70_000 - 65_536..70_000).map(|it| it.to_string())));

    (1..=6).for_each(|extra| _ = stream.emit(vec![0; (15 << 20) + extra]).unwrap());
    assert!(deltas(&mut follower).iter().map(|delta| delta.len() - (15 << 20)).eq(3..=6));
    assert_eq!(stream.stats().unwrap().evictions, 70_000 - 65_536 + 2);
}

#[test]
fn events_evict_any_number_of_deltas_a_slice_at_a_time() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.stream();
    let mut follower = stream.follow_with_capacity(0, 5000).unwrap();
    follower.receive().unwrap();
    (0..5000).for_each(|number| _ = stream.emit(number.to_string()).unwrap());
    stream.append_batch([""; 4998]).unwrap();
    assert_eq!(stream.stats().unwrap().evictions, 4998);

    let mut polls = 0;
    let first = {
        let mut next = std::pin::pin!(follower.receive_async());
        futures_lite::future::block_on(std::future::poll_fn(|cx| {
            polls += 1;
            next.as_mut().poll(cx)
        }))
    };
    assert_eq!((first.unwrap(), polls), (Update::Delta("4998".into()), 4998 / 32));
    assert_eq!(deltas(&mut follower), ["4999"]);
    assert_eq!(follower.position().seq(), 4998);
}

#[test]
fn stats_list_every_name_across_their_pages() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.stream();
    for count in 1..=600 {
        stream.commit_position(&format!("{count:03}"), 0).unwrap();
        if [255, 256, 257, 512, 600].contains(&count) {
            let names = stream.stats().unwrap().positions.into_iter().map(|named| named.name);
            assert!(names.eq((1..=count).map(|name| format!("{name:03}"))));
        }
    }
}
