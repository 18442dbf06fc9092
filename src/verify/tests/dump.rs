use super::*;
use crate::program::dump::{ImageRecord, image_hash};
use crate::session::{AfterHalt, Saved, Snapshot};

fn constant() -> Sparse {
    sparse(FLASH, &[1, 0])
}

fn saved() -> Saved {
    let mut saved = Saved::specimen(sparse(CACHEABLE, &[7]));
    let (file_name, sha256) = ("app.elf".into(), image_hash(&constant()));
    saved.dump.record.image = Some(ImageRecord { file_name, sha256, doubt: None, loaded_elf_crc32: None });
    saved
}

fn image_of(saved: &mut Saved) -> &mut ImageRecord {
    saved.dump.record.image.as_mut().unwrap()
}

#[test]
fn a_snapshot_is_of_one_moment_and_leaves_the_core_as_it_was() {
    let rows: &[Row<Snapshot>] = &[
        (|_| {}, "verified: *halted after the last read*afterwards shows it running"),
        (|it| it.after = AfterHalt::Untouched, "verified: *halted already"),
        (|it| it.torn = Some("a reset".into()), "unverified: *one moment: a reset"),
        (|it| it.after = AfterHalt::Resumed(Some(CoreState::Halted)), "failed Halted"),
        (|it| it.after = AfterHalt::Resumed(Some(CoreState::NotSeenRunning)), "unverified: *not seen to"),
        (|it| it.after = AfterHalt::Resumed(None), "unverified: *not seen to"),
        (|it| it.after = AfterHalt::StopLost, "unverified: *stopped by itself"),
    ];
    check(Snapshot::specimen, |it| one_halt(&it), rows);
    lapses_with_a_reset(|| one_halt(&Snapshot::specimen()));
}

#[test]
fn a_torn_halt_shows_nothing_of_a_program_and_a_bad_resume_hides_no_failure() {
    let rows: &[Row<(Verdict, Snapshot)>] = &[
        (|_| {}, "verified: 1 word read$"),
        (|it| it.1.after = AfterHalt::StopLost, "unverified"),
        (|it| (it.0, it.1.after) = (trouble().into(), AfterHalt::StopLost), "failed"),
        (|it| (it.0, it.1.torn) = (trouble().into(), Some("a reset".into())), "unverified: *a reset"),
    ];
    check(|| (good(), Snapshot::specimen()), |(progress, it)| despite_halt(progress, &it), rows);
}

#[test]
fn a_dump_is_written_if_it_reads_back_the_same() {
    let rows: &[Row<Saved>] =
        &[(|_| {}, "verified: *900 bytes"), (|it| it.dump.memory = sparse(CACHEABLE, &[8]), "failed FileUnusable")];
    check(saved, |it| dump_written(&saved().dump, &it, &[Span::word(0x2000_0000)]), rows);
}

#[test]
fn a_dump_is_of_the_build_that_was_seen_to_run() {
    let rows: &[Row<Saved>] = &[
        (|_| {}, "verified: *was seen to run$"),
        (|it| it.dump.record.image = None, "unverified: *without an ELF"),
        (|it| image_of(it).sha256 = image_hash(&sparse(FLASH, &[2, 0])), "unverified: *another build than the app.elf"),
        (|it| image_of(it).doubt = Some("it differed".into()), "unverified: *it differed"),
        (|it| it.dump.memory = sparse(FLASH + 4, &[9]), "verified: *filled in after linking, at 0x08000004"),
    ];
    check(saved, |it| dump_is_of(&it, &constant()), rows);
}

#[test]
fn a_dump_names_at_most_six_places_that_were_filled_in() {
    let everywhere = |word| Sparse::from_runs((0..7).map(|page| run(FLASH + page * 0x100, &[word]))).unwrap();
    let mut saved = saved();
    (image_of(&mut saved).sha256, saved.dump.memory) = (image_hash(&everywhere(0)), everywhere(9));
    let said = said(Some(dump_is_of(&saved, &everywhere(0))));
    assert!(said.contains("0x08000500") && !said.contains("0x08000600"), "{said}");
}

#[test]
fn words_come_from_a_whole_dump_or_from_its_own_elf() {
    let rows: &[Row<(Saved, Readout, Span)>] = &[
        (|_| {}, "verified: *checksum is right$"),
        (|it| it.0.dump.record.image = None, "verified"),
        (|it| it.0.dump.record.torn = Some("a reset".into()), "unverified: the dump is torn"),
        (|it| it.1.data_cache_on = true, "unverified: the data cache"),
        (|it| it.2 = Span::word(RAM), "unverified: *was not read"),
        (|it| it.2 = Span::new(RAM, 0), "verified: *checksum is right$"),
        (|it| it.2 = Span::word(FLASH), "verified: *constant bytes are from the ELF"),
        (|it| (it.2, it.0.dump.record.image) = (Span::word(FLASH), None), "unverified: *without an ELF"),
    ];
    check(
        || (saved(), Readout::specimen(&[run(CACHEABLE, &[7]), run(FLASH, &[1])]), Span::word(CACHEABLE)),
        |(saved, readout, span)| dump_words(&saved, &readout, &[span], &constant(), &part(H7)),
        rows,
    );
}
