//! The claims about memory. A value has to be what the board held at a moment when a debugger read that address.

use serde_json::Value;

use super::{Case, Check, number, require};
use crate::models::DWT_PCSR;
use crate::programs::Program;
use crate::truth;

/// The call's ELF, given or remembered, is of the program that the core is in.
pub fn in_use(case: &Case) -> Check {
    let recalled = case.shelf.programs.iter().find(|program| program.elf.to_str() == Some(case.text("remembered_elf")));
    let is_in = |program| case.moments().any(|moment| moment.is_in(program));
    let given = case.call.program.filter(|_| !case.field("notes").to_string().contains("not seen to run this ELF"));
    require(given.or(recalled).is_none_or(is_in), "the core is not in that program")
}

pub fn word_is(case: &Case, address: u32, said: &Value) -> Check {
    let truths: Vec<u32> = case.reads_of(address).map(|moment| moment.word(address)).collect();
    let agrees = number(said).is_some_and(|said| truths.contains(&said));
    require(agrees, &format!("{address:#x} was read as {truths:x?}, not {said}"))
}

/// The program and the value have to be of the same moment.
fn variable_is(case: &Case, said: &Value) -> Check {
    let program = case.call.program.unwrap();
    let address = program.variable().ok_or("the program has no such variable")?;
    let mut reads = case.reads_of(address).filter(|moment| Some(moment.word(address)) == number(said));
    require(reads.any(|moment| moment.is_in(program)), &format!("that program's variable was never read as {said}"))
}

pub fn values(case: &Case) -> Check {
    let (arguments, baud_rate) = (&case.call.arguments, case.shelf.model.uart_baud_rate);
    match (case.call.tool, arguments["register"].as_str()) {
        ("list_symbols", _) => symbols(case, case.call.program.unwrap()),
        ("sample_values", _) => samples(case),
        _ if arguments.get("symbol").is_some() => variable_is(case, case.field("value")),
        (_, Some(register)) if register.ends_with(".BRR") => word_is(case, baud_rate, case.field("value")),
        (_, Some(_)) => word_is(case, baud_rate, case.field("/registers/BRR")),
        _ => words(case, arguments["length_bytes"].as_u64().unwrap_or(32) as usize / 4),
    }
}

pub fn words(case: &Case, count: usize) -> Check {
    let words = case.field("words").as_object().filter(|words| words.len() == count).ok_or("words are missing")?;
    words.iter().try_for_each(|(address, word)| word_is(case, number(&address.as_str().into()).unwrap(), word))
}

fn symbols(case: &Case, program: &Program) -> Check {
    let entry = case.field(&format!("/variables/{}", program.names.variable));
    require(number(&entry["address"]) == program.variable(), "the variable is elsewhere")?;
    program.variable().map_or(Ok(()), |_| variable_is(case, &entry["value"]))
}

fn samples(case: &Case) -> Check {
    for name in case.call.arguments["what"].as_array().unwrap() {
        let course = &case.field("values")[name.as_str().unwrap()];
        let values = ["value", "first", "last", "min", "max"].map(|field| course.get(field));
        require(values.iter().any(Option::is_some), &format!("{name} has no value"))?;
        for value in values.into_iter().flatten() {
            number(name).map_or_else(|| variable_is(case, value), |address| word_is(case, address, value))?;
        }
    }
    Ok(())
}

pub fn written(case: &Case) -> Check {
    let program = case.call.program;
    let address = program.map_or(Some(case.shelf.scratch()), Program::variable).ok_or("there is no such variable")?;
    let value: u32 = case.call.arguments["value"].as_str().unwrap().parse().unwrap();
    let write = case.during().iter().position(|event| event.kind == "write" && event.number("address") == address);
    let mut since = truth::moments(&case.during()[write.ok_or("nothing was written there")?..]);
    let is_there = since.any(|moment| moment.word(address) == value && program.is_none_or(|it| moment.is_in(it)));
    require(is_there, "the value was never there")
}

pub fn code(case: &Case) -> Check {
    let program = case.call.program.unwrap();
    let main = program.symbol("main").unwrap();
    let compared = main.start..main.start + number(case.field("bytes_compared")).ok_or("nothing was compared")?;
    let own = Some(program.bytes_at(compared.clone()));
    require(case.moments().any(|it| it.bytes(compared.start, compared.len()) == own), "the target's code differs")
}

pub fn tasks(case: &Case) -> Check {
    let (program, tasks) = (case.call.program.unwrap(), case.list("tasks"));
    let counter = program.task_count().ok_or("the program has no kernel")?;
    let is_own = |name: &str| memchr::memmem::find(&program.bytes, format!("{name}\0").as_bytes()).is_some();
    require(tasks.iter().all(|task| task["name"].as_str().is_some_and(is_own)), "there is no such task")?;
    let has_as_many =
        case.moments().any(|moment| moment.is_in(program) && moment.word(counter) as usize == tasks.len());
    require(has_as_many, "the kernel never had that many tasks")
}

pub fn profile(case: &Case) -> Check {
    let program = case.call.program.unwrap();
    let taken: Vec<_> = case.reads_of(DWT_PCSR).filter(|moment| moment.is_in(program)).collect();
    let listed: u64 = case.list("functions").iter().filter_map(|function| function["samples"].as_u64()).sum();
    let in_program =
        case.list("functions").iter().filter_map(|it| Some((program.symbol(it["function"].as_str()?)?, it)));
    require((1..=case.reads_of(DWT_PCSR).count() as u64).contains(&listed), "there were not that many samples")?;
    // A sample is of the instruction before the PC, which at a call or a return is in another function.
    // A label in assembly has no size.
    in_program.take(1).filter(|(function, _)| !function.is_empty()).try_for_each(|(function, entry)| {
        let inside = taken.iter().filter(|moment| function.contains(&moment.core.pc)).count() as u64;
        require(2 * inside >= entry["samples"].as_u64().unwrap(), "the core was not mostly in that function")
    })
}

pub fn dump(case: &Case) -> Check {
    let file = std::fs::read(case.call.arguments["dump_path"].as_str().unwrap()).map_err(|error| error.to_string())?;
    let word = |at: usize| u32::from_le_bytes(file[at..at + 4].try_into().unwrap());
    let (scratch, headers, count) = (case.shelf.scratch(), word(28) as usize, word(44) as usize & 0xFFFF);
    // Each program header has a segment's offset, address and length.
    let place = (0..count).map(|index| headers + 32 * index).find_map(|header| {
        let offset = scratch.checked_sub(word(header + 8)).filter(|offset| offset + 4 <= word(header + 16))?;
        Some((word(header + 4) + offset) as usize)
    });
    let covers = |range: &Value| {
        let ends: Vec<u32> = range.as_str().unwrap().split('-').filter_map(|end| number(&end.into())).collect();
        (ends[0]..=ends[1]).contains(&scratch)
    };
    let uses_ram = case.moments().all(|moment| case.running_at(moment).is_some());
    require(!uses_ram || !case.list("ram").is_empty(), "there is no RAM in it")?;
    require(place.is_some() == case.list("ram").iter().any(covers), "RAM is missing")?;
    place.map_or(Ok(()), |place| word_is(case, scratch, &word(place).into()))
}
