pub mod audit;
pub mod local;
pub mod run;
pub mod tables;
