//! Asks a buyer's own verifier.

use std::time::Duration;

use abi_core::transport::{Exchange, TransportError};
use http::{Request, header::CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Escrow;
use crate::{
    Error,
    job::{Command, Job, JobId, ResultId},
    report::Viewer,
    store::Document,
    verification::clipped,
};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 64 * 1024;

#[derive(Serialize)]
struct Question {
    job_id: JobId,
    result_id: ResultId,
    output_sha256: String,
    output: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Answer {
    pass: bool,
    reason: Option<String>,
}

impl Escrow {
    pub(super) async fn ask_verifier(&self, job: Job) -> Result<(), Error> {
        let (Some(url), Some(work)) = (job.verifier(), &job.progress.submission) else {
            return Ok(());
        };
        let question = Question {
            job_id: job.id,
            result_id: work.id,
            output_sha256: format!("{:x}", work.sha256),
            output: Viewer::Member(job.terms.buyer)
                .fetch(self.store(), &job, Document::Output)
                .await?,
        };
        let command = match self.ask(url, &question).await {
            Ok(Answer { pass, reason }) => Command::Verdict {
                passed: pass,
                reason: clipped(reason.as_deref().unwrap_or("the verifier rejected it")),
            },
            Err(cause) => Command::NoVerdict(cause),
        };
        match self.act(job, command).await {
            // A party was quicker.
            Ok(_) | Err(Error::InvalidState(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The worker is shown the error, so that says nothing of the URL.
    async fn ask(&self, url: &str, question: &Question) -> Result<Answer, String> {
        let body = serde_json::to_vec(question).map_err(|error| error.to_string())?;
        let request = Request::post(url).header(CONTENT_TYPE, "application/json").body(body.into());
        let exchange =
            Exchange::new(request.map_err(|_| "its URL is unusable")?, TIMEOUT, MAX_ANSWER_BYTES);
        let response = self.0.transport.send(exchange).await.map_err(|error| match error {
            TransportError::Connect(_) | TransportError::Broken(_) => {
                "it could not be reached".to_owned()
            }
            other => other.to_string(),
        })?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        serde_json::from_slice(response.body())
            .map_err(|_| "its answer has no boolean `pass`".into())
    }
}
