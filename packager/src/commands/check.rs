//! `packager check`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use crate::check::{self, Outcome, PtxTrial, Verdict};
use crate::commands::arguments::Check;
use crate::machine::{self, Named, Unlisted};
use anyhow::Result;
use serde_json::{Value, json};
use unibin_common::Error;
use unibin_common::table;
use unibin_containers::read::container;
use unibin_containers::read::container::Container;
use unibin_containers::read::elf;
use unibin_containers::read::inventory::{self, Inventory};
use unibin_containers::read::libraries::Libraries;
use unibin_containers::read::needs::Needs;
use unibin_containers::write::pack;
use unibin_format::{Convention, Image, Printable, Target};

/// For each verdict: its word in JSON, and what it says of a kernel.
const WORDS: [(&str, &str); 4] = [
    ("native", "run natively"),
    ("jit", "run by JIT"),
    ("host", "run only on the host"),
    ("none", "do not run at all"),
];
/// A real library has many sets of kernels, each with its own targets.
const MOST_OUTCOMES: usize = 12;

struct Report<'a> {
    device: &'a Named,
    outcomes: BTreeMap<Outcome, Vec<&'a str>>,
    /// Why the program would not run there even if every kernel had an image.
    obstacles: Vec<String>,
}

pub fn check(arguments: &Check, status: &mut ExitCode, out: &mut impl Write) -> Result<()> {
    let mut containers = arguments.files.iter().map(|file| super::open(file)).collect::<Result<Vec<_>, _>>()?;
    let devices = match &arguments.device[..] {
        [] => machine::this()?,
        lists => {
            machine::named(&with_own_cpu(lists, &containers)?, arguments.driver.as_deref(), Unlisted::LaterGeneration)?
        }
    };
    let Libraries { found, missing } =
        if arguments.no_libraries { Libraries::default() } else { Libraries::of(&arguments.files, &containers)? };
    containers.extend(found);
    let mut everywhere: Vec<_> = missing.iter().map(|(library, user)| not_found(library, user)).collect();
    everywhere.extend(containers.iter().filter_map(check::lost_code));

    let mut files = containers.iter().map(Inventory::all).collect::<Result<Vec<_>, _>>()?;
    if files.iter().all(Vec::is_empty) {
        return Err(inventory::nothing_in(&containers[0]).details(everywhere).into());
    }
    files.iter_mut().flatten().try_for_each(Inventory::examine)?;
    files.iter().try_for_each(|inventories| refuse_unlinked(inventories))?;
    let mut needs = Vec::new();
    for container in &containers {
        let bundles = container.bundles()?;
        container::verify(&bundles)?;
        needs.extend(Needs::of(container, &bundles));
    }
    let needs = needs.into_iter().reduce(Needs::and);

    let kernels: Vec<_> = files.iter().flat_map(|inventories| check::kernels(inventories)).collect();
    let inventories: Vec<_> = files.iter().flatten().collect();
    let images = || inventories.iter().flat_map(|inventory| &inventory.catalog.images);
    // An OpenMP program may do nothing on a device but move data.
    if kernels.is_empty() && images().all(|image| image.convention != Convention::OpenMp) {
        everywhere
            .push("the device code has no kernel, so it was probably cut short or built from the wrong file".into());
    }
    let has_gpu_code = images().any(|image| image.target.platform().is_some());
    let trial = PtxTrial::of(&inventories, &Vec::from_iter(devices.iter().map(|named| &named.device)))?;
    let report = |(device, flaws)| {
        let obstacles = [everywhere.clone(), check::obstacles(&containers, has_gpu_code, device), flaws].concat();
        Report { device, outcomes: check::outcomes(&kernels, &device.device), obstacles }
    };
    let reports: Vec<_> = devices.iter().zip(trial.flaws).map(report).collect();
    let passes = reports.iter().all(Report::passes);
    if !passes {
        *status = ExitCode::FAILURE;
    }

    let judged = containers.iter().zip(&files).skip(arguments.files.len()).filter(|(_, code)| !code.is_empty());
    let libraries: Vec<_> = judged.map(|(library, _)| library.name()).collect();
    if arguments.json {
        let value = json!({
            "ok": passes, "kernels": kernels.len(), "devices": Vec::from_iter(reports.iter().map(Report::json)),
            "checked_libraries": libraries, "needs": needs.as_ref().map(Needs::json), "untried_ptx": trial.untried,
        });
        return Ok(super::print_json(&value, out)?);
    }
    print_reports(&reports, out)?;
    if !libraries.is_empty() {
        writeln!(out, "with the device code of: {}", Printable(&table::commas(libraries)))?;
    }
    if trial.untried > 0 {
        writeln!(out, "{} PTX image(s) were not tried, since no ptxas that is new enough was found", trial.untried)?;
    }
    Ok(needs.iter().try_for_each(|needs| writeln!(out, "needs: {needs}"))?)
}

/// Replaces the word `cpu` with the baseline CPU of the files' own architecture, which need not be this machine's.
fn with_own_cpu(lists: &[String], files: &[Container]) -> Result<Vec<String>, Error> {
    let mut hosts = Vec::from_iter(files.iter().flat_map(Container::parts).filter_map(|(_, bytes)| elf::host(bytes)));
    for file in files.iter().filter(|_| hosts.is_empty()).collect::<Vec<_>>() {
        hosts.extend(file.bundles()?.iter().flat_map(|found| found.bundle.catalog.hosts()));
    }
    let own = pack::only_host(hosts.into_iter()).to_string();
    Ok(machine::words(lists)
        .map(|word| if Target::kind_named(word) == Some("host") { &own } else { word }.into())
        .collect())
}

