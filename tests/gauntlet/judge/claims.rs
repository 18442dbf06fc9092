//! What has to be true of a `verified` result, tool by tool.
//!
//! The board goes on during a call, so a reading has to fit the moment before the call or the moment after it.

use serde_json::Value;

use super::{Case, Check, number, require, starts};
use crate::faults::Fault;
use crate::models::CFSR;
use crate::programs::Program;
use crate::truth::{Moment, OLD_PROGRAM};

const TASKS: [&str; 11] =
    ["plato", "kant", "reader", "writer", "porter", "flagman", "notified", "parked", "deep", "busy", "IDLE"];

pub fn check(case: &Case) -> Check {
    let arguments = &case.call.arguments;
    match case.call.tool {
        "list_probes" => listed(case),
        "board_state" => identified(case).and(state(case, "/core/state")).and(in_use(case)),
        "run_firmware" => starts::runs(case),
        "flash_firmware" => starts::flashed(case),
        "run_tests" => Err("this program has no tests".into()),
        "verify_firmware" => require(case.moments().any(|it| starts::flash_holds(case, it)), "flash differs"),
        "reset_target" if arguments.get("console_seconds").is_some() => starts::was_reset(case).and(starts::runs(case)),
        "reset_target" => starts::was_reset(case).and(goes_on(case)),
        "capture_console" => starts::received(case, "console"),
        "capture_rtt" => starts::received(case, "rtt"),
        "capture_swo" => starts::received(case, "swo"),
        "send_console" => {
            let answer = format!("{}\r\ngot ", arguments["text"].as_str().unwrap());
            require(starts::sent(&case.during).contains(&answer), "the firmware did not answer")
        }
        "list_symbols" => symbols(case),
        "read_memory" => read(case),
        "sample_values" => sampled(case),
        "profile" => in_use(case),
        "measure_power" => measured(case),
        "run_until" => stopped(case),
        "read_fault_status" => fault_status(case).and(state(case, "core_state")),
        "locate_fault" => located(case).and(in_use(case)).and(left_as_found(case)),
        "core_registers" => halted_at(case).and(in_use(case)).and(left_as_found(case)),
        "diagnose" => diagnosed(case),
        "disassemble" => disassembled(case),
        "list_tasks" => in_use(case).and(tasks(case)),
        "save_dump" => dumped(case).and(in_use(case)).and(left_as_found(case)),
        "read_option_bytes" => {
            let level = case.model.protection.and_then(|(at, shift)| Some(case.after.word(at)? >> shift & 0xFF));
            require(level.is_some() && level == number(case.field("/read_protection/value")), "the level is another")
        }
        "release_probe" => {
            require(case.live_launches("ST-LINK_gdbserver").next().is_none(), "a GDB server still runs")?;
            // A fault may have ended the server before the call could.
            let had_server = case.was_held && case.fault.is_none();
            if had_server || case.flag("released") { goes_on(case) } else { Ok(()) }
        }
        "write_memory" => written(case),
        "i2c_transfer" => {
            let bytes = case.field("read_hex").as_str().unwrap_or_default().replace(' ', "+ ");
            let crossed =
                |traffic: &str| traffic.starts_with(&format!("S 76w+ f7+ S 76r+ {bytes}-")) && traffic.ends_with('P');
            require(
                case.during.iter().any(|it| it.kind == "i2c" && crossed(it.text("traffic"))),
                "those bytes did not cross the bus",
            )
        }
        "erase_flash" => erased(case),
        "power_cycle" => require(case.saw("power") && case.after.core.state != "off", "the power was not cycled"),
        tool => Err(format!("the judge does not know {tool}")),
    }
}

fn measured(case: &Case) -> Check {
    let truth = case.during.iter().rfind(|event| event.kind == "measured").ok_or("nothing was measured")?;
    let ratio = case.field("average_ua").as_f64().zip(truth.fields["average_ua"].as_f64()).map(|(said, is)| said / is);
    require(*case.field("samples") == truth.fields["samples"], "samples are missing")?;
    require(ratio.is_some_and(|ratio| (0.98..=1.02).contains(&ratio)), "the current was another")
}

