//! "This image runs" in docs/verified.md.

use super::*;
use crate::program::health::Activity;
use crate::program::image::Format;
use crate::session::ledger::Moment;
use crate::session::restart::Restart;
use crate::session::watch::{LostLook, Origin, Watched};

const STRINGS: &[u8] = b"motor ready\0speed %d rpm now\0tick\0warmed\x00123456789\0packedfirst partpacked\0Panic\0";

struct Start {
    image: Image,
    part: Part,
    watched: Watched,
    after: Aftermath,
    events: Vec<Event>,
}

impl Start {
    fn healthy() -> Self {
        let watched = Watched::specimen(Restart::specimen(ENTRY), Look::specimen(&[INSIDE; 5]));
        let after = Aftermath { progress: Some(verified(Fact::GettingOn(Activity::Working))), ..Aftermath::default() };
        let mut image = Image::specimen(FLASH, STRINGS);
        // A page of settings, apart from the program.
        image.bytes = image.bytes.joined(&sparse(FLASH + 0x4000, &[1]));
        Self { image, part: part(F4), watched, after, events: vec![QUIET] }
    }

    /// It printed a string of its own, and then kept the debugger out.
    fn asleep() -> Self {
        let mut start = Self::healthy();
        (start.watched.looks, start.watched.lost_look) = (vec![], Some(LostLook::ShutOut(trouble())));
        start.after.progress = None;
        start.prints("motor ready\n");
        start
    }

    fn look(&mut self) -> &mut Look {
        &mut self.watched.looks[0]
    }

    fn at(&mut self, samples: &[u32]) -> &mut Self {
        self.watched.looks = vec![Look::specimen(samples)];
        self
    }

    fn in_ram(&mut self) -> &mut Self {
        (self.image, self.watched.origin) = (Image::specimen(RAM, STRINGS), Origin::Ram(Moment::default()));
        self
    }

    fn prints(&mut self, text: &str) {
        self.watched.heard = Heard::specimen(text);
    }

    fn runs(self) -> Verdict {
        image_runs(&self.image, &self.part, &self.watched, self.after, &Ledger::of(self.events))
    }

    fn keeps_running(self) -> Verdict {
        keeps_running(&self.part, &self.watched, self.after, &Ledger::of(self.events))
    }
}

fn crashed() -> Look {
    let mut look = Look::specimen(&[INSIDE]);
    look.exceptions[0] = Some(HARD_FAULT);
    look
}

#[test]
fn all_samples_lie_inside_the_image_or_some_do_and_it_printed() {
    let rows: &[Row<Start>] = &[
        (|_| {}, "verified: 5 of 5 PC samples inside it; it was not found in a wait; no fault*in the 2.0 s"),
        (|it| it.after.progress = None, "verified: 5 of 5 PC samples inside it$"),
        (|it| _ = it.at(&[INSIDE, RAM_FUNCTION]), "verified: 2 of 2"),
        (|it| it.at(&[0x0020_0120]).part = part(F7), "verified: 1 of 1"),
        (|it| _ = it.at(&[INSIDE, OUTSIDE]), "unverified: only 1 of 2"),
        (|it| it.at(&[INSIDE, OUTSIDE]).prints(NOISE), "unverified: only 1 of 2"),
        (|it| it.at(&[INSIDE, OUTSIDE]).prints("hi"), "verified: 1 of 2*text arrived after the start"),
        (|it| it.in_ram().at(&[OUTSIDE, RAM + 0x120]).prints("hi"), "verified: 1 of 2"),
        (|it| it.in_ram().at(&[RAM + 0x120, OUTSIDE]).prints("hi"), "unverified: the last PC sample, 0x08008000"),
        (
            |it| it.at(&[OUTSIDE]).after.handed_to = Some(OUTSIDE),
            "verified: *passed control to the program at 0x08008000",
        ),
        // A core that retires no instruction gives the same sample for ever.
        (|it| it.look().dhcsr = IDLE, "unverified: *no usable PC sample"),
        (|it| it.watched.lost_look = Some(LostLook::ToolFailed(trouble())), "unverified: *last look*unplugged"),
    ];
    check(Start::healthy, Start::runs, rows);
    lapses_with_a_reset(|| Start::healthy().runs());
    lapses_with_a_reset(|| {
        let mut start = Start::healthy();
        start.look().during = Some(Window::of(0, 0));
        start.watched.later_looks.push(Look::specimen(&[INSIDE]));
        start.runs()
    });
}

