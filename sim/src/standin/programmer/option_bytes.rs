//! `-ob displ`. The F407's fields are complete; the others have read protection and the watchdog.

use super::{Outcome, Session, fatal};
use crate::model::Family;
use crate::quirk::Quirk;

impl Session<'_> {
    pub(super) fn print_option_bytes(&mut self) -> Outcome {
        let (address, watchdog_name, rdp_shift, watchdog_bit) = match self.model.family {
            Family::F4 => (0x4002_3C14, "WDG_SW", 8, 5),
            Family::H7 => (0x5200_201C, "IWDG1_SW", 8, 4),
            Family::G0 => (0x4002_2020, "IWDG_SW", 0, 16),
            Family::Plain => return Err(fatal("the bench has no option bytes for this board")),
            Family::N6 => {
                return Err(fatal("Option Bytes commands are not supported for STM32N6 devices"));
            }
        };
        let unreadable = "failed to read the requested memory content";
        if !self.identified {
            return Err(self.read_failure(unreadable));
        }
        self.out.line(format!(
            "\nUPLOADING OPTION BYTES DATA ...\n\n  Bank          : 0x00\n  \
             Address       : 0x{address:08x} \n  Size          : 4 Bytes\n"
        ));
        let word = self.link.read_word(address).map_err(|_| self.read_failure(unreadable))?;
        self.out.progress_bar();
        self.out.line("\n\nOPTION BYTES BANK: 0");

        let level = word >> rdp_shift & 0xFF;
        let meaning = match level {
            0xAA => "Level 0, no protection",
            0xCC => "Level 2, chip protection",
            _ => "Level 1, read protection of memories",
        };
        self.print_group("Read Out Protection", &[field("RDP", level, meaning)]);
        if let Some(first) = self.model.flash.first_secure_sector().filter(|_| self.probe.has(Quirk::SecureArea)) {
            let start = field("SFSA", first.number, &format!("0x{:X}", first.address));
            self.print_group("Security Configuration", &[start, field("FSD", 0, "System and Flash secure")]);
        }
        let flag = |name: &str, bit: u32, meanings: [&str; 2]| {
            field(name, word >> bit & 1, meanings[(word >> bit & 1) as usize])
        };
        let watchdog = flag(watchdog_name, watchdog_bit, ["Hardware watchdog", "Software watchdog"]);
        if self.model.family != Family::F4 {
            self.print_group("User Configuration", &[watchdog]);
            return Ok(());
        }
        let brown_out = word >> 2 & 3;
        let meaning = match brown_out {
            3 => "BOR  OFF    reset threshold level from 1.80 to 2.10 V".to_owned(),
            _ => format!("BOR Level {}", 3 - brown_out),
        };
        self.print_group("BOR Level", &[field("BOR_LEV", brown_out, &meaning)]);
        let resets = ["Reset generated", "No reset generated"];
        self.print_group(
            "User Configuration",
            &[watchdog, flag("nRST_STOP", 6, resets), flag("nRST_STDBY", 7, resets)],
        );
        let protection = ["Write protection active", "Write protection not active"];
        let sectors: Vec<_> = (0..12).map(|sector| flag(&format!("WRP{sector}"), 16 + sector, protection)).collect();
        self.print_group("Write Protection", &sectors);
        Ok(())
    }

    fn print_group(&self, heading: &str, fields: &[String]) {
        self.out.line(format!("\n   {heading}:\n\n{}", fields.join("\n")));
    }
}

fn field(name: &str, value: u32, meaning: &str) -> String {
    format!("     {name:<13}: 0x{value:X} ({meaning}) ")
}
