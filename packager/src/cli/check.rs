//! `packager check`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
use unibin_format::{Image, Target};
use unibin_packager::check::{self, Outcome, Verdict};
use unibin_packager::container::Container;
use unibin_packager::inventory::{self, Inventory};
use unibin_packager::machine::Named;
use unibin_packager::{Error, table};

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
}

pub fn check(
    containers: &[Container],
    devices: &[Named],
    json: bool,
    status: &mut ExitCode,
    out: &mut impl Write,
) -> Result<()> {
    let mut files = containers.iter().map(Inventory::all).collect::<Result<Vec<_>, _>>()?;
    if files.iter().all(Vec::is_empty) {
        return Err(inventory::nothing_in(&containers[0]).into());
    }
    files.iter_mut().flatten().try_for_each(Inventory::examine)?;
    files.iter().try_for_each(|inventories| refuse_unlinked(inventories))?;
    let kernels: Vec<_> = files.iter().flat_map(|inventories| check::kernels(inventories)).collect();
    let reports: Vec<_> =
        devices.iter().map(|device| Report { device, outcomes: check::outcomes(&kernels, &device.device) }).collect();
    let passes = reports.iter().all(|report| report.worst().passes());
    if !passes {
        *status = ExitCode::FAILURE;
    }
    if json {
        let devices: Vec<_> = reports.iter().map(Report::json).collect();
        return Ok(crate::print_json(&json!({"ok": passes, "kernels": kernels.len(), "devices": devices}), out)?);
    }
    if let [only] = &reports[..] {
        return Ok(crate::print_lines(&only.lines(true), out)?);
    }
    let headings = ["DEVICE", "NATIVE", "JIT", "HOST ONLY", "NOT AT ALL", "VERDICT"];
    crate::print_lines(&table::headed(headings, reports.iter().map(Report::row)), out)?;
    for report in reports.iter().filter(|report| report.worst() != Verdict::Native) {
        writeln!(out)?;
        crate::print_lines(&report.lines(false), out)?;
    }
    Ok(())
}

/// Such code has no kernels to count, and must not pass for that reason.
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

    fn count(&self, verdict: Verdict) -> usize {
        self.outcomes.iter().filter(|(outcome, _)| outcome.verdict == verdict).map(|(_, names)| names.len()).sum()
    }

    fn row(&self) -> [String; 6] {
        let [native, jit, host, never] = Verdict::ALL.map(|verdict| self.count(verdict).to_string());
        [
            self.device.to_string(),
            native,
            jit,
            host,
            never,
            if self.worst().passes() { "ok" } else { "FAILS" }.to_owned(),
        ]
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
        let ok = self.worst().passes();
        json!({"name": name, "target": target, "driver": driver, "ok": ok, "runs": runs, "outcomes": outcomes})
    }
}
