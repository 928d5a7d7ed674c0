//! Any order of commands, clock jumps, reorgs and lost errands, against a chain that takes each nonce once.

use std::{collections::BTreeMap, time::Duration};

use abi_core::{Account, Address, Amount, B256, ProofId, Refusal, Timestamp, totals::Total};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{sample::*, tally::Heading, *};
use crate::{Error, Verification};

const WORKERS_ADDRESS: Account = Account::Evm(Address::repeat_byte(0x77));
const BUDGET: u128 = 1_000;

#[derive(Debug, Clone)]
enum Move {
    Command(Command),
    /// The claim's holder submits.
    Submit(bool),
    Wait(Duration),
    ClockBack(Duration),
    /// The payment of this payer lands, or is lost to a reorg, or becomes final.
    Deposit(u8, Standing),
    /// The same, for the payout that was ordered that many orders ago.
    Payout(usize, Standing),
    /// A sighting from earlier comes again.
    Replay(usize),
    /// Errands begin. After a crash, nothing comes of them.
    Work {
        crashes: bool,
    },
}

fn moves() -> impl Strategy<Value = Move> {
    let by = || (0..3u8).prop_map(member);
    let resolution = prop_oneof![
        Just(Resolution::Pay),
        Just(Resolution::Refund),
        (0..1_100u128).prop_map(|part| Resolution::Split(part.into())),
    ];
    let command = prop_oneof![
        1 => (by(), 1..4u8).prop_map(|(by, payer)| Command::Fund { by, proof: deposit(payer, 0, Standing::Pending).proof }),
        1 => by().prop_map(|by| Command::Cancel { by }),
        8 => (by(), any::<[u8; 16]>()).prop_map(|(by, id)| Command::Claim { by, claim: ClaimId(id.into()) }),
        1 => by().prop_map(|by| Command::Abandon { by }),
        2 => by().prop_map(|by| Command::Accept { by }),
        3 => by().prop_map(|by| Command::Dispute { by, reason: String::new() }),
        1 => by().prop_map(|by| Command::Concede { by }),
        1 => any::<bool>().prop_map(|passed| Command::Verdict { passed, reason: String::new() }),
        3 => resolution.prop_map(Command::Resolve),
    ];
    let standing = || {
        let (paid, unpaid) = (Standing::Paid(B256::ZERO), Standing::Unpaid(Refusal::Reverted));
        prop::sample::select(vec![paid, paid, Standing::Final(B256::ZERO), unpaid])
    };
    let minutes = |most: u64| (0..most).prop_map(|it| Duration::from_secs(it * 60));
    prop_oneof![
        10 => command.prop_map(Move::Command),
        4 => prop::bool::weighted(0.7).prop_map(Move::Submit),
        2 => minutes(150).prop_map(Move::Wait),
        1 => minutes(90).prop_map(Move::ClockBack),
        4 => (1..4u8, standing()).prop_map(|(payer, standing)| Move::Deposit(payer, standing)),
        3 => (0..3usize, standing()).prop_map(|(age, standing)| Move::Payout(age, standing)),
        1 => any::<usize>().prop_map(Move::Replay),
        3 => any::<bool>().prop_map(|crashes| Move::Work { crashes }),
    ]
}

struct World {
    job: Job,
    now: Timestamp,
    /// Every transfer that exists, with its amount.
    chain: BTreeMap<ProofId, (Sighting, u128)>,
    ordered: Vec<ProofId>,
    sightings: Vec<Sighting>,
    events: Vec<Event>,
    totals: BTreeMap<String, Total>,
}

impl World {
    fn new(verification: Verification, review_window: Duration) -> Self {
        let (job, events) =
            Job::post(JobId::new(POSTED_AT), Terms { verification, review_window, ..terms() });
        let totals = job.totals();
        Self {
            job,
            now: POSTED_AT,
            chain: BTreeMap::new(),
            ordered: vec![],
            sightings: vec![],
            events,
            totals,
        }
    }

    fn apply(&mut self, command: Command) -> Result<(), Error> {
        let old = self.job.clone();
        let events =
            self.job.apply(&command, self.now).inspect_err(|_| assert_eq!(self.job, old))?;
        for tally in self.job.tallies_since(Some(&old), &[]) {
            let total = self.totals.entry(tally.key).or_default();
            total.count = total.count + tally.plus.count - tally.minus.count;
            total.amount.0 = total.amount.0 + tally.plus.amount.0 - tally.minus.amount.0;
        }
        self.events.extend(events);

        let outcomes =
            [&old, &self.job].map(|job| job.progress.outcome.map(|(outcome, _)| outcome));
        assert!(
            outcomes[0].is_none() || outcomes[0] == outcomes[1] || old.state() == State::Reversed,
            "decided twice"
        );
        if old.progress.submission.is_some() {
            assert_eq!(
                old.progress.claim, self.job.progress.claim,
                "it reopened after its output was seen"
            );
            let is_consented = matches!(command, Command::Concede { .. } | Command::Resolve(_));
            let is_kept = outcomes[0] == outcomes[1] || outcomes[1] == Some(Outcome::Pay);
            assert!(is_kept || is_consented, "the buyer has the work and the money");
        }
        Ok(())
    }

