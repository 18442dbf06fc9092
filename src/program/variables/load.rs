//! Builds a [`Type`] from DWARF when it is first needed.

use std::sync::Arc;

use gimli::{DwAte, Operation, constants as dw};

use super::DebugInfo;
use super::dwarf::{Die, DieId, Language};
use super::index::is_record;
use super::lookup::{did_you_mean, explain, nearest_few};
use super::number::{Number, low_bits};
use super::path::{ends_with_scopes, split_scopes};
use super::types::{Bits, Member, Shape, Type, Variant};
use crate::base::{ErrorKind, Failure, locked};

/// Also what ends a type that contains itself.
const DEPTH_LIMIT: usize = 96;
const POINTER_SIZE: u32 = 4;

impl DebugInfo {
    /// A type by its name in the source: `TCB_t`, `struct node`, `app::Config`.
    pub fn type_named(&self, name: &str) -> Result<Type, Failure> {
        let keyword = ["struct ", "union ", "enum ", "class "].iter().find_map(|word| name.strip_prefix(word));
        let mut scopes = split_scopes(keyword.unwrap_or(name).trim());
        let last = scopes.pop().unwrap_or_default();
        let mut types: Vec<Type> = Vec::new();
        for die in self.definitions(last).filter(|die| keyword.is_none() || die.tag() != dw::DW_TAG_typedef) {
            if ends_with_scopes(&self.index.scopes(&self.dwarf, &die), &scopes) {
                types.push(self.load(&die, 0).ok_or_else(|| damaged(name))?);
            }
        }
        match types.first() {
            Some(first) if types.iter().all(|other| first.same_layout(other)) => Ok(first.clone()),
            Some(_) => Err(Failure::new(ErrorKind::AmbiguousSymbol, format!("different types are named `{name}`"))
                .next("Give its namespace too, or name a variable of that type.")),
            None => {
                let near = did_you_mean(&nearest_few(last, self.index.type_names(&self.dwarf)));
                let remedy = self.dwarf.gap.map_or("Name a type that the program uses.", |gap| explain(gap).1);
                Err(Failure::new(ErrorKind::NoType, format!("the ELF describes no type `{name}`"))
                    .next(near.unwrap_or_else(|| remedy.to_owned())))
            }
        }
    }

    /// What a pointer type points at.
    pub fn pointee(&self, pointer: &Type) -> Result<Type, Failure> {
        match *pointer.shape {
            Shape::Pointer { target: Some(id), .. } => self.type_at(id).ok_or_else(|| damaged(pointer.name())),
            Shape::Pointer { target: None, .. } => Ok(void()),
            _ => Err(Failure::new(ErrorKind::InvalidArgument, format!("{} is not a pointer", pointer.name()))),
        }
    }

    pub(super) fn type_of(&self, variable: &Die<'_>) -> Result<Type, Failure> {
        self.inner(variable, 0).ok_or_else(|| damaged(&variable.name().unwrap_or_default()))
    }

    fn type_at(&self, id: DieId) -> Option<Type> {
        self.load(&self.dwarf.die(id)?, 0)
    }

    fn definitions(&self, name: &str) -> impl Iterator<Item = Die<'_>> + use<'_> {
        self.index.types(&self.dwarf, name).into_iter()
    }

    /// The type that `die` has, or is made from.
    fn inner(&self, die: &Die<'_>, depth: usize) -> Option<Type> {
        match die.holder(dw::DW_AT_type) {
            Some(holder) => self.load(&holder.follow(dw::DW_AT_type)?, depth + 1),
            None => Some(void()),
        }
    }

    /// None if the description is damaged or too deep.
    fn load(&self, die: &Die<'_>, depth: usize) -> Option<Type> {
        if let Some(known) = locked(&self.types).get(&die.id) {
            return Some(known.clone());
        }
        if depth > DEPTH_LIMIT {
            return None;
        }
        let ty = self.build(die, depth).filter(|ty| ty.depth <= DEPTH_LIMIT)?;
        locked(&self.types).insert(die.id, ty.clone());
        Some(ty)
    }

