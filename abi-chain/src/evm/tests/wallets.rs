use abi_devnet::{Delegate, UndeployedWallet, WALLET_FACTORY};

use super::*;

const OWNER: usize = 30;

async fn with_factory(setup: Setup) -> Rig {
    Rig::configured(setup, |config| config.wallet_factories.push(WALLET_FACTORY)).await
}

/// A payment from a wallet that has just been funded for it, signed by `key`.
async fn payment_from(rig: &Rig, wallet: Address, key: usize) -> Transfer {
    rig.devnet.mint(wallet, PRICE).await.unwrap();
    rig.signed(key, |transfer| transfer.from = wallet.into())
}

async fn wrapped_payment(rig: &Rig, wallet: &UndeployedWallet, key: usize) -> Transfer {
    let payment = payment_from(rig, wallet.address, key).await;
    Transfer { signature: wallet.wrap(&payment.signature), ..payment }
}

fn padded(payment: Transfer, length: usize) -> Transfer {
    let mut signature = payment.signature.to_vec();
    signature.resize(length, 0xab);
    Transfer { signature: signature.into(), ..payment }
}

#[tokio::test]
async fn a_wallet_pays_alone_with_a_signature_of_any_length() {
    for setup in both_tokens() {
        let rig = Rig::new(setup).await;
        let wallet = rig.devnet.owned_wallet(account(OWNER)).await.unwrap();
        for length in [65, 66, 8192] {
            let payment = [padded(payment_from(&rig, wallet, OWNER).await, length)];
            rig.faults.reset_counts();
            assert!(rig.plans(&payment).await[0].alone);
            assert_eq!(rig.faults.calls(Faults::ANY), 1);
            assert!(rig.settle(&payment[0]).await.pays(&payment[0]));
            assert_eq!(rig.refusal(&payment[0]).await, Some(Refusal::NonceUsed));
        }
        assert_eq!(rig.takings().await, 3 * PRICE);

        let stolen = payment_from(&rig, wallet, 1).await;
        assert_eq!(rig.refusal(&stolen).await, Some(Refusal::Signature));
        let burnt = rig.signed(OWNER, |t| (t.from, t.to) = (wallet.into(), Address::ZERO.into()));
        assert_eq!(rig.refusal(&burnt).await, Some(Refusal::Simulation));
    }
}

#[tokio::test]
async fn gas_burners_and_long_signatures_harm_no_neighbour() {
    let rig = Rig::new(Setup::usdc()).await;
    let burner = rig.devnet.gas_burning_wallet().await.unwrap();
    let wallet = rig.devnet.owned_wallet(account(OWNER)).await.unwrap();
    let mut payments = vec![payment_from(&rig, burner, OWNER).await; 40];
    payments.extend(vec![padded(payment_from(&rig, wallet, OWNER).await, 8192); 6]);
    payments.push(rig.payment(0));
    let refusals = rig.refusals(&payments).await;
    assert_eq!(refusals[..40], [Some(Refusal::WalletGas); 40]);
    assert_eq!(refusals[40..], [None; 7]);
}

#[tokio::test]
async fn a_two_faced_wallet_costs_a_small_fee_and_proves_nothing() {
    let rig = Rig::new(Setup::usdg()).await;
    let wallet = rig.devnet.two_faced_wallet().await.unwrap();
    let payments = [payment_from(&rig, wallet, OWNER).await, rig.payment(0)];
    let (transaction, count) = rig.sign(&rig.plans(&payments).await).await;
    let receipt = rig.send(&transaction).await;
    assert_eq!((count, receipt.payments.len(), rig.takings().await), (1, 0, 0));
    assert!(receipt.fee < (200_000 * 3 * GWEI).into());
}

#[tokio::test]
async fn a_key_with_delegated_code_is_judged_as_its_token_would() {
    // USDG tries the key first; USDC asks only the code.
    for (setup, refusal) in [(Setup::usdg(), None), (Setup::usdc(), Some(Refusal::Signature))] {
        let rig = Rig::new(setup).await;
        rig.devnet.delegate(account(0), Delegate::OwnKey).await.unwrap();
        rig.devnet.delegate(account(1), Delegate::Refusing).await.unwrap();
        let payments = [rig.payment(0), rig.payment(2), rig.payment(1)];
        assert_eq!(rig.signer(&payments[0]), Ok(Signer::Key));
        assert_eq!(rig.refusals(&payments).await, [None, None, refusal]);
        assert_eq!(rig.signer(&payments[0]), Ok(Signer::Delegated));
        let plans = rig.plans(&payments[..2]).await;
        assert!(plans[0].alone && !plans[1].alone);
        rig.settle(&payments[0]).await;
        assert_eq!(rig.takings().await, PRICE);
    }
}

