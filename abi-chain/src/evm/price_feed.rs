//! The price of the gas coin, from a contract with Chainlink's interface.

use std::{sync::Arc, time::Duration};

use abi_core::{
    Amount, Clock, Timestamp,
    chain::ChainError,
    custody::{CoinPrice, PRICE_DECIMALS},
    logs::Logs,
};
use alloy_primitives::{Address, U256};
use alloy_sol_types::{SolCall, sol};
use async_trait::async_trait;
use futures_util::future::try_join;

/// A feed is updated at least daily.
const MAX_AGE: Duration = Duration::from_hours(25);

sol! {
    function decimals() returns (uint8);
    function latestRoundData()
        returns (uint80 round, int256 answer, uint256 startedAt, uint256 updatedAt, uint80 answeredIn);
}

/// An aggregator such as ETH / USD. An answer that is over 25 hours old, or not positive, is an error.
pub struct PriceFeed {
    node: Arc<dyn Logs>,
    contract: Address,
    clock: Arc<dyn Clock>,
}

impl PriceFeed {
    /// The feed at `contract`, on the network of `node`.
    pub fn new(node: Arc<dyn Logs>, contract: Address, clock: Arc<dyn Clock>) -> Self {
        Self { node, contract, clock }
    }

    async fn ask<C: SolCall>(&self, call: C) -> Result<C::Return, ChainError> {
        let answer = self.node.call(self.contract, call.abi_encode().into()).await?;
        C::abi_decode_returns(&answer).map_err(|_| unusable("is not an aggregator"))
    }
}

fn unusable(why: &str) -> ChainError {
    ChainError::Node(format!("the price feed {why}"))
}

#[async_trait]
impl CoinPrice for PriceFeed {
    async fn price(&self) -> Result<Amount, ChainError> {
        let (decimals, round) =
            try_join(self.ask(decimalsCall), self.ask(latestRoundDataCall)).await?;
        if self.clock.now().since(Timestamp::from_seconds(round.updatedAt.saturating_to()))
            > MAX_AGE
        {
            return Err(unusable("has not been updated for a day"));
        }
        let answer = Some(round.answer).filter(|it| it.is_positive());
        let price =
            answer.zip(PRICE_DECIMALS.checked_sub(decimals)).and_then(|(answer, places)| {
                answer.into_raw().checked_mul(U256::from(10u64.pow(places.into())))
            });
        price.map(Amount).ok_or_else(|| unusable("gives no positive price"))
    }
}
