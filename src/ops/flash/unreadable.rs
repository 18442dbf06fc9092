//! What may become of flash that no backup can hold.

use super::Region;

use crate::base::{Advice, ErrorKind, Failure, Span, parse_address};
use crate::reports::{FlashChange, ranges};
use crate::session::{Board, flash_io};

/// The part of `unreadable` that the option bytes reserve for a second core, as on the WB55. No debugger can erase it.
pub async fn secure_area(target: &mut Board, region: &Region, unreadable: &[Span]) -> Result<Vec<Span>, Failure> {
    if unreadable.is_empty() || region.is_external() {
        return Ok(Vec::new());
    }
    let options = flash_io::option_bytes(target).await?;
    let field = |name: &str| options.iter().find(|field| field.name == name);
    let is_on = field("FSD").is_some_and(|disabled| disabled.value == 0);
    let start = field("SFSA").filter(|_| is_on).and_then(|start| parse_address(&start.meaning));
    Ok(start.map_or(Vec::new(), |start| Span::subtract(unreadable.iter().copied(), &[Span::new(0, start)])))
}

/// Refuses to erase `doomed`, which is unreadable, unless the caller has `accepted` its loss.
pub fn check_loss(doomed: &[Span], secure: &[Span], accepted: bool, report: &mut FlashChange) -> Result<(), Failure> {
    if !Span::common(doomed, secure).is_empty() {
        let message =
            format!("{} is in the secure area, which no debugger can erase; nothing was erased", Span::list(secure));
        return Err(Failure::new(ErrorKind::ProtectedArea, message)
            .next("Stay below it: SFSA in read_option_bytes gives its start."));
    }
    if doomed.is_empty() {
        return Ok(());
    }
    if !accepted {
        let message = format!(
            "{} cannot be read, so no backup has it, and it would be erased; nothing was erased",
            Span::list(doomed)
        );
        return Err(Failure::new(ErrorKind::FlashUnreadable, message).next(
            Advice::new("An ECC error gives this, and so does protection (see read_option_bytes).").and(
                Advice::to_add(
                    "accept_unreadable",
                    "To give up those bytes, call again with accept_unreadable: true.",
                    "To give up those bytes, call flash_firmware with accept_unreadable: true.",
                ),
            ),
        ));
    }
    report.unreadable_given_up = ranges(doomed);
    Ok(())
}
