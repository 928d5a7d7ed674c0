//! Buyers who purchase and execute the same intents in the storm, while strangers part their legs.

use std::{sync::Arc, time::Duration};

use abi_catalog::{Error, Execution, intent::Mode, report::IntentState};
use abi_core::{
    Clock, Transport, U256, async_trait,
    transport::{Exchange, TransportError},
};
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::{join, join_all};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    hiring::parsed,
    links::World,
    rail::{Cheque, Rail},
    storm::{Answer, Cast, Coin, PAYERS, Storm},
};
use crate::rig::{animica::Signed, catalog::*, *};

const INTENTS: usize = 10;
const FEE: u128 = PRICE / 200;

/// It is true to the scanner. To buyers it is slow, sometimes silent, and sometimes dearer.
pub(super) struct Seller {
    pub(super) world: Arc<World>,
    pub(super) rail: Rail,
}

#[async_trait]
impl Transport for Seller {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        self.world.pause(1_000).await;
        let asking = |price| unpaid(&self.rail.challenge(price));
        let response = match self.world.below(6) {
            _ if exchange.request.headers().contains_key("user-agent") => asking(PRICE),
            0 => return Err(TransportError::Timeout),
            1 => asking(PRICE),
            2 => asking(2 * PRICE),
            _ => Response::default(),
        };
        Ok(collect(response).await)
    }
}

/// One intent, what was signed for it, and how often someone heard of a success.
struct Basket {
    quote: Value,
    legs: Vec<[Cheque; 2]>,
    purchased: usize,
    delivered: usize,
}

impl Answer for Error {
    fn is_open(&self) -> bool {
        self.status() == 503 || *self == Self::ExecutionInProgress
    }
}

impl Storm {
    /// Returns how the intent was used, if that was a success.
    async fn spend(&self, quote: &Value, legs: &[Cheque; 2]) -> Option<Mode> {
        self.world.pause(1_000).await;
        let (is_purchase, key) =
            (self.world.chance(0.65), self.world.chance(0.5).then_some(legs[0].transfer.nonce));
        let [seller, fee] = legs.each_ref().map(|it| &it.payment["payload"]);
        let spent = self.ask(|services| {
            let call = json!({ "intent_id": quote["intent_id"], "fee_payment": fee, "timeout_ms": 2_000 });
            let order = json!({ "intent_id": quote["intent_id"], "payment": { "legs": { "seller": seller, "fee": fee } } });
            let (call, order, router) = (parsed(call), parsed(order), services.catalog().router());
            async move {
                if is_purchase {
                    return router.purchase(&order, key.as_ref().map(|it| &it[..])).await.map(|_| Some(Mode::Purchase));
                }
                Ok(matches!(router.execute(&call, None).await?, Execution::Routed(_)).then_some(Mode::Execute))
            }
        });
        spent.await.ok().flatten()
    }

    async fn fill_a_basket(&self) -> Basket {
        self.world.pause(20_000).await;
        let quote = self.ask(|services| async move {
            services.catalog().router().quote(&parsed(json!({ "capability": "goods" }))).await
        });
        let (quote, now) = (json!(quote.await.unwrap()), self.world.clock.now());
        let sign = |payer| match &self.rail {
            Rail::Evm(devnet) => {
                let life = if self.world.chance(0.3) { 10 + self.world.below(30) } else { 600 };
                let payment = Payment::new(devnet, payer, now)
                    .with(|it| it.valid_before = U256::from(now.seconds() + life));
                let legs = ["seller", "fee"].map(|name| payment.leg(&quote, name));
                self.legs.lock().extend(legs.clone());
                legs.each_ref().map(Cheque::from)
            }
            Rail::Anm(_) => {
                let mut quote = quote.clone();
                self.hurry(&mut quote["payment_requirements"]["extra"]);
                Signed::legs(payer, &quote).each_ref().map(Cheque::from)
            }
        };
        let payer = *self.any(&PAYERS);
        let legs = vec![
            sign(payer),
            sign(if self.world.chance(0.7) { payer } else { *self.any(&PAYERS) }),
        ];
        let heard = join_all([0, 0, 1].map(|which| self.spend(&quote, &legs[which]))).await;
        let count = |mode| heard.iter().filter(|it| **it == Some(mode)).count();
        Basket { purchased: count(Mode::Purchase), delivered: count(Mode::Execute), quote, legs }
    }

    async fn lookup(&self, basket: &Basket) -> IntentState {
        let looking = self.ask(|services| {
            let id = basket.quote["intent_id"].as_str().unwrap().to_owned();
            async move { services.catalog().router().lookup(&id).await }
        });
        looking.await.unwrap()
    }

    /// Whether its seller and its fee are paid, by the chain.
    async fn paid(&self, basket: &Basket) -> [bool; 2] {
        let [seller, fee] = &basket.legs[0];
        [self.rail.is_paid(&seller.transfer).await, self.rail.is_paid(&fee.transfer).await]
    }
}

