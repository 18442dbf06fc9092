//! Children on Windows, which has no way to ask a process to end.

#![expect(unsafe_code, reason = "the crates that wrap job objects cannot loosen one, or let a child break away")]

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::null;

use tokio::process::{Child, Command};
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW};

use super::Fate;

/// A job object. Windows ends the child and all that it started when this is dropped, or when we die.
#[derive(Debug)]
pub struct Tether(Option<OwnedHandle>);

impl Tether {
    /// `None` if the child has ended already.
    fn to(child: &Child) -> Option<Self> {
        // SAFETY: both arguments may be null, and the handle is new and ours alone.
        let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = OwnedHandle::try_from(job).ok()?;
        limit(&job, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE);
        // SAFETY: both handles are open.
        unsafe { AssignProcessToJobObject(job.as_raw_handle(), child.raw_handle()?) };
        Some(Self(Some(job)))
    }

    pub fn loosen(&self) {
        self.0.iter().for_each(|job| limit(job, 0));
    }
}

/// Breaking away is always allowed: under Twister, a flash write is a descendant of ours.
fn limit(job: &OwnedHandle, flags: JOB_OBJECT_LIMIT) {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = flags | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
    // SAFETY: the handle is open, and the class and size are those of `limits`.
    unsafe { SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size) };
}

/// The child gets a hidden console of its own, so neither Ctrl-C, Ctrl-Break nor the closing of ours reaches it.
pub fn spawn(command: &mut Command, fate: Fate) -> io::Result<(Child, Tether)> {
    let mut with = |flags| command.creation_flags(CREATE_NO_WINDOW | flags).spawn();
    match fate {
        Fate::EndsWithUs => {
            let child = with(0)?;
            let tether = Tether::to(&child).unwrap_or(Tether(None));
            Ok((child, tether))
        }
        // A client may have put us in a job that ends with it, and that job may forbid leaving.
        Fate::OutlivesUs => Ok((with(CREATE_BREAKAWAY_FROM_JOB).or_else(|_| with(0))?, Tether(None))),
    }
}

/// Children are spawned on one thread, so no other gets this copy.
pub fn inheritable(file: &File) -> Option<File> {
    let copy = file.try_clone().ok()?;
    // SAFETY: the handle is open.
    unsafe { SetHandleInformation(copy.as_raw_handle(), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) };
    Some(copy)
}

pub fn ask_to_end(_: &Child) {}

pub fn ask_group_to_end(_: u32) {}
