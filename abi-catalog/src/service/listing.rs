//! Listing, editing and delisting.

use abi_core::{
    Amount, Commit,
    input::{self, MAX_NAME_CHARS, MAX_PROSE_CHARS},
    members::{Member, MemberId},
    transport::TransportError,
};
use abi_x402::Unavailable;
use serde_json::Value;
use strum::VariantArray;
use url::Url;

use super::{Catalog, probe::TIMEOUT, providers::hint, revise, scanner::IN_ALL};
use crate::{
    Error, endpoint,
    health::{Health, History, Status},
    listing::{Category, Currency, Listing, Price, ResourceId, State},
    places::{Place, hash},
    report::ResourceDetail,
    request::Submission,
    store::Edit,
    words,
};

const MAX_TAGS: usize = 12;
const MAX_TAG_CHARS: usize = 40;
const MAX_DETAIL_BYTES: usize = 16 * 1024;
/// Past this many scans of its origin at once, a new listing waits for the scanner.
const PROMPT_SCANS: usize = 8;

pub(crate) fn category(text: &str) -> Result<Category, Error> {
    input::keyword(text).parse().map_err(|_| {
        let all: Vec<_> = Category::VARIANTS.iter().map(ToString::to_string).collect();
        Error::bad("category", format!("give one of {}", all.join(", ")))
    })
}

/// `details` with the submission's own on top.
fn merged(mut details: Value, sent: &Submission) -> Result<Value, Error> {
    let fields = [
        ("request_schema", &sent.request_schema),
        ("response_schema", &sent.response_schema),
        ("example_request", &sent.example_request),
        ("example_response", &sent.example_response),
    ];
    for (field, value) in
        fields.into_iter().filter_map(|(field, value)| Some((field, value.as_ref()?)))
    {
        input::bounded_json(field, &value.to_string(), MAX_DETAIL_BYTES)?;
        details[field] = value.clone();
    }
    Ok(details)
}

impl Catalog {
    pub(crate) fn currency(&self, name: &str) -> Result<&Currency, Error> {
        self.0.currencies.iter().find(|it| it.name.eq_ignore_ascii_case(name.trim())).ok_or_else(
            || {
                let names: Vec<_> = self.0.currencies.iter().map(|it| it.name.as_str()).collect();
                Error::bad("asset", format!("give {} or NONE", names.join(", ")))
            },
        )
    }

    pub(super) fn blank(&self, url: &Url, method: &str) -> Edit {
        let now = self.now();
        let listing = Listing {
            id: ResourceId::new(now),
            version: 1,
            provider: None,
            is_verified: false,
            state: State::Listed,
            name: String::new(),
            description: None,
            category: Category::Other,
            tags: Vec::new(),
            documentation_url: None,
            has_details: false,
            template: None,
            endpoint: url.to_string(),
            method: method.into(),
            origin: endpoint::origin(url),
            key: endpoint::key(method, url, None),
            price: None,
            payout_address: None,
            created_at: now,
            health: Health::default(),
        };
        Edit { listing, history: History::default(), words: None, details: None }
    }

    /// Puts into `edit` whatever was sent.
    fn fill(&self, edit: &mut Edit, sent: &Submission, details: &Value) -> Result<(), Error> {
        let listing = &mut edit.listing;
        listing.name =
            input::text("name", sent.name.as_deref().or(Some(&listing.name)), MAX_NAME_CHARS)?;
        let description = sent.description.as_deref().or(listing.description.as_deref());
        listing.description = input::optional_text("description", description, MAX_PROSE_CHARS)?;
        let documentation =
            sent.documentation_url.as_deref().or(listing.documentation_url.as_deref());
        listing.documentation_url = input::web_url("documentation_url", documentation)?;
        listing.category = sent.category.as_deref().map_or(Ok(listing.category), category)?;
        if let Some(tags) = &sent.tags {
            let tags = tags.iter().map(|tag| input::text("tags", Some(tag), MAX_TAG_CHARS));
            listing.tags = tags.collect::<Result<_, _>>()?;
            if listing.tags.len() > MAX_TAGS {
                return Err(Error::bad("tags", format!("give at most {MAX_TAGS}")));
            }
        }
        listing.has_details = details.as_object().is_some_and(|it| !it.is_empty());
        edit.details = listing.has_details.then(|| details.to_string());

        let old = listing.price.take();
        listing.price = self.price(old.as_ref(), sent)?;
        let [was, is] = [&old, &listing.price].map(|price| price.as_ref().map(|it| &it.currency));
        if was != is {
            (listing.payout_address, listing.health.live, edit.history.challenge) =
                (None, None, None);
        }
        if let Some((currency, address)) = is.zip(sent.payout_address.as_deref()) {
            let address = Some(address).filter(|it| !it.trim().is_empty());
            listing.payout_address =
                address.map(|it| self.payout_address(currency, it)).transpose()?;
        }
        Ok(())
    }

