use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use stlink_witness::internals::base::files;
use stlink_witness::internals::svd::RegisterMap;

use crate::fixture::*;

const OLD: u32 = 0x4002_3808;
const NEW: u32 = 0x4002_3908;

fn address(install: &Install) -> u32 {
    register(&install.map(f407(), None), "RCC.CFGR").address
}

/// Moves RCC in the file. With no `padding` and no delay, only a new parse can notice.
fn edit(install: &Install, padding: &str, delay: Duration) {
    let path = install.file("STM32F407");
    let modified = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, include_str!("older.svd").replace("0x40023800", "0x40023900") + padding).unwrap();
    File::options().write(true).open(path).unwrap().set_modified(modified + delay).unwrap();
}

fn only_index(install: &Install) -> PathBuf {
    let [index] = files::entries(&install.cache_folder()).try_into().unwrap();
    index
}

#[test]
fn a_new_process_reads_the_index_and_not_the_file() {
    let install = Install::usual();
    let parsed = install.map(f407(), None).find("RCC").unwrap();
    edit(&install, "", Duration::ZERO);
    assert_eq!(install.map(f407(), None).find("RCC").unwrap(), parsed);
}

#[test]
fn a_change_of_size_or_time_rebuilds_it_on_disk_and_in_memory() {
    for (padding, delay) in [(" ", Duration::ZERO), ("", Duration::from_secs(2))] {
        let install = Install::usual();
        let library = install.library();
        let in_this_process = || register(&RegisterMap::new(library.clone(), f407(), None), "RCC.CFGR").address;
        assert_eq!(in_this_process(), OLD);
        edit(&install, padding, delay);
        assert_eq!([address(&install), in_this_process()], [NEW, NEW]);
        only_index(&install);
    }
}

#[test]
fn a_damaged_index_is_rebuilt() {
    let install = Install::usual();
    address(&install);
    let index = only_index(&install);
    let whole = fs::read(&index).unwrap();
    for at in (0..whole.len()).step_by(whole.len() / 12) {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &whole[..at]] {
            fs::write(&index, damaged).unwrap();
            assert_eq!(address(&install), OLD);
            assert_eq!(fs::read(&index).unwrap(), whole, "byte {at}");
        }
    }
}

#[test]
fn without_a_cache_folder_a_process_still_parses_only_once() {
    let install = Install::usual();
    fs::write(install.cache_folder(), "a file is in the way").unwrap();
    let library = install.library();
    let in_this_process = || register(&RegisterMap::new(library.clone(), f407(), None), "RCC.CFGR").address;
    assert_eq!(in_this_process(), OLD);
    edit(&install, "", Duration::ZERO);
    assert_eq!([in_this_process(), address(&install)], [OLD, NEW]);
}
