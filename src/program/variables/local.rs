//! Arguments and locals, by their DWARF locations.

use gimli::{DwAt, EvaluationResult, Location, Piece, ValueType, constants as dw};

use super::dwarf::{Die, Reader};
use super::layout::routes_differ;
use super::path::Path;
use super::{DebugInfo, Scope, Type, Value, Variable};
use crate::base::{ErrorKind, Failure, Span, word_of};

/// Of a larger local, only the start is shown.
const SHOWN_BYTES: u32 = 128;
const VALUE_LIMIT: u32 = 4096;
const STEP_LIMIT: u32 = 1000;
/// A value with no address is walked as if it lay here, where no Cortex-M has memory.
const NOWHERE: u32 = 0xEEEE_0000;

const OPTIMISED_OUT: &str = "optimised out";
const NOT_READ: &str = "not read";
const DAMAGED: &str = "its location is not understood";

/// One frame of a stopped core.
pub trait Machine {
    /// By DWARF's number.
    fn register(&self, number: u16) -> Option<u32>;
    fn cfa(&self) -> Option<u32>;
    fn bytes(&self, span: Span) -> Option<Vec<u8>>;
}

#[derive(Debug, Clone)]
pub struct Local {
    pub name: String,
    pub is_argument: bool,
    pub value: Value,
}

#[derive(PartialEq)]
enum Held {
    At(u32),
    /// As many of its first bytes as are known.
    Bytes(Vec<u8>),
}

type Found<T> = Result<T, &'static str>;

