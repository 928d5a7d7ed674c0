//! Who pays an agent, and whom it pays.
//!
//! A ranking does not add up, so it is made from the window's daily tallies, and kept until a call
//! enters or leaves it.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use abi_core::{Address, StoreError};

use super::{Index, calls, directory::Directory, memo::Memo, totals, view::View};
use crate::{
    AgentId, DAY, Error,
    records::{ANY_AGENT, ANY_PAYER, Call, LISTS, List, PAID_BY, PAID_TO, Tally, WHOLE, day_of},
    report::{Addr, External, Network, Partner, Payer, Spending},
    store::Order,
    table::{Key, under},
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
    /// The calls that agents paid for, by buyer and seller.
    among_agents: HashMap<(AgentId, AgentId), Tally>,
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
        let mut suppliers = HashMap::<_, Tally>::new();
        let addresses: Vec<Address> = profile.payers().collect();
        for address in addresses {
            let spent = self.dealings(&view, (address, ANY_AGENT), days).await?;
            for (&(_, seller), tally) in
                spent.among_agents.iter().filter(|(it, _)| it.0 == id && it.1 != id)
            {
                suppliers.entry(seller).or_default().add(*tally);
            }
        }
        let earned = self.dealings(&view, (ANY_PAYER, id), days).await?;
        let mut customers: HashMap<_, _> =
            earned.among_agents.iter().map(|(it, tally)| (it.0, *tally)).collect();
        let (own, outside) = (customers.remove(&id).unwrap_or_default(), earned.from_outsiders);
        Ok(Network {
            suppliers: partners(suppliers, directory),
            customers: partners(customers, directory),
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
        let newest = LISTS.scan(self.store(), under(list), Order::Falling, 1).await?.pop();
        let Some(((_, newest), _)) = newest else { return Ok(Arc::default()) };
        let basis = (newest, view.relinked_at);
        let read = async {
            let (pairs, until) = self.tally(view, list, u64::from(days) * DAY).await?;
            Ok((Dealings::new(pairs, &view.directory), until))
        };
        self.0.partners.get(((list, days), basis), view.now, read).await
    }

    /// The list's calls by payer and seller, and when the first of them leaves the window.
    async fn tally(
        &self,
        view: &View,
        list: List,
        window: u64,
    ) -> Result<(HashMap<List, Tally>, u64), StoreError> {
        let (store, edge) = (self.store(), view.edge(window));
        let first_day = day_of(edge) + 1;
        let midnight = u64::from(first_day) * DAY;
        let mut pairs = HashMap::<_, Tally>::new();
        let mut add = |pair, tally| pairs.entry(pair).or_default().add(tally);
        match list {
            (ANY_PAYER, agent) => {
                let days = (agent, (first_day, Key::MIN))..=(agent, Key::MAX);
                PAID_TO.each(store, days, |(_, (_, payer)), it| add((payer, agent), it)).await?;
            }
            (payer, _) => {
                let days = (payer, (first_day, Key::MIN))..=(payer, Key::MAX);
                PAID_BY.each(store, days, |(_, (_, agent)), it| add((payer, agent), it)).await?;
            }
        }
        // The window begins in the middle of a day, whose calls are read one by one.
        let [from, to] = totals::before(store, WHOLE, [edge, midnight]).await?;
        let mut oldest = midnight;
        let add_call = |call: &Call| {
            add((call.payer, call.agent), Tally::of(call));
            oldest = call.place.time;
        };
        calls::each_listed(store, list, from.totals.calls..to.totals.calls, add_call).await?;
        Ok((pairs, oldest + window))
    }
}

impl Dealings {
    fn new(pairs: HashMap<List, Tally>, directory: &Directory) -> Self {
        let mut dealings = Self::default();
        for (&(payer, seller), tally) in &pairs {
            match directory.buyer(payer, seller) {
                Some(buyer) => {
                    dealings.among_agents.entry((buyer.id(), seller)).or_default().add(*tally)
                }
                None => {
                    dealings.outsiders += 1;
                    dealings.from_outsiders.add(*tally);
                }
            }
        }
        let mut ranked: Vec<_> = pairs.into_iter().collect();
        ranked.sort_unstable_by_key(|&(pair, tally)| (Reverse((tally.usdg, tally.calls)), pair));
        Self { largest: ranked[..RANKED.min(ranked.len())].to_vec(), ..dealings }
    }
}

fn partners(tallies: HashMap<AgentId, Tally>, directory: &Directory) -> Vec<Partner> {
    let partners = tallies.into_iter().filter_map(|(agent_id, tally)| {
        let profile = directory.get(agent_id)?;
        let (ticker, name) = (profile.ticker.clone(), profile.name.clone());
        Some(Partner { agent_id, ticker, name, calls: tally.calls, usdg: tally.usdg.into() })
    });
    let mut partners: Vec<_> = partners.collect();
    partners.sort_unstable_by_key(|it| (Reverse((it.usdg, it.calls)), it.agent_id));
    partners
}
