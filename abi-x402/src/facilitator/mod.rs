//! An x402 facilitator, as typed methods.

mod replies;
mod supported;

use std::{collections::HashSet, sync::Arc};

use abi_core::{
    Account, Amount, B256, Network, Notes, ProofId, Refusal, Timestamp, Transfer, digest,
};

use crate::{
    Error, Unavailable,
    settlement::{Forecast, Purpose, Settlement, Settler, Status},
    turns::Turns,
    wire::{
        FacilitatorRequest, SETTLEMENT_KEY, SettleResponse, SettlementView, Supported,
        VerifyResponse,
    },
};

pub use replies::Echo;
pub(crate) use supported::assets_in;

/// Verifies and settles payments for sellers, and reports each success once. Clones are cheap.
///
/// The futures of `verify` and `settle` do not borrow the request, so it can be freed at once.
#[derive(Clone)]
pub struct Facilitator {
    settler: Settler,
    purpose: Purpose,
    recipients: Option<Arc<HashSet<Account>>>,
    turns: Turns,
    /// The keys made up for callers who brought none, until such a caller has its answer. If the
    /// mark is written and the caller is gone or gets an error, the next one can still be told.
    unheard: Arc<Notes<ProofId, B256>>,
}

enum Outcome {
    Paid,
    Pending,
    Refused(Refusal),
}

impl Facilitator {
    /// A facilitator for all of the settler's networks and assets, and for any recipient.
    pub fn new(settler: Settler) -> Self {
        let purpose = Purpose::new("facilitator", "");
        Self {
            settler,
            purpose,
            recipients: None,
            turns: Turns::default(),
            unheard: Arc::default(),
        }
    }

    /// Refuses to pay anyone else.
    pub fn only_to(self, recipients: impl IntoIterator<Item = Account>) -> Self {
        Self { recipients: Some(Arc::new(recipients.into_iter().collect())), ..self }
    }

    /// The same facilitator for a product of this service, which chooses its own recipients.
    pub(crate) fn for_purpose(&self, purpose: Purpose) -> Self {
        Self { purpose, recipients: None, ..self.clone() }
    }

    /// What moves its money.
    pub fn settler(&self) -> &Settler {
        &self.settler
    }

    pub(crate) fn purpose(&self) -> &Purpose {
        &self.purpose
    }

    /// The versions, networks and assets that it takes.
    pub fn supported(&self) -> Supported {
        supported::of(&self.settler)
    }

