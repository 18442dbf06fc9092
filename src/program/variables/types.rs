//! A type's layout, free of the file it came from. Only a pointer's target is left to look up.

use std::sync::Arc;

use super::dwarf::DieId;
use super::lookup::choose_from;
use super::number::Number;
use super::path::same_name;
use crate::base::{ErrorKind, Failure};

/// Types can share parts, so a walk over one needs a bound of its own.
const SEARCH_LIMIT: usize = 100_000;

#[derive(Debug, Clone)]
pub struct Type {
    pub(super) name: Arc<str>,
    pub(super) size: Option<u32>,
    pub(super) shape: Arc<Shape>,
    /// Levels of types inside it. Loading bounds this, and with it every recursion.
    pub(super) depth: usize,
}

#[derive(Debug)]
pub(super) enum Shape {
    Integer {
        signed: bool,
    },
    /// C's plain `char`, or a Unicode character.
    Character {
        signed: bool,
    },
    Bool,
    Float,
    Enum {
        signed: bool,
        names: Enumerators,
    },
    /// A reference is followed by `.` and `[]`, as it is in its language.
    Pointer {
        target: Option<DieId>,
        reference: bool,
    },
    Array {
        element: Type,
        len: Option<u32>,
    },
    Record(Vec<Member>),
    /// A Rust enum that carries data.
    Variants {
        tag: Option<Member>,
        variants: Vec<Variant>,
    },
    /// `void`, a function, a type that is only declared, or a kind of number that is not decoded.
    Opaque,
}

pub(super) type Enumerators = Arc<[(String, Number)]>;

/// A bitfield's place, counted from the lowest bit of its first byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Bits {
    pub shift: u32,
    pub width: u32,
}

#[derive(Debug, Clone)]
pub(super) struct Member {
    /// A base class goes by its type's name. An anonymous struct or union has none.
    pub name: Option<String>,
    pub is_base: bool,
    /// None for a virtual base, whose place only the running object knows.
    pub offset: Option<u32>,
    pub bits: Option<Bits>,
    pub ty: Type,
}

#[derive(Debug)]
pub(super) struct Variant {
    /// The tag's bits. The variant without any takes every value that the others do not.
    pub tag: Option<u128>,
    pub name: String,
    pub offset: u32,
    pub ty: Type,
}

impl Type {
    /// As the source would write it, such as `const uint8_t [6]`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// In bytes. None for `void` and for a type that the ELF only declares.
    pub fn size(&self) -> Option<u32> {
        self.size
    }

    /// None unless this is an array of a known length.
    pub fn array_len(&self) -> Option<u32> {
        match *self.shape {
            Shape::Array { len, .. } => len,
            _ => None,
        }
    }

    pub fn element(&self) -> Option<&Type> {
        match &*self.shape {
            Shape::Array { element, .. } => Some(element),
            _ => None,
        }
    }

    /// The offset and type of a member that is not a bitfield.
    pub fn member(&self, name: &str) -> Result<(u32, Type), Failure> {
        match self.find_member(name, &self.name)? {
            Member { offset: Some(offset), bits: None, ty, .. } => Ok((offset, ty)),
            _ => Err(Failure::new(ErrorKind::Unsupported, format!("`{name}` of {} has no byte offset", self.name))
                .next("Read it as a member of a variable.")),
        }
    }

    pub(super) fn is_text(&self) -> bool {
        self.element()
            .is_some_and(|element| matches!(*element.shape, Shape::Character { .. }) && element.size == Some(1))
    }

    /// By its name, as a pointer's target is not loaded with it.
    pub(super) fn points_to_text(&self) -> bool {
        let mut words =
            self.name.split([' ', '*']).filter(|word| !["", "const", "volatile", "restrict"].contains(word));
        let is_char = words.next().is_some_and(|word| word.eq_ignore_ascii_case("char"));
        is_char && words.next().is_none() && self.name.matches('*').count() == 1
    }

    /// Looks inside anonymous members and base classes too, nearest first. `owner` is for messages.
    pub(super) fn find_member(&self, name: &str, owner: &str) -> Result<Member, Failure> {
        let mut known = Vec::new();
        let mut found = Vec::new();
        self.search(name, Some(0), &mut known, &mut found);
        let mut found = found.into_iter();
        match (found.next(), found.next()) {
            (Some(member), None) => Ok(member),
            (Some(_), Some(_)) => Err(Failure::new(
                ErrorKind::AmbiguousSymbol,
                format!("`{owner}` inherits `{name}` from more than one base class"),
            )
            .next(format!("Put the base class in the path, as in `{owner}.Base.{name}`."))),
            (None, _) => {
                known.retain(|name| !name.is_empty());
                Err(Failure::new(ErrorKind::UnknownSymbol, format!("`{owner}` has no member `{name}`"))
                    .next(choose_from(name, &known)))
            }
        }
    }

    fn search<'a>(&'a self, name: &str, base: Option<u32>, known: &mut Vec<&'a str>, found: &mut Vec<Member>) {
        let Shape::Record(members) = &*self.shape else { return };
        if known.len() > SEARCH_LIMIT {
            return;
        }
        known.extend(members.iter().map(|member| member.name.as_deref().unwrap_or_default()));
        let offset = |member: &Member| base?.checked_add(member.offset?);
        match members.iter().find(|member| member.name.as_deref().is_some_and(|own| same_name(own, name))) {
            Some(member) => found.push(Member { offset: offset(member), ..member.clone() }),
            None => {
                for member in members.iter().filter(|member| member.is_base || member.name.is_none()) {
                    member.ty.search(name, offset(member), known, found);
                }
            }
        }
    }

    /// Whether two files' copies of a type can stand for each other.
    pub(super) fn same_layout(&self, other: &Type) -> bool {
        let same = |a: &Member, b: &Member| {
            (&a.name, a.offset, a.bits, a.ty.size) == (&b.name, b.offset, b.bits, b.ty.size)
                && std::mem::discriminant(&*a.ty.shape) == std::mem::discriminant(&*b.ty.shape)
        };
        self.size == other.size
            && match (&*self.shape, &*other.shape) {
                (Shape::Record(a), Shape::Record(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
                (Shape::Enum { names: a, .. }, Shape::Enum { names: b, .. }) => a == b,
                (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
            }
    }
}

impl Member {
    /// How many bytes hold it.
    pub fn len(&self) -> Option<u32> {
        self.bits.map(|bits| (bits.shift + bits.width).div_ceil(8)).or(self.ty.size)
    }
}

/// The variant that a tag's bits select.
pub(super) fn active_variant(variants: &[Variant], tag: Option<u128>) -> Option<usize> {
    let with = |tag| variants.iter().position(|variant| variant.tag == tag);
    with(tag).or_else(|| with(None))
}