    fn moves(&mut self, proof: ProofId, standing: Standing) {
        let (sighting, _) = self.chain.get_mut(&proof).unwrap();
        if !sighting.standing.is_final() {
            (sighting.version, sighting.standing) = (sighting.version + 1, standing);
            let sighting = self.sightings.push_mut(sighting.clone()).clone();
            self.apply(Command::Saw(sighting)).unwrap();
        }
    }

    fn work(&mut self, crashes: bool) {
        self.apply(Command::Tick).unwrap();
        for errand in self.job.begin_errands(self.now).into_iter().filter(|_| !crashes) {
            let Errand::Send(proof) = errand else { continue };
            let (deposit, payout) = self.job.payout(proof).unwrap();
            assert!(
                self.chain[&deposit.proof].0.standing.is_final(),
                "it left before its funding was final"
            );
            let earlier = deposit.payouts.iter().take_while(|it| it.proof != proof);
            assert!(earlier.map(|it| &self.chain[&it.proof]).all(|it| it.0.standing.is_final()));
            let to =
                if payout.share.party == Party::Worker { WORKERS_ADDRESS } else { deposit.payer };
            let (from, nonce, amount) =
                (self.job.terms.currency.escrow, payout.nonce, payout.share.amount.0.to());
            let sighting = Sighting {
                proof,
                version: 1,
                from,
                to,
                nonce,
                standing: Standing::Pending,
                is_reversed: false,
            };
            let signed = self.chain.entry(proof).or_insert((sighting, amount));
            assert_eq!(
                (signed.0.to, signed.1),
                (to, amount),
                "one nonce was signed for two transfers"
            );
            self.ordered.push(proof);
        }
    }

    fn play(&mut self, step: Move) {
        match step {
            Move::Command(command) => drop(self.apply(command)),
            Move::Submit(passed) => {
                if let Some(Claim { id, worker, .. }) = self.job.progress.claim {
                    let (result, sha256) = (ResultId(id.0), B256::ZERO);
                    drop(self.apply(Command::Submit {
                        by: worker,
                        claim: id,
                        result,
                        sha256,
                        passed,
                    }));
                }
            }
            Move::Wait(time) => self.now = self.now + time,
            Move::ClockBack(time) => self.now.0 -= time.as_millis() as u64,
            Move::Deposit(payer, standing) => {
                let unsent = deposit(payer, 1, Standing::Pending);
                let proof = self.chain.entry(unsent.proof).or_insert((unsent, BUDGET)).0.proof;
                self.moves(proof, standing);
            }
            Move::Payout(age, standing) => {
                if let Some(&proof) = self.ordered.iter().rev().nth(age) {
                    self.moves(proof, standing);
                }
            }
            Move::Replay(which) if !self.sightings.is_empty() => {
                self.apply(Command::Saw(self.sightings[which % self.sightings.len()].clone()))
                    .unwrap();
            }
            Move::Replay(_) => {}
            Move::Work { crashes } => self.work(crashes),
        }
        self.check_books();
    }

    fn received(&self, account: Account) -> u128 {
        self.chain
            .values()
            .filter(|(it, _)| it.standing.is_paid() && it.to == account)
            .map(|it| it.1)
            .sum()
    }

    fn balance(&self) -> u128 {
        let escrow = self.job.terms.currency.escrow;
        let left = self.chain.values().filter(|(it, _)| it.standing.is_paid() && it.from == escrow);
        self.received(escrow) - left.map(|it| it.1).sum::<u128>()
    }

    fn check_books(&mut self) {
        self.totals.retain(|_, total| *total != Total::default());
        assert_eq!(self.totals, self.job.totals());
        let held = [Heading::Held, Heading::Owed, Heading::FeesPending, Heading::FeesEarned];
        let held: Amount =
            held.iter().filter_map(|it| self.totals.get(&it.key("USDC"))).map(|it| it.amount).sum();
        assert_eq!(held, self.balance().into());
        assert!(self.events.iter().map(|it| it.number).eq(1..=self.job.progress.events));
    }