impl DebugInfo {
    pub fn locals(&self, scope: &Scope, machine: &dyn Machine) -> Vec<Local> {
        let value = |die: &Die<'_>| {
            let (ty, held) = self.typed_place(die, scope, machine)?;
            let len = ty.size().unwrap_or(0).min(SHOWN_BYTES);
            Ok(match held {
                Held::At(address) => ty.decode(&machine.bytes(Span::new(address, len)).ok_or(NOT_READ)?),
                Held::Bytes(bytes) => rest_optimised_out(ty.decode(&bytes)),
            })
        };
        let local = |(name, die): (String, Die<'_>)| Local {
            name,
            is_argument: die.tag() == dw::DW_TAG_formal_parameter,
            value: value(&die).unwrap_or_else(Value::Unknown),
        };
        self.visible(scope).into_iter().map(local).collect()
    }

    /// `None` if `path` does not start at one of the scope's variables.
    pub fn evaluate_local(&self, scope: &Scope, path: &str, machine: &dyn Machine) -> Option<Result<Value, Failure>> {
        let Path { name, steps } = Path::parse(path).ok()?;
        let (name, die) = self.visible(scope).into_iter().find(|(own, _)| *own == name.to_string())?;
        let evaluate = || {
            let ty = self.type_of(&die)?;
            let held = self.held(&die, &ty, scope, machine).map_err(|reason| {
                Failure::new(ErrorKind::OptimisedOut, format!("`{name}` has no value here: {reason}"))
                    .next("Stop at another line, or build with -O0, which keeps every variable in memory.")
            })?;
            let (address, own) = match held {
                Held::At(address) => (address, Vec::new()),
                Held::Bytes(bytes) => (NOWHERE, bytes),
            };
            let read = |span: Span| {
                let inside = span.start.checked_sub(NOWHERE).filter(|&offset| offset < VALUE_LIMIT);
                let bytes = match inside.map(|offset| offset as usize) {
                    Some(offset) => own.get(offset..offset + span.len as usize).map(<[u8]>::to_vec),
                    None => machine.bytes(span),
                };
                bytes.ok_or_else(|| Failure::new(ErrorKind::ReadFailed, format!("`{path}` could not be read")))
            };
            let variable = self.walk(Variable::at(&name, address, ty)?, steps)?.finish(read)?;
            let span = variable.span();
            Ok(variable.decode(&read(Span::new(span.start, span.len.min(VALUE_LIMIT)))?))
        };
        Some(evaluate())
    }

    /// A variable of `scope`, or only `path` if it starts at one, that `other` places or types otherwise.
    /// `other` is a build with the same code.
    pub fn disputed_local(
        &self,
        other: &Self,
        scope: &Scope,
        path: Option<&str>,
        machine: &dyn Machine,
    ) -> Option<String> {
        let at_scope = |names: &Self| names.scopes_at(scope.address);
        let depth = at_scope(self).iter().position(|own| own.blocks == scope.blocks)?;
        let theirs = at_scope(other).into_iter().nth(depth).filter(|_| other.is_complete())?;
        let (their_variables, asked) = (other.visible(&theirs), path.map(Path::parse).transpose().ok()?);
        let steps = asked.as_ref().map(|asked| asked.steps.clone()).unwrap_or_default();
        let differs = |(name, die): &(String, Die<'_>)| {
            // What has no value here is not shown.
            let Ok((ty, held)) = self.typed_place(die, scope, machine) else { return false };
            let twin = their_variables.iter().find(|(their_name, _)| their_name == name);
            let Some((their_ty, their_held)) = twin.and_then(|(_, die)| other.typed_place(die, &theirs, machine).ok())
            else {
                return true;
            };
            let here = Variable::at(name, NOWHERE, ty).and_then(|root| self.walk(root, steps.clone()));
            let there = Variable::at(name, NOWHERE, their_ty).and_then(|root| other.walk(root, steps.clone()));
            held != their_held || routes_differ(here, there)
        };
        let is_asked =
            |(name, _): &(String, Die<'_>)| asked.as_ref().is_none_or(|asked| asked.name.to_string() == *name);
        let (name, _) = self.visible(scope).into_iter().filter(is_asked).find(differs)?;
        Some(path.map_or(name, str::to_owned))
    }

    fn typed_place(&self, die: &Die<'_>, scope: &Scope, machine: &dyn Machine) -> Found<(Type, Held)> {
        let ty = self.type_of(die).map_err(|_| "its type is not described")?;
        self.held(die, &ty, scope, machine).map(|held| (ty, held))
    }

    /// Of two with one name, the inner hides the outer.
    fn visible(&self, scope: &Scope) -> Vec<(String, Die<'_>)> {
        let mut visible: Vec<(String, Die<'_>)> = Vec::new();
        for block in scope.blocks.iter().rev().filter_map(|&id| self.dwarf.die(id)) {
            // A copy of a function lists only the variables that it kept.
            let origin = block.follow(dw::DW_AT_abstract_origin);
            for die in [Some(block), origin].iter().flatten().filter_map(Die::children).flatten() {
                let is_variable = matches!(die.tag(), dw::DW_TAG_variable | dw::DW_TAG_formal_parameter);
                let is_new = |name: &String| !name.starts_with("__") && visible.iter().all(|(own, _)| own != name);
                let name = die.name().filter(|name| is_variable && !die.flag(dw::DW_AT_declaration) && is_new(name));
                visible.extend(name.map(|name| (name, die)));
            }
        }
        visible.sort_by_key(|(_, die)| die.tag() != dw::DW_TAG_formal_parameter);
        visible
    }

    fn held(&self, die: &Die<'_>, ty: &Type, scope: &Scope, machine: &dyn Machine) -> Found<Held> {
        if let Some(holder) = die.holder(dw::DW_AT_const_value) {
            return Ok(Held::Bytes(holder.constant(dw::DW_AT_const_value).ok_or(DAMAGED)?.to_le_bytes().to_vec()));
        }
        let holder = die.holder(dw::DW_AT_location).ok_or(OPTIMISED_OUT)?;
        let pieces = self.locate(&holder, dw::DW_AT_location, scope, machine)?;
        if let [Piece { location: Location::Address { address }, size_in_bits: None, .. }] = pieces[..] {
            return if address == 0 { Err(OPTIMISED_OUT) } else { Ok(Held::At(address as u32)) };
        }
        let mut bytes = Vec::new();
        for piece in &pieces {
            let bits = piece.size_in_bits.unwrap_or(u64::from(ty.size().unwrap_or(0)) * 8);
            let len = (bits / 8).min(VALUE_LIMIT.into()) as u32;
            let whole_bytes = bits % 8 == 0 && piece.bit_offset.unwrap_or(0) == 0;
            match bytes_of(&piece.location, len, machine).and_then(|more| whole_bytes.then_some(more).ok_or(DAMAGED)) {
                Ok(more) if more.len() >= len as usize && bytes.len() < VALUE_LIMIT as usize => {
                    bytes.extend(&more[..len as usize]);
                }
                Err(reason) if bytes.is_empty() => return Err(reason),
                _ => break,
            }
        }
        Ok(Held::Bytes(bytes))
    }

    fn locate(&self, die: &Die<'_>, name: DwAt, scope: &Scope, machine: &dyn Machine) -> Found<Vec<Piece<Reader>>> {
        let mut evaluation = die.evaluation_at(name, scope.address).ok_or(OPTIMISED_OUT)?;
        evaluation.set_max_iterations(STEP_LIMIT);
        let typed = |offset: gimli::UnitOffset, bits: u32| {
            gimli::Value::from_u64(die.value_type(offset).ok_or(DAMAGED)?, bits.into()).map_err(|_| DAMAGED)
        };
        let is_integer = |offset| !matches!(die.value_type(offset), Some(ValueType::F32 | ValueType::F64));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| DAMAGED)? {
                EvaluationResult::Complete => return Ok(evaluation.result()),
                EvaluationResult::RequiresRegister { register, base_type } if base_type.0 == 0 => {
                    evaluation.resume_with_register(typed(base_type, register_value(register.0, machine)?)?)
                }
                EvaluationResult::RequiresMemory { address, size: size @ ..=4, base_type, .. }
                    if is_integer(base_type) =>
                {
                    let bytes = machine.bytes(Span::new(address as u32, size.into())).ok_or(NOT_READ)?;
                    evaluation.resume_with_memory(typed(base_type, word_of(&bytes))?)
                }
                EvaluationResult::RequiresFrameBase if name != dw::DW_AT_frame_base => {
                    evaluation.resume_with_frame_base(self.frame_base(scope, machine)?)
                }
                EvaluationResult::RequiresCallFrameCfa => {
                    evaluation.resume_with_call_frame_cfa(machine.cfa().ok_or(NOT_READ)?.into())
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address)
                }
                EvaluationResult::RequiresIndexedAddress { index, .. } => {
                    evaluation.resume_with_indexed_address(die.indexed_address(index).ok_or(DAMAGED)?)
                }
                EvaluationResult::RequiresBaseType(offset) => {
                    evaluation.resume_with_base_type(die.value_type(offset).ok_or(DAMAGED)?)
                }
                // Such as the value that a register had when the function began.
                _ => return Err(OPTIMISED_OUT),
            };
        }
    }

    fn frame_base(&self, scope: &Scope, machine: &dyn Machine) -> Found<u64> {
        let function = self.dwarf.die(scope.outer).ok_or(DAMAGED)?;
        match self.locate(&function, dw::DW_AT_frame_base, scope, machine)?.first().map(|piece| &piece.location) {
            Some(Location::Address { address }) => Ok(*address),
            Some(Location::Register { register }) => register_value(register.0, machine).map(u64::from),
            _ => Err(DAMAGED),
        }
    }
}

