//! A construct's map clauses, as clang passes them, turned into items for the device's table.

use std::ffi::{c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use crate::backend::{Address, Direction, Transfer};
use crate::device::{Argument, Blamed, Count, Device};
use crate::error::{Error, Result, error};
use crate::runtime::NEEDS_SHARED_MEMORY;

/// The bits of a map type.
pub mod bits {
    pub const TO: u64 = 0x1;
    pub const FROM: u64 = 0x2;
    pub const ALWAYS: u64 = 0x4;
    pub const DELETE: u64 = 0x8;
    /// The base is the address of a pointer, which is attached to the item.
    pub const POINTEE: u64 = 0x10;
    pub const PARAMETER: u64 = 0x20;
    /// `use_device_ptr` and `use_device_addr`
    pub const RETURN: u64 = 0x40;
    pub const PRIVATE: u64 = 0x80;
    /// The base is the value.
    pub const LITERAL: u64 = 0x100;
    pub const IMPLICIT: u64 = 0x200;
    pub const CLOSE: u64 = 0x400;
    pub const PRESENT: u64 = 0x1000;
    pub const HOLD: u64 = 0x2000;
    /// Maps nothing. The pointer at the base is attached, if it or what it points to is new.
    pub const ATTACH: u64 = 0x4000;
    /// The start is a list of dimensions, and the size is their number.
    pub const STRIDED: u64 = 1 << 44;
    /// One more than the index of the item that this lies in.
    pub const MEMBER_OF: u64 = 0xffff << 48;
    pub const KNOWN: u64 = 0x77ff | STRIDED | MEMBER_OF;
}

type Mapper = unsafe extern "C" fn(list: *mut c_void, usize, usize, i64, u64, *const c_char);

/// `struct unibin_llvm_clauses`, which is also how a region's arguments start. Each list has `count` elements.
#[repr(C)]
pub struct Clauses {
    pub version: u32,
    count: u32,
    bases: *mut usize,
    starts: *const usize,
    sizes: *const i64,
    kinds: *const u64,
    /// May be null, as may the next.
    names: *const *const c_char,
    mappers: *const Option<Mapper>,
}

/// `struct unibin_llvm_component`: one item of a clause, or of a mapper.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Component {
    pub base: usize,
    pub start: usize,
    pub size: i64,
    pub kind: u64,
    /// `;EXPRESSION;FILE;LINE;COLUMN;;`, or null.
    name: *const c_char,
}

/// What a mapper fills.
pub type Components = Vec<Component>;

/// One dimension of a strided update. The last stands for an element, and its stride is an element's size.
#[repr(C)]
#[derive(Clone, Copy)]
struct Dimension {
    offset: usize,
    count: usize,
    stride: usize,
}

type List<T> = SmallVec<[T; 12]>;

/// The construct's own items, in their order, and then those that its mappers and strides stand for.
pub struct Maps {
    device: &'static Device,
    pub components: List<Component>,
    items: List<Argument>,
    /// The start of the array or the struct that each item is a part of.
    bases: List<usize>,
}

impl Component {
    pub fn has(&self, bits: u64) -> bool {
        self.kind & bits != 0
    }

    /// The index of the item that this lies in.
    pub fn parent(&self) -> Option<usize> {
        ((self.kind >> bits::MEMBER_OF.trailing_zeros()) as usize).checked_sub(1)
    }

    fn item(&self, device: &Device) -> Result<Argument> {
        if self.kind & !bits::KNOWN != 0 || self.has(bits::ATTACH) && self.has(bits::PRIVATE) {
            return Err(error!(
                Argument,
                "map type {:#x} is not supported\nhelp: build with clang 19 to 22", self.kind
            ));
        }
        let is_copied = self.has(bits::TO | bits::FROM) && !self.has(bits::LITERAL);
        Argument {
            address: if is_copied { self.start } else { self.start.max(1) },
            size: self.size as usize,
            flags: 0,
        }
        .check(0)?;
        if self.has(bits::LITERAL | bits::PRIVATE | bits::ATTACH) {
            return Ok(Argument { address: 0, size: 0, flags: Argument::VALUE });
        }
        let is_shared = device.works_in_place() || NEEDS_SHARED_MEMORY.load(Relaxed) && !self.has(bits::CLOSE);
        let is_member = self.has(bits::MEMBER_OF) && !self.has(bits::POINTEE);
        let flags = [
            (self.has(bits::TO), Argument::TO),
            (self.has(bits::FROM), Argument::FROM),
            (self.has(bits::ALWAYS), Argument::ALWAYS),
            (self.has(bits::DELETE), Argument::DELETE),
            (self.has(bits::IMPLICIT), Argument::IMPLICIT),
            (self.has(bits::HOLD), Argument::HOLD),
            (self.has(bits::PRESENT) && !is_shared, Argument::PRESENT),
            (is_member, Argument::MEMBER),
            (is_shared, Argument::NO_CREATE),
        ];
        let flags = flags.iter().fold(Argument::CLAUSE, |all, &(is_set, flag)| if is_set { all | flag } else { all });
        Ok(Argument { address: self.start, size: self.size as usize, flags })
    }

