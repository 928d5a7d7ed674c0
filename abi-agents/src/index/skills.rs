//! What is on sale, and what should be.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use abi_core::{Amount, StoreError};
use url::form_urlencoded::byte_serialize;

use super::{Index, memo::Memo, profile::Profile, totals, view::View};
use crate::{
    AgentId, DAY, Error, MONTH, WEEK,
    records::{NOW, Series, TOTALS, WHOLE, requests_for},
    report::{GrantTerms, Signal, SkillListing, Wanted, WantedSkill, out_of_100},
};

const DAILY_DAYS: usize = 14;
/// A skill with this many calls in a week should have two sellers.
const BUSY_CALLS: u64 = 20;
/// Series whose totals are read at once.
const BATCH: usize = 256;

/// Each of an agent's skills, by the agent's version.
pub(super) type SalesMemo = Memo<AgentId, u64, HashMap<Arc<str>, Sales>>;

#[derive(Clone, Copy, Default)]
pub(super) struct Sales {
    calls_24h: u64,
    revenue_30d: Amount,
    daily: [u64; DAILY_DAYS],
}

impl Index {
    /// Every skill of every agent, most called in 7 days first. `origin` is where the gateway is.
    pub async fn skills(&self, origin: &str) -> Result<Vec<SkillListing>, Error> {
        let view = self.view()?;
        let sellers = view.directory.agents.values().filter(|it| !it.metadata.pricing.is_empty());
        let sellers: Vec<_> = sellers.collect();
        let asked: Vec<_> = sellers.iter().map(|it| (it.id(), view.version_of(it.id()))).collect();
        let sales = self.0.sales.get_each(&asked, view.now, |ids| self.sales(&view, ids)).await?;

        let mut listings = Vec::new();
        for (profile, sales) in sellers.into_iter().zip(sales) {
            let (id, metadata) = (profile.id(), &profile.metadata);
            for offer in &metadata.pricing {
                let sales = sales.get(&offer.skill).copied().unwrap_or_default();
                let week = view.week.of(Some(id), Some(&offer.skill));
                listings.push(SkillListing {
                    agent_id: id,
                    ticker: profile.ticker.clone(),
                    name: profile.name.clone(),
                    role: metadata.role.clone().unwrap_or_default(),
                    skill: offer.skill.clone(),
                    price: offer.price.into(),
                    description: profile.description_of(&offer.skill),
                    endpoint: endpoint(origin, id, &offer.skill),
                    calls_24h: sales.calls_24h,
                    calls_7d: week.calls,
                    payers_7d: week.payers,
                    revenue_30d: sales.revenue_30d.into(),
                    daily: sales.daily.into(),
                    score: profile.record.last_score.map(out_of_100),
                    qualified: profile.record.qualified,
                    avatar: metadata.avatar.clone(),
                    reliability: view.reliability(id, Some(&offer.skill)),
                });
            }
        }
        listings.sort_by_cached_key(|it| Reverse((it.calls_7d, it.calls_24h)));
        Ok(listings)
    }

    /// The skills that lack sellers, and the grant for selling one.
    pub async fn wanted(&self) -> Result<Wanted, Error> {
        let view = self.view()?;
        let (directory, grant) = (&view.directory, self.grant_terms(&view).await?);
        let busy = view.week.skills().filter(|it| view.week.of(None, Some(it)).calls >= BUSY_CALLS);
        let mut arenas: BTreeMap<Arc<str>, _> = busy.map(|skill| (skill.clone(), None)).collect();
        for arena in directory.arenas.values().filter(|it| it.active && !it.skill.is_empty()) {
            arenas.entry(arena.skill.as_str().into()).or_default().get_or_insert(arena.id);
        }

        let mut items = Vec::new();
        for (skill, arena_id) in arenas {
            let (prices, week) = (directory.offers_of(&skill), view.week.of(None, Some(&skill)));
            let signal = match prices {
                [] if arena_id.is_some() => Signal::NoSeller,
                [] | [_] if week.calls >= BUSY_CALLS => Signal::FewSellers,
                _ => continue,
            };
            let price = prices.first().map(|(_, price)| (*price).into());
            items.push(WantedSkill {
                arena_id,
                signal,
                sellers: prices.len(),
                calls_7d: week.calls,
                grant,
                calls_24h: view.day.of(None, Some(&skill)).calls,
                payers_7d: week.payers,
                cheapest_price: price,
                median_price: price,
                competitors: arena_id.map_or(0, |arena| directory.competitors(arena).len()),
                skill,
            });
        }
        items.sort_by_key(|item| Reverse(item.calls_7d));
        Ok(Wanted { items, updated_at: view.updated_at() })
    }

