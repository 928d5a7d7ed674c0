//! A marketplace that takes ANM beside USDC, in its catalog and in its jobs.

use std::{ops::Deref, sync::Arc};

use abi_core::{Account, B256, Chain, ledger::EntryKind};
use abi_escrow::job::Currency;
use abi_x402::settlement::{self, Discrepancy, Store};
use axum::{Router, routing::any};
use serde_json::{Value, json};

use crate::{
    catalog::market::{Web, submission},
    jobs::market::{self as jobs, offer},
};
pub(super) use crate::{
    jobs::market::at_once,
    rig::{
        animica::*,
        catalog::{FEES, unpaid},
        escrow::ESCROW,
        *,
    },
};

pub(super) const ANM: u128 = 1_000_000_000;
/// What the test key 0 begins with.
pub(super) const WEALTH: u128 = 100 * ANM;
pub(super) const COST: u128 = ANM;
pub(super) const ROUTING_FEE: u128 = COST / 200;
pub(super) const BUDGET: u128 = 5 * ANM;
pub(super) const JOB_FEE: u128 = BUDGET / 200;
pub(super) const PAYOUT: u128 = BUDGET - JOB_FEE;
pub(super) const WORKER: Account = Account::Animica(B256::repeat_byte(0x77));
pub(super) const OPERATOR: Account = Account::Animica(B256::repeat_byte(0x0b));
pub(super) const PENDING: (u16, &str) = (503, "settlement_pending");

pub(super) struct Market {
    pub(super) jobs: jobs::Market,
    pub(super) node: AnmNode,
    pub(super) web: Arc<Web>,
}

impl Deref for Market {
    type Target = jobs::Market;

    fn deref(&self) -> &jobs::Market {
        &self.jobs
    }
}

pub(super) fn listing() -> Value {
    let terms = json!({ "asset": "ANM", "price": "1", "payout_address": ANM_SHOP });
    submission("https://shop.example/goods", terms)
}

pub(super) fn hashes(transfers: &[Signed]) -> Vec<B256> {
    transfers.iter().map(|it| it.hash).collect()
}

impl Market {
    pub(super) async fn new() -> Self {
        Self::by(jobs::plan()).await
    }

    pub(super) async fn by(plan: Plan) -> Self {
        let (node, web) = (AnmNode::new(TestClock::new()), Arc::<Web>::default());
        node.grant(anm_account(0), WEALTH);
        let plan = Plan { animica: Some(node.clone()), sellers: Some(web.clone()), ..plan };
        let jobs = jobs::Market::by(plan).await;
        assert_eq!(jobs.worker.put_me(json!({ "payout_address": WORKER })).await.outcome(), "ok");
        Self { jobs, node, web }
    }

    /// With a listing at [`COST`].
    pub(super) async fn with_a_shop() -> Self {
        let market = Self::new().await;
        market.open_shop(Router::new().fallback(any(async || unpaid(&anm_challenge(COST))))).await;
        market
    }

    pub(super) async fn open_shop(&self, shop: Router) {
        self.web.host("shop.example", shop);
        let reply = self.send("resources", listing()).await;
        assert_eq!(reply.status, 201, "{reply:?}");
    }

    pub(super) fn send(&self, path: &str, body: Value) -> Call {
        Call::post(&self.router, &format!("/api/v1/{path}"), body)
    }

    /// Mines, and gives the product the time to notice.
    pub(super) async fn mine(&self, blocks: u64) {
        self.node.mine(blocks);
        pass(20).await;
    }

    /// Lets every transfer that follows from another be sent, and become final.
    pub(super) async fn run(&self) {
        for _ in 0..4 {
            self.mine(FINAL).await;
        }
    }

    /// No miner takes what is out, until it has expired for good.
    pub(super) async fn expire(&self) {
        self.node.mine_empty(EXPIRY);
        self.node.drop_pool();
        pass(40).await;
    }

    /// A quote, and its legs from the test key 0.
    pub(super) async fn quote(&self) -> (Value, [Signed; 2]) {
        let reply = self.send("route/quote", json!({ "capability": "goods" })).await;
        assert_eq!(reply.outcome(), "ok");
        let legs = Signed::legs(0, &reply.json);
        (reply.json, legs)
    }

    pub(super) fn order(&self, quote: &Value, [seller, fee]: [Value; 2]) -> Call {
        let payment = json!({ "legs": { "seller": seller, "fee": fee } });
        self.send("purchase", json!({ "intent_id": quote["intent_id"], "payment": payment }))
    }

    pub(super) fn purchase(&self, quote: &Value, legs: &[Signed; 2]) -> Call {
        self.order(quote, legs.each_ref().map(Signed::payload))
    }

