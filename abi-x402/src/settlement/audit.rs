//! Checks the books against themselves and against the chain. It writes nothing, and may run
//! beside a live settler.

use std::{collections::HashMap, fmt, sync::Arc};

use abi_core::{
    B256, Chain, ProofId, StoreError, Transfer,
    chain::{ChainError, Need, Query, Receipt, Signer},
    ledger::{Entry, EntryKind},
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Settlement, Store, reissue::issues};
use crate::Unavailable;

const PAGE: usize = 1024;
const CALLS_AT_ONCE: usize = 8;
/// A payment may change between the reads of the ledger and of its row, so it is read again.
const SECOND_LOOKS: usize = 3;

/// What an [`audit`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Audit {
    /// Payments that are booked, and that the chain proves.
    pub proven: u64,
    /// Payments whose outcome is open.
    pub in_flight: u64,
    /// Everything that is wrong.
    pub discrepancies: Vec<Discrepancy>,
}

/// One thing that is wrong.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Discrepancy {
    /// It is booked as paid, and the chain does not show that.
    Shortfall(Arc<Transfer>),
    /// This transaction paid it, and it is not booked.
    Surplus(Arc<Transfer>, B256),
    /// A payout was reissued, and more than one of its issues has been paid.
    PaidTwice(Arc<Transfer>),
    /// The ledger's entries for this proof are not what its settlement says.
    Ledger(ProofId),
    /// It is booked and cannot be checked, because its network or asset was not given.
    Unchecked(Arc<Transfer>),
}

impl fmt::Display for Discrepancy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, transfer, why) = match self {
            Self::Ledger(id) => {
                return write!(f, "ledger: the entries of proof {} do not match it", id.0);
            }
            Self::Shortfall(it) => ("shortfall", it, "is booked, and is not on the chain".into()),
            Self::Surplus(it, hash) => {
                ("surplus", it, format!("is not booked, and {hash} paid it"))
            }
            Self::PaidTwice(it) => ("paid twice", it, "was reissued, and both arrived".into()),
            Self::Unchecked(it) => ("unchecked", it, "is in an asset that was not given".into()),
        };
        let Transfer { network, asset, from, to, amount, nonce, .. } = &**transfer;
        write!(
            f,
            "{kind}: {amount} of {asset} on {network} from {from} to {to}, nonce {nonce}, {why}"
        )
    }
}

/// Checks every settlement in `store`. The nodes must still have the receipts of its transactions.
pub async fn audit(store: &dyn Store, chains: &[Arc<dyn Chain>]) -> Result<Audit, Unavailable> {
    audit_with_progress(store, chains, |_| ()).await
}

/// The same, and tells `checked` of each page of settlements how many it had.
pub async fn audit_with_progress(
    store: &dyn Store,
    chains: &[Arc<dyn Chain>],
    checked: impl Fn(usize),
) -> Result<Audit, Unavailable> {
    let (mut audit, mut ledger) = (Audit::default(), Ledger::default());
    let (mut suspects, mut after) = (Vec::new(), 0);
    ledger.catch_up(store).await?;
    loop {
        let page = store.settlements(after, PAGE).await?;
        let Some(&(last, _)) = page.last() else { break };
        let page: Vec<_> = page.into_iter().map(|(_, settlement)| settlement).collect();
        suspects.extend(page.iter().filter(|it| !ledger.agrees_with(it)).map(|it| it.id));
        for first in page.iter().filter(|it| it.is_reissued && it.purpose.first_issue().is_none()) {
            if issues(store, first.clone()).await?.iter().filter(|it| it.booked).count() > 1 {
                audit.discrepancies.push(Discrepancy::PaidTwice(first.transfer.clone()));
            }
        }
        let count = page.len();
        audit.check_on_chain(chains, page).await?;
        checked(count);
        after = last;
    }
    for _ in 0..SECOND_LOOKS {
        ledger.catch_up(store).await?;
        let mut stored = store.find(&suspects).await?.into_iter();
        suspects.retain(|_| !stored.next().flatten().is_some_and(|it| ledger.agrees_with(&it)));
    }
    let mut wrong = [suspects, ledger.misfits].concat();
    wrong.sort();
    wrong.dedup();
    audit.discrepancies.extend(wrong.into_iter().map(Discrepancy::Ledger));
    Ok(audit)
}

/// What the ledger has said so far.
#[derive(Default)]
struct Ledger {
    position: u64,
    /// Payments less reversals, for each proof.
    net: HashMap<ProofId, i32>,
    /// The proofs of entries that name no settlement, or another sum or party than its transfer.
    misfits: Vec<ProofId>,
}

