//! Walks a path. It never reads the target: it stops and asks, so every read passes the caller's gate.

use std::collections::VecDeque;
use std::sync::Arc;

use super::DebugInfo;
use super::decode::raw_bits;
use super::lookup::choose_from;
use super::path::{Name, Path, Step};
use super::types::{Member, Shape, Type, Variant, active_variant};
use super::variable::Variable;
use crate::base::{ErrorKind, Failure, Span};

#[must_use]
pub enum Resolution<'a> {
    Located(Variable),
    NeedsRead(Pending<'a>),
}

/// A path that waits for a pointer's value, or for the tag of a Rust enum.
pub struct Pending<'a> {
    walk: Walk<'a>,
    needed: Variable,
}

struct Walk<'a> {
    info: &'a DebugInfo,
    at: Variable,
    steps: VecDeque<Step>,
}

impl DebugInfo {
    /// Finds what a path such as `g.pos[2].x`, `p->next->id` or `file.c::count` means.
    pub fn resolve(&self, path: &str) -> Result<Resolution<'_>, Failure> {
        let Path { name, steps } = Path::parse(path)?;
        self.walk(self.root(&name)?, steps)
    }

    /// Where a variable is, even one with no type. The length is 0 if the ELF does not give it.
    pub fn span_of(&self, name: &str) -> Result<Span, Failure> {
        let path = Path::parse(name)?;
        if !path.steps.is_empty() {
            return Err(invalid(format!("`{name}` is a path, not a variable's name"), "Give the name alone."));
        }
        match self.root(&path.name) {
            Err(failure) if failure.kind == ErrorKind::NoType => Ok(self.find(&path.name)?.span),
            typed => Ok(typed?.span),
        }
    }

    pub(super) fn root(&self, name: &Name) -> Result<Variable, Failure> {
        let found = self.find(name)?;
        let Some(die) = &found.die else { return Err(self.untyped(name, found.span)) };
        let mut ty = self.type_of(die)?;
        if ty.size.is_none() {
            return Err(self.untyped(name, found.span));
        }
        // `extern char text[];` takes its length from the symbol.
        if let Shape::Array { element, len: None } = &*ty.shape
            && let Some(each) = element.size.filter(|&each| (1..=found.span.len).contains(&each))
        {
            let len = found.span.len / each;
            let shape = Arc::new(Shape::Array { element: element.clone(), len: Some(len) });
            ty = Type { size: Some(len * each), shape, ..ty };
        }
        Ok(Variable { declared_in: die.declared_in(), ..Variable::at(name.to_string(), found.span.start, ty)? })
    }

    pub(super) fn walk(&self, from: Variable, steps: Vec<Step>) -> Result<Resolution<'_>, Failure> {
        Walk { info: self, at: from, steps: steps.into() }.run()
    }
}

impl Resolution<'_> {
    /// Finishes with a reader that need not wait, such as one over a dump.
    pub fn finish(mut self, mut read: impl FnMut(Span) -> Result<Vec<u8>, Failure>) -> Result<Variable, Failure> {
        loop {
            match self {
                Self::Located(variable) => return Ok(variable),
                Self::NeedsRead(pending) => {
                    let bytes = read(pending.span())?;
                    self = pending.resume(&bytes)?;
                }
            }
        }
    }
}

impl<'a> Pending<'a> {
    /// What to read. It need not be aligned, and can be anywhere that a pointer led.
    pub fn span(&self) -> Span {
        self.needed.span
    }

    /// A value at [`Self::span`] with which the path goes on. None is the tag of a variant that takes all the others.
    pub(super) fn leading_value(&self) -> Option<u128> {
        match (&*self.walk.at.ty.shape, self.walk.steps.front()) {
            (Shape::Variants { variants, .. }, Some(Step::Member(name))) => {
                variants.iter().find(|variant| variant.name == *name)?.tag
            }
            _ => Some(SOMEWHERE),
        }
    }

    /// Goes on as if that had been read.
    pub(super) fn suppose(self) -> Result<Resolution<'a>, Failure> {
        let value = self.leading_value();
        self.go_on(value)
    }

    /// Goes on with the bytes at [`Self::span`].
    pub fn resume(self, bytes: &[u8]) -> Result<Resolution<'a>, Failure> {
        let (value, _) = raw_bits(&self.needed.ty, self.needed.bits, bytes).ok_or_else(|| {
            Failure::new(ErrorKind::ReadFailed, format!("too few bytes of `{}` were read", self.walk.at.path))
        })?;
        self.go_on(Some(value))
    }

    fn go_on(self, value: Option<u128>) -> Result<Resolution<'a>, Failure> {
        let Self { mut walk, needed } = self;
        walk.at.depends_on.push(needed.span);
        let shape = walk.at.ty.shape.clone();
        match &*shape {
            Shape::Variants { variants, .. } => walk.enter_variant(variants, value)?,
            _ => walk.follow(value.unwrap_or(0) as u32)?,
        }
        .run()
    }
}

