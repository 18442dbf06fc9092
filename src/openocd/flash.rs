//! Erasing and programming, by OpenOCD's flash drivers. It is told each sector, and so erases and pads nothing unasked.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::OPENOCD;
use super::chip::Chip;
use super::link::{Link, Trouble};
use super::replies::{self, Sector};
use super::step::{Step, data_file};
use crate::base::locks::unusable;
use crate::base::{Call, Detail, ErrorKind, Failure, Span, last_lines};
use crate::engine::{Cause, Op, Reply, Wording};
use crate::program::image::Sparse;

const WRITE_LIMIT: Duration = Duration::from_secs(300);

/// The driver for a series, and as much RAM as its smallest part has for the driver to work in.
fn driver_of(series: &str) -> Option<(&'static str, u32)> {
    Some(match series {
        "STM32F0" | "STM32F1" | "STM32F3" => ("stm32f1x", 4 << 10),
        "STM32F2" | "STM32F4" | "STM32F7" => ("stm32f2x", 32 << 10),
        "STM32L0" | "STM32L1" => ("stm32lx", 2 << 10),
        "STM32H5" => ("stm32h5x", 32 << 10),
        "STM32H7" => ("stm32h7x", 64 << 10),
        "STM32C0" | "STM32G0" | "STM32U0" => ("stm32l4x", 4 << 10),
        "STM32G4" | "STM32L4" | "STM32L5" | "STM32U3" | "STM32U5" | "STM32WB" | "STM32WBA" | "STM32WL" => {
            ("stm32l4x", 8 << 10)
        }
        _ => return None,
    })
}

/// The core has been stopped by a reset. Sectors are numbered through all banks.
pub async fn run(link: &mut Link, call: &Call, chip: &Chip, op: &Op, reply: &mut Reply) -> Result<(), Trouble> {
    let sectors = survey(link, call, chip).await?;
    let numbered = (0..).zip(sectors.iter().copied());
    let (doomed, bytes): (Vec<(u32, Sector)>, _) = match op {
        Op::Program(bytes) => {
            (numbered.filter(|(_, it)| bytes.spans().any(|span| span.overlaps(it.span))).collect(), Some(bytes))
        }
        Op::EraseSectors(numbers) => (numbered.filter(|(number, _)| numbers.contains(number)).collect(), None),
        Op::EraseAll => (numbered.collect(), None),
        _ => {
            reply.sectors = sectors.iter().map(|sector| sector.span).collect();
            return Ok(());
        }
    };
    let mut steps = Vec::new();
    for run in doomed.chunk_by(|(one, this), (next, that)| one + 1 == *next && this.bank == that.bank) {
        let ((first, from), (last, to)) = (run[0], run[run.len() - 1]);
        steps.push(Step::Erase { bank: from.bank, first: from.number, last: to.number });
        reply.erased_sectors.push((first, last));
    }
    let erases = steps.len();
    if let Some(bytes) = bytes {
        steps.extend(write_files(link, bytes, &sectors).map_err(Trouble::Aborted)?);
    }
    link.turn.is_stopped = false;
    reply.may_have_changed_flash = true;
    let (started, closing) = (Instant::now(), link.driver.closing.clone());
    let Some(outcome) = closing.run_until_cancelled(timeout(WRITE_LIMIT, link.process()?.pipe.ask(&steps))).await
    else {
        // Its input closes, and it ends after this request.
        link.process = None;
        return Err(Trouble::Aborted(Failure::new(
            ErrorKind::Cancelled,
            "the server is ending; the write goes on by itself",
        )));
    };
    call.allow(started.elapsed());
    (0..steps.len() - erases).for_each(|number| drop(std::fs::remove_file(link.folder.join(data_file(number)))));
    let cause = match outcome {
        Ok(Ok(answers)) => {
            reply.output = last_lines(&answers.results.join("\n"), 2);
            if answers.refusal.is_none() {
                reply.claims_write = bytes.is_some();
                return Ok(());
            }
            let kind = if answers.results.len() < erases { ErrorKind::EraseFailed } else { ErrorKind::DownloadFailed };
            link.refusal(kind, &answers).await
        }
        Ok(Err(_)) => link.lose().await,
        Err(_) => {
            let failure = Failure::new(ErrorKind::Timeout, format!("it was not done in {} s", WRITE_LIMIT.as_secs()))
                .next("Replug the probe and write again.");
            Cause { failure, wording: Wording::CouldNot(OPENOCD) }
        }
    };
    // What it believes of the core and of the flash controller is no longer to be relied on.
    link.close().await;
    Err(Trouble::Refused(cause))
}

async fn survey(link: &mut Link, call: &Call, chip: &Chip) -> Result<Vec<Sector>, Trouble> {
    if link.process()?.sectors.is_empty() {
        let series = chip.series().map_or("", |series| series.name);
        let (driver, work_area) = driver_of(series).ok_or_else(|| Trouble::Aborted(no_driver(chip, Vec::new())))?;
        link.new_log();
        let answers = link.ask(call, &[Step::SurveyFlash { driver, work_area }]).await?;
        link.process()?.sectors = replies::sectors(answers.results.first().map_or("", String::as_str));
        if link.process()?.sectors.is_empty() {
            let cause = link.refusal(ErrorKind::Unsupported, &answers).await;
            return Err(match cause.failure.kind {
                ErrorKind::Unsupported => Trouble::Aborted(no_driver(chip, cause.failure.details)),
                _ => Trouble::Refused(cause),
            });
        }
    }
    Ok(link.process()?.sectors.clone())
}

fn no_driver(chip: &Chip, details: Vec<Detail>) -> Failure {
    let series = chip.series().map(|series| series.name);
    let step = match series {
        Some("STM32H5") => "The OpenOCD in STM32CubeIDE has one: set STLINK_MCP_OPENOCD to it. So do ST's own tools.",
        Some("STM32N6") | None => "ST's own tools may have one. Install STM32CubeCLT, and use an ST-LINK.",
        Some(_) => {
            "A build of OpenOCD's master branch, such as xPack's, knows more parts: set STLINK_MCP_OPENOCD to it. So do ST's own tools."
        }
    };
    let part = series
        .map_or_else(|| format!("device {}", chip.id()), |series| format!("this {series} (device {})", chip.id()));
    let message = format!("this OpenOCD has no flash driver for {part}");
    Failure { details, ..Failure::new(ErrorKind::Unsupported, message).next(step) }
}

/// A file and a step for each stretch of `bytes` within one bank.
fn write_files(link: &Link, bytes: &Sparse, sectors: &[Sector]) -> Result<Vec<Step>, Failure> {
    let flash = Span::merge(sectors.iter().map(|sector| sector.span), 0);
    if let Some(stray) = Span::subtract(bytes.spans(), &flash).first() {
        let message =
            format!("{stray} is outside the flash that OpenOCD finds ({}); nothing was erased", Span::list(&flash));
        return Err(Failure::new(ErrorKind::ImageMisplaced, message).next("Check the flash size in the linker script."));
    }
    let mut steps = Vec::new();
    for bank in sectors.chunk_by(|this, that| this.bank == that.bank) {
        for run in bytes.within(Span::merge(bank.iter().map(|sector| sector.span), 0)).runs() {
            let path = link.folder.join(data_file(steps.len()));
            std::fs::write(&path, &run.bytes)
                .map_err(|error| unusable(format!("cannot write {}: {error}", path.display())))?;
            steps.push(Step::Program {
                bank: bank[0].bank,
                file: steps.len(),
                offset: run.address - bank[0].bank_base,
            });
        }
    }
    Ok(steps)
}
