//! Sorting the short lists that the loader has.

/// A stable insertion sort. Each use of the standard sorts would add about 10 kB to every program.
pub fn sort_short<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    for end in 1..items.len() {
        let own = key(&items[end]);
        let place = items[..end].partition_point(|other| key(other) <= own);
        (place..end).for_each(|index| items.swap(index, end));
    }
}

#[test]
fn it_agrees_with_the_standard_sort() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 0..50 {
        let mut ours: Vec<_> = (0..length).map(|index| (random.u8(..8), index)).collect();
        let mut expected = ours.clone();
        expected.sort_by_key(|item| item.0);
        sort_short(&mut ours, |item| item.0);
        assert_eq!(ours, expected);
    }
}
