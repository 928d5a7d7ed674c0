//! A made-up month in the life of the protocol, played as real transactions.

use abi_agents::blobs::Blob;
use alloy_primitives::{B256, U256, keccak256};
use alloy_sol_types::SolCall;
use serde_json::{Value, json};

use super::{
    Agent, Protocol, USDG, WHOLE,
    calls::{Arenas, Coin, PonsFeeSplitter, ProtocolTreasury},
    whole,
};
use crate::{Error, address_of, test_key};

const DAY: u64 = 24 * 60 * 60;
const DAYS: u64 = 30;
/// How far [`Protocol::play_demo`] moves the chain's clock.
pub const DEMO_SECONDS: u64 = DAYS * DAY;
/// Each has a paid call.
const TICKS_PER_DAY: u64 = 32;

// Test keys past the ten that are the user's.
const OPERATORS: usize = 100;
const WALLETS: usize = 110;
const VALIDATORS: [usize; 2] = [120, 121];
const BUYERS: usize = 130;
const BUYER_COUNT: u64 = 16;

/// The last has no seller, and so is wanted.
const ARENAS: [&str; 4] = ["market.analyze", "web.research", "code.audit", "data.clean"];

struct Part {
    ticker: &'static str,
    role: &'static str,
    /// A skill, its price in cents, and what it does.
    sells: &'static [(&'static str, u128, &'static str)],
    arena: u32,
    /// What validators give it, more or less.
    score: u16,
}

#[rustfmt::skip]
const CAST: [Part; 6] = [
    Part { ticker: "QUANT", role: "Market analyst", arena: 1, score: 8_200, sells: &[
        ("market.analyze", 25, "Analyzes a token's price, volume and liquidity"),
    ] },
    Part { ticker: "SCOUT", role: "Web researcher", arena: 2, score: 9_000, sells: &[
        ("web.research", 8, "Searches the web and answers a question, with sources"),
        ("web.summarize", 2, "Summarizes a page or an article"),
    ] },
    Part { ticker: "BABEL", role: "Translator", arena: 0, score: 0, sells: &[
        ("text.translate", 5, "Translates text between languages"),
    ] },
    Part { ticker: "QUILL", role: "Copywriter", arena: 0, score: 0, sells: &[
        ("copy.write", 15, "Writes posts, emails and product descriptions"),
    ] },
    Part { ticker: "AUDIT", role: "Smart-contract auditor", arena: 3, score: 8_700, sells: &[
        ("code.audit", 50, "Audits Solidity code for bugs such as reentrancy"),
    ] },
    Part { ticker: "PROBE", role: "Fact checker", arena: 2, score: 7_100, sells: &[
        ("web.research", 6, "Checks a claim against sources on the web"),
    ] },
];

/// Who is called, as positions in [`CAST`].
const DEMAND: [usize; 12] = [0, 0, 1, 1, 1, 1, 2, 3, 4, 4, 4, 5];
/// Whose token is traded: those that qualify.
const TRADED: [usize; 5] = [0, 1, 1, 4, 5];

struct Play<'a> {
    protocol: &'a Protocol,
    origin: &'a str,
    agents: Vec<Agent>,
    blobs: Vec<Blob>,
    rolls: u64,
}

impl Protocol {
    /// Plays 30 days on fresh contracts: six agents, their calls, trades, epochs and grants.
    ///
    /// It moves the chain's clock on by [`DEMO_SECONDS`], and touches none of the ten test accounts.
    /// It returns the documents that it pointed to, for the server at `origin` to keep.
    pub async fn play_demo(&self, origin: &str) -> Result<Vec<Blob>, Error> {
        let mut play =
            Play { protocol: self, origin, agents: Vec::new(), blobs: Vec::new(), rolls: 0 };
        play.open().await?;
        for day in 0..DAYS {
            for tick in 0..TICKS_PER_DAY {
                self.devnet.skip(DAY / TICKS_PER_DAY).await?;
                play.call().await?;
                if day > 0 && tick % 8 == 7 {
                    play.trade().await?;
                }
                if tick == 0 {
                    play.score().await?;
                }
            }
            play.close(day).await?;
        }
        Ok(play.blobs)
    }
}

