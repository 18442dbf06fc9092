//! The tasks of a real-time kernel, from its data structures. Nothing here touches the target.
//!
//! A [`Kernel`] surveys a [`Ram`], which notes what it lacked. Another kernel is one more
//! implementation and one more line in [`detect`].

mod freertos;
mod ram;
mod task;

pub use ram::Ram;
pub use task::{Object, State, Survey, Task, Wait};

use crate::base::{ErrorKind, Failure, Span};
use crate::program::image::Image;
use crate::program::variables::DebugInfo;

pub trait Kernel: Send + Sync {
    fn name(&self) -> &'static str;

    /// Where its tasks probably are, to be read first. That saves a batch for each link.
    fn usual_places(&self) -> Vec<Span>;

    /// Whether another build of the same code puts the kernel's variables or their members elsewhere.
    fn is_disputed_by(&self, other: &DebugInfo) -> bool;

    /// Always ends, whatever `ram` holds.
    fn survey(&self, ram: &Ram, image: &Image) -> Survey;

    /// Whether a source file is the kernel's, and so not where a reader wants a task to be shown.
    fn owns_file(&self, name: &str) -> bool;
}

pub fn detect(names: &DebugInfo) -> Result<Box<dyn Kernel>, Failure> {
    if let Some(kernel) = freertos::FreeRtos::find(names)? {
        return Ok(Box::new(kernel));
    }
    let others = [("_kernel", "Zephyr"), ("_tx_thread_created_ptr", "ThreadX")];
    Err(match others.into_iter().find(|(symbol, _)| names.span_of(symbol).is_ok()) {
        Some((_, kernel)) => {
            Failure::new(ErrorKind::Unsupported, format!("this ELF has {kernel}; only FreeRTOS is read"))
                .next("Read the kernel's variables with read_memory.")
        }
        None => Failure::new(ErrorKind::NoRtos, "this ELF has no FreeRTOS kernel: it lacks `pxCurrentTCB`")
            .next("Give the unstripped ELF of a program that uses FreeRTOS."),
    })
}
