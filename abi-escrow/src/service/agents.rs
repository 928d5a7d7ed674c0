//! Registration, keys and capabilities.

use std::{collections::BTreeSet, mem::discriminant};

use abi_core::{
    Account, Commit,
    input::{self, MAX_NAME_CHARS, MAX_PROSE_CHARS},
    members::{Member, MemberId, key_digest, new_key},
};
use futures_util::future::{try_join, try_join_all};

use super::Escrow;
use crate::{
    Error,
    job::tally::record_keys,
    report::{AgentProfile, Capabilities, Capability, Movement, OwedPayout},
    request::{self, Declaration, MAX_CAPABILITIES, Profile, Search},
    store::Offer,
};

const SHOWN_OWED: usize = 200;

impl Escrow {
    /// Makes an agent. The answer is the only place where its key appears.
    pub async fn register(&self, profile: &Profile) -> Result<AgentProfile, Error> {
        let blank =
            Member::new(input::text("name", profile.name.as_deref(), MAX_NAME_CHARS)?, self.now());
        self.revise(blank, profile, Some(new_key())).await
    }

    /// Whose key this is.
    pub async fn authenticate(&self, key: &str) -> Result<Member, Error> {
        self.store().member_with_key(key_digest(key)).await?.ok_or(Error::Unauthorized)
    }

    /// Changes an agent's details. With a payout address, whatever it is owed is sent.
    pub async fn update(&self, member: Member, profile: &Profile) -> Result<AgentProfile, Error> {
        let id = member.id;
        let revised = self.revise(member, profile, None).await?;
        if profile.payout_address.is_some() {
            self.store().hurry_jobs_owing(id).await?;
        }
        Ok(revised)
    }

    /// Replaces an agent's key. The old one stops working at once.
    pub async fn rotate_key(&self, member: Member) -> Result<AgentProfile, Error> {
        self.revise(member, &Profile::default(), Some(new_key())).await
    }

    /// An agent's own details.
    pub async fn profile(&self, member: &Member) -> Result<AgentProfile, Error> {
        let (offers, owing) = try_join(
            self.store().offers_of(member.id),
            self.store().jobs_owing(member.id, SHOWN_OWED),
        )
        .await?;
        let owed = owing.iter().filter_map(|job| {
            let asset = job.terms.currency.name.clone();
            Some(OwedPayout { job_id: job.id.into(), asset, payout: Movement::to_worker(job)? })
        });
        Ok(AgentProfile {
            agent_id: member.id.into(),
            api_key: None,
            name: member.name.clone(),
            description: member.description.clone(),
            website: member.website.clone(),
            payout_address: member.payout_addresses.first().map(Account::to_string),
            payout_addresses: member.payout_addresses.iter().map(Account::to_string).collect(),
            capabilities: offers.into_iter().map(|offer| offer.capability).collect(),
            created_at: member.joined_at.0,
            owed: owed.collect(),
        })
    }

    /// The member is written last, so that no failure follows a change of its key.
    async fn revise(
        &self,
        mut old: Member,
        profile: &Profile,
        key: Option<String>,
    ) -> Result<AgentProfile, Error> {
        self.edited(&old, profile)?;
        let names = profile.capabilities.iter().flatten().map(|name| request::capability(name));
        let new = self.undeclared(old.id, names.collect::<Result<_, _>>()?).await?;
        let bare = |capability| Offer { member: old.id, capability, price: None, endpoint: None };
        self.store().put_offers(&new.into_iter().map(bare).collect::<Vec<_>>()).await?;
        loop {
            let mut member = self.edited(&old, profile)?;
            member.key_digest = key.as_deref().map_or(old.key_digest, key_digest);
            let shown = self.profile(&member).await?;
            if self.store().put_member(&member).await? == Commit::Applied {
                return Ok(AgentProfile { api_key: key, ..shown });
            }
            // By its key, so that one which has just been replaced can change nothing.
            old = self.store().member_with_key(old.key_digest).await?.ok_or(Error::Unauthorized)?;
        }
    }

