//! Start-up: everything that can be checked before the first payment is.

use std::sync::Arc;

use abi_core::{Clock, Network, Notes, Transport};

use super::contracts::MULTICALL3;
use super::gas::{self, GasRules};
use super::lens::Survey;
use super::rpc::{ChainId, Rpc};
use super::{ConnectError, EvmChain, EvmConfig, status, token};

impl EvmChain {
    /// Checks the configuration against the chain, and learns each token's signing domain.
    ///
    /// At least one of the RPC URLs must answer.
    pub async fn connect(
        config: EvmConfig,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, ConnectError> {
        config.check()?;
        let rpc = Rpc::connect(
            &config.rpc_urls,
            config.chain_id.map(ChainId::new),
            &transport,
            clock.clone(),
        )
        .await?;
        let network = Network::evm(rpc.chain.id());
        let head = status::latest_header(&rpc).await?;
        head.base_fee_per_gas.ok_or(ConnectError::NoBaseFee)?;

        let (mut tokens, mut assets) = (Vec::new(), Vec::new());
        for asset in &config.assets {
            let (token, asset) = token::discover(&rpc, asset).await?;
            // A node that cannot run the lens could serve no payment.
            Survey::new(&token).run(&rpc).await?;
            tokens.push(token);
            assets.push(asset);
        }

        let has_multicall = token::has_code(&rpc, MULTICALL3).await?;
        if !has_multicall {
            tracing::warn!(%network, "no Multicall3: each payment will take a transaction");
        }
        let data_gas = gas::measure_data_gas(&rpc).await?;
        let gas_rules = GasRules::new(head.gas_limit.to(), data_gas, clock.now());
        Ok(Self {
            config,
            rpc,
            clock,
            network,
            assets,
            tokens,
            has_multicall,
            gas_rules,
            delegated: Notes::default(),
            searches: Notes::default(),
        })
    }
}
