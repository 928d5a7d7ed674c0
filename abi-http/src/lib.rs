//! Serves and calls x402 over HTTP.

mod clock;
mod guard;
mod server;
mod transport;

pub use clock::SystemClock;
pub use server::serve;
pub use transport::HttpTransport;
