//! A typed place in the target's memory.

use super::decode::decode;
use super::path::{Step, extended};
use super::types::{Bits, Member, Type};
use super::value::Value;
use crate::base::{Detail, ErrorKind, Failure, Span, hex};

#[derive(Debug, Clone)]
pub struct Variable {
    pub(super) path: String,
    pub(super) span: Span,
    pub(super) ty: Type,
    pub(super) bits: Option<Bits>,
    pub(super) declared_in: Option<String>,
    pub(super) depends_on: Vec<Span>,
}

impl Variable {
    /// Views `address` as a `ty`. `path` is what to call it in messages and in its scalars' names.
    pub(super) fn at(path: impl Into<String>, address: u32, ty: Type) -> Result<Self, Failure> {
        let path = path.into();
        let span = span_of(&path, address.into(), ty.size, &ty)?;
        Ok(Self { path, span, ty, bits: None, declared_in: None, depends_on: Vec::new() })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The bytes that hold it. A bitfield may share them with its neighbours.
    pub fn span(&self) -> Span {
        self.span
    }

    pub fn is_bitfield(&self) -> bool {
        self.bits.is_some()
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// With a bitfield's width, as in `unsigned int : 3`.
    pub fn type_name(&self) -> String {
        self.bits.map_or_else(|| self.ty.name().to_owned(), |bits| format!("{} : {}", self.ty.name(), bits.width))
    }

    /// `file:line` of the variable that the path starts from.
    pub fn declared_in(&self) -> Option<&str> {
        self.declared_in.as_deref()
    }

    /// The pointers and enum tags that were read to find it. It moves when one of them changes.
    pub fn depends_on(&self) -> &[Span] {
        &self.depends_on
    }

    /// `bytes` start at [`Self::span`]. If they are too few, the rest is unknown.
    pub fn decode(&self, bytes: &[u8]) -> Value {
        decode(&self.ty, self.bits, bytes)
    }

    /// The same origin at another place.
    pub(super) fn moved(self, step: &Step, address: u64, ty: Type) -> Result<Self, Failure> {
        let path = extended(&self.path, step);
        Ok(Self { span: span_of(&path, address, ty.size, &ty)?, path, ty, bits: None, ..self })
    }

    pub(super) fn inside(self, member: Member) -> Result<Self, Failure> {
        let path =
            member.name.clone().map_or_else(|| self.path.clone(), |name| extended(&self.path, &Step::Member(name)));
        let offset = member.offset.ok_or_else(|| {
            Failure::new(ErrorKind::Unsupported, format!("`{path}` is in a virtual base class, which is not followed"))
                .next("Stop the program with run_until to see it, or read it by address.")
        })?;
        let span = span_of(&path, u64::from(self.span.start) + u64::from(offset), member.len(), &member.ty)?;
        Ok(Self { path, span, ty: member.ty, bits: member.bits, ..self })
    }
}

fn span_of(path: &str, address: u64, len: Option<u32>, ty: &Type) -> Result<Span, Failure> {
    let len = len.ok_or_else(|| {
        Failure::new(ErrorKind::NoType, format!("`{path}` is a {}, whose layout the ELF does not give", ty.name()))
            .next("Read it by address.")
            .with(Detail::Address(hex(address as u32)))
    })?;
    let span = u32::try_from(address).ok().map(|start| Span::new(start, len)).filter(|span| span.end() <= 1 << 32);
    span.ok_or_else(|| {
        Failure::new(ErrorKind::InvalidArgument, format!("`{path}` would lie past the end of the address space"))
            .next("Check the indexes, and read the pointers on the way to it.")
    })
}
