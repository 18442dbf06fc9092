//! A rebuild that changes types and no loaded byte, against the ELF that we loaded.

use std::path::PathBuf;

use crate::named::address_in;
use crate::prelude::*;

const OTHER: &str = "another layout";

fn builds(firmware: Firmware) -> (PathBuf, PathBuf) {
    let rebuilt = firmware.clone().flag("-DREBUILT");
    assert_eq!(std::fs::read(firmware.bin()).unwrap(), std::fs::read(rebuilt.bin()).unwrap());
    (firmware.elf(), rebuilt.elf())
}

fn layouts(level: &str) -> Firmware {
    Firmware::new("layouts").flag(level).flag("-fno-toplevel-reorder")
}

fn running(elf: &std::path::Path, from_ram: bool) -> Session {
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_ALLOW", "write_memory")]);
    session.start_program(elf, from_ram, json!({"expect": "ready"})).verified();
    session
}

#[track_caller]
fn read(session: &mut Session, elf: &PathBuf, symbol: &str) -> Value {
    session.call("read_memory", json!({"elf_path": elf, "symbol": symbol}))
}

#[test]
fn only_what_the_rebuild_laid_out_otherwise_is_in_doubt_until_it_is_loaded() {
    for (level, from_ram) in [("-O0", false), ("-Os", false), ("-O0", true), ("-Os", true)] {
        let (old, new) = builds(if from_ram { layouts(level).ram() } else { layouts(level) });
        let mut session = running(&old, from_ram);
        for symbol in ["limits", "limits.low", "active->high", "*active", "machine", "mode", "reading", "left"] {
            read(&mut session, &new, symbol).unverified(OTHER).has("value", Value::Null);
        }
        for (symbol, value) in [("limits.step", 5), ("active->step", 5), ("machine.axes[1].step", 6), ("machine.id", 7)]
        {
            read(&mut session, &new, symbol).verified().has("value", value);
        }
        let low = address_in(&read(&mut session, &old, "limits.low").verified());
        let write = |symbol| json!({"elf_path": new, "symbol": symbol, "value": 33});
        session.call("write_memory", write("limits.high")).failed("write_refused").says("error", OTHER);
        assert_eq!((session.word(low), session.word(low + 4)), (10, 90));
        session.call("write_memory", write("machine.id")).verified();

        let sample = |what| json!({"elf_path": new, "what": [what], "seconds": 0.1});
        session.call("sample_values", sample("active->low")).unverified(OTHER).has("values", Value::Null);
        session.call("sample_values", sample("rounds")).verified();

        session.start_program(&new, from_ram, json!({"expect": "ready"})).verified();
        read(&mut session, &new, "limits.high").verified().has("value", 10);
        read(&mut session, &old, "limits.high").unverified(OTHER);
    }
}

#[test]
fn another_process_knows_the_elf_after_the_rebuild_has_overwritten_it() {
    for level in LEVELS {
        let ((old, new), rig) = (builds(layouts(level)), Rig::start(&["f407"], &[]));
        let call = |words: &[&str]| {
            let output = binary_on(&rig).arg("call").args(words).current_dir(rig.dir()).output().unwrap();
            serde_json::from_slice::<Value>(&output.stdout).unwrap()
        };
        let read = ["read_memory", "elf_path=app.elf", "symbol=limits"];
        std::fs::copy(&old, rig.dir().join("app.elf")).unwrap();
        call(&["flash_firmware", "image_path=app.elf", "start=true", "expect=ready"]).verified();
        std::fs::copy(&new, rig.dir().join("app.elf")).unwrap();
        call(&read).unverified(OTHER);

        // A HEX file does not say which build it is of.
        std::fs::copy(layouts(level).hex(), rig.dir().join("app.hex")).unwrap();
        call(&["flash_firmware", "image_path=app.hex", "start=true", "expect=ready"]).verified();
        call(&read).verified();
    }
}

#[test]
fn watches_conditions_locals_and_dumps_are_held_to_it_too() {
    for level in LEVELS {
        let (old, new) = builds(layouts(level));
        let mut session = running(&old, false);
        let mut run_until = |mut arguments: Value| {
            arguments["elf_path"] = json!(new);
            let result = session.call("run_until", arguments);
            session.call("release_probe", json!({})).verified();
            result
        };
        run_until(json!({"watch": "left", "seconds": 0.2})).unverified(OTHER);
        run_until(json!({"location": "apply", "condition": "limits.high == 10"})).unverified(OTHER);
        run_until(json!({"location": "apply", "condition": "given->high == 10"})).unverified(OTHER);
        run_until(json!({"location": "apply", "condition": "given->step == 5"})).verified();

        let (old, new) = builds(layouts(level).flag("-DLOCAL_COPY"));
        session.start_program(&old, false, json!({"expect": "ready"})).verified();
        session.call("core_registers", json!({"elf_path": old})).verified();
        session.call("run_until", json!({"elf_path": new, "location": "apply"})).unverified("`copy` in main");
        session.call("core_registers", json!({"elf_path": new})).unverified("`copy` in main");

        let dump = session.rig.dir().join("state.core");
        session.call("save_dump", json!({"elf_path": new, "dump_path": dump})).verified();
        let saved = |elf, symbol| json!({"dump_path": dump, "elf_path": elf, "symbol": symbol});
        session.client.call("read_memory", saved(&new, "limits")).unverified(OTHER);
        session.client.call("read_memory", saved(&new, "machine.id")).verified();
        session.start_program(&new, false, json!({"expect": "ready"})).verified();
        session.client.call("read_memory", saved(&new, "limits")).unverified("no longer at hand");
        session.client.call("read_memory", saved(&old, "limits")).verified();
    }
}

#[test]
fn a_restart_that_loads_a_ram_image_makes_it_the_known_one() {
    let (old, new) = builds(layouts("-Os").ram());
    let mut session = running(&old, true);
    let again = json!({"elf_path": new, "location": "apply", "condition": "limits.high == 10", "from_reset": true});
    session.call("run_until", again).verified();
    read(&mut session, &old, "limits").unverified(OTHER);
}

#[test]
fn tasks_are_not_listed_by_another_layout_of_the_kernel() {
    let elf = Firmware::new("rtos").on_freertos("ARM_CM4F").elf();
    let mut session = Session::start("f407", &[]);
    session.start_program(&elf, false, json!({"expect": "tasks settled", "console_seconds": 20})).verified();
    // Two members of a task's control block trade names.
    let mut bytes = std::fs::read(&elf).unwrap();
    let names = [b"\0uxPriority\0", b"\0pcTaskName\0"];
    let places = names.map(|name| bytes.windows(name.len()).position(|window| window == name).unwrap());
    for (at, name) in places.into_iter().rev().zip(names) {
        bytes[at..at + name.len()].copy_from_slice(name);
    }
    let rebuilt = session.file("rebuilt.elf", bytes);
    session.call("list_tasks", json!({"elf_path": rebuilt})).unverified("another layout of the kernel's");
}

#[test]
fn a_stripped_elf_casts_no_doubt_on_the_build_that_it_came_from() {
    let elf = layouts("-Os").elf();
    for strip in ["--strip-all", "--strip-debug"] {
        let folder = tempfile::TempDir::new().unwrap();
        let stripped = folder.path().join("stripped.elf");
        printed(std::process::Command::new("arm-none-eabi-objcopy").arg(strip).arg(&elf).arg(&stripped));
        read(&mut running(&stripped, false), &elf, "active->low").verified().has("value", 10);
    }
}