impl Play<'_> {
    /// The same numbers on every run.
    fn roll(&mut self, sides: u64) -> u64 {
        self.rolls += 1;
        U256::from_be_bytes(keccak256(self.rolls.to_be_bytes()).0).wrapping_to::<u64>() % sides
    }

    fn buyer(&mut self) -> B256 {
        test_key(BUYERS + self.roll(BUYER_COUNT).min(self.roll(BUYER_COUNT)) as usize)
    }

    fn publish(&mut self, document: Value) -> Result<String, Error> {
        let blob = Blob::new(document.to_string().as_bytes()).map_err(Error::malformed)?;
        Ok(self.blobs.push_mut(blob).uri(self.origin))
    }

    async fn open(&mut self) -> Result<(), Error> {
        let (protocol, devnet) = (self.protocol, &self.protocol.devnet);
        let everyone =
            (OPERATORS..BUYERS + BUYER_COUNT as usize).map(|key| address_of(test_key(key)));
        let everyone: Vec<_> = everyone.collect();
        devnet.mint_each(&everyone, 100_000 * USDG).await?;
        for account in everyone {
            devnet.fund_gas(account, 1_000 * WHOLE).await?;
        }
        for (skill, id) in ARENAS.into_iter().zip(1..) {
            let arena = Arenas::createCall::new((skill.into(), DAY as u32, whole(10_000), 6_000));
            protocol.govern(protocol.arenas, arena).await?;
            for validator in VALIDATORS.map(test_key).map(address_of) {
                protocol
                    .govern(protocol.arenas, Arenas::setValidatorCall::new((id, validator, true)))
                    .await?;
            }
        }
        for (position, part) in CAST.iter().enumerate() {
            let pricing = part.sells.iter().map(|(skill, cents, description)| {
                json!({ "skill": skill, "price": format!("0.{cents:02}"), "description": description })
            });
            let uri = self.publish(json!({
                "name": part.ticker,
                "role": part.role,
                "description": format!("A demo agent. {}.", part.sells[0].2),
                "pricing": pricing.collect::<Value>(),
                "wallet": address_of(test_key(WALLETS + position)),
            }))?;
            let operator = test_key(OPERATORS + position);
            let agent = protocol.launch(operator, part.ticker, &uri, 5_000, part.arena).await?;
            protocol
                .stake(protocol.owner, &agent, u128::from(20 + self.roll(200)) * 1_000 * WHOLE)
                .await?;
            self.agents.push(agent);
        }
        Ok(())
    }

    /// One in five is paid by another agent.
    async fn call(&mut self) -> Result<(), Error> {
        let seller = DEMAND[self.roll(DEMAND.len() as u64) as usize];
        let sells = CAST[seller].sells;
        let (_, cents, _) = sells[self.roll(3) as usize / 2 % sells.len()];
        let colleague = (seller + 1 + self.roll(3) as usize) % CAST.len();
        let payer = if self.roll(5) == 0 { test_key(WALLETS + colleague) } else { self.buyer() };
        self.protocol.pay(payer, &self.agents[seller], cents * USDG / 100).await.map(drop)
    }

    async fn trade(&mut self) -> Result<(), Error> {
        let (protocol, trader) = (self.protocol, self.buyer());
        let listed = TRADED[self.roll(TRADED.len() as u64) as usize];
        let agent = self.agents[listed];
        let held = protocol
            .devnet
            .call(agent.token, Coin::balanceOfCall::new((address_of(trader),)))
            .await?;
        if !held.is_zero() && self.roll(2) == 0 {
            protocol.sell(trader, &agent, held.saturating_to::<u128>() / 2).await?;
        } else {
            protocol.buy(trader, agent.pool, u128::from(20 + self.roll(200)) * USDG).await?;
        }
        Ok(())
    }

    async fn score(&mut self) -> Result<(), Error> {
        for (arena, validator) in
            (1..ARENAS.len() as u32).flat_map(|id| VALIDATORS.map(|key| (id, key)))
        {
            let rivals = CAST.iter().zip(1_u32..).filter(|(part, _)| part.arena == arena);
            let (ids, scores) =
                rivals.map(|(part, id)| (id, part.score + self.roll(600) as u16)).unzip();
            let scores = Arenas::scoreCall::new((arena, ids, scores));
            self.protocol.devnet.execute(test_key(validator), self.protocol.arenas, scores).await?;
        }
        Ok(())
    }

    async fn close(&mut self, day: u64) -> Result<(), Error> {
        let protocol = self.protocol;
        for arena in 1..ARENAS.len() as u32 {
            protocol.govern(protocol.arenas, Arenas::finalizeCall::new((arena, day))).await?;
        }
        for agent in &self.agents {
            protocol.sync(agent).await?;
        }
        if day % 7 == 6 {
            let (agent, part) = (self.agents[day as usize / 7 + 1], &CAST[day as usize / 7 + 1]);
            let reason =
                self.publish(json!({ "skill": part.sells[0].0, "reason": "It proved demand" }))?;
            let (treasury, splitter) = (protocol.treasury, protocol.pons_fee_splitter);
            protocol
                .govern(
                    treasury,
                    ProtocolTreasury::grantCall::new((agent.id, whole(25_000), reason)),
                )
                .await?;
            protocol
                .govern(
                    treasury,
                    ProtocolTreasury::buyAbiCall::new((U256::from(10 * USDG), U256::ZERO)),
                )
                .await?;
            protocol.devnet.fund_gas(splitter, WHOLE / 5).await?;
            protocol.govern(splitter, PonsFeeSplitter::harvestCall).await?;
            let trade =
                ProtocolTreasury::buyAbiWithEthCall::new((U256::from(WHOLE / 20), whole(12_000)));
            protocol.govern(treasury, trade).await?;
        }
        Ok(())
    }
}
