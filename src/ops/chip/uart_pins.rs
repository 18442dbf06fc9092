//! The TX pins of the UARTs that boards use as consoles, from the datasheets' tables of alternate functions.
//!
//! An SVD file does not have these. A UART is listed with all its TX pins in the series or not at all.

use super::buses::Series;

/// The port's letter, the pin and the alternate function.
pub type UartPin = (char, u32, u32);

pub fn of(series: Series, uart: &str) -> &'static [UartPin] {
    use Series::{F4, G0, H7};
    match (series, uart) {
        (F4, "USART1") => &[('A', 9, 7), ('A', 15, 7), ('B', 6, 7)],
        (F4 | H7, "USART2") => &[('A', 2, 7), ('D', 5, 7)],
        (F4 | H7, "USART3") => &[('B', 10, 7), ('C', 10, 7), ('D', 8, 7)],
        (F4, "USART6") => &[('A', 11, 8), ('C', 6, 8), ('G', 14, 8)],
        (G0, "USART1") => &[('A', 9, 1), ('B', 6, 0), ('C', 4, 1)],
        (G0, "USART2") => &[('A', 2, 1), ('A', 14, 1), ('D', 5, 0)],
        (G0, "LPUART1") => &[('A', 2, 6), ('B', 11, 1), ('C', 1, 1)],
        (H7, "USART1") => &[('A', 9, 7), ('B', 6, 7), ('B', 14, 4)],
        (H7, "USART6") => &[('C', 6, 7), ('G', 14, 7)],
        (H7, "LPUART1") => &[('A', 9, 3), ('B', 6, 8)],
        _ => &[],
    }
}
