//! Parameters, each of which states its range once: for the check, and for the OpenAPI document.
//!
//! An empty value counts as absent, and spaces around one are ignored.

use std::{borrow::Cow, str::FromStr};

use abi_agents::Timeframe;
use abi_core::Address;
use axum::extract::{FromRequestParts, Path};
use http::request::Parts;
use serde::de::DeserializeOwned;
use utoipa::{
    IntoParams,
    openapi::{
        ObjectBuilder, Required, Type,
        path::{Parameter, ParameterBuilder, ParameterIn},
    },
};

use crate::{body, problem::Problem};

pub(super) fn hex<T: FromStr>(name: &str, text: &str) -> Result<T, Problem> {
    let digits = 2 * size_of::<T>();
    let parsed = text.trim().to_ascii_lowercase().parse();
    parsed
        .map_err(|_| Problem::bad_request(name, format!("write it as 0x and {digits} hex digits")))
}

/// Reads a body as a struct. Left to itself, serde would also take an array of the fields' values.
pub(super) fn object<T: DeserializeOwned>(json: &[u8]) -> Result<T, Problem> {
    if json.trim_ascii_start().starts_with(b"[") {
        return Err(Problem::bad_request("body", "send a JSON object"));
    }
    body::parse(json)
}

/// The one variable part of a route's path.
pub(super) struct Named(pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(request, state).await;
        path.map(|Path(name)| Self(name)).map_err(|error| Problem::bad_request("path", error))
    }
}

/// A route's query. A refusal lists every parameter that is wrong.
pub(super) struct Query<T>(pub(super) T);

impl<T: Params, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        T::read(request.uri.query().unwrap_or_default()).map(Self)
    }
}

impl<T: Params> IntoParams for Query<T> {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        T::describe()
    }
}

pub(super) trait Params: Sized {
    fn read(query: &str) -> Result<Self, Problem>;
    fn describe() -> Vec<Parameter>;
}

impl<A: Params, B: Params> Params for (A, B) {
    fn read(query: &str) -> Result<Self, Problem> {
        match (A::read(query), B::read(query)) {
            (Err(first), Err(second)) => Err(first.and(second)),
            (first, second) => Ok((first?, second?)),
        }
    }

    fn describe() -> Vec<Parameter> {
        [A::describe(), B::describe()].concat()
    }
}

pub(super) fn value<'a>(query: &'a str, name: &str) -> Result<Option<Cow<'a, str>>, Problem> {
    let pairs = form_urlencoded::parse(query.as_bytes());
    let mut values = pairs.filter(|(key, value)| key == name && !value.trim().is_empty());
    match (values.next(), values.next()) {
        (_, Some(_)) => Err(Problem::bad_request(name, "give it once")),
        (first, None) => Ok(first.map(|(_, value)| value)),
    }
}

fn optional(name: &str, description: &str, schema: ObjectBuilder) -> Vec<Parameter> {
    let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Query);
    let parameter = parameter.required(Required::False).description(Some(description));
    vec![parameter.schema(Some(schema)).build()]
}

fn string() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

/// Declares a whole number from 1 to `MAX`.
macro_rules! count {
    ($type:ident, $name:literal, $description:literal) => {
        pub(super) struct $type<const DEFAULT: u16, const MAX: u16>(pub(super) u16);

        impl<const DEFAULT: u16, const MAX: u16> Params for $type<DEFAULT, MAX> {
            fn read(query: &str) -> Result<Self, Problem> {
                let count = value(query, $name)?.map_or(Some(DEFAULT), |it| it.trim().parse().ok());
                let wrong =
                    || Problem::bad_request($name, format!("give a whole number from 1 to {MAX}"));
                count.filter(|count| (1..=MAX).contains(count)).map(Self).ok_or_else(wrong)
            }

            fn describe() -> Vec<Parameter> {
                let schema = ObjectBuilder::new().schema_type(Type::Integer);
                let schema =
                    schema.minimum(Some(1)).maximum(Some(MAX)).default(Some(DEFAULT.into()));
                optional($name, $description, schema)
            }
        }
    };
}

count!(Limit, "limit", "The most items to list");
count!(Days, "days", "How many days to cover");

impl Params for Timeframe {
    fn read(query: &str) -> Result<Self, Problem> {
        let Some(asked) = value(query, "tf")? else { return Ok(Self::Day) };
        // To a chart, 1m is a minute.
        let asked = if asked.trim() == "1m" { "" } else { asked.trim() };
        let found = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(asked));
        found.ok_or_else(|| Problem::bad_request("tf", "give 1H, 1D, 1W, or 1M for a month"))
    }

    fn describe() -> Vec<Parameter> {
        let schema =
            string().enum_values(Some(Self::ALL.map(Self::name))).default(Some("1D".into()));
        optional("tf", "An hour, a day, a week or 30 days", schema)
    }
}

/// Declares a name, which is looked up and so cannot be malformed.
macro_rules! name {
    ($type:ident, $name:literal, $description:literal) => {
        pub(super) struct $type(pub(super) Option<String>);

        impl Params for $type {
            fn read(query: &str) -> Result<Self, Problem> {
                Ok(Self(value(query, $name)?.map(Cow::into_owned)))
            }

            fn describe() -> Vec<Parameter> {
                optional($name, $description, string())
            }
        }
    };
}

name!(Agent, "agent", "Only those of the agent with this id or ticker");
name!(Skill, "skill", "The skill to buy, if the body does not name it");

pub(super) struct Payer(pub(super) Option<Address>);

impl Params for Payer {
    fn read(query: &str) -> Result<Self, Problem> {
        value(query, "payer")?.map(|payer| hex("payer", &payer)).transpose().map(Self)
    }

    fn describe() -> Vec<Parameter> {
        optional(
            "payer",
            "Only those that this address paid",
            string().pattern(Some("^0x[0-9a-fA-F]{40}$")),
        )
    }
}

pub(super) struct Cursor(pub(super) Option<u64>);

impl Params for Cursor {
    fn read(query: &str) -> Result<Self, Problem> {
        let cursor = value(query, "cursor")?.map(|cursor| cursor.trim().parse()).transpose();
        cursor
            .map(Self)
            .map_err(|_| Problem::bad_request("cursor", "give the nextCursor of the last page"))
    }

    fn describe() -> Vec<Parameter> {
        optional(
            "cursor",
            "The `nextCursor` of the page before",
            string().pattern(Some("^[0-9]{1,18}$")),
        )
    }
}
