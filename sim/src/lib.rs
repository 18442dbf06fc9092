//! Virtual STM32 boards and stand-ins for ST's programs.
