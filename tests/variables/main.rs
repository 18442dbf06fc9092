//! Variables by name, from programs built by real compilers.

mod against_gdb;
mod conditions;
mod damage;
mod fixture;
mod names;
mod paths;
mod values;
mod writing;
