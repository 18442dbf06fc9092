//! What Zephyr's `i2c` shell command answered. It reports its driver's result, and never says which byte was refused.

use super::{Fact, Verdict, replied, verified};
use crate::base::{ErrorKind, Failure, pattern};
use crate::streams::{Exchange, Request};

/// A command, and what came back.
pub struct ShellReply {
    pub request: Request,
    pub exchange: Exchange,
}

impl ShellReply {
    /// Without the log lines that came in between.
    fn lines(&self) -> impl Iterator<Item = &str> {
        let is_log = |line: &str| pattern!(r"^\[[\d:.,]+\] <(dbg|inf)> ").is_match(line);
        self.exchange.reply.lines().map(str::trim).filter(move |line| !line.is_empty() && !is_log(line))
    }

    fn names_no_device(&self) -> bool {
        self.lines().any(|line| pattern!("Device driver .* not found").is_match(line))
    }

    /// The verdict, if the shell did not take the command and end it without a complaint.
    fn shortfall(&self) -> Option<Verdict> {
        let said = |kind, message: &str, step: &str| Some(Failure::new(kind, message).next(step).into());
        let replied = replied(&self.request, &self.exchange);
        if !replied.is_verified() {
            Some(replied)
        } else if !self.exchange.echoed || self.exchange.lost_bytes > 0 {
            Some(Verdict::unverified(
                "the shell was not seen to echo the command whole, and then answer it",
                READ_REPLY,
            ))
        } else if self.names_no_device() {
            let step = "Type `device list` with send_console, and give an I2C controller's name as `bus`.";
            said(ErrorKind::InvalidArgument, "the firmware has no device with the name in `bus`", step)
        } else if self.lines().any(|line| pattern!("(?i)command not found|unknown command").is_match(line)) {
            said(
                ErrorKind::Unsupported,
                "the firmware has no `i2c` command",
                "Build it with CONFIG_I2C_SHELL=y, or leave out `via`.",
            )
        } else if self.lines().any(|line| pattern!("Failed to (read from|write to) device").is_match(line)) {
            let message = "the firmware's driver failed the transfer; its shell does not say at which byte, or whether the bus is held low";
            said(ErrorKind::Nak, message, "Leave out `via` to learn that.")
        } else {
            None
        }
    }

    /// Whether nothing came between the echo and the prompt.
    pub fn is_silent(&self) -> bool {
        self.shortfall().is_none() && self.lines().next().is_none()
    }
}

const READ_REPLY: &str = "Read `reply`, or leave out `via`.";

fn not_understood(what: &str) -> Verdict {
    Verdict::unverified(format!("the reply is not {what}, as Zephyr's shell prints it"), READ_REPLY)
}

fn hex_bytes(text: &str) -> impl Iterator<Item = u8> {
    text.split_whitespace().filter_map(|pair| u8::from_str_radix(pair, 16).ok())
}

/// The addresses in the grid, if they are as many as the line below it says.
pub fn shell_scanned(reply: &ShellReply) -> (Verdict, Option<Vec<u8>>) {
    if let Some(verdict) = reply.shortfall() {
        return (verdict, None);
    }
    let rows =
        reply.lines().filter_map(|line| pattern!(r"^[0-7]0:((?: +(?:--|[0-7][0-9a-f]))+)$").captures(line)?.get(1));
    let found: Vec<u8> = rows.flat_map(|cells| hex_bytes(cells.as_str())).collect();
    let count = reply.lines().find_map(|line| pattern!(r"^(\d+) devices? found on ").captures(line)?[1].parse().ok());
    match count {
        _ if count != Some(found.len()) => (not_understood("a grid with its count of devices"), None),
        Some(0) => {
            let because = "no device answered, and the shell prints the same for a bus that is held low";
            (Verdict::unverified(because, "Leave out `via` to tell the two apart."), Some(found))
        }
        _ => (verified(Fact::I2cShell("a grid whose addresses agree with its count")), Some(found)),
    }
}

pub fn shell_read(reply: &ShellReply, count: usize) -> (Verdict, Option<Vec<u8>>) {
    if let Some(verdict) = reply.shortfall() {
        return (verdict, None);
    }
    let dumped = reply.lines().filter_map(|line| pattern!(r"^0{8}:((?: +[0-9a-fA-F]{2})+) *\|").captures(line)?.get(1));
    let bytes: Vec<u8> = dumped.flat_map(|pairs| hex_bytes(pairs.as_str())).collect();
    if bytes.len() != count {
        return (not_understood(&format!("a dump of {count} byte(s)")), None);
    }
    (
        verified(Fact::I2cShell("the bytes, which it prints only once its driver has had every acknowledgement")),
        Some(bytes),
    )
}

/// A write that works prints nothing, as does any command on some shells. So `check` is a command for a device that
/// does not exist, of which Zephyr's complains.
pub fn shell_wrote(reply: &ShellReply, check: Option<&ShellReply>) -> Verdict {
    reply.shortfall().unwrap_or_else(|| match check {
        Some(check) if reply.is_silent() && check.names_no_device() => {
            verified(Fact::I2cShell("no error before its prompt, and it does report errors"))
        }
        Some(_) => Verdict::unverified(
            "the shell printed nothing, but is as silent about a command that must fail",
            READ_REPLY,
        ),
        None => not_understood("the silence of a write that worked"),
    })
}
