//! What keeps a program from running on a machine, whatever images it has.

use object::{Architecture, Object};
use unibin_format::matching::Device;

use crate::build_record;
use crate::container::Container;
use crate::machine::{Cpu, Named};

/// A sentence for each reason why the host code in `files` would not start on `machine`, or would not find its GPU.
pub fn obstacles(files: &[Container], has_gpu_code: bool, machine: &Named) -> Vec<String> {
    let first_in = |file: &Container| file.parts().find_map(|(name, bytes)| wrong_cpu(name, bytes, machine.cpu));
    let mut obstacles: Vec<_> = files.iter().filter_map(first_in).collect();
    if has_gpu_code && matches!(machine.device, Device::Cpu(_)) && !machine.driver_errors.is_empty() {
        obstacles.push("no GPU of this machine can be used until its driver is mended".into());
    }
    obstacles
}

fn wrong_cpu(name: &str, bytes: &[u8], cpu: Cpu) -> Option<String> {
    let file = object::File::parse(bytes).ok()?;
    match (file.architecture(), cpu) {
        (Architecture::X86_64, Cpu::Arm) => {
            Some(format!("{name} is built for x86-64, and this GPU comes only with an Arm CPU"))
        }
        (Architecture::Aarch64, Cpu::X86(level)) => Some(format!("{name} is built for Arm, and the CPU is {level}")),
        (Architecture::X86_64, Cpu::X86(level)) => {
            let needed = build_record::host_level(&file).filter(|&needed| needed > level)?;
            Some(format!(
                "the host code of {name} needs {needed}, and the CPU is {level}: rebuild with -march={level}, or with no -march"
            ))
        }
        _ => None,
    }
}
