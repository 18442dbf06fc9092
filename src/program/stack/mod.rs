//! The call stack of a stopped core, with each frame's arguments and locals. Nothing here touches
//! the target.
//!
//! Work is done on a [`Memory`], which notes what it lacked. The caller reads that through the
//! read-effect registry and asks again, until [`Memory::take_wanted`] is empty.

mod culprit;
mod exception;
mod exidx;
mod fault;
mod frame;
mod lockup;
mod memory;
mod namer;
mod registers;
mod running_task;
mod shim;
#[cfg(test)]
mod specimens;
mod unwind;

pub use exception::{ExcReturn, ExceptionFrame};
pub use fault::Fault;
pub use frame::{CallStack, End, FRAMES_SHOWN, Frame, Place};
pub use memory::Memory;
pub use namer::Namer;
pub use registers::Registers;
use running_task::RunningTask;
pub use unwind::Unwinder;
