//! The FPU's registers, the line that made a watched write, and stacks with no `.debug_frame`.

use std::process::Command;

use crate::dumps::Offline;
use crate::prelude::*;
use crate::stopping::Board;

const SOURCE: &str = include_str!("../../sim/firmware/programs/frames.c");

fn line(tag: &str) -> usize {
    SOURCE.lines().position(|line| line.contains(&format!("@{tag} "))).unwrap() + 1
}

#[test]
fn a_stop_has_the_fpu_once_it_is_in_use_and_a_watch_names_the_store() {
    for model in ["f407", "h743"] {
        let mut board = Board::running(model, Firmware::new("frames").flag("-O2"), false, &[]);
        board.until(json!({"location": "main", "from_reset": true})).verified().has("fpu_registers", Value::Null);
        let stop = board.until(json!({"location": "scale"})).verified().has("/registers/S0", Value::Null);
        let dump = board.session.rig.dir().join("floats.core");
        board.session.call("save_dump", json!({"dump_path": dump, "elf_path": board.elf})).verified();
        let saved = Offline::start().call("core_registers", json!({"dump_path": dump, "elf_path": board.elf}));
        for result in [stop, saved.verified()] {
            let result = result.has("/fpu_registers/S0", 1.5).has("/fpu_registers/S1", -0.1);
            result.has("/fpu_registers/S31", Value::Null).has("/call_stack/0/arguments/value", 1.5);
        }
        // The first is the last that its function does.
        for (name, member, function) in
            [("level", "", "store"), ("sink", "", "keeps_floats"), ("copy", ".words[2]", "variable")]
        {
            let stop = board.until(json!({"watch": format!("{name}{member}")})).verified();
            stop.has("/written_at/function", function).has("/written_at/line", line(name));
        }
    }
}

#[test]
fn the_exception_table_unwinds_every_instruction_of_a_function() {
    for level in ["-O0", "-O2"] {
        let no_runtime = "-Wl,--defsym=__aeabi_unwind_cpp_pr0=0,--defsym=__aeabi_unwind_cpp_pr1=0";
        let firmware = Firmware::new("frames").flag(level).flag("-funwind-tables").flag(no_runtime);
        let mut board = Board::running("f407", firmware, false, &[]);
        let bare = board.session.rig.dir().join("bare.elf");
        printed(Command::new("arm-none-eabi-objcopy").args(["-R", ".debug_frame"]).arg(&board.elf).arg(&bare));
        let entry = format!("{:#x}", board.address(if level == "-O0" { "store" } else { "keeps_floats" }));
        board.elf = bare;
        let mut stop = board.until(json!({"location": entry})).verified();
        let outer = stop["call_stack"].as_array().unwrap().len();
        loop {
            let frames = stop["call_stack"].as_array().unwrap();
            let names: Vec<&str> = frames.iter().map(|frame| frame["function"].as_str().unwrap()).collect();
            let names = names.strip_prefix(&["scale"]).or(names.strip_prefix(&["store"])).unwrap_or(&names);
            assert!(["keeps_floats", "large", "variable", "main"].ends_with(names) && names.len() >= 3, "{stop:#}");
            if frames.len() < outer {
                break;
            }
            stop = board.until(json!({"step": "instruction"})).verified();
        }
    }
}
