use super::*;
use crate::cortexm::{CPUID, PRIVATE_BUS};
use crate::program::code::Excerpt;
use crate::session::ReadBack;
use crate::session::decoder::Decoded;

#[test]
fn memory_holds_a_file_if_every_byte_read_back_equal() {
    let rows: &[Row<(Sparse, ReadBack)>] = &[
        (|_| {}, "verified: all 8 bytes of the image read back equal"),
        (
            |it| it.1.bytes = sparse(FLASH, &[1, 0x0900_0902]),
            "failed VerifyMismatch: 2 of the 8 bytes*0x08000005 in .text*{first_difference:0x08000005} {differing_bytes:2}",
        ),
        (|it| it.1.bytes = sparse(FLASH, &[1]), "failed VerifyMismatch: 4 of the 8"),
        (|it| it.0 = Sparse::default(), "unverified: *no bytes to compare"),
        (|it| it.1.bytes = sparse(FLASH, &[0, 0]), "failed VerifyMismatch"),
        (|it| (it.1.bytes, it.1.asleep) = (sparse(FLASH, &[0, 0]), true), "unverified: *sleeping core"),
        (|it| (it.1.bytes, it.1.asleep) = (sparse(FLASH, &[3, 0]), true), "failed VerifyMismatch"),
    ];
    check(
        || (sparse(FLASH, &[1, 2]), ReadBack::specimen(sparse(FLASH, &[1, 2]))),
        |(expected, read)| holds(&expected, &read, Expected::Image, |_| Some(".text")),
        rows,
    );
}

#[test]
fn only_the_blanks_that_were_filled_may_differ() {
    let filled = Filled { bytes: sparse(FLASH, &[9]), places: vec![("crc".into(), Span::word(FLASH))] };
    let held =
        |words| holds_but_for(filled.clone(), &sparse(FLASH, &[0, 2]), &ReadBack::specimen(sparse(FLASH, words)));
    says(held(&[9, 2]), "verified: *filled in after linking*all 4 bytes of the rest of the image");
    says(held(&[9, 3]), "failed VerifyMismatch");
    assert_eq!((held(&[9, 2]).filled_in(), good().filled_in()), (Some(&filled), None));
}

struct Read {
    readout: Readout,
    spans: Vec<Span>,
    part: Part,
}

fn read(address: u32, values: &[u32]) -> Read {
    let run = run(address, values);
    Read { spans: vec![run.span()], readout: Readout::specimen(&[run]), part: part(F4) }
}

impl Read {
    fn asleep(mut self) -> Self {
        self.readout.look.first_dhcsr = SLEEPING;
        self
    }

    fn between(mut self, witness: &[u32]) -> Self {
        self.readout.witness = witness.into();
        self
    }

    fn verdict(self) -> Verdict {
        words(&self.readout, &self.spans, &self.part)
    }
}

#[test]
fn words_count_if_they_were_read_past_no_cache() {
    let rows: &[Row<Read>] = &[
        (|_| {}, "verified: 3 words read"),
        (|it| it.spans = vec![Span::new(CACHEABLE + 1, 1), Span::word(CACHEABLE)], "verified: 1 word read"),
        (|it| it.spans.push(Span::new(RAM + 1, 0)), "verified: 3 words read"),
        (|it| it.spans.push(Span::word(RAM)), "unverified: *was not read"),
        (|it| it.readout.data_cache_on = true, "unverified: the data cache is on"),
    ];
    check(|| read(CACHEABLE, &[1, 2, 3]), Read::verdict, rows);
    let mut in_dtcm = read(RAM, &[1]);
    in_dtcm.readout.data_cache_on = true;
    says(in_dtcm.verdict(), "verified");
    lapses_with_a_reset(|| read(RAM, &[1]).verdict());
}

