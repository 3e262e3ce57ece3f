//! The loaded files that have target regions or `declare target` globals.
//!
//! Their tables hold addresses, which are right only once the dynamic linker has finished with the file. So each file's
//! constructor hands them over. That only notes them: no driver is opened, and no image read, before the first construct.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use unibin_format::openmp::{Declaration, Declared, Layout};

use super::image::{Image, Symbol};
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result, error};
use crate::runtime::{self, NEEDS_SHARED_MEMORY, Runtime};
use crate::{linked, program, sync::lock};

/// `struct unibin_llvm_tables`: the start and the end of a file's table in each layout. It lies in that file.
#[repr(C)]
pub struct Tables([[usize; 2]; 2]);

pub struct Library {
    /// The address of its [`Tables`].
    address: usize,
    /// From its file's first loaded byte to its last.
    span: Range<u64>,
    /// Whether the user has been told that its device code is lost.
    warned: AtomicBool,
    declarations: Vec<Declaration>,
    has_globals: bool,
    /// From each region's identity to its place in `declarations`.
    regions: OnceLock<BTreeMap<usize, usize>>,
    /// For each device: its image there, or why it has none.
    images: OnceLock<Box<[OnceLock<Result<Image>>]>>,
}

static LIBRARIES: Mutex<Option<Arc<[Arc<Library>]>>> = Mutex::new(None);
/// How often the list has changed, and how many of those changes the runtime has seen.
static CHANGES: AtomicUsize = AtomicUsize::new(1);
static SEEN: AtomicUsize = AtomicUsize::new(0);

/// Replaces the list, and gives the old one, which is not to be dropped under the lock.
fn change(edit: impl FnOnce(&mut Vec<Arc<Library>>)) -> Option<Arc<[Arc<Library>]>> {
    let mut current = lock(&LIBRARIES);
    let mut list = current.as_deref().unwrap_or_default().to_vec();
    edit(&mut list);
    CHANGES.fetch_add(1, Ordering::Release);
    current.replace(list.into())
}

fn libraries() -> Arc<[Arc<Library>]> {
    lock(&LIBRARIES).clone().unwrap_or_default()
}

/// # Safety
/// The tables are those of a file that stays loaded until it has called [`unregister`].
pub unsafe fn register(tables: &Tables) -> Result {
    let mut declarations = Vec::new();
    for (layout, [start, end]) in Layout::ALL.into_iter().zip(tables.0).filter(|(_, [start, end])| start < end) {
        // SAFETY: passed on to the caller.
        declarations.extend(layout.read(unsafe { std::slice::from_raw_parts(start as *const u8, end - start) }));
    }
    let mut has_globals = false;
    for declaration in &declarations {
        match declaration.kind {
            Declared::Region => {}
            Declared::Global(_) | Declared::Function => has_globals = true,
            Declared::Requirements { shared_memory } => {
                _ = NEEDS_SHARED_MEMORY.fetch_or(shared_memory, Ordering::Relaxed)
            }
            Declared::Unknown(version) => {
                return Err(error!(Bundle, "offload entries of version {version} are not known"));
            }
        }
    }
    let address = std::ptr::from_ref(tables) as usize;
    let span = linked::at(address as u64, |file| file.span()).unwrap_or_default();
    let (warned, regions, images) = Default::default();
    let library = Library { address, span, warned, declarations, has_globals, regions, images };
    change(|list| list.push(Arc::new(library)));
    Ok(())
}

/// Another file may come to lie at the same address, so this one's globals stop being present at once.
pub fn unregister(tables: &Tables) {
    let is_it = |library: &Arc<Library>| library.address == std::ptr::from_ref(tables) as usize;
    let before = change(|list| list.retain(|library| !is_it(library))).unwrap_or_default();
    let slots = before.iter().filter(|library| is_it(library)).filter_map(|library| library.images.get()).flatten();
    slots.filter_map(OnceLock::get).flatten().for_each(Image::retire);
}

