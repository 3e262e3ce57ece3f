//! The devices that `check` and `prune` are asked about: by architecture, by product name, from a file, or those here.

use std::fmt;
use std::path::Path;

use serde::Deserialize;
use unibin_format::matching::Device;
use unibin_format::{CpuLevel, DriverVersion, Printable, Sm, Target};

use crate::{Error, files, products};

const LARGEST_FILE: usize = 1 << 20;
/// No version of ROCm has reached this, and no version of CUDA that knows a current GPU is below it.
const FIRST_CUDA: u32 = 9;

/// A device, and its driver if that is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    /// The product's name, or nothing.
    pub product: String,
    /// What images are matched against.
    pub device: Device,
}

impl Named {
    fn has_driver(&self) -> bool {
        self.device.driver().is_some()
    }

    /// A `version` that is not of this vendor's driver is passed over.
    fn new(product: &str, architecture: &str, version: Option<DriverVersion>) -> Option<Self> {
        let cuda = version.filter(|version| version.major >= FIRST_CUDA).map(|version| match version.major {
            release @ 100.. => DriverVersion::of_nvidia_release(release),
            _ => version,
        });
        let device = match architecture.parse().ok()? {
            Target::Cubin(sm) | Target::Ptx(sm) => Device::Nvidia { sm: Sm::plain(sm.number), driver: cuda },
            Target::Amd(gfx) => Device::Amd { gfx, driver: version.filter(|_| cuda.is_none()) },
            Target::Host(level) => Device::Cpu(level),
            _ => return None,
        };
        Some(Self { product: product.to_owned(), device })
    }

    /// The device, with each setting of the features that its name leaves open.
    pub fn settings(&self) -> Vec<Device> {
        let Device::Amd { gfx, driver } = &self.device else { return vec![self.device.clone()] };
        gfx.settings().map(|gfx| Device::Amd { gfx, driver: *driver }).collect()
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let driver =
            self.device.driver().map_or(String::new(), |(platform, version)| format!(", {platform} {version}"));
        match self.product.as_str() {
            "" => write!(f, "{}{driver}", self.device),
            product => write!(f, "{} ({}{driver})", Printable(product), self.device),
        }
    }
}

/// The two leading numbers of `12.4`, `CUDA 12.4` or `535.104.05`.
fn version(text: &str) -> Option<DriverVersion> {
    let mut numbers = text.trim().trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == ' ').split('.');
    let major = numbers.next()?.parse().ok()?;
    Some(DriverVersion { major, minor: numbers.next().map_or(Some(0), |minor| minor.parse().ok())? })
}

fn required_version(text: &str) -> Result<DriverVersion, Error> {
    version(text).ok_or_else(|| {
        Error::input(format!("`{text}` is not a driver's version"))
            .help("give a CUDA version (12.2), an NVIDIA driver (535.104) or a ROCm version (6.2)")
    })
}

/// The items of comma-separated `lists`. A file's name may have commas of its own.
pub fn words(lists: &[String]) -> impl Iterator<Item = &str> {
    let words = lists.iter().flat_map(|list| list.split(if Path::new(list).is_file() { &[][..] } else { &[',', ';'] }));
    words.filter(|word| !word.trim().is_empty())
}

/// The devices in `lists`. `driver` is for those that name none.
pub fn named(lists: &[String], driver: Option<&str>) -> Result<Vec<Named>, Error> {
    let (mut devices, version) = (Vec::new(), driver.map(required_version).transpose()?);
    for word in words(lists) {
        devices.extend(match parse(word, version) {
            Err(_) if Path::new(word).is_file() || files::has_extension(word.as_ref(), "json") => {
                from_json(&files::map(word.as_ref())?, version).map_err(|error| error.within(word))?
            }
            one => vec![one?],
        });
    }
    match driver.filter(|_| !devices.iter().any(Named::has_driver)) {
        _ if devices.is_empty() => Err(Error::input("no device is named").help("give one such as sm_80 or A100")),
        Some(version) => Err(wrong_driver(version, "any of these devices")),
        None => Ok(devices),
    }
}

fn wrong_driver(version: &str, name: &str) -> Error {
    Error::input(format!("`{version}` is not a version of the driver for {name}"))
        .help("NVIDIA's are such as 12.2 or 535.104, and AMD's such as 6.2")
}

/// `DEVICE` or `DEVICE@VERSION`.
pub fn parse(word: &str, driver: Option<DriverVersion>) -> Result<Named, Error> {
    let (name, own) = word.split_once('@').map_or((word, None), |(name, version)| (name, Some(version)));
    let (name, driver) = (name.trim(), own.map(required_version).transpose()?.or(driver));
    let (product, features) = name.split_at(name.find(':').unwrap_or(name.len()));
    let by_product = || {
        let is_one = !name.contains(['_', '.']);
        Named::new(product, &format!("{}{features}", products::architecture(product).filter(|_| is_one)?), driver)
    };
    let architecture = if name.eq_ignore_ascii_case("host") { CpuLevel::BASELINE.to_string() } else { name.to_owned() };
    let named = Named::new("", &architecture, driver).or_else(by_product).ok_or_else(|| {
        Error::input(format!("`{name}` is not a device that is known"))
            .help("give its architecture, such as sm_86 or gfx90a:xnack-; `packager devices` shows it on a machine that has one")
    })?;
    own.filter(|_| !named.has_driver()).map_or(Ok(named), |version| Err(wrong_driver(version, name)))
}

#[derive(Deserialize)]
struct Listing {
    devices: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(default)]
    name: String,
    target: String,
    #[serde(default)]
    driver: String,
}

/// The devices in what `packager devices --json` has printed. `driver` is for those that name none.
pub fn from_json(bytes: &[u8], driver: Option<DriverVersion>) -> Result<Vec<Named>, Error> {
    let refused = |why: &dyn fmt::Display| {
        Error::input(format!("this is not a list of devices: {why}"))
            .help("give the output of `packager devices --json`, in UTF-8")
    };
    if bytes.len() > LARGEST_FILE {
        return Err(refused(&"it is larger than 1 MiB"));
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let listing: Listing = serde_json::from_slice(text).map_err(|error| refused(&error))?;
    of_listing(listing.devices, driver).map_err(|why| refused(&why))
}

/// This machine's devices.
pub fn this() -> Result<Vec<Named>, Error> {
    let found = || unibin::Result::<_>::Ok([unibin::Device::present()?, vec![unibin::Device::HOST.info()?]].concat());
    let listed = |info: unibin::DeviceInfo| Listed { name: info.name, target: info.architecture, driver: info.driver };
    of_listing(found().map_err(Error::input)?.into_iter().map(listed).collect(), None).map_err(Error::input)
}

/// A machine's different GPUs; if it has none, its CPU.
fn of_listing(listed: Vec<Listed>, fallback: Option<DriverVersion>) -> Result<Vec<Named>, String> {
    let mut devices = Vec::new();
    for Listed { name, target, driver } in listed {
        let device = Named::new(&name, &target, version(&driver).or(fallback))
            .ok_or_else(|| format!("`{target}` is not an architecture"))?;
        devices.extend((!devices.contains(&device)).then_some(device));
    }
    let (cpus, gpus): (Vec<_>, Vec<_>) = devices.into_iter().partition(|named| matches!(named.device, Device::Cpu(_)));
    if gpus.is_empty() { cpus.last().map(|cpu| vec![cpu.clone()]).ok_or("it is empty".into()) } else { Ok(gpus) }
}
