//! The catalog and the router.

mod bazaar;
mod commands;
mod executing;
mod finding;
mod hostile;
mod listing;
mod market;
mod purchasing;
mod scanning;
