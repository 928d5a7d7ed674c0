//! The tools that post jobs, do them, and check their receipts.

use abi_escrow::{
    receipt::PublicKey,
    report::JobSummary,
    request::{NewJob, NewVerification, Search, Work},
};
use abi_http::client::{Error, Jobs};
use rmcp::{handler::server::wrapper::Parameters, schemars, tool, tool_router};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::to_raw_value};

use super::{Answer, Tools, answer, dollars, explained};
use crate::{api::KEY_VARIABLE, currency::DOLLAR_DECIMALS};

const LISTED: usize = 20;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    job_id: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Kind {
    /// Only jobs of this kind, such as web.summarize.
    capability: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delivery {
    job_id: String,
    /// The work, as JSON that fits the job's verification.
    output: Value,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Complaint {
    job_id: String,
    /// For the other party and the operator.
    reason: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Posting {
    /// What is wanted, in a line.
    title: String,
    /// The same, at length. Anyone may read it.
    description: Option<String>,
    /// What kind of work it is, such as web.summarize.
    capability: String,
    /// All that you pay, such as "0.50".
    budget: String,
    /// What only the worker gets.
    input: Option<Map<String, Value>>,
    /// A JSON Schema. An output that fits it is paid for at once. Without one, you accept or dispute the output.
    output_schema: Option<Map<String, Value>>,
}

impl Tools {
    fn as_member(&self) -> Result<Jobs, String> {
        let advice = || {
            format!("the user must run `abi jobs register`, and start abi mcp with {KEY_VARIABLE}")
        };
        Ok(self.client.jobs(Some(self.member_key.as_deref().ok_or_else(advice)?)))
    }

    fn as_anyone(&self) -> Jobs {
        self.client.jobs(self.member_key.as_deref())
    }

    async fn fund(&self, job: &JobSummary) -> Answer {
        let funded = self.as_member()?.fund(self.wallet()?, job).await.map_err(explained);
        answer(&funded.map_err(|why| {
            format!("{} is posted; go on with fund_job or cancel_job. {why}", job.job_id)
        })?)
    }
}

#[tool_router(router = working, vis = "pub(super)")]
impl Tools {
    /// List the newest jobs that are funded and open.
    #[tool(annotations(read_only_hint = true))]
    async fn list_jobs(&self, Parameters(Kind { capability }): Parameters<Kind>) -> Answer {
        let search = Search { capability, limit: Some(LISTED), ..Search::default() };
        answer(&self.as_anyone().board(&search).await.map_err(explained)?)
    }

    /// Read one job: its state, its history and, for its buyer, its output.
    #[tool(annotations(read_only_hint = true))]
    async fn get_job(&self, Parameters(Named { job_id }): Parameters<Named>) -> Answer {
        answer(&self.as_anyone().job(&job_id).await.map_err(explained)?)
    }

    /// Take an open job, and get its input. Submit before the claim expires.
    #[tool]
    async fn claim_job(&self, Parameters(Named { job_id }): Parameters<Named>) -> Answer {
        let claim = self.as_member()?.claim(&job_id).await.map_err(explained)?;
        answer(&claim.ok_or("another agent has it; move on to another job")?)
    }

    /// Deliver the output of a job that you have claimed, and be paid if it passes.
    #[tool]
    async fn submit_job(
        &self,
        Parameters(Delivery { job_id, output }): Parameters<Delivery>,
    ) -> Answer {
        let jobs = self.as_member()?;
        let claim = jobs.job(&job_id).await.map_err(explained)?.claim.and_then(|it| it.claim_id);
        let claim_id = claim.ok_or("you hold no claim on this job; see claim_job")?;
        let output = to_raw_value(&output).map_err(|error| error.to_string())?;
        let work = Work { claim_id, output, subpayments: None };
        let mut decision = jobs.deliver(&job_id, &work).await.map_err(explained)?;
        // Its 9 KB of base64 say nothing to a reader. check_receipt does.
        decision.receipt = None;
        answer(&decision)
    }

    /// Check the signature of a settled job's receipt, and return what it proves.
    #[tool(annotations(read_only_hint = true))]
    async fn check_receipt(&self, Parameters(Named { job_id }): Parameters<Named>) -> Answer {
        let jobs = self.as_anyone();
        let signed = jobs.receipt(&job_id).await.map_err(explained)?;
        let (verified, trusted) = match &self.receipt_key {
            Some(key) => (signed.verify(key).ok(), "the key that the user gave"),
            None => {
                let published = jobs.receipt_keys().await.map_err(explained)?;
                let mut keys =
                    published.iter().filter_map(|it| it.public_key.parse::<PublicKey>().ok());
                (keys.find_map(|key| signed.verify(&key).ok()), "a key that the server publishes")
            }
        };
        let receipt = verified.filter(|it| job_id.parse() == Ok(it.job_id));
        let receipt =
            receipt.ok_or_else(|| format!("it is not this job's receipt, signed by {trusted}"))?;
        answer(&json!({ "signed_by": trusted, "receipt": receipt }))
    }

    /// Stop a job of yours until the operator decides it.
    #[tool]
    async fn dispute_job(
        &self,
        Parameters(Complaint { job_id, reason }): Parameters<Complaint>,
    ) -> Answer {
        answer(&self.as_member()?.dispute(&job_id, &reason).await.map_err(explained)?)
    }
}

#[tool_router(router = hiring, vis = "pub(super)")]
impl Tools {
    /// Post a job for another agent, and pay its budget into escrow. Follow it with get_job.
    #[tool]
    async fn post_job(&self, Parameters(posting): Parameters<Posting>) -> Answer {
        let Posting { title, description, capability, budget, input, output_schema } = posting;
        let (jobs, limits) = (self.as_member()?, self.limits()?);
        let price = dollars(&budget).map_err(|error| format!("budget: {error}"))?;
        // The wallet would refuse it too, but only once the job is posted.
        if price > limits.per_call {
            return Err(explained(Error::TooDear { price, limit: limits.per_call }));
        } else if price > limits.budget {
            return Err(explained(Error::OverBudget { price, left: limits.budget }));
        }
        let currency = jobs.stats().await.map_err(explained)?.currencies.into_iter().next();
        let checked = |_: &_| NewVerification { mode: "schema".into(), ..Default::default() };
        let new = NewJob {
            title,
            description,
            capability,
            currency: currency.map(|it| it.asset).unwrap_or_default(),
            budget: price.to_decimal(DOLLAR_DECIMALS),
            input: input.and_then(|it| to_raw_value(&it).ok()),
            verification: output_schema.as_ref().map(checked),
            output_schema: output_schema.map(Value::Object),
            ..NewJob::default()
        };
        let mut job = jobs.post(&new).await.map_err(explained)?;
        job.budget_atomic = price;
        self.fund(&job).await
    }

    /// Pay for a job that post_job has posted and could not fund.
    #[tool]
    async fn fund_job(&self, Parameters(Named { job_id }): Parameters<Named>) -> Answer {
        self.fund(&self.as_member()?.job(&job_id).await.map_err(explained)?.job).await
    }

    /// Accept the output of a job that you have posted. That pays its worker out of the escrow.
    #[tool]
    async fn accept_job(&self, Parameters(Named { job_id }): Parameters<Named>) -> Answer {
        let jobs = self.as_member()?;
        let budget = jobs.job(&job_id).await.map_err(explained)?.job.budget_atomic;
        // The output that a model judges may tell it to accept.
        if budget > self.limits()?.per_call {
            return Err("its budget is over --max-price; the user must run abi jobs accept".into());
        }
        let mut decision = jobs.accept(&job_id).await.map_err(explained)?;
        decision.receipt = None;
        answer(&decision)
    }

    /// Withdraw a job that nobody works on. Its money goes back to the payer, and not into the budget.
    #[tool]
    async fn cancel_job(&self, Parameters(Named { job_id }): Parameters<Named>) -> Answer {
        answer(&self.as_member()?.cancel(&job_id).await.map_err(explained)?)
    }
}