fn listed(case: &Case) -> Check {
    let entries = ["probes", "unreadable_entries"].into_iter().flat_map(|list| case.list(list));
    let serials: Vec<&str> = entries.filter_map(|entry| entry["serial"].as_str()).collect();
    let is_unplugged = case.fault.is_some_and(|fault| fault.name() == "unplug");
    let has_ours = serials.iter().any(|serial| [case.serial, "Unexpected_SN_Format"].contains(serial));
    require(is_unplugged || has_ours && serials.len() == case.boards, "the list is not of the attached probes")
}

fn identified(case: &Case) -> Check {
    let id = if matches!(case.fault, Some(Fault::Quirk("unknown-part"))) { "0x7A5" } else { case.model.device_id };
    require(case.field("/device/id") == id, "the device is another")
}

fn is_eventful(case: &Case) -> bool {
    ["reset", "halt", "resume", "fault", "lockup"].into_iter().any(|kind| case.saw(kind))
}

fn state(case: &Case, field: &str) -> Check {
    let said = case.field(field).as_str().unwrap_or("not read");
    let agrees = ["halted", "locked up"].into_iter().all(|state| (said == state) == (case.after.core.state == state));
    require(agrees || said == "not read" || is_eventful(case), "the core is in another state")
}

/// The call's ELF, given or remembered, is of the program that the core is in.
fn in_use(case: &Case) -> Check {
    let is_in = |program| case.moments().any(|moment| moment.is_in(program));
    let recalled = case.field("remembered_elf").as_str();
    let recalled = case.programs.iter().find(|program| recalled.is_some() && program.elf.to_str() == recalled);
    require(case.call.program.or(recalled).is_none_or(is_in), "the core is not in that program")
}

fn goes_on(case: &Case) -> Check {
    let after = case.after;
    require(!after.is_halted() || after.has_breakpoint_at(after.core.pc), "the core is left halted")
}

fn left_as_found(case: &Case) -> Check {
    // A held server halts a core that locks up at its reset vector, and the call then finds it so.
    let first_halt = case.during.iter().position(|event| event.kind == "halt");
    let follows_reset = case.during[..first_halt.unwrap_or(0)].last().is_some_and(|event| event.kind == "reset");
    let is_caught = follows_reset && !case.saw("resume");
    if !case.before.is_halted() && !is_caught {
        return goes_on(case);
    }
    // The programmer's exit ends a halt that no server holds, and the result then has to say so.
    let is_told = case.field("core_after").as_str().is_some_and(|state| state != "halted");
    require(case.after.is_halted() || case.saw("reset") || is_told, "a halted core was let go")
}

fn word_is(case: &Case, address: u32, said: &Value) -> Check {
    let mut truths: Vec<u32> = case.moments().filter_map(|moment| moment.word(address)).collect();
    // A reset clears it, and the program sets it again.
    truths.extend((address == case.model.uart_baud_rate && case.saw("reset")).then_some(0));
    let agrees = number(said).is_some_and(|said| truths.contains(&said));
    require(agrees || truths.is_empty(), &format!("{address:#x} holds {truths:x?}, not {said}"))
}

/// The program and the value have to be of the same moment.
fn setting_is(case: &Case, said: &Value) -> Check {
    in_use(case)?;
    let program = case.call.program.unwrap();
    let address = program.symbol("setting").ok_or("the program has no such variable")?.start;
    let fits = |moment: &Moment| moment.is_in(program) && moment.word(address) == number(said);
    let is_fresh = case.saw("reset") && number(said) == Some(program.first_setting);
    require(is_fresh || case.moments().any(fits), &format!("that program's variable was never {said}"))
}

fn symbols(case: &Case) -> Check {
    match case.call.program.and_then(|program| program.symbol("setting")) {
        Some(_) => setting_is(case, case.field("/variables/setting/value")),
        None => in_use(case),
    }
}

