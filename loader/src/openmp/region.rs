//! Running one target region: its arguments, its private copies, and its teams and threads.

use std::ffi::{CStr, CString};
use std::sync::{Arc, LazyLock, Mutex};

use smallvec::{SmallVec, smallvec};
use unibin_format::{Convention, Parameter, openmp::SPREADER_PREFIX};

use super::image::Image;
use super::library::Library;
use super::maps::{Clauses, Component, Maps, bits};
use crate::backend::{ALIGNMENT, Address, Direction, Function, Geometry, Launch, Transfer};
use crate::device::geometry::{self, Abilities};
use crate::device::{Allocation, Device, Wish};
use crate::error::{Result, error};
use crate::{environment, sync::lock};

const VERSION: u32 = 3;
const NOWAIT: u64 = 1;
const WORD: usize = size_of::<Address>();
/// Two counters, and the address of the reduction buffer.
const LAUNCH_ENVIRONMENT: usize = 2 * WORD;

/// What clang passes for a region. Past `clauses.version`, the layout is that of [`VERSION`].
#[repr(C)]
pub struct Arguments {
    clauses: Clauses,
    trip_count: u64,
    flags: u64,
    teams: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
}

/// How the threads of a team share a region's work.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    /// One thread, with a warp to itself, runs the sequential parts and wakes the others for each parallel one.
    Generic,
    /// Every thread runs it all, and takes its own iterations.
    Spmd,
    /// Written as the first and optimised into the second: iterations still go to teams.
    Converted,
    /// No device library is involved, as on a CPU or with `ompx_bare`.
    Bare,
}

/// A region on one device.
pub struct Region {
    name: String,
    function: Function,
    mode: Mode,
    /// The size of the buffer in which teams combine their results.
    reduction_bytes: usize,
    /// The dynamic shared memory that each of its teams gets at least.
    shared_bytes: u32,
    /// On a CPU, what to call first so that its teams use every core.
    spreader: Option<Function>,
}

impl Region {
    /// The settings are read from the loaded image, since optimising at link time changes them.
    #[cold]
    fn load(image: &Image, name: &CStr) -> Result<Self> {
        let mut function = image.loaded.function(name)?;
        let settings = CString::new([name.to_bytes(), b"_kernel_environment"].concat()).unwrap_or_default();
        let mut words = [0; 7];
        image.read_global(&settings, &mut words)?;
        let [bytes, _, max_threads, _, _, reduction_size, reduction_length] = words;
        let mode = [Mode::Bare, Mode::Generic, Mode::Spmd, Mode::Converted].get(usize::from(bytes.to_le_bytes()[2]));
        let main_warp = if mode == Some(&Mode::Generic) { image.device.properties.architecture.warp_size() } else { 0 };
        if max_threads as i32 > 0 {
            function.max_threads = function.max_threads.min(max_threads + main_warp);
        }
        if function.max_threads < main_warp {
            return Err(error!(
                Argument,
                "it is built for {} threads, and its main thread alone needs {main_warp}\n\
                 help: link it again, or raise its thread_limit",
                function.max_threads
            ));
        }
        let reduction_bytes = reduction_size as usize * reduction_length as usize;
        let spreader_for =
            |name: &[u8]| image.loaded.function(&CString::new([SPREADER_PREFIX.as_bytes(), name].concat()).ok()?).ok();
        let spreader =
            [name.to_bytes(), b""].into_iter().filter(|_| !image.device.kind().is_gpu()).find_map(spreader_for);
        Ok(Self {
            name: name.to_string_lossy().into(),
            function,
            mode: *mode.unwrap_or(&Mode::Bare),
            reduction_bytes,
            shared_bytes: super::image::dynamic_shared_bytes()?,
            spreader,
        })
    }

    /// It must come just before the region, on the same thread.
    fn spread(&self, device: &Device, geometry: Geometry, arguments: &Arguments) -> Result {
        let Some(function) = self.spreader else { return Ok(()) };
        let words = [arguments.trip_count, arguments.flags & NOWAIT];
        let (buffer, parameters) =
            (words.as_ptr().cast(), &[0, WORD as u32].map(|offset| Parameter { offset, size: WORD as u32 }));
        let launch = Launch {
            function,
            convention: Convention::OpenMp,
            geometry,
            buffer,
            parameters,
            stream: std::ptr::null_mut(),
        };
        // SAFETY: the function takes two words, and its image is loaded.
        unsafe { device.launch("teams", &launch) }
    }

