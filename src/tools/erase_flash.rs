use serde_json::Value;

use super::arguments::{Address, Within};
use super::prelude::*;
use super::shared::BoardArgs;
use crate::base::{Span, hex};
use crate::ops::flash::{self, Region};
use crate::reports::{FlashChange, Hex, ranges};
use crate::session::Recovery;

pub const TOOL: Tool = Tool {
    name: "erase_flash",
    description: "Back up, erase and read back all of flash, or whole sectors.",
    effect: Effect::Destructive,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Erase all of main flash.
        all: bool,
        /// Start of the first sector.
        address: Option<Address>,
        /// Whole sectors. Default one.
        length_bytes: Option<Within<1, 0x1000_0000>>,
        /// Erase unreadable flash, unsaved.
        accept_unreadable: bool,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        /// Where the erase began.
        address: Option<Hex>,
        /// How much it covered.
        length_bytes: Option<u32>,
        /// The banks, if flash is not one range.
        flash_banks: Vec<Value>,
        change: FlashChange,
    }
}

const WRITE_BLANKS: &str = "Write a .bin of blank bytes there with flash_firmware and not_a_program: true instead.";

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let (address, length) = (args.address.map(|at| at.0), args.length_bytes.map(|length| length.0));
    if args.all == address.is_some() || (length.is_some() && address.is_none()) {
        return Err(invalid("all", "or `address` must be given, and not both")
            .next("Give all: true, or address and length_bytes."));
    }
    let mut board = args.board.connect(session, Recovery::Reset).await?;
    let mut region = Region::of(&board.identity);
    region.check_is_changeable()?;
    let spans = match address {
        Some(address) => {
            // A mistake that shows already must not cost a reset.
            region.admit(Span::new(address, length.unwrap_or(1)), "the range")?;
            if !region.certain_sectors().is_empty() {
                whole_sectors(&region, address, length)?;
            }
            region.settle_sectors(&mut board).await?;
            region.admit(Span::new(address, length.unwrap_or(1)), "the range")?;
            vec![whole_sectors(&region, address, length)?]
        }
        None => {
            region.settle_sectors(&mut board).await?;
            region.whole().ok_or_else(|| unknown_layout(&region))?
        }
    };
    report.address = spans.first().map(|span| Hex(span.start));
    report.flash_banks = if spans.len() > 1 { ranges(&spans) } else { Vec::new() };
    flash::erase(&mut board, &region, &spans, args.accept_unreadable, &mut report.change, &mut report.length_bytes)
        .await
}

fn unknown_layout(region: &Region) -> Failure {
    let unknown = if region.size.is_some() { "where this part's banks lie" } else { "the size of this flash" };
    let message = format!("{unknown} is not certain, so all of it cannot be backed up; nothing was erased");
    Failure::new(ErrorKind::Unsupported, message).next(match region.possible_sectors().is_empty() {
        true => WRITE_BLANKS,
        false => "Erase sectors with address and length_bytes.",
    })
}

fn whole_sectors(region: &Region, address: u32, length: Option<u32>) -> Result<Span, Failure> {
    let asked = Span::new(address, length.unwrap_or(1));
    // Where layouts disagree, the largest of their sectors counts.
    let touched = region.possible_sectors().into_iter().filter(|sector| sector.overlaps(asked));
    let Some(&span) = Span::merge(touched, 0).first().filter(|span| span.covers(asked)) else {
        let message = format!("the sectors at {asked} are not known; nothing was erased");
        return Err(Failure::new(ErrorKind::Unsupported, message).next(WRITE_BLANKS));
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
