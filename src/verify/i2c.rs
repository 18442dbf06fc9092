//! Whether an I2C transfer or scan was carried out, by the acknowledgements that the block showed.

use std::time::Duration;

use super::{Fact, Verdict, verified};
use crate::base::{ErrorKind, Failure};
use crate::session::i2c::{ADDRESSES, Job, Place, Traffic, Trouble};

/// An SMBus device may give up on a transfer whose clock has been low for this long.
const SMBUS_TIMEOUT: Duration = Duration::from_millis(25);
const FREE_THE_BUS: &str = "Check the pull-up resistors and the devices' supply. A device that was cut off in a \
                            transfer lets go after a power cycle, or nine pulses on SCL.";
const SET_PINS: &str = "Have the program set SCL and SDA to their alternate function, as open-drain.";

/// `pins` has each open-drain pin with an alternate function and whether it reads high, if those could be read.
pub fn i2c_done(traffic: &Traffic, job: &Job, pins: Option<&[(String, bool)]>) -> Verdict {
    let Traffic { bus, found, last, .. } = traffic;
    if let Some(trouble) = &traffic.trouble {
        return explain(traffic, job, trouble, pins).into();
    }
    let fact = match job {
        Job::Scan if found.len() == ADDRESSES.len() => {
            let message = format!("every address on {bus} seemed to answer, as when SDA is held low");
            return Failure::new(ErrorKind::BusStuck, message).next(FREE_THE_BUS).into();
        }
        Job::Scan if lacks_pins(pins) => {
            let because = "no device answered, but no two pins are set up as those of I2C, so the calls may not have left the chip";
            return Verdict::unverified(because, SET_PINS);
        }
        Job::Scan => Fact::I2cScanned { called: ADDRESSES.len(), answered: found.len() },
        Job::Transfer { .. } if last.read.last() == Some(&0xFF) && last.longest_pause >= SMBUS_TIMEOUT => {
            let pause = last.longest_pause.as_millis();
            return Verdict::unverified(
                format!(
                    "the data end in ff after the clock stood for up to {pause} ms, as they would if an SMBus device had timed out"
                ),
                "Call again, and compare the two.",
            );
        }
        Job::Transfer { .. } => Fact::I2cAcknowledged { written: last.acknowledged, read: last.read.len() },
    };
    if !traffic.is_put_back {
        return Verdict::unverified(
            format!("the transfer ended, but the registers of {bus} did not read back as the program had left them"),
            "Call reset_target before relying on the program's own transfers.",
        );
    }
    if !traffic.is_let_go {
        return Verdict::unverified(
            "the transfer ended, but the core, which was halted for it, was not seen to go on",
            "Call board_state to see how the core was left.",
        );
    }
    verified(fact).and(verified(Fact::I2cPutBack)).during(Some(traffic.during))
}

fn lacks_pins(pins: Option<&[(String, bool)]>) -> bool {
    pins.is_some_and(|pins| pins.len() < 2)
}

fn explain(traffic: &Traffic, job: &Job, trouble: &Trouble, pins: Option<&[(String, bool)]>) -> Failure {
    let (bus, place) = (&traffic.bus, place(traffic, job));
    let (kind, message, step) = match trouble {
        Trouble::Other(failure) => return failure.clone(),
        Trouble::Nak => (
            ErrorKind::Nak,
            format!("NAK on {bus} at {place}"),
            match traffic.last.place {
                Place::Sending(_) => {
                    "The device is there. Check that it takes this register or command, and is not write-protected."
                }
                _ => "Call with scan: true to see who answers. An EEPROM does not while it programs.",
            },
        ),
        Trouble::InTransfer(sign) => (
            ErrorKind::BusInUse,
            format!("nothing was sent: the program has {bus} in mid-transfer ({sign})"),
            "Call again, or stop it between transfers with run_until. If it never gets on, call diagnose.",
        ),
        Trouble::Unhandled(flag) => (
            ErrorKind::BusInUse,
            format!("nothing was sent: the program has yet to deal with {flag} of {bus}, which a transfer would clear"),
            "Have the firmware clear it, or stop the program before its first transfer with run_until and from_reset.",
        ),
        Trouble::Busy => (
            ErrorKind::BusStuck,
            format!("nothing was sent: {bus} never found the bus free"),
            "A line is low, DMA or another master keeps the bus, or the block missed a stop condition. Read the pins' GPIO port, or call reset_target.",
        ),
        Trouble::Stalled => (ErrorKind::BusStuck, format!("{bus} got no further than {place}"), FREE_THE_BUS),
        Trouble::Flag(flag) => (
            ErrorKind::BusError,
            format!("{bus} raised {flag} at {place}"),
            "Look for another master, noise, or a line that is held low. TIMEOUT is the block's own limit for SMBus.",
        ),
    };
    let low: Vec<&str> =
        pins.into_iter().flatten().filter(|(_, is_high)| !is_high).map(|(pin, _)| pin.as_str()).collect();
    if !low.is_empty() {
        let message = format!(
            "the bus is held low, not empty: the open-drain pin {} reads 0; {message}",
            low.join(" reads 0, and ")
        );
        return Failure::new(ErrorKind::BusStuck, message).next(FREE_THE_BUS);
    }
    if lacks_pins(pins) {
        return Failure::new(ErrorKind::BusNotSetUp, format!("the program has not given {bus} its pins; {message}"))
            .next(SET_PINS);
    }
    Failure::new(kind, message).next(step)
}

fn place(traffic: &Traffic, job: &Job) -> String {
    let address = traffic.last.address;
    let written: &[u8] = if let Job::Transfer { write, .. } = job { write } else { &[] };
    match traffic.last.place {
        Place::Start => "the start condition".into(),
        Place::AddressToWrite => format!("the address {address:#04x} (write)"),
        Place::AddressToRead if written.is_empty() => format!("the address {address:#04x} (read)"),
        Place::AddressToRead => format!("the address {address:#04x} (read), after the repeated start"),
        Place::Sending(index) => {
            let byte = written.get(index).copied().unwrap_or_default();
            format!("byte {} of {} ({byte:#04x}) written to {address:#04x}", index + 1, written.len())
        }
        Place::Receiving(index) => format!("byte {} read from {address:#04x}", index + 1),
        Place::Stop => "the stop condition".into(),
    }
}