    fn price(&self, old: Option<&Price>, sent: &Submission) -> Result<Option<Price>, Error> {
        let currency = match (sent.asset.as_deref(), old) {
            (Some(name), _) if name.trim().eq_ignore_ascii_case("NONE") => {
                let is_free = sent
                    .price
                    .as_deref()
                    .is_none_or(|it| Amount::from_decimal(it, 0) == Ok(Amount::ZERO));
                return is_free
                    .then_some(None)
                    .ok_or_else(|| Error::bad("price", "leave it out if the asset is NONE"));
            }
            (Some(name), _) => self.currency(name)?,
            (None, Some(old)) => &old.currency,
            (None, None) if sent.price.is_none() => return Ok(None),
            (None, None) => &self.0.currencies[0],
        };
        let kept = old.filter(|it| it.currency == *currency).map(|it| it.amount);
        let amount =
            sent.price.as_deref().map(|it| currency.amount("price", it)).transpose()?.or(kept);
        let amount = amount
            .filter(|it| *it > Amount::ZERO)
            .ok_or_else(|| Error::bad("price", "give one above zero, or the asset NONE"))?;
        Ok(Some(Price { amount, currency: currency.clone() }))
    }

    fn payout_address(&self, currency: &Currency, text: &str) -> Result<String, Error> {
        let address =
            currency.address(text).map_err(|cause| Error::bad("payout_address", cause))?;
        if address.parse().is_ok_and(|account| self.is_reserved(currency, account)) {
            return Err(Error::bad(
                "payout_address",
                "give an address of your own: not this service's, the token's or zero",
            ));
        }
        Ok(address)
    }

    pub(crate) fn is_reserved(&self, currency: &Currency, account: abi_core::Account) -> bool {
        account.is_zero()
            || currency.asset.parse() == Ok(account)
            || self.0.settler.is_in_custody(account)
    }

    /// Refuses an endpoint that cannot be listed, and says whether `provider` has verified its origin.
    pub(super) async fn admit(
        &self,
        listing: &Listing,
        provider: Option<MemberId>,
    ) -> Result<bool, Error> {
        if self.0.index.read().listed >= self.0.config.capacity {
            return Err(Error::CatalogFull);
        }
        if let Some(other) = self.store().listing_with_key(listing.key).await? {
            return Err(Error::DuplicateResource(other.id));
        }
        let url = listing.endpoint.parse().map_err(|_| Error::UrlRefused)?;
        if self.0.transport.vet(&url).await == Err(TransportError::Forbidden) {
            return Err(Error::UrlRefused);
        }
        match self.store().origin_owner(&listing.origin).await? {
            Some(owner) if Some(owner) != provider => Err(Error::OriginVerified),
            owner => Ok(owner.is_some()),
        }
    }

