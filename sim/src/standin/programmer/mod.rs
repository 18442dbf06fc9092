//! STM32_Programmer_CLI 2.23.0.

mod args;
mod connect;
mod flash;
mod listing;
mod low_power;
mod memory;
mod option_bytes;
mod output;
mod swv;

use super::Launch;
use crate::link::{ConnectMode, Link, Operation, ProbeInfo, Request};
use crate::model::Model;
use crate::quirk::Quirk;
use crate::segment::Segment;
use crate::timing;
use args::{Command, Invocation};
use output::Output;

/// The commands that run under the `short-chains` quirk.
const SHORT_CHAIN: usize = 8;

/// A command's error text, and whether the commands after it still run.
enum Failure {
    EndsChain(String),
    ChainGoesOn(String),
}

type Outcome = Result<(), Failure>;

fn fatal(message: impl AsRef<str>) -> Failure {
    Failure::EndsChain(format!("Error: {}", message.as_ref()))
}

/// One connection to a target.
struct Session<'a> {
    link: &'a mut Link,
    out: Output,
    probe: &'a ProbeInfo,
    model: &'static Model,
    mode: ConnectMode,
    /// The device ID had an entry in the database.
    identified: bool,
    has_external_loader: bool,
    loader_started: bool,
    skip_erase: bool,
    downloaded: Vec<Segment>,
}

pub fn run(mut launch: Launch) -> u8 {
    let probes = launch.link.probes().unwrap_or_default();
    let parsed = args::parse(&launch.args);
    let connect = parsed.as_ref().ok().and_then(|invocation| invocation.connect.as_ref());
    let probe = connect.and_then(|connect| connect::choose(&probes, connect));
    launch.log(probe);
    let out = Output {
        quiet: parsed.as_ref().is_ok_and(|invocation| invocation.quiet),
        windows: probes.iter().any(|probe| probe.has(Quirk::WindowsText)),
    };
    out.title();
    let succeeded = match parsed {
        Ok(invocation) => perform(&mut launch.link, out, &invocation, &probes),
        Err(option) => Err(fatal(format!("the bench's programmer does not take `{option}`"))),
    };
    // Said before the exit, so that the next launch finds the probe free and the core let go.
    let _ = launch.link.call(&Request::Close);
    succeeded.map_or_else(
        |(Failure::EndsChain(text) | Failure::ChainGoesOn(text))| {
            out.line(text);
            1
        },
        |all| u8::from(!all),
    )
}

/// False if a command failed and the chain went on.
fn perform(link: &mut Link, out: Output, invocation: &Invocation, probes: &[ProbeInfo]) -> Result<bool, Failure> {
    if invocation.version {
        out.line(format!("STM32CubeProgrammer version: {} \n", output::VERSION));
    }
    if let Some(listing) = &invocation.listing {
        link.address.timing.spend(timing::listing(probes.iter().any(|probe| probe.holder.is_some()), listing.shared));
        listing::print(out, listing, probes);
    }
    let Some(connect) = &invocation.connect else {
        return match invocation.commands.is_empty() {
            true => Ok(true),
            false => Err(fatal("the bench's programmer needs -c before a command")),
        };
    };
    let mut session = connect::open(link, out, invocation, connect, probes)?;
    let found = session.set_low_power_debug(!connect.disables_low_power_debug);
    let outcome = run_chain(&mut session, &invocation.commands);
    session.restore_low_power_debug(&found);
    outcome
}

fn run_chain(session: &mut Session<'_>, commands: &[Command]) -> Result<bool, Failure> {
    let limit = if session.probe.has(Quirk::ShortChains) { SHORT_CHAIN } else { usize::MAX };
    let mut all_succeeded = true;
    for command in commands.iter().take(limit) {
        match session.perform(command) {
            Err(Failure::ChainGoesOn(text)) => {
                session.out.line(text);
                all_succeeded = false;
            }
            outcome => outcome?,
        }
    }
    Ok(all_succeeded)
}

impl Session<'_> {
    fn perform(&mut self, command: &Command) -> Outcome {
        match *command {
            Command::Read { width, address, len } => self.print_memory(width, address, len),
            Command::Write { width, address, ref values, verify } => self.write_values(width, address, values, verify),
            Command::Upload { address, len, ref file } => self.upload(address, len, file),
            Command::Download { ref file, address } => self.download(file, address),
            Command::Verify => self.verify(),
            Command::EraseAll => self.erase_all(),
            Command::Erase(ref sectors) => self.erase(sectors),
            Command::Halt => self.control(Operation::Halt, "Core halted"),
            Command::Run => self.control(Operation::Resume, "Core run"),
            Command::Reset { by_pin } => {
                let done =
                    if by_pin { "\nHard reset is performed" } else { "\nMCU Reset\n\nSoftware reset is performed" };
                self.control(Operation::Reset { by_pin, then_halt: false }, done)
            }
            Command::CoreRegisters => self.print_registers(),
            Command::CoreState => self.print_state(),
            Command::StartSwv(ref swv) => self.view_trace(swv),
            Command::OptionBytes => self.print_option_bytes(),
        }
    }

    fn control(&mut self, operation: Operation, done: &str) -> Outcome {
        self.link.operate(operation).map_err(|_| core_unreachable())?;
        self.out.line(done);
        Ok(())
    }

    /// Halts the core and leaves it so.
    fn print_registers(&mut self) -> Outcome {
        let halted = self.link.operate(Operation::Halt);
        let registers = halted.and_then(|()| self.link.registers()).map_err(|_| core_unreachable())?;
        let names = (0..13).map(|number| format!("R{number}"));
        let names = names.chain(["SP", "LR", "PC", "XPSR", "MSP", "PSP"].map(str::to_owned));
        let values = registers.r.into_iter().chain([registers.xpsr, registers.msp, registers.psp]);
        for (name, value) in names.zip(values) {
            self.out.line(format!("{name:<9}= 0x{value:08X}"));
        }
        for (name, value) in [
            ("PRIMASK", registers.primask),
            ("FAULTMASK", registers.faultmask),
            ("BASEPRI", registers.basepri),
            ("CONTROL", registers.control),
        ] {
            self.out.line(format!("{name:<9}= 0x{:02X}", value & 0xFF));
        }
        Ok(())
    }

    fn print_state(&mut self) -> Outcome {
        let status = self.link.status().map_err(|_| core_unreachable())?;
        self.out.line(match (status.halted, status.locked_up) {
            (true, _) => "Core is halted",
            (_, true) => "Core is locked up",
            _ => "Core is running",
        });
        Ok(())
    }
}

fn core_unreachable() -> Failure {
    fatal("ST-LINK error (DEV_TARGET_NOT_HALTED)")
}
