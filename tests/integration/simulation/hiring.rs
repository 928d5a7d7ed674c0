//! Buyers, workers and an operator who act on jobs in any order, in the storm and with clocks that jump.

use std::{sync::Arc, time::Duration};

use abi_core::{Account, Clock, members::Member};
use abi_escrow::{
    Error, Funding, Office,
    job::{Attention, Job, JobId, Outcome, Resolution, State},
    report::Holdings,
    request::Work,
};
use futures_util::future::{join, join_all};
use serde_json::{Value, from_str, json};
use tokio::time::timeout;

use super::{
    miners,
    rail::{Cheque, Rail},
    storm::{Answer, Cast, Coin, PAYERS, Storm},
};
use crate::rig::{animica::Signed, escrow::ESCROW, *};

pub(super) const JOBS: usize = 6;
/// Each job has this many payments to be funded with.
pub(super) const PAYMENTS_PER_JOB: usize = 2;
pub(super) const BUDGET: u128 = 10_000_000;
const MOVES: usize = 9;

/// One job's people. Each worker has an address of its own, so the chain shows what this job paid.
struct Crew {
    job: JobId,
    buyer: Member,
    workers: Vec<Member>,
    payments: Vec<Cheque>,
}

impl Answer for Error {
    fn is_open(&self) -> bool {
        self.status() == 503
    }
}

impl Storm {
    fn address(&self, job: usize, worker: usize) -> Account {
        self.rail.address((0x60 + 2 * job + worker) as u8)
    }

    async fn member(&self, payout_address: Option<Account>) -> Member {
        let registered = self.ask(|services| async move {
            let escrow = services.escrow();
            let agent = escrow
                .register(&parsed(json!({ "name": "A", "payout_address": payout_address })))
                .await?;
            escrow.authenticate(&agent.api_key.unwrap()).await
        });
        registered.await.unwrap()
    }

    async fn crew(&self, number: usize) -> Crew {
        let (world, buyer) = (&self.world, self.member(None).await);
        let workers =
            vec![self.member(Some(self.address(number, 0))).await, self.member(None).await];
        let verification = self
            .any(&[
                json!({ "mode": "fields", "required": ["n"] }),
                json!({ "mode": "timeout", "accept_after_seconds": world.below(6) }),
                json!({ "mode": "buyer" }),
                json!({ "mode": "external", "url": "http://verifier.invalid/" }),
            ])
            .clone();
        let (life, claim_seconds) = (15_000 + world.below(60_000), 2 + world.below(20));
        let job = loop {
            let posted = self.ask(|services| {
                let new = parsed(json!({
                    "title": "A job", "capability": "work", "currency": self.rail.currency(),
                    "budget": self.rail.decimal(BUDGET), "verification": verification,
                    "deadline": world.clock.now().0 + life, "claim_ttl_seconds": claim_seconds,
                }));
                async move { services.escrow().post(buyer.id, &new).await }
            });
            // A clock that is ahead refuses the deadline.
            if let Ok(posted) = posted.await {
                break posted.job_id.parse().unwrap();
            }
        };
        let payments = match &self.rail {
            Rail::Evm(_) => {
                let payments = self.payments.chunks(PAYMENTS_PER_JOB).nth(number).unwrap();
                payments.iter().map(Cheque::from).collect()
            }
            Rail::Anm(_) => self.sign_deposits(&buyer, job).await,
        };
        Crew { job, buyer, workers, payments }
    }

    /// There are none if a clock that is ahead has ended the job.
    async fn sign_deposits(&self, buyer: &Member, job: JobId) -> Vec<Cheque> {
        let (mut deposits, buyer) = (Vec::new(), buyer.id);
        for _ in 0..PAYMENTS_PER_JOB {
            let asked = self.ask(|it| async move { it.escrow().fund(buyer, job, None).await });
            if let Ok(Funding::Wanted { terms, .. }) = asked.await {
                let (mut terms, payer) =
                    (json!(terms.challenge_body("", "").accepts[0]), *self.any(&PAYERS));
                self.hurry(&mut terms["extra"]);
                deposits.push((&Signed::accepting(payer, &terms)).into());
            }
        }
        deposits
    }

