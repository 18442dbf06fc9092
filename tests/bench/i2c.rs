//! ST's HAL finds and reads the bench's I2C devices.

use crate::support::cube::{Cube, LEVELS, Program};
use crate::support::firmware::symbol;
use crate::support::rig::{Rig, eventually};

#[test]
fn the_hal_finds_both_devices_and_reads_them_by_interrupt_polling_and_dma() {
    for level in LEVELS {
        let Some(cube) = Cube::new(Program::I2c).map(|cube| cube.level(level)) else { return };
        let (rig, elf) = (Rig::running_cube(&cube), cube.elf());
        let rounds = symbol(&elf, "rounds");
        let has_gone_round = eventually(|| (rig.true_word(rounds) > 0).then_some(()));
        let texts = |event, field| {
            Vec::from_iter(rig.events_named(event).iter().map(|it| it[field].as_str().unwrap().to_owned()))
        };
        let (traffic, printed) = (texts("i2c", "traffic"), texts("console", "text").concat());
        assert!(
            has_gone_round.is_some() && printed.ends_with("found 50\r\nfound 76\r\n"),
            "{printed}{:?}",
            traffic.last()
        );
        assert_eq!(printed.matches("found").count(), 2);

        let reads: Vec<&str> = traffic.iter().map(String::as_str).filter(|it| it.contains("r+")).take(11).collect();
        let each_way = [
            "S 50w+ 80+ S 50r+ 66+ 72+ 6f+ 6d+ 20+ 48+ 41+ 4c- P",
            "S 76w+ f7+ S 76r+ 65+ 5a+ c0- P",
            "S 76w+ fa+ S 76r+ 7e+ ed- P",
            "S 76w+ d0+ S 76r+ 60- P",
        ];
        assert_eq!(reads, each_way.repeat(3)[..11]);
        // The EEPROM did not answer while it programmed.
        assert!(traffic.contains(&"S 50w- P".to_owned()));
    }
}
