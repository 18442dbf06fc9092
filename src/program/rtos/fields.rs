//! The members of a kernel's structures, from DWARF: every offset depends on its version and configuration.

use crate::base::{ErrorKind, Failure, Span};
use crate::program::variables::{DebugInfo, Resolution, Type, Variable};

/// No structure of a kernel comes near this, even with newlib's state in it.
pub const STRUCTURE_LIMIT: u32 = 16 << 10;

/// A member of a structure.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Field(Span);

impl Field {
    /// `paths` are its names in different versions, with a `.` before an inner member.
    pub fn of(ty: &Type, paths: &[&str]) -> Result<Self, Failure> {
        let follow = |path: &&str| {
            let (offset, ty) = path.split('.').try_fold((0u32, ty.clone()), |(base, ty), name| {
                let (offset, inner) = ty.member(name).ok()?;
                Some((base.checked_add(offset)?, inner))
            })?;
            Some(Span::new(offset, ty.size()?)).filter(|span| span.len > 0 && span.end() <= STRUCTURE_LIMIT.into())
        };
        let lacking = || unknown_layout(format!("{} has no `{}`", ty.name(), paths.join("` or `")));
        paths.iter().find_map(follow).map(Self).ok_or_else(lacking)
    }

    pub fn offset(self) -> u32 {
        self.0.start
    }

    pub fn size(self) -> u32 {
        self.0.len
    }

    pub fn bytes(self, structure: &[u8]) -> &[u8] {
        structure.get(self.0.start as usize..self.0.end() as usize).unwrap_or_default()
    }

    pub fn number(self, structure: &[u8]) -> u64 {
        number(self.bytes(structure))
    }

    pub fn pointer(self, structure: &[u8]) -> u32 {
        self.number(structure) as u32
    }

    /// The value with every bit set.
    pub fn most(self) -> u64 {
        u64::MAX >> (64 - 8 * self.0.len.min(8))
    }
}

pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub fn text(bytes: &[u8]) -> String {
    format!("{:.48}", String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()))
}

pub fn located(names: &DebugInfo, path: &str) -> Result<Variable, Failure> {
    match names.resolve(path) {
        Ok(Resolution::Located(variable)) => Ok(variable),
        _ => Err(unknown_layout(format!("`{path}` is missing or has no type"))),
    }
}

pub fn size_of(ty: &Type) -> Result<u32, Failure> {
    let size = ty.size().filter(|size| (1..=STRUCTURE_LIMIT).contains(size));
    size.ok_or_else(|| unknown_layout(format!("{} has no likely size", ty.name())))
}

pub fn unknown_layout(problem: String) -> Failure {
    Failure::new(ErrorKind::NoType, format!("the layout of the kernel is not in this ELF: {problem}"))
        .next("Build the kernel's sources with -g.")
}
