//! `packager devices`. It asks the loader, so it sees what a program would.

use std::io::Write;

use anyhow::Result;
use serde_json::json;
use unibin::{Device, DeviceInfo};
use unibin_packager::table;

pub fn devices(json: bool, out: &mut impl Write) -> Result<()> {
    let mut devices = Device::present()?;
    devices.push(Device::HOST.info()?);
    let report = unibin::driver_report()?;
    if json {
        let describe = |DeviceInfo { kind, name, architecture, driver, cores, memory, .. }: &DeviceInfo| json!({"type": kind.word(), "name": name, "target": architecture, "driver": driver, "cores": cores, "memory": memory});
        let value = json!({"devices": devices.iter().map(describe).collect::<Vec<_>>(), "drivers": report.lines().collect::<Vec<_>>()});
        return Ok(crate::print_json(&value, out)?);
    }
    let rows = devices.into_iter().map(|DeviceInfo { kind, name, architecture, driver, cores, memory, .. }| {
        [kind.word().to_owned(), architecture, name, cores.to_string(), table::size(memory), driver]
    });
    crate::print_lines(&table::headed(["TYPE", "TARGET", "NAME", "CORES", "MEMORY", "DRIVER"], rows), out)?;
    Ok(writeln!(out, "\n{report}")?)
}
