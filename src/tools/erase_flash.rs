use super::arguments::invalid;
use super::params::{ACCESS_PORT, INTERFACE, PROBE};
use super::{Call, Effect, Kind, Param, Tool};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::flash::{self, Region};
use crate::verify::Verdict;

pub const TOOL: Tool = Tool {
    name: "erase_flash",
    description: "Back up and erase all of flash, or whole sectors of a measured part, and verify by read-back that it is blank.",
    effect: Effect::Destructive,
    params: &[
        Param::new("all", Kind::Flag, "Erase all of main flash."),
        Param::new("address", Kind::Address, "Start of the first sector to erase."),
        Param::new(
            "length_bytes",
            Kind::Integer { least: 1, most: 1 << 28 },
            "Must end at a sector's end. Default one sector.",
        ),
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let (address, length) = (call.args.number("address"), call.args.number("length_bytes"));
    if call.args.flag("all").unwrap_or(false) == address.is_some() || (length.is_some() && address.is_none()) {
        return Err(invalid("all", "or `address` must be given, and not both")
            .next("Give all: true, or address and length_bytes."));
    }
    let mut target = call.resettable_target().await?;
    let region = Region::of(&target.identity);
    let (span, sectors) = match address {
        Some(address) => whole_sectors(&region, address, length).map(|(span, numbers)| (span, Some(numbers)))?,
        None => (region.whole().ok_or_else(unknown_size)?, None),
    };
    call.note("address", hex(span.start));
    call.note("length_bytes", span.len);
    flash::erase(&mut target, &region, span, sectors).await
}

fn unknown_size() -> Failure {
    Failure::new(
        ErrorKind::Unsupported,
        "the size of this flash is not known, so all of it cannot be backed up; nothing was erased",
    )
    .next("On a measured part, erase sectors with address and length_bytes.")
}

fn whole_sectors(region: &Region, address: u32, length: Option<u32>) -> Result<(Span, Vec<u32>), Failure> {
    let asked = Span::new(address, length.unwrap_or(1));
    region.admit(asked, "the range")?;
    let (numbers, touched): (Vec<u32>, Vec<Span>) =
        (0..).zip(region.sectors()).filter(|(_, sector)| sector.overlaps(asked)).unzip();
    let Some(&span) = Span::merge(touched, 0).first().filter(|span| span.covers(asked)) else {
        return Err(Failure::new(
            ErrorKind::Unsupported,
            "this part's sectors have not been measured; nothing was erased",
        )
        .next(if region.whole().is_some() {
            "Erase all of it with all: true."
        } else {
            "Write blank bytes there with flash_firmware instead."
        }));
    };
    if span.start != address || length.is_some_and(|length| length != span.len) {
        return Err(invalid(
            "address",
            format!("and `length_bytes` must cover whole sectors, and these span {span}; nothing was erased"),
        )
        .next(format!(
            "To erase all of that, give address \"{}\" and length_bytes {}.",
            hex(span.start),
            span.len
        )));
    }
    Ok((span, numbers))
}
