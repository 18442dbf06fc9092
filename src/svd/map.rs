//! The registers of one chip, for one call.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::choose::{Chip, Choice, Choices, SvdSource, choose};
use super::core_table;
use super::index::{Entry, Index};
use super::library::{Library, Listing};
use super::lookup::{Query, flattened};
use super::names::fits_any;
use super::register::{Field, Peripheral, Register};
use crate::base::{Advice, ErrorKind, Failure, Span, When, hex, nearest};
use crate::cortexm::{Exception, PRIVATE_BUS};

const SUGGESTIONS: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Named {
    Peripheral(Peripheral),
    Register(Register),
    Field(Register, Field),
}

/// ST's files have mistakes, so a result should name them beside the address and the raw value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    pub named: Named,
    /// The files that have it; all describe it alike.
    pub svd: Vec<String>,
    pub svd_source: SvdSource,
}

/// The files whose registers a read or write must be checked against.
#[derive(Debug)]
pub(crate) struct PartFiles {
    /// Never empty. The first `naming` are those that names are looked up in.
    pub files: Vec<Arc<Index>>,
    pub naming: usize,
}

/// The default map knows no chip and has no files.
#[derive(Debug, Default)]
pub struct RegisterMap {
    library: Arc<Library>,
    chip: Chip,
    svd: Option<String>,
    chosen: OnceLock<Result<(Listing, Choices), Failure>>,
    part_files: OnceLock<Result<PartFiles, Failure>>,
    built_in: OnceLock<Arc<Index>>,
}

impl RegisterMap {
    /// Touches no file; a bad `svd` is reported when a file is first needed.
    pub fn new(library: Arc<Library>, chip: Chip, svd: Option<&str>) -> Self {
        Self { library, chip, svd: svd.map(str::to_owned), ..Self::default() }
    }

    pub fn chip(&self) -> &Chip {
        &self.chip
    }

