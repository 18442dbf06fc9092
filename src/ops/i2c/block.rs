//! Finding the chip's I2C blocks in its SVD file, and having one do a job.

use super::I2cReport;
use crate::base::{ErrorKind, Failure, spaced_hex};
use crate::ops::chip::{GateBits, ask_map, open_drain_pins};
use crate::ops::inspect::Inspector;
use crate::session::i2c::{self, Block, Chip, Job, Layout, Place, Trouble};
use crate::svd::{Peripheral, RegisterMap};
use crate::verify::{self, Verdict};

const BLOCKS: &str = "I2C# FMPI2C#";
/// The secure addresses of the same blocks.
const ALIASES: &str = "SEC_I2C# I2C#_S";

/// With no `bus`, it takes the one that the program has set up.
pub async fn run(
    inspector: &mut Inspector,
    bus: Option<&str>,
    job: &Job,
    report: &mut I2cReport,
) -> Result<Verdict, Failure> {
    let bus = bus.map(str::to_owned);
    let chip = ask_map(inspector, move |map| {
        let watchdog = map.peripherals("IWDG IWDG1").first().map(|watchdog| watchdog.base);
        blocks(map, bus.as_deref()).map(|blocks| Chip { blocks, watchdog })
    })
    .await??;
    let traffic = i2c::run(&mut inspector.target, &chip, job).await?;
    let is_empty = matches!(job, Job::Scan) && traffic.found.is_empty();
    let doubts_lines = traffic.trouble.as_ref().map_or(is_empty, Trouble::may_be_the_lines);
    let pins = if doubts_lines { open_drain_pins(inspector).await? } else { None };
    let verdict = verify::i2c_done(&traffic, job, pins.as_deref());

    report.bus.clone_from(&traffic.bus);
    let has_failed = matches!(verdict, Verdict::Failed(_));
    match job {
        Job::Scan if has_failed => {}
        Job::Scan => report.found(&traffic.found),
        Job::Transfer { write, .. } => {
            report.written_bytes = (!write.is_empty()).then_some(traffic.last.acknowledged);
            report.read_hex = spaced_hex(if has_failed { &[] } else { &traffic.last.read });
        }
    }
    if matches!(traffic.trouble, Some(Trouble::Nak)) {
        report.nak_at_byte = Some(if let Place::Sending(index) = traffic.last.place { index + 1 } else { 0 });
    }
    Ok(verdict)
}

fn blocks(map: &RegisterMap, bus: Option<&str>) -> Result<Vec<Block>, Failure> {
    let described = |patterns| map.peripherals(patterns).into_iter().filter_map(|peripheral| block(map, peripheral));
    let mut all: Vec<Block> = described(BLOCKS).collect();
    if all.is_empty() {
        // This says why there is no file, if that is the cause.
        map.find("I2C1")?;
        return Err(Failure::new(ErrorKind::Unsupported, "this chip's SVD file has no I2C block of a known layout")
            .next("If the firmware has Zephyr's shell, give via: \"shell\"."));
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    let Some(bus) = bus else { return Ok(all) };
    let is_named = |block: &Block| [bus, &format!("I2C{bus}")].iter().any(|name| block.name.eq_ignore_ascii_case(name));
    let named = all.iter().cloned().chain(described(ALIASES)).find(is_named);
    named.map(|block| vec![block]).ok_or_else(|| {
        let names = all.iter().map(|block| block.name.as_str()).collect::<Vec<_>>().join(", ");
        Failure::new(ErrorKind::InvalidArgument, format!("this chip has no bus {bus:.40?}"))
            .next(format!("Give one of {names} as `bus`, or leave it out."))
    })
}

/// A register that only one layout has, at its place there, tells which this is.
fn block(map: &RegisterMap, Peripheral { name, base, registers, .. }: Peripheral) -> Option<Block> {
    let has = |own: &str, offset| {
        registers.iter().any(|it| it.name.ends_with(own) && it.address.wrapping_sub(base) == offset)
    };
    let layout = match (has("SR2", 0x18), has("TIMINGR", 0x10)) {
        (true, _) => Layout::Older(map.interrupt_number(&format!("{name}_EV"))),
        (_, true) => Layout::Newer,
        _ => return None,
    };
    Some(Block { clock: GateBits::of(map, &name).masks(), name, base, layout })
}