    /// # Safety
    /// The name is null or a C string.
    #[cold]
    unsafe fn blame(&self, error: Error) -> Error {
        // SAFETY: passed on to the caller.
        match unsafe { super::fields(self.name) }.first().filter(|name| *name != "unknown") {
            Some(name) => error.within(format_args!("`{name}`")),
            None => error,
        }
    }
}

impl Clauses {
    pub fn len(&self) -> usize {
        self.count as usize
    }

    /// Hands `use_device_ptr` and `use_device_addr` their addresses, out of what [`Maps::enter`] has given.
    ///
    /// # Safety
    /// The lists are valid.
    pub unsafe fn give_back(&self, bases: &[Address]) {
        // SAFETY: passed on to the caller.
        unsafe {
            let wanted = (0..self.len()).filter(|&index| self.kinds.add(index).read() & bits::RETURN != 0);
            wanted.for_each(|index| self.bases.add(index).write(bases[index] as usize));
        }
    }
}

/// Only a `declare target` global has a copy there, and the host's own pointer must not be changed to lead to that.
fn cannot_attach_in_place() -> Error {
    error!(
        Mapping,
        "with --offload-arch=cpu, mapped data cannot hold a pointer into a `declare target` global\n\
         help: take the variable out of `declare target`; or set UNIBIN_HOST_DEVICES=1, which copies all data"
    )
}

impl Maps {
    /// # Safety
    /// The clauses are as clang passes them, and what they name stays valid for as long as the result is used.
    pub unsafe fn read(device: &'static Device, clauses: &Clauses) -> Result<Self> {
        let mut maps = Self { device, components: List::new(), items: List::new(), bases: List::new() };
        let mut further = Components::new();
        // SAFETY: passed on to the caller.
        unsafe {
            for index in 0..clauses.len() {
                let component = Component {
                    base: clauses.bases.add(index).read(),
                    start: clauses.starts.add(index).read(),
                    size: clauses.sizes.add(index).read(),
                    kind: clauses.kinds.add(index).read(),
                    name: if clauses.names.is_null() { std::ptr::null() } else { clauses.names.add(index).read() },
                };
                let mapper = if clauses.mappers.is_null() { None } else { clauses.mappers.add(index).read() };
                let mapper = mapper.filter(|_| !component.has(bits::LITERAL | bits::PRIVATE | bits::ATTACH));
                // clang gives `map(p, p[0:n])` as one item, which stands for the pointer too.
                if component.kind & (bits::POINTEE | bits::MEMBER_OF | bits::LITERAL) == bits::POINTEE {
                    let (size, kind) = (size_of::<usize>() as i64, component.kind & (bits::HOLD | bits::CLOSE));
                    further.push(Component { start: component.base, size, kind, ..component });
                }
                if component.has(bits::STRIDED) {
                    maps.push(Component { kind: bits::LITERAL, ..component })?;
                    let dimensions = std::slice::from_raw_parts(component.start as _, component.size as usize);
                    add_runs(component, component.base, dimensions, &mut further);
                } else if let Some(mapper) = mapper {
                    // The item itself stays only to be translated.
                    let kind = component.kind & (bits::POINTEE | bits::PARAMETER | bits::RETURN) | bits::IMPLICIT;
                    maps.push(Component { kind, ..component })?;
                    maps.items[index].flags |= Argument::MEMBER | Argument::NO_CREATE;
                    further.extend(expand(component, mapper));
                } else {
                    maps.push(component)?;
                }
            }
            further.into_iter().try_for_each(|component| maps.push(component))?;
        }
        Ok(maps)
    }

    /// A pointer in shared memory cannot be attached. So the struct that holds one is copied if its target is.
    pub fn copy_holders(mut self, clauses: &Clauses) -> Self {
        let is_in_place = self.device.works_in_place();
        let own = if is_in_place || NEEDS_SHARED_MEMORY.load(Relaxed) { clauses.len() } else { 0 };
        let is_pointer = |c: &&Component| c.has(bits::POINTEE | bits::ATTACH) && !c.has(bits::LITERAL);
        for component in self.components[..own].iter().filter(is_pointer) {
            let is_copied = component.has(bits::CLOSE) && !is_in_place || self.device.follow(component.start).is_some();
            let holds_it = |item: &Argument| item.is_mapped() && item.range().contains(&component.base);
            let holder = component.parent().or_else(|| self.items.iter().position(holds_it).filter(|_| is_in_place));
            let holder = holder.and_then(|holder| self.items.get_mut(holder));
            if let Some(holder) = holder.filter(|holder| is_copied && holder.has(Argument::NO_CREATE)) {
                holder.flags = holder.flags & !Argument::NO_CREATE | Argument::TO | Argument::FROM;
            }
        }
        self
    }

    /// # Safety
    /// The component is as clang passes it.
    unsafe fn push(&mut self, component: Component) -> Result {
        // SAFETY: passed on to the caller. With these bits, the base is the address of a pointer.
        unsafe {
            self.items.push(component.item(self.device).map_err(|error| component.blame(error))?);
            let is_indirect = component.has(bits::POINTEE | bits::ATTACH) && !component.has(bits::LITERAL);
            self.bases.push(if is_indirect {
                (component.base as *const usize).read_unaligned()
            } else {
                component.base
            });
        }
        self.components.push(component);
        Ok(())
    }

