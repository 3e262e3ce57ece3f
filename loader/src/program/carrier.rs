//! A loaded file that carries bundles, and the kernels and globals that are known by name in it.

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use unibin_format::{Bundle, Entry, Model, Printable};

use super::Carriers;
use crate::backend::LoadedImage;
use crate::device::{Device, Kernel};
use crate::error::{Error, Result, error};
use crate::{short_map::ShortMap, sync::lock};

pub struct Carrier {
    pub(super) id: u64,
    pub(super) name: String,
    /// From its first loaded byte to its last.
    pub span: Range<u64>,
    pub(super) bundles: Vec<Bundle<'static>>,
    /// Why it has no bundles after all. That matters only to those who want something from it.
    pub fault: Option<Error>,
    /// By device, bundle and image.
    pub(super) loaded: Mutex<ShortMap<[usize; 3], Arc<dyn LoadedImage>>>,
    /// Those that threads are loading now.
    pub(super) loading: Mutex<Vec<[usize; 3]>>,
    names: Mutex<ShortMap<String, Arc<Name>>>,
}

/// `unibin_kernel`. A packed object has one for each kernel, with the kernel's name after it.
#[repr(C)]
pub struct Handle {
    resolved: AtomicPtr<Name>,
    name: [c_char; 0],
}

/// A kernel of one carrier, before a device or a variant is chosen. It lives as long as the carrier.
pub struct Name {
    /// What a lookup by name returns. It is resolved from the start.
    pub handle: Handle,
    pub text: String,
    carrier: Weak<Carrier>,
    /// For each device and model.
    loaded: Box<[[OnceLock<Arc<Kernel>>; 2]]>,
}

impl Carrier {
    pub(super) fn new(id: u64, name: String, span: Range<u64>, bundles: Result<Vec<Bundle<'static>>>) -> Self {
        let (fault, bundles) = (bundles.as_ref().err().cloned(), bundles.unwrap_or_default());
        Self {
            id,
            name,
            span,
            bundles,
            fault,
            loaded: Mutex::default(),
            loading: Mutex::default(),
            names: Mutex::default(),
        }
    }

    /// The kernels, or the globals, called `name` or `module:name`, each with the index of its bundle.
    pub(super) fn entries(&self, name: &str, kernels: bool) -> Vec<(usize, &Entry)> {
        let (module, name) = name.rsplit_once(':').map_or((None, name), |(module, name)| (Some(module), name));
        let mut found = Vec::new();
        for (index, Bundle { catalog, .. }) in self.bundles.iter().enumerate() {
            let entries = catalog.entries_named(name).iter().filter(|entry| entry.is_kernel() == kernels);
            let entries =
                entries.filter(|entry| module.is_none_or(|module| catalog.modules[entry.module].name == module));
            found.extend(entries.map(|entry| (index, entry)));
        }
        found
    }

    /// The carrier that defines a kernel or a global: the one at the address `near` if it does, else the first.
    pub fn defining(carriers: &Carriers, near: usize, name: &str, kernel: bool) -> Result<Arc<Self>> {
        let nearest = carriers.iter().find(|carrier| carrier.span.contains(&(near as u64)));
        if let Some(fault) = nearest.and_then(|carrier| carrier.fault.clone()) {
            return Err(fault);
        }
        let found =
            nearest.into_iter().chain(carriers.iter()).find(|carrier| !carrier.entries(name, kernel).is_empty());
        let fault = || carriers.iter().find_map(|carrier| carrier.fault.clone());
        found.cloned().ok_or_else(|| fault().unwrap_or_else(|| not_found(carriers, name, kernel)))
    }

    /// The name of one of its kernels, for a process with `devices` devices.
    pub fn kernel(self: &Arc<Self>, text: &str, devices: usize) -> Arc<Name> {
        let mut names = lock(&self.names);
        let name = names.get_or_insert_with(text.to_owned(), || {
            Arc::new_cyclic(|name: &Weak<Name>| Name {
                handle: Handle { resolved: AtomicPtr::new(name.as_ptr().cast_mut()), name: [] },
                text: text.to_owned(),
                carrier: Arc::downgrade(self),
                loaded: (0..devices).map(|_| Default::default()).collect(),
            })
        });
        name.clone()
    }
}

fn not_found(carriers: &Carriers, name: &str, kernel: bool) -> Error {
    const MOST_SHOWN: usize = 12;
    let entries = carriers.iter().flat_map(|carrier| &carrier.bundles).flat_map(|bundle| &bundle.catalog.entries);
    let others = entries.filter(|entry| entry.is_kernel() == kernel).map(|entry| Printable(&entry.name).to_string());
    let mut others: Vec<_> = others.take(MOST_SHOWN + 1).collect();
    others.dedup();
    others.iter_mut().skip(MOST_SHOWN).for_each(|last| *last = "...".into());
    let what = if kernel { "kernel" } else { "device global" };
    let help = match others.is_empty() {
        true => "link the object that `packager` made of it into the program".to_owned(),
        false => format!("the program has: {}", others.join(", ")),
    };
    error!(NotFound, "there is no {what} named `{}`\nhelp: {help}", Printable(name))
}

impl Handle {
    /// What `handle` stands for. The first time, `find` is asked, with the kernel's name.
    ///
    /// # Safety
    /// It is null, a kernel's symbol or the result of a lookup, and its file stays loaded for `'a`.
    #[inline]
    pub unsafe fn resolve<'a>(handle: *const Self, find: impl FnOnce(&str) -> Result<Arc<Name>>) -> Result<&'a Name> {
        // SAFETY: the caller vouches for the handle. One that is not resolved yet is a symbol, so a C string follows
        // it. The carrier keeps each name for as long as the file is loaded.
        unsafe {
            let resolved = &handle.as_ref().ok_or_else(|| error!(Argument, "the kernel is a null pointer"))?.resolved;
            let mut name = resolved.load(Ordering::Acquire);
            if name.is_null() {
                let text = CStr::from_ptr((&raw const (*handle).name).cast()).to_string_lossy();
                name = Arc::as_ptr(&find(&text)?).cast_mut();
                resolved.store(name, Ordering::Release);
            }
            Ok(&*name)
        }
    }
}

impl Name {
    /// The variant for `model`, loaded on `device`.
    #[inline]
    pub fn on(&self, device: &'static Device, model: Model, device_count: usize) -> Result<&Arc<Kernel>> {
        let slot = &self.loaded[device.index][model as usize];
        if let Some(kernel) = slot.get() {
            return Ok(kernel);
        }
        let carrier =
            self.carrier.upgrade().ok_or_else(|| error!(NotFound, "the kernel's library has been unloaded"))?;
        // Loaded with no lock held: it may call `dlopen`, while a constructor that holds the linker's lock calls us.
        let kernel = carrier.load_kernel(&self.text, device, model, device_count)?;
        Ok(slot.get_or_init(|| Arc::new(kernel)))
    }
}
