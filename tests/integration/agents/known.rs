//! Forty days whose every figure can be worked out by hand. It ends at noon, UTC.
//!
//! | Days ago | What happened |
//! |---|---|
//! | 40 | Three arenas and three agents. Key 5 pays SCOUT 1.00, which is split at 30% |
//! | 10 | Key 5 pays SCOUT 0.08 twice, and key 4 once. The fee falls to 2.5%. Two validators score |
//! | 3 | That epoch is paid. Keys 5 to 9 pay SCOUT 0.08 twenty times. Key 5 buys and sells its token |
//! | 3 | SCOUT's operator pays QUANT 0.25, and SCOUT itself 0.02 |
//! | 0 | QUANT declares key 4's wallet. Key 6 pays SCOUT 0.50 and 31.04, and its 33.40 is split |
//! | 0 | A stake, a grant, a harvest of creator fees, and two purchases of ABI |

use abi_core::{B256, U256};
use abi_devnet::{
    protocol::{
        Agent, USDG, WHOLE,
        calls::{Arenas, PonsFeeSplitter, ProtocolTreasury, Registry},
    },
    test_key,
};
use alloy_sol_types::SolCall;
use serde_json::json;

use super::world::{DAY, HOUR, World};
use crate::rig::account;

pub(crate) struct Known {
    pub(crate) world: World,
    pub(super) quant: Agent,
    pub(super) scout: Agent,
    pub(super) scout_uri: String,
    pub(super) reason_uri: String,
    /// The midnight that began the last day.
    pub(super) today: u64,
    pub(super) began_at: u64,
    /// The transactions, in order.
    pub(super) launched: B256,
    pub(super) first_sync: B256,
    pub(super) by_wallet: B256,
    pub(super) finalized: B256,
    pub(super) bought: B256,
    pub(super) sold: B256,
    pub(super) to_quant: B256,
    pub(super) last_call: B256,
    pub(super) last_sync: B256,
    pub(super) granted: B256,
    pub(super) harvested: B256,
    pub(super) abi_bought: B256,
}

fn whole(tokens: u128) -> U256 {
    U256::from(tokens * WHOLE)
}

