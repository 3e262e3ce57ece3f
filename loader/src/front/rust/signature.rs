//! The types of a kernel's parameters, and what may be passed for each.

use std::marker::PhantomData;

use bytemuck::Pod;
use smallvec::SmallVec;

use super::{Arg, Buffer, Device, Mapped, acc::Lent, data::raw};
use crate::error::{Result, error};
use crate::front::c::Argument;

/// A `const T *` whose array the kernel only reads. Pass a reference to a slice, a [`Mapped`] or a [`Buffer`].
pub struct In<T>(PhantomData<T>);

/// A `T *` whose array the kernel overwrites completely, without reading it first. Pass a mutable reference.
pub struct Out<T>(PhantomData<T>);

/// A `T *` whose array the kernel reads and writes. Pass a mutable reference.
pub struct InOut<T>(PhantomData<T>);

/// The arguments of one launch, gathered for the C interface.
#[derive(Default)]
pub struct Gathered<'a> {
    /// Until [`Self::raw`] is called, the address of a value argument is its offset in `values`.
    arguments: SmallVec<[Arg<'a>; 16]>,
    values: SmallVec<[u8; 128]>,
    /// The arguments that are lent arrays, each with its queue and whether the kernel writes it.
    lent: Vec<(Argument, u16, bool)>,
}

impl Gathered<'_> {
    /// The result points into `self`.
    pub(super) fn raw(&mut self, device: Device, queue: Option<u16>) -> Result<SmallVec<[Argument; 16]>> {
        for (index, &(array, owner, is_written)) in self.lent.iter().enumerate() {
            if queue != Some(owner) {
                return Err(error!(Argument, "an array that is lent to queue {owner} is used outside it"));
            }
            let clashes =
                |&(other, _, also): &(Argument, u16, bool)| other.address == array.address && (is_written || also);
            if array.size > 0 && self.lent[..index].iter().any(clashes) {
                return Err(error!(Argument, "an array that the kernel writes is passed twice"));
            }
        }
        let mut arguments = raw(device, self.arguments.drain(..))?;
        let values = arguments.iter_mut().filter(|argument| argument.has(Argument::VALUE));
        values.for_each(|value| value.address += self.values.as_ptr() as usize);
        Ok(arguments)
    }
}

/// The type of one parameter: a number or a struct that is passed by value, an [`In`], an [`Out`] or an [`InOut`].
pub trait Parameter: sealed::Parameter {
    /// What the declaration's rule is told about an argument: the value itself, or the length of an array.
    type Fact;
    /// The parameter's size in bytes, which is compared with the size that the kernel's images record.
    const SIZE: usize;
}

impl<T: Pod> sealed::Parameter for T {}
impl<T: Pod> Parameter for T {
    type Fact = T;
    const SIZE: usize = size_of::<T>();
}

/// What can be passed for the parameter `P`, and stays borrowed for `'a`.
///
/// # Safety
/// Only this crate implements it.
pub unsafe trait ArgumentFor<'a, P: Parameter> {
    #[doc(hidden)]
    fn pass(self, gathered: &mut Gathered<'a>) -> P::Fact;
}

// SAFETY: the fact is the value that is passed.
unsafe impl<'a, T: Pod> ArgumentFor<'a, T> for T {
    fn pass(self, gathered: &mut Gathered<'a>) -> T {
        let place = std::ptr::without_provenance::<T>(gathered.values.len());
        gathered.arguments.push(Arg::new(std::ptr::slice_from_raw_parts(place, 1), Argument::VALUE));
        gathered.values.extend_from_slice(bytemuck::bytes_of(&self));
        self
    }
}