    /// Mostly what the job's state invites, and sometimes anything.
    async fn make_a_move(&self, crew: &Crew) {
        let (world, id, buyer) = (&self.world, crew.job, crew.buyer.id);
        let job = self.ask(|it| async move { it.escrow().office().job(id).await }).await.unwrap();
        let invited: &[u64] = match job.state() {
            State::AwaitingPayment => &[0],
            State::Open => &[1],
            State::Claimed => &[2, 2, 2, 2, 3, 5],
            State::Submitted => &[4, 5, 5, 6],
            State::Disputed => &[2, 4, 6, 7, 7, 7],
            _ => &[8],
        };
        let action = if world.chance(0.85) { *self.any(invited) } else { world.below(10) };
        let holder = crew.workers.iter().find(|it| Some(it.id) == job.worker());
        let worker = holder.unwrap_or(self.any(&crew.workers));
        let cheque = crew.payments.get(world.below(PAYMENTS_PER_JOB as u64) as usize);
        if let (Rail::Anm(node), Some(cheque), 0) = (&self.rail, cheque, action)
            && self.mischief.lock().is_rowdy
            && world.chance(0.3)
        {
            node.submit(&Signed::decode(&cheque.transfer.signature));
        }
        let claim = job.progress.claim.map(|it| it.id).unwrap_or(abi_escrow::job::ClaimId(id.0));
        let output = if world.chance(0.8) { json!({ "n": 1 }) } else { json!({}) };
        let resolution = *self.any(&[
            Resolution::Pay,
            Resolution::Refund,
            Resolution::Split(u128::from(1 + world.below(5_000_000)).into()),
        ]);
        let party = *self.any(&[buyer, worker.id]);
        let moved = self.ask(|services| {
            let (escrow, shop) = (services.escrow(), self.rail.shop());
            let (worker, payload) = (worker.clone(), cheque.map(|it| parsed(it.payment.clone())));
            let work: Work = parsed(json!({ "claim_id": claim, "output": output }));
            async move {
                match action {
                    0 => escrow.fund(buyer, id, payload.as_ref()).await.map(drop::<Funding>),
                    1 => escrow.claim(worker.id, id).await.map(drop),
                    2 => escrow.submit(&worker, id, &work).await.map(drop),
                    3 => escrow.abandon(worker.id, id).await.map(drop),
                    4 => escrow.accept(buyer, id).await.map(drop),
                    5 => escrow.dispute(party, id, None).await.map(drop),
                    6 => escrow.refund(worker.id, id).await.map(drop),
                    7 => escrow.office().resolve(id, resolution).await.map(drop),
                    8 => escrow
                        .office()
                        .withdraw(&escrow.office().currency(None).await?, shop, None)
                        .await
                        .map(drop),
                    _ => escrow.cancel(buyer, id).await.map(drop),
                }
            }
        });
        drop(moved.await);
    }

    async fn hire(&self, number: usize) -> Crew {
        let crew = self.crew(number).await;
        let moves = async || {
            for _ in 0..MOVES {
                self.world.pause(4_000).await;
                self.make_a_move(&crew).await;
            }
        };
        join(moves(), moves()).await;
        let (late, profile) =
            (&crew.workers[1], json!({ "payout_address": self.address(number, 1) }));
        let giving = self.ask(|services| {
            let (late, profile) = (late.clone(), parsed(profile.clone()));
            async move { services.escrow().update(late, &profile).await }
        });
        giving.await.unwrap();
        crew
    }
}

pub(super) fn parsed<T: serde::de::DeserializeOwned>(json: Value) -> T {
    from_str(&json.to_string()).unwrap()
}

/// Returns the state that each job ended in, and what else the run has met with.
pub(super) async fn run(seed: u64, coin: Coin) -> Vec<String> {
    let storm = Storm::gather(seed, Cast::Hirers, coin).await;
    let crews = (0..JOBS).map(|number| storm.hire(number));
    let running = join(join_all(crews.collect::<Vec<_>>()), storm.blow());
    let (crews, ()) =
        timeout(Duration::from_secs(1800), running).await.expect("a caller never heard");
    judge(&storm, &crews).await
}

fn is_over(job: &Job) -> bool {
    let mut deposits = job.progress.deposits.iter().filter(|it| it.standing.is_paid());
    job.progress.outcome.is_some()
        && job.attention().is_none()
        && deposits.all(|it| {
            it.payouts.iter().filter(|it| it.standing.is_final()).count() == job.shares(it).len()
        })
}

/// A payer who has sent a deposit by itself presents it until it is known.
async fn present_strays(storm: &Storm, crew: &Crew, job: &Job) -> bool {
    let mut has_strays = false;
    for Cheque { transfer, payment } in
        crew.payments.iter().filter(|_| matches!(storm.rail, Rail::Anm(_)))
    {
        let is_known = job.progress.deposits.iter().any(|it| it.proof == transfer.id());
        if !is_known && storm.rail.is_paid(transfer).await {
            let (buyer, id) = (crew.buyer.id, job.id);
            let presenting = storm.ask(|services| {
                let payment = parsed(payment.clone());
                async move { services.escrow().fund(buyer, id, Some(&payment)).await }
            });
            drop(presenting.await);
            has_strays = true;
        }
    }
    has_strays
}

