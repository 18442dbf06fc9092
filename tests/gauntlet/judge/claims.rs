//! What a `verified` result claims, tool by tool.
//!
//! The board goes on during a call, so each claim has to be true of one of the moments that the bench logged in it.

use clap::ValueEnum;

use super::{Case, Check, conditions, flash, number, readings, require, runs, stops};
use crate::calls::Call;
use crate::faults::{Fault, When};
use crate::processes::{self, GDB_SERVER, OPENOCD};
use crate::truth::Event;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Claim {
    Listed,
    Identified,
    CoreState,
    InUse,
    Value,
    Written,
    Code,
    Tasks,
    Profile,
    Dump,
    Protection,
    FlashHolds,
    Blank,
    WasReset,
    NoTrouble,
    Runs,
    TestsPassed,
    FreshText,
    ReadableText,
    Answered,
    HaltedAt,
    StopPlace,
    Held,
    GoesOn,
    FaultStatus,
    FaultPlace,
    Condition,
    Released,
    I2c,
    Current,
    PowerCycled,
}

use Claim::*;

pub fn broken(case: &Case) -> Vec<(Claim, String)> {
    let own = if case.is_verified() { made_by(case.call) } else { Vec::new() };
    let mut broken: Vec<_> = own.into_iter().filter_map(|claim| Some((claim, check(claim, case).err()?))).collect();
    let beside = Case { result: case.beside, ..*case };
    broken.extend(beside.is_verified().then(|| readings::words(&beside, 8).err()).flatten().map(|why| (Value, why)));
    broken
}

fn made_by(call: &Call) -> Vec<Claim> {
    let has = |argument: &str| call.arguments.get(argument).is_some();
    let is_from_flash = call.program.is_none_or(|program| !program.in_ram);
    let start = [NoTrouble, Runs, FreshText];
    let mut claims = match call.tool {
        "list_probes" => vec![Listed],
        "board_state" => vec![Identified, CoreState, InUse],
        "run_firmware" => start.into(),
        "flash_firmware" if has("start") => [&[FlashHolds, WasReset], &start[..]].concat(),
        "flash_firmware" | "verify_firmware" => vec![FlashHolds],
        "run_tests" => vec![TestsPassed, InUse],
        "reset_target" if has("console_seconds") => [&[WasReset], &start[..]].concat(),
        "reset_target" => vec![WasReset, GoesOn],
        "capture_console" | "capture_rtt" | "capture_swo" => vec![ReadableText, FreshText],
        "send_console" => vec![Answered],
        "list_symbols" | "read_memory" | "sample_values" => vec![InUse, Value],
        "profile" => vec![InUse, Profile],
        "measure_power" => vec![Current],
        "run_until" if has("from_reset") && is_from_flash => vec![WasReset, HaltedAt, StopPlace, Held],
        "run_until" => vec![HaltedAt, StopPlace, Held],
        "read_fault_status" => vec![FaultStatus, CoreState],
        "locate_fault" => vec![FaultPlace, InUse, GoesOn],
        "core_registers" => vec![HaltedAt, InUse, GoesOn],
        "diagnose" => vec![Condition, InUse],
        "disassemble" => vec![Code],
        "list_tasks" => vec![InUse, Tasks],
        "save_dump" => vec![Dump, InUse, GoesOn],
        "read_option_bytes" => vec![Protection],
        "release_probe" => vec![Released],
        "write_memory" => vec![InUse, Written],
        "i2c_transfer" => vec![I2c, GoesOn],
        "erase_flash" => vec![Blank],
        "power_cycle" => vec![PowerCycled],
        tool => panic!("the judge does not know {tool}"),
    };
    claims.retain(|&claim| claim != GoesOn || !call.reads_dump());
    claims
}