/// What a value in pieces lacks is nowhere to be read.
fn rest_optimised_out(value: Value) -> Value {
    match value {
        Value::Unknown(NOT_READ) => Value::Unknown(OPTIMISED_OUT),
        Value::Record(members) => {
            Value::Record(members.into_iter().map(|(name, member)| (name, rest_optimised_out(member))).collect())
        }
        other => other,
    }
}

fn register_value(number: u16, machine: &dyn Machine) -> Found<u32> {
    machine.register(number).ok_or(if number < 16 { OPTIMISED_OUT } else { "in an FPU register" })
}

fn bytes_of(location: &Location<Reader>, len: u32, machine: &dyn Machine) -> Found<Vec<u8>> {
    Ok(match location {
        Location::Register { register } => register_value(register.0, machine)?.to_le_bytes().to_vec(),
        Location::Address { address } => machine.bytes(Span::new(*address as u32, len)).ok_or(NOT_READ)?,
        Location::Value { value: gimli::Value::F32(value) } => value.to_le_bytes().to_vec(),
        Location::Value { value: gimli::Value::F64(value) } => value.to_le_bytes().to_vec(),
        Location::Value { value } => value.to_u64(u32::MAX.into()).map_err(|_| DAMAGED)?.to_le_bytes().to_vec(),
        Location::Bytes { value } => value.bytes().to_vec(),
        Location::Empty | Location::ImplicitPointer { .. } => return Err(OPTIMISED_OUT),
    })
}
