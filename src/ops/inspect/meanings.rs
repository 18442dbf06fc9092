//! What a peripheral's registers come to: its clock, the buses' frequencies, its pins or its interrupts.

use serde_json::{Map, Value, json};

use super::Source;
use crate::base::Failure;
use crate::cortexm::PRIVATE_BUS;
use crate::effects::ClearedRead;
use crate::ops::chip::{self, Buses, GateBits};
use crate::reports::report;
use crate::session::{Readable, Readout};
use crate::svd::Peripheral;

/// The flags of each cost a read.
const FLAGS_SOUGHT: usize = 3;

report! {
    pub struct MeaningReport {
        /// RCC gives the peripheral no clock.
        clock_off: Option<String>,
        /// For `RCC`: the system clock's source, and each bus's frequency.
        clocks: Map<String, Value>,
        /// Those frequencies are multiples of the crystal's.
        clocks_note: Option<&'static str>,
        /// For a GPIO port: each pin's function and level.
        pins: Map<String, Value>,
        /// For `NVIC`: each interrupt that is enabled, pending or active, with its priority.
        interrupts: Map<String, Value>,
        /// For those that are being raised, the flags that are set and enabled.
        interrupt_flags: Vec<String>,
        /// No interrupt is enabled, pending or active.
        interrupts_note: Option<&'static str>,
    }
}

/// Makes `reads`, and finds in the same batch whether `peripheral` has its clock.
pub async fn read_with_clock(
    source: &mut Source,
    peripheral: &str,
    mut reads: Vec<ClearedRead>,
    report: &mut MeaningReport,
) -> Result<(Readout, Option<bool>), Failure> {
    let name = peripheral.to_owned();
    // The core's own blocks have no gate, and need no file.
    let bits = match reads.iter().all(|read| read.span().start >= PRIVATE_BUS) {
        true => GateBits::default(),
        false => chip::ask_map(source, move |map| GateBits::of(map, &name)).await?,
    };
    reads.extend(chip::harmless(source, &bits.spans()).await?);
    let readout = source.read_cleared(reads).await?;
    let gate = bits.judge(&|address| readout.word(address));
    let gate = gate.filter(|_| source.believes(&readout, &bits.spans()).is_verified());
    report.clock_off = gate.as_ref().filter(|gate| !gate.is_on).map(|gate| gate.sentence(peripheral));
    Ok((readout, gate.map(|gate| gate.is_on)))
}

pub async fn explain(
    source: &mut Source,
    peripheral: &Peripheral,
    readout: &Readout,
    report: &mut MeaningReport,
) -> Result<(), Failure> {
    if peripheral.name == "NVIC" {
        return list_interrupts(source, readout.clone(), report).await;
    }
    let words = |address| readout.word(address);
    let rows = chip::port_rows(peripheral, &words).unwrap_or_default();
    report.pins = rows.into_iter().map(|(pin, row)| (pin, row.into())).collect();
    if peripheral.name == "RCC"
        && let Some(buses) = Buses::of(&source.part(), peripheral.base, &words)
    {
        report.clocks.insert("source".into(), json!(buses.source));
        report.clocks.extend(buses.rates.iter().map(|(name, rate)| ((*name).to_owned(), json!(rate.to_string()))));
        report.clocks_note =
            buses.rests_on_crystal().then_some("HSE is the crystal, whose frequency no register tells.");
    }
    Ok(())
}

async fn list_interrupts(source: &mut Source, readout: Readout, report: &mut MeaningReport) -> Result<(), Failure> {
    let (part, cpu) = (source.part(), source.target.cpu());
    // A baseline core shows only the innermost, in ICSR.
    let running = readout.look.constant_handler().filter(|_| !cpu.is_mainline());
    let listed = chip::ask_map(source, move |map| chip::interrupts_in(map, cpu, &|address| readout.word(address)));
    let Some(mut listed) = listed.await? else { return Ok(()) };
    for it in &mut listed {
        it.active |= running == Some(it.exception);
        let states =
            [(true, if it.enabled { "enabled" } else { "disabled" }), (it.pending, "pending"), (it.active, "active")];
        let mut row: Vec<String> = states.iter().filter(|(is_so, _)| *is_so).map(|(_, word)| (*word).into()).collect();
        row.extend(it.priority.map(|byte| format!("priority {}", chip::priority_number(byte, &part, cpu))));
        report.interrupts.insert(it.name.clone(), row.join(", ").into());
    }
    report.interrupts_note = listed.is_empty().then_some("No interrupt is enabled, pending or active.");
    for raised in listed.iter().filter(|it| it.active || it.pending && it.enabled).take(FLAGS_SOUGHT) {
        report.interrupt_flags.extend(chip::stuck_flag(source, raised.exception).await?);
    }
    Ok(())
}
