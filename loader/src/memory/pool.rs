//! Device memory that has been given up, kept to be used again: a driver's free waits for the whole GPU.
//!
//! This only keeps the books. A block may come here while work still uses it. Until that has ended, only later work on
//! the same stream can have it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::backend::{ALIGNMENT, Address, Properties};
use crate::error::Result;
use crate::timeline::{Timeline, Users};
use crate::{environment, sync::lock};

/// One allocation of the driver's.
pub struct Block {
    pub address: Address,
    pub size: usize,
    pub users: Users,
}

pub struct Pool {
    state: Mutex<State>,
    /// Held while blocks are on their way from here to the driver, so that nobody takes the device for full.
    pub(super) freeing: Mutex<()>,
    /// Whether sizes are rounded up, so that more blocks fit.
    rounds: bool,
    /// The most that may be waiting for work to end before a new allocation waits too.
    most_busy: usize,
}

#[derive(Default)]
struct State {
    /// The most idle bytes that it keeps.
    limit: usize,
    /// By size.
    idle: BTreeMap<usize, Vec<Block>>,
    idle_bytes: usize,
    /// By the timeline of their latest user, and by size.
    busy: BTreeMap<(usize, usize), Vec<Block>>,
    busy_bytes: usize,
}

impl Pool {
    /// A CPU keeps nothing idle: `malloc` is its pool.
    pub fn new(device: &Properties) -> Result<Self> {
        let quarter = device.memory as usize / 4;
        let asked = environment::bytes("UNIBIN_POOL_SIZE", 1)?;
        let limit = if device.kind.is_gpu() { asked.unwrap_or(device.memory as usize / 16) } else { 0 };
        Ok(Self {
            state: Mutex::new(State { limit, ..State::default() }),
            freeing: Mutex::default(),
            rounds: limit > 0,
            most_busy: quarter,
        })
    }

    /// The size of the blocks that serve for `size` bytes. It wastes less than a page.
    pub fn block_size(&self, size: usize) -> usize {
        const PAGE: usize = 4096;
        match size {
            _ if !self.rounds => size,
            ..PAGE => size.max(ALIGNMENT).next_power_of_two(),
            _ => size.checked_next_multiple_of(PAGE).unwrap_or(size),
        }
    }

    pub fn take(&self, size: usize, timeline: Option<&Timeline>) -> Option<Block> {
        let (size, state) = (self.block_size(size), &mut *lock(&self.state));
        let in_order = timeline.and_then(|own| {
            pop(&mut state.busy, (own.id(), size), |block| block.users.unfinished().all(|user| user.is_on(own)))
        });
        in_order
            .inspect(|_| state.busy_bytes -= size)
            .or_else(|| pop(&mut state.idle, size, |_| true).inspect(|_| state.idle_bytes -= size))
    }

    pub fn put(&self, block: Block) {
        lock(&self.state).put(block);
    }

    /// Looks again at the blocks that were waiting for `timeline`, which has come further.
    pub fn settle(&self, timeline: &Timeline) {
        let state = &mut *lock(&self.state);
        let keys: Vec<_> =
            state.busy.range((timeline.id(), 0)..=(timeline.id(), usize::MAX)).map(|(&key, _)| key).collect();
        for key in keys {
            for block in state.busy.remove(&key).unwrap_or_default() {
                state.busy_bytes -= block.size;
                state.put(block);
            }
        }
    }

    pub fn is_far_behind(&self) -> bool {
        lock(&self.state).busy_bytes > self.most_busy
    }

    pub fn is_empty(&self) -> bool {
        let state = lock(&self.state);
        state.idle_bytes + state.busy_bytes == 0
    }

    pub fn has_surplus(&self) -> bool {
        let state = lock(&self.state);
        state.idle_bytes > state.limit
    }

    /// The idle blocks: `all`, or those beyond the limit. The largest go first, since allocating is the least of what
    /// they cost to use.
    pub fn take_idle(&self, all: bool) -> Vec<Block> {
        let (state, mut surplus) = (&mut *lock(&self.state), Vec::new());
        while (all || state.idle_bytes > state.limit)
            && let Some(&size) = state.idle.keys().next_back()
        {
            surplus.extend(pop(&mut state.idle, size, |_| true));
            state.idle_bytes -= size;
        }
        surplus
    }

    pub fn take_all(&self) -> Vec<Block> {
        let state = &mut *lock(&self.state);
        let State { idle, busy, .. } = std::mem::replace(state, State { limit: state.limit, ..State::default() });
        idle.into_values().chain(busy.into_values()).flatten().collect()
    }

    /// From now on it keeps nothing idle.
    pub fn close(&self) {
        lock(&self.state).limit = 0;
    }
}

impl State {
    fn put(&mut self, mut block: Block) {
        let (list, bytes) = match block.users.latest() {
            Some(user) => (self.busy.entry((user.timeline.id(), block.size)).or_default(), &mut self.busy_bytes),
            None => (self.idle.entry(block.size).or_default(), &mut self.idle_bytes),
        };
        *bytes += block.size;
        list.push(block);
    }
}

/// Takes the last block of a list if it `suits`, and leaves no empty list behind.
fn pop<K: Ord>(lists: &mut BTreeMap<K, Vec<Block>>, key: K, suits: impl FnOnce(&mut Block) -> bool) -> Option<Block> {
    let list = lists.get_mut(&key)?;
    let block = list.pop_if(suits);
    if list.is_empty() {
        lists.remove(&key);
    }
    block
}