    fn build(&self, die: &Die<'_>, depth: usize) -> Option<Type> {
        if die.has(dw::DW_AT_signature) {
            return self.load(&die.follow(dw::DW_AT_signature)?, depth + 1);
        }
        let name = self.spell(die, 0);
        let size = byte_size(die);
        let (size, shape) = match die.tag() {
            dw::DW_TAG_typedef
            | dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type
            | dw::DW_TAG_packed_type
            | dw::DW_TAG_atomic_type => return Some(Type { name: name.into(), ..self.inner(die, depth)? }),
            dw::DW_TAG_array_type => return self.array(die, depth),
            _ if die.flag(dw::DW_AT_declaration) => match self.completed(die, depth)? {
                Some(defined) => return Some(defined),
                None => (size, Shape::Opaque),
            },
            dw::DW_TAG_base_type => (size, base_shape(die)),
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                let reference = die.tag() != dw::DW_TAG_pointer_type || name.starts_with('&');
                (Some(POINTER_SIZE), Shape::Pointer { target: die.reference(dw::DW_AT_type), reference })
            }
            dw::DW_TAG_ptr_to_member_type => {
                let to_function = die.follow(dw::DW_AT_type)?.tag() == dw::DW_TAG_subroutine_type;
                (Some(if to_function { 2 * POINTER_SIZE } else { POINTER_SIZE }), Shape::Opaque)
            }
            dw::DW_TAG_enumeration_type => self.enumeration(die, depth)?,
            tag if is_record(tag) => (size, self.record(die, depth)?),
            _ => (size, Shape::Opaque),
        };
        Some(new_type(name, size, shape))
    }

    /// A file that only declares a struct leaves it to the others, if they agree.
    fn completed(&self, declared: &Die<'_>, depth: usize) -> Option<Option<Type>> {
        let scopes = self.index.scopes(&self.dwarf, declared);
        let same_kind =
            |die: &Die<'_>| die.tag() == declared.tag() || is_record(die.tag()) && is_record(declared.tag());
        let types: Vec<Type> = self
            .definitions(&declared.name().unwrap_or_default())
            .filter(|die| same_kind(die) && self.index.scopes(&self.dwarf, die) == scopes)
            .map(|die| self.load(&die, depth + 1))
            .collect::<Option<_>>()?;
        Some(types.first().filter(|first| types.iter().all(|other| first.same_layout(other))).cloned())
    }

    fn array(&self, die: &Die<'_>, depth: usize) -> Option<Type> {
        let mut ty = self.inner(die, depth)?;
        let lengths = dimensions(die).filter(|lengths| lengths.len() <= DEPTH_LIMIT)?;
        for (outer, len) in lengths.into_iter().enumerate().rev() {
            let size = match (len, ty.size) {
                (Some(len), Some(each)) => Some(len.checked_mul(each)?),
                (None, Some(_)) => Some(0),
                (_, None) => None,
            };
            ty = new_type(self.spell(die, outer), size, Shape::Array { element: ty, len });
        }
        Some(ty)
    }

    fn enumeration(&self, die: &Die<'_>, depth: usize) -> Option<(Option<u32>, Shape)> {
        let underlying = self.inner(die, depth)?;
        let size = byte_size(die).or(underlying.size).filter(|size| (1..=16).contains(size))?;
        let values: Vec<(String, i128)> = (die.children()?.iter())
            .filter(|child| child.tag() == dw::DW_TAG_enumerator)
            .map(|child| Some((child.name()?, child.constant(dw::DW_AT_const_value)?)))
            .collect::<Option<_>>()?;
        let signed = match *underlying.shape {
            Shape::Integer { signed } | Shape::Character { signed } => signed,
            _ => values.iter().any(|(_, value)| *value < 0),
        };
        let number = |value: i128| Number::from_bits(value.cast_unsigned(), size * 8, signed);
        let names = values.into_iter().map(|(name, value)| (name, number(value))).collect();
        Some((Some(size), Shape::Enum { signed, names }))
    }

    fn record(&self, die: &Die<'_>, depth: usize) -> Option<Shape> {
        let mut members = Vec::new();
        for child in die.children()? {
            let is_static = child.flag(dw::DW_AT_declaration) || child.flag(dw::DW_AT_external);
            match child.tag() {
                dw::DW_TAG_variant_part => return self.variants(&child, depth + 1),
                // Some compilers list the padding between bitfields.
                dw::DW_TAG_member if child.has(dw::DW_AT_bit_size) && child.name().is_none() => {}
                dw::DW_TAG_member | dw::DW_TAG_inheritance if !is_static => members.push(self.member(&child, depth)?),
                _ => {}
            }
        }
        Some(Shape::Record(members))
    }

    fn variants(&self, part: &Die<'_>, depth: usize) -> Option<Shape> {
        let tag =
            if part.has(dw::DW_AT_discr) { Some(self.member(&part.follow(dw::DW_AT_discr)?, depth)?) } else { None };
        let width = tag.as_ref().and_then(Member::len).unwrap_or(0).saturating_mul(8);
        let mut variants = Vec::new();
        for variant in part.children()?.iter().filter(|child| child.tag() == dw::DW_TAG_variant) {
            let Member { name, offset, ty, .. } = self.member(variant.children()?.first()?, depth)?;
            let tag = variant.constant(dw::DW_AT_discr_value).map(|value| low_bits(value.cast_unsigned(), width));
            variants.push(Variant { tag, name: name?, offset: offset?, ty });
        }
        Some(Shape::Variants { tag, variants })
    }

    fn member(&self, die: &Die<'_>, depth: usize) -> Option<Member> {
        let ty = self.inner(die, depth)?;
        let is_base = die.tag() == dw::DW_TAG_inheritance;
        let name = match die.name() {
            _ if is_base => split_scopes(&ty.name).pop().map(str::to_owned),
            Some(name) if name.starts_with("_vptr") => Some("_vptr".to_owned()),
            // rustc calls a tuple's fields `__0`, `__1` and so on.
            Some(name) if die.language == Language::Rust => {
                Some(name.strip_prefix("__").filter(|index| index.parse::<u32>().is_ok()).unwrap_or(&name).to_owned())
            }
            name => name,
        };
        let mut member = Member { name, is_base, offset: member_offset(die), bits: None, ty };
        if let Some(width) = die.unsigned(dw::DW_AT_bit_size) {
            let width = u32::try_from(width).ok().filter(|width| (1..=128).contains(width))?;
            let start = i128::from(member.offset?) * 8;
            let first = match die.constant(dw::DW_AT_bit_offset) {
                // Before DWARF 4: from the top of a storage unit, and negative in a packed struct.
                Some(from_top) => {
                    let unit = i128::from(byte_size(die).or(member.ty.size)?) * 8;
                    start + unit - i128::from(from_top as i32) - i128::from(width)
                }
                None => start + i128::from(die.unsigned(dw::DW_AT_data_bit_offset).unwrap_or(0)),
            };
            member.offset = Some(u32::try_from(first.div_euclid(8)).ok()?);
            member.bits = Some(Bits { shift: first.rem_euclid(8) as u32, width });
        }
        Some(member)
    }
}

