//! Finding ST's tools in each of the ways they are shipped.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use stlink_witness::internals::clt::install::{Package, Search, Toolchain};
use stlink_witness::internals::settings::Settings;
use tempfile::TempDir;

use crate::prelude::*;

const CLT: [&str; 3] = [
    "STM32CubeProgrammer/bin/STM32_Programmer_CLI",
    "STLink-gdb-server/bin/ST-LINK_gdbserver",
    "GNU-tools-for-STM32/bin/arm-none-eabi-gdb",
];
const BUNDLES: [&str; 4] = [
    "programmer/2.9.0/bin/STM32_Programmer_CLI",
    "programmer/2.22.0+st.1/bin/STM32_Programmer_CLI",
    "stlink-gdbserver/7.14.0+st.2/bin/ST-LINK_gdbserver",
    "gnu-gdb-for-stm32/14.3.1+st.2/bin/arm-none-eabi-gdb",
];

/// A lone programmer whose output goes through the shell command `filter`. Returns its root.
pub fn wrap_programmer(rig: &Rig, filter: &str) -> String {
    let (real, root) = (rig.installed("STM32CubeProgrammer"), rig.dir().join("lone"));
    lay_out(&root, &["bin/STM32_Programmer_CLI", "stlink-witness-simulated"]);
    let script = format!("'{}' \"$@\" | {filter}", real.join("bin/STM32_Programmer_CLI").display());
    replace_with_script(&root.join("bin/STM32_Programmer_CLI"), &script);
    std::os::unix::fs::symlink(real.join("Data_Base"), root.join("Data_Base")).unwrap();
    root.to_str().unwrap().to_owned()
}

/// The same in place, so that the install keeps its GDB server.
pub fn filter_programmer(rig: &Rig, filter: &str) {
    let (installed, moved) = (rig.installed(CLT[0]), rig.dir().join("STM32_Programmer_CLI"));
    std::os::unix::fs::symlink(installed.canonicalize().unwrap(), &moved).unwrap();
    replace_with_script(&installed, &format!("'{}' \"$@\" | {filter}", moved.display()));
}

pub fn replace_gdb(rig: &Rig, script: &str) {
    replace_with_script(&rig.installed("GNU-tools-for-STM32/bin/arm-none-eabi-gdb"), script);
}

fn replace_with_script(program: &Path, script: &str) {
    // It may be a link to a real program.
    std::fs::remove_file(program).unwrap();
    let source = program.with_file_name("source");
    std::fs::write(&source, format!("#!/bin/sh\n{script}\n")).unwrap();
    // Copied by another process: a file that any thread here has open for writing cannot be run.
    assert!(std::process::Command::new("cp").arg(source).arg(program).status().unwrap().success());
    std::fs::set_permissions(program, std::fs::Permissions::from_mode(0o755)).unwrap();
}

fn lay_out(root: &Path, files: &[impl AsRef<str>]) {
    for path in files.iter().map(|file| root.join(file.as_ref())) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
}

fn ide(platform: &str, version: &str, suffix: &str) -> Vec<String> {
    let tools = [
        ("cubeprogrammer", "STM32_Programmer_CLI"),
        ("stlink-gdb-server", "ST-LINK_gdbserver"),
        ("gnu-tools-for-stm32.14.3.rel1", "arm-none-eabi-gdb"),
    ];
    let path = |(plugin, program)| {
        format!("com.st.stm32cube.ide.mcu.externaltools.{plugin}.{platform}_{version}/tools/bin/{program}{suffix}")
    };
    tools.map(path).into()
}

/// Each of `variables` names a folder under `top`.
fn search_with(os: &str, top: &TempDir, variables: &[(&str, &str)]) -> Search {
    let below = |(name, folder): &(&str, &str)| (name.to_string(), top.path().join(folder).display().to_string());
    let environment = variables.iter().chain(&[("STLINK_MCP_STATE_DIR", "state")]).map(below).collect();
    Search::on(os, top.path(), Some(&top.path().join("home")), &Settings::from_environment(&environment).unwrap())
}

fn search(os: &str, top: &TempDir) -> Toolchain {
    search_with(os, top, &[]).run().expect("an install")
}

#[track_caller]
fn assert_found(tools: Toolchain, package: Package, in_path: &str) {
    assert_eq!((tools.package, tools.debugger().is_ok()), (package, package != Package::Programmer), "{tools:?}");
    assert!(tools.programmer.to_str().unwrap().contains(in_path), "{tools:?}");
}

