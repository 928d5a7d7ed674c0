//! Sends money out of the escrow: payouts, refunds and the operator's fees.

use std::time::Duration;

use abi_core::{Account, Amount, B256, ProofId, Refusal};
use abi_x402::{
    Unavailable,
    settlement::{Purpose, Settlement},
};

use super::{Escrow, PURPOSE, funding::purpose};
use crate::{
    Error,
    job::{Command, Currency, Job, Party, Standing, Trouble},
    store::Withdrawal,
};

const WITHDRAWAL_PAUSE: Duration = Duration::from_secs(60);

struct Order<'a> {
    currency: &'a Currency,
    amount: Amount,
    nonce: B256,
    purpose: Purpose,
    funded_by: Option<ProofId>,
}

impl From<Unavailable> for Trouble {
    fn from(cause: Unavailable) -> Self {
        Self::Blocked(cause.public_message())
    }
}

impl Escrow {
    pub(super) async fn send_payout(&self, job: Job, proof: ProofId) -> Result<(), Error> {
        let Some((deposit, payout)) = job.payout(proof) else { return Ok(()) };
        let recipient = async {
            let Some(worker) = job.worker().filter(|_| payout.share.party == Party::Worker) else {
                return Ok(deposit.payer);
            };
            let worker = self.store().member(worker).await.map_err(Unavailable::from)?;
            worker.and_then(|it| it.payout_address).ok_or(Trouble::NoAddress)
        };
        let order = Order {
            currency: &job.terms.currency,
            amount: payout.share.amount,
            nonce: payout.nonce,
            purpose: purpose(job.id),
            funded_by: Some(deposit.proof),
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
        self.act(job, command).await.map(drop)
    }

    pub(super) async fn send_withdrawals(&self) -> Result<(), Error> {
        for old in self.store().open_withdrawals().await? {
            let now = self.now();
            if old.trouble.as_ref().is_some_and(|(_, until)| now < *until) {
                continue;
            }
            let Withdrawal { currency, amount, nonce, to, .. } = &old;
            let order = Order {
                currency,
                amount: *amount,
                nonce: *nonce,
                purpose: Purpose::new(PURPOSE, "fees"),
                funded_by: None,
            };
            let (standing, trouble) =
                match self.send(order, async { Ok(*to) }).await.map(|it| Standing::from(&it)) {
                    Ok(standing @ Standing::Unpaid(reason)) => (standing, Some(reason.into())),
                    Ok(standing) => (standing, None),
                    Err(trouble) => (old.standing, Some(trouble)),
                };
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
        }
        Ok(())
    }

    /// A nonce is signed for until the settler has stored a transfer with it. From then on only that one is sent.
    async fn send(
        &self,
        order: Order<'_>,
        recipient: impl Future<Output = Result<Account, Trouble>>,
    ) -> Result<Settlement, Trouble> {
        let (Order { currency, amount, nonce, purpose, funded_by }, settler) =
            (order, &self.0.settler);
        let Currency { asset, escrow, .. } = currency;
        let till = self.0.tills.iter().find(|till| till.currency() == currency);
        let till = till.ok_or_else(|| {
            Trouble::Blocked(format!("this server has no key for the escrow {escrow}"))
        })?;
        let proof = ProofId::new(&asset.network, asset.address, *escrow, nonce);
        let transfer = match settler.find(&asset.network, proof).await? {
            Some(known) if known.transfer.amount != amount || known.purpose != purpose => {
                return Err(Refusal::NonceUsed.into());
            }
            Some(known) if !matches!(Standing::from(&known), Standing::Unpaid(_)) => {
                return Ok(known);
            }
            Some(known) => known.transfer,
            None => match recipient.await? {
                to if currency.forbids(to) => return Err(Refusal::ReservedAddress.into()),
                to => till
                    .vault
                    .sign(asset, to, amount, nonce)
                    .await
                    .map_err(|error| {
                        tracing::error!(%error, "the escrow's key did not sign");
                        Trouble::Blocked("the escrow's key did not sign".into())
                    })?
                    .into(),
            },
        };
        settler.pay_out(&transfer, &purpose, funded_by).await.map_err(|error| match error {
            abi_x402::Error::Refused(refusal) => refusal.into(),
            abi_x402::Error::Unavailable(cause) => cause.into(),
        })
    }
}
