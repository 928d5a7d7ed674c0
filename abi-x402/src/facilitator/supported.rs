//! The list of what a facilitator takes, written and read back.

use std::collections::{BTreeMap, BTreeSet};

use abi_core::{Account, Asset};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    settlement::{Health, Settler},
    wire::{EXACT, Supported, SupportedKind, parse_network, v1_name},
};

#[derive(Serialize, Deserialize)]
struct Token {
    asset: Account,
    name: String,
    version: String,
    decimals: u8,
}

pub(super) fn of(settler: &Settler) -> Supported {
    let mut kinds = Vec::new();
    let mut signers = BTreeMap::<_, BTreeSet<_>>::new();
    // A whole transaction is public, and nothing would bind it to a seller's request.
    let is_relayed = |it: &Health| settler.signing_terms(&it.network).is_none();
    for health in settler.health().into_iter().filter(is_relayed) {
        let network = &health.network;
        let tokens: Vec<_> = (settler.assets().filter(|asset| asset.network == *network).cloned())
            .map(|Asset { address, name, version, decimals, .. }| Token {
                asset: address,
                name,
                version,
                decimals,
            })
            .collect();
        let mut extra = json!(tokens.first());
        extra["assets"] = json!(tokens);
        for (x402_version, name) in [(2, Some(network.as_str())), (1, v1_name(network))] {
            kinds.extend(name.map(|name| SupportedKind {
                x402_version,
                scheme: EXACT.to_owned(),
                network: name.to_owned(),
                extra: extra.as_object().cloned(),
            }));
        }
        let family = network.as_str().split(':').next().unwrap_or_default();
        let senders = health.senders.iter().map(|(sender, _)| sender.account.to_string());
        signers.entry(format!("{family}:*")).or_default().extend(senders);
    }
    let signers = signers.into_iter().map(|(family, set)| (family, Vec::from_iter(set))).collect();
    Supported { kinds, extensions: Vec::new(), signers }
}

/// The assets in a list that [`of`] wrote. Other facilitators name none.
pub(crate) fn assets_in(supported: &Supported) -> Vec<Asset> {
    let kinds =
        supported.kinds.iter().filter(|kind| kind.x402_version == 2 && kind.scheme == EXACT);
    let assets = kinds.flat_map(|kind| {
        let tokens = kind.extra.as_ref().and_then(|extra| extra.get("assets"));
        let tokens = tokens.and_then(|tokens| Vec::deserialize(tokens).ok()).unwrap_or_default();
        tokens.into_iter().map(|Token { asset, name, version, decimals }| Asset {
            network: parse_network(&kind.network),
            address: asset,
            name,
            version,
            decimals,
        })
    });
    assets.collect()
}
