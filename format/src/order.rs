//! Sorting in little code.

/// A stable merge sort. Each use of the standard sorts would add about 10 kB to every program.
pub fn compact_sort<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    let mut order: Vec<_> = (0..items.len()).collect();
    merge_sort(&mut order, &|a, b| key(&items[a]) <= key(&items[b]));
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

fn merge_sort(order: &mut [usize], in_order: &dyn Fn(usize, usize) -> bool) {
    let middle = order.len() / 2;
    if middle == 0 {
        return;
    }
    merge_sort(&mut order[..middle], in_order);
    merge_sort(&mut order[middle..], in_order);
    let (halves, mut left, mut right) = (order.to_vec(), 0, middle);
    for slot in order {
        let is_left = right == halves.len() || left < middle && in_order(halves[left], halves[right]);
        let next = if is_left { &mut left } else { &mut right };
        *slot = halves[*next];
        *next += 1;
    }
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
