//! Simulated machines. `tests/drivers/sim.h` describes the drivers.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use crate::fixtures::{cache, cached, ptx_simulator, run};
use crate::{root, tool};

/// The variables that give a command its devices.
#[derive(Clone, Debug)]
pub struct Machine(Vec<(String, OsString)>);

impl Machine {
    /// The real machine, with whatever GPUs it has.
    pub fn real() -> Self {
        Self(Vec::new())
    }

    /// No driver of either vendor.
    pub fn bare() -> Self {
        Self::real()
            .with("UNIBIN_CUDA_LIBRARY", "/absent/libcuda.so.1")
            .with("UNIBIN_HIP_LIBRARY", "/absent/libamdhip64.so")
    }

    /// Simulated GPUs, such as `sm_80,sm_80,gfx90a:xnack-`. Each `cpu` adds a CPU device.
    pub fn of(devices: &str) -> Self {
        let of_kind = |prefix| devices.split(',').filter(|name| name.starts_with(prefix)).collect::<Vec<_>>();
        (Self::real().with("SIM_TWINS", cache().join("twins")))
            .with("UNIBIN_CUDA_LIBRARY", Self::cuda_driver(""))
            .with("UNIBIN_HIP_LIBRARY", Self::hip_driver(5))
            .with("SIM_CUDA_DEVICES", of_kind("sm_").join(","))
            .with("SIM_HIP_DEVICES", of_kind("gfx").join(","))
            .with("UNIBIN_HOST_DEVICES", of_kind("cpu").len().to_string())
    }

    /// The same with a variable set.
    pub fn with(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.0.push((name.to_owned(), value.into()));
        self
    }

    pub(crate) fn variables(&self) -> Vec<(String, OsString)> {
        self.0.clone()
    }

    /// The simulated CUDA driver, with a macro defined unless that is empty.
    pub fn cuda_driver(define: &str) -> PathBuf {
        let headers = format!("-isystem{}", tool("cuda12/nvidia/cuda_runtime/include").display());
        driver(&["cuda.c", "ptx.c", &headers, &ptx_simulator().to_string_lossy()], define)
    }

    /// The simulated HIP runtime, as version 5 or 6.
    pub fn hip_driver(version: u32) -> PathBuf {
        driver(&["hip.c", "twin.c"], if version == 5 { "" } else { "SIM_HIP_6" })
    }
}

fn driver(own: &[&str], define: &str) -> PathBuf {
    cached(&format!("{own:?} {define}"), "so", |library| {
        let mut cc = Command::new("cc");
        cc.args(["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden", "-shared", "-fPIC"]);
        cc.args((!define.is_empty()).then(|| format!("-D{define}"))).args(["sim.c", "elf.c"]).args(own);
        run(cc.arg("-o").arg(library).current_dir(root().join("tests/drivers")));
    })
}
