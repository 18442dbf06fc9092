use super::*;
use crate::base::{EngineKind, ProbeSerial};
use crate::engine::{Catch, ListedProbe, ProbeList};
use crate::program::rtos::Survey;
use crate::session::options::OptionReadout;
use crate::session::power::PowerWatch;
use crate::session::release::Released;
use crate::session::restart::{AfterReset, Restart};

#[test]
fn a_list_of_probes_has_to_be_seen_to_end() {
    let rows: &[Row<ProbeList>] = &[
        (|_| {}, "verified: 1 probe(s) were listed and 1 opened"),
        (|it| (it.probes[0].firmware, it.trouble) = (None, Some(trouble())), "verified: *0 opened"),
        (|it| it.probes.clear(), "verified: 0 probe(s)"),
        (|it| (it.probes, it.trouble) = (vec![], Some(trouble())), "failed"),
        (|it| it.is_whole = false, "unverified"),
    ];
    let one_probe = || {
        let (serial, firmware) = (ProbeSerial::as_listed("A1"), Some("V3J8".into()));
        let probe =
            ListedProbe { serial, engine: EngineKind::St, adapter: None, firmware, board: None, access_ports: None };
        ProbeList { probes: vec![probe], ports: Vec::new(), is_whole: true, trouble: None }
    };
    check(one_probe, |it| listed(&it), rows);
}

#[test]
fn option_bytes_of_all_zeros_may_be_a_sleeping_cores() {
    says(option_bytes(&OptionReadout::specimen(&[0xAA, 0])), "verified: 2 option fields");
    says(option_bytes(&OptionReadout::specimen(&[0, 0])), "unverified: *sleeping core");
}

#[test]
fn a_board_was_reset_if_its_core_stopped_at_the_reset_vector_and_went_on() {
    fn missed(restart: &mut Restart) -> &mut Restart {
        (restart.stopped.pc, restart.stopped.lr) = (INSIDE, ENTRY);
        restart
    }
    let rows: &[Row<Restart>] = &[
        (|_| {}, "verified: the core stopped at its reset vector, 0x08000100"),
        (|it| it.catch = Catch::Missed, "unverified: *no reset stopped it there"),
        (|it| it.after = AfterReset::ShutOut, "verified"),
        (|it| it.after = AfterReset::NotSeenToGoOn, "unverified: *not seen to go on"),
        (|it| it.after = AfterReset::Seen(CoreState::Halted), "failed Halted"),
        (|it| _ = missed(it), "failed ResetFailed: *at 0x08000120, not at its reset vector 0x08000100"),
        (|it| missed(it).after = AfterReset::Seen(CoreState::Halted), "failed ResetFailed"),
        (|it| it.stopped.pc = OUTSIDE, "unverified: *could not be matched"),
        (|it| it.reset_vector = None, "unverified: *could not be matched"),
        (|it| it.stopped.pc = BOOT_ROM, "unverified: *system bootloader"),
        (|it| *it = Restart::specimen(0xFFFF_FFFE), "unverified: flash is blank"),
        (|it| (it.stopped.pc, it.reset_vector) = (0, Some(0)), "unverified: flash is blank"),
        (|it| (it.stopped.pc, it.reset_vector) = (BOOT_ROM, Some(u32::MAX)), "unverified: *system bootloader"),
    ];
    check(|| Restart::specimen(ENTRY), |it| was_reset(&it, &part(F4)), rows);
    let mut in_rom = Restart::specimen(0x1800_0100);
    in_rom.reset_vector = None;
    says(was_reset(&in_rom, &part(N6)), "unverified: *always starts in its boot ROM");
}

#[test]
fn flash_has_to_hold_the_image_still_at_the_start() {
    let rows: &[Row<Restart>] = &[
        (|it| it.flash = vec![run(FLASH + 4, &[ENTRY | 1]), run(OUTSIDE, &[7])], "none"),
        (|it| it.flash = vec![run(INSIDE, &[0, 0x100])], "unverified: *differed at 0x08000125"),
    ];
    check(|| Restart::specimen(ENTRY), |it| changed_before_start(&Image::specimen(FLASH, b""), &it), rows);
}

#[test]
fn a_hold_has_ended_if_the_core_is_then_seen_not_halted() {
    let rows: &[Row<[Released; 2]>] = &[
        (|_| {}, "verified: the hold on A1 ended*running; the hold on B2 ended"),
        (|it| it[1].core_after = Some(CoreState::Halted), "failed Halted: probe B2"),
        (|it| it[1].core_after = None, "unverified: the hold on B2"),
        (|it| (it[0].held_by, it[1].held_by) = (None, None), "verified: no hold had to be ended"),
    ];
    check(|| ["A1", "B2"].map(Released::specimen), |it| released(&it), rows);
}

#[test]
fn power_was_cycled_if_it_went_and_came_back() {
    let rows: &[Row<PowerWatch>] = &[
        (|_| {}, "verified: the supply fell, and then it rose"),
        (|it| it.command_succeeded = false, "verified"),
        (|it| it.reached_the_core = false, "unverified: *nothing showed that the target lost power"),
        (|it| it.came_back = None, "failed NoTarget"),
        (|it| it.went = None, "unverified: *never seen without power"),
        (|it| (it.went, it.command_succeeded) = (None, false), "failed ToolFailed"),
    ];
    check(PowerWatch::specimen, |it| power_cycled(&it), rows);
}

#[test]
fn a_kernels_lists_have_to_agree() {
    let flawed = |is_damaged| Survey { flaw: Some("a link is bad".into()), is_damaged, ..Survey::default() };
    says(tasks_agree(&Survey::default(), false), "verified");
    says(tasks_agree(&flawed(true), false), "unverified: *likely damaged");
    says(tasks_agree(&flawed(false), false), "unverified: *kept changing");
    says(tasks_agree(&flawed(false), true), "unverified: *Save another dump");
}
