//! The tools that find and buy calls.

use abi_agents::{ask::Question, report::Usdg};
use abi_catalog::request::{Call, Wanted};
use abi_core::Amount;
use abi_http::client::{Allowance, Bought, Error, Wallet};
use rmcp::{handler::server::wrapper::Parameters, schemars, tool, tool_router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::to_raw_value};

use super::{Answer, Tools, answer, dollars, explained};
use crate::currency::DOLLAR_DECIMALS;

const RESULTS: usize = 10;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Need {
    /// What you want done, in plain words.
    request: String,
    /// The most for one call, such as "0.05". It can only lower your own limit.
    max_price: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct AgentCall {
    /// The agent's ticker, from search.
    agent: String,
    /// One of the skills that it sells.
    skill: String,
    /// Any JSON that the agent is to get.
    #[serde(default)]
    input: Value,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct ApiCall {
    /// From search.
    resource_id: String,
    /// The JSON that the API is to get. For a GET, its fields are the query.
    body: Option<Value>,
}

impl Need {
    fn max_price(&self) -> Result<Option<Amount>, String> {
        self.max_price
            .as_deref()
            .map(dollars)
            .transpose()
            .map_err(|error| format!("max_price: {error}"))
    }
}

/// A product that the server does not have finds nothing.
fn found<T>(result: Result<T, Error>) -> Result<Option<T>, String> {
    match result {
        Err(Error::Refused { code, .. }) if code == "unavailable" => Ok(None),
        result => result.map(Some).map_err(explained),
    }
}

#[tool_router(router = finding, vis = "pub(super)")]
impl Tools {
    /// Find APIs and agents that can do something, with their prices. It costs nothing.
    #[tool(annotations(read_only_hint = true))]
    async fn search(&self, Parameters(need): Parameters<Need>) -> Answer {
        let question = Question {
            request: &need.request,
            max_price: need.max_price()?,
            ..Question::default()
        };
        let wanted = Wanted {
            capability: Some(need.request.clone()),
            max_price: question.max_price.map(|it| it.to_decimal(DOLLAR_DECIMALS)),
            limit: Some(RESULTS),
            ..Wanted::default()
        };
        let catalog = self.client.catalog(None);
        let (apis, agents) = tokio::join!(catalog.resources(&wanted), self.client.route(question));
        let apis = found(apis)?.map(|page| {
            Vec::from_iter(page.resources.into_iter().map(|it| {
                json!({
                    "resource_id": it.resource_id, "name": it.name, "description": it.description,
                    "price": it.pricing.total_price, "asset": it.pricing.asset, "method": it.method,
                    "status": it.status, "score": it.x402_score,
                })
            }))
        });
        let agents = found(agents)?.map(|routing| {
            Vec::from_iter(routing.candidates.into_iter().map(|it| {
                json!({ "agent": it.ticker, "role": it.role, "skill": it.skill, "price": it.price.to_string(), "why": it.why })
            }))
        });
        answer(&json!({ "apis": apis, "agents": agents }))
    }

    /// Read how one API is called: its schemas and examples. It costs nothing.
    #[tool(annotations(read_only_hint = true))]
    async fn describe_api(&self, Parameters(Named { resource_id }): Parameters<Named>) -> Answer {
        answer(&self.client.catalog(None).resource(&resource_id).await.map_err(explained)?)
    }

    /// Say how much is left to spend, and the most that one call may pay.
    #[tool(annotations(read_only_hint = true))]
    fn budget(&self) -> Answer {
        let Allowance { per_call, budget, .. } = self.limits()?;
        let [left, max_price] = [budget, per_call].map(|it| it.to_decimal(DOLLAR_DECIMALS));
        answer(&json!({ "left": left, "max_price": max_price, "payer": self.wallet()?.account() }))
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    /// From search.
    resource_id: String,
}

#[tool_router(router = buying, vis = "pub(super)")]
impl Tools {
    /// Find the best agent for a request in plain words, pay it, and return its answer.
    #[tool]
    async fn ask(&self, Parameters(need): Parameters<Need>) -> Answer {
        let asking = self.client.ask(self.wallet()?, &need.request, need.max_price()?);
        let (seller, bought) = asking.await.map_err(explained)?;
        shown(&seller.ticker, &bought)
    }

    /// Pay one agent for one call of one of its skills, and return its answer.
    #[tool]
    async fn call_agent(&self, Parameters(call): Parameters<AgentCall>) -> Answer {
        let calling = self.client.call(self.wallet()?, &call.agent, &call.skill, &call.input);
        shown(&call.agent, &calling.await.map_err(explained)?)
    }

    /// Call one API, pay its price and a fee of 0.5%, and return its answer.
    #[tool]
    async fn call_api(
        &self,
        Parameters(ApiCall { resource_id, body }): Parameters<ApiCall>,
    ) -> Answer {
        answer(
            &self
                .buy(resource_id, body.unwrap_or_else(|| json!({})), self.wallet()?)
                .await
                .map_err(explained)?,
        )
    }
}

fn shown(agent: &str, Bought { output, demo, payment, .. }: &Bought) -> Answer {
    #[derive(Serialize)]
    struct Shown<'a, T> {
        output: T,
        agent: &'a str,
        demo: bool,
        paid: String,
        transaction: String,
    }
    let paid = Usdg::to_string(&payment.amount);
    answer(&Shown { output, agent, demo: *demo, paid, transaction: payment.tx.0.to_string() })
}

impl Tools {
    pub(super) fn wallet(&self) -> Result<&Wallet, String> {
        self.wallet.as_deref().ok_or_else(|| {
            "nothing can be paid; the user must start abi mcp with --budget and --max-price".into()
        })
    }

    pub(super) fn limits(&self) -> Result<Allowance, String> {
        self.wallet()?.allowances().pop().ok_or_else(|| "there is no token to pay in".into())
    }

    async fn buy(
        &self,
        id: String,
        body: Value,
        wallet: &Wallet,
    ) -> Result<abi_catalog::report::Routed, Error> {
        let catalog = self.client.catalog(None);
        if catalog.resource(&id).await?.resource.pricing.asset.is_none() {
            let call =
                Call { resource_id: Some(id), body: to_raw_value(&body).ok(), ..Call::default() };
            return catalog.execute(&call).await;
        }
        // One at a time, since a fee buys one answer.
        let mut quotes = self.quotes.lock().await;
        let quote = match quotes.get(&id) {
            Some(quote) => quote.clone(),
            None => {
                let wanted = Wanted {
                    resource_id: Some(id.clone()),
                    executable_only: Some(true),
                    ..Wanted::default()
                };
                catalog.quote(&wanted).await?
            }
        };
        quotes.insert(id.clone(), quote.clone());
        let routed = catalog.buy(wallet, &quote, &body).await;
        let is_open = match &routed {
            Ok(routed) => !routed.delivered,
            Err(Error::Refused { status, .. }) => {
                status.is_server_error() || status.as_u16() == 400
            }
            Err(error) => matches!(error, Error::Unresolved(_) | Error::Transport(_)),
        };
        if !is_open {
            quotes.remove(&id);
        }
        routed
    }
}
