//! The table against a model that keeps a record for each byte, on generated constructs.

use super::*;
use crate::backend::{Direction, Transfer};
use crate::timeline::{Timeline, Users};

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

/// Has a block of any size but 13.
struct Caller(&'static Timeline);

impl Caller {
    fn new() -> Self {
        Self(Timeline::leak(false))
    }

    fn finish(&self) {
        self.0.issue();
        self.0.last().complete();
    }

    fn enter(&mut self, table: &mut Table, items: &[Argument], count: Count) -> Result<Plan, Refusal> {
        let mut plan = Plan::default();
        table.enter(&Data::of(items, count), self, &mut plan, &mut vec![0; items.len()]).map(|()| plan)
    }

    fn exit(&mut self, table: &mut Table, items: &[Argument], count: Count) -> Result<Plan, Refusal> {
        let mut plan = Plan::default();
        table.exit(&Data::of(items, count), true, self, &mut plan).map(|()| plan)
    }
}

impl Submitter for Caller {
    fn event(&mut self) -> Event {
        self.0.next()
    }

    fn block(&mut self, size: usize) -> Option<Block> {
        (size != 13).then(|| Block { address: 0x9000, size, users: Users::default() })
    }
}

fn host_ranges(plan: &Plan) -> Vec<Range<usize>> {
    let start = |t: &Transfer| if t.direction == Direction::ToDevice { t.from } else { t.to } as usize;
    plan.transfers.iter().map(|transfer| start(transfer)..start(transfer) + transfer.size).collect()
}

#[test]
fn generated_constructs_agree_with_the_model() {
    let (mut refused, mut copies) = (0, 0);
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut table, mut model) = (Table::default(), Model::default());
        let mut caller = Caller::new();
        for _ in 0..60 {
            let item = |random: &mut fastrand::Rng| {
                let size = 1 << random.usize(..4);
                let flags = random.u32(..16) | if random.u8(..8) == 0 { Argument::PRESENT } else { 0 };
                Argument { address: BASE + random.usize(..32 / size) * size, size, flags }
            };
            let items: Vec<_> = (0..random.usize(1..4)).map(|_| item(&mut random)).collect();
            let count = [Count::Structured, Count::PerItem, Count::PerConstruct][random.usize(..3)];
            let (entering, mut next) = (random.bool(), model.clone());
            let result = if entering { Caller::enter } else { Caller::exit }(&mut caller, &mut table, &items, count);
            caller.finish();
            let expected = next.apply(&items, count, entering);
            assert_eq!(result.map(|plan| host_ranges(&plan)).map_err(drop), expected, "seed {seed}: {items:?}");
            match expected {
                Ok(ranges) => (model, copies) = (next, copies + ranges.len()),
                Err(()) => refused += 1,
            }
            let held = table.by_host.values().map(|&place| &table.mappings[place]);
            let held: Vec<_> =
                held.map(|m| Known { host: m.host.clone(), counts: [m.structured, m.dynamic] }).collect();
            model.0.sort_by_key(|known| known.host.start);
            assert_eq!(held, model.0, "seed {seed}");
        }
    }
    assert!(refused > 1000 && copies > 1000, "the generator reaches both outcomes");
}

#[test]
fn a_lack_of_memory_leaves_nothing_behind() {
    let mut table = Table::default();
    let items = [(0, 13), (64, 32), (128, 13)].map(|(offset, size)| Argument {
        address: BASE + offset,
        size,
        flags: Argument::TO,
    });
    let refusal = Caller::new().enter(&mut table, &items, Count::PerItem);
    assert!(matches!(refusal, Err(Refusal::NeedsMemory(lacking)) if lacking == [(0, 13), (2, 13)]));
    assert!(table.mappings.is_empty() && table.by_host.is_empty() && table.by_device.is_empty());
}

#[test]
fn a_second_thread_follows_the_first_into_the_device_and_out_of_it() {
    let (mut table, mut first, mut second) = (Table::default(), Caller::new(), Caller::new());
    let (items, count) =
        ([Argument { address: BASE, size: 8, flags: Argument::TO | Argument::FROM }], Count::Structured);
    let follows = |plan: Result<Plan, Refusal>, other: &Caller| {
        plan.ok().unwrap().after.iter().filter(|event| event.is_on(other.0)).map(|event| event.step).max()
    };
    assert!(first.enter(&mut table, &items, count).is_ok());
    assert!(matches!(second.enter(&mut table, &items, count), Err(Refusal::BeingFilled(_))));
    first.0.issue();
    assert_eq!(follows(second.enter(&mut table, &items, count), &first), Some(1));
    assert!(first.exit(&mut table, &items, count).is_ok_and(|plan| plan.transfers.is_empty()));
    assert_eq!(follows(second.exit(&mut table, &items, count), &first), Some(2));
    assert!(matches!(first.enter(&mut table, &items, count), Err(Refusal::BeingCopiedBack(_))));
    second.finish();
    assert!(first.enter(&mut table, &items, count).is_ok());
}

#[test]
fn copies_go_around_an_attached_pointer() {
    let (mut table, mut plan, mut caller) = (Table::default(), Plan::default(), Caller::new());
    table.associate(BASE..BASE + 32, 0x9000).unwrap();
    table.associate(0x2000..0x2010, 0xa000).unwrap();
    let written = |plan: &Plan| Vec::from_iter(plan.writes.iter().map(|write| (write.to, write.words[0])));
    for _ in 0..2 {
        assert!(table.attach(BASE + 8, 0x2004, &mut caller, &mut plan).is_ok());
        caller.finish();
    }
    let items = [Argument { address: BASE, size: 32, flags: Argument::FROM }];
    assert!(table.update(&Data::of(&items, Count::PerItem), &mut caller, &mut plan).is_ok());
    assert_eq!(host_ranges(&plan), [BASE..BASE + 8, BASE + 16..BASE + 32]);
    for _ in 0..2 {
        assert_eq!(written(&plan), [(0x9008, 0xa004)]);
        assert!(table.detach(BASE + 8, 0x2004, false, &mut caller, &mut plan).is_ok());
    }
    assert_eq!(written(&plan)[1..], [(0x9008, 0x2004)]);
}

#[test]
fn a_device_address_leads_back_even_past_an_alias() {
    let mut table = Table::default();
    table.associate(BASE..BASE + 64, 0x9000).unwrap();
    table.associate(0x2000..0x2008, 0x9010).unwrap();
    assert_eq!(
        [0x8fff, 0x9011, 0x9020, 0x9040].map(|at| table.host_address(at)),
        [None, Some(0x2001), Some(BASE + 0x20), None]
    );
}
