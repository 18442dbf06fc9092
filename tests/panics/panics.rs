//! Panics at once, with a handler that only loops, as the crate panic-halt has. For the bench's f407.

#![no_std]
#![no_main]

use core::hint::black_box;

#[inline(never)]
fn read_sensor(channels: &[u8], channel: usize) -> u8 {
    *channels.get(channel).unwrap() // fails here
}

#[unsafe(no_mangle)]
extern "C" fn reset() -> ! {
    loop {
        black_box(read_sensor(black_box(&[1, 2, 3]), black_box(3)));
    }
}

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
    }
}