    /// Says whether [`Facilitator::settle`] would succeed now. Reserves nothing.
    pub fn verify<'a>(
        &'a self,
        request: &FacilitatorRequest,
    ) -> impl Future<Output = Result<VerifyResponse, Unavailable>> + use<'a> {
        let (echo, checked, purpose) =
            (Echo::of(request), self.check(request), self.purpose_of(request));
        async move {
            match async { self.forecast(&checked?, &purpose).await }.await {
                Ok(available) => Ok(echo.valid(available)),
                Err(Error::Refused(refusal)) => {
                    Ok(echo.invalid(refusal.code(), refusal.to_string()))
                }
                Err(Error::Unavailable(error)) => Err(error),
            }
        }
    }

    async fn forecast(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
    ) -> Result<Option<Amount>, Error> {
        self.check_recipient(transfer).await?;
        let known = match self.settler.verify(transfer, purpose).await? {
            Forecast::Payable { available } => return Ok(Some(available)),
            Forecast::Known(known) => known,
        };
        match known.reason {
            Some(reason) => Err(reason.into()),
            None if known.report_key.is_some()
                && known.report_key != self.unheard.get(&known.id) =>
            {
                Err(Refusal::NonceUsed.into())
            }
            None if self.turns.is_taken(known.id) => Err(Refusal::Duplicate.into()),
            // Nobody has been told of it, so a seller who starts over will get its success.
            None => Ok(None),
        }
    }

    /// Moves the money and waits for proof.
    ///
    /// One call gets `success: true`. Others get `duplicate_settlement`, unless they repeat that
    /// call's `idempotency_key`. After `settlement_pending`, an error or a dropped future, call
    /// again with the same request: nothing is sent twice.
    pub fn settle<'a>(
        &'a self,
        request: &FacilitatorRequest,
        idempotency_key: Option<&[u8]>,
    ) -> impl Future<Output = Result<SettleResponse, Unavailable>> + use<'a> {
        self.settle_since(request, idempotency_key, self.settler.presented_at())
    }

    /// See [`Settler::settle_since`].
    pub(crate) fn settle_since<'a>(
        &'a self,
        request: &FacilitatorRequest,
        idempotency_key: Option<&[u8]>,
        since: Timestamp,
    ) -> impl Future<Output = Result<SettleResponse, Unavailable>> + use<'a> {
        let key = idempotency_key.filter(|key| !key.is_empty()).map(|key| digest([key]));
        let (echo, checked, purpose) =
            (Echo::of(request), self.check(request), self.purpose_of(request));
        async move {
            let transfer = match checked {
                Ok(transfer) => transfer,
                Err(refusal) => return Ok(echo.unread(refusal)),
            };
            match self.conclude(&transfer, &purpose, key, since).await {
                Ok((Outcome::Paid, hash)) => Ok(echo.paid(hash)),
                Ok((Outcome::Pending, hash)) => Ok(echo.pending(hash)),
                Ok((Outcome::Refused(refusal), hash)) => Ok(echo.refused(refusal, hash)),
                Err(Error::Refused(refusal)) => Ok(echo.refused(refusal, None)),
                Err(Error::Unavailable(error)) => Err(error),
            }
        }
    }

    /// What this caller is to be told, and the payment's transaction.
    async fn conclude(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
        key: Option<B256>,
        since: Timestamp,
    ) -> Result<(Outcome, Option<B256>), Error> {
        let deadline = self.settler.deadline();
        self.check_recipient(transfer).await?;
        let _turn = self.turns.take(transfer.id()).await;
        let mut ticket = self.settler.submit(transfer, purpose, since).await?;
        let id = ticket.settlement.id;
        let own_key = key.unwrap_or_else(|| {
            let stand_in =
                self.unheard.get(&id).unwrap_or_else(|| rand::random::<[u8; 32]>().into());
            self.unheard.insert(id, stand_in);
            stand_in
        });
        let reported = ticket.report(own_key, deadline).await;
        let Settlement { status, reason, report_key, transaction, .. } = ticket.settlement;
        let is_ours =
            report_key.is_none_or(|it| it == own_key || Some(it) == self.unheard.get(&id));
        if reported.is_err() || (is_ours && status.is_in_flight()) {
            return Ok((Outcome::Pending, transaction));
        }
        self.unheard.remove(&id);
        let refusal = reason.or((!is_ours).then_some(Refusal::Duplicate));
        let paid = if status.is_paid() { Outcome::Paid } else { Outcome::Pending };
        Ok((refusal.map_or(paid, Outcome::Refused), transaction))
    }

    fn purpose_of(&self, request: &FacilitatorRequest) -> Purpose {
        let Some(key) = request.payment_requirements.extra_text(SETTLEMENT_KEY) else {
            return self.purpose.clone();
        };
        Purpose::new(&self.purpose.kind, &digest([key.as_bytes()]).to_string())
    }

    /// Whether this very payment was taken before, so that settling it again starts nothing.
    pub async fn has_accepted(&self, request: &FacilitatorRequest) -> Result<bool, Unavailable> {
        let Ok(transfer) = self.check(request) else { return Ok(false) };
        self.is_accepted(&transfer).await
    }

    async fn is_accepted(&self, transfer: &Transfer) -> Result<bool, Unavailable> {
        let known = Box::pin(self.settler.find(&transfer.network, transfer.id())).await?;
        Ok(known.is_some_and(|it| *it.transfer == *transfer && it.status != Status::Released))
    }

    /// What was accepted before the list changed is still answered for.
    async fn check_recipient(&self, transfer: &Transfer) -> Result<(), Error> {
        let is_allowed = self.recipients.as_ref().is_none_or(|it| it.contains(&transfer.to));
        if is_allowed || self.is_accepted(transfer).await? {
            Ok(())
        } else {
            Err(Refusal::RecipientNotAllowed.into())
        }
    }

    /// What became of a payer's nonce. With no `network` or `asset` it looks on all, and prefers
    /// the most recent.
    pub async fn settlement(
        &self,
        payer: Account,
        nonce: B256,
        network: Option<&Network>,
        asset: Option<Account>,
    ) -> Result<Option<SettlementView>, Unavailable> {
        let mut found = Vec::new();
        for served in self.settler.assets() {
            if network.is_none_or(|network| *network == served.network)
                && asset.is_none_or(|asset| asset == served.address)
            {
                let id = ProofId::new(&served.network, served.address, payer, nonce);
                found.extend(self.settler.find(&served.network, id).await?);
            }
        }
        Ok(found.iter().max_by_key(|settlement| settlement.accepted_at).map(SettlementView::from))
    }

    /// Everything that can be refused by looking at the request alone.
    pub(crate) fn check(&self, request: &FacilitatorRequest) -> Result<Arc<Transfer>, Refusal> {
        let transfer = request.transfer()?;
        let mut served = self.settler.assets().filter(|a| a.network == transfer.network).peekable();
        served.peek().ok_or(Refusal::Network)?;
        let asset = served.find(|asset| asset.address == transfer.asset).ok_or(Refusal::Asset)?;

        let asked = &request.payment_requirements;
        let (name, version) = (asked.extra_text("name"), asked.extra_text("version"));
        // Version 1 sellers may leave the domain to the client's own table.
        if request.payment_payload.x402_version > 1 && name.and(version).is_none() {
            Err(Refusal::MissingDomain)
        } else if name.is_some_and(|name| name != asset.name) {
            Err(Refusal::TokenName)
        } else if version.is_some_and(|version| version != asset.version) {
            Err(Refusal::TokenVersion)
        } else {
            Ok(Arc::new(transfer))
        }
    }
}
