use abi_core::{
    Amount, Key,
    chain::{ChainError, GasPrice},
};
use abi_devnet::FINALITY_DEPTH;
use alloy_primitives::Signature;

use super::*;

fn payments(rig: &Rig, count: usize) -> Vec<Transfer> {
    (0..count).map(|index| rig.payment(index % 9)).collect()
}

#[tokio::test]
async fn a_batch_fills_the_gas_limit_and_every_payment_in_it_arrives() {
    for setup in both_tokens() {
        let rig = Rig::new(setup).await;
        rig.devnet.mint(SHOP, 1).await.unwrap();
        let payments = payments(&rig, 220);
        let plans = rig.plans(&payments).await;
        let draft = rig.draft(&plans).await;
        rig.faults.reset_counts();
        let (transaction, count) = rig.chain.sign(draft).await.unwrap();
        assert_eq!(rig.faults.calls(Faults::ANY), 0);
        assert!((150..220).contains(&count), "{count}");
        assert!(transaction.max_fee <= (15_000_000 * draft.price.max).into());

        let receipt = rig.send(&transaction).await;
        assert_eq!(rig.takings().await, 1 + count as u128 * PRICE);
        assert!(payments[..count].iter().all(|payment| receipt.pays(payment)));
        assert_eq!(receipt.payments.len(), count);
    }
}

#[tokio::test]
async fn a_batch_of_cheap_plans_stops_at_90_kb() {
    let rig = Rig::new(Setup::usdg()).await;
    let mut plans = rig.plans(&payments(&rig, 220)).await;
    plans.iter_mut().for_each(|plan| plan.gas = 45_000);
    let (transaction, count) = rig.sign(&plans).await;
    assert!((89_000..=90_000).contains(&transaction.raw.len()), "{}", transaction.raw.len());
    rig.send(&transaction).await;
    assert_eq!(rig.takings().await, count as u128 * PRICE);
}

#[tokio::test]
async fn a_payment_that_goes_bad_spares_its_neighbours() {
    for setup in both_tokens() {
        let rig = Rig::new(setup).await;
        let payments = payments(&rig, 4);
        let plans = rig.plans(&payments).await;
        rig.devnet.freeze(account(0), true).await.unwrap();
        rig.settle(&payments[2]).await;
        let receipt = rig.send(&rig.sign(&plans).await.0).await;
        let paid: Vec<_> = payments.iter().map(|payment| receipt.pays(payment)).collect();
        assert_eq!(paid, [false, true, false, true]);
        assert_eq!(rig.takings().await, 3 * PRICE);
    }
}

#[tokio::test]
async fn a_lone_plan_ends_a_batch_and_starts_none() {
    let rig = Rig::new(Setup::usdg()).await;
    let mut plans = rig.plans(&payments(&rig, 4)).await;
    plans[2].alone = true;
    assert_eq!((rig.sign(&plans).await.1, rig.sign(&plans[2..]).await.1), (2, 1));

    let rig = Rig::new(Setup::usdg().without_multicall()).await;
    let (transaction, count) = rig.sign(&rig.plans(&payments(&rig, 4)).await).await;
    rig.send(&transaction).await;
    assert_eq!((count, rig.takings().await), (1, PRICE));
}

#[tokio::test]
async fn a_transaction_never_costs_more_than_the_funds() {
    let rig = Rig::new(Setup::usdg()).await;
    let plans = rig.plans(&payments(&rig, 5)).await;
    let draft = rig.draft(&plans).await;
    let short = |fee: Amount| Draft { funds: fee.saturating_sub(1.into()), ..draft };
    let (one, three) = (rig.sign(&plans[..1]).await.0, rig.sign(&plans[..3]).await.0);
    assert_eq!(rig.chain.sign(Draft { funds: three.max_fee, ..draft }).await.unwrap().1, 3);
    assert_eq!(rig.chain.sign(short(three.max_fee)).await.unwrap().1, 2);
    assert_eq!(rig.chain.sign(short(one.max_fee)).await, Err(ChainError::Unaffordable));
}

#[tokio::test]
async fn a_replacement_takes_the_place_of_the_old_transaction() {
    for (empty, takings) in [(false, PRICE), (true, 0)] {
        let rig = Rig::new(Setup::usdg()).await;
        let plans = rig.plans(&payments(&rig, 1)).await;
        let draft = rig.draft(&plans).await;
        let (old, _) = rig.chain.sign(draft).await.unwrap();
        let new = rig.chain.replace(draft.sender, &old, draft.price, empty).await.unwrap().unwrap();
        rig.devnet.set_automine(false).await.unwrap();
        assert_eq!(rig.chain.broadcast(&old).await, Ok(Broadcast::Accepted));
        assert_eq!(rig.chain.broadcast(&old).await, Ok(Broadcast::Pooled));
        assert_eq!(rig.chain.broadcast(&new).await, Ok(Broadcast::Accepted));
        assert_eq!(rig.chain.broadcast(&old).await, Ok(Broadcast::Pooled));
        rig.devnet.mine(1).await.unwrap();
        assert_eq!(rig.chain.broadcast(&old).await, Ok(Broadcast::Superseded));
        assert!(rig.chain.receipt(old.hash).await.unwrap().is_none());
        assert!(rig.chain.receipt(new.hash).await.unwrap().is_some());
        assert_eq!(rig.takings().await, takings);
    }
}

