//! What a halted core shows: its registers and stack tell where a loop goes, which samples cannot.

use super::{DeadEnd, Signs};
use crate::base::{Span, word_of};
use crate::cortexm::{CoreRegisters, Exception};
use crate::program::stack::{Frame, Memory, Place, Unwinder};
use crate::program::thumb::{Body, Bytes, Input, Loop, Machine, Spot, loads_before};

/// How much of the stack is compared between two halts.
const STACK_COMPARED: u32 = 96;

/// A halted core, and the ways to its memory.
pub struct Halt<'a> {
    pub core: &'a CoreRegisters,
    pub frames: &'a [Frame],
    pub unwinder: &'a Unwinder<'a>,
    pub memory: &'a Memory,
    pub code: Bytes<'a>,
    /// Constants and RAM.
    pub data: Bytes<'a>,
    /// Whether the data cache may hide from us what the core sees at an address.
    pub is_cached: &'a dyn Fn(u32) -> bool,
    /// The table in use.
    pub vectors: u32,
    pub initial_sp: Option<u32>,
}

impl Halt<'_> {
    /// Old values from behind the cache can lead out of a wait that the core never leaves, so it is also tried without any.
    fn spot(&self) -> Spot {
        let with = |data| Spot::of(Machine::halted(self.core), self.code, data);
        let waits_on_cache = |spot: &Spot| match spot {
            Spot::Waiting(wait) => wait.deciding.iter().filter_map(Input::variable).any(self.is_cached),
            _ => false,
        };
        match with(Some(self.data)) {
            spot @ (Spot::Working | Spot::Reading(_)) => Some(with(None)).filter(waits_on_cache).unwrap_or(spot),
            spot => spot,
        }
    }
}

pub struct Standstill {
    pub exception: Option<Exception>,
    pub is_masked: bool,
    pub dead_end: Option<DeadEnd>,
    pub spot: Spot,
    /// The function that loops, or else the innermost.
    pub place: Place,
    pub caller: Option<Place>,
    /// The variable that was loaded last before a wait that tests only a register.
    pub stale_variable: Option<u32>,
    /// Sentences, if the stack in use has run over.
    pub overflow: Vec<String>,
    /// The stack above a wait. It differs at the next halt if the program has got on in between.
    stack: Vec<Option<Vec<u8>>>,
    /// The code that a wait goes on to, in its own function and its callers.
    sequel: Vec<Body>,
}

impl Standstill {
    pub fn of(halt: &Halt<'_>) -> Self {
        let &Halt { core, frames, unwinder, code, data, .. } = halt;
        let (spot, exception) = (halt.spot(), Exception::active(core.xpsr));
        let (endless, wait) = match &spot {
            Spot::Endless(endless) => (Some(endless), None),
            Spot::Waiting(wait) => (None, Some(wait)),
            Spot::Reading(_) | Spot::Working => (None, None),
        };
        let vector = endless.and(exception).and_then(|it| data(Span::word(halt.vectors.checked_add(4 * it.0)?)));
        let signs = Signs { is_masked: core.masks_interrupts(), exception, handler: vector.as_deref().map(word_of) };
        let mut dead_end = DeadEnd::of(endless, frames, &signs, code);
        dead_end.iter_mut().for_each(|end| halt.add_last_words(end));

        let looping = wait.and_then(|wait| unwinder.function_at(wait.head)).map(|function| function.span);
        let depth = frames.iter().position(|frame| looping.is_some_and(|span| span.contains(frame.place.address)));
        let from_loop = frames.iter().skip(depth.unwrap_or(0)).enumerate();
        // The code that a handler has interrupted did not call it.
        let own = from_loop.take_while(|(index, frame)| *index == 0 || frame.interrupted.is_none());
        let mut outwards = own.map(|(_, frame)| frame.place.clone());
        let (place, callers): (_, Vec<Place>) = (outwards.next().unwrap_or_default(), outwards.take(2).collect());
        let onward = wait.into_iter().flat_map(|wait| callers.iter().map(|it| it.address).chain([wait.head]));
        Self {
            exception,
            is_masked: signs.is_masked && !wait.is_some_and(|wait| wait.unmasks),
            dead_end,
            place,
            caller: callers.first().cloned(),
            stale_variable: wait
                .filter(|wait| wait.is_stale)
                .and_then(|wait| loads_before(wait.head, &core.general.map(Some), code, data).pop()),
            overflow: Vec::new(),
            stack: wait.map(|wait| stack_of(wait, halt)).unwrap_or_default(),
            sequel: onward.map(|address| Body::from(address, code)).collect(),
            spot,
        }
    }

    pub fn wait(&self) -> Option<&Loop> {
        if let Spot::Waiting(wait) = &self.spot { Some(wait) } else { None }
    }

    /// Whether a core at `pc` has left this wait.
    pub fn is_left_at(&self, pc: u32) -> bool {
        self.wait().is_some_and(|wait| !wait.addresses.contains(&pc))
            && self.sequel.iter().any(|body| body.contains(pc))
    }

    /// Whether the core is in the very same wait, and not in a later one through the same code.
    pub fn is_same_as(&self, later: &Self) -> bool {
        let same = |(then, now): (&Loop, &Loop)| (then.head, then.kept) == (now.head, now.kept);
        let mut words = self.stack.iter().zip(&later.stack).filter_map(|(then, now)| then.as_ref().zip(now.as_ref()));
        self.wait().zip(later.wait()).is_some_and(same) && words.all(|(then, now)| then == now)
    }
}

/// Without the count that the wait itself keeps.
fn stack_of(wait: &Loop, halt: &Halt<'_>) -> Vec<Option<Vec<u8>>> {
    let words = wait.sp().into_iter().flat_map(|sp| (sp..sp.saturating_add(STACK_COMPARED)).step_by(4));
    let words = words.take_while(|&at| Some(at) != halt.initial_sp).filter(|at| !wait.counters.contains(at));
    words.map(|at| (halt.data)(Span::word(at))).collect()
}
