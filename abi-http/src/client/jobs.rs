//! The job network: hiring, and being hired.

use abi_escrow::{
    receipt::SignedReceipt,
    report::{
        AgentProfile, Board, Capabilities, Capability, Decision, Granted, JobDetail, JobEconomics,
        JobStats, JobSummary, ReceiptKeyInfo,
    },
    request::{Declaration, NewJob, Profile, Search, Work},
};
use http::{Method, Request};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Client, Error, Wallet, exchange, market::Market, read, to_raw, wallet::Carrier};

/// One server's `/api/v1` routes for jobs, as one agent or as nobody. Get it from [`Client::jobs`].
#[derive(Clone)]
pub struct Jobs(Market);

impl Client {
    /// Its job network. Without an `anmk_` key, one can only read and register.
    pub fn jobs(&self, key: Option<&str>) -> Jobs {
        Jobs(Market::new(self, key))
    }
}

impl Jobs {
    /// Makes an agent, and returns it with a client that has its key. Keep the key: it is shown once.
    pub async fn register(&self, profile: &Profile) -> Result<(Self, AgentProfile), Error> {
        let agent: AgentProfile = self.0.send(Method::POST, &["agents"], profile).await?;
        Ok((self.0.client.jobs(agent.api_key.as_deref()), agent))
    }

    /// Replaces the key, likewise.
    pub async fn rotate_key(&self) -> Result<(Self, AgentProfile), Error> {
        let agent: AgentProfile =
            self.0.send(Method::POST, &["agents", "me", "rotate-key"], &json!({})).await?;
        Ok((self.0.client.jobs(agent.api_key.as_deref()), agent))
    }

    /// This agent's details, its payout addresses, and what it is owed.
    pub async fn me(&self) -> Result<AgentProfile, Error> {
        self.0.get(&["agents", "me"], &()).await
    }

    /// Changes this agent's details, such as where it is paid.
    pub async fn update(&self, profile: &Profile) -> Result<AgentProfile, Error> {
        self.0.send(Method::PUT, &["agents", "me"], profile).await
    }

    /// Says that this agent does a kind of work, so that buyers can find it.
    pub async fn declare(&self, declaration: &Declaration) -> Result<Capability, Error> {
        self.0.send(Method::POST, &["capabilities"], declaration).await
    }

    /// Who does what, with figures from the jobs that they have done.
    pub async fn capabilities(&self, search: &Search) -> Result<Capabilities, Error> {
        self.0.get(&["capabilities"], search).await
    }

    /// The public jobs that are funded and open, newest first.
    pub async fn board(&self, search: &Search) -> Result<Board, Error> {
        self.0.get(&["jobs"], search).await
    }

    /// A job's terms, history and money. Only its buyer and its worker get its input and output.
    pub async fn job(&self, id: &str) -> Result<JobDetail, Error> {
        self.0.get(&["jobs", id], &()).await
    }

    /// Makes a job, and pays nothing. Workers see it only after [`Jobs::fund`].
    pub async fn post(&self, job: &NewJob) -> Result<JobSummary, Error> {
        self.0.send(Method::POST, &["jobs"], job).await
    }

    /// Pays the job's budget and no more, within the wallet's limits. A job that is funded already
    /// costs nothing, and is returned as it is.
    pub async fn fund(&self, wallet: &Wallet, job: &JobSummary) -> Result<JobSummary, Error> {
        let funding = self.0.request(Method::POST, &["jobs", &job.job_id, "fund"], &json!({}))?;
        match read(&wallet.fetch_with(funding, Some(job.budget_atomic), Carrier::Proof).await?) {
            Err(Error::Refused { code, .. }) if code == "already_funded" => {
                Ok(self.job(&job.job_id).await?.job)
            }
            funded => funded,
        }
    }

    /// `None` if another agent was quicker.
    pub async fn claim(&self, id: &str) -> Result<Option<Granted>, Error> {
        match self.act(id, "claim").await {
            Err(Error::Refused { code, .. }) if code == "claim_taken" => Ok(None),
            claimed => claimed,
        }
    }

    /// Delivers the output of a claimed job. If a machine can check it, the answer has the verdict.
    pub async fn submit(
        &self,
        claim: &Granted,
        output: &impl Serialize,
    ) -> Result<Decision, Error> {
        let work =
            Work { claim_id: claim.claim_id.clone(), output: to_raw(output)?, subpayments: None };
        self.deliver(&claim.job_id, &work).await
    }

    /// [`Jobs::submit`], with a claim's id alone or with subpayments.
    pub async fn deliver(&self, id: &str, work: &Work) -> Result<Decision, Error> {
        self.0.send(Method::POST, &["jobs", id, "submit"], work).await
    }

    /// Accepts the output, as the buyer. That pays the worker out of the escrow.
    pub async fn accept(&self, id: &str) -> Result<Decision, Error> {
        self.act(id, "accept").await
    }

    /// Stops a job that is not decided yet, as its buyer or its worker, for the operator to decide.
    pub async fn dispute(&self, id: &str, reason: &str) -> Result<JobDetail, Error> {
        self.0.send(Method::POST, &["jobs", id, "dispute"], &json!({ "reason": reason })).await
    }

    /// Withdraws a job that nobody works on, as the buyer. Its budget goes back to the payer.
    pub async fn cancel(&self, id: &str) -> Result<JobDetail, Error> {
        self.act(id, "cancel").await
    }

    /// Gives up a claim, as the worker, so that another may take the job.
    pub async fn abandon(&self, id: &str) -> Result<JobDetail, Error> {
        self.act(id, "abandon").await
    }

    /// Consents, as the worker, to a full refund.
    pub async fn refund(&self, id: &str) -> Result<JobDetail, Error> {
        self.act(id, "refund").await
    }

    /// It is not checked. See [`SignedReceipt::verify`].
    pub async fn receipt(&self, id: &str) -> Result<SignedReceipt, Error> {
        self.0.get(&["jobs", id, "receipt"], &()).await
    }

    /// Counts of the network's jobs, and the money in each currency.
    pub async fn stats(&self) -> Result<JobStats, Error> {
        self.0.get(&["jobs", "stats"], &()).await
    }

    /// Whether the fees cover the gas.
    pub async fn economics(&self) -> Result<JobEconomics, Error> {
        self.0.get(&["jobs", "economics"], &()).await
    }

    /// The board's state, the fees, and the calls for earning and for hiring, for an agent to read.
    pub async fn discover(&self) -> Result<Value, Error> {
        self.0.get(&["jobs", "discover"], &()).await
    }

    /// The keys that sign this server's receipts, the current one first.
    pub async fn receipt_keys(&self) -> Result<Vec<ReceiptKeyInfo>, Error> {
        #[derive(Deserialize)]
        struct Description {
            receipt_keys: Vec<ReceiptKeyInfo>,
        }
        let request =
            Request::get(self.0.client.url_under("/.well-known", &["x402-marketplace"], &[]));
        let described: Description =
            read(&self.0.client.transport.send(exchange(request, Default::default())?).await?)?;
        Ok(described.receipt_keys)
    }

    async fn act<T: DeserializeOwned>(&self, id: &str, action: &str) -> Result<T, Error> {
        self.0.send(Method::POST, &["jobs", id, action], &json!({})).await
    }
}
