//! What only `streamx local` needs.

pub mod demo;
mod reader;
mod sample;

pub use reader::SpoolReader;
