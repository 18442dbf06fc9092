use std::path::Path;

use stlink_witness::internals::base::ErrorKind;
use stlink_witness::internals::clt::install::Toolchain;
use stlink_witness::internals::settings::{Environment, Settings};
use stlink_witness::internals::svd::SvdSource::{Argument, BoardName, DeviceName};
use stlink_witness::internals::svd::{Chip, Named, SvdSource};

use crate::fixture::*;

const FILES: &str = "F0x0 F0x1 F0x2 F101 F103 F107 F405 F407 F411 F427 F429 F439 F446 G0B0 G0B1 G0C1 H523 H533 H563 \
                     H723 H73x H743 H745_CM4 H745_CM7 H753 H7A3 H7B3 H7R H7S L053 L0x3 L431 L476 N647 N657 WB05 \
                     WB35_CM4 WB55_CM0P WB55_CM4 WBA52 WBA54";

fn every_series() -> Install {
    let xml = one_peripheral("RCC", 0x4002_1000, &[("CR", 0)]);
    FILES.split(' ').fold(Install::empty(), |install, name| install.with(&format!("STM32{name}"), &xml))
}

fn chosen(install: &Install, chip: Chip, svd: Option<&str>) -> (String, SvdSource) {
    let found = install.map(chip, svd).find("RCC.CR").unwrap();
    (found.svd.join(" ").replace("STM32", ""), found.svd_source)
}

#[test]
fn the_device_name_chooses_every_file_that_it_fits() {
    let install = every_series();
    for (id, name, cpuid, files) in [
        (0x413, "STM32F405xx/F407xx/F415xx/F417xx", M4, "F405 F407"),
        (0x419, "STM32F42xxx/F43xxx", M4, "F427 F429 F439"),
        (0x410, "STM32F101/F102/F103 Medium-density", M3, "F101 F103"),
        (0x431, "STM32F411xC/E", M4, "F411"),
        (0x448, "STM32F07x", M0, "F0x0 F0x1 F0x2"),
        (0x417, "STM32L05x", M0_PLUS, "L053"),
        (0x467, "STM32G0B0xx/B1xx/C1xx", M0_PLUS, "G0B0 G0B1 G0C1"),
        (0x478, "STM32H533/523", M33, "H523 H533"),
        (0x415, "STM32L4x1/STM32L475xx/STM32L476xx/STM32L486xx", M4, "L476"),
        (0x450, "STM32H7xx", M7, "H743 H745_CM7 H753"),
        (0x483, "STM32H72x/STM32H73x", M7, "H723 H73x"),
        (0x480, "STM32H7A/B", M7, "H7A3 H7B3"),
        (0x485, "STM32H7RSxx", M7, "H7R H7S"),
        (0x495, "STM32WBxx", M4, "WB35_CM4 WB55_CM4"),
        (0x495, "STM32WB5x/35xx", M0_PLUS, "WB55_CM0P"),
        (0x492, "STM32WBA52/54/55", M33, "WBA52 WBA54"),
        (0x486, "ST32N657", M55, "N657"),
        (0x486, "STM32N6xx", M55, "N647 N657"),
    ] {
        assert_eq!(chosen(&install, chip(id, name, cpuid), None), (files.into(), DeviceName), "{name}");
    }
    for name in ["", "STM32", "STM32F2xx", "é/ü"] {
        assert_eq!(install.map(chip(0x411, name, M3), None).find("RCC.CR").unwrap_err().kind, ErrorKind::NoSvd);
    }
}

#[test]
fn the_board_name_counts_only_where_the_chip_agrees() {
    let install = every_series();
    let h7 = |cpuid| chip(0x450, "STM32H7xx", cpuid);
    for (board, chip, files, source) in [
        ("NUCLEO-H743ZI", h7(M7), "H743", BoardName),
        ("STM32H745I-DISCO", h7(M4), "H745_CM4", BoardName),
        ("STM32N6570-DK", chip(0x486, "STM32N6xx", M55), "N657", BoardName),
        ("P-NUCLEO-WB55", chip(0x495, "STM32WBxx", M4), "WB55_CM4", BoardName),
        ("NUCLEO-F072RB", chip(0x448, "STM32F07x", M0), "F0x2", BoardName),
        ("NUCLEO-F446RE", f407(), "F405 F407", DeviceName),
        ("NUCLEO-H723ZG", h7(M7), "H743 H745_CM7 H753", DeviceName),
        ("NUCLEO-H755ZI-Q", h7(M7), "H743 H745_CM7 H753", DeviceName),
        ("STM32F4DISCOVERY", f407(), "F405 F407", DeviceName),
    ] {
        let chip = Chip { board: Some(board.into()), ..chip };
        assert_eq!(chosen(&install, chip, None), (files.into(), source), "{board}");
    }
}