    /// Looks up `PERIPHERAL`, `PERIPHERAL.REGISTER` or `PERIPHERAL.REGISTER.FIELD`, in any case.
    /// A register may be in clusters and arrays, as in `DMA1.CH[2].CR`.
    pub fn find(&self, name: &str) -> Result<Found, Failure> {
        let mut first_failure = None;
        for spelling in flattened(name) {
            match self.find_flat(&spelling) {
                Ok(found) => return Ok(found),
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        first_failure.map_or_else(|| self.find_flat(name), Err)
    }

    fn find_flat(&self, name: &str) -> Result<Found, Failure> {
        let query = Query::parse(name)?.with_core_block(self.built_in());
        let (_, choices) = self.chosen()?;
        let part = choices.argument.as_ref().or(choices.own.as_ref());
        let is_core = query.instance_in(self.built_in()).is_some();
        let part_first = !is_core || choices.argument.is_some();
        let built_in = Choice { names: Vec::new(), source: SvdSource::BuiltIn };
        // Few part files have core registers, and the largest are slow to parse.
        let order = [part.filter(|_| part_first), choices.core.as_ref(), Some(&built_in), part.filter(|_| !part_first)];
        let mut searched = Vec::new();
        for choice in order.into_iter().flatten() {
            let files = match (choice.source, self.load(choice)) {
                (SvdSource::BuiltIn, _) => vec![self.built_in().clone()],
                // Nobody asked for this file, and the built-in table comes next.
                (SvdSource::Cpu, Err(_)) => continue,
                (_, files) => files?,
            };
            if let Some((named, svd)) = query.find(&files)? {
                return Ok(Found { named, svd, svd_source: choice.source });
            }
            searched.extend(files);
        }
        match part.is_none() && searched.iter().all(|file| query.instance_in(file).is_none()) {
            true => Err(self.no_file()),
            false => Err(self.miss(query, &searched)),
        }
    }

    /// Such as `SysTick`, `USART2 (IRQ 38)`, or `IRQ 38` where no file names it.
    pub fn exception_name(&self, exception: Exception) -> String {
        let named = exception.irq().and_then(|irq| self.part_files().ok()?.files.first()?.interrupts.get(&irq));
        named.map_or_else(|| exception.to_string(), |name| format!("{name} ({exception})"))
    }

    pub fn interrupt_number(&self, name: &str) -> Option<u32> {
        let interrupts = &self.part_files().ok()?.files.first()?.interrupts;
        interrupts.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|(&number, _)| number)
    }

    /// Those whose names fit one of `patterns`, as the first of the chip's files has them.
    pub fn peripherals(&self, patterns: &str) -> Vec<Peripheral> {
        let Some(file) = self.part_files().ok().and_then(|part| part.files.first()) else { return Vec::new() };
        let whole = |name: &str| match Query::parse(name).ok()?.find(std::slice::from_ref(file)).ok()?? {
            (Named::Peripheral(peripheral), _) => Some(peripheral),
            _ => None,
        };
        file.instances.iter().filter(|it| fits_any(patterns, &it.name)).filter_map(|it| whole(&it.name)).collect()
    }

    /// The register at `address`, with the kind of its peripheral, such as `USART`.
    pub fn register_at(&self, address: u32) -> Option<(String, Register)> {
        let of_part = || self.part_files().ok()?.files.first();
        let file = if address >= PRIVATE_BUS { self.built_in() } else { of_part()? };
        let (instance, entry) = file.within(Span::new(address, 1)).next()?;
        Some((instance.block().to_ascii_uppercase(), file.register(instance, entry)))
    }

    /// How the chip's own files contradict what the file that `svd` names says of `register`.
    pub fn contradiction(&self, register: &Register, field: Option<&Field>) -> Option<String> {
        self.svd.as_ref()?;
        let part = self.part_files().ok()?;
        let query = Query::parse(&register.name).ok()?;
        let moves_field = |form: &Register| {
            let asked = field?;
            let own = form.fields.iter().find(|own| own.name.eq_ignore_ascii_case(&asked.name))?;
            (own.offset != asked.offset).then(|| format!("has {}.{} at bit {}", form.name, own.name, own.offset))
        };
        let mut first = None;
        for file in part.files.iter().skip(part.naming) {
            let forms = query.forms_in(file).unwrap_or_default();
            let there = file.within(register.span()).next().map(|(instance, entry)| instance.name_of(entry));
            let objection = match (forms.first(), there) {
                (Some(own), _) if own.address == register.address => Some(forms.iter().find_map(moves_field)?),
                (_, Some(other)) => Some(format!("calls {} {other}, not {}", hex(register.address), register.name)),
                (Some(own), None) => Some(format!("has {} at {}", own.name, hex(own.address))),
                (None, None) => None,
            };
            first = first.or(objection.map(|objection| format!("this chip's own file, {}, {objection}", file.name)));
        }
        first
    }

    pub(crate) fn built_in(&self) -> &Arc<Index> {
        self.built_in.get_or_init(|| Arc::new(core_table::index(self.chip.cpu)))
    }

    /// The chip's own files count even when `svd` names another, so a wrong name hides nothing.
    pub(crate) fn part_files(&self) -> Result<&PartFiles, Failure> {
        let gather = || {
            let (_, Choices { argument, argument_fits, own, .. }) = self.chosen()?;
            let mut files = match (argument, own) {
                (Some(argument), own) if *argument_fits || own.is_some() => self.load(argument)?,
                (None, Some(own)) => self.load(own)?,
                _ => return Err(self.no_file()),
            };
            let naming = files.len();
            match own.as_ref().filter(|_| argument.is_some()).map(|own| self.load(own)) {
                // Naming a sibling's file is the way round a damaged one.
                Some(Err(_)) if *argument_fits => {}
                own => files.extend(own.transpose()?.into_iter().flatten()),
            }
            Ok(PartFiles { files, naming })
        };
        self.part_files.get_or_init(gather).as_ref().map_err(Failure::clone)
    }

    fn chosen(&self) -> Result<&(Listing, Choices), Failure> {
        let list_and_choose = || {
            let listing = self.library.list();
            choose(&listing, &self.chip, self.svd.as_deref()).map(|choices| (listing, choices))
        };
        self.chosen.get_or_init(list_and_choose).as_ref().map_err(Failure::clone)
    }

    fn load(&self, choice: &Choice) -> Result<Vec<Arc<Index>>, Failure> {
        let (listing, _) = self.chosen()?;
        let listed = choice.names.iter().filter_map(|name| listing.get_key_value(name));
        listed.map(|(name, path)| self.library.load(name, path)).collect()
    }

    fn no_file(&self) -> Failure {
        let chip = self.chip.device_name.as_deref().unwrap_or("this chip");
        let step = match self.chosen() {
            Ok((listing, _)) if !listing.is_empty() => Advice::new("Name a file of its series with svd.")
                .when(When::NotTaken("svd"), "Set STLINK_MCP_SVD_DIR to a folder with its SVD file."),
            _ => "Install STM32CubeCLT, or set STLINK_MCP_SVD_DIR to a folder of SVD files.".into(),
        };
        Failure::new(ErrorKind::NoSvd, format!("no SVD file describes {chip}")).next(step)
    }

    /// Says which part of the name is unknown, and what is nearest to it.
    fn miss(&self, query: Query<'_>, files: &[Arc<Index>]) -> Failure {
        let instances: Vec<_> = files.iter().filter_map(|file| Some((file, query.instance_in(file)?))).collect();
        let forms: Vec<Register> = files.iter().flat_map(|file| query.forms_in(file).unwrap_or_default()).collect();
        let (owner, kind, asked, known): (&str, _, _, BTreeSet<&str>) = match (instances.first(), forms.first()) {
            (_, Some(register)) => {
                let fields = forms.iter().flat_map(|form| &form.fields).map(|field| field.name.as_str());
                (&register.name, "field", query.field, fields.collect())
            }
            (Some((_, first)), None) => {
                let registers = instances.iter().flat_map(|&(file, instance)| file.entries(instance).map(Entry::label));
                (&first.name, "register", query.register, registers.collect())
            }
            (None, None) => {
                let peripherals = files.iter().flat_map(|file| &file.instances).map(|instance| instance.name.as_str());
                (
                    files.first().map_or("", |file| &file.name),
                    "peripheral",
                    Some(query.peripheral),
                    peripherals.collect(),
                )
            }
        };
        let asked = asked.unwrap_or_default();
        let lacking = self.chip.cpu.filter(|_| matches!(query.find(&[Arc::new(core_table::index(None))]), Ok(Some(_))));
        let core = lacking.map(|cpu| format!(" on a {}", cpu.name)).unwrap_or_default();
        Failure::new(ErrorKind::UnknownRegister, format!("{owner} has no {kind} {asked}{core}"))
            .next(suggestion(asked, known))
    }
}

fn suggestion(asked: &str, mut known: BTreeSet<&str>) -> String {
    let mut near = Vec::new();
    while let Some(name) = nearest(asked, known.iter().copied()).filter(|_| near.len() < SUGGESTIONS) {
        known.remove(name);
        near.push(name);
    }
    if !near.is_empty() {
        return format!("Nearest: {}.", near.join(", "));
    }
    let some: Vec<&str> = known.iter().copied().take(12).collect();
    match known.len() - some.len() {
        _ if some.is_empty() => "It has none.".into(),
        0 => format!("It has {}.", some.join(", ")),
        more => format!("It has {} and {more} more.", some.join(", ")),
    }
}
