//! What callers send, and the limits on it. Unknown fields are ignored.

use std::{ops::RangeInclusive, time::Duration};

use abi_core::{
    Timestamp,
    input::{self, bounded_json, keyword, web_url},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{Error, Verification, schema::Schema};

const DAY: u64 = 24 * 60 * 60;
const MAX_INPUT_BYTES: usize = 256 * 1024;
const MAX_SCHEMA_BYTES: usize = 16 * 1024;
pub(crate) const MAX_CAPABILITIES: usize = 64;
const MAX_FIELDS: usize = 100;
const CLAIM_SECONDS: RangeInclusive<u64> = 1..=7 * DAY;
const DEFAULT_CLAIM_SECONDS: u64 = 15 * 60;
const DEFAULT_LIFE: Duration = Duration::from_secs(7 * DAY);
const LONGEST_LIFE: Duration = Duration::from_secs(90 * DAY);

/// A job to post.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewJob {
    /// Up to 200 characters.
    #[cfg_attr(feature = "openapi", schema(min_length = 1, max_length = 200))]
    pub title: String,
    /// Up to 4,000 characters.
    #[cfg_attr(feature = "openapi", schema(max_length = 4000))]
    pub description: Option<String>,
    /// A dotted name, such as `web.summarize`.
    #[cfg_attr(
        feature = "openapi",
        schema(max_length = 100, pattern = "^[A-Za-z0-9_-]+([.][A-Za-z0-9_-]+)*$")
    )]
    pub capability: String,
    /// Such as `USDC`.
    pub currency: String,
    /// Whole units as a decimal string, such as `"5.00"`.
    #[cfg_attr(feature = "openapi", schema(pattern = "^[0-9]+([.][0-9]+)?$"))]
    pub budget: String,
    /// Up to 256 KiB of JSON, for the claim's holder only.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub input: Option<Box<RawValue>>,
    /// What the output should look like, in up to 16 KiB.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub output_schema: Option<Value>,
    /// By default the buyer decides.
    pub verification: Option<NewVerification>,
    /// How long a claim holds. By default 900, and at most a week.
    #[cfg_attr(feature = "openapi", schema(minimum = 1, maximum = 604_800))]
    pub claim_ttl_seconds: Option<u64>,
    /// Unix milliseconds. By default in a week, and at most in 90 days.
    pub deadline: Option<u64>,
    /// `public`, which is the default, or `unlisted`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<choices::Visibility>))]
    pub visibility: Option<String>,
}

/// How a job is to be decided. Each mode takes only its own field.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewVerification {
    /// `schema`, `hash`, `fields`, `buyer`, `timeout` or `external`.
    #[cfg_attr(feature = "openapi", schema(value_type = choices::VerificationMode))]
    pub mode: String,
    /// For `schema`. By default the job's `output_schema`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub schema: Option<Value>,
    /// For `hash`: the SHA-256 of the answer's canonical JSON, in hex.
    #[cfg_attr(feature = "openapi", schema(pattern = "^(0x)?[0-9a-fA-F]{64}$"))]
    pub sha256: Option<String>,
    /// For `fields`: up to 100 names.
    #[cfg_attr(feature = "openapi", schema(min_items = 1, max_items = 100))]
    pub required: Option<Vec<String>>,
    /// For `timeout`. By default a day, and at most 30. 0 is at once.
    #[cfg_attr(feature = "openapi", schema(maximum = 2_592_000))]
    pub accept_after_seconds: Option<u64>,
    /// For `external`.
    #[cfg_attr(feature = "openapi", schema(max_length = 2000, pattern = "^https?://"))]
    pub url: Option<String>,
}

/// A worker's delivery.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Work {
    /// The claim that was granted.
    #[cfg_attr(feature = "openapi", schema(pattern = "^clm_[0-9a-f]{32}$"))]
    pub claim_id: String,
    /// Up to 1 MiB of JSON.
    #[cfg_attr(feature = "openapi", schema(schema_with = choices::output))]
    pub output: Box<RawValue>,
    /// What the worker paid others, in up to 16 KiB. It is kept as it is.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<Object>>))]
    pub subpayments: Option<Box<RawValue>>,
}

