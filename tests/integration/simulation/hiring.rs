//! Buyers, workers and an operator who act on jobs in any order, in the storm and with clocks that jump.

use std::{sync::Arc, time::Duration};

use abi_core::{Address, Chain, Clock, U256, members::Member};
use abi_escrow::{
    Error, Escrow, Funding, Office,
    job::{Attention, Job, JobId, Outcome, Resolution, State},
    report::Holdings,
    request::Work,
};
use futures_util::future::{join, join_all};
use serde_json::{Value, from_str, json};
use tokio::time::timeout;

use super::{
    storm::{Cast, Storm},
    verdict,
};
use crate::rig::{escrow::ESCROW, *};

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
    payments: Vec<Payment>,
}

fn address(job: usize, worker: usize) -> Address {
    Address::repeat_byte((0x60 + 2 * job + worker) as u8)
}

impl Storm {
    /// Asks any replica until one gives an answer that is not "try again".
    async fn ask<T: Send + 'static, F>(&self, ask: impl Fn(Escrow) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.insist(1, |services, _| {
            let asking = ask(services.escrow.unwrap());
            async {
                Some(asking.await).filter(|it| !it.as_ref().is_err_and(|it| it.status() == 503))
            }
        })
        .await
    }

    async fn member(&self, payout_address: Option<Address>) -> Member {
        let registered = self.ask(|escrow| async move {
            let agent = escrow
                .register(&parsed(json!({ "name": "A", "payout_address": payout_address })))
                .await?;
            escrow.authenticate(&agent.api_key.unwrap()).await
        });
        registered.await.unwrap()
    }

    async fn crew(&self, number: usize, payments: &[Payment]) -> Crew {
        let (world, buyer) = (&self.world, self.member(None).await);
        let workers = vec![self.member(Some(address(number, 0))).await, self.member(None).await];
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
            let posted = self.ask(|escrow| {
                let new = parsed(json!({
                    "title": "A job", "capability": "work", "currency": "USDC", "budget": "10", "verification": verification,
                    "deadline": world.clock.now().0 + life, "claim_ttl_seconds": claim_seconds,
                }));
                async move { escrow.post(buyer.id, &new).await }
            });
            // A clock that is ahead refuses the deadline.
            if let Ok(posted) = posted.await {
                break posted.job_id.parse().unwrap();
            }
        };
        Crew { job, buyer, workers, payments: payments.to_vec() }
    }

    /// Mostly what the job's state invites, and sometimes anything.
    async fn make_a_move(&self, crew: &Crew) {
        let (world, id, buyer) = (&self.world, crew.job, crew.buyer.id);
        let job = self.ask(|escrow| async move { escrow.office().job(id).await }).await.unwrap();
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
        let (worker, payment) =
            (holder.unwrap_or(self.any(&crew.workers)), self.any(&crew.payments));
        let claim = job.progress.claim.map(|it| it.id).unwrap_or(abi_escrow::job::ClaimId(id.0));
        let output = if world.chance(0.8) { json!({ "n": 1 }) } else { json!({}) };
        let resolution = *self.any(&[
            Resolution::Pay,
            Resolution::Refund,
            Resolution::Split(u128::from(1 + world.below(5_000_000)).into()),
        ]);
        let party = *self.any(&[buyer, worker.id]);
        let moved = self.ask(|escrow| {
            let (worker, payload) = (worker.clone(), parsed(payment.v2()["paymentPayload"].take()));
            let work: Work = parsed(json!({ "claim_id": claim, "output": output }));
            async move {
                match action {
                    0 => escrow.fund(buyer, id, Some(&payload)).await.map(drop::<Funding>),
                    1 => escrow.claim(worker.id, id).await.map(drop),
                    2 => escrow.submit(&worker, id, &work).await.map(drop),
                    3 => escrow.abandon(worker.id, id).await.map(drop),
                    4 => escrow.accept(buyer, id).await.map(drop),
                    5 => escrow.dispute(party, id, None).await.map(drop),
                    6 => escrow.refund(worker.id, id).await.map(drop),
                    7 => escrow.office().resolve(id, resolution).await.map(drop),
                    8 => escrow
                        .office()
                        .withdraw(&escrow.office().currency(None).await?, SHOP.into(), None)
                        .await
                        .map(drop),
                    _ => escrow.cancel(buyer, id).await.map(drop),
                }
            }
        });
        drop(moved.await);
    }

    async fn hire(&self, number: usize, payments: &[Payment]) -> Crew {
        let crew = self.crew(number, payments).await;
        let moves = async || {
            for _ in 0..MOVES {
                self.world.pause(4_000).await;
                self.make_a_move(&crew).await;
            }
        };
        join(moves(), moves()).await;
        let (late, profile) = (&crew.workers[1], json!({ "payout_address": address(number, 1) }));
        let giving = self.ask(|escrow| {
            let (late, profile) = (late.clone(), parsed(profile.clone()));
            async move { escrow.update(late, &profile).await }
        });
        giving.await.unwrap();
        crew
    }
}