    /// Only the timers, the chain and the operator act.
    fn calm(&mut self) {
        for _ in 0..20 {
            let pending = self
                .chain
                .iter()
                .filter(|(proof, (it, _))| it.standing.is_paid() || self.ordered.contains(proof));
            for proof in pending.map(|(proof, _)| *proof).collect::<Vec<_>>() {
                self.moves(proof, Standing::Final(B256::ZERO));
            }
            if self.job.attention().is_some() && self.job.due_at().is_none() {
                self.apply(Command::Resolve(Resolution::Refund)).unwrap();
            }
            let Some(due_at) = self.job.due_at() else { return };
            self.now = self.now.max(due_at);
            self.play(Move::Work { crashes: false });
        }
        panic!("it never came to rest: {:?}", self.job);
    }
}

fn worlds() -> impl Strategy<Value = (Verification, Duration)> {
    let window = terms().review_window;
    prop::sample::select(vec![
        (Verification::Buyer, window),
        (Verification::External { url: String::new() }, window),
        (Verification::Fields { required: vec![] }, Duration::ZERO),
    ])
}

#[test]
fn each_deposit_is_paid_refunded_or_split_once() {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 3_000,
        failure_persistence: None,
        ..Default::default()
    };
    let ends = parking_lot::Mutex::new(BTreeMap::<State, usize>::new());
    proptest!(config, |((verification, window) in worlds(), moves in prop::collection::vec(moves(), 0..60))| {
        let mut world = World::new(verification, window);
        moves.into_iter().for_each(|step| world.play(step));
        world.calm();

        let (state, outcome) = (world.job.state(), world.job.progress.outcome.unwrap().0);
        let (earned, fee) = match (state, outcome) {
            (State::Settled, _) => (995, 5),
            (State::Split, Outcome::Split(part)) => (part.0.to(), 0),
            (State::Refunded | State::Cancelled | State::Expired, _) => (0, 0),
            other => panic!("it ended as {other:?}"),
        };
        prop_assert_eq!((world.received(WORKERS_ADDRESS), world.balance()), (earned, fee));
        for payer in (1..4).map(|payer| deposit(payer, 0, Standing::Pending)) {
            let paid = world.chain.get(&payer.proof).is_some_and(|it| it.0.standing.is_paid());
            let spent = if world.job.progress.backing == Some(payer.proof) { earned + fee } else { 0 };
            prop_assert_eq!(world.received(payer.from), if paid { BUDGET - spent } else { 0 });
        }
        *ends.lock().entry(state).or_default() += 1;
    });
    let ends = ends.into_inner();
    assert!(ends.len() == 5 && ends.values().all(|count| *count >= 20), "{ends:?}");
}

#[test]
fn a_payout_and_a_refund_of_one_deposit_share_their_nonce() {
    let nonce = |payer, moves: Vec<Move>| {
        let mut world = World::new(Verification::Buyer, Duration::ZERO);
        world.play(Move::Deposit(payer, Standing::Final(B256::ZERO)));
        moves.into_iter().for_each(|step| world.play(step));
        let payout = &world.job.backing().unwrap().payouts[0];
        (payout.share.party, payout.nonce)
    };
    let claim = Move::Command(Command::Claim { by: member(1), claim: ClaimId::new(POSTED_AT) });
    let cancel = || vec![Move::Command(Command::Cancel { by: member(0) })];
    let (paid, refunded) = (nonce(1, vec![claim, Move::Submit(true)]), nonce(1, cancel()));
    assert_eq!((paid.0, refunded), (Party::Worker, (Party::Payer, paid.1)));
    assert_ne!(nonce(2, cancel()).1, paid.1);
}

#[test]
fn word_of_a_payment_that_comes_after_word_of_its_reversal_opens_nothing() {
    let mut world = World::new(Verification::Buyer, Duration::ZERO);
    let reversed =
        Sighting { is_reversed: true, ..deposit(1, 5, Standing::Unpaid(Refusal::NonceUsed)) };
    for sighting in [reversed, deposit(1, 3, Standing::Paid(B256::ZERO))] {
        world.apply(Command::Saw(sighting)).unwrap();
    }
    assert_eq!(world.job.state(), State::AwaitingPayment);
}

#[test]
fn a_workers_dispute_ends_with_its_claim_and_the_buyers_does_not() {
    for (disputers, state) in
        [(&[1][..], State::Open), (&[0], State::Disputed), (&[1, 0], State::Disputed)]
    {
        for end in [
            Move::Wait(terms().claim_time),
            Move::Submit(false),
            Move::Command(Command::Abandon { by: member(1) }),
        ] {
            let mut world = World::new(Verification::Buyer, Duration::ZERO);
            world.play(Move::Deposit(1, Standing::Final(B256::ZERO)));
            world.apply(Command::Claim { by: member(1), claim: ClaimId::new(POSTED_AT) }).unwrap();
            for &by in disputers {
                world.apply(Command::Dispute { by: member(by), reason: String::new() }).unwrap();
            }
            world.play(end);
            world.work(false);
            assert_eq!((world.job.state(), world.job.worker()), (state, None));
            world.apply(Command::Cancel { by: member(0) }).unwrap();
        }
    }
}
