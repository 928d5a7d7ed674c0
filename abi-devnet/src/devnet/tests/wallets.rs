use alloy_sol_types::SolValue;

use super::*;
use crate::jsonrpc::read_quantity;
use crate::{Delegate, MULTICALL3};

#[tokio::test]
async fn an_owned_wallet_approves_its_owner_in_short_or_long_form() {
    for net in both().await {
        let wallet = net.owned_wallet(account(0)).await.unwrap();
        let strangers = net.owned_wallet(account(2)).await.unwrap();
        net.mint_each(&[wallet, strangers], 100).await.unwrap();

        let good = payment(wallet, 1);
        let long = [&signature(&net, &good)[..], &[0; 200]].concat();
        assert_eq!(revert_data(&net, good.signed(&net)).await, None);
        assert_eq!(revert_data(&net, good.with_bytes(&long)).await, None);
        assert!(revert_data(&net, payment(strangers, 1).signed(&net)).await.is_some());
    }
}

#[tokio::test]
async fn an_undeployed_wallet_pays_once_its_factory_has_run() {
    let net = Devnet::usdc().await.unwrap();
    let wallet = net.undeployed_wallet(account(0)).await.unwrap();
    net.mint(wallet.address, 100).await.unwrap();
    let pay = payment(wallet.address, 1).signed(&net);
    assert!(revert_data(&net, pay.clone()).await.is_some());

    let wrapped = wallet.wrap(b"inner");
    let (body, magic) = wrapped.split_at(wrapped.len() - 32);
    let (factory, deploy, inner) = <(Address, Bytes, Bytes)>::abi_decode_params(body).unwrap();
    assert_eq!((&inner[..], &magic[28..]), (&b"inner"[..], &[0x64, 0x92, 0x64, 0x92][..]));

    let calls = [(factory, deploy.clone()), (factory, deploy), (net.token().address, pay.into())];
    let calls =
        calls.map(|(target, data)| Call3 { target, allowFailure: false, callData: data }).to_vec();
    relay(&net, MULTICALL3, aggregate3Call { calls }.abi_encode()).await;
    assert_eq!(net.balance(wallet.address).await.unwrap(), 0);
}

#[tokio::test]
async fn usdc_obeys_a_7702_delegate_and_usdg_tries_the_key_first() {
    let [usdg, usdc] = both().await;
    for (net, delegate, pays) in [
        (&usdg, Delegate::OwnKey, true),
        (&usdg, Delegate::Refusing, true),
        (&usdc, Delegate::OwnKey, true),
        (&usdc, Delegate::Refusing, false),
    ] {
        net.delegate(account(0), delegate).await.unwrap();
        assert_eq!(
            revert_data(net, payment(account(0), 1).signed(net)).await.is_none(),
            pays,
            "{delegate:?}"
        );
    }
}

#[tokio::test]
async fn both_hostile_wallets_burn_a_transaction_s_gas_but_one_simulates_well() {
    for net in both().await {
        let (burner, two_faced) =
            (net.gas_burning_wallet().await.unwrap(), net.two_faced_wallet().await.unwrap());
        net.mint_each(&[burner, two_faced], 100).await.unwrap();
        for (wallet, simulates) in [(burner, false), (two_faced, true)] {
            let data = payment(wallet, 1).with_bytes(b"anything");
            assert_eq!(revert_data(&net, data.clone()).await.is_none(), simulates);
            let receipt = relay(&net, net.token().address, data).await;
            assert_eq!(receipt["status"], "0x0");
            assert!(read_quantity(&receipt["gasUsed"]).unwrap() > 4_900_000);
        }
    }
}
