//! Real cargo and CTest call `run`, set up with what `config` prints.

use std::process::Command;

use crate::prelude::*;
use crate::support::suites::{PROJECT, Ran, Wire, reciting};

fn config(rig: &Rig, topic: &str) -> String {
    printed(binary_on(rig).args(["config", topic]))
}

/// A crate with no code of its own needs no library for the target. The C in it is compiled as it is linked.
#[test]
fn cargo_run_gets_the_output_the_arguments_and_the_exit_code() {
    let rig = Rig::start(&["f407"], &[]);
    let board = format!("{PROJECT}/examples/unit-tests/board");
    let link = [
        "-mthumb",
        "-mcpu=cortex-m4",
        "--specs=rdimon.specs",
        "main.c",
        &format!("{board}/startup.c"),
        &format!("-T{board}/stm32f407.ld"),
    ];
    let flags: Vec<String> =
        link.iter().map(|word| format!("-Clink-arg={word}")).chain(["-Cdefault-linker-libraries=y".into()]).collect();
    let target =
        format!("[target.thumbv7em-none-eabi]\nlinker = \"arm-none-eabi-gcc\"\nrustflags = {}\n", json!(flags));
    rig.file("crate/.cargo/config.toml", config(&rig, "cargo") + &target);
    rig.file("crate/Cargo.toml", "[package]\nname = \"blink\"\nedition = \"2024\"\n[workspace]\n");
    rig.file("crate/src/main.rs", "#![feature(no_core)]\n#![no_core]\n#![no_main]\n");
    let main = "#include <stdio.h>\nint main(int argc, char **argv) { puts(argv[argc - 1]); return argc - 1; }\n";
    rig.file("crate/main.c", main);
    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(rig.dir().join("crate"))
            .envs(rig.env())
            .env("RUSTC_BOOTSTRAP", "1")
            .env_remove("CARGO_TARGET_DIR");
        Ran::of(
            cargo
                .env_remove("RUSTFLAGS")
                .args(["run", "--offline", "--target", "thumbv7em-none-eabi", "--"])
                .args(arguments),
        )
    };
    assert_eq!(cargo(&[]).exits(0).stdout, "blink\n");
    assert_eq!(cargo(&["--fast"]).exits(1).remarks("exited with code 1").stdout, "--fast\n");
}

#[test]
fn four_ctest_jobs_take_turns_at_one_board() {
    let rig = Rig::start(&["f407"], &[]);
    let suites = [
        ("good", "u.c:1:a:PASS\n1 Tests 0 Failures 0 Ignored\n"),
        ("bad", "u.c:1:b:FAIL\n1 Tests 1 Failures 0 Ignored\n"),
        ("also_good", "u.c:1:c:PASS\nu.c:2:d:PASS\n2 Tests 0 Failures 0 Ignored\n"),
        ("doubtful", "u.c:1:e:PASS\n3 Tests 0 Failures 0 Ignored\n"),
    ];
    let mut lists =
        format!("cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n{}enable_testing()\n", config(&rig, "ctest"));
    for (name, script) in suites {
        let elf = reciting(&rig, Wire::Uart, script);
        lists += &format!("add_test(NAME {name} COMMAND ${{CMAKE_CROSSCOMPILING_EMULATOR}} {elf:?})\n");
    }
    rig.file("project/CMakeLists.txt", lists);
    printed(Command::new("cmake").current_dir(rig.dir()).args(["-S", "project", "-B", "build"]));
    let ran = Ran::of(Command::new("ctest").current_dir(rig.dir().join("build")).envs(rig.env()).args(["-j4", "-V"]))
        .exits(8);
    let ran = ran.prints("2 tests failed out of 4").prints("2 - bad (Failed)").prints("4 - doubtful (Failed)");
    ran.prints("3: Unity: 2 passed").prints("4: unverified").prints("2: failed");
}

#[test]
fn the_example_project_builds_and_passes_under_ctest() {
    let Some(corpus) = crate::support::corpus() else { return };
    let rig = Rig::start(&["f407"], &[]);
    let (build, own) = (rig.dir().join("build"), crate::support::executable());
    let settings = [format!("-DUNITY_DIR={}/sdk/unity", corpus.display()), format!("-DRUNNER={};run", own.display())];
    printed(Command::new("cmake").arg(format!("-S{PROJECT}/examples/unit-tests")).arg("-B").arg(&build).args(settings));
    printed(Command::new("cmake").arg("--build").arg(&build));
    let ran = Ran::of(Command::new("ctest").current_dir(&build).envs(rig.env()).args(["-j4", "-V"]));
    ran.exits(0).prints("0 tests failed out of 2").prints("test_it_stops_at_zero:PASS");
}

#[test]
fn platformios_setting_has_one_argument_a_line_and_names_the_elf() {
    let rig = Rig::start(&["f407"], &[]);
    let (entry, elf) =
        (config(&rig, "platformio"), reciting(&rig, Wire::Uart, "u.c:1:a:PASS\n1 Tests 0 Failures 0 Ignored\n"));
    rig.file("build/disco/firmware.elf", std::fs::read(elf).unwrap());
    let command = entry
        .split_once("test_testing_command =\n")
        .unwrap()
        .1
        .replace("${platformio.build_dir}", "build")
        .replace("${this.__env__}", "disco");
    let words: Vec<&str> = command.lines().map(str::trim).collect();
    Ran::of(Command::new(words[0]).args(&words[1..]).current_dir(rig.dir()).envs(rig.env()))
        .exits(0)
        .prints("u.c:1:a:PASS");
}
