//! Frames, and how results write them.

use serde_json::{Map, Value as Json};

use super::{ExceptionFrame, Memory, Namer, Registers};
use crate::base::{Failure, Span, hex};
use crate::program::variables::{DebugInfo, Local, Machine, Scope, Value};

pub const FRAMES_SHOWN: usize = 8;
const VARIABLES_SHOWN: usize = 12;
const POINTERS_SHOWN: usize = 4;
/// Bytes of JSON for one value.
const VALUE_BUDGET: usize = 120;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Place {
    /// For a caller, where it goes on after the call.
    pub address: u32,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Place {
    /// For a sentence: with the file's name, and not its folder.
    pub fn brief(&self) -> String {
        let file = self.file.as_deref().and_then(|file| file.rsplit(['/', '\\']).next()).map(str::to_owned);
        Self { file, ..self.clone() }.to_string()
    }

    pub fn to_json(&self) -> Map<String, Json> {
        let mut json = Map::from_iter([("address".to_owned(), hex(self.address).into())]);
        json.extend(self.function.clone().map(|function| ("function".to_owned(), function.into())));
        json.extend(self.file.clone().map(|file| ("file".to_owned(), file.into())));
        json.extend(self.line.map(|line| ("line".to_owned(), line.into())));
        json
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.function.clone().unwrap_or_else(|| hex(self.address)))?;
        self.file.as_ref().zip(self.line).map_or(Ok(()), |(file, line)| write!(f, " ({file}:{line})"))
    }
}

#[derive(Debug, Clone)]
pub struct Frame {
    pub place: Place,
    /// Its code is part of the next frame's function.
    pub inlined: bool,
    pub registers: Registers,
    /// The exception that stopped it, whose handler is the frame before.
    pub interrupted: Option<ExceptionFrame>,
    /// The stack pointer before the call of its function.
    pub(super) cfa: Option<u32>,
    pub(super) scope: Option<Scope>,
}

/// Why there are no more frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// At `main`, the reset handler, or a task's entry.
    Outermost,
    Limit,
    Lost(&'static str),
}

#[derive(Debug, Clone)]
pub struct CallStack {
    /// The innermost is first.
    pub frames: Vec<Frame>,
    /// Each exception that was passed, the newest first, also one whose frame was of no use.
    pub exceptions: Vec<ExceptionFrame>,
    pub end: End,
    /// The first exception's frame was searched for, and could be what an earlier one left.
    pub is_searched: bool,
}

struct View<'a>(&'a Frame, &'a Memory);

impl Machine for View<'_> {
    fn register(&self, number: u16) -> Option<u32> {
        self.0.registers.numbered(number)
    }

    fn cfa(&self) -> Option<u32> {
        self.0.cfa
    }

    fn bytes(&self, span: Span) -> Option<Vec<u8>> {
        self.1.bytes(span)
    }
}

impl Frame {
    /// Its arguments, then its locals from the innermost block outwards. No pointer is followed.
    fn variables(&self, names: &DebugInfo, memory: &Memory) -> Vec<Local> {
        self.scope.as_ref().map(|scope| names.locals(scope, &View(self, memory))).unwrap_or_default()
    }

    /// The value of its argument of that number, if that is a number or a pointer.
    pub fn argument(&self, names: &DebugInfo, number: usize, memory: &Memory) -> Option<u32> {
        let argument = self.variables(names, memory).into_iter().filter(|local| local.is_argument).nth(number)?;
        argument.value.scalar()?.number()?.as_u32()
    }

    /// A path such as `p->len` that starts at an argument or a local. `None` if it starts at neither.
    pub fn evaluate(&self, names: &DebugInfo, path: &str, memory: &Memory) -> Option<Result<Value, Failure>> {
        names.evaluate_local(self.scope.as_ref()?, path, &View(self, memory))
    }

    pub fn to_json(&self, namer: &Namer<'_>) -> Json {
        let (names, chip, memory) = (namer.names(), namer.chip, namer.memory);
        let mut json = self.place.to_json();
        json.extend(self.inlined.then(|| ("inlined".to_owned(), true.into())));
        if let Some(frame) = &self.interrupted {
            let name =
                frame.exception.map_or_else(|| "an exception".to_owned(), |exception| chip.exception_name(exception));
            json.insert("interrupted_by".to_owned(), name.into());
        }
        let variables = names.map(|names| self.variables(names, memory)).unwrap_or_default();
        for (field, is_argument) in [("arguments", true), ("locals", false)] {
            let all: Vec<&Local> = variables.iter().filter(|local| local.is_argument == is_argument).collect();
            let show = |local: &&Local| (local.name.clone(), local.value.render(&local.name, VALUE_BUDGET).json);
            let mut shown: Map<String, Json> = all.iter().take(VARIABLES_SHOWN).map(show).collect();
            if all.len() > VARIABLES_SHOWN {
                shown.insert("...".to_owned(), format!("{} more", all.len() - VARIABLES_SHOWN).into());
            }
            json.extend((!shown.is_empty()).then(|| (field.to_owned(), shown.into())));
        }
        let pointers = variables.iter().take(VARIABLES_SHOWN).flat_map(|it| namer.of_pointers(&it.name, &it.value));
        let targets: Map<String, Json> = pointers.take(POINTERS_SHOWN).collect();
        json.extend((!targets.is_empty()).then(|| ("points_to".to_owned(), targets.into())));
        json.into()
    }
}

impl CallStack {
    /// An argument or local of the frames, or only `path`, that `other`, a build with the same code, lays out otherwise.
    pub fn disputed_local(
        &self,
        names: &DebugInfo,
        other: &DebugInfo,
        path: Option<&str>,
        memory: &Memory,
    ) -> Option<String> {
        self.frames.iter().find_map(|frame| {
            let name = names.disputed_local(other, frame.scope.as_ref()?, path, &View(frame, memory))?;
            Some(format!("`{name:.80}` in {}", frame.place))
        })
    }

    /// `None` if the first [`FRAMES_SHOWN`] frames are all that there are.
    pub fn why_cut(&self) -> Option<&'static str> {
        match self.end {
            _ if self.frames.len() > FRAMES_SHOWN => Some("only the innermost frames are shown"),
            End::Limit => Some("only the innermost frames are shown"),
            End::Lost(reason) => Some(reason),
            End::Outermost => None,
        }
    }
}
