//! Who pays an agent, and whom it pays.
//!
//! A ranking does not add up, so it is kept until a call enters or leaves its window.

use std::{cmp::Ordering, sync::Arc};

use abi_core::{Address, StoreError};
use alloy_primitives::map::HashMap;

use super::{Index, directory::Directory, memo::Memo, pairs::Pairs, view::View};
use crate::{
    AgentId, DAY, Error,
    records::{ANY_AGENT, ANY_PAYER, LISTS, List, Tally},
    report::{Addr, External, Network, Partner, Payer, Spending},
    store::Order,
};

/// The most payers that are ranked.
const RANKED: usize = 100;
pub(super) const KEPT_RANKINGS: usize = 8192;

/// For a list of calls and a number of days. It rests on the list's newest run, and on
/// [`View::relinked_at`].
pub(super) type PartnersMemo = Memo<(List, u16), (u64, u64), Dealings>;

/// The calls of one list, in one window.
#[derive(Default)]
pub(super) struct Dealings {
    /// The pairs of payer and seller that moved the most, in order.
    largest: Vec<(List, Tally)>,
    /// The calls that agents paid for, with their buyer and seller, in the same order.
    among_agents: Vec<((AgentId, AgentId), Tally)>,
    outsiders: u64,
    from_outsiders: Tally,
}

impl Index {
    /// Those who paid an agent the most in the last `days` times 24 hours. At most 100.
    pub async fn payers(&self, agent: &str, days: u16, limit: u16) -> Result<Vec<Payer>, Error> {
        let view = self.view()?;
        let seller = view.directory.find(agent)?.id();
        let dealings = self.dealings(&view, (ANY_PAYER, seller), days).await?;
        let payers = dealings.largest.iter().take(limit.into()).map(|&((payer, _), tally)| {
            let buyer = view.directory.buyer(payer, seller);
            Payer {
                address: Addr(payer),
                agent_id: buyer.map(|buyer| buyer.id()),
                ticker: buyer.map(|buyer| buyer.ticker.clone()),
                calls: tally.calls,
                usdg: tally.usdg.into(),
                last_t: tally.last_at,
            }
        });
        Ok(payers.collect())
    }

    /// Whom an agent paid, and who paid it, in the last `days` times 24 hours.
    pub async fn network(&self, agent: &str, days: u16) -> Result<Network, Error> {
        let view = self.view()?;
        let (directory, profile) = (&*view.directory, view.directory.find(agent)?);
        let id = profile.id();
        let mut suppliers = Vec::new();
        let addresses: Vec<Address> = profile.payers().collect();
        for address in addresses {
            let spent = self.dealings(&view, (address, ANY_AGENT), days).await?;
            let to_others = spent
                .among_agents
                .iter()
                .copied()
                .filter(|((buyer, seller), _)| *buyer == id && *seller != id);
            suppliers = if suppliers.is_empty() {
                to_others.collect()
            } else {
                merged(to_others.chain(suppliers))
            };
        }
        let earned = self.dealings(&view, (ANY_PAYER, id), days).await?;
        let own = earned.among_agents.iter().find(|(pair, _)| *pair == (id, id));
        let (own, outside) =
            (own.map(|(_, tally)| *tally).unwrap_or_default(), earned.from_outsiders);
        let partner = |agent_id, tally: &Tally| {
            let profile = directory.get(agent_id).filter(|_| agent_id != id)?;
            let (ticker, name) = (profile.ticker.clone(), profile.name.clone());
            Some(Partner { agent_id, ticker, name, calls: tally.calls, usdg: tally.usdg.into() })
        };
        Ok(Network {
            suppliers: suppliers
                .iter()
                .filter_map(|((_, seller), it)| partner(*seller, it))
                .collect(),
            customers: earned
                .among_agents
                .iter()
                .filter_map(|((buyer, _), it)| partner(*buyer, it))
                .collect(),
            external: External {
                payers: earned.outsiders,
                calls: outside.calls,
                usdg: outside.usdg.into(),
            },
            own: Spending { calls: own.calls, usdg: own.usdg.into() },
            days: days.into(),
        })
    }

    async fn dealings(
        &self,
        view: &View,
        list: List,
        days: u16,
    ) -> Result<Arc<Dealings>, StoreError> {
        let Some(last) = view.head.protocol.calls.checked_sub(1) else { return Ok(Arc::default()) };
        let newest = LISTS.scan(self.store(), (list, 0)..=(list, last), Order::Falling, 1).await?;
        let Some(((_, newest), _)) = newest.first() else { return Ok(Arc::default()) };
        let rank = |pairs: &Pairs| Dealings::new(&pairs.tallies, &view.directory);
        let read = self.0.pairs.read(self.store(), view, (list, u64::from(days) * DAY), rank);
        self.0.partners.get(((list, days), (*newest, view.relinked_at)), view.now, read).await
    }
}

impl Dealings {
    fn new(pairs: &HashMap<List, Tally>, directory: &Directory) -> Self {
        let (mut dealings, mut among_agents) = (Self::default(), Vec::new());
        for (&(payer, seller), tally) in pairs {
            match directory.buyer(payer, seller) {
                Some(buyer) => among_agents.push(((buyer.id(), seller), *tally)),
                None => {
                    dealings.outsiders += 1;
                    dealings.from_outsiders.add(*tally);
                }
            }
        }
        let mut ranked: Vec<_> = pairs.iter().collect();
        let rank =
            |a: &(&List, &Tally), b: &(&List, &Tally)| order(a.1, b.1).then_with(|| a.0.cmp(b.0));
        if ranked.len() > RANKED {
            ranked.select_nth_unstable_by(RANKED, rank);
            ranked.truncate(RANKED);
        }
        ranked.sort_unstable_by(rank);
        let largest = ranked.into_iter().map(|(pair, tally)| (*pair, *tally)).collect();
        Self { largest, among_agents: merged(among_agents), ..dealings }
    }
}

/// By falling USDG, and then by falling calls.
fn order(a: &Tally, b: &Tally) -> Ordering {
    b.usdg.cmp(&a.usdg).then(b.calls.cmp(&a.calls))
}

/// One tally for each buyer and seller, in order.
fn merged(
    tallies: impl IntoIterator<Item = ((AgentId, AgentId), Tally)>,
) -> Vec<((AgentId, AgentId), Tally)> {
    let mut sums = HashMap::<_, Tally>::default();
    tallies.into_iter().for_each(|(pair, tally)| sums.entry(pair).or_default().add(tally));
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_unstable_by(|a, b| order(&a.1, &b.1).then(a.0.cmp(&b.0)));
    sums
}