#[test]
fn the_argument_names_a_file_and_cannot_be_a_path() {
    let install = every_series().with("../outside", one_peripheral("RCC", 0, &[("CR", 0)]));
    for (svd, file) in [("stm32f429.svd", "F429"), ("STM32F446RE", "F446"), ("STM32H745", "H745_CM4"), ("F072", "F0x2")]
    {
        assert_eq!(chosen(&install, f407(), Some(svd)), (file.into(), Argument));
    }
    let outside = install.file("../outside");
    for svd in
        ["../outside", "Core/../../outside", "STM32F407/../../outside", outside.to_str().unwrap(), "", "STM32F999"]
    {
        assert_eq!(install.map(f407(), Some(svd)).find("RCC.CR").unwrap_err().kind, ErrorKind::NoSvd, "{svd}");
    }
    assert_says(install.map(f407(), Some("STM32H7423")).find("RCC.CR").unwrap_err(), &["Did you mean STM32H7"]);
}

#[test]
fn several_files_must_agree_on_a_register() {
    let install = Install::empty()
        .with("STM32F405", one_peripheral("RCC", 0x4002_3800, &[("CR", 0), ("MOVED", 8)]))
        .with("STM32F407", one_peripheral("RCC", 0x4002_3800, &[("RCC_CR", 0), ("MOVED", 12), ("EXTRA", 4)]));
    let map = install.map(f407(), None);
    assert_eq!(map.find("RCC.CR").unwrap().svd, ["STM32F405", "STM32F407"]);
    assert_eq!(map.find("RCC.EXTRA").unwrap().svd, ["STM32F407"]);
    assert_says(map.find("RCC.MOVED").unwrap_err(), &["STM32F405 and STM32F407", "RCC.MOVED", "svd="]);
    let Named::Peripheral(rcc) = map.find("rcc").unwrap().named else { panic!() };
    assert_eq!((rcc.registers.len(), rcc.disputed), (2, vec!["RCC.MOVED".into()]));

    let older = include_str!("older.svd");
    let install = install.with("STM32F407", older).with("STM32F405", older.replace("[7:4]", "[8:5]"));
    assert_eq!(install.map(f407(), None).find("RCC.CFGR").unwrap_err().kind, ErrorKind::AmbiguousRegister);
    let install = install.with("STM32F405", older.replace("External", "Crystal"));
    assert_eq!(register(&install.map(f407(), None), "RCC.CFGR").decode(1)[0].meaning, None);
}

#[test]
fn each_package_has_its_place_for_the_files() {
    const IDE: &str = "plugins/com.st.stm32cube.ide.mcu";
    let ide_files =
        |version| format!("ide/{IDE}.productdb.debug_{version}/resources/cmsis/STMicroelectronics_CMSIS_SVD");
    let pack = |version| format!("packs/STMicroelectronics/stm32f1xx_dfp/{version}/SVD");
    for (root, programmer, passed_over, expected) in [
        (
            "clt",
            "STM32CubeProgrammer/bin".into(),
            "clt/STM32CubeProgrammer/SVD".into(),
            "clt/STMicroelectronics_CMSIS_SVD".into(),
        ),
        (
            "ide",
            format!("{IDE}.externaltools.cubeprogrammer.linux64_2.2/tools/bin"),
            ide_files("2.9"),
            ide_files("2.10"),
        ),
        ("bundles", "programmer/2.23.0/bin".into(), pack("1.2.0"), pack("1.10.0")),
        ("alone", "bin".into(), "alone/Data_Base".into(), "alone/SVD".into()),
    ] {
        let top = tempfile::tempdir().unwrap();
        let (root, at) = (top.path().join(root), |path: &str| top.path().join(path));
        for folder in [root.join(&programmer), at(&passed_over), at(&expected)] {
            std::fs::create_dir_all(folder).unwrap();
        }
        std::fs::write(root.join(programmer).join("STM32_Programmer_CLI.exe"), "").unwrap();
        let variable = |name: &str, path: &Path| (name.to_owned(), path.display().to_string());
        let variables = [variable("STLINK_MCP_CLT_ROOT", &root), variable("STLINK_MCP_STATE_DIR", &at("state"))];
        let settings = Settings::from_environment(&Environment::from(variables)).unwrap();
        assert_eq!(Toolchain::find(&settings).unwrap().svd_folders(), [at(&expected)]);
        assert_eq!(settings.cache_folder, at("state/cache"));
    }
}
