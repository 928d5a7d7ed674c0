//! Many agents, one claim.

use futures_util::future::join_all;
use serde_json::json;

use super::market::*;

const AGENTS: usize = 200;
const JOBS: usize = 50;

/// On PostgreSQL each replica has its own pool, so only the database stands between them.
#[tokio::test(start_paused = true)]
async fn each_job_has_one_winner_and_the_rest_hear_that_it_is_taken() {
    let market = Market::new().await;
    let other = match postgres::url() {
        Some(_) => Some(market.replica().await),
        None => None,
    };
    let replicas = [&market.rig, other.as_ref().unwrap_or(&market)];
    let agents = join_all(
        (0..AGENTS).map(|number| Agent::register(replicas[number % 2], json!({ "name": "Racer" }))),
    )
    .await;
    for job in join_all((0..JOBS).map(|_| market.open(json!({})))).await {
        let replies = together(agents.iter().map(|agent| agent.act(&job, "claim"))).await;
        assert_eq!((count(&replies, "ok"), count(&replies, "claim_taken")), (1, AGENTS - 1));
        let winner = &agents[replies.iter().position(|reply| reply.status == 200).unwrap()];
        let stored = market.buyer.job(&job).await;
        assert_eq!(
            pick(&stored, ["/worker_id", "/events/2/agent_id", "/events/3"]),
            json!([winner.id, winner.id, null])
        );
    }
    assert_eq!(market.get("/api/v1/jobs/stats").await.json["by_state"]["CLAIMED"], JOBS);
}