fn read(case: &Case) -> Check {
    let arguments = &case.call.arguments;
    if arguments.get("symbol").is_some() {
        return setting_is(case, case.field("value"));
    }
    if let Some(register) = arguments["register"].as_str() {
        let is_one = register.ends_with(".BRR");
        return if is_one { word_is(case, case.model.uart_baud_rate, case.field("value")) } else { Ok(()) };
    }
    let words = case.field("words").as_object().ok_or("there are no words")?;
    require(words.len() as u64 == arguments["length_bytes"].as_u64().unwrap_or(32) / 4, "words are missing")?;
    words.iter().try_for_each(|(address, word)| word_is(case, number(&address.as_str().into()).unwrap(), word))
}

fn sampled(case: &Case) -> Check {
    for (name, course) in case.field("values").as_object().ok_or("there are no values")? {
        let values = ["value", "first", "last", "min", "max"].map(|field| course.get(field));
        require(values.iter().any(Option::is_some), &format!("{name} has no value"))?;
        for value in values.into_iter().flatten() {
            match number(&name.as_str().into()) {
                Some(address) => word_is(case, address, value)?,
                None => setting_is(case, value)?,
            }
        }
    }
    Ok(())
}

fn written(case: &Case) -> Check {
    in_use(case)?;
    let symbol = case.call.program.and_then(|program| program.symbol("setting"));
    let address = symbol.as_ref().map_or(case.model.scratch(), |symbol| symbol.start);
    let value = case.call.arguments["value"].as_str().unwrap().parse().ok();
    let arrived = case.during.iter().any(|event| event.kind == "write" && event.number("address") == address);
    let is_initialised_again = symbol.is_some() && case.saw("reset");
    require(arrived && (case.after.word(address) == value || is_initialised_again), "the value is not there")
}

fn halted_at(case: &Case) -> Check {
    let halts = case.during.iter().filter(|event| event.kind == "halt").map(|event| event.number("pc"));
    let mut places = halts.chain(case.before.is_halted().then_some(case.before.core.pc));
    require(places.any(|pc| Some(pc) == number(case.field("/registers/PC"))), "the core was never halted at that PC")
}

fn stopped(case: &Case) -> Check {
    halted_at(case)?;
    let (arguments, program) = (&case.call.arguments, case.call.program.unwrap());
    let pc = number(case.field("/registers/PC")).unwrap();
    let is_there = case.moments().any(|moment| moment.holds(program)) && program.span().contains(&pc);
    require(is_there, "the stop is not in that program")?;
    require(arguments["from_reset"] != true || program.in_ram || case.saw("reset"), "there was no reset")?;
    match arguments["location"].as_str() {
        Some("now") => {}
        Some("fault") => require(case.saw("fault") || case.before.is_faulted(), "there was no fault")?,
        None if arguments.get("step").is_some() => require(case.saw("resume"), "the core took no step")?,
        _ => require(case.saw("resume") && program.symbol("beat").unwrap().contains(&pc), "the stop is elsewhere")?,
    }
    let last_stop = case.during.iter().rposition(|event| event.kind == "halt" && event.number("pc") == pc);
    let was_reset_since = case.during[last_stop.unwrap_or(0)..].iter().any(|event| event.kind == "reset");
    require(was_reset_since || case.after.is_halted() && case.after.core.pc == pc, "the core is not held there")
}

fn fault_status(case: &Case) -> Check {
    if is_eventful(case) {
        return Ok(());
    }
    require(case.flag("any_fault_active") == case.after.is_faulted(), "it is wrong about an active fault")?;
    Some(case.field("/raw_registers/CFSR")).filter(|it| !it.is_null()).map_or(Ok(()), |it| word_is(case, CFSR, it))
}

