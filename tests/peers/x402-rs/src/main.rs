//! Serves x402-rs as its README does, with receipt polling at 100 ms and its quickest gas estimates.

use std::{collections::HashMap, env, error::Error, sync::Arc, time::Duration};

use alloy_provider::Provider;
use serde_json::{Value, from_value, json};
use x402_chain_eip155::{
    V2Eip155Exact,
    chain::{
        Eip155ChainProvider, Eip155ChainReference, Eip155MetaTransactionProvider,
        config::Eip155ChainConfig,
    },
};
use x402_facilitator_local::{FacilitatorLocal, handlers};
use x402_types::{
    chain::{ChainId, ChainProviderOps, ChainRegistry, FromConfig},
    scheme::{
        SchemeBlueprints, SchemeRegistry, X402SchemeFacilitator, X402SchemeFacilitatorBuilder,
    },
};

/// The registry lends its provider to a scheme, which wants to own one; x402-rs leaves it to the
/// binary to bridge the two with a type of its own.
struct Chain(Arc<Eip155ChainProvider>);

impl ChainProviderOps for Chain {
    fn signer_addresses(&self) -> Vec<String> {
        self.0.signer_addresses()
    }

    fn chain_id(&self) -> ChainId {
        self.0.chain_id()
    }
}

impl X402SchemeFacilitatorBuilder<&Chain> for V2Eip155Exact {
    fn build(
        &self,
        chain: &Chain,
        config: Option<Value>,
    ) -> Result<Box<dyn X402SchemeFacilitator>, Box<dyn Error>> {
        self.build(Arc::clone(&chain.0), config)
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let config = Eip155ChainConfig {
        chain_reference: Eip155ChainReference::new(env::var("CHAIN_ID")?.parse()?),
        inner: from_value(json!({
            "signers": [env::var("RELAYER_KEY")?],
            // Estimates gas on the latest block. By default it uses the pending one, which anvil
            // builds anew for each estimate.
            "flashblocks": true,
            "rpc": [{ "http": env::var("RPC_URL")? }],
        }))?,
    };
    let provider = Eip155ChainProvider::from_config(&config).await?;
    provider.inner().client().set_poll_interval(Duration::from_millis(100));

    let chain = Chain(Arc::new(provider));
    let chains = ChainRegistry::new(HashMap::from([(config.chain_id(), chain)]));
    let blueprints = SchemeBlueprints::<Chain>::new().and_register(V2Eip155Exact);
    let schemes = from_value(json!([{ "id": "v2-eip155-exact", "chains": "eip155:*" }]))?;
    let facilitator = FacilitatorLocal::new(SchemeRegistry::build(chains, blueprints, &schemes));

    let app = handlers::routes().with_state(Arc::new(facilitator));
    let listener = tokio::net::TcpListener::bind(env::var("LISTEN")?).await?;
    Ok(axum::serve(listener, app).await?)
}
