#![doc = include_str!("../README.md")]

mod app;
mod body;
#[cfg(feature = "client")]
pub mod client;
mod clock;
mod cors;
mod guard;
mod indexed;
mod paywall;
mod problem;
mod proxies;
mod routes;
#[cfg(feature = "client")]
mod seller;
mod server;
mod transport;

pub use app::{App, Builder};
pub use clock::SystemClock;
pub use cors::cors;
pub use indexed::Indexed;
pub use ipnet::IpNet;
pub use paywall::{Payment, PaywallLayer, Paywalled, Pricing};
#[cfg(feature = "client")]
pub use seller::{Guarded, SellerLayer};
pub use server::serve;
pub use transport::HttpTransport;
