//! Attached pointers: those in present data whose copies on the device point to other present data.

use super::Table;
use super::mapping::POINTER;
use crate::backend::Address;

/// A pointer to write on the device: where, what, and the memory that it lies in.
pub type PointerWrite<M> = (Address, Address, Option<M>);

impl<M: Clone> Table<M> {
    /// Makes the device's copy of the pointer at `slot`, which holds `value`, point to the device's copy of its target.
    /// Does nothing unless both are present.
    pub fn attach(&mut self, slot: usize, value: usize) -> Option<PointerWrite<M>> {
        self.attach_to(slot, self.device_address(&(value..value))?)
    }

    /// Gives the device's copy of the pointer at `slot`, if it has one, the value `target`.
    pub fn attach_to(&mut self, slot: usize, target: Address) -> Option<PointerWrite<M>> {
        let place = self.find(&(slot..slot + POINTER)).ok()??;
        let mapping = &mut self.mappings[place];
        let is_new = mapping.attached.insert(slot, target as usize) != Some(target as usize);
        let count = mapping.attachments.get(&slot).filter(|_| !is_new).map_or(1, |count| count + 1);
        mapping.attachments.insert(slot, count);
        is_new.then(|| (mapping.translate(slot), target, mapping.memory.clone()))
    }

    /// Undoes one attachment, or all. After the last, the device's copy holds the host's `value` again.
    pub fn detach(&mut self, slot: usize, value: usize, all: bool) -> Option<PointerWrite<M>> {
        let place = self.find(&(slot..slot + POINTER)).ok()??;
        let mapping = &mut self.mappings[place];
        let count = mapping.attachments.get_mut(&slot)?;
        *count -= 1;
        (all || *count == 0).then(|| {
            mapping.attached.remove(&slot);
            mapping.attachments.remove(&slot);
            (mapping.translate(slot), value as Address, mapping.memory.clone())
        })
    }
}