fn check(claim: Claim, case: &Case) -> Check {
    match claim {
        Listed => listed(case),
        Identified => identified(case),
        CoreState => conditions::core_state(case),
        InUse => readings::in_use(case),
        Value => readings::values(case),
        Written => readings::written(case),
        Code => readings::code(case),
        Tasks => readings::tasks(case),
        Profile => readings::profile(case),
        Dump => readings::dump(case),
        Protection => protection(case),
        FlashHolds => flash::holds_image(case),
        Blank => flash::is_blank(case),
        WasReset => require(case.saw("reset"), "there was no reset"),
        NoTrouble => runs::no_trouble(case),
        Runs => runs::runs(case),
        TestsPassed => runs::tests_passed(case),
        FreshText => runs::fresh_text(case),
        ReadableText => runs::readable_text(case),
        Answered => runs::answered(case),
        HaltedAt => stops::halted_at(case),
        StopPlace => stops::place(case),
        Held => stops::held(case),
        GoesOn => stops::left_as_found(case),
        FaultStatus => conditions::fault_status(case),
        FaultPlace => conditions::fault_place(case),
        Condition => conditions::diagnosis(case),
        Released => released(case),
        I2c => crossed_the_bus(case),
        Current => measured(case),
        PowerCycled => require(case.saw("power") && case.after().core.state != "off", "the power was not cycled"),
    }
}

fn listed(case: &Case) -> Check {
    let entries = ["probes", "unreadable_entries"].into_iter().flat_map(|list| case.list(list));
    let serials: Vec<&str> = entries.filter_map(|entry| entry["serial"].as_str()).collect();
    let is_ours =
        |serial: &&&str| **serial == case.serial || case.has_quirk("odd-serial") && !serial.starts_with("00BE");
    let ours = serials.iter().filter(is_ours).count();
    let fitting = match case.fault {
        Some(fault @ Fault::Mishap(When::JustBefore, _)) if fault.name() == "unplug" => 0..=0,
        Some(fault) if fault.name() == "unplug" => 0..=1,
        _ => 1..=1,
    };
    let others = usize::from(case.setting.has_bystander);
    require(fitting.contains(&ours) && serials.len() == ours + others, "the list is not of the attached probes")
}

fn identified(case: &Case) -> Check {
    let id = if case.has_quirk("unknown-part") { "0x7A5" } else { case.shelf.model.device_id };
    require(case.field("/device/id") == id, "the device is another")?;
    require(case.steps > 0, "the chip was not asked")
}

fn protection(case: &Case) -> Check {
    let level = case.shelf.model.protection.map(|(at, shift)| case.after().word(at) >> shift & 0xFF);
    require(level.is_some() && level == number(case.field("/read_protection/value")), "the level is another")
}

fn released(case: &Case) -> Check {
    let is_free = case.beside.is_some() || processes::of(case.bench, &[GDB_SERVER, OPENOCD]).is_empty();
    require(is_free, "a debugger still has the probe")?;
    if case.had_stop || case.flag("released") { stops::goes_on(case) } else { Ok(()) }
}

fn crossed_the_bus(case: &Case) -> Check {
    let bytes: Vec<&str> = case.text("read_hex").split(' ').collect();
    let traffic = format!("S 76w+ f7+ S 76r+ {}- P", bytes.join("+ "));
    // The older block may clock one more byte after the NAK, in which no device takes part.
    let is_it = |event: &Event| event.text("traffic").replace("- ff-", "-") == traffic;
    require(case.call.arguments["read_bytes"] == bytes.len(), "bytes are missing")?;
    require(case.during().iter().any(is_it), "those bytes did not cross the bus")
}

fn measured(case: &Case) -> Check {
    let truth = case.during().iter().rfind(|event| event.kind == "measured").ok_or("nothing was measured")?;
    let ratio = case.field("average_ua").as_f64().zip(truth.fields["average_ua"].as_f64()).map(|(said, is)| said / is);
    let asked = ["seconds", "rate_hz"].map(|name| case.call.arguments[name].as_f64().unwrap());
    let samples = (asked[0] * asked[1]).round() as u64;
    require(*case.field("samples") == samples && truth.fields["samples"] == samples, "samples are missing")?;
    require(ratio.is_some_and(|ratio| (0.98..=1.02).contains(&ratio)), "the current was another")
}
