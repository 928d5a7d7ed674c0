//! A job network with a buyer and a worker.

use std::{num::NonZeroU64, ops::Deref, sync::Arc};

use abi_core::{Address, Chain, Transport};
use abi_escrow::{Office, job::JobId, report::Holdings};
use abi_http::HttpTransport;
use abi_x402::wire::encode_header;
use http::Method;
use serde_json::{Value, json};

pub(super) use crate::rig::{escrow::ESCROW, *};

pub(crate) const BUDGET: u128 = 5_000_000;
pub(crate) const PAYOUT: u128 = 4_975_000;
pub(crate) const FEE: u128 = BUDGET - PAYOUT;
pub(crate) const WORKER: Address = Address::repeat_byte(0x77);
pub(crate) const DAY: u64 = 24 * 60 * 60;

/// One agent's key, on one replica.
#[derive(Clone)]
pub(crate) struct Agent {
    router: axum::Router,
    pub(crate) id: String,
    pub(crate) key: String,
}

impl Agent {
    pub(crate) async fn register(rig: &Rig, profile: Value) -> Self {
        let reply = Call::post(&rig.router, "/api/v1/agents", profile).await;
        assert_eq!(reply.status, 201, "{reply:?}");
        let [id, key] =
            ["agent_id", "api_key"].map(|field| reply.json[field].as_str().unwrap().into());
        Self { router: rig.router.clone(), id, key }
    }

    pub(crate) fn on(&self, rig: &Rig) -> Self {
        Self { router: rig.router.clone(), ..self.clone() }
    }

    pub(crate) fn get(&self, path: &str) -> Call {
        Call::get(&self.router, &format!("/api/v1/{path}"))
            .header("authorization", format!("Bearer {}", self.key))
    }

    pub(crate) fn post(&self, path: &str, body: impl ToString) -> Call {
        self.get(path).method(Method::POST).body(body)
    }

    pub(crate) fn put_me(&self, body: Value) -> Call {
        self.get("agents/me").method(Method::PUT).body(body)
    }

    pub(crate) fn act(&self, job: &str, action: &str) -> Call {
        self.post(&format!("jobs/{job}/{action}"), "")
    }

    pub(crate) async fn job(&self, job: &str) -> Value {
        self.get(&format!("jobs/{job}")).await.json
    }

    pub(crate) fn fund(&self, job: &str, payment: &Payment) -> Call {
        self.act(job, "fund")
            .header("payment-signature", encode_header(&payment.v2()["paymentPayload"]))
    }

    pub(crate) async fn claim(&self, job: &str) -> Value {
        let reply = self.act(job, "claim").await;
        assert_eq!(reply.outcome(), "ok");
        reply.json["claim_id"].clone()
    }

    pub(crate) fn submit(&self, job: &str, claim: &Value, output: Value) -> Call {
        self.post(&format!("jobs/{job}/submit"), json!({ "claim_id": claim, "output": output }))
    }

    /// Claims and submits.
    pub(crate) async fn deliver(&self, job: &str, output: Value) -> Value {
        let reply = self.submit(job, &self.claim(job).await, output).await;
        assert_eq!(reply.outcome(), "ok");
        reply.json
    }
}

pub(crate) struct Market {
    pub(crate) rig: Rig,
    pub(crate) buyer: Agent,
    pub(crate) worker: Agent,
}