    pub(super) fn prompt_scan(&self, listing: &Listing) -> Option<Place<'_>> {
        self.0.scans.take(hash(&listing.origin), PROMPT_SCANS, 2 * IN_ALL)
    }

    pub(super) async fn insert(&self, edit: &mut Edit) -> Result<(), Error> {
        edit.words = Some(words::of_listing(&edit.listing));
        if self.store().put_listing(edit).await? == Commit::Applied {
            return Ok(());
        }
        let other = self.store().listing_with_key(edit.listing.key).await?;
        Err(other
            .map_or(Unavailable::Overloaded.into(), |other| Error::DuplicateResource(other.id)))
    }

    /// Scans an endpoint and lists it, whatever the scan finds. With no `provider`, it makes one.
    pub async fn submit(
        &self,
        provider: Option<MemberId>,
        sent: &Submission,
    ) -> Result<ResourceDetail, Error> {
        let url =
            endpoint::parse("endpoint_url", sent.endpoint_url.as_deref().unwrap_or_default())?;
        let (mut edit, details) = (
            self.blank(&url, endpoint::method(sent.http_method.as_deref())?),
            merged(serde_json::json!({}), sent)?,
        );
        category(sent.category.as_deref().unwrap_or_default())?;
        if sent.price.is_none() && sent.asset.is_none() {
            return Err(Error::bad("price", "give one, or the asset NONE"));
        }
        self.fill(&mut edit, sent, &details)?;
        let name = provider
            .is_none()
            .then(|| input::text("provider_name", sent.provider_name.as_deref(), MAX_NAME_CHARS));
        let mut newcomer = name.transpose()?.map(|name| Member::new(name, self.now()));
        edit.listing.is_verified = self.admit(&edit.listing, provider).await?;
        edit.listing.provider = provider.or(newcomer.as_ref().map(|it| it.id));

        if let Some(_place) = self.prompt_scan(&edit.listing) {
            let seen = self.probe(&edit.listing, details.get("example_request"), TIMEOUT).await;
            self.record(&mut edit, &seen);
        }
        let api_key = match &mut newcomer {
            Some(member) => member.issue_key(self.store()).await?,
            None => None,
        };
        // Made first, so that no failure comes between the listing and its provider's key.
        let shown = self.detail(edit.listing.clone(), edit.history.clone(), details).await?;
        self.insert(&mut edit).await?;
        // The origin may have changed hands during the scan.
        let origin = &edit.listing.origin;
        if let Ok(Some(owner)) = self.store().origin_owner(origin).await
            && provider != Some(owner)
        {
            self.hand_over(origin, owner).await?;
        }
        Ok(ResourceDetail { api_key, verification: edit.listing.provider.map(hint), ..shown })
    }

    /// Changes a listing, and scans it again unless it is active.
    pub async fn edit(
        &self,
        provider: MemberId,
        id: ResourceId,
        sent: &Submission,
    ) -> Result<ResourceDetail, Error> {
        let old = self.listing(id).await?;
        check_owner(&old, provider)?;
        let url =
            endpoint::parse("endpoint_url", sent.endpoint_url.as_deref().unwrap_or(&old.endpoint))?;
        if url.as_str() != old.endpoint
            || endpoint::method(sent.http_method.as_deref().or(Some(&old.method)))? != old.method
        {
            return Err(Error::bad(
                "endpoint_url",
                "neither it nor its method can change; delist it, and list the new one",
            ));
        }
        let details = merged(self.details(&old).await?, sent)?;
        let mut edit = revise(self.store(), id, |edit| {
            check_owner(&edit.listing, provider)?;
            self.fill(edit, sent, &details)
        })
        .await?;
        if edit.listing.status() != Status::Active
            && let Some(_place) = self.prompt_scan(&old)
        {
            edit = self.scan(id).await?;
        }
        Ok(ResourceDetail {
            verification: Some(hint(provider)),
            ..self.detail(edit.listing, edit.history, details).await?
        })
    }

    /// Removes a listing. Its endpoint can be listed again.
    pub async fn delist(&self, provider: MemberId, id: ResourceId) -> Result<(), Error> {
        let remove = |edit: &mut Edit| {
            check_owner(&edit.listing, provider)?;
            edit.listing.state = State::Removed;
            Ok(())
        };
        revise(self.store(), id, remove).await.map(drop)
    }
}

fn check_owner(listing: &Listing, provider: MemberId) -> Result<(), Error> {
    match listing.state {
        _ if listing.provider != Some(provider) => Err(Error::NotOwner),
        State::Listed => Ok(()),
        _ => Err(Error::ResourceUnavailable),
    }
}