#[test]
fn a_core_that_is_elsewhere_fails_the_start_and_says_where() {
    let rows: &[Row<Start>] = &[
        (|it| it.at(&[OUTSIDE]).prints("motor ready"), "failed NotStarted: *0x08008000, outside it > *boot address"),
        (|it| it.at(&[OUTSIDE]).look().dhcsr = IDLE, "failed NotStarted"),
        (|it| _ = it.at(&[FLASH + 0x200]), "failed NotStarted"),
        (|it| _ = it.at(&[BOOT_ROM]), "failed NotStarted: *system bootloader > Check BOOT0"),
        (|it| _ = it.in_ram(), "failed NotStarted: *does not reset the target"),
        (
            |it| it.at(&[OUTSIDE]).look().exceptions.fill(Some(Exception::SYSTICK)),
            "failed NotStarted: *another program's",
        ),
        (|it| it.at(&[OUTSIDE]).after.progress = Some(trouble().into()), "failed NotStarted"),
        (|it| it.at(&[OUTSIDE]).events.push(Event::Sign(Sign::ExternalFlag)), "failed NotStarted"),
        // Only an ELF says what code is copied to RAM.
        (|it| _ = it.at(&[RAM]), "failed NotStarted"),
        (|it| it.at(&[RAM, 0x100]).image.format = Format::Hex, "unverified: *in RAM"),
        (|it| it.at(&[RAM, OUTSIDE]).image.format = Format::Hex, "failed NotStarted"),
        (|it| it.at(&[0x1_0000]).image.format = Format::Hex, "failed NotStarted"),
    ];
    check(Start::healthy, Start::runs, rows);
}

#[test]
fn a_crash_a_reset_a_wait_or_the_wrong_text_spoils_any_start() {
    let rows: &[Row<Start>] = &[
        (|it| it.watched.looks.insert(0, crashed()), "failed Fault"),
        (|it| it.watched.later_looks.push(crashed()), "failed Fault"),
        (|it| it.events.push(BIT), "failed ResetLoop: *reset bit was set > Look for a watchdog"),
        (|it| it.at(&[OUTSIDE]).events.push(BIT), "failed ResetLoop"),
        (|it| it.watched.crashes.push(crashed()), "verified"),
        (|it| it.prints("assertion \"n < 8\" failed: file \"main.c\""), "unverified: *n < 8*giving up"),
        (
            |it| (it.watched.crashes, it.events) = (vec![crashed()], vec![WATCHDOG]),
            "failed ResetLoop: *before that*HardFault",
        ),
        (|it| it.after.progress = Some(doubted()), "unverified: in doubt"),
        (|it| it.at(&[INSIDE, OUTSIDE]).after.progress = Some(doubted()), "unverified: in doubt"),
        (|it| it.after.progress = Some(trouble().into()), "failed ToolFailed"),
        (|it| it.watched.heard = Heard::specimen("ready").expecting("ready"), "verified: *match*`expect`"),
        (|it| it.watched.heard = Heard::specimen("boot").expecting("ready"), "unverified: *did not match"),
        (|it| it.watched.heard = Heard::specimen("oops").failing_on("oops"), "failed FailOnMatched"),
        (|it| it.watched.heard = Heard::specimen(NOISE).failing_on("oops"), "unverified: *unreadable"),
        (|it| it.watched.heard.trouble = Some(trouble()), "verified"),
    ];
    check(Start::healthy, Start::runs, rows);
    check(Start::healthy, Start::keeps_running, rows);
}

#[test]
fn with_no_pc_sample_a_halt_or_its_own_ticks_show_the_image() {
    let rows: &[Row<Start>] = &[
        (|it| _ = it.at(&[]), "unverified: *no usable PC sample, and it printed nothing"),
        (|it| it.at(&[]).watched.halted_at = Some(INSIDE), "verified: a halt found"),
        (|it| it.at(&[]).watched.halted_at = Some(RAM_FUNCTION), "verified: a halt found"),
        (|it| (it.at(&[]).watched.halted_at, it.part) = (Some(0x0020_0120), part(F7)), "verified: a halt found"),
        (|it| it.at(&[]).watched.halted_at = Some(OUTSIDE), "failed NotStarted"),
        (|it| it.at(&[OUTSIDE]).watched.halted_at = Some(INSIDE), "failed NotStarted"),
        (|it| it.at(&[]).after.is_ticking = true, "verified: *the core sleeps between"),
        (|it| (it.at(&[]).after.is_ticking, it.look().vtor) = (true, OUTSIDE), "unverified"),
        (|it| it.at(&[OUTSIDE]).after.is_ticking = true, "failed NotStarted"),
        (
            |it| {
                let mut missed = Restart::specimen(ENTRY);
                (missed.stopped.pc, missed.stopped.lr) = (INSIDE, ENTRY);
                (it.at(&[]).after.is_ticking, it.watched.origin) = (true, Origin::Reset(missed));
            },
            "failed ResetFailed",
        ),
        // The look has shown that there is no fault, whatever the text says.
        (|it| it.at(&[]).prints("motor ready, no panic"), "verified: *so the PC was not seen"),
    ];
    check(Start::healthy, Start::runs, rows);
}