async fn judge(storm: &Storm, crews: &[Crew]) -> Vec<String> {
    let (rail, store) = (&storm.rail, storm.judges_store().await);
    let cheques: Vec<_> = crews.iter().flat_map(|it| &it.payments).collect();
    let office = Office::new(store.clone(), Arc::new(storm.world.clock));
    let proofs: Vec<_> = cheques.iter().map(|it| it.transfer.id()).collect();
    let (mut jobs, mut calm_rounds) = (Vec::new(), 0);
    for round in 0..120 {
        pass(10).await;
        jobs = join_all(crews.iter().map(async |crew| office.job(crew.job).await.unwrap())).await;
        for job in jobs.iter().filter(|it| {
            it.attention() == Some(Attention::Disputed) || it.state() == State::Reversed
        }) {
            drop(office.resolve(job.id, Resolution::Refund).await);
        }
        let rows = abi_x402::settlement::Store::find(&*store, &proofs).await.unwrap();
        let mut is_calm = storm.tend(round)
            && jobs.iter().all(is_over)
            && abi_escrow::Store::open_withdrawals(&*store).await.unwrap().is_empty();
        for (crew, job) in crews.iter().zip(&jobs) {
            is_calm &= !present_strays(storm, crew, job).await;
        }
        for (row, payment) in rows.iter().zip(&cheques).filter(|_| is_calm).collect::<Vec<_>>() {
            let is_paid = rail.is_paid(&payment.transfer).await;
            is_calm &= row.as_ref().is_none_or(|it| {
                !it.status.is_in_flight() && (it.booked == is_paid || it.review_at.is_none())
            });
        }
        calm_rounds = if is_calm { calm_rounds + 1 } else { 0 };
        if calm_rounds == 2 {
            break;
        }
    }
    assert_eq!(calm_rounds, 2, "it never came to rest: {jobs:#?}");

    let sent = rail.sent_from(ESCROW).await;
    let (mut refunds, mut fees, mut stray) = (Vec::new(), 0, 0);
    for (number, (job, crew)) in jobs.iter().zip(crews).enumerate() {
        let (earned, fee) = match (job.state(), job.progress.outcome.unwrap().0) {
            (State::Settled, _) => (job.terms.worker_payout().0.to(), job.terms.fee.amount.0.to()),
            (State::Split, Outcome::Split(part)) => (part.0.to(), 0),
            _ => (0u128, 0u128),
        };
        for (index, worker) in crew.workers.iter().enumerate() {
            let wanted = if job.worker() == Some(worker.id) { earned } else { 0 };
            let got = sent.iter().filter(|(to, _)| *to == storm.address(number, index));
            assert_eq!(got.map(|(_, amount)| amount).sum::<u128>(), wanted, "{job:#?}");
        }
        fees += fee;
        for payment in &crew.payments {
            let (proof, is_paid) = (payment.transfer.id(), rail.is_paid(&payment.transfer).await);
            let is_counted =
                job.progress.deposits.iter().any(|it| it.proof == proof && it.standing.is_paid());
            // To a clock that is ahead, a payment that someone else sent can look older than its acceptance.
            assert!(
                is_paid == is_counted || is_paid && storm.has_jumps,
                "paid: {is_paid}, {job:#?}"
            );
            stray += if is_paid && !is_counted { BUDGET } else { 0 };
            let spent = if job.progress.backing == Some(proof) { earned + fee } else { 0 };
            refunds.extend(
                (is_counted && spent < BUDGET).then_some((payment.transfer.from, BUDGET - spent)),
            );
        }
    }
    let mut returned = sent.clone();
    returned.retain(|(to, _)| cheques.iter().any(|it| it.transfer.from == *to));
    refunds.sort();
    returned.sort();
    assert_eq!(returned, refunds, "{jobs:#?}");

    let withdrawn: u128 = sent.iter().filter(|(to, _)| *to == rail.shop()).map(|it| it.1).sum();
    let (balance, currency) =
        (rail.net_balance(ESCROW).await, office.currency(None).await.unwrap());
    let chain_fees = sent.len() as u128 * currency.chain_fee.0.to::<u128>();
    let books = Holdings::read(&*store, &currency).await.unwrap().total();
    assert_eq!(
        (balance + withdrawn, books),
        (fees + stray, (balance - stray).saturating_sub(chain_fees).into())
    );
    let chains = rail.connect(storm.world.clock).await;
    assert_eq!(abi_escrow::audit(&*store, &*store, &chains).await.unwrap().discrepancies, [""; 0]);
    assert!(abi_x402::settlement::audit(&*store, &chains).await.unwrap().is_covered());
    let mut ends = Vec::from_iter(jobs.iter().map(|it| it.state().to_string()));
    if let Rail::Anm(node) = rail {
        ends.extend(storm.judge_broadcasts(node).await.into_iter().map(String::from));
        // Until it is booked, a deposit that no job waits for cannot be told from the operator's money.
        let backs = |job: &Job| {
            job.progress.deposits.iter().all(|it| Some(it.proof) == job.progress.backing)
        };
        if !storm.mischief.lock().is_rowdy && jobs.iter().all(backs) {
            let settled = jobs.iter().filter(|it| it.state() == State::Settled);
            let fees = settled
                .map(|it| (it.backing().unwrap().payouts[0].nonce, it.terms.fee.amount.0.to()));
            miners::assert_only_fees_were_spent(node, rail.shop(), &Vec::from_iter(fees));
            ends.push("fees traced".into());
        }
    }
    ends
}
