//! The tasks of a real-time kernel, from its data structures. Nothing here touches the target.
//!
//! A [`Kernel`] surveys a [`Ram`], which notes what it lacked. Another kernel is one more
//! implementation and one more line in [`detect`].

mod fields;
mod freertos;
mod ram;
mod stack;
mod task;
mod threadx;
mod zephyr;

pub use ram::Ram;
pub use task::{Heap, Mutex, Object, Queue, State, Survey, Task, Wait};

use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::Exception;
use crate::program::image::Image;
use crate::program::variables::DebugInfo;

const TASK_LIMIT: usize = 128;
/// Of each kind, such as queues.
const OBJECT_LIMIT: usize = 128;

pub trait Kernel: Send + Sync {
    fn name(&self) -> &'static str;

    /// Where its tasks probably are, to be read first. That saves a batch for each link.
    fn usual_places(&self) -> Vec<Span> {
        Vec::new()
    }

    /// Whether another build of the same code puts the kernel's variables or their members elsewhere.
    fn is_disputed_by(&self, other: &DebugInfo) -> bool;

    /// Always ends, whatever `ram` holds.
    fn survey(&self, ram: &Ram, image: &Image) -> Survey;

    /// Whether a source file is the kernel's, and so not where a reader wants a task to be shown.
    fn owns_file(&self, name: &str) -> bool;

    /// The count of ticks.
    fn tick(&self) -> Option<Span>;

    /// Whether that count may stand still in a healthy system.
    fn is_tickless(&self) -> bool;

    /// The handler in which it waits when no task is ready.
    fn idles_in(&self) -> Option<Exception> {
        None
    }

    /// What to say if no stack is marked as unused.
    fn no_fill_note(&self) -> &'static str;
}

pub fn detect(names: &DebugInfo) -> Result<Box<dyn Kernel>, Failure> {
    if let Some(kernel) = freertos::FreeRtos::find(names)? {
        return Ok(Box::new(kernel));
    }
    if names.span_of("_tx_thread_created_ptr").is_ok() {
        return Ok(Box::new(threadx::ThreadX::of(names)?));
    }
    if names.span_of("_kernel").is_ok() {
        return Ok(Box::new(zephyr::Zephyr::of(names)?));
    }
    Err(Failure::new(ErrorKind::NoRtos, "this ELF has no FreeRTOS, ThreadX or Zephyr kernel")
        .next("Give the unstripped ELF of a program that uses one of them."))
}

fn several_cores(kernel: &str) -> Failure {
    Failure::new(ErrorKind::Unsupported, format!("this {kernel} is built for several cores"))
        .next("Read the kernel's variables with read_memory.")
}