#[test]
fn out_of_reach_it_takes_a_string_of_the_image_and_no_word_of_a_fault() {
    const NO_STRING: &str = "unverified: *holds no string of this image";
    let rows: &[Row<Start>] = &[
        (|_| {}, "verified: *reset vector*string \"motor ready\"*so faults and the PC were not seen"),
        (|it| it.prints("> motor ready, warmed <"), "verified: *string \"motor ready\""),
        (|it| it.prints("speed 12 rpm now"), "verified: *string \"rpm now\""),
        (|it| it.prints("> warmed <"), "verified: *string \"warmed\""),
        (|it| it.prints("tick\nfirst part\n"), "verified: *string \"first part\""),
        (|it| it.prints("tick\n"), NO_STRING),
        (|it| it.prints("123456789\n"), NO_STRING),
        (|it| it.prints("another program\n"), NO_STRING),
        (|it| it.prints(""), "unverified: *printed nothing readable"),
        (|it| it.prints("motor ready\nPanic\n"), "unverified: *its text says \"Panic\""),
        (|it| it.prints("motor ready\nfactory\n"), "unverified: *\"factory\"*another program may be running"),
        (|it| it.watched.heard.trouble = Some(trouble()), "unverified: *could not be read to the end"),
        (|it| _ = it.at(&[]), "verified"),
        (|it| _ = it.at(&[INSIDE]), "verified: *string"),
        (|it| _ = it.at(&[OUTSIDE]), "unverified: *last look at the core could not be had"),
        (|it| it.watched.lost_look = Some(LostLook::ToolFailed(trouble())), "unverified: *could not be had"),
        (
            |it| it.watched.origin = Origin::Reset(Restart::specimen(OUTSIDE)),
            "unverified: *another program boots first",
        ),
        (
            |it| {
                let mut missed = Restart::specimen(ENTRY);
                (missed.stopped.pc, missed.stopped.lr) = (INSIDE, ENTRY);
                it.watched.origin = Origin::Reset(missed);
            },
            "failed ResetFailed",
        ),
        (|it| it.in_ram().prints("motor ready, deadbeef\n"), "verified: console text"),
        (|it| it.in_ram().prints("motor ready\nfactory\n"), "unverified: *\"factory\", which is not in this image"),
    ];
    check(Start::asleep, Start::runs, rows);
}

#[test]
fn a_crash_that_any_later_read_has_seen_outdates_the_last_look() {
    for claim in [Start::runs, Start::keeps_running] {
        let sealed = |start, events: &[Event]| seal(claim(start), Some(&Ledger::of(events.to_vec())), None);
        says(sealed(Start::healthy(), &[QUIET, Event::Crash]).into_verdict(), "unverified: *seen just afterwards");

        let mut handled = Start::healthy();
        let after_it = Ledger::of([Event::Crash]).now();
        handled.look().during = Some(Window { from: after_it, to: after_it });
        says(sealed(handled, &[Event::Crash, QUIET]).into_verdict(), "verified");
    }
}

#[test]
fn after_a_plain_reset_whatever_boots_has_to_stay_up() {
    let rows: &[Row<Start>] = &[
        (|it| _ = it.at(&[OUTSIDE]), "verified: it was not found in a wait; no fault*watched$"),
        (|it| it.after.progress = None, "verified: no fault"),
        (|it| *it = Start::asleep(), "verified: *kept the debugger out"),
        (|it| (it.after.progress, it.watched.lost_look) = (None, Some(LostLook::ToolFailed(trouble()))), "unverified"),
        (|it| it.events = vec![BIT], "unverified: *reset again just after our reset"),
        (|it| (it.events, it.after.progress) = (vec![BIT], Some(doubted())), "unverified: in doubt"),
    ];
    check(Start::healthy, Start::keeps_running, rows);
    let unseen: &[Row<Start>] = &[
        (|it| it.prints(""), "unverified: *printed nothing readable"),
        (|it| it.prints("HardFault!\n"), "unverified: *says \"HardFault\""),
        (|it| it.watched.heard.trouble = Some(trouble()), "unverified: *could not be read to the end"),
    ];
    check(Start::asleep, Start::keeps_running, unseen);
    lapses_with_a_reset(|| Start::healthy().keeps_running());
}

#[test]
fn an_address_is_looked_up_in_the_view_of_flash_that_the_image_has() {
    let (image, part) = (Image::specimen(0x0020_0000, b""), part(F7));
    let found = [INSIDE, 0x0020_0120, FLASH + 0x200, RAM].map(|pc| loaded_address(&image, &part, pc));
    assert_eq!(found, [0x0020_0120, 0x0020_0120, FLASH + 0x200, RAM]);
}
