//! Where the time went: what `UNIBIN_PROFILE` asks for. It is told of each launch and copy once that has ended.

mod label;
mod summary;
mod trace;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use unibin_format::Printable;

use crate::backend::Direction;
use crate::device::Device;
use crate::error::{Result, error};
use crate::{environment, log::log, sync::lock};
pub use label::Label;

const VARIABLE: &str = "UNIBIN_PROFILE";
/// The most that a trace holds. Each takes 80 bytes until the process ends.
const MOST_SPANS: usize = 1_000_000;

#[derive(Clone, Copy)]
pub enum Activity {
    Launch,
    /// Of this many bytes.
    Copy(Direction, usize),
}

/// When something ran on its device.
pub struct Timing {
    pub start: Instant,
    pub length: Duration,
    /// Tells the device's streams apart.
    pub stream: usize,
}

struct Profile {
    /// Where the trace goes. With none, a summary is printed.
    file: Option<PathBuf>,
    process: u32,
    start: Instant,
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    /// By label and device.
    places: BTreeMap<(Label, usize), usize>,
    rows: Vec<Row>,
    spans: Vec<Span>,
}

/// All that one kernel, region or construct has done on one device.
struct Row {
    label: Label,
    device: &'static Device,
    launches: u64,
    kernel_time: Duration,
    copy_time: Duration,
    /// By [`Direction`].
    bytes: [u64; 3],
}

struct Span {
    row: usize,
    activity: Activity,
    timing: Timing,
}

static PROFILE: OnceLock<Profile> = OnceLock::new();

/// Switches it on if the environment says so.
pub fn start() -> Result {
    let file = match environment::word(VARIABLE).as_deref() {
        None | Some("0") => return Ok(()),
        Some("1") => None,
        // The program may have changed its folder by the time that it exits.
        Some(name) if name.ends_with(".json") => {
            environment::trusted_path(VARIABLE).map(|path| std::path::absolute(&path).unwrap_or(path))
        }
        Some(other) => {
            return Err(error!(
                Argument,
                "{VARIABLE} is `{}`\nhelp: give 1 for a summary, or a file name that ends in .json for a trace",
                Printable(other)
            ));
        }
    };
    let _ =
        PROFILE.set(Profile { file, process: std::process::id(), start: Instant::now(), records: Mutex::default() });
    Ok(())
}

#[inline]
pub fn is_on() -> bool {
    PROFILE.get().is_some()
}

/// There is no `timing` for a launch on a stream of the program's own, or for work that has failed.
pub fn record(label: &Label, device: &'static Device, activity: Activity, timing: Option<Timing>) {
    let Some(profile) = PROFILE.get() else { return };
    let Records { places, rows, spans } = &mut *lock(&profile.records);
    let place = *places.entry((label.clone(), device.index)).or_insert_with(|| {
        let (launches, kernel_time, copy_time, bytes) = Default::default();
        rows.push(Row { label: label.clone(), device, launches, kernel_time, copy_time, bytes });
        rows.len() - 1
    });
    let (row, length) = (&mut rows[place], timing.as_ref().map_or(Duration::ZERO, |timing| timing.length));
    match activity {
        Activity::Launch => {
            row.launches += 1;
            row.kernel_time += length;
        }
        Activity::Copy(direction, size) => {
            row.bytes[direction as usize] += size as u64;
            row.copy_time += length;
        }
    }
    if profile.file.is_some() && spans.len() < MOST_SPANS {
        spans.extend(timing.map(|timing| Span { row: place, activity, timing }));
    }
}

/// Prints the summary or writes the trace. A forked child leaves that to its parent.
pub fn report() {
    let Some(profile) = PROFILE.get().filter(|profile| profile.process == std::process::id()) else { return };
    let Records { rows, spans, .. } = std::mem::take(&mut *lock(&profile.records));
    let Some(file) = &profile.file else {
        let _ = std::io::stderr().write_all(summary::table(rows).as_bytes());
        return;
    };
    let file = file.to_str().map_or(file.clone(), |path| path.replace("%p", &profile.process.to_string()).into());
    let name = Printable(&file.to_string_lossy()).to_string();
    if let Err(cause) = trace::save(&file, profile.start, &rows, &spans) {
        log!(Warning, "cannot write {name}: {cause}\nhelp: set {VARIABLE} to a file in a folder that can be written");
    } else if spans.len() == MOST_SPANS {
        log!(Warning, "{name} has only the first {MOST_SPANS} launches and copies\nhelp: {VARIABLE}=1 counts them all");
    }
}

fn thousandths(count: u128) -> String {
    format!("{}.{:03}", count / 1000, count % 1000)
}
