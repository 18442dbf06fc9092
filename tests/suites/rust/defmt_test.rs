//! A defmt-test suite for the bench's f407. The tests write what `limit` is to do over SCENARIO in a copy of the ELF.

#![no_std]
#![no_main]

use {cortex_m_rt as _, defmt_rtt as _, panic_probe as _};

static SCENARIO: [u8; 16] = *b"<scenario here>\0";

fn scenario() -> u8 {
    unsafe { core::ptr::read_volatile(core::hint::black_box(&SCENARIO).as_ptr()) }
}

#[defmt_test::tests]
mod tests {
    #[test]
    fn adds() {
        defmt::assert_eq!(1 + 1, 2);
    }

    #[test]
    #[ignore]
    fn later() {}

    #[test]
    fn limit() {
        defmt::assert!(super::scenario() != b'f', "too fast");
        assert!(super::scenario() != b'c', "by core");
    }

    #[test]
    fn last() {}
}
