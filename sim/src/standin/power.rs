//! `bench-power SERIAL off|on|cycle`: a switch in a board's supply, in the place of uhubctl.

use std::time::Duration;

use super::Launch;
use crate::link::{BackDoor, Request};

const OFF_TIME: Duration = Duration::from_secs(1);

pub fn run(mut launch: Launch) -> u8 {
    let args = launch.args.clone();
    let (serial, states): (_, &[bool]) = match args.as_slice() {
        [serial, action] if action == "off" => (serial, &[false]),
        [serial, action] if action == "on" => (serial, &[true]),
        [serial, action] if action == "cycle" => (serial, &[false, true]),
        _ => {
            eprintln!("usage: bench-power SERIAL off|on|cycle");
            return 2;
        }
    };
    let probes = launch.link.probes().unwrap_or_default();
    launch.log(probes.iter().find(|probe| probe.serial.eq_ignore_ascii_case(serial)));
    for (index, &on) in states.iter().enumerate() {
        if index > 0 {
            std::thread::sleep(OFF_TIME);
        }
        let request = Request::BackDoor { serial: serial.clone(), action: BackDoor::SetPowered(on) };
        if let Err(refusal) = launch.link.call(&request) {
            eprintln!("bench-power: {refusal}");
            return 1;
        }
    }
    0
}
