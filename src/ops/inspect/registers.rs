//! Reading a register, a field or a whole peripheral by its name.

use serde_json::{Map, Value, json};

use super::Source;
use super::meanings::{self, MeaningReport};
use crate::base::settings::Settings;
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::effects::{ClearedRead, LeftOut};
use crate::reports::files::bulk_file;
use crate::reports::{RegisterOrigin, RegisterValue, report};
use crate::svd::{Named, Peripheral, Register};
use crate::verify::Verdict;

pub const REGISTERS_SHOWN: usize = 64;

report! {
    pub struct NamedReport {
        origin: RegisterOrigin,
        value: RegisterValue,
        meaning: MeaningReport,
        /// A peripheral's registers, each with its value and the fields that are not zero.
        registers: Map<String, Value>,
        /// How many more it has.
        registers_not_shown: usize,
        /// A file with all of them.
        registers_file: Option<String>,
        /// How many of them the dump lacks.
        registers_not_in_dump: usize,
        /// The registers that were not read, each with the reason.
        left_out: Map<String, Value>,
        /// How many more were not.
        left_out_not_shown: usize,
        /// A file with all of those.
        left_out_file: Option<String>,
        /// The peripheral's clock may be off, and RCC does not tell.
        hint: Option<&'static str>,
    }
}

pub async fn read_named(
    source: &mut Source,
    name: &str,
    settings: &Settings,
    report: &mut NamedReport,
) -> Result<Verdict, Failure> {
    let found = source.register(name).await?;
    let (register, field) = match &found.named {
        Named::Register(register) => (register, None),
        Named::Field(register, field) => (register, Some(field)),
        Named::Peripheral(peripheral) => {
            report.origin = RegisterOrigin::of(&found, peripheral.name.clone(), peripheral.base);
            let read = read_peripheral(source, peripheral, settings, report).await?;
            return source.if_well_named(found.named, read).await;
        }
    };
    report.origin = RegisterOrigin::of(&found, RegisterOrigin::full_name(register, field), register.address);
    let spans = source.readable(register.clone(), field.cloned()).await?.spans();
    let (owner, reads) = (register.name.split('.').next().unwrap_or_default(), source.clear(&spans).await?);
    let (readout, _) = meanings::read_with_clock(source, owner, reads, &mut report.meaning).await?;
    let verdict = source.believes(&readout, &spans);
    if let Some(value) = register.value_from(|address| readout.word(address)) {
        report.value = RegisterValue::of(register, field, value);
    }
    source.if_well_named(found.named, verdict).await
}

async fn read_peripheral(
    source: &mut Source,
    peripheral: &Peripheral,
    settings: &Settings,
    report: &mut NamedReport,
) -> Result<Verdict, Failure> {
    let whole = peripheral.clone();
    let (mut reads, registers, left_out) = source
        .ask_registry(move |registry, consent| {
            let plan = registry.plan(&whole, consent)?;
            let left_out = plan.left_out.iter().map(|(name, why)| (own_name(name), json!(reason(why))));
            let registers: Vec<Register> = plan.registers.into_iter().cloned().collect();
            Ok((plan.reads, registers, left_out.collect::<Map<_, _>>()))
        })
        .await?;
    (report.left_out, report.left_out_not_shown, report.left_out_file) = within_limit(left_out, settings);
    if reads.is_empty() {
        let message = format!("nothing was read: each register of {} is left out", peripheral.name);
        return Err(Failure::new(ErrorKind::ReadRefused, message).next("See left_out, and name one register."));
    }
    let mut spans: Vec<Span> = reads.iter().map(ClearedRead::span).collect();
    let is_held = |span: &Span| source.readable_part(*span) == *span;
    let (held, absent): (Vec<Span>, Vec<Span>) = registers.iter().map(Register::span).partition(is_held);
    if !held.is_empty() && !absent.is_empty() {
        report.registers_not_in_dump = absent.len();
        (spans, reads) = (held.clone(), source.clear(&held).await?);
    }
    let (readout, is_clocked) = meanings::read_with_clock(source, &peripheral.name, reads, &mut report.meaning).await?;
    let verdict = source.believes(&readout, &spans);
    if verdict.is_verified() && is_clocked != Some(false) {
        meanings::explain(source, peripheral, &readout, &mut report.meaning).await?;
    }
    let value_of = |register: &Register| register.value_from(|address| readout.word(address));
    let values: Vec<_> = registers.iter().filter_map(|register| Some((register, value_of(register)?))).collect();
    // Rows of pins or interrupts say the same as these fields and zeros would.
    let (has_pins, is_nvic) = (!report.meaning.pins.is_empty(), peripheral.name == "NVIC");
    let briefs = values.iter().filter(|(_, value)| !is_nvic || *value != 0).map(|(register, value)| {
        (own_name(&register.name), json!(if has_pins || is_nvic { hex(*value) } else { in_brief(register, *value) }))
    });
    (report.registers, report.registers_not_shown, report.registers_file) = within_limit(briefs.collect(), settings);
    if is_clocked.is_none() && !is_nvic && values.len() > 1 && values.iter().all(|(_, value)| *value == values[0].1) {
        report.hint = Some("Every register reads the same, as those of a peripheral whose clock is off do.");
    }
    Ok(verdict)
}

/// The entries to show, how many more there are, and then a file with all of them.
fn within_limit(entries: Map<String, Value>, settings: &Settings) -> (Map<String, Value>, usize, Option<String>) {
    let more = entries.len().saturating_sub(REGISTERS_SHOWN);
    let file = (more > 0).then(|| bulk_file(settings, "registers.json", json!(entries).to_string().as_bytes()));
    (entries.into_iter().take(REGISTERS_SHOWN).collect(), more, file.flatten())
}

/// Its raw value, and the fields that are not zero.
fn in_brief(register: &Register, value: u32) -> String {
    let set = register.decode(value).into_iter().filter(|field| field.value != 0);
    set.fold(hex(value), |text, field| format!("{text} {}={}", field.name, field.value))
}

fn own_name(register: &str) -> String {
    register.split_once('.').map_or(register, |(_, own)| own).to_owned()
}

fn reason(left_out: &LeftOut) -> String {
    match left_out {
        LeftOut::Effect(effect) => format!("reading {} {}", effect.register, effect.effect),
        LeftOut::WriteOnly => "write-only".into(),
        LeftOut::Disputed => "the SVD files that fit this chip disagree on it".into(),
    }
}