    fn geometry(&self, device: &Device, has_teams: bool, arguments: &Arguments) -> Result<Geometry> {
        static FROM_ENVIRONMENT: LazyLock<[u32; 2]> = LazyLock::new(|| {
            ["OMP_NUM_TEAMS", "OMP_TEAMS_THREAD_LIMIT"].map(|name| environment::thread_count(name).unwrap_or(0) as u32)
        });
        let &Arguments { teams, threads, trip_count, shared_bytes, .. } = arguments;
        let (max_threads, cores) = (self.function.max_threads, device.properties.cores);
        let can = Abilities { convention: Convention::OpenMp, max_threads, gpu_cores: Some(cores), cpu_threads: 1 };
        if self.mode == Mode::Bare {
            let [grid, block] = [teams, threads].map(|sizes| sizes.map(|size| (size as i32).max(1) as u32));
            return geometry::choose(Wish::Grid { grid, block, shared_bytes }, &can);
        }
        let [teams, threads] =
            [if has_teams { teams[0] } else { 1 }, threads[0]].map(|clause| (clause as i32).max(0) as u32);
        let [most_teams, most_threads] = *FROM_ENVIRONMENT;
        let main_warp = if self.mode == Mode::Generic { device.properties.architecture.warp_size() } else { 0 };
        // The variables only cap what the clauses leave open.
        let can = match (threads, most_threads) {
            (0, 1..) => Abilities { max_threads: max_threads.min(most_threads.saturating_add(main_warp)), ..can },
            _ => can,
        };
        let threads = if threads > 0 { threads + main_warp } else { 0 };
        let limits = |threads| geometry::choose(Wish::Limits { teams, threads, trip_count }, &can);
        let block = limits(threads)?.block;
        let mut grid = limits(if self.mode == Mode::Spmd { threads } else { 1 })?.grid;
        if teams == 0 && most_teams > 0 {
            grid[0] = grid[0].min(most_teams);
        }
        let shared_bytes = shared_bytes.max(self.shared_bytes);
        Ok(Geometry { grid, block, shared_bytes, cpu_threads: 1 })
    }
}

/// Device memory for the length of one launch. Small pieces are used again, since freeing waits for the whole GPU.
struct Scratch {
    device: usize,
    size: usize,
    memory: Allocation,
}

static IDLE: Mutex<Vec<Scratch>> = Mutex::new(Vec::new());

impl Scratch {
    const LEAST: usize = 16 << 10;
    const MOST_KEPT: usize = 1 << 20;

    fn take(device: &'static Device, size: usize) -> Result<Self> {
        let size = if size > Self::MOST_KEPT { size } else { size.max(Self::LEAST).next_power_of_two() };
        let mut idle = lock(&IDLE);
        if let Some(place) = idle.iter().position(|scratch| (scratch.device, scratch.size) == (device.index, size)) {
            return Ok(idle.swap_remove(place));
        }
        drop(idle);
        Ok(Self { device: device.index, size, memory: device.allocate_owned(size)? })
    }

    fn put_back(self) {
        if self.size <= Self::MOST_KEPT {
            lock(&IDLE).push(self);
        }
    }
}

/// The room that a private copy takes. It keeps the alignment of the host's variable.
fn private_size(component: &Component) -> usize {
    (component.start % ALIGNMENT + component.size as usize).next_multiple_of(ALIGNMENT)
}