impl<'a> Walk<'a> {
    fn run(mut self) -> Result<Resolution<'a>, Failure> {
        while let Some(step) = self.steps.front().cloned() {
            let shape = self.at.ty.shape.clone();
            self.at = match (&*shape, &step) {
                (Shape::Pointer { reference: false, .. }, Step::Member(member)) => {
                    let path = &self.at.path;
                    return Err(invalid(format!("`{path}` is a pointer"), format!("Follow it with `->{member}`.")));
                }
                (Shape::Pointer { .. }, _) => {
                    self.target()?;
                    return Ok(Resolution::NeedsRead(Pending { needed: self.at.clone(), walk: self }));
                }
                (Shape::Variants { tag, variants }, Step::Member(name)) => {
                    let names: Vec<&str> = variants.iter().map(|variant| variant.name.as_str()).collect();
                    if !names.contains(&name.as_str()) {
                        let message = format!("`{}` has no variant `{name}`", self.at.path);
                        return Err(Failure::new(ErrorKind::UnknownSymbol, message).next(choose_from(name, &names)));
                    }
                    let Some(tag) = tag else { return self.enter_variant(variants, None)?.run() };
                    return Ok(Resolution::NeedsRead(Pending {
                        needed: self.at.clone().inside(tag.clone())?,
                        walk: self,
                    }));
                }
                (Shape::Record(_), Step::Member(name)) => {
                    let member = self.at.ty.find_member(name, &self.at.path)?;
                    self.at.inside(member)?
                }
                (Shape::Array { element, len }, Step::Index(index)) => element_of(self.at, element, *len, *index)?,
                (Shape::Array { element, len }, Step::Pointee) => element_of(self.at, element, *len, 0)?,
                _ => return Err(misfit(&self.at, &step)),
            };
            self.steps.pop_front();
        }
        Ok(Resolution::Located(self.at))
    }

    /// What the pointer at hand points to, and its size.
    fn target(&self) -> Result<(Type, u32), Failure> {
        let target = self.info.pointee(&self.at.ty)?;
        let size = target.size.ok_or_else(|| {
            let message = format!("`{}` points to {}, whose layout the ELF does not give", self.at.path, target.name());
            Failure::new(ErrorKind::NoType, message).next("Read the pointer, then read that address.")
        })?;
        Ok((target, size))
    }

    fn follow(mut self, address: u32) -> Result<Self, Failure> {
        if address == 0 {
            return Err(Failure::new(ErrorKind::NullPointer, format!("`{}` is a null pointer", self.at.path))
                .next("Read it again once the program has set it."));
        }
        let (target, size) = self.target()?;
        let reference = matches!(*self.at.ty.shape, Shape::Pointer { reference: true, .. });
        self.at = match self.steps.pop_front() {
            Some(step @ Step::Index(index)) if !reference => {
                self.at.moved(&step, u64::from(address) + u64::from(index) * u64::from(size), target)?
            }
            Some(Step::Pointee) | None => self.at.moved(&Step::Pointee, address.into(), target)?,
            Some(step) => {
                if self.at.depends_on.len() > READ_LIMIT {
                    return Err(invalid(format!("`{}` leads through too many references", self.at.path), SHORTEN));
                }
                self.steps.push_front(step);
                Variable { path: self.at.path.clone(), ..self.at.moved(&Step::Pointee, address.into(), target)? }
            }
        };
        Ok(self)
    }

    /// Another variant's fields would be the same bytes misread.
    fn enter_variant(mut self, variants: &[Variant], tag: Option<u128>) -> Result<Self, Failure> {
        let active = active_variant(variants, tag).and_then(|index| variants.get(index));
        match (active, self.steps.pop_front()) {
            (Some(Variant { name, offset, ty, .. }), Some(Step::Member(wanted))) if *name == wanted => {
                let fields =
                    Member { name: Some(wanted), is_base: false, offset: Some(*offset), bits: None, ty: ty.clone() };
                self.at = self.at.inside(fields)?;
                Ok(self)
            }
            _ => {
                let (path, now) = (&self.at.path, active.map_or("no valid variant", |variant| &variant.name));
                Err(Failure::new(ErrorKind::OtherVariant, format!("`{path}` holds {now} at present"))
                    .next(format!("Read `{path}` whole.")))
            }
        }
    }
}

/// A reference is followed without using up a step, and a damaged one can refer to itself.
const READ_LIMIT: usize = 128;
/// Any address but null will do for comparing where a path leads.
const SOMEWHERE: u128 = 0x2000_0000;
const SHORTEN: &str = "Give a shorter path.";

fn element_of(array: Variable, element: &Type, len: Option<u32>, index: u32) -> Result<Variable, Failure> {
    // A length of 0 is the old way to write an open one.
    if let Some(len) = len.filter(|&len| len > 0 && index >= len) {
        let message = format!("`{}` has {len} elements, so there is no [{index}]", array.path);
        return Err(invalid(message, format!("Give an index from 0 to {}.", len - 1)));
    }
    let address = u64::from(array.span.start) + u64::from(index) * u64::from(element.size.unwrap_or(0));
    array.moved(&Step::Index(index), address, element.clone())
}

fn misfit(at: &Variable, step: &Step) -> Failure {
    let problem = match step {
        Step::Member(_) => "has no members",
        Step::Index(_) => "is not an array or a pointer",
        Step::Pointee => "is not a pointer",
    };
    let next = match *at.ty.shape {
        Shape::Record(_) => "Name a member with `.`.".to_owned(),
        Shape::Array { .. } => format!("Give an index first, as in `{}[0]`.", at.path),
        _ => format!("Read `{}` itself.", at.path),
    };
    invalid(format!("`{}` ({}) {problem}", at.path, at.type_name()), next)
}

fn invalid(message: String, next: impl Into<String>) -> Failure {
    Failure::new(ErrorKind::InvalidArgument, message).next(next)
}