pub(super) fn parsed<T: serde::de::DeserializeOwned>(json: Value) -> T {
    from_str(&json.to_string()).unwrap()
}

/// Returns the state that each job ended in.
pub(super) async fn run(seed: u64) -> Vec<State> {
    let storm = Storm::gather(seed, Cast::Hirers).await;
    let crews = storm
        .payments
        .chunks(PAYMENTS_PER_JOB)
        .enumerate()
        .map(|(number, payments)| storm.hire(number, payments));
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

async fn judge(storm: &Storm, crews: &[Crew]) -> Vec<State> {
    let (devnet, store) =
        (&storm.devnet, Arc::new(verdict::store(&storm.world, &storm.devnet).await));
    let office = Office::new(store.clone(), Arc::new(storm.world.clock));
    let proofs: Vec<_> = storm.payments.iter().map(|it| it.transfer.id()).collect();
    let (mut jobs, mut calm_rounds) = (Vec::new(), 0);
    for _ in 0..120 {
        pass(10).await;
        jobs = join_all(crews.iter().map(async |crew| office.job(crew.job).await.unwrap())).await;
        for job in jobs.iter().filter(|it| {
            it.attention() == Some(Attention::Disputed) || it.state() == State::Reversed
        }) {
            drop(office.resolve(job.id, Resolution::Refund).await);
        }
        let rows = abi_x402::settlement::Store::find(&*store, &proofs).await.unwrap();
        let mut is_calm = jobs.iter().all(is_over)
            && abi_escrow::Store::open_withdrawals(&*store).await.unwrap().is_empty();
        for (row, payment) in
            rows.iter().zip(&storm.payments).filter(|_| is_calm).collect::<Vec<_>>()
        {
            let is_paid = verdict::is_paid(devnet, payment).await;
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

    let (mut refunds, mut fees, mut stray) = (Vec::new(), 0, 0);
    for (number, (job, crew)) in jobs.iter().zip(crews).enumerate() {
        let (earned, fee) = match (job.state(), job.progress.outcome.unwrap().0) {
            (State::Settled, _) => (job.terms.worker_payout().0.to(), job.terms.fee.amount.0.to()),
            (State::Split, Outcome::Split(part)) => (part.0.to(), 0),
            _ => (0u128, 0u128),
        };
        for (index, worker) in crew.workers.iter().enumerate() {
            let wanted = if job.worker() == Some(worker.id) { earned } else { 0 };
            assert_eq!(devnet.balance(address(number, index)).await.unwrap(), wanted, "{job:#?}");
        }
        fees += fee;
        for payment in &crew.payments {
            let (proof, is_paid) = (payment.transfer.id(), verdict::is_paid(devnet, payment).await);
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
                (is_counted && spent < BUDGET).then_some((payment.payer(), BUDGET - spent)),
            );
        }
    }
    let sent = devnet.transfers_from(account(ESCROW)).await.unwrap();
    let mut returned: Vec<_> = sent
        .iter()
        .filter(|it| storm.payments.iter().any(|p| p.payer() == it.to))
        .map(|it| (it.to, it.value))
        .collect();
    refunds.sort();
    returned.sort();
    assert_eq!(returned, refunds, "{jobs:#?}");

    let (withdrawn, balance) =
        (devnet.balance(SHOP).await.unwrap(), devnet.balance(account(ESCROW)).await.unwrap());
    let books = Holdings::read(&*store, &office.currency(None).await.unwrap()).await.unwrap();
    assert_eq!((balance + withdrawn, U256::from(balance - stray)), (fees + stray, books.total().0));
    let chains = [Arc::new(connect(devnet, storm.world.clock).await) as Arc<dyn Chain>];
    assert_eq!(abi_escrow::audit(&*store, &*store, &chains).await.unwrap().discrepancies, [""; 0]);
    assert!(abi_x402::settlement::audit(&*store, &chains).await.unwrap().is_covered());
    jobs.iter().map(Job::state).collect()
}
