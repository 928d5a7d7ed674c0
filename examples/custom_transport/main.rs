//! A `Transport` of one's own, written against the public API alone. Every RPC call of a payment
//! goes through it. This one adds a provider's token, and counts the calls.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use abi_chain::evm::{EvmChain, EvmConfig, LocalKey, signing_hash};
use abi_core::{
    B256, Chain, Transfer, Transport, U256, async_trait,
    transport::{Exchange, TransportError},
};
use abi_devnet::{Devnet, address_of, sign, test_key};
use abi_http::{App, SystemClock};
use abi_x402::settlement::Purpose;
use anyhow::{Context, ensure};
use axum::{
    body::Bytes,
    http::{HeaderValue, Response, header::AUTHORIZATION},
};

struct Metered {
    /// `HttpTransport::new()` on a real network. Wrapping it keeps its time-outs and address guard.
    inner: Arc<dyn Transport>,
    token: HeaderValue,
    calls: AtomicUsize,
}

#[async_trait]
impl Transport for Metered {
    async fn send(&self, mut exchange: Exchange) -> Result<Response<Bytes>, TransportError> {
        // Any other URL may be a stranger's.
        if exchange.operator_chosen {
            exchange.request.headers_mut().insert(AUTHORIZATION, self.token.clone());
        }
        self.calls.fetch_add(1, Relaxed);
        self.inner.send(exchange).await
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let devnet = Devnet::usdc().await?;
    let token = HeaderValue::from_static("Bearer example");
    let transport = Arc::new(Metered { inner: devnet.transport(), token, calls: 0.into() });

    let config =
        EvmConfig::new(devnet.url(), devnet.token().address, LocalKey::from_bytes(test_key(9))?);
    let chain = EvmChain::connect(config, transport.clone(), Arc::new(SystemClock)).await?;
    let (usdc, shop) = (chain.assets()[0].clone(), address_of(test_key(20)));
    let app =
        App::builder(Arc::new(abi_store_sqlite::temporary().await?)).chain(chain).build().await?;
    tokio::spawn(app.workers);

    let mut transfer = Transfer {
        network: usdc.network.clone(),
        asset: usdc.address,
        from: address_of(test_key(0)).into(),
        to: shop.into(),
        amount: 10_000.into(),
        valid_after: U256::ZERO,
        valid_before: U256::MAX,
        nonce: B256::with_last_byte(1),
        signature: Default::default(),
    };
    let hash = signing_hash(&usdc, &transfer).context("not an EVM transfer")?;
    transfer.signature = sign(test_key(0), hash)?.as_bytes().into();

    transport.calls.store(0, Relaxed);
    app.facilitator.settler().settle(&Arc::new(transfer), &Purpose::new("example", "")).await?;
    ensure!(devnet.balance(shop).await? == 10_000, "the shop was not paid");
    println!("paid, with {} RPC calls", transport.calls.load(Relaxed));
    Ok(())
}

#[test]
fn a_payment_goes_through_it() -> anyhow::Result<()> {
    main()
}
