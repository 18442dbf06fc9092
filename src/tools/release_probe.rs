use serde_json::{Map, Value};

use super::prelude::*;
use super::shared::named_port;
use crate::base::{ProbeSerial, hex};
use crate::session::dbgmcu::{Bits, TakenBack};
use crate::session::release::{self, Released};

pub const TOOL: Tool = Tool {
    name: "release_probe",
    description: "End the hold on a probe, check that the core goes on, and close its console port, \
                  so that other programs can use both.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Default: all used.
        probe_serial: Option<ProbeSerial>,
        /// Close only this serial port.
        port: Option<String>,
    }
}

report! {
    struct Report {
        /// Whether a hold was ended.
        released: Option<bool>,
        /// The probes that had one.
        probes: Vec<String>,
        /// For each, the client that it was there for.
        held_by: Map<String, Value>,
        /// For each, how its core was left.
        core_after: Map<String, Value>,
        /// The probes whose RTT was being read between calls.
        rtt_reading_stopped: Vec<String>,
        /// The probes whose console was open.
        consoles_closed: Vec<String>,
        /// Other serial ports that were open.
        ports_closed: Vec<String>,
        /// The debug bits that were taken back, by probe and register.
        dbgmcu_cleared: Map<String, Value>,
        /// Bits of ours that were not seen to be cleared.
        dbgmcu_in_doubt: Map<String, Value>,
        /// Bits that were left, as they may be the program's own.
        dbgmcu_left: Map<String, Value>,
        /// How long those stay.
        dbgmcu_note: Option<&'static str>,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    if let Some(path) = named_port(&args.port, &args.probe_serial)? {
        let freed = release::free_port(session, path).await?;
        report.ports_closed.clone_from(&freed.ports_closed);
        return Ok(verify::free(&freed));
    }
    let freed = release::free_probes(session, args.probe_serial.clone()).await?;
    let probes = &freed.probes;
    let serials_where = |test: fn(&Released) -> bool| -> Vec<String> {
        probes.iter().filter(|probe| test(probe)).map(|probe| probe.serial.to_string()).collect()
    };
    let by_serial = |value: fn(&Released) -> Value| -> Map<String, Value> {
        let held = probes.iter().filter(|probe| probe.held_by.is_some());
        held.map(|probe| (probe.serial.to_string(), value(probe))).collect()
    };
    let bits = |which: fn(&TakenBack) -> &Bits| -> Map<String, Value> {
        let listed = |bits: &Bits| Value::from_iter(bits.iter().map(|(&register, &bits)| (hex(register), hex(bits))));
        let some = probes.iter().filter(|probe| !which(&probe.dbgmcu).is_empty());
        some.map(|probe| (probe.serial.to_string(), listed(which(&probe.dbgmcu)))).collect()
    };
    let (held, left) = (serials_where(|probe| probe.held_by.is_some()), bits(|taken| &taken.left));
    *report = Report {
        released: Some(!held.is_empty()),
        probes: held,
        held_by: by_serial(|probe| probe.held_by.clone().into()),
        core_after: by_serial(|probe| probe.core_after.map_or("not read", |state| state.name()).into()),
        rtt_reading_stopped: serials_where(|probe| probe.rtt_stopped),
        consoles_closed: serials_where(|probe| probe.console_closed),
        ports_closed: freed.ports_closed.clone(),
        dbgmcu_cleared: bits(|taken| &taken.cleared),
        dbgmcu_in_doubt: bits(|taken| &taken.in_doubt),
        dbgmcu_note: (!left.is_empty())
            .then_some("These bits may be the program's own, so they stay until power is removed."),
        dbgmcu_left: left,
    };
    Ok(verify::released(probes).and(verify::free(&freed)))
}
