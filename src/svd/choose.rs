//! Which files describe a chip. No table maps a device ID to a file, so this goes by names.

use super::library::{Listing, without_extension};
use super::parts::PartLine;
use crate::base::{DeviceId, ErrorKind, Failure, nearest};
use crate::cortexm::Cpu;

/// What a connect showed of the target.
#[derive(Debug, Clone, Default)]
pub struct Chip {
    pub device_id: Option<DeviceId>,
    pub device_name: Option<String>,
    /// The probe's word for the board it is part of.
    pub board: Option<String>,
    /// Without it, every alias that any core has is taken to exist.
    pub cpu: Option<Cpu>,
}

/// Why a file was used: the `svd_source` of a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SvdSource {
    Argument,
    BoardName,
    DeviceName,
    /// ST's core file for the CPU seen.
    Cpu,
    BuiltIn,
}

impl SvdSource {
    pub fn label(self) -> &'static str {
        match self {
            Self::Argument => "svd argument",
            Self::BoardName => "board name",
            Self::DeviceName => "device name",
            Self::Cpu => "cpu",
            Self::BuiltIn => "built-in table",
        }
    }
}

/// Names from the listing; never none.
#[derive(Debug, Clone)]
pub struct Choice {
    pub names: Vec<String>,
    pub source: SvdSource,
}

#[derive(Debug)]
pub struct Choices {
    /// The part files that `svd` names.
    pub argument: Option<Choice>,
    /// Whether those can be this chip's at all.
    pub argument_fits: bool,
    /// The part files by the chip's own names.
    pub own: Option<Choice>,
    pub core: Option<Choice>,
}

pub fn choose(listing: &Listing, chip: &Chip, svd: Option<&str>) -> Result<Choices, Failure> {
    let choice = |names: Vec<String>, source| (!names.is_empty()).then_some(Choice { names, source });
    let lines = PartLine::of_device(chip.device_id, chip.device_name.as_deref().unwrap_or_default());
    // A Nucleo's probe keeps its board name when it is wired to another chip.
    let board = chip.board.as_deref().and_then(PartLine::of_board).filter(|board| lines.iter().any(|l| l.meets(board)));
    let own = choice(files_of(listing, board.as_slice(), chip.cpu), SvdSource::BoardName)
        .or_else(|| choice(files_of(listing, &lines, chip.cpu), SvdSource::DeviceName));
    let core = chip.cpu.and_then(|cpu| choice(exactly(listing, &format!("Core/{}", cpu.name)), SvdSource::Cpu));
    let mut choices = Choices { argument: None, argument_fits: false, own, core };

    let Some(given) = svd.map(str::trim) else { return Ok(choices) };
    let name = without_extension(given).unwrap_or(given).replace('\\', "/");
    let lower = name.to_ascii_lowercase();
    let core_name = ["core/", "cores/"].into_iter().find_map(|folder| lower.strip_prefix(folder)).unwrap_or(&lower);
    let named_core = choice(exactly(listing, &format!("Core/{core_name}")), SvdSource::Argument);
    // Many installs have no core files; the built-in table then stands in.
    if named_core.is_some() || core_name.strip_prefix("cortex-m").is_some_and(is_plain) {
        choices.core = named_core.or(choices.core);
        return Ok(choices);
    }
    let line = PartLine::of(&name).filter(|_| is_plain(&name));
    let mut names = exactly(listing, &name);
    if names.is_empty() && !name.contains('_') {
        names = files_of(listing, line.as_slice(), chip.cpu);
    }
    choices.argument = Some(choice(names, SvdSource::Argument).ok_or_else(|| no_such_file(listing, given))?);
    choices.argument_fits = lines.is_empty() || line.is_some_and(|line| lines.iter().any(|own| own.same_series(&line)));
    Ok(choices)
}

fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '+'))
}

fn exactly(listing: &Listing, name: &str) -> Vec<String> {
    let name = name.replace('+', "plus");
    listing.keys().find(|known| known.eq_ignore_ascii_case(&name)).cloned().into_iter().collect()
}

fn files_of(listing: &Listing, lines: &[PartLine], cpu: Option<Cpu>) -> Vec<String> {
    let mut names = Vec::new();
    for line in lines {
        let fitting = listing.keys().filter(|name| is_for(name, cpu));
        let fitting = fitting.filter_map(|name| Some((name, PartLine::of(name).filter(|file| file.meets(line))?)));
        // `STM32L053` is a better account of an L053 than `STM32L0x3` is.
        let (close, loose): (Vec<_>, Vec<_>) = fitting.partition(|(_, file)| line.is_spelt_out_by(file));
        names.extend(if close.is_empty() { loose } else { close }.into_iter().map(|(name, _)| name.clone()));
    }
    names.sort();
    names.dedup();
    names
}

/// A dual-core part has a file for each core, such as `STM32WB55_CM0P`.
fn is_for(name: &str, cpu: Option<Cpu>) -> bool {
    match (name.rsplit_once("_CM"), cpu) {
        (Some((_, core)), Some(cpu)) => cpu.name.strip_prefix("Cortex-M") == Some(&core.replace('P', "+")),
        _ => true,
    }
}

fn no_such_file(listing: &Listing, given: &str) -> Failure {
    let shown: String = given.chars().take(60).collect();
    let step = match nearest(&shown, listing.keys().map(String::as_str)) {
        Some(meant) => format!("Did you mean {meant}?"),
        None if listing.is_empty() => "There are no SVD files: install STM32CubeCLT, or set STLINK_MCP_SVD_DIR.".into(),
        None => "Give a name such as STM32F407 or Core/Cortex-M7, not a path.".into(),
    };
    Failure::new(ErrorKind::NoSvd, format!("svd {shown:?} is not one of the SVD files of ST's tools")).next(step)
}