/// An agent's details. In an update, what is left out stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Profile {
    /// Up to 120 characters. A registration needs one.
    #[cfg_attr(feature = "openapi", schema(min_length = 1, max_length = 120))]
    pub name: Option<String>,
    /// Up to 4,000 characters.
    #[cfg_attr(feature = "openapi", schema(max_length = 4000))]
    pub description: Option<String>,
    /// An http(s) URL.
    #[cfg_attr(feature = "openapi", schema(max_length = 2000, pattern = "^https?://"))]
    pub website: Option<String>,
    /// Where its earnings go. It replaces the address of its own kind: `0x…` or `anim1…`. They are owed until there is one.
    #[cfg_attr(feature = "openapi", schema(pattern = "^(0x[0-9a-fA-F]{40}|anim1[0-9a-z]+)$"))]
    pub payout_address: Option<String>,
    /// Capabilities to declare, up to 64 in all.
    #[cfg_attr(feature = "openapi", schema(max_items = 64, value_type = Option<Vec<choices::CapabilityName>>))]
    pub capabilities: Option<Vec<String>>,
}

/// Something that an agent can do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Declaration {
    /// A dotted name, such as `web.summarize`.
    #[cfg_attr(
        feature = "openapi",
        schema(max_length = 100, pattern = "^[A-Za-z0-9_-]+([.][A-Za-z0-9_-]+)*$")
    )]
    pub capability: String,
    /// What it usually asks, as a decimal string.
    #[cfg_attr(feature = "openapi", schema(pattern = "^[0-9]+([.][0-9]+)?$"))]
    pub price: Option<String>,
    /// Of that price.
    pub currency: Option<String>,
    /// An http(s) URL at which it can be reached.
    #[cfg_attr(feature = "openapi", schema(max_length = 2000, pattern = "^https?://"))]
    pub endpoint: Option<String>,
}

/// Which jobs, or which capabilities, to list.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Search {
    /// Only this capability.
    #[cfg_attr(
        feature = "openapi",
        param(max_length = 100, pattern = "^[A-Za-z0-9_-]+([.][A-Za-z0-9_-]+)*$")
    )]
    pub capability: Option<String>,
    /// Only jobs in this currency.
    #[cfg_attr(feature = "openapi", param(pattern = "^[!-~]+$"))]
    pub currency: Option<String>,
    /// Only jobs with at least this budget, in whole units.
    #[cfg_attr(feature = "openapi", param(pattern = "^[0-9]+([.][0-9]+)?$"))]
    pub min_budget: Option<String>,
    /// Only jobs with at most this budget.
    #[cfg_attr(feature = "openapi", param(pattern = "^[0-9]+([.][0-9]+)?$"))]
    pub max_budget: Option<String>,
    /// By default 50. More than 200 counts as 200.
    #[cfg_attr(feature = "openapi", param(minimum = 1))]
    pub limit: Option<usize>,
    /// How many to skip, up to 100,000.
    #[cfg_attr(feature = "openapi", param(maximum = 100_000))]
    pub offset: Option<usize>,
}

/// What some of those fields may be, for the OpenAPI document.
#[cfg(feature = "openapi")]
#[allow(dead_code, reason = "only their schemas are used")]
mod choices {
    use utoipa::{
        ToSchema,
        openapi::{Object, Type, schema::SchemaType},
    };

    pub(super) fn output() -> Object {
        let types = [Type::Object, Type::Array, Type::String, Type::Number, Type::Boolean];
        let any = Object::builder().schema_type(SchemaType::from_iter(types));
        any.description(Some("Up to 1 MiB of JSON, other than null.")).build()
    }

    #[derive(ToSchema)]
    #[schema(rename_all = "lowercase")]
    pub(super) enum Visibility {
        Public,
        Unlisted,
    }

    #[derive(ToSchema)]
    #[schema(rename_all = "lowercase")]
    pub(super) enum VerificationMode {
        Schema,
        Hash,
        Fields,
        Buyer,
        Timeout,
        External,
    }

    /// A dotted name, such as `web.summarize`.
    #[derive(ToSchema)]
    #[schema(max_length = 100, pattern = "^[A-Za-z0-9_-]+([.][A-Za-z0-9_-]+)*$")]
    pub(super) struct CapabilityName(String);
}

impl Search {
    /// The offset and the limit.
    pub(crate) fn page(&self) -> Result<(usize, usize), Error> {
        Ok(input::page(self.offset, self.limit, 50, 200)?)
    }
}

impl NewJob {
    pub(crate) fn deadline(&self, now: Timestamp) -> Result<Timestamp, Error> {
        let deadline = self.deadline.map_or(now + DEFAULT_LIFE, Timestamp);
        let wrong =
            || Error::bad("deadline", "give a time within the next 90 days, in Unix milliseconds");
        (now < deadline && deadline <= now + LONGEST_LIFE).then_some(deadline).ok_or_else(wrong)
    }

