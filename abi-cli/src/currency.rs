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
/// On Base's main network.
const MAINNET_USDC: (u64, &str) = (8453, "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913");
const USDC_DECIMALS: u8 = 6;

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
    if Network::new(network).is_animica() { animica::DECIMALS } else { USDC_DECIMALS }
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
    let known = [(MAINNET_USDC.0, MAINNET_USDC.1.parse()?), (84532, TokenSpec::usdc().address)];
    ensure!(
        told.map_or(known.contains(&(chain_id, asset)), |told| told == asset),
        "it is paid in {asset} on chain {chain_id}; if that has six decimals and you mean to spend it, pass --asset {asset}"
    );
    Ok(Wallet::new(
        api.key(chain_id).await?.0,
        [Allowance { network, asset, per_call: most, budget: most }],
    ))
}
