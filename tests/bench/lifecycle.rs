//! Starting, stopping and powering the bench.

use std::process::Command;

use stlink_witness_sim::{Bench, Control, Options};

use crate::support::rig::Rig;
use crate::tools::{HOTPLUG, RAM};

#[test]
fn a_bench_runs_in_a_long_odd_folder_and_stops_on_drop() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("ünusual name, with=signs ".repeat(8));
    for _ in 0..2 {
        let bench = Bench::start(&Options::one_board(&dir, "g071")).unwrap();
        assert_eq!(bench.control().core(&bench.boards()[0].serial).unwrap().state, "running");
        drop(bench);
        assert!(Control::connect(&dir).is_err());
    }
}

#[test]
fn wrong_names_are_answered_with_the_right_ones() {
    let dir = tempfile::tempdir().unwrap();
    let message = |options: &Options| Bench::start(options).err().unwrap().to_string();
    assert!(message(&Options::one_board(dir.path(), "f999")).contains("f407, h743, n657, g071"));
    let options = Options { quirks: vec!["odd".to_owned()], ..Options::one_board(dir.path(), "f407") };
    assert!(message(&options).contains("start-ignored, load-ignored"));
}

#[test]
fn a_real_install_is_never_replaced() {
    let dir = tempfile::tempdir().unwrap();
    let real = dir.path().join("stm32cubeclt_1.22.0/jre");
    std::fs::create_dir_all(&real).unwrap();
    assert!(Bench::start(&Options::one_board(dir.path(), "f407")).is_err());
    assert!(real.exists());
}

#[test]
fn given_svd_and_database_folders_replace_the_benchs_own() {
    let given = tempfile::tempdir().unwrap();
    std::fs::write(given.path().join("given"), "").unwrap();
    let path = given.path().to_str().unwrap();
    let (own, replaced) = (Rig::start(&[], &[]), Rig::start_with(&[], &[], &["--svd", path, "--devicedb", path]));
    for (folder, file) in [
        ("STMicroelectronics_CMSIS_SVD", "STM32F407.svd"),
        ("STM32CubeProgrammer/Data_Base", "STM32_Prog_DB_0x460.xml"),
    ] {
        assert!(own.installed(folder).join(file).is_file());
        assert!(replaced.installed(folder).join("given").is_file());
    }
}

#[test]
fn a_board_without_power_is_listed_but_not_reached_and_loses_its_ram() {
    let rig = Rig::start(&["f407"], &[]);
    let switch = |action: &str| {
        let mut command = Command::new("bench-power");
        assert!(command.envs(rig.env()).args([rig.serial(0), action]).status().unwrap().success());
    };
    rig.poke(RAM + 0x1000, &[1]);
    switch("off");
    rig.programmer("-l").succeeds_with(rig.serial(0));
    rig.programmer(HOTPLUG).fails_with("Voltage     : 0.00V");
    switch("on");
    assert_eq!(rig.read_words(HOTPLUG, &[RAM + 0x1000]), [0]);
    switch("cycle");
    assert_eq!(rig.events_named("power").len(), 4);
}