    async fn grant_terms(&self, view: &View) -> Result<Option<GrantTerms>, StoreError> {
        let (offer, protocol) = (self.setup().grant_offer, &view.head.protocol);
        let [current, before] =
            totals::before(self.store(), WHOLE, [NOW, view.now / WEEK * WEEK]).await?;
        let remaining =
            protocol.weekly_grant_cap.saturating_sub(current.totals.since(&before.totals).grants);
        Ok((offer.amount <= remaining.min(protocol.grant_funds)).then_some(GrantTerms {
            amount_abi: offer.amount.into(),
            min_calls_7d: offer.min_calls,
            min_payers_7d: offer.min_payers,
            weekly_cap_abi: protocol.weekly_grant_cap.into(),
            remaining_this_week_abi: remaining.into(),
            new_sellers_only: true,
            requires_qualified: true,
        }))
    }

    async fn sales(
        &self,
        view: &View,
        ids: Vec<AgentId>,
    ) -> Result<Vec<(HashMap<Arc<str>, Sales>, u64)>, StoreError> {
        let (midnights, month_edge) =
            (totals::midnights(view.now, DAILY_DAYS as u64), view.edge(MONTH));
        let mut answers =
            vec![(HashMap::<_, Sales>::new(), midnights[midnights.len() - 1]); ids.len()];
        let times: Vec<_> =
            [NOW, view.edge(DAY), month_edge].into_iter().chain(midnights).collect();
        let mut priced = Vec::new();
        for (position, id) in ids.into_iter().enumerate() {
            let series =
                view.directory.get(id).into_iter().flat_map(|it| priced_since(it, month_edge));
            priced.extend(series.map(|(series, skill)| (position, series, skill)));
        }

        for batch in priced.chunks(BATCH) {
            let current =
                TOTALS.get_each(self.store(), batch.iter().map(|it| (it.1, NOW)).collect()).await?;
            let sold = batch
                .iter()
                .zip(current)
                .filter(|(_, it)| it.as_ref().is_some_and(|it| it.changed_at >= Some(month_edge)));
            let sold: Vec<_> = sold.map(|(priced, _)| priced).collect();
            let wanted =
                sold.iter().flat_map(|it| times.iter().map(|time| (it.1, *time))).collect();
            let marks = totals::before_each(self.store(), wanted).await?;
            for ((position, _, skill), marks) in sold.into_iter().zip(marks.chunks(times.len())) {
                let ([current, day, month, midnights @ ..], (sales, until)) =
                    (marks, &mut answers[*position])
                else {
                    continue;
                };
                *until = day.steady_until(DAY).min(month.steady_until(MONTH)).min(*until);
                let sales = sales.entry(Arc::clone(skill)).or_default();
                sales.calls_24h += current.totals.since(&day.totals).calls;
                sales.revenue_30d =
                    sales.revenue_30d.saturating_add(current.totals.since(&month.totals).call_usdg);
                for (calls, [from, to]) in sales.daily.iter_mut().zip(midnights.array_windows()) {
                    *calls += to.totals.since(&from.totals).calls;
                }
            }
        }
        Ok(answers)
    }
}

pub(super) fn endpoint(origin: &str, agent: AgentId, skill: &str) -> String {
    let mut url = format!("{origin}/v1/agents/{agent}/call?skill=");
    url.extend(byte_serialize(skill.as_bytes()));
    url
}

/// The series of each of an agent's skills: asked for by name, or at a price that it has had since `time`.
fn priced_since(profile: &Profile, time: u64) -> impl Iterator<Item = (Series, &Arc<str>)> {
    let by_name = profile
        .metadata
        .pricing
        .iter()
        .map(|it| (requests_for(profile.id(), &it.skill), &it.skill));
    let first = profile.editions.partition_point(|edition| edition.since < time).saturating_sub(1);
    by_name.chain(profile.editions[first..].iter().flat_map(|edition| {
        edition
            .skills
            .iter()
            .map(|(price, skill)| ((profile.id(), (edition.number, *price)), skill))
    }))
}