/// Returns how each intent ended, and what else the run has met with.
pub(super) async fn run(seed: u64, coin: Coin) -> Vec<&'static str> {
    let storm = Storm::gather(seed, Cast::Shoppers, coin).await;
    let shopping = async {
        let listing = json!({
            "name": "Goods", "category": "data", "endpoint_url": "https://shop.invalid/",
            "price": storm.rail.decimal(PRICE), "payout_address": storm.rail.shop(), "provider_name": "Seller",
        });
        let listed = storm.ask(|services| {
            let listing = parsed(listing.clone());
            async move { services.catalog().submit(None, &listing).await }
        });
        assert!(matches!(listed.await, Ok(_) | Err(Error::DuplicateResource(_))));
        join_all((0..INTENTS).map(|_| storm.fill_a_basket()).collect::<Vec<_>>()).await
    };
    let running = timeout(Duration::from_secs(1800), join(shopping, storm.blow()));
    judge(&storm, &running.await.expect("a buyer never heard").0).await
}

async fn judge(storm: &Storm, baskets: &[Basket]) -> Vec<&'static str> {
    let (rail, mut ends, mut calm_rounds) = (&storm.rail, Vec::new(), 0);
    for round in 0..40 {
        pass(20).await;
        ends =
            join_all(baskets.iter().map(async |it| (storm.lookup(it).await, storm.paid(it).await)))
                .await;
        let is_calm = storm.tend(round)
            && ends.iter().all(|(state, paid)| {
                ["seller", "fee"]
                    .map(|leg| state.legs.get(leg).is_some_and(|it| it.status == "settled"))
                    == *paid
                    && !state.legs.values().any(|it| it.status == "pending")
                    && !state.refund_owed
            });
        calm_rounds = if is_calm { calm_rounds + 1 } else { 0 };
        if calm_rounds == 2 {
            break;
        }
    }
    assert_eq!(calm_rounds, 2, "it never came to rest: {ends:#?}");

    let (mut sales, mut kept, mut refunds, mut names) = (0, 0, Vec::new(), Vec::new());
    for (basket, (state, [is_sold, has_fee])) in baskets.iter().zip(&ends) {
        let is_refunded = state.legs.contains_key("refund");
        let is_reversed = state.legs.values().any(|it| it.status == "reversed");
        assert_eq!(state.status == "settled", *is_sold, "{state:#?}");
        assert!(
            basket.purchased == 0 || *is_sold || is_reversed,
            "a success was not paid: {state:#?}"
        );
        // A fee can buy a second call, if a fault has kept the first from being recorded.
        assert!(
            basket.delivered == 0 || state.mode == Some(Mode::Execute) && (*has_fee || is_reversed),
            "a call was not paid: {state:#?}"
        );
        assert!(state.status != "delivered" || !is_refunded, "{state:#?}");
        assert!(
            !has_fee || state.status != "failed" || is_refunded,
            "a fee was kept for nothing: {state:#?}"
        );
        assert!(!is_refunded || *has_fee, "{state:#?}");
        refunds.extend(
            state.payer.iter().filter(|_| is_refunded).map(|it| (it.parse().unwrap(), FEE)),
        );
        sales += PRICE * u128::from(*is_sold);
        kept += FEE * u128::from(*has_fee && !is_refunded);
        if let (Rail::Anm(node), Some(Mode::Purchase)) = (rail, state.mode) {
            let [seller, fee] = basket.legs[0].each_ref().map(|it| it.transfer.nonce);
            let broadcast = storm.world.broadcast.lock();
            let sent = broadcast.iter().find(|(_, raw)| Signed::decode(raw).memo[..] == fee[..]);
            assert!(
                sent.is_none_or(|(at, _)| node.first_paid(seller).is_some_and(|paid| paid <= *at)),
                "a fee was sent before its seller was paid: {state:#?}"
            );
            names.extend((is_sold != has_fee).then_some("one leg"));
        }
        let status = ["settled", "delivered", "fee_paid", "failed"]
            .into_iter()
            .find(|it| *it == state.status);
        names.push(match state.mode {
            Some(Mode::Purchase) if is_refunded => "refunded",
            _ if is_refunded => "void",
            _ => status.unwrap_or("unused"),
        });
    }
    let mut returned = rail.sent_from(FEES).await;
    refunds.sort();
    returned.sort();
    assert_eq!(returned, refunds);
    // These also show that no intent was paid by two payers.
    assert_eq!((rail.balance(rail.shop()).await, rail.net_balance(FEES).await), (sales, kept));

    let volume =
        storm.ask(|it| async move { it.catalog().stats().await }).await.unwrap().volumes.remove(0);
    assert_eq!(
        [volume.seller_volume_atomic, volume.fee_volume_atomic],
        [sales, kept].map(|it| it.to_string()),
        "{ends:#?}"
    );
    if let Rail::Anm(node) = rail {
        names.extend(storm.judge_broadcasts(node).await);
    } else {
        let (store, chains) = (storm.judges_store().await, rail.connect(storm.world.clock).await);
        assert_eq!(abi_x402::settlement::audit(&*store, &chains).await.unwrap().discrepancies, []);
    }
    names
}
