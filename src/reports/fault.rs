//! Fields about a halted core: its registers, its call stack, and a fault that it is in.

use serde_json::{Map, Value};

use super::{Aside, Hex, fpu_registers, registers, report};
use crate::cortexm::CoreState;
use crate::program::stack::{CallStack, FRAMES_SHOWN, Namer, Place};
use crate::session::Snapshot;

report! {
    pub struct StackReport {
        /// The innermost frames, each with its place, arguments and locals.
        call_stack: Vec<Value>,
        /// There are more frames than are shown.
        call_stack_cut: bool,
        /// Why the rest is missing.
        call_stack_cut_because: Option<&'static str>,
        places: Aside<Vec<Map<String, Value>>>,
    }
}

impl StackReport {
    pub fn of(stack: &CallStack, namer: &Namer<'_>) -> Self {
        let (frames, cut) = (stack.frames.iter().take(FRAMES_SHOWN), stack.why_cut());
        Self {
            call_stack: frames.clone().map(|frame| frame.to_json(namer)).collect(),
            call_stack_cut: cut.is_some(),
            call_stack_cut_because: cut,
            places: Aside(frames.map(|frame| frame.place.to_json()).collect()),
        }
    }

    /// A line a frame, with no variables. A frame that repeats is counted.
    pub fn brief(&self) -> Vec<String> {
        let line = |frame: &Value| {
            let by = frame["interrupted_by"].as_str().map(|name| format!(", interrupted by {name}"));
            frame.as_object().map(brief_place).unwrap_or_default() + &by.unwrap_or_default()
        };
        let lines: Vec<String> = self.call_stack.iter().map(line).collect();
        let counted = lines.chunk_by(|a, b| a == b).map(|same| match same.len() {
            1 => same[0].clone(),
            times => format!("{}, {times} times", same[0]),
        });
        counted.chain((self.call_stack_cut && !lines.is_empty()).then(|| "...".into())).collect()
    }
}

/// The fields of a place, as a sentence gives them.
pub fn brief_place(fields: &Map<String, Value>) -> String {
    let text = |name: &str| fields.get(name)?.as_str().map(str::to_owned);
    let line = fields.get("line").and_then(Value::as_u64).and_then(|line| line.try_into().ok());
    Place { address: 0, function: text("function").or_else(|| text("address")), file: text("file"), line }.brief()
}

report! {
    pub struct HaltReport {
        /// What the core was doing just before it was halted.
        core_state: Option<&'static str>,
        /// What the halt did to a core that was locked up.
        lockup_note: Option<&'static str>,
        /// The core's registers, by name.
        registers: Map<String, Value>,
        /// What each register that holds a known address points to.
        registers_point_to: Map<String, Value>,
        /// FPSCR and each of S0 to S31 that is not zero, at a stop of `run_until` in code that has used the FPU.
        fpu_registers: Map<String, Value>,
    }
}

impl HaltReport {
    pub fn of(snapshot: &Snapshot) -> Self {
        let look = &snapshot.readout.look;
        // A dump's look was not taken in this call.
        let has_ended_lockup = look.state() == CoreState::LockedUp && look.during.is_some();
        Self {
            core_state: Some(look.state().name()),
            lockup_note: has_ended_lockup
                .then_some("The halt ended the lockup until the core was resumed. Nothing was reset."),
            registers: registers(snapshot.registers.named()),
            registers_point_to: Map::new(),
            fpu_registers: fpu_registers(&snapshot.registers),
        }
    }
}

report! {
    /// Where in the source a program went wrong.
    pub struct FaultPlace {
        /// The function, file, line and instruction that faulted.
        faulting_function: Map<String, Value>,
        stack: StackReport,
        /// Where the core locked up.
        locked_up_at: Map<String, Value>,
        /// What else the stack shows, such as an overflow.
        notes: Vec<String>,
        /// The instruction is a semihosting call.
        semihosting: Option<String>,
    }
}

report! {
    /// What the core pushed as it took a fault.
    pub struct FaultFrame {
        /// The number and name of the exception that was taken.
        exception: Option<Value>,
        /// Where the core is inside the handler.
        handler_at: Map<String, Value>,
        /// The value that the core gave the handler in LR.
        exc_return: Option<Hex>,
        /// `MSP` or `PSP`: the stack that the frame is on.
        stack: Option<&'static str>,
        /// Where the frame begins.
        frame_address: Option<Hex>,
        /// The frame has floating-point registers.
        fp_frame: bool,
        /// The registers in the frame.
        frame: Map<String, Value>,
        /// What those that hold a known address point to.
        frame_points_to: Map<String, Value>,
        /// The PC in the frame.
        faulting_pc: Option<Hex>,
        /// The LR in the frame.
        stacked_lr: Option<Hex>,
        /// The call that this LR returns from.
        stacked_lr_function: Map<String, Value>,
    }
}

report! {
    pub struct FaultReport {
        place: FaultPlace,
        frame: FaultFrame,
        /// The handler that the core is in, where no frame was found.
        in_exception: Option<String>,
        halt: HaltReport,
    }
}
