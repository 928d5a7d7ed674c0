//! The TOML file of `abi serve`.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
    num::{NonZeroU16, NonZeroU32, NonZeroU64},
    path::{Path, PathBuf},
    sync::Arc,
};

use abi_chain::evm::{AssetConfig, EvmChain, EvmConfig, LocalKey};
use abi_core::{Address, Amount, Key, Transport};
use abi_http::{IpNet, SystemClock};
use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use crate::{animica::Animica, catalog::Catalog, escrow::Jobs, secrets::Secrets};

pub(crate) const RELAYER_KEY_VARIABLE: &str = "ABI_RELAYER_KEY";
const ETHER_DECIMALS: u8 = 18;
const GWEI_DECIMALS: u8 = 9;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// What the file's relative paths start from.
    #[serde(skip)]
    pub(crate) directory: PathBuf,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) db: Option<String>,
    pub(crate) db_schema: Option<String>,
    pub(crate) trusted_proxies: Vec<Range>,
    pub(crate) allow_outbound: Vec<Range>,
    pub(crate) facilitator: Facilitator,
    pub(crate) agents: Agents,
    pub(crate) gateway: Gateway,
    pub(crate) catalog: Option<Catalog>,
    pub(crate) jobs: Option<Jobs>,
    pub(crate) animica: Option<Animica>,
    pub(crate) limits: Limits,
    #[serde(rename = "network")]
    pub(crate) networks: Vec<Network>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Facilitator {
    pub(crate) pay_to: Option<Vec<Address>>,
    pub(crate) api_keys: Option<Secrets>,
    pub(crate) open: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Agents {
    pub(crate) deployment: Option<PathBuf>,
    pub(crate) rpc_urls: Option<Secrets>,
    pub(crate) poll_interval_ms: Option<NonZeroU32>,
    pub(crate) blob_capacity_mib: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Gateway {
    pub(crate) key: Option<Secrets>,
    pub(crate) previous_signer: Option<Address>,
    pub(crate) demo_responder: bool,
    pub(crate) timeout_seconds: Option<NonZeroU16>,
    pub(crate) max_output_kib: Option<NonZeroU16>,
    pub(crate) calls_per_agent: Option<NonZeroU16>,
}

/// Each is a number of settlements in any minute.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) per_ip: Option<NonZeroU32>,
    pub(crate) per_payer: Option<NonZeroU32>,
    pub(crate) total: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = r#"expected an IP address or a range, such as "10.0.0.0/8""#)]
pub(crate) enum Range {
    Many(IpNet),
    One(IpAddr),
}

impl From<Range> for IpNet {
    fn from(range: Range) -> Self {
        match range {
            Range::Many(range) => range,
            Range::One(address) => address.into(),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Network {
    rpc_urls: Secrets,
    assets: Vec<Asset>,
    relayer_keys: Option<Secrets>,
    chain_id: Option<u64>,
    confirmations: Option<u64>,
    final_confirmations: Option<NonZeroU64>,
    max_gas_price_gwei: Option<String>,
    daily_gas_budget: Option<String>,
    #[serde(default)]
    wallet_factories: Vec<Address>,
    max_wallet_gas: Option<u64>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a token's address, or a table of its address and any of name, version and decimals"
)]
enum Asset {
    Address(Address),
    Table { address: Address, name: Option<String>, version: Option<String>, decimals: Option<u8> },
}

impl Config {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path)
            .with_context(|| format!("could not read the configuration {}", path.display()))?;
        // The library's own text quotes the line, which may hold a key.
        let located = |error: &toml::de::Error, setting: String| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            anyhow!("{}, line {line}: {setting}{}", path.display(), error.message())
        };
        let document = toml::Deserializer::parse(&text).map_err(|e| located(&e, String::new()))?;
        let config: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| located(error.inner(), format!("{}: ", error.path())))?;
        Ok(Self { directory: path.parent().unwrap_or(path).to_owned(), ..config })
    }
}

impl Network {
    /// The network that the command line describes.
    pub(crate) fn new(rpc_urls: Vec<String>, assets: Vec<Address>) -> Self {
        Self {
            rpc_urls: Secrets::Many(rpc_urls),
            assets: assets.into_iter().map(Asset::Address).collect(),
            relayer_keys: None,
            chain_id: None,
            confirmations: None,
            final_confirmations: None,
            max_gas_price_gwei: None,
            daily_gas_budget: None,
            wallet_factories: Vec::new(),
            max_wallet_gas: None,
        }
    }

    pub(crate) fn daily_gas_budget(&self) -> Result<Option<Amount>> {
        let budget =
            self.daily_gas_budget.as_ref().map(|b| Amount::from_decimal(b, ETHER_DECIMALS));
        budget.transpose().context("daily_gas_budget")
    }

    pub(crate) fn relayers(&self, directory: &Path) -> Result<Vec<Arc<dyn Key>>> {
        let default = Secrets::env(RELAYER_KEY_VARIABLE);
        let keys = self
            .relayer_keys
            .as_ref()
            .unwrap_or(&default)
            .read(directory)
            .context("relayer_keys")?;
        let keys = keys.iter().zip(1..).map(|(key, position)| {
            let key: LocalKey = key.parse().with_context(|| format!("relayer key {position}"))?;
            Ok(Arc::new(key) as Arc<dyn Key>)
        });
        keys.collect()
    }

    pub(crate) fn rpc_urls(&self, directory: &Path) -> Result<Vec<String>> {
        self.rpc_urls.read(directory).context("rpc_urls")
    }

    pub(crate) async fn connect(
        self,
        directory: &Path,
        relayers: Vec<Arc<dyn Key>>,
        transport: Arc<dyn Transport>,
    ) -> Result<EvmChain> {
        let mut evm = EvmConfig::default();
        (evm.rpc_urls, evm.relayers) = (self.rpc_urls(directory)?, relayers);
        evm.assets = self.assets.into_iter().map(AssetConfig::from).collect();
        if let Some(gwei) = self.max_gas_price_gwei {
            let wei = Amount::from_decimal(&gwei, GWEI_DECIMALS).context("max_gas_price_gwei")?;
            evm.max_gas_price = wei.0.saturating_to();
        }
        (evm.chain_id, evm.final_confirmations) = (self.chain_id, self.final_confirmations);
        evm.confirmations = self.confirmations.unwrap_or(evm.confirmations);
        evm.wallet_factories = self.wallet_factories;
        evm.max_wallet_gas = self.max_wallet_gas.unwrap_or(evm.max_wallet_gas);
        Ok(EvmChain::connect(evm, transport, Arc::new(SystemClock)).await?)
    }
}

impl From<Asset> for AssetConfig {
    fn from(asset: Asset) -> Self {
        match asset {
            Asset::Address(address) => address.into(),
            Asset::Table { address, name, version, decimals } => {
                Self { address, name, version, decimals }
            }
        }
    }
}
