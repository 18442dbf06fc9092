//! Register look-up, the read-effect registry and the write check.

#![cfg(test)]

mod cache;
mod choosing;
mod corpus;
mod effects;
mod fixture;
mod lookup;
mod parsing;
mod writes;