#[test]
fn on_linux_each_better_package_takes_over_and_versions_compare_as_numbers() {
    let top = TempDir::new().unwrap();
    let add = |folder: &str, files: &[&str]| lay_out(&top.path().join(folder), files);
    add("usr/local/STMicroelectronics/STM32Cube/STM32CubeProgrammer", &["bin/STM32_Programmer_CLI"]);
    assert_found(search("linux", &top), Package::Programmer, "usr/local");
    add("home/.local/share/stm32cube/bundles", &BUNDLES);
    assert_found(search("linux", &top), Package::Bundles, "2.22.0+st.1");
    for (folder, version) in
        [("1.7.0", "2.2.400.202601091506"), ("1.7.0", "2.2.90.202501010000"), ("1.19.0", "2.1.0.202401010000")]
    {
        lay_out(&top.path().join(format!("opt/st/stm32cubeide_{folder}/plugins")), &ide("linux64", version, ""));
    }
    assert_found(search("linux", &top), Package::CubeIde, "2.2.400");
    add("opt/st/stm32cubeclt_1.9.0", &CLT);
    add("home/st/STM32CubeCLT_1.22.0", &CLT);
    add("opt/st/stm32cubeclt_1.23.0", &CLT[..1]);
    assert_found(search("linux", &top), Package::CubeClt, "1.22.0");
}

#[test]
fn the_places_of_macos_and_windows_are_searched() {
    let standalone = "STMicroelectronics/STM32Cube/STM32CubeProgrammer";
    let exe = |files: &[&str]| files.iter().map(|file| format!("{file}.exe")).collect::<Vec<_>>();
    let plain = |files: &[&str]| files.iter().map(|file| file.to_string()).collect::<Vec<_>>();
    let layouts = [
        ("macos", "opt/ST/STM32CubeCLT_1.22.0".to_owned(), plain(&CLT), Package::CubeClt),
        ("macos", "Applications/STMicroelectronics/STM32CubeCLT".into(), plain(&CLT), Package::CubeClt),
        (
            "macos",
            "Applications/STM32CubeIDE.app/Contents/Eclipse/plugins".into(),
            ide("macosaarch64", "2.2.0.1", ""),
            Package::CubeIde,
        ),
        ("macos", "home/Library/Application Support/stm32cube/bundles".into(), plain(&BUNDLES), Package::Bundles),
        (
            "macos",
            format!("Applications/{standalone}/STM32CubeProgrammer.app"),
            plain(&["Contents/MacOs/bin/STM32_Programmer_CLI"]),
            Package::Programmer,
        ),
        (
            "macos",
            format!("Applications/{standalone}/STM32CubeProgrammer.app"),
            plain(&["Contents/Resources/bin/STM32_Programmer_CLI"]),
            Package::Programmer,
        ),
        (
            "windows",
            format!("Program Files (x86)/{standalone}"),
            exe(&["bin/STM32_Programmer_CLI"]),
            Package::Programmer,
        ),
        ("windows", "ST/STM32CubeCLT_1.22.0".into(), exe(&CLT), Package::CubeClt),
        (
            "windows",
            "ST/STM32CubeIDE_1.19.0/STM32CubeIDE/plugins".into(),
            ide("win32", "2.2.0.1", ".exe"),
            Package::CubeIde,
        ),
        ("windows", "home/AppData/Local/stm32cube/bundles".into(), exe(&BUNDLES), Package::Bundles),
        ("windows", format!("Program Files/{standalone}"), exe(&["bin/STM32_Programmer_CLI"]), Package::Programmer),
    ];
    for (os, folder, files, package) in layouts {
        let top = TempDir::new().unwrap();
        lay_out(&top.path().join(&folder), &files);
        assert_found(search(os, &top), package, &folder);
    }
}

#[test]
fn stlinkserver_exe_is_found_where_its_installer_or_a_bundle_puts_it() {
    let own = |programs| format!("{programs}/STMicroelectronics/stlink_server");
    for (folder, variables) in [
        (own("Program Files (x86)"), &[][..]),
        (own("D/Program Files (x86)"), &[("PROGRAMFILES", "D/Program Files")]),
        (own("Programme"), &[("PROGRAMFILES(X86)", "Programme")]),
        ("tools/stlink-server/2.1.1+st.8/bin".into(), &[]),
    ] {
        let top = TempDir::new().unwrap();
        lay_out(&top.path().join("tools"), &BUNDLES);
        let search = search_with("windows", &top, &[variables, &[("CUBE_BUNDLE_PATH", "tools")]].concat());
        assert_eq!(search.run().unwrap().stlink_server_folder, None);
        lay_out(&top.path().join(&folder), &["stlinkserver.exe"]);
        for tools in [search.run(), search.only_at(&top.path().join("tools"))] {
            assert_eq!(tools.unwrap().stlink_server_folder, Some(top.path().join(&folder)));
        }
    }
}

