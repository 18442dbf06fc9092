//! What an address is: a function, a variable, a register or a stack, and the text that a `char *` leads to.

use serde_json::{Map, Value as Json};

use super::{Memory, Registers, RunningTask, Unwinder};
use crate::base::Span;
use crate::effects::has_registers;
use crate::program::variables::{DebugInfo, Scalar, Value};
use crate::svd::RegisterMap;

/// A smaller number is seldom an address, even where there is memory at 0.
const LEAST_ADDRESS: u32 = 0x400;
const TEXT_SHOWN: u32 = 64;
const POINTERS_NAMED: usize = 8;
const SCALARS_SEARCHED: usize = 1024;
/// The kernel is asked only about an address this close to PSP, as that takes reads.
const TASK_REACH: u32 = 0x1000;

#[derive(Clone, Copy)]
pub struct Namer<'a> {
    pub(super) unwinder: &'a Unwinder<'a>,
    pub(super) chip: &'a RegisterMap,
    pub(super) memory: &'a Memory,
    /// Those of a stopped core, which tell where the stacks are.
    registers: Registers,
}

impl<'a> Namer<'a> {
    /// `memory` is asked only for the program's own RAM, and never for a register.
    pub fn new(unwinder: &'a Unwinder<'a>, chip: &'a RegisterMap, memory: &'a Memory) -> Self {
        Self { unwinder, chip, memory, registers: Registers::default() }
    }

    pub fn with_stacks(self, registers: Registers) -> Self {
        Self { registers, ..self }
    }

    pub(super) fn names(&self) -> Option<&'a DebugInfo> {
        self.unwinder.names()
    }

    /// This may parse an SVD file.
    pub fn name(&self, address: u32) -> Option<String> {
        if address < LEAST_ADDRESS {
            return None;
        }
        if has_registers(Span::new(address, 1)) {
            return self.chip.register_at(address).map(|(_, register)| register.name);
        }
        // A task's stack is a part of some variable, and some linker scripts put constants among the code.
        self.stack(address).or_else(|| self.names()?.name_at(address)).or_else(|| self.function(address & !1))
    }

    /// The same, or the string if `address` is a constant with no name of its own.
    pub fn literal(&self, address: u32) -> Option<String> {
        let is_constant = address >= LEAST_ADDRESS && self.unwinder.constant(address).is_some();
        self.name(address).or_else(|| Some(format!("{:?}", self.text(address).filter(|_| is_constant)?)))
    }

    /// What each of `registers` that holds a known address points to.
    pub fn of_registers<'r>(&self, registers: impl IntoIterator<Item = (&'r str, u32)>) -> Map<String, Json> {
        let is_general = |name: &str| name.starts_with('R') || ["SP", "LR", "PC", "MSP", "PSP"].contains(&name);
        let general = registers.into_iter().filter(|(name, _)| is_general(name));
        general.filter_map(|(name, value)| Some((name.to_owned(), self.literal(value)?.into()))).collect()
    }

    /// What the pointers in `value` point to, each by its path.
    pub fn of_pointers(&self, path: &str, value: &Value) -> Map<String, Json> {
        let scalars = if value.has_pointer() { value.scalars(path) } else { Vec::new() };
        let named = scalars.into_iter().take(SCALARS_SEARCHED).filter_map(|(path, scalar)| {
            let name = match scalar {
                Scalar::Pointer(address) => self.name(address)?,
                Scalar::TextPointer(address) => match (self.name(address), self.text(address)) {
                    (Some(name), Some(text)) => format!("{name}: {text:?}"),
                    (name, text) => name.or(text.map(|text| format!("{text:?}")))?,
                },
                _ => return None,
            };
            Some((path, name.into()))
        });
        named.take(POINTERS_NAMED).collect()
    }

    fn function(&self, address: u32) -> Option<String> {
        let function = self.unwinder.function_at(address)?;
        Some(match address - function.span.start {
            0 => function.name(),
            offset => format!("{}+{offset:#X}", function.name()),
        })
    }

    fn stack(&self, address: u32) -> Option<String> {
        let Registers { msp, psp, .. } = self.registers;
        if msp.zip(self.unwinder.initial_sp()).is_some_and(|(msp, top)| (msp..=top).contains(&address)) {
            // Below its room, the main stack lies over variables, whose names tell more.
            let is_variable = self.unwinder.static_data().any(|data| data.contains(address));
            return (!is_variable).then(|| "the main stack".into());
        }
        let psp = psp.filter(|psp| psp.abs_diff(address) < TASK_REACH)?;
        let task = RunningTask::of(self.unwinder, self.memory)?;
        let is_its = task.base <= psp && (task.base..=task.end.unwrap_or(psp)).contains(&address);
        is_its.then(|| format!("the stack of task {:?}", task.name))
    }

    /// `None` unless a constant or the program's own RAM has printable text there.
    pub(super) fn text(&self, address: u32) -> Option<String> {
        let bytes = match self.unwinder.constant(address) {
            Some(constant) => constant.iter().take(TEXT_SHOWN as usize + 1).copied().collect(),
            None => {
                let ram = self.unwinder.ram().into_iter().find(|ram| ram.contains(address))?;
                let span = ram.intersection(Span::new(address, TEXT_SHOWN + 1)).filter(|it| !has_registers(*it))?;
                self.memory.bytes(span)?
            }
        };
        let text = bytes.split(|&byte| byte == 0).next().filter(|text| !text.is_empty())?;
        let is_printable = text.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        let shown: String = text.iter().take(TEXT_SHOWN as usize).map(|&byte| char::from(byte)).collect();
        is_printable.then(|| if shown.len() < text.len() { shown + "..." } else { shown })
    }
}
