//! Version 1 calls networks by name, and version 2 by CAIP-2 id.

use abi_core::Network;

/// The names that every version 1 client knows. One of any other makes some reject a whole challenge.
const COMMON: &[(&str, &str)] = &[
    ("abstract", "eip155:2741"),
    ("abstract-testnet", "eip155:11124"),
    ("avalanche", "eip155:43114"),
    ("avalanche-fuji", "eip155:43113"),
    ("base", "eip155:8453"),
    ("base-sepolia", "eip155:84532"),
    ("educhain", "eip155:41923"),
    ("iotex", "eip155:4689"),
    ("peaq", "eip155:3338"),
    ("polygon", "eip155:137"),
    ("polygon-amoy", "eip155:80002"),
    ("sei", "eip155:1329"),
    ("sei-testnet", "eip155:1328"),
    ("skale-base-sepolia", "eip155:324705682"),
    ("story", "eip155:1514"),
];

const LATER: &[(&str, &str)] = &[
    ("celo", "eip155:42220"),
    ("ethereum", "eip155:1"),
    ("flare", "eip155:14"),
    ("megaeth", "eip155:4326"),
    ("monad", "eip155:143"),
    ("monad-testnet", "eip155:10143"),
    ("sepolia", "eip155:11155111"),
    ("stable", "eip155:988"),
    ("stable-testnet", "eip155:2201"),
];

/// Reads a CAIP-2 id or a version 1 name.
pub fn parse_network(text: &str) -> Network {
    let text = text.trim().to_ascii_lowercase();
    let named = COMMON.iter().chain(LATER).find(|(name, _)| *name == text);
    Network::new(named.map_or(&text, |(_, id)| id))
}

/// The network's version 1 name, if it has one.
pub fn v1_name(network: &Network) -> Option<&'static str> {
    COMMON.iter().chain(LATER).find(|(_, id)| *id == network.as_str()).map(|(name, _)| *name)
}

/// Whether the network may appear in a version 1 challenge.
pub fn is_known_to_v1_clients(network: &Network) -> bool {
    COMMON.iter().any(|(_, id)| *id == network.as_str())
}

/// The scheme of a payment in two legs on that network.
pub fn split_scheme(network: &Network) -> &'static str {
    if network.is_animica() { "exact-anm-split" } else { "exact-split" }
}
