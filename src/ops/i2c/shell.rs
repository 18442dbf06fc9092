//! The same jobs as commands for Zephyr's `i2c` shell.

use std::time::Duration;

use super::I2cReport;
use crate::base::{Call, ErrorKind, Failure, pattern, spaced_hex};
use crate::session::i2c::Job;
use crate::streams::{Line, Patterns, Request};
use crate::verify::{self, ShellReply, Verdict};

/// The shell cuts anything longer.
const MOST_BYTES: usize = 16;
const WINDOW: Duration = Duration::from_secs(10);
/// Zephyr's shell has room for few typed bytes, and drops the rest.
const PACE: Duration = Duration::from_millis(1);
const MUST_FAIL: &str = "i2c scan no_such_device";

/// The command for `job`, if the shell has one that does exactly that.
pub fn command(device: &str, job: &Job) -> Result<String, Failure> {
    if !pattern!(r"^\w[\w@.,-]{0,63}$").is_match(device) || !device.is_ascii() {
        return Err(Failure::new(
            ErrorKind::InvalidArgument,
            "via: \"shell\" needs `bus` to be a Zephyr device's name",
        )
        .next("Give one such as i2c@40005400. `device list`, typed with send_console, has them."));
    }
    let Job::Transfer { address, write, read } = job else { return Ok(format!("i2c scan {device}")) };
    let limit = match (&write[..], *read) {
        ([register, data @ ..], 0) if data.len() <= MOST_BYTES => {
            return Ok(format!("i2c write {device} {address:#04x} {register:#04x} {}", spaced_hex(data))
                .trim_end()
                .into());
        }
        // The register is as wide as it is typed, and the count is hex too.
        ([_] | [_, _], 1..=MOST_BYTES) => {
            let register = spaced_hex(write).replace(' ', "");
            return Ok(format!("i2c read {device} {address:#04x} 0x{register} {read:#x}"));
        }
        (_, 0) => format!("writes 1 to {} bytes", MOST_BYTES + 1),
        _ => format!("reads 1 to {MOST_BYTES} bytes, after writing a register number of 1 or 2"),
    };
    Err(Failure::new(ErrorKind::InvalidArgument, format!("nothing was sent: Zephyr's shell only {limit}"))
        .next("Change `write_hex` or `read_bytes`, or leave out `via`."))
}

pub async fn run(
    line: &Line,
    call: &Call,
    command: &str,
    job: &Job,
    report: &mut I2cReport,
) -> Result<Verdict, Failure> {
    report.sent = command.to_owned();
    let reply = ask(line, call, command).await?;
    report.reply = format!("{:.1000}", reply.exchange.reply);
    Ok(match job {
        Job::Scan => {
            let (verdict, found) = verify::shell_scanned(&reply);
            found.iter().for_each(|found| report.found(found));
            verdict
        }
        Job::Transfer { write, read: 0, .. } => {
            let check = if reply.is_silent() { Some(ask(line, call, MUST_FAIL).await?) } else { None };
            let verdict = verify::shell_wrote(&reply, check.as_ref());
            report.written_bytes = verdict.is_verified().then_some(write.len());
            verdict
        }
        Job::Transfer { write, read, .. } => {
            let (verdict, bytes) = verify::shell_read(&reply, *read);
            report.written_bytes = verdict.is_verified().then_some(write.len());
            report.read_hex = spaced_hex(&bytes.unwrap_or_default());
            verdict
        }
    })
}

async fn ask(line: &Line, call: &Call, command: &str) -> Result<ShellReply, Failure> {
    let (bytes, patterns) = (format!("{command}\r").into_bytes(), Patterns { expect: None, fail_on: None });
    let request = Request { bytes, pace: PACE, patterns, prompt: None, window: WINDOW };
    let exchange = line.converse(call, &request, &mut 0).await?;
    Ok(ShellReply { request, exchange })
}
