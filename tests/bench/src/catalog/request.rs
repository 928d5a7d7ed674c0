//! What is asked of the catalog. Every request fits one of the first listings, so no answer may be empty.

use anyhow::{Result, ensure};
use memchr::memmem;
use serde_json::{Value, json};

use super::listings::{ranks, word};
use crate::agents::server::Reader;

pub(super) const QUOTE: &str = "/api/v1/route/quote";
/// How many different searches of one kind take turns.
const SEARCHES: usize = 200;

pub(super) struct Request {
    pub(super) name: &'static str,
    /// Paths with their bodies, which take turns.
    variants: Vec<(String, Option<String>)>,
}

impl Request {
    fn search(name: &'static str, queries: impl Iterator<Item = String>) -> Self {
        let paths = queries.take(SEARCHES).map(|words| (format!("/api/v1/search?q={words}"), None));
        Self { name, variants: paths.collect() }
    }

    fn list(name: &'static str, query: &str) -> Self {
        Self::get(name, format!("/api/v1/resources?{query}"))
    }

    fn quote(name: &'static str, wanted: &Value) -> Self {
        Self { name, variants: vec![(QUOTE.into(), Some(wanted.to_string()))] }
    }

    /// Two words of a listing's name, as common or rare as those are.
    pub(super) fn two_words() -> Self {
        let pairs = (0..).map(ranks).filter(|it| it[0] != it[1]);
        Self::search(
            "search, two words",
            pairs.map(|it| format!("{}+{}", word(it[0]), word(it[1]))),
        )
    }

    pub(super) fn by_score() -> Self {
        Self::list("list by score", "sort=score")
    }

    fn get(name: &'static str, path: String) -> Self {
        Self { name, variants: vec![(path, None)] }
    }

    /// Some are about that resource.
    pub(super) fn all(resource: &Value) -> [Self; 15] {
        let [id, provider] =
            ["resource_id", "provider_id"].map(|it| resource[it].as_str().unwrap_or_default());
        // Each is in about one listing in a thousand.
        let rare = (0..).flat_map(ranks).filter(|rank| (1000..5000).contains(rank));
        [
            Self::search("search, a rare word", rare.map(word)),
            Self::two_words(),
            Self::search("search, a common word", [word(1)].into_iter()),
            Self::by_score(),
            Self::list(
                "list by price, with filters",
                "sort=price&category=data&max_price=0.1&min_score=70&online=true",
            ),
            Self::list("list from offset 9,000", "sort=score&offset=9000"),
            Self::quote(
                "quote, a common word",
                &json!({ "capability": word(1), "max_price": "0.5" }),
            ),
            Self::quote("quote, no word", &json!({ "max_price": "0.5" })),
            Self::get("a resource", format!("/api/v1/resources/{id}")),
            Self::get("its score", format!("/api/v1/resources/{id}/score")),
            Self::get("its provider", format!("/api/v1/providers/{provider}")),
            Self::get("categories", "/api/v1/categories".into()),
            Self::get("stats", "/api/v1/stats".into()),
            Self::get("the bazaar's list", "/v1/x402/discovery/resources".into()),
            Self::get(
                "the bazaar's search",
                format!("/v1/x402/discovery/search?query={}", word(1)),
            ),
        ]
    }

    /// Returns the answer's length.
    pub(super) async fn send(&self, reader: &mut Reader, turn: usize) -> Result<usize> {
        let (path, body) = &self.variants[turn % self.variants.len()];
        let answer = match body {
            Some(body) => reader.post(path, body).await?,
            None => reader.get(path).await?,
        };
        let is_empty =
            [&br#""resources":[]"#[..], br#""items":[]"#].map(|it| memmem::find(answer, it));
        ensure!(is_empty == [None; 2], "{path} found nothing");
        Ok(answer.len())
    }
}