/// # Safety
/// The arguments are what clang passes for the region that `find` gives the library and the place of.
pub unsafe fn run(
    device: &'static Device,
    find: impl FnOnce() -> Result<(Arc<Library>, usize)>,
    has_teams: bool,
    arguments: &Arguments,
) -> Result {
    let version = arguments.clauses.version;
    if version != VERSION {
        return Err(error!(
            Argument,
            "the region uses version {version} of LLVM's offload interface, and only {VERSION} is known\n\
             help: build with clang 19 to 22"
        ));
    }
    let (library, place) = find()?;
    let image = library.image(device)?;
    let name = library.name(place);
    let blame = |error: crate::Error| error.within(format_args!("region {name:?} on {device}"));
    let region = match image.regions[place].get() {
        Some(region) => region,
        None => Region::load(image, name).map(|region| image.regions[place].get_or_init(|| region)).map_err(blame)?,
    };
    // SAFETY: passed on to the caller.
    unsafe {
        let maps = Maps::read(device, &arguments.clauses)?.copy_holders(&arguments.clauses);
        let mut bases = maps.enter()?;
        let geometry = region.geometry(device, has_teams, arguments).map_err(blame)?;
        region.spread(device, geometry, arguments).map_err(blame)?;
        launch(device, region, geometry, &maps.components[..arguments.clauses.len()], &mut bases).map_err(blame)?;
        maps.exit()
    }
}

/// `bases` has the device's address for each of the region's own `components`, once those are mapped.
///
/// # Safety
/// As for [`run`].
unsafe fn launch(
    device: &'static Device,
    region: &Region,
    geometry: Geometry,
    components: &[Component],
    bases: &mut [Address],
) -> Result {
    let is_private = |component: &Component| component.has(bits::PRIVATE) && !component.has(bits::LITERAL);
    let privates: usize = components.iter().filter(|component| is_private(component)).map(private_size).sum();
    let reduction = if region.reduction_bytes > 0 { ALIGNMENT + region.reduction_bytes } else { 0 };
    let scratch = (privates + reduction > 0).then(|| Scratch::take(device, privates + reduction)).transpose()?;
    let mut next = scratch.as_ref().map_or(0, |scratch| scratch.memory.address);

    let mut copies = SmallVec::<[Transfer; 4]>::new();
    let mut copy = |to, from, size| copies.push(Transfer { direction: Direction::ToDevice, to, from, size });
    let mut words: SmallVec<[Address; 32]> = smallvec![0];
    for (index, component) in components.iter().enumerate() {
        if is_private(component) {
            let start = next + (component.start % ALIGNMENT) as Address;
            next += private_size(component) as Address;
            bases[index] = start.wrapping_add(component.base.wrapping_sub(component.start) as Address);
            if component.has(bits::TO) && component.size > 0 {
                copy(start, component.start as Address, component.size as usize);
            }
        }
        if component.has(bits::PARAMETER) {
            words.push(bases[index]);
        } else if let Some(closure) = capturing_lambda(component) {
            // The closure's copy on the device gets the device's address of what it has captured.
            let is_copy = bases[closure] != components[closure].base as Address;
            let Some(address) = device.follow(component.start).filter(|_| is_copy) else {
                continue;
            };
            bases[index] = address;
            let field = bases[closure].wrapping_add(component.base.wrapping_sub(components[closure].start) as Address);
            copy(field, &raw const bases[index] as Address, WORD);
        }
    }
    let environment = [0, next + ALIGNMENT as Address];
    if reduction > 0 {
        words[0] = next;
        copy(next, environment.as_ptr() as Address, LAUNCH_ENVIRONMENT);
    }

    let parameter = |index| Parameter { offset: (index * WORD) as u32, size: WORD as u32 };
    let parameters: SmallVec<[_; 32]> = (0..words.len()).map(parameter).collect();
    let launch = Launch {
        function: region.function,
        convention: Convention::OpenMp,
        geometry,
        buffer: words.as_ptr().cast(),
        parameters: &parameters,
        stream: std::ptr::null_mut(),
    };
    // SAFETY: the copies go into the scratch memory or a mapped closure, and the caller vouches for the rest.
    unsafe { device.transfer(&copies).and_then(|()| device.launch(&region.name, &launch)) }?;
    scratch.into_iter().for_each(Scratch::put_back);
    Ok(())
}

/// For what a lambda has captured by reference or by pointer, the index of the lambda.
fn capturing_lambda(component: &Component) -> Option<usize> {
    const CAPTURE: u64 = bits::POINTEE | bits::LITERAL | bits::IMPLICIT;
    component.parent().filter(|_| component.kind & CAPTURE == CAPTURE)
}
