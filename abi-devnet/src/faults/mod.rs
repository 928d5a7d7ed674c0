//! A [`Transport`] that makes the node behind it misbehave on demand.

mod answer;
mod fault;
mod lag;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use abi_core::transport::{Exchange, Transport, TransportError};
use async_trait::async_trait;
use bytes::Bytes;
use http::StatusCode;
use tokio::sync::watch;

use self::answer::Upstream;
pub use self::fault::Fault;
use crate::jsonrpc::Request;

/// Stands between a client and any node. Until told otherwise it only counts calls. Clones share
/// their faults and counts.
///
/// Wherever a method's name is taken, [`Faults::ANY`] stands for all of them.
#[derive(Clone)]
pub struct Faults {
    inner: Arc<dyn Transport>,
    /// In a watch channel, so that tests can wait for a count, and held calls for their release.
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    calls: BTreeMap<String, usize>,
    /// How many exchanges have been held since the last release.
    held: usize,
    releases: u64,
}

struct Rule {
    method: String,
    fault: Fault,
    remaining: usize,
}

impl Faults {
    /// Matches every method.
    pub const ANY: &str = "*";

    /// Fronts the node that `inner` reaches.
    pub fn new(inner: Arc<dyn Transport>) -> Self {
        Self { inner, state: watch::Sender::default() }
    }

    /// A clone of this, in the form that clients take.
    pub fn transport(&self) -> Arc<dyn Transport> {
        Arc::new(self.clone())
    }

    /// Applies a fault to the next `count` calls of a method.
    pub fn next(&self, count: usize, method: &str, fault: Fault) {
        self.state.send_modify(|state| {
            state.rules.push(Rule { method: method.to_owned(), fault, remaining: count })
        });
    }

    /// Applies a fault to every call of a method, until [`Self::clear`].
    pub fn always(&self, method: &str, fault: Fault) {
        self.next(usize::MAX, method, fault);
    }

    /// Ends every fault, and lets held calls go on. The counts stay.
    pub fn clear(&self) {
        self.state.send_modify(|state| state.rules.clear());
        self.release();
    }

    /// Ends every [`Fault::Hold`] and [`Fault::HoldReply`], and lets held calls go on.
    pub fn release(&self) {
        self.state.send_modify(|state| {
            state.rules.retain(|rule| !matches!(rule.fault, Fault::Hold | Fault::HoldReply));
            state.held = 0;
            state.releases += 1;
        });
    }

    /// How many calls of a method have arrived, refused ones included. Each call in a batch counts.
    pub fn calls(&self, method: &str) -> usize {
        self.state.borrow().calls(method)
    }

    /// How many calls have arrived, by method.
    pub fn counts(&self) -> BTreeMap<String, usize> {
        self.state.borrow().calls.clone()
    }

    /// Sets the counts back to zero.
    pub fn reset_counts(&self) {
        self.state.send_modify(|state| state.calls.clear());
    }

    /// Waits until [`Self::calls`] reaches `count`.
    pub async fn wait_for_calls(&self, method: &str, count: usize) {
        self.wait_until(|state| state.calls(method) >= count).await;
    }

    /// Waits until `count` requests or replies have been held since the last release.
    pub async fn wait_for_held(&self, count: usize) {
        self.wait_until(|state| state.held >= count).await;
    }

    async fn wait_until(&self, reached: impl FnMut(&State) -> bool) {
        // This fails only once every sender is gone, and `self` holds one.
        let _ = self.state.subscribe().wait_for(reached).await;
    }

    /// Waits for a release, unless one has come since there had been `releases`.
    async fn hold(&self, releases: u64) {
        self.state.send_modify(|state| state.held += usize::from(state.releases == releases));
        self.wait_until(|state| state.releases > releases).await;
    }

    async fn relay(
        &self,
        exchange: Exchange,
        request: Request,
    ) -> Result<http::Response<Bytes>, TransportError> {
        let (mut drawn, mut releases) = (Vec::new(), 0);
        self.state.send_modify(|state| {
            drawn = request.calls.iter().map(|call| state.draw(&call.method)).collect();
            releases = state.releases;
        });
        let faults = || drawn.iter().flatten();
        let has = |wanted: Fault| faults().any(|fault| *fault == wanted);

        let delays = faults()
            .filter_map(|fault| if let Fault::Delay(delay) = fault { Some(*delay) } else { None });
        if let Some(delay) = delays.max() {
            tokio::time::sleep(delay).await;
        }
        if has(Fault::Hold) {
            self.hold(releases).await;
        }
        if let Some(refusal) = faults().find_map(refusal) {
            return refusal;
        }
        let response = if faults().any(Fault::changes_answer) {
            Upstream::new(&*self.inner, &exchange).answer_all(&request, &drawn).await?
        } else {
            self.inner.send(exchange).await?
        };
        if has(Fault::HoldReply) {
            self.hold(releases).await;
        }
        if has(Fault::LoseReply) {
            return Err(TransportError::Broken("the reply was lost".into()));
        }
        Ok(response)
    }
}

#[async_trait]
impl Transport for Faults {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        let Ok(request) = Request::parse(exchange.request.body()) else {
            return self.inner.send(exchange).await;
        };
        let deadline = exchange.timeout;
        tokio::time::timeout(deadline, self.relay(exchange, request))
            .await
            .map_err(|_| TransportError::Timeout)?
    }
}

impl State {
    fn calls(&self, method: &str) -> usize {
        self.calls
            .iter()
            .filter(|(called, _)| matches(method, called))
            .map(|(_, count)| count)
            .sum()
    }

    /// Counts a call, and takes the faults that it meets.
    fn draw(&mut self, method: &str) -> Vec<Fault> {
        *self.calls.entry(method.to_owned()).or_default() += 1;
        self.rules.retain(|rule| rule.remaining > 0);
        let mut drawn: Vec<Fault> = Vec::new();
        for rule in &mut self.rules {
            let preempted = rule.fault.decides_fate() && drawn.iter().any(Fault::decides_fate);
            if matches(&rule.method, method) && rule.fault.concerns(method) && !preempted {
                rule.remaining -= 1;
                drawn.push(rule.fault.clone());
            }
        }
        drawn
    }
}

fn matches(pattern: &str, method: &str) -> bool {
    pattern == Faults::ANY || pattern == method
}

/// What the client gets, if this fault keeps the request from the node.
fn refusal(fault: &Fault) -> Option<Result<http::Response<Bytes>, TransportError>> {
    match fault {
        Fault::Unreachable => Some(Err(TransportError::Connect("connection refused".into()))),
        Fault::Status(code) => {
            let status = StatusCode::from_u16(*code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            let mut response = http::Response::new(Bytes::from(status.to_string()));
            *response.status_mut() = status;
            Some(Ok(response))
        }
        _ => None,
    }
}
