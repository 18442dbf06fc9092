//! Whether two builds with the same code agree on a variable. Swapping two members can leave every loaded byte as it was.

use std::collections::HashSet;
use std::sync::Arc;

use super::DebugInfo;
use super::resolve::Resolution;
use super::types::{Member, Shape, Type};
use crate::base::{ErrorKind, Failure};

impl DebugInfo {
    /// Whether `other` places or types `path` otherwise. A build without debug information says little.
    pub fn disagrees_on(&self, other: &Self, path: &str) -> bool {
        let Ok(here) = self.resolve(path) else { return false };
        match other.resolve(path) {
            Err(failure) if failure.kind == ErrorKind::NoType => {
                let root = path.trim_start_matches(['*', '(', ' ']).split(['.', '[', '-', ')']).next().unwrap_or(path);
                let start = |names: &Self| names.span_of(root).ok().map(|span| span.start);
                start(self).zip(start(other)).is_some_and(|(here, there)| here != there)
            }
            Err(_) if !other.is_complete() => false,
            there => routes_differ(Ok(here), there),
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.dwarf.gap.is_none()
    }
}

/// Whether two walks of one path part on the way, or end at different types.
pub(super) fn routes_differ(here: Result<Resolution<'_>, Failure>, there: Result<Resolution<'_>, Failure>) -> bool {
    match (here, there) {
        (Err(_), _) => false,
        (Ok(Resolution::Located(a)), Ok(Resolution::Located(b))) => {
            (a.span, a.bits) != (b.span, b.bits) || !Comparison::default().types(&a.ty, &b.ty)
        }
        (Ok(Resolution::NeedsRead(a)), Ok(Resolution::NeedsRead(b))) => {
            (a.span(), a.leading_value()) != (b.span(), b.leading_value()) || routes_differ(a.suppose(), b.suppose())
        }
        _ => true,
    }
}

/// Types share parts, so each pair is compared once. Their names do not count, nor does what a pointer points to.
#[derive(Default)]
struct Comparison(HashSet<(*const Shape, *const Shape)>);

impl Comparison {
    fn types(&mut self, a: &Type, b: &Type) -> bool {
        // The first difference ends the comparison, so a pair that is met again had none.
        a.size == b.size
            && (!self.0.insert((Arc::as_ptr(&a.shape), Arc::as_ptr(&b.shape))) || self.shapes(&a.shape, &b.shape))
    }

    fn shapes(&mut self, a: &Shape, b: &Shape) -> bool {
        match (a, b) {
            (Shape::Integer { signed: a }, Shape::Integer { signed: b })
            | (Shape::Character { signed: a }, Shape::Character { signed: b }) => a == b,
            (Shape::Enum { signed: a, names: ours }, Shape::Enum { signed: b, names: theirs }) => {
                a == b && ours.len() == theirs.len() && (ours == theirs || ours.iter().all(|one| theirs.contains(one)))
            }
            (Shape::Array { element: a, len: ours }, Shape::Array { element: b, len: theirs }) => {
                ours == theirs && self.types(a, b)
            }
            (Shape::Record(a), Shape::Record(b)) => self.members(a, b),
            (Shape::Variants { tag: a, variants: ours }, Shape::Variants { tag: b, variants: theirs }) => {
                self.members(a.as_slice(), b.as_slice())
                    && ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(a, b)| {
                        (a.tag, &a.name, a.offset) == (b.tag, &b.name, b.offset) && self.types(&a.ty, &b.ty)
                    })
            }
            _ => std::mem::discriminant(a) == std::mem::discriminant(b),
        }
    }

    fn members(&mut self, ours: &[Member], theirs: &[Member]) -> bool {
        // A union's members, and a Rust struct's, can change their order and stay where they are.
        let in_order = |members: &[Member]| {
            let mut members = members.to_vec();
            members.sort_by(|a, b| a.name.cmp(&b.name));
            members
        };
        ours.len() == theirs.len()
            && (in_order(ours).iter().zip(&in_order(theirs)))
                .all(|(a, b)| (&a.name, a.offset, a.bits) == (&b.name, b.offset, b.bits) && self.types(&a.ty, &b.ty))
    }
}