    /// A purchase whose seller's leg is in the pool.
    pub(super) async fn pending_purchase(&self) -> (Value, [Signed; 2]) {
        let (quote, legs) = self.quote().await;
        assert_eq!(self.purchase(&quote, &legs).await.refusal(), PENDING);
        (quote, legs)
    }

    /// The status of an intent, and those of its seller's leg, its fee and its refund.
    pub(super) async fn intent(&self, quote: &Value) -> Value {
        let path = format!("/api/v1/purchase/{}", quote["intent_id"].as_str().unwrap());
        let fields = ["/status", "/legs/seller/status", "/legs/fee/status", "/legs/refund/status"];
        pick(&self.get(&path).await.json, fields)
    }

    /// What the seller and the marketplace hold.
    pub(super) fn takings(&self) -> (u128, u128) {
        (self.node.balance(ANM_SHOP), self.node.balance(anm_account(FEES)))
    }

    /// What the test key 0 is short of its [`WEALTH`].
    pub(super) fn spent(&self) -> u128 {
        WEALTH - self.node.balance(anm_account(0))
    }

    pub(super) fn escrowed(&self) -> u128 {
        self.node.balance(anm_account(ESCROW))
    }

    /// A job for [`BUDGET`], and a deposit for it from the test key 0.
    pub(super) async fn post(&self, mut more: Value) -> (String, Signed) {
        more["currency"] = "ANM".into();
        let reply = self.buyer.post("jobs", offer(more)).await;
        assert_eq!(reply.status, 201, "{reply:?}");
        let job = reply.json["job_id"].as_str().unwrap();
        (job.into(), self.deposit(job).await)
    }

    pub(super) async fn deposit(&self, job: &str) -> Signed {
        Signed::accepting(0, &self.buyer.act(job, "fund").await.json["accepts"][0])
    }

    pub(super) fn fund(&self, job: &str, deposit: &Signed) -> Call {
        self.buyer.post(&format!("jobs/{job}/fund"), json!({ "proof": deposit.payload() }))
    }

    /// Posted, and funded for good.
    pub(super) async fn open(&self, more: Value) -> String {
        let (job, deposit) = self.post(more).await;
        assert_eq!(self.fund(&job, &deposit).await.refusal(), PENDING);
        self.mine(FINAL).await;
        assert_eq!(self.state(&job).await, "OPEN");
        job
    }

    /// A job whose payout is in the pool.
    pub(super) async fn delivered(&self) -> (String, Signed) {
        let job = self.open(at_once()).await;
        assert_eq!(self.worker.deliver(&job, json!({})).await["settled"], false);
        (job, self.pooled())
    }

    /// The one transfer in the pool.
    pub(super) fn pooled(&self) -> Signed {
        let mut pool = self.node.pool();
        assert_eq!(pool.len(), 1);
        pool.remove(0)
    }

    /// What the product has broadcast out of that test key's account.
    pub(super) fn sent_from(&self, key: usize) -> Vec<Signed> {
        let account = anm_account(key);
        self.node.received().into_iter().filter(|it| it.sender() == account).collect()
    }

    /// Why the oldest stuck job is stuck.
    pub(super) async fn stuck(&self) -> Option<String> {
        let health = self.get("/api/v1/jobs/health").await.json;
        health["stuck_jobs"][0]["reason"].as_str().map(Into::into)
    }

    pub(super) async fn currency(&self) -> Currency {
        self.office().currency(Some("ANM")).await.unwrap()
    }

    /// The amounts of the ledger's entries of that kind in ANM, in order.
    pub(super) async fn ledger(&self, kind: EntryKind) -> Vec<u128> {
        let entries = self.store.ledger(0, 1000).await.unwrap().into_iter().map(|(_, it)| it);
        let entries = entries.filter(|it| it.kind == kind && it.network == DEVNET.network());
        entries.map(|it| it.amount.0.to()).collect()
    }

    /// What the settler's audit finds, and the escrow's.
    pub(super) async fn audits(&self) -> (Vec<Discrepancy>, Vec<String>) {
        let chains: [Arc<dyn Chain>; 2] = [
            Arc::new(self.node.connect().await),
            Arc::new(connect(&self.devnet, self.clock).await),
        ];
        (
            settlement::audit(&*self.store, &chains).await.unwrap().discrepancies,
            abi_escrow::audit(&*self.store, &*self.store, &chains).await.unwrap().discrepancies,
        )
    }

    pub(super) async fn assert_clean(&self) {
        assert_eq!(self.audits().await, (vec![], vec![]));
    }
}
