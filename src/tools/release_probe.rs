use serde_json::{Map, Value};

use super::{Call, Effect, Kind, Param, Tool, serial_line};
use crate::base::{Failure, hex};
use crate::probe::{Bits, Released, TakenBack};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "release_probe",
    description: "Stop the GDB server that holds a probe, check that the core goes on, and close its console port, \
                  so that other programs can use both.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("probe_serial", Kind::Serial, "Default: all used."),
        Param::new("port", Kind::Text, "Close only this serial port."),
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    if let Some(path) = serial_line::port(&call)? {
        let freed = call.station.free_port(&call.errand, path).await?;
        call.note("ports_closed", freed.ports_closed.clone());
        return Ok(verify::free(&freed));
    }
    let freed = call.station.free_probes(&call.errand, call.args.serial("probe_serial")).await?;
    let probes = &freed.probes;
    let serials_where = |test: fn(&Released) -> bool| -> Vec<&str> {
        probes.iter().filter(|probe| test(probe)).map(|probe| probe.serial.as_str()).collect()
    };
    let by_serial = |value: fn(&Released) -> Value| -> Map<String, Value> {
        let held = probes.iter().filter(|probe| probe.held_by.is_some());
        held.map(|probe| (probe.serial.to_string(), value(probe))).collect()
    };
    let held = serials_where(|probe| probe.held_by.is_some());
    call.note("released", !held.is_empty());
    call.note("probes", held);
    call.note("held_by", by_serial(|probe| probe.held_by.clone().into()));
    call.note("core_after", by_serial(|probe| probe.core_after.map_or("not read", |state| state.name()).into()));
    let stopped = serials_where(|probe| probe.rtt_stopped);
    call.journal().note_some("rtt_reading_stopped", Some(stopped).filter(|serials| !serials.is_empty()));
    let bits = |which: fn(&TakenBack) -> &Bits| -> Option<Map<String, Value>> {
        let listed = |bits: &Bits| Value::from_iter(bits.iter().map(|(&register, &bits)| (hex(register), hex(bits))));
        let some = probes.iter().filter(|probe| !which(&probe.dbgmcu).is_empty());
        Some(Map::from_iter(some.map(|it| (it.serial.to_string(), listed(which(&it.dbgmcu))))))
            .filter(|all| !all.is_empty())
    };
    call.journal().note_some("dbgmcu_cleared", bits(|taken| &taken.cleared));
    call.journal().note_some("dbgmcu_in_doubt", bits(|taken| &taken.in_doubt));
    if let Some(left) = bits(|taken| &taken.left) {
        call.note("dbgmcu_left", left);
        call.note("dbgmcu_note", "These bits may be the program's own, so they stay until power is removed.");
    }
    call.note("consoles_closed", serials_where(|probe| probe.console_closed));
    call.journal().note_some("ports_closed", Some(freed.ports_closed.clone()).filter(|paths| !paths.is_empty()));
    Ok(verify::released(probes).and(verify::free(&freed)))
}