/// The runtime, with the devices numbered that the registered files have images for.
pub fn runtime() -> Result<&'static Runtime> {
    let (runtime, changes) = (runtime::get()?, CHANGES.load(Ordering::Acquire));
    if SEEN.load(Ordering::Acquire) != changes {
        let carriers = runtime.refresh()?;
        for library in libraries().iter().filter(|library| library.has_regions()) {
            let carrier = carriers.iter().find(|carrier| carrier.span.contains(&(library.address as u64)));
            if let Some(why) = carrier.map_or_else(|| Some(library.lost()), |carrier| carrier.fault.clone()) {
                runtime.report(why, &library.warned, true)?;
            }
        }
        if libraries().iter().any(|library| library.has_regions()) {
            runtime.insist_on_gpu(&carriers)?;
        }
        SEEN.store(changes, Ordering::Release);
    }
    Ok(runtime)
}

/// Makes every library's globals present on `device`. One with no image for it is at fault only if a region is run there.
pub fn load_globals(device: &'static Device) -> Result {
    for library in libraries().iter().filter(|library| library.has_globals) {
        match library.image(device) {
            Err(error) if error.kind() != ErrorKind::NoImage => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// The library that has the region whose identity is `address`, and the region's place in it.
///
/// The dynamic linker gives a header's region one identity in all files, so the file that holds `caller` comes first.
pub fn find_region(address: usize, caller: usize) -> Result<(Arc<Library>, usize)> {
    let libraries = libraries();
    let own = libraries.iter().find(|library| library.span.contains(&(caller as u64)));
    let mut each = own.into_iter().chain(libraries.iter());
    let found = each.find_map(|library| library.place_of(address).map(|place| (library.clone(), place)));
    found.ok_or_else(|| {
        error!(
            NotFound,
            "this target region is in no table\nhelp: link its file with linker-wrapper, as the others were"
        )
    })
}

impl Library {
    fn has_regions(&self) -> bool {
        self.declarations.iter().any(|declaration| declaration.kind == Declared::Region)
    }

    /// The error for its having no bundle.
    fn lost(&self) -> Error {
        program::lost(&linked::at(self.address as u64, |file| file.name()).unwrap_or_default())
    }

    fn place_of(&self, address: usize) -> Option<usize> {
        let index = || {
            let mut regions = BTreeMap::new();
            for (place, region) in self.declarations.iter().enumerate().filter(|(_, d)| d.kind == Declared::Region) {
                regions.insert(region.address as usize, place);
            }
            regions
        };
        self.regions.get_or_init(index).get(&address).copied()
    }

    pub fn name(&self, place: usize) -> &CStr {
        // SAFETY: the record is a region's or a global's, so it has a name, in a file that is still registered.
        unsafe { CStr::from_ptr(self.declarations[place].name as *const _) }
    }

    /// Its image on `device`, loaded and started.
    pub fn image(&self, device: &'static Device) -> Result<&Image> {
        let runtime = runtime::get()?;
        let slots = self.images.get_or_init(|| (0..runtime.host().index).map(|_| OnceLock::new()).collect());
        let image = slots[device.index].get().map_or_else(|| self.load(runtime, device, &slots[device.index]), Ok)?;
        image.as_ref().map_err(Clone::clone)
    }

    #[cold]
    fn load<'a>(
        &self,
        runtime: &Runtime,
        device: &'static Device,
        slot: &'a OnceLock<Result<Image>>,
    ) -> Result<&'a Result<Image>> {
        runtime::check_requirements(device)?;
        let carriers = runtime.refresh()?;
        let carrier = carriers.iter().find(|carrier| carrier.span.contains(&(self.address as u64)));
        let no_code = || error!(NoImage, "{}", self.lost());
        // Opening takes the dynamic linker's lock, so it comes before the slot's: a constructor may call us with it held.
        let opened = carrier.ok_or_else(no_code).and_then(|carrier| {
            let (loaded, names) = carrier.load_regions(device, runtime.count())?;
            let globals = self.declarations.iter().enumerate().filter_map(|(place, declaration)| {
                let is_global = matches!(declaration.kind, Declared::Global(_) | Declared::Function);
                is_global.then(|| Symbol { name: self.name(place), host: declaration.address, kind: declaration.kind })
            });
            Image::open(device, loaded, globals.collect(), &names, self.declarations.len())
        });
        Ok(slot.get_or_init(|| opened.and_then(|opened| opened.start(runtime.count()))))
    }
}
