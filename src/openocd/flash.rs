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
use crate::cortexm::SRAM_REGION;
use crate::devicedb::family::{self, FlashDriver, OpenOcdBuild};
use crate::engine::{Cause, Op, Reply, Wording};
use crate::program::image::Sparse;

const WRITE_LIMIT: Duration = Duration::from_secs(300);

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
        let FlashDriver { name: driver, work_area, .. } =
            driver_of(chip).ok_or_else(|| Trouble::Aborted(no_driver(chip, Vec::new())))?;
        let second_core = chip.family().and_then(|it| it.second_core_of(chip.cpu));
        let work_area = Span::new(second_core.map_or(SRAM_REGION.start, |core| core.value.work_area), work_area);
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

fn driver_of(chip: &Chip) -> Option<FlashDriver> {
    family::value(chip.family()?.openocd)
}

fn no_driver(chip: &Chip, details: Vec<Detail>) -> Failure {
    let step = match driver_of(chip).map(|driver| driver.needs) {
        Some(OpenOcdBuild::StsFork) => {
            "The OpenOCD in STM32CubeIDE has one: set STLINK_MCP_OPENOCD to it. So do ST's own tools."
        }
        None => "ST's own tools may have one. Install STM32CubeCLT, and use an ST-LINK.",
        Some(_) => {
            "A build of OpenOCD's master branch, such as xPack's, knows more parts: set STLINK_MCP_OPENOCD to it. So do ST's own tools."
        }
    };
    let part = chip
        .series()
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
