//! The agent protocol's reference contracts. They have not been audited: keep real money away.
//!
//! Amounts are atomic units.

pub mod calls;
mod demo;

use abi_agents::{AgentId, Deployment};
use alloy_primitives::{Address, B256, U256};
use alloy_sol_types::{SolCall, SolValue};

use self::calls::{Coin, Pool, ProtocolTreasury, Registry, Staking, Treasury};
pub use self::demo::DEMO_SECONDS;
use crate::{Devnet, Error, address_of, contracts};

/// One whole USDG.
pub const USDG: u128 = 10u128.pow(6);
/// One whole ABI, ether, or token of an agent.
pub const WHOLE: u128 = 10u128.pow(18);

/// The contracts, on one chain.
#[derive(Clone)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each address is named after its contract")]
pub struct Protocol {
    pub devnet: Devnet,
    /// The key that deployed them, and governs them.
    pub owner: B256,
    pub start_block: u64,
    pub abi_token: Address,
    pub abi_pool: Address,
    pub registry: Address,
    pub staking: Address,
    pub arenas: Address,
    pub treasury: Address,
    pub pons_fee_splitter: Address,
}

/// An agent that has been launched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each address is named after its contract")]
pub struct Agent {
    pub id: AgentId,
    pub operator: Address,
    pub token: Address,
    pub pool: Address,
    pub treasury: Address,
}

fn whole(tokens: u128) -> U256 {
    U256::from(tokens * WHOLE)
}

impl Protocol {
    /// Deploys them, with the devnet's token as USDG. It takes gas, and no USDG.
    ///
    /// Of a billion ABI, a tenth goes to its pool at 0.01 USDG, a tenth to the arenas, and a
    /// hundredth to grants of up to 250,000 a week. The owner keeps the rest, and half the creator fees.
    pub async fn deploy(devnet: &Devnet, owner: B256) -> Result<Self, Error> {
        let (usdg, start_block) = (devnet.token().address, devnet.block_number().await?);
        let create = |code, arguments| devnet.create(owner, code, arguments);
        let coin = ("ABI".to_owned(), "ABI".to_owned(), whole(1_000_000_000));
        let abi_token = create(contracts::COIN, coin.abi_encode_params()).await?;
        let pool = (usdg, abi_token, U256::from(1_000_000 * USDG));
        let abi_pool = create(contracts::POOL, pool.abi_encode()).await?;
        let treasury = create(contracts::PROTOCOL_TREASURY, abi_pool.abi_encode()).await?;
        let registry = create(contracts::REGISTRY, (usdg, treasury).abi_encode()).await?;
        let splitter = (address_of(owner), treasury, 5_000_u16);
        let protocol = Self {
            staking: create(contracts::STAKING, (abi_token, registry).abi_encode()).await?,
            arenas: create(contracts::ARENAS, (abi_token, registry).abi_encode()).await?,
            pons_fee_splitter: create(contracts::PONS_FEE_SPLITTER, splitter.abi_encode()).await?,
            devnet: devnet.clone(),
            owner,
            start_block,
            abi_token,
            abi_pool,
            registry,
            treasury,
        };
        for to in [abi_pool, protocol.arenas] {
            protocol
                .govern(abi_token, Coin::transferCall { to, value: whole(100_000_000) })
                .await?;
        }
        protocol.govern(abi_pool, Pool::seedCall).await?;
        protocol.govern(abi_pool, Pool::openCall).await?;
        protocol.govern(registry, Registry::setArenasCall { arenas: protocol.arenas }).await?;
        protocol.govern(treasury, ProtocolTreasury::setRegistryCall { registry }).await?;
        protocol
            .govern(abi_token, Coin::approveCall { spender: treasury, value: U256::MAX })
            .await?;
        let budget = ProtocolTreasury::budgetGrantsCall::new((whole(250_000), whole(10_000_000)));
        protocol.govern(treasury, budget).await?;
        Ok(protocol)
    }

    /// What an indexer needs to know.
    pub fn deployment(&self) -> Deployment {
        let contracts = [
            ("abiToken", self.abi_token),
            ("abiPool", self.abi_pool),
            ("registry", self.registry),
            ("staking", self.staking),
            ("arenas", self.arenas),
            ("protocolTreasury", self.treasury),
            ("ponsFeeSplitter", self.pons_fee_splitter),
        ];
        Deployment {
            chain_id: self.devnet.chain_id(),
            start_block: self.start_block,
            usdg: self.devnet.token().address,
            abi_route: None,
            contracts: contracts.map(|(name, address)| (name.to_owned(), address)).into(),
        }
    }

    /// Makes a call as the owner.
    pub async fn govern(&self, contract: Address, call: impl SolCall) -> Result<B256, Error> {
        self.devnet.execute(self.owner, contract, call).await
    }

    /// Launches an agent whose name is its ticker. Arena 0 is none.
    pub async fn launch(
        &self,
        operator: B256,
        ticker: &str,
        metadata_uri: &str,
        buyback_bps: u16,
        arena: u32,
    ) -> Result<Agent, Error> {
        let launch = (ticker.into(), ticker.into(), metadata_uri.into(), buyback_bps, arena);
        self.devnet.execute(operator, self.registry, Registry::launchCall::new(launch)).await?;
        let id = Registry::idOfCall { ticker: ticker.into() };
        self.agent(self.devnet.call(self.registry, id).await?).await
    }

    /// An agent's contracts, as the registry has them.
    pub async fn agent(&self, id: AgentId) -> Result<Agent, Error> {
        let found = self.devnet.call(self.registry, Registry::agentsCall { id }).await?;
        let Registry::agentsReturn { operator, token, pool, treasury, .. } = found;
        Ok(Agent { id, operator, token, pool, treasury })
    }

    /// Pays for a call, with a plain transfer to the treasury.
    pub async fn pay(&self, payer: B256, agent: &Agent, usdg: u128) -> Result<B256, Error> {
        let transfer = Coin::transferCall { to: agent.treasury, value: U256::from(usdg) };
        self.devnet.execute(payer, self.devnet.token().address, transfer).await
    }

    /// Makes a treasury split what it has been paid.
    pub async fn sync(&self, agent: &Agent) -> Result<B256, Error> {
        self.govern(agent.treasury, Treasury::syncCall).await
    }

    /// Buys a pool's token, at any price.
    pub async fn buy(&self, trader: B256, pool: Address, usdg: u128) -> Result<B256, Error> {
        let buy = Pool::buyCall::new((U256::from(usdg), U256::ZERO));
        self.spend(trader, self.devnet.token().address, usdg, pool, buy).await
    }

    /// Sells an agent's token, at any price.
    pub async fn sell(&self, trader: B256, agent: &Agent, tokens: u128) -> Result<B256, Error> {
        let sell = Pool::sellCall::new((U256::from(tokens), U256::ZERO));
        self.spend(trader, agent.token, tokens, agent.pool, sell).await
    }

    /// Stakes ABI on an agent.
    pub async fn stake(&self, staker: B256, agent: &Agent, abi: u128) -> Result<B256, Error> {
        let stake = Staking::stakeCall::new((agent.id, U256::from(abi)));
        self.spend(staker, self.abi_token, abi, self.staking, stake).await
    }

    /// Lets a contract take `amount` of `token`, and then calls it.
    async fn spend(
        &self,
        key: B256,
        token: Address,
        amount: u128,
        spender: Address,
        call: impl SolCall,
    ) -> Result<B256, Error> {
        self.devnet
            .execute(key, token, Coin::approveCall { spender, value: U256::from(amount) })
            .await?;
        self.devnet.execute(key, spender, call).await
    }
}
