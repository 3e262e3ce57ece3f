//! `packager devices`. It asks the loader, so it sees what a program would.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use unibin::{Device, DeviceInfo};
use unibin_common::table;

pub fn devices(json: bool, out: &mut impl Write) -> Result<()> {
    let mut devices = Device::present()?;
    devices.push(Device::HOST.info()?);
    let report = unibin::driver_report()?;
    if json {
        let value =
            json!({"devices": Vec::from_iter(devices.iter().map(describe)), "drivers": Vec::from_iter(report.lines())});
        return Ok(super::print_json(&value, out)?);
    }
    let rows = devices.into_iter().map(|DeviceInfo { kind, name, architecture, driver, cores, memory, .. }| {
        [kind.word().to_owned(), architecture, name, cores.to_string(), table::size(memory), driver]
    });
    super::print_lines(&table::headed(["TYPE", "TARGET", "NAME", "CORES", "MEMORY", "DRIVER"], rows), out)?;
    Ok(writeln!(out, "\n{report}")?)
}

fn describe(info: &DeviceInfo) -> Value {
    let DeviceInfo { kind, name, architecture, driver, cores, memory, .. } = info;
    json!({
        "type": kind.word(), "name": name, "target": architecture, "driver": driver, "cores": cores, "memory": memory
    })
}
