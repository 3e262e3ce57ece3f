//! A grid of teams: the order in which waves run, and their barriers.

use super::WAVE;
use super::image::Image;
use super::listing::Listing;
use super::start::Dispatch;
use super::wave::{State, Team, Wave};
use crate::{Fault, GARBAGE, Launch, RESIDENT_TEAMS, Result, point};

pub fn run(image: &Image, launch: &Launch<'_>) -> Result<u64> {
    let (dispatch, listing, base) = (Dispatch::new(image, launch)?, Listing::of(&image.file)?, image.storage.range());
    let (mut global, mut random) =
        (launch.memory(dispatch.ranges().chain([base])), fastrand::Rng::with_seed(launch.settings.seed));
    let (ids, count) = (launch.teams(&mut random), launch.threads().div_ceil(WAVE));
    let new_team = |_| (Vec::from_iter((0..count).map(|_| dispatch.new_wave())), vec![0; dispatch.shared_bytes]);
    let (mut teams, mut ready, mut instructions) =
        (Vec::from_iter(ids.iter().take(RESIDENT_TEAMS).map(new_team)), Vec::new(), 0);
    for ids in ids.chunks(RESIDENT_TEAMS) {
        for (which, ((waves, shared), &id)) in teams.iter_mut().zip(ids).enumerate() {
            waves.iter_mut().enumerate().for_each(|(index, wave)| dispatch.start(wave, id, index, launch));
            shared.fill(GARBAGE);
            ready.extend((0..count).map(|index| (which, index)));
        }
        while !ready.is_empty() {
            let turn = random.usize(..ready.len());
            let (which, index) = ready[turn];
            let (waves, shared) = &mut teams[which];
            // Now and then a wave gets far ahead of the others.
            let accesses = if random.u32(..8) == 0 { 64 } else { random.u32(1..8) };
            let mut team = Team { global: &mut global, shared, accesses, instructions, culprit: None };
            take_turn(&mut waves[index], &mut team, &listing, base.start).map_err(|fault| {
                let thread = point(index * WAVE + team.culprit.unwrap_or(0), launch.settings.block);
                fault.at(format!("block {:?} thread {thread:?}", ids[which]))
            })?;
            instructions = team.instructions;
            if waves[index].state != State::Ready {
                ready.swap_remove(turn);
            }
            // A barrier does not wait for waves that have ended.
            if waves.iter().all(|wave| wave.state != State::Ready) {
                for (index, wave) in waves.iter_mut().enumerate().filter(|(_, wave)| wave.state == State::AtBarrier) {
                    wave.state = State::Ready;
                    ready.push((which, index));
                }
            }
        }
    }
    Ok(instructions)
}

/// `base` is where the image lies.
fn take_turn(wave: &mut Wave, team: &mut Team<'_>, listing: &Listing, base: u64) -> Result {
    while wave.state == State::Ready && team.accesses > 0 {
        let address = wave.next.wrapping_sub(base);
        let stray =
            || Fault::new(Fault::ILLEGAL_ADDRESS, format!("a jump to {:#x}, which is no instruction", wave.next));
        let instruction = listing.at(address).ok_or_else(stray)?;
        wave.next += instruction.size;
        team.instructions += u64::from(wave.exec().count_ones());
        let done = match &instruction.action {
            _ if instruction.registers > wave.rows.len() => {
                Err("the descriptor gives the wave too few registers".into())
            }
            Some(action) => action(wave, team),
            None => Err("the instruction is not supported".into()),
        };
        done.map_err(|fault| fault.at(format!("`{}` at {address:#x}", instruction.text)))?;
    }
    Ok(())
}
