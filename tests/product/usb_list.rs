//! When a call with no serial may do without a listing.

use std::path::PathBuf;

use crate::prelude::*;

struct Desk {
    session: Session,
    devices: PathBuf,
}

impl Desk {
    fn new(models: &[&str]) -> Desk {
        let rig = Rig::start(models, &[]);
        let devices = rig.setting("STLINK_MCP_USB_DEVICES").into();
        Desk { session: Session::on(rig, &[]), devices }
    }

    fn set(&self, socket: &str, attributes: &[(&str, &str)]) {
        let device = self.devices.join(socket);
        std::fs::create_dir_all(&device).unwrap();
        for (name, value) in attributes {
            std::fs::write(device.join(name), format!("{value}\n")).unwrap();
        }
    }

    fn unplug(&self, socket: &str) {
        std::fs::remove_dir_all(self.devices.join(socket)).unwrap();
    }

    /// A read with no serial, and whether it took a listing.
    fn read(&mut self) -> (Value, bool) {
        let earlier = self.session.launches().len();
        let result = self.session.call("read_memory", json!({"address": "0x08000000", "probe_serial": null}));
        (result, self.session.launches()[earlier..].iter().any(|launch| launch.split(' ').any(|word| word == "-l")))
    }

    /// Which of two good reads in a row took a listing.
    #[track_caller]
    fn listings(&mut self) -> [bool; 2] {
        [self.read(), self.read()].map(|(result, listed)| {
            result.verified().has("probe_serial", self.session.rig.serial(0));
            listed
        })
    }
}

#[test]
fn a_listing_is_reused_only_while_the_usb_list_proves_the_probe_unchanged() {
    about_st!();
    let mut desk = Desk::new(&["h743"]);
    assert_eq!(desk.listings(), [true, false]);

    desk.set("1-1:1.0", &[]);
    desk.set("1-5", &[("idVendor", "046d"), ("idProduct", "c077")]);
    desk.set("1-6", &[("idVendor", "0483"), ("idProduct", "5740")]);
    assert_eq!(desk.listings(), [false, false], "an interface, a mouse and the target's own port are no probes");

    desk.set("1-1", &[("devnum", "9")]);
    assert_eq!(desk.listings(), [true, false], "it was plugged in again");

    desk.set("1-7", &[]);
    assert_eq!(desk.listings(), [true, true], "a device cannot be read");
    desk.set("1-7", &[("idVendor", "0483"), ("idProduct", "3799"), ("devnum", "10"), ("serial", "0123456789AB")]);
    assert_eq!(desk.listings(), [true, true], "another probe has come");
    desk.unplug("1-1");
    assert_eq!(desk.listings(), [true, true], "the list has another probe than the listing");

    let serial = desk.session.rig.serial(0);
    let byte = |at| char::from(u8::from_str_radix(&serial[at..at + 2], 16).unwrap());
    desk.set("1-7", &[("serial", &(0..serial.len()).step_by(2).map(byte).collect::<String>())]);
    assert_eq!(desk.listings(), [true, false], "an older V2 gives its serial as bytes");

    desk.session.quirk("odd-serial", true);
    let (result, listed) = desk.read();
    result.failed("serial_not_found");
    assert!(!listed && desk.read().1, "a probe that did not answer is in doubt, whatever the list says");
    desk.session.quirk("odd-serial", false);

    desk.unplug("");
    assert_eq!(desk.listings(), [true, true], "there is no list");
}

#[test]
fn a_usb_list_that_misses_a_probe_does_not_hide_it() {
    about_st!();
    let mut desk = Desk::new(&["f407", "f407"]);
    desk.unplug("1-2");
    for (result, listed) in [desk.read(), desk.read()] {
        result.failed("several_probes");
        assert!(listed);
    }
}
