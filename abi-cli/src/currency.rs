//! Which asset a product is paid in, and which a command may spend.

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
pub(crate) const USDC_DECIMALS: u8 = 6;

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

/// A wallet for one payment of up to `most`. The server names the asset, so it must be USDC or the one that the user `told`.
pub(crate) async fn wallet(
    api: &Api,
    network: &str,
    asset: &str,
    told: Option<Address>,
    most: Amount,
) -> Result<Wallet> {
    let (network, asset) = (Network::new(network), asset.parse()?);
    let chain_id = network.chain_id().context("it is not paid on an EVM network")?;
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
