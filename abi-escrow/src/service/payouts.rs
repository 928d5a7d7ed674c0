//! Sends money out of the escrow: payouts, refunds and the operator's fees.

use std::time::Duration;

use abi_core::{Account, Amount, B256, ProofId, Refusal};
use abi_x402::{
    Unavailable,
    settlement::{Purpose, Settlement},
};
use futures_util::FutureExt;

use super::{Escrow, PURPOSE, funding::purpose};
use crate::{
    Error,
    job::{Command, Currency, Job, Party, Standing, Trouble, tally::Heading},
    office::totals,
    report::Holdings,
    store::Withdrawal,
};

const WITHDRAWAL_PAUSE: Duration = Duration::from_secs(60);

struct Order<'a> {
    currency: &'a Currency,
    amount: Amount,
    nonce: B256,
    purpose: Purpose,
    funded_by: Option<ProofId>,
    cover: Cover,
}

/// What the escrow must be seen to hold before a transfer leaves it.
#[derive(Clone, Copy)]
enum Cover {
    /// Nothing: the job's own fee pays for any chain fee.
    OwnFee,
    /// The chain fees of all that is owed, beside the jobs' money.
    ChainFees,
    /// All that the books say. From a backup they would offer the same fees again, out of the buyers' money.
    Books,
}

impl From<Unavailable> for Trouble {
    fn from(cause: Unavailable) -> Self {
        Self::Blocked(cause.public_message())
    }
}

impl From<abi_x402::Error> for Trouble {
    fn from(error: abi_x402::Error) -> Self {
        match error {
            abi_x402::Error::Refused(refusal) => refusal.into(),
            abi_x402::Error::Unavailable(cause) => cause.into(),
        }
    }
}

impl Escrow {
    pub(super) async fn send_payout(&self, job: Job, proof: ProofId) -> Result<(), Error> {
        let Some((deposit, payout)) = job.payout(proof) else { return Ok(()) };
        let recipient = async {
            match payout.share.party {
                Party::Worker => self.payout_address_of(&job).await?.ok_or(Trouble::NoAddress),
                Party::Payer => Ok(deposit.payer),
            }
        };
        let shares: Amount = job.shares(deposit).iter().map(|it| it.amount).sum();
        let own_fee = job.terms.budget.saturating_sub(shares);
        let order = Order {
            currency: &job.terms.currency,
            amount: payout.share.amount,
            nonce: payout.nonce,
            purpose: purpose(job.id),
            funded_by: Some(deposit.proof),
            cover: if own_fee >= job.terms.currency.chain_fee {
                Cover::OwnFee
            } else {
                Cover::ChainFees
            },
        };
        let command = match self.send(order, recipient).await {
            // The feed tells of its outcome.
            Ok(sent) if sent.status.is_in_flight() && payout.trouble.is_none() => return Ok(()),
            Ok(sent) => Command::Saw((&sent).into()),
            Err(trouble) => {
                if trouble != Trouble::NoAddress {
                    tracing::error!(job = %job.id, %trouble, "a payout could not be sent");
                }
                Command::Hindered(proof, trouble)
            }
        };
        let lacked_address = command == Command::Hindered(proof, Trouble::NoAddress);
        let job = self.act(job, command).await?;
        // It may have come meanwhile, and found nothing to hurry.
        if lacked_address && self.payout_address_of(&job).await?.is_some() {
            self.act(job, Command::Tick).await?;
        }
        Ok(())
    }

    pub(super) async fn payout_address_of(
        &self,
        job: &Job,
    ) -> Result<Option<Account>, Unavailable> {
        let Some(worker) = job.worker() else { return Ok(None) };
        let network = &job.terms.currency.asset.network;
        Ok(self.store().member(worker).await?.and_then(|it| it.payout_address(network)))
    }

    pub(super) async fn send_withdrawals(&self) -> Result<(), Error> {
        for old in self.store().open_withdrawals().await? {
            let now = self.now();
            if old.trouble.as_ref().is_some_and(|(_, until)| now < *until) {
                continue;
            }
            let Withdrawal { currency, amount, nonce, to, .. } = &old;
            let purpose = Purpose::new(PURPOSE, "fees");
            let order = Order {
                currency,
                amount: *amount,
                nonce: *nonce,
                purpose,
                funded_by: None,
                cover: Cover::Books,
            };
            let (standing, trouble) =
                match self.send(order, async { Ok(*to) }).await.map(|it| Standing::from(&it)) {
                    Ok(standing @ Standing::Unpaid(reason)) => (standing, Some(reason.into())),
                    Ok(standing) => (standing, None),
                    Err(trouble) if trouble == Refusal::NonceUsed.into() => {
                        (Standing::Unpaid(Refusal::NonceUsed), None)
                    }
                    Err(trouble) => (old.standing, Some(trouble)),
                };
            let is_on_its_way = standing == Standing::Pending && trouble.is_none();
            let new = Withdrawal {
                standing,
                trouble: trouble.map(|it| (it, now + WITHDRAWAL_PAUSE)),
                ..old.clone()
            };
            if new != old {
                // After a conflict, another replica has written the same.
                let _ = self
                    .store()
                    .put_withdrawal(&Withdrawal { version: old.version + 1, ..new }, &[])
                    .await?;
            }
            // One at a time, so that each sees the balance that the last has left.
            if is_on_its_way {
                break;
            }
        }
        Ok(())
    }

