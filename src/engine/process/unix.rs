//! Children on Linux and macOS.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

use super::Fate;

/// Linux sends the child SIGTERM when we die, which is gentle enough for any of them.
#[derive(Debug)]
pub struct Tether;

impl Tether {
    pub fn loosen(&self) {}
}

pub fn spawn(command: &mut Command, fate: Fate) -> io::Result<(Child, Tether)> {
    // In its own group, a Ctrl-C meant for us does not reach it.
    command.process_group(0);
    if fate == Fate::EndsWithUs {
        end_with_parent(command);
    }
    Ok((command.spawn()?, Tether))
}

/// Children are spawned on one thread, so no other gets this copy.
pub fn inheritable(file: &File) -> Option<OwnedFd> {
    nix::unistd::dup(file).ok()
}

/// The signal follows the spawning thread, so children are spawned on the runtime's only one.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the crates that wrap this send SIGKILL")]
fn end_with_parent(command: &mut Command) {
    // SAFETY: the hook makes one system call and does not allocate.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?)) };
}

#[cfg(not(target_os = "linux"))]
fn end_with_parent(_: &mut Command) {}

pub fn ask_to_end(child: &Child) {
    if let Some(id) = child.id() {
        let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
    }
}

pub fn ask_group_to_end(id: u32) {
    let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
}
