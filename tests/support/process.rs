//! Other programs.

use std::fmt::Display;
use std::path::Path;
use std::process::Command;

/// What a command that has to succeed prints.
#[track_caller]
pub fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    stdout
}

/// Runs `objcopy`, or another of the Arm binutils, on `file`.
#[track_caller]
pub fn binutil(name: &str, arguments: &[&str], file: &Path) -> String {
    printed(Command::new(format!("arm-none-eabi-{name}")).args(arguments).arg(file))
}

/// False if there is no such process.
pub fn signal(name: &str, pid: impl Display) -> bool {
    Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).output().unwrap().status.success()
}