    fn blame(&self, Blamed(index, error): Blamed) -> Error {
        // SAFETY: `read`'s caller has vouched for the names.
        unsafe { self.components[index].blame(error) }
    }

    /// The start of a construct. Gives the device's address for each item's base; for an absent one, the host's.
    pub fn enter(&self) -> Result<List<Address>> {
        let mut bases: List<_> = self.bases.iter().map(|&base| base as Address).collect();
        let rebase = |index: usize, start: Address| {
            start.wrapping_add(self.bases[index].wrapping_sub(self.components[index].start) as Address)
        };
        // SAFETY: `read`'s caller has vouched for the host's ranges. `bases` outlives the copies, and does not move.
        let entered = unsafe {
            self.device.settle(|table, plan| {
                let mut translated = |index, start| bases[index] = rebase(index, start);
                self.device
                    .plan_entry(table, (&self.items, &self.bases), Count::PerItem, plan, &mut translated)
                    .map_err(|blamed| self.blame(blamed))?;
                for (index, component) in self.components.iter().enumerate() {
                    if component.has(bits::ATTACH) {
                        let in_place = table.is_in_place.then_some((component.start as Address, true));
                        let Some((start, is_new)) = table.follow(component.start).or(in_place) else { continue };
                        let pointer_is_new = table.follow(component.base).is_some_and(|found| found.1);
                        if !(is_new || pointer_is_new || component.has(bits::ALWAYS)) {
                            continue;
                        }
                        bases[index] = rebase(index, start);
                    } else if !component.has(bits::POINTEE) || component.has(bits::LITERAL) {
                        continue;
                    }
                    let is_moved = bases[index] != self.bases[index] as Address && !component.has(bits::PARAMETER);
                    if table.is_in_place && is_moved && table.follow(component.base).is_none() {
                        return Err(self.blame(Blamed(index, cannot_attach_in_place())));
                    }
                    if let Some((to, ..)) = table.attach_to(component.base, bases[index]) {
                        let (from, size) = (&raw const bases[index] as Address, size_of::<Address>());
                        plan.transfers.push(Transfer { direction: Direction::ToDevice, to, from, size });
                    }
                }
                Ok(())
            })
        };
        entered.map_err(|error| error.within(self.device)).map(|()| bases)
    }

    /// The end of a construct.
    pub fn exit(&self) -> Result {
        // SAFETY: `read`'s caller has vouched for the host's ranges.
        let left = unsafe {
            self.device
                .settle(|table, plan| table.exit(&self.items, Count::PerItem, false, plan).map_err(|b| self.blame(b)))
        };
        left.map_err(|error| error.within(self.device))
    }

    pub fn update(&self) -> Result {
        // SAFETY: `read`'s caller has vouched for the host's ranges.
        let copied = unsafe {
            self.device.settle(|table, plan| table.update(&self.items, false, plan).map_err(|b| self.blame(b)))
        };
        copied.map_err(|error| error.within(self.device))
    }
}

/// What a user-defined mapper makes of an item.
///
/// # Safety
/// The mapper is the one that clang gave for the component.
unsafe fn expand(whole: Component, mapper: Mapper) -> Components {
    let mut parts = Components::new();
    // SAFETY: passed on to the caller. The mapper only hands the list back to us.
    unsafe { mapper((&raw mut parts).cast(), whole.base, whole.start, whole.size, whole.kind, whole.name) };
    // A mapper passes on `to` and `from`, and nothing else that is said of its item.
    let modifiers = whole.kind & (bits::ALWAYS | bits::DELETE | bits::CLOSE | bits::HOLD);
    parts.iter_mut().filter(|part| !part.has(bits::ATTACH)).for_each(|part| part.kind |= modifiers);
    if let Some(first) = parts.first_mut() {
        let inherited = if whole.has(bits::POINTEE) { 0 } else { bits::MEMBER_OF };
        first.kind |= whole.kind & (inherited | bits::PRESENT);
    }
    parts.iter_mut().filter(|part| part.name.is_null()).for_each(|part| part.name = whole.name);
    parts
}

/// Adds each contiguous run of a strided section, whose remaining dimensions start at `start`.
fn add_runs(whole: Component, start: usize, dimensions: &[Dimension], runs: &mut Components) {
    match *dimensions {
        [] => {}
        [Dimension { stride: size, .. }] => match runs.last_mut() {
            Some(last) if last.start + last.size as usize == start && last.kind == whole.kind & !bits::STRIDED => {
                last.size += size as i64;
            }
            _ => runs.push(Component { start, size: size as i64, kind: whole.kind & !bits::STRIDED, ..whole }),
        },
        [Dimension { offset, count, stride }, ref inner @ ..] => {
            // clang gives a stride as the step times a row's size, and not the two apart. Only an element's is known.
            let row = if let [element] = inner { element.stride } else { stride };
            (0..count).for_each(|index| add_runs(whole, start + offset * row + index * stride, inner, runs));
        }
    }
}
