//! "What `verified` needs" in docs/power.md.

use super::*;
use crate::session::current::{DebugState, SleepBits};
use crate::streams::meter::decode::Item;
use crate::streams::meter::{Acquisition, Flaw};

#[test]
fn a_current_needs_every_sample_a_load_and_room_in_the_range() {
    let rows: &[Row<Acquisition>] = &[
        (|_| {}, "verified: an X-NUCLEO-LPM01A named itself*all 2 samples"),
        (|it| *it = Acquisition::specimen(&[5.0]), "unverified: only 1 of 2 samples came"),
        (|it| *it = Acquisition::specimen(&[0.09, 0.09]), "unverified: the current is under 0.1 µA"),
        (|it| *it = Acquisition::specimen(&[5.0, 50_000.0]), "unverified: the current reached 50 mA"),
        (|it| it.flaw = Some(Flaw::Sent(Item::SupplyOff)), "failed SupplyOff"),
        (|it| it.flaw = Some(Flaw::Sent(Item::Error("overflow".into()))), "unverified: *overflow"),
        (|it| it.flaw = Some(Flaw::Sent(Item::Calibration)), "unverified: *calibration"),
        (|it| it.flaw = Some(Flaw::Sent(Item::Jump)), "unverified: *skipped"),
        (|it| it.flaw = Some(Flaw::Sent(Item::Garbled)), "unverified: *garbled"),
        (|it| it.flaw = Some(Flaw::TooMany), "unverified: *more than the 2"),
        (|it| it.flaw = Some(Flaw::NoEnd), "unverified: *not ended"),
        (|it| it.flaw = Some(Flaw::PortLost(trouble())), "unverified: *unplugged"),
    ];
    check(|| Acquisition::specimen(&[5.0, 49_999.0]), |it| current_measured(&it), rows);
}

#[test]
fn a_halt_or_a_debug_bit_makes_it_another_current() {
    let rows: &[Row<DebugState>] = &[
        (|_| {}, "verified"),
        (|it| it.bits = SleepBits::HiddenByConnect, "verified"),
        (|it| (it.bits, it.dhcsr) = (SleepBits::Unread("asleep".into()), None), "verified"),
        (|it| it.dhcsr = Some(HALTED), "unverified: the core is halted"),
        (|it| it.bits = SleepBits::Set(7), "unverified: debug bits 0x00000007"),
        (|it| it.bits = SleepBits::SetByEarlierConnect, "unverified: an earlier connection"),
    ];
    check(DebugState::specimen, |it| unless_debugged(good(), &it), rows);
}