impl Ledger {
    async fn catch_up(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        loop {
            let mut page = store.ledger(self.position, PAGE).await?;
            let is_last = page.len() < PAGE;
            self.position = page.last().map_or(self.position, |(position, _)| *position);
            page.retain(|(_, entry)| entry.kind != EntryKind::Gas);
            let ids: Vec<_> = page.iter().map(|(_, entry)| ProofId(entry.reference)).collect();
            for ((_, entry), settlement) in page.into_iter().zip(store.find(&ids).await?) {
                let id = ProofId(entry.reference);
                let fits = |book: fn(&Transfer, _) -> Entry| {
                    settlement.as_ref().is_some_and(|it| book(&it.transfer, entry.at) == entry)
                };
                match (fits(Entry::payment), fits(Entry::reversal)) {
                    (false, false) => self.misfits.push(id),
                    (paid, _) => *self.net.entry(id).or_default() += if paid { 1 } else { -1 },
                }
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn agrees_with(&self, settlement: &Settlement) -> bool {
        let Settlement { id, status, booked, .. } = settlement;
        let fits_status = status.is_in_flight() || status.is_paid() == *booked;
        fits_status && self.net.get(id).copied().unwrap_or(0) == i32::from(*booked)
    }
}

impl Audit {
    /// Whether all the money that the books claim is there. A surplus does not spoil that, and nor
    /// does a payout that the books show twice.
    pub fn is_covered(&self) -> bool {
        self.discrepancies
            .iter()
            .all(|found| matches!(found, Discrepancy::Surplus(..) | Discrepancy::PaidTwice(_)))
    }

    async fn check_on_chain(
        &mut self,
        chains: &[Arc<dyn Chain>],
        mut page: Vec<Settlement>,
    ) -> Result<(), ChainError> {
        self.in_flight +=
            page.extract_if(.., |it| it.status.is_in_flight() && !it.booked).count() as u64;
        for chain in chains {
            let serves = |it: &mut Settlement| {
                let Transfer { network, asset, .. } = &*it.transfer;
                chain.assets().iter().any(|a| (&a.network, a.address) == (network, *asset))
            };
            let served: Vec<_> = page.extract_if(.., serves).collect();
            let receipts = receipts(&**chain, &served).await?;
            for settlement in served {
                let receipt = settlement.transaction.and_then(|hash| receipts.get(&hash));
                let paid_by = match receipt.filter(|receipt| receipt.pays(&settlement.transfer)) {
                    Some(receipt) => Some(receipt.transaction),
                    None => find_payer(&**chain, &settlement).await?,
                };
                let transfer = settlement.transfer;
                match (settlement.booked, paid_by) {
                    (true, Some(_)) => self.proven += 1,
                    (true, None) => self.discrepancies.push(Discrepancy::Shortfall(transfer)),
                    (_, Some(hash)) => {
                        self.discrepancies.push(Discrepancy::Surplus(transfer, hash))
                    }
                    (_, None) => {}
                }
            }
        }
        page.retain(|it| it.booked);
        self.discrepancies.extend(page.into_iter().map(|it| Discrepancy::Unchecked(it.transfer)));
        Ok(())
    }
}

/// One call for each transaction, however many of the settlements it carried.
async fn receipts(
    chain: &dyn Chain,
    settlements: &[Settlement],
) -> Result<HashMap<B256, Receipt>, ChainError> {
    let mut hashes: Vec<_> = settlements.iter().filter_map(|it| it.transaction).collect();
    hashes.sort();
    hashes.dedup();
    let calls =
        stream::iter(hashes).map(|hash| chain.receipt(hash)).buffer_unordered(CALLS_AT_ONCE);
    let receipts: Vec<_> = calls.try_collect().await?;
    Ok(receipts.into_iter().flatten().map(|receipt| (receipt.transaction, receipt)).collect())
}

/// The transaction that paid a settlement whose own did not.
async fn find_payer(
    chain: &dyn Chain,
    settlement: &Settlement,
) -> Result<Option<B256>, ChainError> {
    let transfer = &settlement.transfer;
    let signer = chain.authenticate(transfer).unwrap_or(Signer::Wallet);
    let query = Query { transfer: transfer.clone(), signer, need: Need::Verdict };
    if !chain.inspect(&[query]).await.pop().transpose()?.is_some_and(|finding| finding.spent) {
        return Ok(None);
    }
    let spend = chain.trace(transfer, settlement.unspent_height).await?;
    Ok(spend.filter(|it| it.receipt.pays(transfer)).map(|it| it.receipt.transaction))
}