#[test]
fn a_read_is_unverified_if_sleep_could_explain_it() {
    const ASLEEP: &str = "unverified: what was read is what a sleeping core can give";
    let on = |id, read| Read { part: part(id), ..read };
    let mut halted = on(N6, read(RAM, &[0]));
    (halted.readout.look.first_dhcsr, halted.readout.look.dhcsr) = (HALTED, HALTED);
    let cases = [
        (read(RAM, &[0]), "verified"),
        (read(RAM, &[0]).asleep(), ASLEEP),
        (read(RAM, &[0, 1]).asleep(), "verified"),
        (read(CPUID, &[0]).asleep(), "verified"),
        (read(PRIVATE_BUS, &[0]).asleep(), "verified"),
        (read(RAM, &[0]).between(&[7, 7]), "verified"),
        (read(RAM, &[0]).between(&[7, 7]).asleep(), "unverified: only zeros*neighbour"),
        (read(RAM, &[0]).between(&[7]), "unverified: *no known word"),
        (read(RAM, &[0]).between(&[0, 0]), "unverified: *no known word"),
        // The known word shows a nap that DHCSR missed.
        (read(RAM, &[1, 0]).between(&[7, 0]), ASLEEP),
        (read(RAM, &[1, 0]).between(&[ASLEEP_WORD; 2]), ASLEEP),
        (read(RAM, &[1, 2]).between(&[7, 0]), "verified"),
        (read(RAM, &[ASLEEP_WORD]), "verified"),
        (read(RAM, &[ASLEEP_WORD]).asleep(), ASLEEP),
        (read(RAM, &[ASLEEP_WORD]).between(&[7, 0]), ASLEEP),
        (on(H7, read(RAM, &[ASLEEP_WORD])), ASLEEP),
        (on(H7, read(RAM, &[ASLEEP_WORD, 1])), "verified"),
        (on(N6, read(RAM, &[0])), "unverified: *no known word"),
        (on(N6, read(RAM, &[0, 1])), "verified"),
        (halted, "verified"),
    ];
    for (read, due) in cases {
        says(read.verdict(), due);
    }
}

#[test]
fn a_listing_is_the_targets_only_if_its_bytes_were_compared() {
    fn other(address: u32) -> Result<ReadBack, Failure> {
        Ok(ReadBack::specimen(sparse(address, &[8])))
    }
    fn same(address: u32) -> Result<ReadBack, Failure> {
        Ok(ReadBack::specimen(sparse(address, &[7])))
    }
    let rows: &[Row<(u32, Readout)>] = &[
        (|it| it.1.image = same(CACHEABLE), "verified: all 4 bytes of this listing"),
        (|it| it.1.image = Err(trouble()), "unverified: the listing is the ELF's alone"),
        (|it| it.1.image = other(CACHEABLE), "failed VerifyMismatch: *in .text > The listing is the ELF's."),
        (|it| (it.1.image, it.1.data_cache_on) = (other(CACHEABLE), true), "unverified: *data cache"),
        (|it| (it.1.image, it.1.data_cache_on) = (same(CACHEABLE), true), "unverified: *equal, but the data cache"),
        (|it| (it.0, it.1.image, it.1.data_cache_on) = (FLASH, same(FLASH), true), "verified"),
        (|it| (it.0, it.1.image, it.1.data_cache_on) = (FLASH, other(FLASH), true), "failed VerifyMismatch"),
    ];
    let listed = |(at, readout)| {
        let excerpt = Excerpt {
            function: None,
            at,
            section: ".text".into(),
            span: Span::word(at),
            bytes: vec![7, 0, 0, 0],
            pieces: Vec::new(),
            cut_before: false,
            cut_after: false,
            unmarked: false,
        };
        on_target(&excerpt, &readout, &part(H7))
    };
    check(|| (CACHEABLE, Readout::specimen(&[])), listed, rows);
    says(in_elf(&Decoded::specimen(Span::word(FLASH))), "verified: *4 bytes*no target was read");
    says(listed_from(&Image::specimen(FLASH, b"")), "verified: *no target was read");
}
