//! Puts `abi` on HTTP: the routes, the paywall layer, a server, a guarded transport, and a client that pays.
//!
//! ```
//! # use std::sync::Arc;
//! # async fn run(
//! #     store: Arc<dyn abi_x402::settlement::Store>, chain: impl abi_core::Chain,
//! # ) -> Result<(), Box<dyn std::error::Error>> {
//! let app = abi_http::App::builder(store).chain(chain).build().await?;
//! tokio::spawn(app.workers);
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8787").await?;
//! abi_http::serve(listener, app.router, std::future::pending()).await;
//! # Ok(())
//! # }
//! ```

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
