//! A pool from a URL.

use std::{net::IpAddr, sync::Arc, time::Duration};

use abi_core::StoreError;
use deadpool_postgres::{
    Manager, Pool,
    tokio_postgres::{
        Config,
        config::{Host, SslMode},
    },
};
use rustls::{ClientConfig, RootCertStore, crypto::ring};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::Cause;

const CONNECTIONS: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Up to 8 connections to `url`, made when they are needed.
///
/// Beyond loopback it needs TLS, with a certificate for the host's name from one of the system's
/// roots or from those in `SSL_CERT_FILE`. `?sslmode=disable` and `?sslmode=require` override that.
pub fn pool(url: &str) -> Result<Pool, StoreError> {
    // Here `require` verifies, so it is what libpq means by these two.
    let url = ["sslmode=verify-full", "sslmode=verify-ca"]
        .iter()
        .fold(url.trim().to_owned(), |url, mode| url.replace(mode, "sslmode=require"));
    let mut config: Config = url.parse().map_err(|_| Cause::Url)?;
    if config.get_ssl_mode() == SslMode::Prefer {
        let is_local = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    let manager = Manager::new(config, MakeRustlsConnect::new(tls()));
    Ok(Pool::builder(manager).max_size(CONNECTIONS).build().expect("no time-out needs a runtime"))
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
fn tls() -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}
