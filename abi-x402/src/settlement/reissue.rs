//! A payout whose transaction has expired, and those that the operator orders in its place.
//!
//! A miner can still include an expired transaction, so each *issue* is a settlement of its own, and
//! stays watched. The product that owes the money sees them all as one, under the first one's proof.

use abi_core::{B256, Commit, ProofId, Refusal, StoreError, Transfer, digest};

use super::{Change, Settlement, Status, Store};

impl Settlement {
    /// Whether only a new signature can make it arrive.
    pub(super) fn needs_reissue(&self) -> bool {
        matches!(self.status, Status::Failed | Status::Reversed)
            && matches!(self.reason, Some(Refusal::Expired | Refusal::Reverted))
    }
}

pub(super) fn next_nonce(nonce: B256) -> B256 {
    digest([&b"abi reissue"[..], &nonce[..]])
}

/// Every issue that has been signed, first to last.
pub(super) async fn issues(
    store: &dyn Store,
    first: Settlement,
) -> Result<Vec<Settlement>, StoreError> {
    let mut issues = vec![first];
    while let Some(last) = issues.last().filter(|it| it.is_reissued) {
        let Transfer { network, asset, from, .. } = &*last.transfer;
        let next = ProofId::new(network, *asset, *from, next_nonce(last.transfer.nonce));
        let Some(next) = store.find(&[next]).await?.pop().flatten() else { break };
        issues.push(next);
    }
    Ok(issues)
}

/// The first issue, in the state of the earliest that is paid or else of the last.
pub(super) async fn as_one(store: &dyn Store, issue: Settlement) -> Result<Settlement, StoreError> {
    let first = match issue.purpose.first_issue() {
        Some(first) => store.find(&[first]).await?.pop().flatten(),
        None if issue.is_reissued => Some(issue),
        None => return Ok(issue),
    };
    let first = first.ok_or(StoreError::Corrupt("reissued settlement"))?;
    let issues = issues(store, first.clone()).await?;
    let paid = issues.iter().filter(|it| it.booked).min_by_key(|it| (it.block.is_none(), it.block));
    let decisive = paid.or(issues.last()).unwrap_or(&first).clone();
    let Settlement { id, transfer, purpose, .. } = first;
    let version = issues.iter().map(|it| it.version).sum();
    Ok(Settlement { id, transfer, purpose, version, ..decisive })
}

/// Like [`Store::find`], with each payout's issues as one.
pub async fn find_as_one(
    store: &dyn Store,
    ids: &[ProofId],
) -> Result<Vec<Option<Settlement>>, StoreError> {
    let mut found = store.find(ids).await?;
    for slot in &mut found {
        if let Some(first) = slot.take_if(|it| it.is_reissued) {
            *slot = Some(as_one(store, first).await?);
        }
    }
    Ok(found)
}

/// Lets a payout be signed once more, when its product next tries it. It needs no key, and may run
/// beside a server. Returns `false` unless the payout has expired or reverted on a
/// [direct](abi_core::chain::Direct) network, and no issue of it is paid.
///
/// If a miner then includes an earlier issue too, the recipient is paid twice. An [audit](super::audit) shows that.
pub async fn reissue(store: &dyn Store, payout: ProofId) -> Result<bool, StoreError> {
    loop {
        let Some(first) = store.find(&[payout]).await?.pop().flatten() else { return Ok(false) };
        let issues = issues(store, first).await?;
        // A revert is watched until it is final, since a reorg could yet make a success of it.
        let may_succeed =
            |it: &Settlement| it.reason == Some(Refusal::Reverted) && it.review_at.is_some();
        let is_stuck = issues.iter().all(|it| it.needs_reissue() && !may_succeed(it));
        // An EVM payout is sent again as it is, so another nonce would pay twice.
        let last = issues.last().filter(|it| is_stuck && it.transfer.network.chain_id().is_none());
        let Some(last) = last else { return Ok(false) };
        let ordered = Settlement { version: last.version + 1, is_reissued: true, ..last.clone() };
        let change = Change { settlements: vec![ordered], ..Change::default() };
        if store.commit(&change).await? == Commit::Applied {
            return Ok(true);
        }
    }
}
