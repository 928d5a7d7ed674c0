//! Reads the documents that strangers point to. What is wrong in one is left out, and the rest counts.

use std::{collections::HashMap, sync::Arc};

use abi_core::{Address, Amount, json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use url::Url;

use crate::report::USDG_DECIMALS;

const MAX_SKILLS: usize = 100;
const MAX_NAME_BYTES: usize = 128;
const MAX_TEXT_BYTES: usize = 1024;

/// What an agent says about itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Metadata {
    pub(crate) name: Option<Arc<str>>,
    pub(crate) role: Option<Arc<str>>,
    pub(crate) description: Option<Arc<str>>,
    pub(crate) endpoint: Option<Arc<str>>,
    pub(crate) avatar: Option<Arc<str>>,
    pub(crate) wallet: Option<Address>,
    pub(crate) skills: Vec<Arc<str>>,
    pub(crate) pricing: Vec<Offer>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) skill: Arc<str>,
    pub(crate) price: Amount,
    pub(crate) description: Option<Arc<str>>,
}

impl Metadata {
    /// `None` unless the document is a JSON object.
    pub(crate) fn read(document: &[u8]) -> Option<Self> {
        // That also spells out numbers such as 1e-05.
        let document = json::canonical(document).ok()?;
        let fields = Fields::read(&document)?;
        let pricing = fields.list("pricing").filter_map(|entry| Offer::read(entry.get()));
        let pricing = distinct(pricing, |offer| &offer.skill);
        let declared = fields.list("skills").filter_map(|it| skill(&string(it)?));
        let sold = pricing.iter().map(|offer| offer.skill.clone());
        let wallet = fields.string("wallet").and_then(|text| text.trim().parse::<Address>().ok());
        Some(Self {
            name: fields.text("name", MAX_NAME_BYTES),
            role: fields.text("role", MAX_NAME_BYTES),
            description: fields.text("description", MAX_TEXT_BYTES),
            endpoint: fields.link("endpoint", |it| is_url(it, "http://") || is_url(it, "https://")),
            avatar: fields.link("avatar", |it| is_site_path(it) || is_url(it, "https://")),
            wallet: wallet.filter(|wallet| !wallet.is_zero()),
            skills: distinct(declared.chain(sold), |skill| skill),
            pricing,
        })
    }
}

impl Offer {
    fn read(entry: &str) -> Option<Self> {
        let fields = Fields::read(entry)?;
        let price = fields.0.get("price")?.get().trim_matches('"');
        Some(Self {
            skill: skill(&fields.string("skill")?)?,
            price: Amount::from_decimal(price, USDG_DECIMALS)
                .ok()
                .filter(|it| *it > Amount::ZERO)?,
            description: fields.text("description", MAX_TEXT_BYTES),
        })
    }
}

/// The skill that a grant's reason names.
pub(crate) fn skill_of_reason(document: &[u8]) -> Option<Arc<str>> {
    skill(&Fields::read(&json::canonical(document).ok()?)?.string("skill")?)
}

/// The one spelling of a skill's name.
pub(crate) fn skill(name: &str) -> Option<Arc<str>> {
    let name = name.trim().to_lowercase();
    let is_fit = (1..=MAX_NAME_BYTES).contains(&name.len());
    (is_fit && !name.contains(char::is_control)).then(|| name.into())
}

struct Fields<'a>(HashMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    fn read(object: &'a str) -> Option<Self> {
        serde_json::from_str(object).ok().map(Self)
    }

    fn string(&self, name: &str) -> Option<String> {
        string(self.0.get(name)?)
    }

    fn text(&self, name: &str, max_bytes: usize) -> Option<Arc<str>> {
        let text = self.string(name)?;
        let text = &text.trim()[..text.trim().floor_char_boundary(max_bytes)];
        (!text.is_empty()).then(|| text.into())
    }

    /// Never cut short, since it would then lead elsewhere.
    fn link(&self, name: &str, is_fit: fn(&str) -> bool) -> Option<Arc<str>> {
        let link = self.string(name)?;
        let link = link.trim();
        let is_plain = !link.contains(|c: char| c.is_control() || c.is_whitespace() || c == '\\');
        (is_plain && link.len() <= MAX_TEXT_BYTES && is_fit(link)).then(|| link.into())
    }

    fn list(&self, name: &str) -> impl Iterator<Item = &'a RawValue> + use<'a> {
        let items =
            self.0.get(name).and_then(|&list| serde_json::from_str::<Vec<_>>(list.get()).ok());
        items.into_iter().flatten()
    }
}

fn string(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

fn is_url(link: &str, start: &str) -> bool {
    link.to_ascii_lowercase().starts_with(start) && Url::parse(link).is_ok()
}

fn is_site_path(link: &str) -> bool {
    link.starts_with('/') && !link.starts_with("//")
}

/// The first of each name, up to the limit.
fn distinct<T>(items: impl Iterator<Item = T>, name: fn(&T) -> &Arc<str>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if kept.len() < MAX_SKILLS && kept.iter().all(|earlier| name(earlier) != name(&item)) {
            kept.push(item);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_wrong_is_left_out_and_the_rest_counts() {
        let document =
            br#"{"name": 7, "role": " Scout ", "wallet": "0x12", "endpoint": "ftp://a.example",
            "skills": ["Web.Research ", 3, ""], "pricing": [
                {"skill": "WEB.research", "price": 8e-2}, {"skill": "web.research", "price": 1},
                {"skill": "tiny", "price": 1e-05}, {"skill": "text", "price": "0.5"},
                {"skill": "free", "price": 0}, {"skill": "fine", "price": 0.0000001},
                {"skill": "owed", "price": -1}, {"price": 1}, null]}"#;
        let read = Metadata::read(document).unwrap();
        let prices: Vec<_> = read.pricing.iter().map(|it| (&*it.skill, it.price)).collect();
        let wanted = [("web.research", 80_000), ("tiny", 10), ("text", 500_000)];
        assert_eq!(prices, wanted.map(|(skill, price)| (skill, price.into())));
        assert_eq!(read.skills, ["web.research", "tiny", "text"].map(Arc::from));
        assert_eq!(read.role.as_deref(), Some("Scout"));
        assert_eq!((read.name, read.wallet, read.endpoint), (None, None, None));
        assert_eq!(Metadata::read(b"[]"), None);
    }

    #[test]
    fn an_avatar_is_https_or_on_this_site() {
        let avatar = |link: &str| {
            Metadata::read(serde_json::json!({ "avatar": link }).to_string().as_bytes())?.avatar
        };
        for link in ["https://a.example/b.png", "/img/agents/scout.webp"] {
            assert_eq!(avatar(link).as_deref(), Some(link));
        }
        for link in [
            "http://a.example",
            "//a.example",
            "/\\a.example",
            "/\t/a.example",
            "javascript:1",
            "https:a",
            "a",
        ] {
            assert_eq!(avatar(link), None, "{link}");
        }
    }
}
