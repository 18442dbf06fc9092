#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    stlink_witness_fuzz::openocd_replies(input);
});
