//! The decoder for the reference contracts, which `abi deploy` puts on a chain.

use abi_core::{Address, Amount, chain::Plan, logs::Log};
use alloy_sol_types::{SolCall, SolEventInterface, sol};

use self::Contracts::ContractsEvents as Logged;
use crate::{
    AgentId, Decoder, Deployment, DeploymentError, Event,
    event::{ABI_POOL, Arena, Emitter, Epoch, Launch, Reserves, Standing},
};

/// A split and a first buyback take about 330,000 with the test token. Real USDG costs more.
const SYNC_GAS: u64 = 600_000;

sol! {
    #[allow(clippy::too_many_arguments, reason = "an event has as many as its contract gives it")]
    interface Contracts {
        struct ArenaState {
            string skill; uint64 startedAt; uint32 epochLength; uint256 emissionsPerDay;
            uint16 qualifyScore; bool active; uint32 validators;
        }

        event Launched(
            uint32 indexed id, address indexed operator, address token, address pool, address treasury,
            uint32 arenaId, uint16 buybackBps, string name, string ticker
        );
        event MetadataSet(uint32 indexed id, string uri);
        event Qualified(uint32 indexed id);
        event ProtocolFeeSet(uint16 bps);
        event Seeded(uint256 usdgReserve, uint256 tokenReserve);
        event Swap(
            address indexed trader, bool isBuy, uint256 usdg, uint256 tokens, uint256 usdgReserve,
            uint256 tokenReserve
        );
        event Revenue(uint256 protocolFee, uint256 buyback, uint256 operatorShare);
        event Buyback(uint256 usdgIn, uint256 tokensBurned);
        event StakeChanged(uint32 indexed agentId, address indexed staker, uint256 stakedOnAgent);
        event ArenaSet(uint32 indexed id, ArenaState arena);
        event EpochFinalized(
            uint32 indexed id, uint64 epoch, uint256 emitted, uint32[] agentIds, uint16[] scores,
            uint256[] rewards
        );
        event GrantBudget(uint256 weeklyCap, uint256 funds);
        event Granted(uint32 indexed agentId, uint256 amount, string reasonURI);
        event AbiBought(uint256 usdgIn, uint256 ethIn, uint256 abiOut);
        event Harvested(uint256 toTeam, uint256 toProtocol);

        function sync();
    }
}

/// The [`Decoder`] for the reference contracts.
#[derive(Debug, Clone)]
pub struct Reference {
    contracts: Vec<Address>,
}

impl Reference {
    /// It needs a `registry`. Any other contract may be absent.
    pub fn new(deployment: &Deployment) -> Result<Self, DeploymentError> {
        let optional = ["abiPool", "staking", "arenas", "protocolTreasury", "ponsFeeSplitter"];
        let mut contracts = vec![deployment.contract("registry")?];
        contracts.extend(optional.into_iter().filter_map(|name| deployment.contract(name).ok()));
        Ok(Self { contracts })
    }
}

impl Decoder for Reference {
    fn name(&self) -> &str {
        "reference 1"
    }

    fn contracts(&self) -> Vec<Address> {
        self.contracts.clone()
    }

    fn decode(&self, emitter: Emitter, log: &Log) -> Vec<Event> {
        let agent = match emitter {
            Emitter::Protocol => ABI_POOL,
            Emitter::Pool(agent) | Emitter::Treasury(agent) => agent,
        };
        let logged = Logged::decode_raw_log(log.data.topics(), &log.data.data);
        logged.map(|logged| meaning(logged, agent)).into_iter().collect()
    }

    fn sync(&self, treasury: Address) -> Option<Plan> {
        let calls = vec![(treasury.into(), Contracts::syncCall::SELECTOR.into())];
        Some(Plan { calls, gas: SYNC_GAS, alone: false })
    }
}

/// `agent` owns the pool or treasury that logged it.
fn meaning(logged: Logged, agent: AgentId) -> Event {
    let reserves = |usdg, tokens| Reserves { usdg: Amount(usdg), tokens: Amount(tokens) };
    match logged {
        Logged::Launched(it) => Event::Launched(Box::new(Launch {
            id: it.id,
            name: it.name,
            ticker: it.ticker,
            operator: it.operator,
            token: it.token,
            pool: it.pool,
            treasury: it.treasury,
            arena: Some(it.arenaId).filter(|id| *id != 0),
            buyback_bps: it.buybackBps,
        })),
        Logged::MetadataSet(it) => Event::MetadataSet { agent: it.id, uri: it.uri },
        Logged::Qualified(it) => Event::Qualified { agent: it.id },
        Logged::ProtocolFeeSet(it) => Event::FeeSet { bps: it.bps },
        Logged::Seeded(it) => {
            Event::Priced { agent, reserves: reserves(it.usdgReserve, it.tokenReserve) }
        }
        Logged::Swap(it) => Event::Swap {
            agent,
            trader: it.trader,
            is_buy: it.isBuy,
            usdg: Amount(it.usdg),
            tokens: Amount(it.tokens),
            reserves: Box::new(reserves(it.usdgReserve, it.tokenReserve)),
        },
        Logged::Revenue(it) => Event::Revenue {
            agent,
            protocol_fee: Amount(it.protocolFee),
            buyback: Amount(it.buyback),
            operator: Amount(it.operatorShare),
        },
        Logged::Buyback(it) => {
            Event::Buyback { agent, usdg: Amount(it.usdgIn), tokens: Amount(it.tokensBurned) }
        }
        Logged::StakeChanged(it) => {
            Event::Staked { agent: it.agentId, total: Amount(it.stakedOnAgent) }
        }
        Logged::ArenaSet(Contracts::ArenaSet { id, arena }) => Event::ArenaSet(Box::new(Arena {
            id,
            skill: arena.skill,
            started_at: arena.startedAt,
            epoch_length: arena.epochLength.into(),
            emissions_per_day: Amount(arena.emissionsPerDay),
            qualify_score: arena.qualifyScore,
            active: arena.active,
            validators: arena.validators,
        })),
        Logged::EpochFinalized(it) => Event::EpochFinalized(Box::new(Epoch {
            arena: it.id,
            number: it.epoch,
            emitted: Amount(it.emitted),
            standings: (it.agentIds.into_iter().zip(it.scores).zip(it.rewards))
                .map(|((agent, score), reward)| Standing { agent, score, reward: Amount(reward) })
                .collect(),
        })),
        Logged::GrantBudget(it) => {
            Event::GrantBudget { weekly_cap: Amount(it.weeklyCap), funds: Amount(it.funds) }
        }
        Logged::Granted(it) => {
            Event::Grant { agent: it.agentId, abi: Amount(it.amount), reason_uri: it.reasonURI }
        }
        Logged::AbiBought(it) => Event::AbiBuyback {
            usdg: Amount(it.usdgIn),
            eth: Amount(it.ethIn),
            abi: Amount(it.abiOut),
        },
        Logged::Harvested(it) => {
            Event::PonsHarvest { to_team: Amount(it.toTeam), to_protocol: Amount(it.toProtocol) }
        }
    }
}
