//! The catalog and the router.

mod bazaar;
mod commands;
mod executing;
mod finding;
mod hostile;
mod listing;
pub(crate) mod market;
mod purchasing;
mod scanning;