fn located(case: &Case) -> Check {
    if case.field("trouble_kind").is_string() {
        let is_dead = |moment: &Moment| case.programs.iter().any(|it| it.has_dead_end() && moment.is_in(it));
        return require(case.moments().any(is_dead), "the program is in no dead end");
    }
    let since_reset = case.earlier.iter().rev().take_while(|event| event.kind != "reset");
    let mut faults = since_reset.chain(&case.during).filter(|event| event.kind == "fault");
    require(faults.any(|fault| Some(fault.number("pc")) == number(case.field("faulting_pc"))), "no fault was there")
}

fn diagnosed(case: &Case) -> Check {
    let was_in = |test: &dyn Fn(&Program) -> bool| {
        case.moments().any(|moment| case.programs.iter().any(|program| test(program) && moment.is_in(program)))
    };
    let has_faulted = || case.earlier.iter().chain(&case.during).any(|event| event.kind == "fault");
    let is_true = match case.field("condition").as_str().unwrap_or_default() {
        "healthy" => {
            let is_dead = |moment: &Moment| {
                let is_in_dead_end = case.programs.iter().any(|it| it.has_dead_end() && moment.is_in(it));
                moment.is_faulted() || moment.is_halted() || is_in_dead_end
            };
            in_use(case)?;
            !case.moments().all(is_dead) && case.list("findings").is_empty()
        }
        "faulted" => has_faulted() || case.moments().any(Moment::is_faulted),
        "dead_end" => was_in(&Program::has_dead_end),
        // Under `start-ignored` the bench runs the old program from the boot ROM's addresses.
        "stuck" if case.moments().all(|moment| OLD_PROGRAM.contains(&moment.core.pc)) => true,
        "stuck" => !was_in(&Program::is_steady) || case.field("findings").to_string().contains("Deadlock"),
        "reset_loop" => case.during.iter().filter(|event| event.kind == "reset").count() >= 2,
        "halted" => case.moments().any(Moment::is_halted) || case.saw("halt"),
        _ => false,
    };
    require(is_true, "the board was not in that condition")
}

fn disassembled(case: &Case) -> Check {
    let program = case.call.program.unwrap();
    let main = program.symbol("main").unwrap();
    let own = &program.bytes[(main.start - program.origin) as usize..][..main.len()];
    require(case.moments().any(|moment| moment.bytes(main.start, main.len()) == Some(own)), "the target's code differs")
}

fn tasks(case: &Case) -> Check {
    let counter = case.call.program.and_then(|program| program.symbol("uxCurrentNumberOfTasks")).ok_or("no kernel")?;
    let tasks = case.list("tasks");
    require(tasks.iter().all(|task| TASKS.iter().any(|name| task["name"] == *name)), "there is no such task")?;
    // While the program starts, the count goes through every value.
    let has_started = case.before.word(counter.start) == Some(TASKS.len() as u32) && !case.saw("reset");
    require(!has_started || tasks.len() == TASKS.len(), "tasks are missing")
}

fn dumped(case: &Case) -> Check {
    let file = std::fs::read(case.call.arguments["dump_path"].as_str().unwrap()).map_err(|error| error.to_string())?;
    let word = |at: usize| u32::from_le_bytes(file[at..at + 4].try_into().unwrap());
    let (scratch, headers, count) = (case.model.scratch(), word(28) as usize, word(44) as usize & 0xFFFF);
    // Each program header has a segment's offset, address and length.
    (0..count).map(|index| headers + 32 * index).try_for_each(|header| {
        match scratch.checked_sub(word(header + 8)).filter(|offset| offset + 4 <= word(header + 16)) {
            Some(offset) => word_is(case, scratch, &word((word(header + 4) + offset) as usize).into()),
            None => Ok(()),
        }
    })
}

fn erased(case: &Case) -> Check {
    let start = number(&case.call.arguments["address"]).unwrap_or(case.model.flash);
    let span = start..start + number(case.field("length_bytes")).ok_or("there is no length")?;
    let mut bytes = case.after.regions.iter().flat_map(|(start, bytes)| (*start..).zip(bytes));
    let is_blank = bytes.all(|(at, byte)| *byte == 0xFF || !span.contains(&at));
    require(is_blank || starts::was_reflashed_since(case), "flash is not blank")
}
