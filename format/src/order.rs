//! Sorting in little code.

use std::cmp::Ordering;

/// A stable sort. Each use of the standard sorts would add about 10 kB to every program, so all of these share one.
pub fn compact_sort<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    let mut order = sorted_places(items.len(), &|a, b| key(&items[a]).cmp(&key(&items[b])));
    // Follows each cycle of the permutation, and marks the places that it has filled.
    for start in 0..order.len() {
        let mut place = start;
        while order[place] != start {
            items.swap(place, order[place]);
            place = std::mem::replace(&mut order[place], place);
        }
        order[place] = place;
    }
}

#[inline(never)]
fn sorted_places(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order: Vec<_> = (0..count).collect();
    order.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    order
}

#[test]
fn it_agrees_with_the_standard_sort() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 0..50 {
        let mut ours: Vec<_> = (0..length).map(|index| (random.u8(..8), index)).collect();
        let mut expected = ours.clone();
        expected.sort_by_key(|item| item.0);
        compact_sort(&mut ours, |item| item.0);
        assert_eq!(ours, expected);
    }
}
