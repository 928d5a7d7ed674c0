//! Checks on the fields of a request.

use std::fmt::Display;

use crate::{Amount, json};

/// The most characters in a description.
pub const MAX_PROSE_CHARS: usize = 4000;
/// The most characters in a name.
pub const MAX_NAME_CHARS: usize = 120;
const MAX_URL_CHARS: usize = 2000;
const MAX_WHOLE_UNITS: &str = "1000000000";

/// A field that is wrong, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Invalid {
    /// Its name, with dots between nested ones.
    pub field: &'static str,
    /// What to do.
    pub cause: String,
}

impl Invalid {
    /// That field, for that cause.
    pub fn new(field: &'static str, cause: impl Display) -> Self {
        Self { field, cause: cause.to_string() }
    }
}

/// A word of the API's own, as it is compared.
pub fn keyword(text: &str) -> String {
    text.trim().to_ascii_lowercase()
}

/// Trimmed. Blank text counts as none.
pub fn optional_text(
    field: &'static str,
    text: Option<&str>,
    max_chars: usize,
) -> Result<Option<String>, Invalid> {
    match text.map(str::trim).filter(|text| !text.is_empty()) {
        Some(text) if text.chars().count() > max_chars => {
            Err(Invalid::new(field, format!("write at most {max_chars} characters")))
        }
        text => Ok(text.map(str::to_owned)),
    }
}

/// Trimmed, and not blank.
pub fn text(field: &'static str, text: Option<&str>, max_chars: usize) -> Result<String, Invalid> {
    optional_text(field, text, max_chars)?.ok_or_else(|| Invalid::new(field, "it is required"))
}

/// An http or https URL of up to 2,000 characters, or none.
pub fn web_url(field: &'static str, url: Option<&str>) -> Result<Option<String>, Invalid> {
    let is_web = |url: http::Uri| matches!(url.scheme_str(), Some("http" | "https"));
    match optional_text(field, url, MAX_URL_CHARS)? {
        Some(url) if !url.parse().is_ok_and(is_web) => {
            Err(Invalid::new(field, "give an http or https URL"))
        }
        url => Ok(url),
    }
}

/// The same JSON, if it is within that size and has a canonical form.
pub fn bounded_json(field: &'static str, json: &str, max_bytes: usize) -> Result<String, Invalid> {
    if json.len() > max_bytes {
        return Err(Invalid::new(field, format!("it is over {} KiB", max_bytes / 1024)));
    }
    json::canonical(json.as_bytes()).map_err(|error| Invalid::new(field, error))?;
    Ok(json.to_owned())
}

/// Up to a billion whole units, as a decimal.
pub fn amount(field: &'static str, text: &str, decimals: u8) -> Result<Amount, Invalid> {
    let amount =
        Amount::from_decimal(text, decimals).map_err(|error| Invalid::new(field, error))?;
    let fits = Amount::from_decimal(MAX_WHOLE_UNITS, decimals).is_ok_and(|most| amount <= most);
    fits.then_some(amount)
        .ok_or_else(|| Invalid::new(field, format!("give at most {MAX_WHOLE_UNITS}")))
}

/// An offset of up to 100,000, and a limit that is cut down to `most`.
pub fn page(
    offset: Option<usize>,
    limit: Option<usize>,
    usual: usize,
    most: usize,
) -> Result<(usize, usize), Invalid> {
    match (offset.unwrap_or(0), limit.unwrap_or(usual)) {
        (100_001.., _) => Err(Invalid::new("offset", "give at most 100000, and narrow the search")),
        (_, 0) => Err(Invalid::new("limit", "give 1 or more")),
        (offset, limit) => Ok((offset, limit.min(most))),
    }
}