#[tokio::test]
async fn an_undeployed_wallet_is_deployed_once_and_pays() {
    for setup in both_tokens() {
        let rig = with_factory(setup).await;
        let wallet = rig.devnet.undeployed_wallet(account(OWNER)).await.unwrap();
        let stolen = wrapped_payment(&rig, &wallet, 1).await;
        assert_eq!(rig.refusal(&stolen).await, Some(Refusal::Signature));
        for calls in [2, 1] {
            let plans = rig.plans(&[wrapped_payment(&rig, &wallet, OWNER).await]).await;
            assert_eq!(plans[0].calls.len(), calls);
            rig.send(&rig.sign(&plans).await.0).await;
        }
        assert_eq!(rig.takings().await, 2 * PRICE);
    }
}

#[tokio::test]
async fn a_factory_must_be_allowed_only_while_it_is_needed() {
    let rig = Rig::new(Setup::usdg()).await;
    let wallet = rig.devnet.undeployed_wallet(account(OWNER)).await.unwrap();
    let payment = wrapped_payment(&rig, &wallet, OWNER).await;
    assert_eq!(rig.refusal(&payment).await, Some(Refusal::FactoryNotAllowed));
    rig.devnet.send(test_key(0), wallet.factory, wallet.factory_calldata).await.unwrap();
    rig.settle(&payment).await;
    assert_eq!(rig.takings().await, PRICE);
}

#[tokio::test]
async fn a_plain_key_cannot_have_another_wallet_deployed() {
    let rig = with_factory(Setup::usdg()).await;
    let wallet = rig.devnet.undeployed_wallet(account(OWNER)).await.unwrap();
    let payment = rig.payment(0);
    let payment = Transfer { signature: wallet.wrap(&payment.signature), ..payment };
    assert_eq!(rig.refusal(&payment).await, Some(Refusal::Signature));
}

#[tokio::test]
async fn deployment_counts_against_the_wallets_gas() {
    let rig = Rig::configured(Setup::usdg(), |config| {
        config.wallet_factories.push(WALLET_FACTORY);
        config.max_wallet_gas = 100_000;
    })
    .await;
    let wallet = rig.devnet.undeployed_wallet(account(OWNER)).await.unwrap();
    let payment = wrapped_payment(&rig, &wallet, OWNER).await;
    assert_eq!(rig.refusal(&payment).await, Some(Refusal::WalletGas));
}

#[tokio::test]
async fn without_multicall_a_wallet_is_deployed_first_and_pays_next() {
    let rig = with_factory(Setup::usdg().without_multicall()).await;
    let wallet = rig.devnet.undeployed_wallet(account(OWNER)).await.unwrap();
    let payment = wrapped_payment(&rig, &wallet, OWNER).await;
    assert!(!rig.settle(&payment).await.pays(&payment));
    assert!(rig.settle(&payment).await.pays(&payment));
    assert_eq!(rig.takings().await, PRICE);
}

#[tokio::test]
async fn under_an_old_head_the_wallet_itself_is_asked() {
    let rig = Rig::new(Setup::usdc()).await;
    let wallet = rig.devnet.owned_wallet(account(OWNER)).await.unwrap();
    rig.devnet.mint(wallet, PRICE).await.unwrap();
    rig.chain.clock.sleep(Duration::from_secs(1000)).await;
    let after = U256::from(rig.now() - 600);
    let early = |key| rig.signed(key, |t| (t.from, t.valid_after) = (wallet.into(), after));
    assert_eq!(rig.refusal(&early(1)).await, Some(Refusal::Signature));
    let plans = rig.plans(&[early(OWNER)]).await;
    rig.devnet.warp(1000).await.unwrap();
    rig.send(&rig.sign(&plans).await.0).await;
    assert_eq!(rig.takings().await, PRICE);
}
