//! An embedded-test suite for the bench's f407, with a test for each way to end.

#![no_std]
#![no_main]

use {cortex_m as _, cortex_m_rt as _, defmt_rtt as _};

#[embedded_test::tests]
mod tests {
    use core::hint::black_box;

    #[test]
    fn good_adds() {
        defmt::info!("adding");
    }

    #[test]
    #[should_panic]
    fn good_refuses() {
        assert!(black_box(false));
    }

    #[test]
    #[ignore]
    fn good_later() {}

    #[test]
    fn bad_limit() {
        assert!(black_box(false), "too fast");
    }

    #[test]
    #[should_panic]
    fn bad_calm() {}

    #[test]
    #[should_panic]
    fn bad_pointer() {
        black_box(unsafe { core::ptr::read_volatile(0x7000_0000 as *const u32) });
    }

    #[test]
    #[timeout(1)]
    fn bad_wait() {
        let mut turns = 0u32;
        while black_box(turns) != u32::MAX {
            turns += 1;
        }
    }
}
