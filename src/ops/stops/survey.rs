//! What can be seen at a stop: the call stack, and the item of a condition.

use super::Runner;
use crate::base::{ErrorKind, Failure, Span};
use crate::program::stack::{CallStack, FRAMES_SHOWN, Memory, Namer, Registers};
use crate::program::variables::{Condition, Value};
use crate::reports::StackReport;
use crate::session::Readable;
use crate::verify::Verdict;

/// Each round reads what the last one found missing, and a damaged stack can lead anywhere.
const ROUNDS: usize = 24;
const SPANS_A_ROUND: usize = 64;
const LONGEST_SPAN: u32 = 4 << 10;
/// Small enough to end with any RAM.
const STACK_BLOCK: u32 = 256;

pub struct Survey {
    pub stack: CallStack,
    pub report: StackReport,
    /// The whole stack was asked for, and shows that the start-up code is done.
    pub is_past_start_up: bool,
    /// The value of the path that was asked for, if it starts at an argument or a local.
    local: Option<Result<Value, Failure>>,
    /// The claim that the memory read is what the program sees.
    pub belief: Option<Verdict>,
}

impl Survey {
    /// The whole stack with its variables, or only as far as the caller.
    pub async fn of(runner: &mut Runner, whole: bool) -> Result<Self, Failure> {
        Self::gather(runner, whole, None).await
    }

    async fn gather(runner: &mut Runner, whole: bool, path: Option<&str>) -> Result<Self, Failure> {
        let program = runner.program.clone();
        let names = program.names().await?;
        let unwinder = program.unwinder()?.on_armv8(runner.inspector.target.cpu().is_armv8());
        let registers = Registers::from_named(runner.stop.registers.named());
        let (mut memory, mut belief, mut round) = (Memory::default(), None, 0);
        loop {
            let (limit, ahead) = (if whole { FRAMES_SHOWN + 1 } else { 2 }, runner.stop.calls_ahead);
            let mut stack = unwinder.unwind(&registers, &memory, limit + ahead);
            stack.frames.drain(..stack.frames.iter().take(ahead).take_while(|frame| frame.inlined).count());
            let report = if whole {
                StackReport::of(&stack, &Namer::new(&unwinder, runner.inspector.chip(), &memory).with_stacks(registers))
            } else {
                StackReport::default()
            };
            // A line of an inlined function also sees the variables of the function around it.
            let depth = stack.frames.iter().take_while(|frame| frame.inlined).count();
            let mut in_scope = stack.frames.iter().take(depth + 1);
            let local = path.and_then(|path| in_scope.find_map(|frame| frame.evaluate(names, path, &memory)));
            let wanted = memory.take_wanted();
            round += 1;
            if wanted.is_empty() || round == ROUNDS {
                if (whole || local.is_some())
                    && let Some(loaded_build) = runner.inspector.loaded_build().await
                {
                    let mismatch =
                        loaded_build.mismatch("the locals", |other| stack.disputed_local(names, other, path, &memory));
                    runner.inspector.note_mismatch(mismatch);
                }
                let is_on_process_stack = runner.stop.registers.sp() != runner.stop.registers.msp;
                let is_past_start_up = whole && unwinder.is_past_start_up(&stack, is_on_process_stack);
                return Ok(Self { stack, report, is_past_start_up, local, belief });
            }
            let on_stack = |span: Span| span.start.wrapping_sub(runner.stop.registers.sp()) < LONGEST_SPAN;
            let widened = wanted.into_iter().map(|span| if on_stack(span) { span.aligned(STACK_BLOCK) } else { span });
            for span in Span::merge(widened, 0).into_iter().take(SPANS_A_ROUND) {
                let read = if span.len > 16 * LONGEST_SPAN { None } else { Some(runner.inspector.read(&[span]).await) };
                match read {
                    Some(Ok(readout)) => {
                        memory.add(span.start, readout.bytes(span).unwrap_or_default());
                        let believed = runner.inspector.believes(&readout, &[span]);
                        belief = belief.or((!believed.is_verified()).then_some(believed));
                    }
                    Some(Err(failure)) if !is_about_the_address(&failure) => return Err(failure),
                    _ => memory.refuse(span),
                }
            }
        }
    }
}

fn is_about_the_address(failure: &Failure) -> bool {
    matches!(failure.kind, ErrorKind::ReadFailed | ErrorKind::ReadRefused | ErrorKind::NoSvd)
}

/// A condition, tried at one stop after another.
pub struct Test {
    condition: Condition,
    first: Option<Value>,
    /// The item at the latest stop.
    pub value: Option<Value>,
    /// Why that value may not be what the program sees.
    pub doubt: Option<Verdict>,
}

impl Test {
    pub fn new(condition: Condition) -> Self {
        Self { condition, first: None, value: None, doubt: None }
    }

    /// `changes` counts from `value`, not from the first stop.
    pub fn start_from(&mut self, item: &str, value: &Value) {
        self.first = (self.condition.item() == item).then(|| value.clone());
    }

    pub(super) async fn holds(&mut self, runner: &mut Runner) -> Result<bool, Failure> {
        let survey = Survey::gather(runner, false, Some(self.condition.item())).await?;
        let (now, belief) = match survey.local {
            Some(local) => (local?, survey.belief),
            None => {
                let item = runner.inspector.item(self.condition.item()).await?;
                let readout = runner.inspector.read(&item.spans()).await?;
                let belief = runner.inspector.believes(&readout, &item.spans());
                (item.decode(readout.bytes(item.span()).unwrap_or_default()), Some(belief))
            }
        };
        self.doubt = belief.filter(|belief| !belief.is_verified());
        let holds = self.condition.holds(self.first.get_or_insert_with(|| now.clone()), &now);
        self.value = Some(now);
        holds
    }
}
