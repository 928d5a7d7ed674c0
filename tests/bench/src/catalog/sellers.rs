//! The endpoints that the listings name. All are ports that the harness holds until it ends.

use std::{
    future::pending,
    net::{Ipv4Addr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use alloy_primitives::Address;
use anyhow::Result;
use axum::{Router, extract::Path, http::StatusCode, routing::post};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::{runtime, time::sleep};

use crate::{accounts, payments};

/// The scanner asks an origin two things at a time, so this many allow it 1,000 scans a second.
pub(super) const ORIGINS: usize = 100;
pub(super) const DELAY: Duration = Duration::from_millis(200);

/// From 0.001 to 1 USDG in atomic units, and more often low than high.
pub(super) fn price(number: usize) -> u64 {
    1000f64.powf(1.0 + (number * 7919 % 1009) as f64 / 1009.0) as u64
}

pub(super) fn challenge(number: usize, payee: Address) -> Value {
    json!({ "x402Version": 2, "accepts": [payments::requirements(payee, price(number), 300)] })
}

pub(super) struct Origin {
    pub(super) url: String,
    pub(super) payee: Address,
}

pub(super) struct Sellers {
    origins: Vec<Origin>,
    /// By the endpoint's number.
    answers: Arc<[AtomicU32]>,
}

impl Sellers {
    /// They get a thread of their own, or their work would count in the latency that the harness sees.
    pub(super) fn start(endpoints: usize) -> Result<Self> {
        let answers: Arc<[_]> = (0..endpoints).map(|_| AtomicU32::new(0)).collect();
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let mut origins = Vec::new();
        for index in 0..ORIGINS {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            let payee = accounts::named(&format!("seller {index}")).address;
            origins.push(Origin { url: format!("http://{}", listener.local_addr()?), payee });
            let answers = Arc::clone(&answers);
            let answer = move |Path(number): Path<usize>| async move {
                sleep(DELAY).await;
                answers[number].fetch_add(1, Relaxed);
                let header = BASE64_STANDARD.encode(challenge(number, payee).to_string());
                (StatusCode::PAYMENT_REQUIRED, [("payment-required", header)], "{}")
            };
            let router = Router::new().route("/{number}", post(answer));
            let _inside = runtime.enter();
            runtime.spawn(abi_http::serve(
                tokio::net::TcpListener::from_std(listener)?,
                router,
                pending(),
            ));
        }
        thread::spawn(move || runtime.block_on(pending::<()>()));
        Ok(Self { origins, answers })
    }

    /// Where the endpoint with this number is.
    pub(super) fn origin(&self, number: usize) -> &Origin {
        &self.origins[number % ORIGINS]
    }

    /// Whether each endpoint has answered exactly this often, since this was last asked.
    pub(super) fn each_answered(&self, times: u32) -> bool {
        self.answers.iter().filter(|it| it.swap(0, Relaxed) != times).count() == 0
    }
}
