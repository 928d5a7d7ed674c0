//! What a provider says of an endpoint.

use abi_core::{Amount, B256, Network, Timestamp, members::MemberId};
use serde::{Deserialize, Serialize};

use crate::health::Health;

abi_core::id! {
    /// Names a [`Listing`].
    ResourceId, "res_"
}

/// One endpoint and method.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "most fields are the API's own names")]
pub struct Listing {
    pub id: ResourceId,
    /// 1 when first stored, and one more with each write.
    pub version: u32,
    /// With none, it was found through the bazaar extension, and follows its endpoint's own terms.
    pub provider: Option<MemberId>,
    /// Whether that provider has shown that it controls the origin.
    pub is_verified: bool,
    pub state: State,
    pub name: String,
    pub description: Option<String>,
    pub category: Category,
    pub tags: Vec<String>,
    pub documentation_url: Option<String>,
    /// Whether it has schemas or examples.
    pub has_details: bool,
    /// These four never change.
    pub endpoint: String,
    pub method: String,
    pub origin: String,
    /// A path with parameters, which is shown in place of the endpoint's: that is one buyer's, and only scanned.
    pub template: Option<String>,
    /// The same for every spelling of the endpoint.
    pub key: B256,
    /// With none, it is free.
    pub price: Option<Price>,
    /// As its network writes addresses.
    pub payout_address: Option<String>,
    pub created_at: Timestamp,
    pub health: Health,
}

/// Whether a listing is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It is.
    Listed,
    /// The operator has taken it out, and its endpoint cannot be listed again.
    Disabled,
    /// It is gone, and its endpoint is free.
    Removed,
}

/// What one call costs, without the fee.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    /// In atomic units.
    pub amount: Amount,
    /// Of what.
    pub currency: Currency,
}

/// Something that prices are in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Currency {
    /// What providers call it, such as `USDC`.
    pub name: String,
    /// Where it is.
    pub network: Network,
    /// What a challenge calls it: a token's address, or a coin's name.
    pub asset: String,
    /// Atomic units per whole unit, as a power of ten.
    pub decimals: u8,
}

/// What kind of thing an endpoint does.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Category {
    Ai,
    Inference,
    Agents,
    Data,
    Search,
    Scraping,
    Browser,
    Compute,
    Storage,
    DeveloperTools,
    Blockchain,
    Finance,
    Media,
    Utilities,
    Other,
}

impl Listing {
    /// The URL that anyone may see.
    pub fn public_url(&self) -> String {
        self.template
            .as_ref()
            .map_or_else(|| self.endpoint.clone(), |path| format!("{}{path}", self.origin))
    }

    /// Whether the endpoint's own 402 last named this payout address.
    pub(crate) fn has_live_recipient(&self) -> bool {
        let live = self.health.live.as_ref();
        live.zip(self.payout_address.as_ref())
            .is_some_and(|(live, listed)| live.pay_to.eq_ignore_ascii_case(listed))
    }

    /// Whether the endpoint's own 402 last named another price.
    pub(crate) fn has_stale_price(&self) -> bool {
        self.health
            .live
            .as_ref()
            .zip(self.price.as_ref())
            .is_some_and(|(live, listed)| live.amount != listed.amount)
    }

    /// Why nobody may be quoted for it, if so.
    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        let obstacles = [
            (self.state != State::Listed, "it is disabled"),
            (self.price.is_none(), "it is free; route to it by its id"),
            (self.template.is_some(), "its path has parameters; call it directly"),
            (self.payout_address.is_none(), "it has no payout_address"),
            (
                !self.is_verified && !self.has_live_recipient(),
                "the endpoint's own 402 does not name its payout_address, and its provider has not verified the origin",
            ),
            (self.has_stale_price(), "the endpoint's own 402 names another price"),
        ];
        obstacles.into_iter().find_map(|(applies, why)| applies.then_some(why))
    }

    /// Takes the endpoint's own terms for its own.
    pub(crate) fn adopt_live_terms(&mut self) {
        self.payout_address = self.health.live.as_ref().map(|live| live.pay_to.clone());
        if let Some((price, live)) = self.price.as_mut().zip(self.health.live.as_ref()) {
            price.amount = live.amount;
        }
    }
}
