//! A program that has given up: in which function, and who sent it there.

use super::names;
use crate::cortexm::Exception;
use crate::program::stack::{Frame, Place};
use crate::program::thumb::{self, Body, Bytes, Loop};

#[derive(Debug, Clone)]
pub struct DeadEnd {
    /// The outermost function with the name of a dead end, or else the one that loops.
    pub place: Place,
    /// The nearest two, innermost first. The first is often in a library.
    pub callers: Vec<Place>,
    pub is_named: bool,
    pub is_masked: bool,
    /// The exception in whose handler it lies.
    pub exception: Option<Exception>,
    /// That handler does nothing but loop.
    pub is_default_handler: bool,
    /// The failed condition of an assert.
    pub text: Option<String>,
    pub task: Option<String>,
    pub exit_code: Option<i32>,
    /// Where `place` is among the frames.
    pub(super) depth: usize,
}

/// What is known of a core besides its frames.
pub struct Signs {
    pub is_masked: bool,
    pub exception: Option<Exception>,
    /// The entry of that exception's handler.
    pub handler: Option<u32>,
}

impl DeadEnd {
    /// `None` for a core that may yet do something. `endless` is the empty loop that it is in, if any.
    pub fn of(endless: Option<&Loop>, frames: &[Frame], signs: &Signs, code: Bytes<'_>) -> Option<Self> {
        let own = frames.iter().skip(1).take_while(|frame| frame.interrupted.is_none()).count() + 1;
        let frames = frames.get(..own)?;
        let is_masked = match endless {
            Some(endless) => !endless.unmasks && (signs.is_masked || thumb::is_masked_before(endless.head, code)),
            None => signs.is_masked,
        };
        let body = |frame: &Frame| Body::from(frame.place.address, code);
        let is_named = |frame: &Frame| match (frame.place.function.as_deref(), endless) {
            (None, _) => false,
            (Some(name), Some(_)) => names::may_be_dead_end(name),
            (Some(name), None) => names::is_dead_end(name) && body(frame).never_returns(),
        };
        // Rust reaches its panic handler through its library.
        let leads_there = |frame: &&Frame| {
            frame.place.function.as_deref().is_some_and(names::is_dead_end) || names::is_library(&frame.place)
        };
        let innermost = frames.iter().position(is_named);
        let named = innermost.map(|at| at + frames[at + 1..].iter().take_while(leads_there).count());
        let shuts_itself_in = |frame: &Frame| {
            let body = body(frame);
            let masks_first = body.lowest().is_some_and(|head| thumb::is_masked_before(head, code));
            masks_first && body.never_returns() && !body.may_unmask() && frame.place.function.as_deref() != Some("main")
        };
        let outermost = match (named, endless) {
            (Some(depth), _) => depth,
            (None, Some(_)) if is_masked || signs.exception.is_some() => 0,
            (None, None) if is_masked => frames.iter().position(shuts_itself_in)?,
            (None, _) => return None,
        };
        let is_default_handler = endless.zip(signs.handler).is_some_and(|(endless, handler)| {
            let body = Body::from(handler & !1, code);
            body.contains(endless.head) && body.only_loops()
        });
        let has_such_a_name = |frame: &Frame| frame.place.function.as_deref().is_some_and(names::may_be_dead_end);
        let depth = frames[..=outermost].iter().rposition(has_such_a_name).unwrap_or(outermost);
        Some(Self {
            callers: frames.iter().skip(outermost + 1).take(2).map(|frame| frame.place.clone()).collect(),
            is_named: named.is_some(),
            is_masked,
            is_default_handler,
            depth,
            ..Self::at(frames[depth].place.clone(), signs)
        })
    }

    /// A program with no names that has come to rest at `place`, right after printing `text`.
    pub fn after_saying(place: Place, text: String) -> Self {
        let signs = Signs { is_masked: false, exception: None, handler: None };
        Self { text: Some(text), ..Self::at(place, &signs) }
    }

    fn at(place: Place, signs: &Signs) -> Self {
        Self {
            place,
            callers: Vec::new(),
            is_named: false,
            is_masked: signs.is_masked,
            exception: signs.exception,
            is_default_handler: false,
            text: None,
            task: None,
            exit_code: None,
            depth: 0,
        }
    }

    /// It called `exit`, which is a failure only with a code that is not 0.
    pub fn is_exit(&self) -> bool {
        self.place.function.as_deref().is_some_and(names::is_exit)
    }
}

/// Whether `endless` lies in the reset handler or in a function that it calls, as `main` is. This needs no names.
pub fn is_in_main(endless: &Loop, reset_vector: u32, code: Bytes<'_>) -> bool {
    let reset = Body::from(reset_vector & !1, code);
    let is_main = |callee: Body| callee.contains(endless.head) && !callee.only_loops();
    reset.contains(endless.head) || reset.callees().any(|callee| is_main(Body::from(callee, code)))
}
