use super::arguments::{Address, Within, choice, one_of};
use super::prelude::*;
use super::send_console::parse_hex;
use super::shared::BoardArgs;
use crate::ops::i2c::{I2cReport, block, shell};
use crate::ops::inspect::Naming;
use crate::session::console::{self, Queueing};
use crate::session::i2c::{ADDRESSES, Job};
use crate::streams::Tuning;

pub const TOOL: Tool = Tool {
    name: "i2c_transfer",
    description: "Scan an I2C bus, or write to a device and read from it after a repeated start. Halts the core and borrows \
                  the I2C block that the firmware has set up. Verified by the acknowledgements.",
    effect: Effect::Destructive,
    body: body!(run: Args => I2cReport),
};

const MOST_BYTES: u32 = 256;

arguments! {
    struct Args {
        /// List the addresses that answer.
        scan: bool,
        /// 7 bits, such as "0x50".
        address: Option<Address>,
        /// Such as "00 1f".
        write_hex: Option<String>,
        /// After the write, if any.
        read_bytes: Option<Within<0, MOST_BYTES>>,
        /// Such as I2C1. Default: the one set up. For shell, Zephyr's device.
        bus: Option<String>,
        /// Default block. shell types Zephyr's i2c commands, with no halt.
        via: Option<Via>,
        board: BoardArgs,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Via {
    Block,
    Shell,
}

choice!(Via { "block" => Self::Block, "shell" => Self::Shell });

async fn run(session: &Session, args: &Args, report: &mut I2cReport) -> Result<Verdict, Failure> {
    let (job, bus) = (job(args)?, args.bus.as_deref());
    if args.via != Some(Via::Shell) {
        return block::run(&mut args.board.inspect(session, None, Naming::USUAL).await?, bus, &job, report).await;
    }
    let device = bus.unwrap_or_default();
    let command = shell::command(device, &job)?;
    report.bus = device.to_owned();
    let line = console::line(session, args.board.probe_serial.clone(), Tuning::default(), Queueing::OnlyToOpen).await?;
    shell::run(&line, &session.call, &command, &job, report).await
}

fn job(args: &Args) -> Result<Job, Failure> {
    let read = args.read_bytes.map_or(0, |count| count.0 as usize);
    let address = match (args.scan, args.address) {
        (true, None) if args.write_hex.is_none() && read == 0 => return Ok(Job::Scan),
        (true, None) => {
            return Err(invalid("scan", "takes no `write_hex` or `read_bytes`").next("Give `address` in its place."));
        }
        (false, Some(Address(address))) => seven_bits(address)?,
        _ => return Err(one_of(&["scan", "address"])),
    };
    let write = parse_hex(args.write_hex.as_deref().unwrap_or_default())
        .ok_or_else(|| invalid("write_hex", "must be pairs of hex digits, such as \"00 1f\""))?;
    if write.len() > MOST_BYTES as usize {
        return Err(invalid("write_hex", format!("has {} bytes, and the limit is {MOST_BYTES}", write.len())));
    }
    Ok(Job::Transfer { address, write, read })
}

fn seven_bits(given: u32) -> Result<u8, Failure> {
    let refusal = invalid("address", format!("must have 7 bits, from 0x08 to 0x77, and is {given:#04x}"));
    match u8::try_from(given) {
        Ok(address) if ADDRESSES.contains(&address) => Ok(address),
        Ok(shifted) if shifted > 0x7F && ADDRESSES.contains(&(shifted >> 1)) => {
            Err(refusal.next(format!("If that is the shifted form that ST's HAL takes, give {:#04x}.", shifted >> 1)))
        }
        _ => Err(refusal),
    }
}
