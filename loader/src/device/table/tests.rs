//! The table against a model that keeps a record for each byte, on generated constructs.

use super::*;
use crate::backend::Transfer;

const BASE: usize = 0x1000;

#[derive(Clone, Debug, PartialEq)]
struct Known {
    host: Range<usize>,
    /// Structured and dynamic.
    counts: [usize; 2],
}

#[derive(Clone, Default)]
struct Model(Vec<Known>);

impl Model {
    /// `Err` if the item's bytes do not all have one owner.
    fn owner(&self, item: &Argument) -> std::result::Result<Option<usize>, ()> {
        let of = |byte| self.0.iter().position(|known| known.host.contains(&byte));
        if item.range().all(|byte| of(byte) == of(item.address)) { Ok(of(item.address)) } else { Err(()) }
    }

    /// The host ranges that are copied.
    fn apply(
        &mut self,
        items: &[Argument],
        count: Count,
        entering: bool,
    ) -> std::result::Result<Vec<Range<usize>>, ()> {
        for item in items {
            if self.owner(item)?.is_none() && item.has(Argument::PRESENT) {
                return Err(());
            }
        }
        let old = self.0.len();
        let mut by_size = items.to_vec();
        by_size.sort_by_key(|item| std::cmp::Reverse(item.size));
        for item in by_size.iter().filter(|_| entering) {
            if self.owner(item)?.is_none() {
                self.0.push(Known { host: item.range(), counts: [0, 0] });
            }
        }
        let owned: Vec<_> = items.iter().filter_map(|item| Some((item, self.owner(item).unwrap()?))).collect();
        for (place, known) in self.0.iter_mut().enumerate() {
            let mine = || owned.iter().filter(move |(_, owner)| *owner == place);
            let steps = if count == Count::PerConstruct { mine().count().min(1) } else { mine().count() };
            let counter = &mut known.counts[usize::from(count != Count::Structured)];
            *counter = if entering { *counter + steps } else { counter.saturating_sub(steps) };
            if !entering && count != Count::Structured && mine().any(|(item, _)| item.has(Argument::DELETE)) {
                *counter = 0;
            }
        }
        let copied = owned.iter().filter(|&&(item, place)| match entering {
            true => item.has(Argument::TO) && (item.has(Argument::ALWAYS) || place >= old),
            false => item.has(Argument::FROM) && (item.has(Argument::ALWAYS) || self.0[place].counts == [0, 0]),
        });
        let copied = copied.map(|(item, _)| item.range()).collect();
        self.0.retain(|known| known.counts != [0, 0]);
        Ok(copied)
    }
}

fn host_ranges(plan: &Plan<()>) -> Vec<Range<usize>> {
    let start = |t: &Transfer| if t.direction == Direction::ToDevice { t.from } else { t.to } as usize;
    plan.transfers.iter().map(|transfer| start(transfer)..start(transfer) + transfer.size).collect()
}

#[test]
fn generated_constructs_agree_with_the_model() {
    let (mut refused, mut copies) = (0, 0);
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut table, mut model) = (Table::<()>::default(), Model::default());
        for _ in 0..60 {
            let item = |random: &mut fastrand::Rng| {
                let size = 1 << random.usize(..4);
                let flags = random.u32(..16) | if random.u8(..8) == 0 { Argument::PRESENT } else { 0 };
                Argument { address: BASE + random.usize(..32 / size) * size, size, flags }
            };
            let items: Vec<_> = (0..random.usize(1..4)).map(|_| item(&mut random)).collect();
            let count = [Count::Structured, Count::PerItem, Count::PerConstruct][random.usize(..3)];
            let (entering, mut plan, mut next) = (random.bool(), Plan::default(), model.clone());
            let result = match entering {
                true => table.enter((&items, &[]), count, |_| Ok((0x9000, ())), &mut plan, |_, _| {}),
                false => table.exit(&items, count, false, &mut plan),
            };
            let expected = next.apply(&items, count, entering);
            assert_eq!(result.map(|()| host_ranges(&plan)).map_err(drop), expected, "seed {seed}: {items:?}");
            match expected {
                Ok(ranges) => (model, copies) = (next, copies + ranges.len()),
                Err(()) => refused += 1,
            }
            let held = table.index.values().map(|&place| &table.mappings[place]);
            let held: Vec<_> =
                held.map(|m| Known { host: m.host.clone(), counts: [m.structured, m.dynamic] }).collect();
            model.0.sort_by_key(|known| known.host.start);
            assert_eq!(held, model.0, "seed {seed}");
        }
    }
    assert!(refused > 1000 && copies > 1000, "the generator reaches both outcomes");
}

#[test]
fn a_failed_allocation_leaves_nothing_behind() {
    let (mut table, mut plan) = (Table::<()>::default(), Plan::default());
    let items = [0, 64].map(|offset| Argument { address: BASE + offset, size: 8 + offset, flags: Argument::TO });
    let allocate = |size| if size == 8 { Err(error!(OutOfMemory, "full")) } else { Ok((0x9000, ())) };
    let error =
        table.enter((&items, &[]), Count::PerItem, allocate, &mut plan, |_, _| {}).map_err(Error::from).unwrap_err();
    assert_eq!(error.to_string(), "argument 1: full");
    assert!(table.mappings.is_empty() && table.index.is_empty() && plan.transfers.is_empty());
}

#[test]
fn copies_go_around_an_attached_pointer() {
    let (mut table, mut plan) = (Table::<()>::default(), Plan::default());
    table.associate(BASE..BASE + 32, 0x9000).unwrap();
    table.associate(0x2000..0x2010, 0xa000).unwrap();
    assert_eq!(table.attach(BASE + 8, 0x2004), Some((0x9008, 0xa004, None)));
    assert_eq!(table.attach(BASE + 8, 0x2004), None);
    table.update(&[Argument { address: BASE, size: 32, flags: Argument::FROM }], true, &mut plan).unwrap();
    assert_eq!(host_ranges(&plan), [BASE..BASE + 8, BASE + 16..BASE + 32]);
    assert_eq!(table.detach(BASE + 8, 0x2004, false), None);
    assert_eq!(table.detach(BASE + 8, 0x2004, false), Some((0x9008, 0x2004, None)));
}