/// Lets slices, mapped arrays, buffers and lent arrays stand for a kind of pointer.
macro_rules! pointer {
    ($kind:ident, $flags:expr, $view:ident::$borrow:ident, $($mutable:tt)?) => {
        impl<T: Pod> sealed::Parameter for $kind<T> {}
        impl<T: Pod> Parameter for $kind<T> {
            type Fact = usize;
            const SIZE: usize = size_of::<u64>();
        }

        // SAFETY: the slice is taken once, so its length is that of what is passed.
        unsafe impl<'a, T: Pod, S: $view<[T]> + ?Sized> ArgumentFor<'a, $kind<T>> for &'a $($mutable)? S {
            fn pass(self, gathered: &mut Gathered<'a>) -> usize {
                let items = self.$borrow();
                let length = items.len();
                gathered.arguments.push(Arg::new(items, $flags));
                length
            }
        }

        // SAFETY: the whole array is passed, and stays borrowed.
        unsafe impl<'a, T: Pod> ArgumentFor<'a, $kind<T>> for &'a $($mutable)? Mapped<'_, T> {
            fn pass(self, gathered: &mut Gathered<'a>) -> usize {
                let whole = &*self;
                gathered.arguments.push(whole.arg());
                whole.length()
            }
        }

        // SAFETY: as above.
        unsafe impl<'a, T: Pod> ArgumentFor<'a, $kind<T>> for &'a $($mutable)? Buffer<T> {
            fn pass(self, gathered: &mut Gathered<'a>) -> usize {
                let whole = &*self;
                gathered.arguments.push(whole.arg());
                whole.length()
            }
        }

        // SAFETY: `Gathered::raw` refuses it anywhere but on its own queue, whose launches run one after the other.
        unsafe impl<'a, T: Pod> ArgumentFor<'a, $kind<T>> for Lent<'a, T> {
            fn pass(self, gathered: &mut Gathered<'a>) -> usize {
                let flags = if self.raw.is_mapped() && !self.raw.has(Argument::PRESENT) { $flags } else { self.raw.flags };
                gathered.arguments.push(Arg::of(Argument { flags, ..self.raw }).on(self.device));
                gathered.lent.push((Argument { size: self.length, ..self.raw }, self.queue, $flags & Argument::FROM != 0));
                self.length
            }
        }
    };
}

pointer!(In, Argument::TO, AsRef::as_ref,);
pointer!(Out, Argument::FROM, AsMut::as_mut, mut);
pointer!(InOut, Argument::TO | Argument::FROM, AsMut::as_mut, mut);

/// A tuple of up to 32 [`Parameter`]s.
pub trait Signature: sealed::Signature {
    /// A tuple with the [fact](Parameter::Fact) of each parameter. The declaration's rule is called with it.
    type Facts;
    /// The size of each parameter in bytes.
    const SIZES: &[usize];
}

/// The arguments of a launch: a tuple with one item that implements [`ArgumentFor`] for each parameter of `S`.
///
/// # Safety
/// Only this crate implements it.
pub unsafe trait Arguments<'a, S: Signature> {
    #[doc(hidden)]
    fn gather(self, gathered: &mut Gathered<'a>) -> S::Facts;
}

/// Implements [`Signature`] and [`Arguments`] for tuples of every length up to that of the list.
macro_rules! tuples {
    ($($parameter:ident $argument:ident)*) => {
        impl<$($parameter: Parameter),*> sealed::Signature for ($($parameter,)*) {}
        impl<$($parameter: Parameter),*> Signature for ($($parameter,)*) {
            type Facts = ($($parameter::Fact,)*);
            const SIZES: &'static [usize] = &[$($parameter::SIZE),*];
        }

        // SAFETY: each is passed once, in order.
        unsafe impl<'a, $($parameter: Parameter, $argument: ArgumentFor<'a, $parameter>),*> Arguments<'a, ($($parameter,)*)>
            for ($($argument,)*)
        {
            #[allow(non_snake_case, unused_variables, clippy::unused_unit)]
            fn gather(self, gathered: &mut Gathered<'a>) -> ($($parameter::Fact,)*) {
                let ($($argument,)*) = self;
                ($($argument.pass(gathered),)*)
            }
        }

        tuples!(@shorter $($parameter $argument)*);
    };
    (@shorter) => {};
    (@shorter $parameter:ident $argument:ident $($rest:ident)*) => { tuples!($($rest)*); };
}

tuples!(
    P1 A1 P2 A2 P3 A3 P4 A4 P5 A5 P6 A6 P7 A7 P8 A8 P9 A9 P10 A10 P11 A11
    P12 A12 P13 A13 P14 A14 P15 A15 P16 A16 P17 A17 P18 A18 P19 A19 P20 A20 P21 A21 P22 A22
    P23 A23 P24 A24 P25 A25 P26 A26 P27 A27 P28 A28 P29 A29 P30 A30 P31 A31 P32 A32
);

/// Other crates cannot implement the traits that need these, so those can gain items later.
mod sealed {
    pub trait Parameter {}
    pub trait Signature {}
}