#[test]
fn a_program_on_path_leads_to_its_whole_install_on_every_system() {
    let plugins =
        |platform| ide(platform, "2.2.0.1", "").into_iter().map(|file| format!("Contents/Eclipse/plugins/{file}"));
    let layouts = [
        (CLT.map(String::from).to_vec(), 0, Package::CubeClt),
        (CLT.map(|file| format!("{file}.exe")).to_vec(), 1, Package::CubeClt),
        (BUNDLES.map(String::from).to_vec(), 1, Package::Bundles),
        (plugins("macosaarch64").collect(), 0, Package::CubeIde),
        (vec![CLT[0].to_owned()], 0, Package::Programmer),
    ];
    for (os, (files, on_path, package)) in
        ["linux", "macos", "windows"].into_iter().flat_map(|os| layouts.clone().map(|it| (os, it)))
    {
        let top = TempDir::new().unwrap();
        lay_out(&top.path().join("odd place"), &files);
        assert!(search_with(os, &top, &[]).run().is_none());
        let folder = format!("odd place/{}", files[on_path].rsplit_once('/').unwrap().0);
        assert_found(search_with(os, &top, &[("PATH", &folder)]).run().unwrap(), package, "odd place");
    }
}

#[test]
fn a_link_on_path_is_followed_and_what_an_install_lacks_is_taken_from_there() {
    let top = TempDir::new().unwrap();
    lay_out(
        top.path(),
        &["lone/bin/STM32_Programmer_CLI", "lone/Data_Base/a.xml", "bin/ST-LINK_gdbserver", "bin/gdb-multiarch"],
    );
    std::os::unix::fs::symlink("../lone/bin/STM32_Programmer_CLI", top.path().join("bin/STM32_Programmer_CLI"))
        .unwrap();
    let tools = search_with("linux", &top, &[("PATH", "bin")]).run().unwrap();
    assert!(tools.database().unwrap().ends_with("lone/Data_Base"));
    assert!(tools.debugger().unwrap().1.ends_with("bin/gdb-multiarch"));
    lay_out(&top.path().join("opt/st/stm32cubeclt_1.9.0"), &CLT);
    assert_found(search_with("linux", &top, &[("PATH", "bin")]).run().unwrap(), Package::CubeClt, "1.9.0");
}

#[test]
fn a_lone_programmer_flashes_and_run_firmware_says_what_is_missing() {
    about_st!();
    let rig = Rig::start(&["f407"], &[]);
    let root = wrap_programmer(&rig, "cat");
    let mut session = Session::on(rig, &[("STLINK_MCP_CLT_ROOT", &root)]);
    session.call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()})).verified();
    session
        .start_program(&Firmware::new("hello").ram().elf(), true, json!({}))
        .failed("tool_missing")
        .says("error", "ST-LINK_gdbserver");
}

#[test]
fn output_that_is_cut_short_or_from_another_probe_is_not_believed() {
    about_st!();
    let filters = [
        ("sed '/^0x20000010/,$d'", "tool_failed"),
        ("sed 's/^\\(0x20000010 : ....\\).*/\\1/'", "tool_failed"),
        ("sed 's/^ST-LINK SN  : ../ST-LINK SN  : FF/'", "wrong_probe"),
        ("tail -n 0", "tool_failed"),
    ];
    for (filter, kind) in filters {
        let rig = Rig::start(&["f407"], &[]);
        let root = wrap_programmer(&rig, filter);
        let mut session = Session::on(rig, &[("STLINK_MCP_CLT_ROOT", &root)]);
        session.call("read_memory", json!({"address": "0x20000000"})).failed(kind);
        if filter.starts_with("tail") {
            session.call("list_probes", json!({})).failed(kind);
        }
    }
}

#[test]
fn with_no_install_the_server_still_starts_and_each_call_says_what_to_do() {
    let home = TempDir::new().unwrap();
    let mut command = binary(home.path());
    command.env("STLINK_MCP_CLT_ROOT", home.path());
    Client::start(command)
        .call("list_probes", json!({}))
        .failed("tool_missing")
        .says("next_step", "STM32CubeCLT")
        .has("simulated", false);
}
