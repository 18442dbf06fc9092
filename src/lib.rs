pub mod base;
pub mod clt;
pub mod cortexm;
pub mod devicedb;
pub mod effects;
pub mod image;
pub mod settings;
pub mod svd;