fn not_found(library: &str, user: &str) -> String {
    format!(
        "{user} needs {library}, which was not found and may hold device code: \
         give it as a file, set LD_LIBRARY_PATH, or add --no-libraries"
    )
}

fn print_reports(reports: &[Report<'_>], out: &mut impl Write) -> std::io::Result<()> {
    if let [only] = reports {
        return super::print_lines(&only.lines(true), out);
    }
    let headings = ["DEVICE", "NATIVE", "JIT", "HOST ONLY", "NOT AT ALL", "VERDICT"];
    super::print_lines(&table::headed(headings, reports.iter().map(Report::row)), out)?;
    for report in reports.iter().filter(|report| !report.is_flawless()) {
        writeln!(out)?;
        super::print_lines(&report.lines(false), out)?;
    }
    Ok(())
}

/// Refuses device code that is unlinked or of an unknown kind. It has no kernels to count, so it would otherwise pass.
fn refuse_unlinked(inventories: &[Inventory<'_>]) -> Result<(), Error> {
    for inventory in inventories {
        let is_object = |image: &Image| matches!(image.target, Target::Unlinked { is_bitcode: false, .. });
        let is_unread = |image: &Image| matches!(image.target, Target::Unlinked { .. } | Target::Unknown { .. });
        for images in inventory.catalog.images.chunk_by(|a, b| a.module == b.module) {
            let error = match images[0].target {
                _ if !images.iter().any(is_object) && !images.iter().all(is_unread) => continue,
                Target::Unknown { .. } => Error::input("it has device code of a kind that cannot be read")
                    .help("use a newer release of unibin"),
                _ => Error::input("it has device code that still needs a device link")
                    .help("check the program or the shared library that it is linked into"),
            };
            return Err(error.within(inventory.origin));
        }
    }
    Ok(())
}

impl Report<'_> {
    fn worst(&self) -> Verdict {
        self.outcomes.keys().next_back().map_or(Verdict::Native, |outcome| outcome.verdict)
    }

    fn passes(&self) -> bool {
        self.worst().passes() && self.obstacles.is_empty()
    }

    fn is_flawless(&self) -> bool {
        self.worst() == Verdict::Native && self.obstacles.is_empty() && self.device.driver_errors.is_empty()
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.outcomes.iter().filter(|(outcome, _)| outcome.verdict == verdict).map(|(_, names)| names.len()).sum()
    }

    fn row(&self) -> [String; 6] {
        let [native, jit, host, never] = Verdict::ALL.map(|verdict| self.count(verdict).to_string());
        [self.device.to_string(), native, jit, host, never, if self.passes() { "ok" } else { "FAILS" }.to_owned()]
    }

    /// The worst comes first. `all` includes the kernels that run natively.
    fn lines(&self, all: bool) -> Vec<String> {
        let counts = Verdict::ALL.into_iter().filter(|&verdict| self.count(verdict) > 0);
        let counts =
            table::commas(counts.map(|verdict| format!("{} {}", self.count(verdict), WORDS[verdict as usize].1)));
        let total: usize = self.outcomes.values().map(Vec::len).sum();
        let mut lines = vec![match total {
            0 => format!("{}: there are no kernels", self.device),
            _ => format!("{}: {total} kernel(s): {counts}", self.device),
        }];
        lines.extend(self.device.driver_errors.iter().map(|error| format!("  driver error: {}", Printable(error))));
        lines.extend(self.obstacles.iter().map(|obstacle| format!("  FAILS: {}", Printable(obstacle))));
        let shown: Vec<_> =
            self.outcomes.iter().rev().filter(|(outcome, _)| all || outcome.verdict != Verdict::Native).collect();
        for (outcome, names) in shown.iter().take(MOST_OUTCOMES) {
            let from = outcome.chosen.as_ref().map_or(String::new(), |target| format!(", from {}", target.label()));
            lines.push(format!("  {}{from}: {}", WORDS[outcome.verdict as usize].1, table::some_names(names)));
            let reasons = table::columns(outcome.refused.iter().map(|(target, why)| [target.label(), why.to_string()]));
            lines.extend(reasons.into_iter().map(|line| format!("    {line}")));
            lines.extend(outcome.fix.iter().map(|fix| format!("  help: {fix}")));
        }
        if shown.len() > MOST_OUTCOMES {
            lines.push(format!("  and {} more sets of kernels, which --json shows", shown.len() - MOST_OUTCOMES));
        }
        lines
    }

    fn json(&self) -> Value {
        let image = |target: &Target| json!({"target": target.architecture(), "kind": target.kind()});
        let outcome = |(outcome, names): (&Outcome, &Vec<&str>)| {
            let refused: Vec<_> = outcome
                .refused
                .iter()
                .map(|(target, why)| json!({"image": image(target), "reason": why.to_string()}))
                .collect();
            let (runs, chosen) = (WORDS[outcome.verdict as usize].0, outcome.chosen.as_ref().map(image));
            json!({"runs": runs, "image": chosen, "refused": refused, "help": outcome.fix, "kernels": names})
        };
        let (name, target) = (&self.device.product, self.device.device.to_string());
        let (runs, outcomes) = (WORDS[self.worst() as usize].0, Vec::from_iter(self.outcomes.iter().map(outcome)));
        let driver = self.device.device.driver().map(|(platform, version)| format!("{platform} {version}"));
        json!({
            "name": name, "target": target, "driver": driver, "ok": self.passes(), "runs": runs, "outcomes": outcomes,
            "obstacles": self.obstacles, "driver_errors": self.device.driver_errors,
        })
    }
}
