//! Choosing how many teams and threads a launch has.

use unibin_format::Convention;

use crate::backend::{Geometry, Sharing};
use crate::error::{Result, error};

/// A multiple of every warp and wave size, and small enough for several teams to share a multiprocessor.
const THREADS: u32 = 256;
/// With this many teams for each multiprocessor, the last to finish leave little of the device idle.
const MOST_TEAMS_PER_CORE: u32 = 32;
const TEAMS_PER_CORE: u32 = 8;

/// What the caller asked for.
#[derive(Clone, Copy)]
pub enum LaunchSize {
    /// Upper limits and the number of iterations. Zero leaves one open.
    Limits { teams: u32, threads: u32, trip_count: u64 },
    /// Exactly this.
    Grid { grid: [u32; 3], block: [u32; 3], shared_bytes: u32 },
}

/// What a kernel on a device can do.
pub struct Abilities {
    pub convention: Convention,
    pub max_threads: u32,
    /// Multiprocessors or compute units; `None` on a CPU.
    pub gpu_cores: Option<u32>,
    pub cpu_threads: usize,
}

#[inline]
pub fn choose(size: LaunchSize, can: &Abilities) -> Result<Geometry> {
    let line = |count| [count, 1, 1];
    let (grid, block, shared_bytes) = match (size, can.convention) {
        (LaunchSize::Grid { grid, block, .. }, _) if grid.contains(&0) || block.contains(&0) => {
            return Err(error!(Argument, "grid {grid:?} or block {block:?} has a dimension of 0"));
        }
        (LaunchSize::Grid { grid, block, .. }, Convention::Unibin)
            if grid != line(grid[0]) || block != line(block[0]) =>
        {
            return Err(error!(
                Argument,
                "a kernel written with unibin/kernel.h takes a one-dimensional grid and block"
            ));
        }
        (LaunchSize::Grid { grid, block, shared_bytes }, _) => (grid, block, shared_bytes),
        (LaunchSize::Limits { teams: 0, .. } | LaunchSize::Limits { threads: 0, .. }, Convention::Vendor) => {
            return Err(error!(
                Argument,
                "it was not written with unibin/kernel.h, so only its caller knows how many threads it needs\n\
                 help: use unibin_launch_grid, or give both teams and threads"
            ));
        }
        (LaunchSize::Limits { teams, threads, .. }, Convention::Vendor) => (line(teams), line(threads), 0),
        (LaunchSize::Limits { teams, threads, trip_count }, Convention::Unibin | Convention::OpenMp) => {
            let threads = if threads == 0 { THREADS } else { threads }.min(can.max_threads);
            let teams = if teams == 0 { default_teams(trip_count, threads, can) } else { teams };
            // NVIDIA allows 2^31 - 1 teams, and AMD 2^32 - 1 threads in all.
            (line(teams.clamp(1, (u32::MAX / threads).min(i32::MAX as u32))), line(threads), 0)
        }
    };
    Ok(Geometry { grid, block, shared_bytes, on_cpu: Sharing::Threads(can.cpu_threads) })
}

fn default_teams(trip_count: u64, threads: u32, can: &Abilities) -> u32 {
    let most = match can.gpu_cores {
        None => can.cpu_threads as u32,
        Some(cores) => cores.saturating_mul(if trip_count == 0 { TEAMS_PER_CORE } else { MOST_TEAMS_PER_CORE }),
    };
    if trip_count == 0 { most } else { trip_count.div_ceil(threads.into()).min(most.into()) as u32 }
}

#[test]
fn teams_and_threads_follow_the_work_and_the_limits() {
    let gpu = Abilities { convention: Convention::Unibin, max_threads: 512, gpu_cores: Some(10), cpu_threads: 6 };
    let cpu = Abilities { max_threads: 1, gpu_cores: None, ..gpu };
    for (can, (teams, threads, trip_count), expected) in [
        (&gpu, (0, 0, 0), (80, 256)),
        (&gpu, (0, 0, 257), (2, 256)),
        (&gpu, (0, 0, u64::MAX), (320, 256)),
        (&gpu, (3, 4096, 1), (3, 512)),
        (&gpu, (u32::MAX, 512, 0), (u32::MAX / 512, 512)),
        (&cpu, (0, 64, 0), (6, 1)),
        (&cpu, (0, 0, 2), (2, 1)),
        (&cpu, (100, 0, 2), (100, 1)),
    ] {
        let chosen = choose(LaunchSize::Limits { teams, threads, trip_count }, can).unwrap();
        assert_eq!((chosen.grid[0], chosen.block[0]), expected);
    }
}