fn new_type(name: String, size: Option<u32>, shape: Shape) -> Type {
    let inside = match &shape {
        Shape::Array { element, .. } => Some(element.depth),
        Shape::Record(members) => members.iter().map(|member| member.ty.depth).max(),
        Shape::Variants { tag, variants } => {
            variants.iter().map(|variant| &variant.ty).chain(tag.iter().map(|tag| &tag.ty)).map(|ty| ty.depth).max()
        }
        _ => None,
    };
    Type { name: name.into(), size, shape: Arc::new(shape), depth: inside.map_or(0, |depth| depth + 1) }
}

fn void() -> Type {
    new_type("void".to_owned(), None, Shape::Opaque)
}

fn damaged(name: &str) -> Failure {
    Failure::new(ErrorKind::NoType, format!("the ELF's description of `{name}` is damaged, or nested too deeply"))
        .next("Build the ELF again, or read by address.")
}

fn byte_size(die: &Die<'_>) -> Option<u32> {
    die.unsigned(dw::DW_AT_byte_size)?.try_into().ok()
}

fn base_shape(die: &Die<'_>) -> Shape {
    let encoding = die.unsigned(dw::DW_AT_encoding).and_then(|code| code.try_into().ok()).map(DwAte);
    let signed = matches!(encoding, Some(dw::DW_ATE_signed | dw::DW_ATE_signed_char));
    match (encoding, byte_size(die)) {
        // Rust's `()`.
        (_, Some(0)) => Shape::Record(Vec::new()),
        (Some(dw::DW_ATE_float), Some(4 | 8)) => Shape::Float,
        (Some(dw::DW_ATE_boolean), Some(1..=16)) => Shape::Bool,
        // `uint8_t` has a character's encoding too, but holds numbers.
        (_, Some(1 | 4)) if die.name().as_deref() == Some("char") => Shape::Character { signed },
        (Some(dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF), Some(1..=16)) => {
            Shape::Integer { signed }
        }
        (_, Some(1..=16)) if signed => Shape::Integer { signed },
        _ => Shape::Opaque,
    }
}

fn member_offset(die: &Die<'_>) -> Option<u32> {
    let location = dw::DW_AT_data_member_location;
    let offset = match die.unsigned(location) {
        Some(offset) => offset,
        None if !die.has(location) => 0,
        None => match die.operations(location)?[..] {
            [Operation::PlusConstant { value }] | [Operation::UnsignedConstant { value }, Operation::Plus] => value,
            _ => return None,
        },
    };
    offset.try_into().ok()
}

/// An array's lengths, outermost first. One that the source leaves open is None.
pub fn dimensions(array: &Die<'_>) -> Option<Vec<Option<u32>>> {
    let length = |range: &Die<'_>| {
        // An empty array's upper bound is -1, in whatever width the compiler chose.
        let from_bound = || Some((range.constant(dw::DW_AT_upper_bound)? as u32).wrapping_add(1));
        range.unsigned(dw::DW_AT_count).and_then(|count| count.try_into().ok()).or_else(from_bound)
    };
    let children = array.children()?;
    let lengths: Vec<_> = children.iter().filter(|child| child.tag() == dw::DW_TAG_subrange_type).map(length).collect();
    Some(if lengths.is_empty() { vec![None] } else { lengths })
}