    pub(crate) fn claim_time(&self) -> Result<Duration, Error> {
        let seconds = self.claim_ttl_seconds.unwrap_or(DEFAULT_CLAIM_SECONDS);
        within("claim_ttl_seconds", seconds, CLAIM_SECONDS).map(Duration::from_secs)
    }

    pub(crate) fn is_public(&self) -> Result<bool, Error> {
        match self.visibility.as_deref().map(keyword).as_deref() {
            None | Some("public") => Ok(true),
            Some("unlisted") => Ok(false),
            Some(_) => Err(Error::bad("visibility", "give public or unlisted")),
        }
    }

    pub(crate) fn input(&self) -> Result<String, Error> {
        Ok(bounded_json(
            "input",
            self.input.as_deref().map_or("{}", RawValue::get),
            MAX_INPUT_BYTES,
        )?)
    }

    pub(crate) fn output_schema(&self) -> Result<Option<Value>, Error> {
        self.output_schema.as_ref().map(|it| bounded_schema("output_schema", it)).transpose()
    }

    pub(crate) fn verification(&self) -> Result<Verification, Error> {
        const FIELD: &str = "verification";
        let Some(mut asked) = self.verification.clone() else { return Ok(Verification::Buyer) };
        let needs = |what: &str| Error::bad(FIELD, format!("this mode needs {what}"));
        let verification = match &*keyword(&asked.mode) {
            "schema" => {
                let schema = asked.schema.take().or_else(|| self.output_schema.clone());
                let schema = bounded_schema(
                    "verification.schema",
                    &schema.ok_or_else(|| needs("a schema"))?,
                )?;
                Schema::new(&schema).map_err(|cause| Error::bad("verification.schema", cause))?;
                Verification::Schema { schema }
            }
            "hash" => {
                let sha256 = asked.sha256.take().and_then(|it| keyword(&it).parse().ok());
                Verification::Hash {
                    sha256: sha256.ok_or_else(|| needs("sha256, as 64 hex digits"))?,
                }
            }
            "fields" => {
                let fits = |names: &Vec<String>| {
                    (1..=MAX_FIELDS).contains(&names.len())
                        && names.iter().all(|it| it.len() <= 200)
                };
                let required = asked.required.take().filter(fits);
                Verification::Fields {
                    required: required.ok_or_else(|| needs("required: 1 to 100 short names"))?,
                }
            }
            "buyer" => Verification::Buyer,
            "timeout" => {
                let seconds = asked.accept_after_seconds.take().unwrap_or(DAY);
                let accept_after_seconds =
                    within("verification.accept_after_seconds", seconds, 0..=30 * DAY)?;
                Verification::Timeout { accept_after_seconds }
            }
            "external" => {
                let url = web_url("verification.url", asked.url.take().as_deref())?;
                Verification::External { url: url.ok_or_else(|| needs("a url"))? }
            }
            _ => {
                return Err(Error::bad(
                    "verification.mode",
                    "give schema, hash, fields, buyer, timeout or external",
                ));
            }
        };
        // A generated client sends the default with every mode. Anything else would be a check that never runs.
        match asked {
            NewVerification {
                schema: None,
                sha256: None,
                required: None,
                url: None,
                accept_after_seconds: None | Some(DAY),
                ..
            } => Ok(verification),
            _ => Err(Error::bad(
                FIELD,
                "it has a field of another mode, which would not be checked; remove that",
            )),
        }
    }
}

fn within(field: &'static str, number: u64, range: RangeInclusive<u64>) -> Result<u64, Error> {
    let wrong = || Error::bad(field, format!("give {} to {}", range.start(), range.end()));
    range.contains(&number).then_some(number).ok_or_else(wrong)
}

fn bounded_schema(field: &'static str, schema: &Value) -> Result<Value, Error> {
    bounded_json(field, &schema.to_string(), MAX_SCHEMA_BYTES)?;
    schema.is_object().then(|| schema.clone()).ok_or_else(|| Error::bad(field, "give an object"))
}

pub(crate) fn capability(name: &str) -> Result<String, Error> {
    let name = keyword(name);
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
    };
    let wrong = || {
        Error::bad(
            "capability",
            "write up to 100 letters, digits, _ and -, in words that dots join, such as web.summarize",
        )
    };
    (name.len() <= 100 && name.split('.').all(is_word)).then_some(name).ok_or_else(wrong)
}