impl Known {
    pub(crate) async fn play(world: World) -> Self {
        let (devnet, protocol) = (&world.devnet, &world.protocol);
        let skip = async |days| devnet.skip(days * DAY).await.unwrap();
        let now = world.head_time().await;
        devnet.warp(2 * DAY - now % DAY + 12 * HOUR).await.unwrap();

        let arenas =
            [("Web.Research", DAY, 1_000), ("code.audit", HOUR, 2_400), ("data.clean", DAY, 7)];
        let mut created = Vec::new();
        for (skill, length, emissions) in arenas {
            let arena =
                Arenas::createCall::new((skill.into(), length as u32, whole(emissions), 6_000));
            created.push(world.govern(protocol.arenas, arena).await);
        }
        world
            .govern(protocol.arenas, Arenas::configureCall::new((3, whole(7), 6_000, false)))
            .await;
        for validator in [7, 8] {
            world
                .govern(
                    protocol.arenas,
                    Arenas::setValidatorCall::new((1, account(validator), true)),
                )
                .await;
        }
        let mut quant_metadata =
            json!({ "pricing": [{ "skill": "market.analyze", "price": 0.25 }] });
        let scout_uri = world.publish(json!({
            "name": "Scout", "ticker": "QUANT", "role": "Researcher", "description": "Finds things",
            "endpoint": "https://scout.example/call", "avatar": "/img/scout.webp", "skills": ["maps"],
            "pricing": [
                { "skill": "web.research", "price": 0.08, "description": "With sources" },
                { "skill": "web.summarize", "price": 0.02 },
                { "skill": "a&b", "price": 0.5 }, { "skill": "c", "price": 0.5 },
            ],
        }));
        let uri = world.publish(quant_metadata.clone());
        let quant = protocol.launch(test_key(1), "QUANT", &uri, 0, 1).await.unwrap();
        let launch = ("SCOUT".into(), "SCOUT".into(), scout_uri.clone(), 2_500, 1);
        let launch =
            devnet.execute(test_key(2), protocol.registry, Registry::launchCall::new(launch));
        let (launched, scout) = (launch.await.unwrap(), protocol.agent(2).await.unwrap());
        protocol.launch(test_key(3), "MUTE", "not a URI", 0, 1).await.unwrap();
        world.pay(5, &scout, 100).await;
        let first_sync = protocol.sync(&scout).await.unwrap();

        skip(30).await;
        world.pay(5, &scout, 8).await;
        world.pay(5, &scout, 8).await;
        let by_wallet = world.pay(4, &scout, 8).await;
        world.govern(protocol.registry, Registry::setProtocolFeeCall { bps: 250 }).await;
        devnet.skip(60).await.unwrap();
        for (validator, scores) in [(7, [2_000, 8_000]), (8, [3_000, 7_000])] {
            let scores = Arenas::scoreCall::new((1, vec![1, 2], scores.into()));
            devnet.execute(test_key(validator), protocol.arenas, scores).await.unwrap();
        }

        skip(7).await;
        let finalized = world.govern(protocol.arenas, Arenas::finalizeCall::new((1, 30))).await;
        // Nobody scored this one.
        world.govern(protocol.arenas, Arenas::finalizeCall::new((1, 31))).await;
        for (payer, calls) in [(5, 12), (6, 4), (7, 2), (8, 1), (9, 1)] {
            for _ in 0..calls {
                world.pay(payer, &scout, 8).await;
            }
        }
        let bought = protocol.buy(test_key(5), scout.pool, 1_000 * USDG).await.unwrap();
        let sold = protocol.sell(test_key(5), &scout, 40_000 * WHOLE).await.unwrap();
        let to_quant = world.pay(2, &quant, 25).await;
        world.pay(2, &scout, 2).await;

        skip(3).await;
        quant_metadata["wallet"] = json!(account(4));
        world.set_metadata(1, quant.id, &world.publish(quant_metadata)).await;
        world.pay(6, &scout, 50).await;
        let last_call = world.pay(6, &scout, 3_104).await;
        let last_sync = protocol.sync(&scout).await.unwrap();
        protocol.stake(protocol.owner, &scout, 1_500 * WHOLE).await.unwrap();
        let reason_uri = world.publish(json!({ "skill": "web.summarize" }));
        let grant = ProtocolTreasury::grantCall::new((scout.id, whole(25_000), reason_uri.clone()));
        let granted = world.govern(protocol.treasury, grant).await;
        devnet.fund_gas(protocol.pons_fee_splitter, WHOLE).await.unwrap();
        let harvested =
            world.govern(protocol.pons_fee_splitter, PonsFeeSplitter::harvestCall).await;
        let with_ether =
            ProtocolTreasury::buyAbiWithEthCall::new((U256::from(WHOLE / 4), whole(500)));
        world.govern(protocol.treasury, with_ether).await;
        let with_usdg = ProtocolTreasury::buyAbiCall::new((U256::from(USDG), U256::ZERO));
        let abi_bought = world.govern(protocol.treasury, with_usdg).await;

        let (today, began_at) =
            (world.head_time().await / DAY * DAY, world.place(created[0]).await.1);
        Self {
            world,
            quant,
            scout,
            scout_uri,
            reason_uri,
            today,
            began_at,
            launched,
            first_sync,
            by_wallet,
            finalized,
            bought,
            sold,
            to_quant,
            last_call,
            last_sync,
            granted,
            harvested,
            abi_bought,
        }
    }

    pub(super) async fn time(&self, transaction: B256) -> u64 {
        self.world.place(transaction).await.1
    }
}

// SCOUT's pool starts with 1,000,000 tokens and 10,000 USDG, and keeps 0.3% of what comes in.
pub(super) const FIRST_PRICE: f64 = 0.01;
/// 1,000 USDG buys 997 × 1,000,000 / 10,997 tokens.
pub(super) const BOUGHT: f64 = 90_661.089_388_014_91;
pub(super) const PRICE_AFTER_BUY: f64 = 11_000.0 / (1_000_000.0 - BOUGHT);
/// 40,000 tokens fetch 39,880 × 11,000 / (909,338.91… + 39,880) USDG.
pub(super) const FETCHED: f64 = 462.148_399;
pub(super) const PRICE_AFTER_SALE: f64 = 0.011_100_199_816_108_71;
/// What both splits set aside: 0.175 + 8.14125.
pub(super) const SET_ASIDE: f64 = 8.316_25;
pub(super) const BURNED: f64 = 746.363_383_199_697_8;
/// 10,546.167851 USDG for 948,592.547… tokens.
pub(super) const LAST_PRICE: f64 = 0.011_117_700_515_157_465;
/// 1 USDG buys 0.997 × 100,000,000 / 1,000,000.997 ABI.
pub(super) const ABI_BOUGHT: f64 = 99.699_900_599_199_1;
pub(super) const ABI_PRICE: f64 = 0.010_000_019_970_009_969;