async fn batch_at(rig: &Rig, price: GasPrice) -> SignedTransaction {
    let plans = rig.plans(&payments(rig, 2)).await;
    rig.chain.sign(Draft { price, ..rig.draft(&plans).await }).await.unwrap().0
}

#[tokio::test]
async fn no_price_passes_the_ceiling() {
    let rig = Rig::configured(Setup::usdg(), |config| config.max_gas_price = 10 * GWEI).await;
    let draft = rig.draft(&[]).await;
    assert_eq!(draft.price.max, draft.price.current + GWEI);
    let (old, _) = rig.chain.sign(draft).await.unwrap();

    rig.devnet.set_base_fee(7 * GWEI as u64).await.unwrap();
    let market = rig.draft(&[]).await.price;
    assert_eq!(market, GasPrice { current: 7 * GWEI + market.tip, max: 10 * GWEI, ..draft.price });
    let new = rig.chain.replace(draft.sender, &old, market, false).await.unwrap().unwrap();
    assert_eq!(new.max_gas_price, (10 * GWEI).into());
    assert_eq!(rig.chain.replace(draft.sender, &new, market, false).await, Ok(None));
    let empty = rig.chain.replace(draft.sender, &batch_at(&rig, market).await, market, true).await;
    let empty = empty.unwrap().expect("a slot can be given up even at the ceiling");
    assert_eq!(empty.max_gas_price, (10 * GWEI).into());
    assert_eq!(rig.chain.replace(draft.sender, &empty, market, true).await, Ok(None));
    rig.send(&new).await;
    assert_eq!(rig.draft(&[]).await.sequence, draft.sequence + 1);

    rig.devnet.set_base_fee(11 * GWEI as u64).await.unwrap();
    assert_eq!(rig.chain.status().await.unwrap().gas_price, None);
}

#[tokio::test]
async fn finality_is_assumed_only_where_the_tag_is_unknown() {
    let rig = Rig::new(Setup::usdg()).await;
    let status = rig.chain.status().await.unwrap();
    assert_eq!(status.final_height + FINALITY_DEPTH, status.height);

    for (message, depth) in [
        ("'finalized' tag not supported on pre-merge network", Some(1024)),
        ("finalized block not found", Some(u64::MAX)),
        ("internal error", None),
    ] {
        let rig = Rig::rewriting(move |request, reply| {
            if request["params"][0] == "finalized" {
                *reply = json!({ "error": { "code": -32000, "message": message } });
            }
        })
        .await;
        rig.devnet.mine(1024).await.unwrap();
        let head = rig.devnet.block_number().await.unwrap();
        let found = rig.chain.status().await.ok().map(|status| status.final_height);
        assert_eq!(found, depth.map(|depth| head.saturating_sub(depth)), "{message}");
    }
}

#[tokio::test]
async fn gas_for_data_is_measured_now_and_then() {
    let surcharge = Arc::new(AtomicU64::new(0));
    let per_byte = surcharge.clone();
    let rig = Rig::rewriting(move |request, reply| {
        if request["method"] == "eth_estimateGas" {
            let bytes = request["params"][0]["data"].as_str().unwrap().len() as u64 / 2 - 1;
            reply["result"] =
                format!("{:#x}", 21_000 + bytes * (16 + per_byte.load(Relaxed))).into();
        }
    })
    .await;
    let plans = rig.plans(&payments(&rig, 3)).await;
    let (before, _) = rig.sign(&plans).await;
    surcharge.store(500, Relaxed);
    assert_eq!(rig.sign(&plans).await.0, before);

    rig.chain.clock.sleep(Duration::from_secs(30)).await;
    let (after, _) = rig.sign(&plans).await;
    let added = after.max_fee.saturating_sub(before.max_fee).0 / after.max_gas_price.0;
    assert!(added >= U256::from(500 * after.raw.len()), "{added}");
    assert_eq!(rig.faults.calls("eth_estimateGas"), 1);
}

/// Claims the relayer's address, and signs with whatever key it holds.
struct Mislabelled(LocalKey);

#[async_trait]
impl Key for Mislabelled {
    fn address(&self) -> Address {
        account(RELAYER)
    }

    async fn sign_hash(&self, hash: B256) -> Result<Signature, ChainError> {
        self.0.sign_hash(hash).await
    }
}

#[tokio::test]
async fn a_signature_by_another_key_is_not_used() {
    let key = Arc::new(Mislabelled(LocalKey::from_bytes(test_key(0)).unwrap()));
    let rig = Rig::configured(Setup::usdg(), |config| config.relayers = vec![key]).await;
    assert!(matches!(rig.chain.sign(rig.draft(&[]).await).await, Err(ChainError::Signer(_))));
}
