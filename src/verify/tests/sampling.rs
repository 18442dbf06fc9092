use super::*;
use crate::cortexm::FaultRegisters;
use crate::session::readout::Burst;

const UNALIGNED: FaultRegisters = FaultRegisters { cfsr: 1 << 24, hfsr: 0, mmfar: 0, bfar: 0 };

/// Two looks and what lay between them.
type Series = (Readout, Event, Readout);

fn series() -> Series {
    let mut later = Readout::specimen(&[]);
    later.look.during = Some(Window::of(2, 2));
    (Readout::specimen(&[]), QUIET, later)
}

fn sampled((first, between, second): Series) -> SampleCheck {
    let (mut samples, ledger) = (SampleCheck::default(), Ledger::of([QUIET, between]));
    for readout in [first, second] {
        samples.observe(&readout, &ledger);
        samples.count(good().during(readout.look.during));
    }
    samples
}

#[test]
fn a_reset_a_new_fault_or_a_halt_cuts_a_series_short() {
    let rows: &[Row<Series>] = &[
        (|_| {}, "verified: 2 sample(s)"),
        (|it| it.1 = BIT, "unverified: the target was reset during the sampling"),
        (|it| it.1 = Event::Doubt(ledger::Gap::TraceUnitOff), "unverified: *TRCENA was cleared"),
        (|it| it.2.look.dhcsr = HALTED, "unverified: the program failed during the sampling: the core is halted"),
        (|it| it.2.look.faults = Some(UNALIGNED), "unverified: *unaligned*{fault:{cfsr:0x01000000"),
        (|it| (it.0.look.faults, it.2.look.faults) = (Some(UNALIGNED), Some(UNALIGNED)), "verified"),
    ];
    check(series, |it| sampled(it).verdict(), rows);
    lapses_with_a_reset(|| sampled(series()).verdict());
    says(SampleCheck::default().verdict(), "unverified: no sample");
}

#[test]
fn a_fault_from_before_is_told_apart_from_an_upset() {
    let mut series = series();
    series.0.look.faults = Some(UNALIGNED);
    let mut samples = sampled(series);
    assert_eq!(samples.trouble_before().map(|it| it.kind), Some(ErrorKind::Fault));
    assert_eq!(samples.latest().and_then(|look| look.during), Some(Window::of(2, 2)));
    samples.require(good());
    assert!(samples.upset().is_none());
    samples.require(doubted());
    samples.require(good());
    assert!(matches!(samples.upset(), Some(Upset::Displaced(_))));
    says(samples.verdict(), "unverified: after 2 sample(s), in doubt");
}

#[test]
fn one_doubted_sample_spoils_the_series() {
    fn halted() -> Burst {
        let mut burst = Burst::specimen(&[u32::MAX; 3]);
        burst.readout.look.dhcsr = HALTED;
        burst
    }
    let rows: &[Row<SampleCheck>] = &[
        (|it| it.count(doubted()), "unverified: in 1 of 3 samples, in doubt"),
        (|it| it.count(trouble().into()), "unverified: in 1 of 3 samples, unplugged"),
        (|it| it.count_burst(&Burst::specimen(&[INSIDE, u32::MAX, INSIDE])), "verified: 5 sample(s)"),
        (
            |it| it.count_burst(&Burst::specimen(&[INSIDE, 0, INSIDE])),
            "unverified: in 1 of 5 samples, DWT_PCSR read zero",
        ),
        (|it| it.count_burst(&halted()), "unverified: in 3 of 5 samples, the core was halted"),
    ];
    check(|| sampled(series()), |it| it.verdict(), rows);
}

#[test]
fn a_series_needs_both_a_look_and_a_sample_and_a_profile_an_address() {
    let (mut looked, mut counted) = (SampleCheck::default(), SampleCheck::default());
    looked.observe(&Readout::specimen(&[]), &Ledger::EMPTY);
    counted.count(good());
    says(looked.verdict(), "unverified: no sample");
    says(counted.verdict(), "unverified: no sample");
    says(has_addresses([0, u32::MAX].into_iter()), "unverified");
    says(has_addresses([0, INSIDE].into_iter()), "verified: *1 address");
}
