//! Which asset a product is paid in, and which a command may spend.

use abi_chain::animica::{self, SigningTerms};
use abi_core::{Address, Amount, Asset, Network};
use abi_devnet::TokenSpec;
use abi_http::client::{Allowance, Wallet};
use anyhow::{Context, Result, bail, ensure};

use crate::api::Api;

/// By the name in a token's signing domain.
const NAMES: [(&str, &str); 3] =
    [("USD Coin", "USDC"), ("USDC", "USDC"), ("Global Dollar", "USDG")];
/// Of USDC and of USDG.
pub(crate) const DOLLAR_DECIMALS: u8 = 6;

/// Each chain id and address: on Base, and on its testnet.
pub(crate) fn usdc() -> Result<[(u64, Address); 2]> {
    Ok([
        (8453, "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913".parse()?),
        (84532, TokenSpec::usdc().address),
    ])
}

/// The same, on Robinhood's networks.
pub(crate) fn usdg() -> Result<[(u64, Address); 2]> {
    Ok([
        (4663, "0x5fc5360D0400a0Fd4f2af552ADD042D716F1d168".parse()?),
        (46630, TokenSpec::usdg().address),
    ])
}

/// The one of `assets` that a section of the file means, and what users call it.
pub(crate) fn choose(
    assets: &[Asset],
    address: Option<Address>,
    chain_id: Option<u64>,
    name: Option<String>,
) -> Result<(String, Asset)> {
    let is_meant = |it: &&Asset| {
        address.is_none_or(|address| it.address == address.into())
            && chain_id.is_none_or(|id| it.network.chain_id() == Some(id))
    };
    let asset = match assets.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => only,
        [] => bail!("its asset is not among those of a network; see --rpc-url and --asset"),
        _ => bail!("several assets are served; name its own in the file, as asset and chain_id"),
    };
    let known =
        NAMES.iter().find(|(domain, _)| *domain == asset.name).map(|(_, name)| (*name).to_owned());
    Ok((name.or(known).context("say what users call the asset, as currency")?, asset.clone()))
}

/// Whole units of what a payment on that network is in.
pub(crate) fn decimals(network: &str) -> u8 {
    if Network::new(network).is_animica() { animica::DECIMALS } else { DOLLAR_DECIMALS }
}

/// A wallet for one purchase of up to `most`. The server names the asset, so it must be USDC, the one that
/// the user `told`, or ANM where the user has given a key for that.
pub(crate) async fn wallet(
    api: &Api,
    network: &str,
    asset: &str,
    told: Option<Address>,
    most: Amount,
) -> Result<Wallet> {
    let network = Network::new(network);
    let Some(chain_id) = network.chain_id() else {
        let fees = SigningTerms::chain_fee();
        let key = api.anm_key(&network).await?;
        return Ok(Wallet::animica(key, network, most, [most, fees, fees].into_iter().sum()));
    };
    let asset = asset.parse()?;
    let known = usdc()?;
    ensure!(
        told.map_or(known.contains(&(chain_id, asset)), |told| told == asset),
        "it is paid in {asset} on chain {chain_id}; if that has six decimals and you mean to spend it, pass --asset {asset}"
    );
    Ok(Wallet::new(
        api.key(chain_id).await?.0,
        [Allowance { network, asset, per_call: most, budget: most }],
    ))
}
