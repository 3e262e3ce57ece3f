//! From machine code to actions, by way of the text that LLVM's disassembler prints.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use super::operand::{Operand, Place};
use super::wave::{Team, Wave};
use super::{access, scalar, vector};
use crate::Result;

const DISASSEMBLER: &str = "llvm-objdump-19";
/// These order, cache or delay things, none of which matters where every access takes effect at once.
const WITHOUT_EFFECT: &str = "s_nop s_waitcnt s_setprio s_dcache_ s_icache_ buffer_wb buffer_inv v_nop";
const CACHE_POLICIES: [&str; 6] = ["glc", "slc", "scc", "sc0", "sc1", "nt"];

pub type Action = Box<dyn Fn(&mut Wave, &mut Team<'_>) -> Result + Send + Sync>;

pub struct Instruction {
    pub text: String,
    pub size: u64,
    /// How many vector registers a wave must have for it.
    pub registers: usize,
    /// `None` if it is not supported.
    pub action: Option<Action>,
}

/// A code object's instructions.
pub struct Listing {
    start: u64,
    /// For each word from `start` on, the instruction that begins there.
    instructions: Vec<Option<Instruction>>,
}

impl Listing {
    /// A test may load one image a thousand times, so each listing is kept.
    pub fn of(file: &[u8]) -> Result<Arc<Self>> {
        static KNOWN: Mutex<Vec<(Vec<u8>, Arc<Listing>)>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock().expect("a panic ends the process");
        if let Some((_, listing)) = known.iter().find(|(bytes, _)| bytes == file) {
            return Ok(listing.clone());
        }
        let text = disassemble(file).map_err(|error| format!("cannot run {DISASSEMBLER}: {error}"))?;
        let mut lines = text.lines().filter_map(decode).peekable();
        let (start, mut instructions) = (lines.peek().map_or(0, |line| line.0), Vec::new());
        for (address, instruction) in lines {
            instructions.resize_with((address - start) as usize / 4, || None);
            instructions.push(Some(instruction));
        }
        let listing = Arc::new(Self { start, instructions });
        known.push((file.to_vec(), listing.clone()));
        Ok(listing)
    }

    #[inline]
    pub fn at(&self, address: u64) -> Option<&Instruction> {
        self.instructions.get(address.wrapping_sub(self.start) as usize / 4)?.as_ref()
    }
}

fn disassemble(file: &[u8]) -> std::io::Result<String> {
    let mut command = Command::new(DISASSEMBLER);
    command.args(["-d", "-"]).env_remove("LD_PRELOAD").env_remove("LD_LIBRARY_PATH");
    let (mut child, mut text) = (command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?, String::new());
    child.stdin.take().expect("it is piped").write_all(file)?;
    child.stdout.take().expect("it is piped").read_to_string(&mut text)?;
    // The program may reap children itself, so the status is not to be had.
    let _ = child.wait();
    Ok(text)
}

/// A line such as `v_mov_b32_e32 v0, s1  // 000000001A00: 7E000201`, with its address.
fn decode(line: &str) -> Option<(u64, Instruction)> {
    let (text, comment) = line.split_once("//")?;
    let (address, words) = comment.split_once(':')?;
    let size = 4 * words.split_whitespace().take_while(|word| u32::from_str_radix(word, 16).is_ok()).count() as u64;
    let mut parsed = Parsed::of(text);
    let end = |operand: &Operand| if let Place::Vector(first) = operand.place { first + operand.words } else { 0 };
    let registers = parsed.operands.iter().map(end).max().unwrap_or(0);
    let action = match parsed.name.split_once('_') {
        _ if WITHOUT_EFFECT.split(' ').any(|start| parsed.name.starts_with(start)) => {
            parsed.modifiers.clear();
            Some(Box::new(|_: &mut Wave, _: &mut Team<'_>| Ok(())) as Action)
        }
        Some(("v", name)) => vector::decode(name, &mut parsed),
        Some(("s", name)) if !name.starts_with("load_") => scalar::decode(name, &mut parsed),
        Some((space, name)) => access::decode(space, name, &mut parsed),
        None => None,
    };
    let action = action.filter(|_| parsed.modifiers.iter().all(|modifier| CACHE_POLICIES.contains(modifier)));
    Some((
        u64::from_str_radix(address.trim(), 16).ok()?,
        Instruction { text: text.trim().into(), size, registers, action },
    ))
}

/// An instruction's text, in parts.
pub struct Parsed<'a> {
    /// Without the suffix that names its encoding.
    pub name: &'a str,
    pub operands: Vec<Operand>,
    /// Those that have not been taken. If one is left, the instruction is not supported.
    pub modifiers: Vec<&'a str>,
}

impl<'a> Parsed<'a> {
    fn of(text: &'a str) -> Self {
        let mut words = text.split_whitespace().map(|word| word.trim_end_matches(','));
        let name = words.next().unwrap_or_default();
        let name = ["_e32", "_e64", "_sdwa"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
        let (mut operands, mut modifiers) = (Vec::new(), Vec::new());
        words.for_each(|word| {
            if let Some(operand) = Operand::parse(word) { operands.push(operand) } else { modifiers.push(word) }
        });
        Self { name, operands, modifiers }
    }

    /// Takes the modifier that starts with `name`, and gives the rest of it.
    pub fn take(&mut self, name: &str) -> Option<&'a str> {
        let place = self.modifiers.iter().position(|modifier| modifier.starts_with(name))?;
        Some(&self.modifiers.remove(place)[name.len()..])
    }

    /// The value of a modifier such as `offset:16`, or 0.
    pub fn take_number(&mut self, name: &str) -> i64 {
        let value =
            self.take(name).map(|text| super::operand::integer(text).expect("the disassembler prints a number"));
        value.unwrap_or(0)
    }
}

#[test]
fn an_instruction_that_is_not_known_has_no_action() {
    for (text, is_known) in [
        ("v_add_f32_e64 v0, -v1, |v2| clamp", true),
        ("v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]", false),
        ("v_add_f32_dpp v0, v1, v2 row_shr:1 row_mask:0xf bank_mask:0xf", false),
        ("ds_add_u32 v0, v1 gds", false),
    ] {
        let (_, instruction) = decode(&format!("{text} // 100: 0000AB00")).unwrap();
        assert_eq!(instruction.action.is_some(), is_known, "{text}");
    }
}