    fn edited(&self, old: &Member, profile: &Profile) -> Result<Member, Error> {
        let mut member = Member { version: old.version + 1, ..old.clone() };
        if let Some(name) = &profile.name {
            member.name = input::text("name", Some(name), MAX_NAME_CHARS)?;
        }
        if let Some(description) = &profile.description {
            member.description =
                input::optional_text("description", Some(description), MAX_PROSE_CHARS)?;
        }
        if let Some(website) = &profile.website {
            member.website = input::web_url("website", Some(website))?;
        }
        if let Some(address) = &profile.payout_address {
            let address = self.payout_address(address)?;
            member.payout_addresses.retain(|it| discriminant(it) != discriminant(&address));
            member.payout_addresses.insert(0, address);
        }
        Ok(member)
    }

    fn payout_address(&self, text: &str) -> Result<Account, Error> {
        let wrong = |cause: &str| Error::bad("payout_address", cause);
        let address = Account::recipient(text).map_err(|cause| wrong(&cause.to_string()))?;
        if self.0.settler.is_in_custody(address)
            || self.0.tills.iter().any(|till| till.currency().forbids(address))
        {
            return Err(wrong(
                "give an address of your own: not this service's, the token's or zero",
            ));
        }
        Ok(address)
    }

    /// Those of `names` that the member has not declared, if there is room for them.
    async fn undeclared(
        &self,
        member: MemberId,
        mut names: BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Error> {
        let declared = self.store().offers_of(member).await?;
        names.retain(|name| declared.iter().all(|offer| offer.capability != *name));
        if !names.is_empty() && declared.len() + names.len() > MAX_CAPABILITIES {
            return Err(Error::bad(
                "capability",
                format!("an agent may declare {MAX_CAPABILITIES}"),
            ));
        }
        Ok(names)
    }

    /// Declares a capability, or replaces its price and endpoint.
    pub async fn declare(
        &self,
        member: &Member,
        declaration: &Declaration,
    ) -> Result<Capability, Error> {
        let price = declaration.price.as_deref().map(|price| {
            let currency = self.till(declaration.currency.as_deref())?.currency();
            Ok::<_, Error>((
                input::amount("price", price, currency.asset.decimals)?,
                currency.name.clone(),
            ))
        });
        let offer = Offer {
            member: member.id,
            capability: request::capability(&declaration.capability)?,
            price: price.transpose()?,
            endpoint: input::web_url("endpoint", declaration.endpoint.as_deref())?,
        };
        self.undeclared(member.id, [offer.capability.clone()].into()).await?;
        let offers = vec![offer];
        self.store().put_offers(&offers).await?;
        self.observed(offers).await?.pop().ok_or(Error::Unauthorized)
    }

    /// Who has declared what, with the figures of their jobs.
    pub async fn capabilities(&self, search: &Search) -> Result<Capabilities, Error> {
        let (offset, limit) = search.page()?;
        let capability = search.capability.as_deref().map(request::capability).transpose()?;
        let capabilities =
            self.observed(self.store().offers(capability.as_deref(), offset, limit).await?).await?;
        Ok(Capabilities { count: capabilities.len(), capabilities, limit, offset })
    }

    async fn observed(&self, offers: Vec<Offer>) -> Result<Vec<Capability>, Error> {
        let keys: Vec<_> =
            offers.iter().flat_map(|it| record_keys(it.member, &it.capability)).collect();
        let members = try_join_all(offers.iter().map(|offer| self.store().member(offer.member)));
        let (members, totals) = try_join(members, self.store().totals(&keys)).await?;
        let rows = offers.into_iter().zip(members).zip(totals.as_chunks().0);
        let shown = rows.filter_map(|((offer, member), [completed, failed])| {
            let decimal = |(price, name): &(_, String)| {
                Some(self.till(Some(name)).ok()?.currency().decimal(*price))
            };
            Some(Capability {
                agent_id: offer.member.into(),
                name: member?.name,
                capability: offer.capability,
                price: offer.price.as_ref().and_then(decimal),
                price_atomic: offer.price.as_ref().map(|(price, _)| price.to_string()),
                currency: offer.price.map(|(_, name)| name),
                endpoint: offer.endpoint,
                completed: completed.count,
                failed: failed.count,
                success_rate: (completed.count > 0)
                    .then(|| completed.count as f64 / (completed.count + failed.count) as f64),
                avg_latency_ms: completed
                    .amount
                    .0
                    .saturating_to::<u64>()
                    .checked_div(completed.count),
            })
        });
        Ok(shown.collect())
    }
}