impl Deref for Market {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

/// Every block is final at once.
pub(crate) fn plan() -> Plan {
    Plan { evm: |config| config.final_confirmations = Some(NonZeroU64::MIN), ..slow_plan() }
}

/// A block is final once the test has mined enough more.
pub(crate) fn slow_plan() -> Plan {
    Plan { verifiers: Some(Arc::new(HttpTransport::new()) as Arc<dyn Transport>), ..Plan::usdc() }
}

/// A job's body, with `more` on top.
pub(crate) fn offer(more: Value) -> Value {
    let mut body = json!({
        "title": "Summarise", "capability": "web.summarize", "currency": "USDC", "budget": "5.00",
        "input": { "secret": "the input" },
    });
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

pub(crate) fn at_once() -> Value {
    json!({ "verification": { "mode": "timeout", "accept_after_seconds": 0 } })
}

impl Market {
    pub(crate) async fn new() -> Self {
        Self::by(plan()).await
    }

    pub(crate) async fn by(plan: Plan) -> Self {
        let rig = plan.start().await;
        let buyer = Agent::register(&rig, json!({ "name": "Buyer" })).await;
        let worker =
            Agent::register(&rig, json!({ "name": "Worker", "payout_address": WORKER })).await;
        Self { rig, buyer, worker }
    }

    pub(crate) async fn restart(&mut self) {
        self.rig.restart().await;
        (self.buyer, self.worker) = (self.buyer.on(&self.rig), self.worker.on(&self.rig));
    }

    pub(crate) async fn stranger(&self) -> Agent {
        Agent::register(self, json!({ "name": "Stranger" })).await
    }

    pub(crate) fn office(&self) -> Office {
        Office::new(self.store.clone(), Arc::new(self.clock))
    }

    /// The budget, from that test key.
    pub(crate) fn deposit(&self, key: usize) -> Payment {
        self.payment(key).with(|it| (it.to, it.amount) = (account(ESCROW).into(), BUDGET.into()))
    }

    pub(crate) async fn post(&self, more: Value) -> String {
        let reply = self.buyer.post("jobs", offer(more)).await;
        assert_eq!(reply.status, 201, "{reply:?}");
        reply.json["job_id"].as_str().unwrap().into()
    }

    /// Posted, and funded by key 0.
    pub(crate) async fn open(&self, more: Value) -> String {
        let job = self.post(more).await;
        assert_eq!(self.buyer.fund(&job, &self.deposit(0)).await.json["state"], "OPEN");
        job
    }

    pub(crate) async fn state(&self, job: &str) -> String {
        self.office().job(job.parse::<JobId>().unwrap()).await.unwrap().state().to_string()
    }

    pub(crate) async fn until_state(&self, job: &str, state: &str) {
        until(state, async || self.state(job).await == state).await;
    }

    pub(crate) async fn listed(&self, query: &str) -> Vec<String> {
        let reply = self.get(&format!("/api/v1/jobs?{query}")).await;
        reply.json["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["job_id"].as_str().unwrap().into())
            .collect()
    }

    pub(crate) async fn finalize(&self) {
        self.devnet.mine(abi_devnet::FINALITY_DEPTH + 1).await.unwrap();
    }

    /// Moves the wall clock on, with none of the polling that waiting would take.
    pub(crate) async fn skip(&mut self, seconds: u64) {
        self.crash();
        pass(seconds).await;
        self.restart().await;
        pass(1).await;
    }

    /// What the escrow has sent to `to`, by the token's logs.
    pub(crate) async fn sent_to(&self, to: Address) -> Vec<u128> {
        let transfers = self.devnet.transfers_from(account(ESCROW)).await.unwrap();
        transfers.iter().filter(|it| it.to == to).map(|it| it.value).collect()
    }

    /// Asserts that the escrow holds that much, by the chain and by the books, and that the audits are clean.
    pub(crate) async fn assert_holds(&self, amount: u128) {
        assert_eq!(self.devnet.balance(account(ESCROW)).await.unwrap(), amount, "on the chain");
        let currency = self.office().currency(None).await.unwrap();
        assert_eq!(
            Holdings::read(&*self.store, &currency).await.unwrap().total(),
            amount.into(),
            "in the books"
        );
        let chains = [Arc::new(connect(&self.devnet, self.clock).await) as Arc<dyn Chain>];
        let audit = abi_escrow::audit(&*self.store, &*self.store, &chains).await.unwrap();
        assert_eq!((audit.discrepancies, audit.balances[0].2), (vec![], amount.into()));
        assert_eq!(
            abi_x402::settlement::audit(&*self.store, &chains).await.unwrap().discrepancies,
            []
        );
    }
}
