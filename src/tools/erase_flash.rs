use super::arguments::invalid;
use super::params::{ACCEPT_UNREADABLE, ACCESS_PORT, INTERFACE, PROBE};
use super::{Call, Effect, Kind, Param, Tool};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::flash::{self, Region};
use crate::verify::Verdict;

const WRITE_BLANKS: &str = "Write a .bin of blank bytes there with flash_firmware and not_a_program: true instead.";

pub const TOOL: Tool = Tool {
    name: "erase_flash",
    description: "Back up, erase and read back all of flash, or sectors of a measured part.",
    effect: Effect::Destructive,
    params: &[
        Param::new("all", Kind::Flag, "Erase all of main flash."),
        Param::new("address", Kind::Address, "Start of the first sector."),
        Param::new("length_bytes", Kind::Integer { least: 1, most: 1 << 28 }, "Whole sectors. Default one."),
        ACCEPT_UNREADABLE,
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
    let mut region = Region::of(&target.identity);
    let spans = match address {
        Some(address) => vec![whole_sectors(&region, address, length)?],
        None => {
            region.settle(&mut target, &region.ranges()).await?;
            region.whole().ok_or_else(|| unknown_layout(&region))?
        }
    };
    call.journal().note_some("address", spans.first().map(|span| hex(span.start)));
    call.journal().note_some("flash_banks", (spans.len() > 1).then(|| flash::ranges(&spans)));
    flash::erase(&mut target, &region, &spans, call.args.flag(ACCEPT_UNREADABLE.name) == Some(true)).await
}

fn unknown_layout(region: &Region) -> Failure {
    let unknown = if region.size.is_some() { "where this part's banks lie" } else { "the size of this flash" };
    let message = format!("{unknown} is not certain, so all of it cannot be backed up; nothing was erased");
    Failure::new(ErrorKind::Unsupported, message).next(match region.measured_sectors().is_empty() {
        true => WRITE_BLANKS,
        false => "Erase sectors with address and length_bytes.",
    })
}

fn whole_sectors(region: &Region, address: u32, length: Option<u32>) -> Result<Span, Failure> {
    let asked = Span::new(address, length.unwrap_or(1));
    region.admit(asked, "the range")?;
    let touched = region.measured_sectors().into_iter().filter(|sector| sector.overlaps(asked));
    let Some(&span) = Span::merge(touched, 0).first().filter(|span| span.covers(asked)) else {
        return Err(Failure::new(
            ErrorKind::Unsupported,
            "this part's sectors have not been measured; nothing was erased",
        )
        .next(if region.whole().is_some() { "Erase all of it with all: true." } else { WRITE_BLANKS }));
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
    Ok(span)
}
