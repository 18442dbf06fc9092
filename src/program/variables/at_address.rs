//! From an address to the variable, member or element that lies there.

use super::DebugInfo;
use super::path::{Name, Step};
use super::types::Shape;
use super::variable::Variable;
use crate::base::Span;

/// How far into a variable a path goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// To the outermost part that begins at the address, which is what a pointer to it means.
    Start,
    /// To the number or pointer there.
    Scalar,
    /// The same, but an array of scalars is left whole.
    Buffer,
}

impl DebugInfo {
    /// Such as `motor.rpm[2]`, or `table+0x10` where no type tells more.
    pub fn name_at(&self, address: u32) -> Option<String> {
        let (name, start) = match self.part_at(address, Depth::Start) {
            Some(part) => (part.path, part.span.start),
            None => self.symbols.around(address).map(|(name, span)| (name.to_owned(), span.start))?,
        };
        Some(if start == address { name } else { format!("{name}+{:#X}", address - start) })
    }

    pub fn part_at(&self, address: u32, depth: Depth) -> Option<Variable> {
        let (name, Span { start, .. }) = self.symbols.around(address)?;
        let root = self.root(&Name { last: name.to_owned(), address: Some(start), ..Name::default() }).ok()?;
        let mut at = Variable { path: name.to_owned(), ..root };
        while depth != Depth::Start || at.span.start != address {
            let Some(inner) = at.inner_at(address, depth) else { break };
            at = inner;
        }
        Some(at)
    }
}

impl Variable {
    pub fn is_pointer(&self) -> bool {
        matches!(*self.ty.shape, Shape::Pointer { .. })
    }

    fn inner_at(&self, address: u32, depth: Depth) -> Option<Self> {
        let offset = address.checked_sub(self.span.start).filter(|&offset| offset < self.span.len)?;
        match &*self.ty.shape {
            Shape::Array { element, .. } if depth != Depth::Buffer || element.depth > 0 => {
                let each = element.size?;
                let index = offset.checked_div(each)?;
                self.clone().moved(&Step::Index(index), (self.span.start + index * each).into(), element.clone()).ok()
            }
            Shape::Record(members) => {
                let covers = |start: Option<u32>, len| {
                    start.zip(len).is_some_and(|(at, len)| Span::new(at, len).contains(offset))
                };
                self.clone().inside(members.iter().find(|it| covers(it.offset, it.len()))?.clone()).ok()
            }
            _ => None,
        }
    }
}