    /// A nonce is signed for until the settler has stored a transfer with it. From then on only that one is sent.
    async fn send(
        &self,
        order: Order<'_>,
        recipient: impl Future<Output = Result<Account, Trouble>>,
    ) -> Result<Settlement, Trouble> {
        let (Order { currency, amount, nonce, purpose, funded_by, cover }, settler) =
            (order, &self.0.settler);
        let Currency { asset, escrow, .. } = currency;
        let till = self.0.tills.iter().find(|till| till.currency() == currency);
        let till = till.ok_or_else(|| {
            Trouble::Blocked(format!("this server has no key for the escrow {escrow}"))
        })?;
        let proof = currency.proof(nonce);
        let (transfer, is_known) = match settler.find(&asset.network, proof).await? {
            Some(known) if known.transfer.amount != amount || known.purpose != purpose => {
                return Err(Refusal::NonceUsed.into());
            }
            Some(known) if !matches!(Standing::from(&known), Standing::Unpaid(_)) => {
                return Ok(known);
            }
            Some(known) => (known.transfer, true),
            None => match recipient.await? {
                to if currency.forbids(to) => return Err(Refusal::ReservedAddress.into()),
                to => {
                    let signed =
                        till.vault.sign(asset, to, amount, nonce).await.map_err(|error| {
                            tracing::error!(%error, "the escrow's key did not sign");
                            Trouble::Blocked("the escrow's key did not sign".into())
                        })?;
                    (signed.into(), false)
                }
            },
        };
        match cover {
            Cover::OwnFee => {}
            Cover::ChainFees => self.check_chain_fees(currency).await?,
            Cover::Books => {
                // One that has left already is not in the balance, and must end as spent.
                settler.verify(&transfer, &purpose).await?;
                self.check_books(currency, amount).await?;
            }
        }
        if is_known {
            return Ok(settler.pay_out_again(proof, &*till.vault, funded_by).await?);
        }
        Ok(settler.pay_out(&transfer, &purpose, funded_by).await?)
    }

    async fn check_books(&self, currency: &Currency, amount: Amount) -> Result<(), Trouble> {
        let books = Holdings::read(self.store(), currency).await.map_err(Unavailable::from)?;
        let least = [books.total(), amount, currency.chain_fee].into_iter().sum();
        let short =
            || Trouble::Blocked("the escrow holds less than its books say; run abi audit".into());
        let balance = self.0.settler.balance(&currency.asset, currency.escrow).await?;
        (balance >= least).then_some(()).ok_or_else(short)
    }

    /// Earned fees or the operator's own money must cover them. Only the chain knows of the latter, and
    /// of what transfers that reverted have cost.
    async fn check_chain_fees(&self, currency: &Currency) -> Result<(), Trouble> {
        let (Currency { name, asset, escrow, .. }, settler) = (currency, &self.0.settler);
        // Money may come or go meanwhile, so the books are read on both sides of the balance.
        let before = self.spoken_for(currency).await?;
        let balance = settler.booked_balance(asset, *escrow).await?;
        let heard = settler.catch_up(PURPOSE, |news| self.hear(news).boxed()).await;
        if heard != Ok(false) {
            return Err(Unavailable::Overloaded.into());
        }
        if balance >= before.max(self.spoken_for(currency).await?) {
            return Ok(());
        }
        Err(Trouble::Blocked(format!(
            "no earned fee covers its chain fee; the operator must send some {name} to {escrow}"
        )))
    }

    /// The jobs' money, and all that is to leave the escrow with its chain fees.
    async fn spoken_for(&self, currency: &Currency) -> Result<Amount, Unavailable> {
        let headings = [Heading::Held, Heading::Owed, Heading::FeesPending];
        let [held, owed, unearned] = totals(self.store(), currency, headings).await?;
        let mut leaving = self.store().open_withdrawals().await?;
        leaving.retain(|it| it.currency == *currency && !it.standing.is_paid());
        let chain_fees = currency.chain_fees(owed.count + leaving.len() as u64);
        let booked = [held.amount, owed.amount, unearned.amount, chain_fees];
        Ok(booked.into_iter().chain(leaving.iter().map(|it| it.amount)).sum())
    }
}
