//! The code of the contracts in `contracts/` as hex, and the parts of their ABI that are used here.

use alloy_sol_types::sol;

// Runtime code, for putting at an address.
pub(crate) const USDG: &str = include_str!("../contracts/Usdg.hex");
pub(crate) const USDC: &str = include_str!("../contracts/Usdc.hex");
pub(crate) const MULTICALL: &str = include_str!("../contracts/Multicall.hex");
pub(crate) const WALLET_FACTORY: &str = include_str!("../contracts/WalletFactory.hex");
pub(crate) const GAS_BURNER: &str = include_str!("../contracts/GasBurner.hex");
pub(crate) const TWO_FACED_WALLET: &str = include_str!("../contracts/TwoFacedWallet.hex");
pub(crate) const OWN_KEY_DELEGATE: &str = include_str!("../contracts/OwnKeyDelegate.hex");
pub(crate) const REFUSING_DELEGATE: &str = include_str!("../contracts/RefusingDelegate.hex");

// Creation code, for deploying.
pub(crate) const COIN: &str = include_str!("../contracts/Coin.hex");
pub(crate) const POOL: &str = include_str!("../contracts/Pool.hex");
pub(crate) const REGISTRY: &str = include_str!("../contracts/Registry.hex");
pub(crate) const STAKING: &str = include_str!("../contracts/Staking.hex");
pub(crate) const ARENAS: &str = include_str!("../contracts/Arenas.hex");
pub(crate) const PROTOCOL_TREASURY: &str = include_str!("../contracts/ProtocolTreasury.hex");
pub(crate) const PONS_FEE_SPLITTER: &str = include_str!("../contracts/PonsFeeSplitter.hex");
pub(crate) const NEW_USDG: &str = include_str!("../contracts/Usdg.creation.hex");

sol! {
    // Token
    function initialize(string name, string symbol, string version, uint8 decimals);
    function mint(address[] holders, uint248 value);
    function setFrozen(address account, bool frozen);
    function setPaused(bool paused);
    function decimals() returns (uint8);
    function balanceOf(address account) returns (uint256);
    function authorizationState(address authorizer, bytes32 nonce) returns (bool);
    event Transfer(address indexed from, address indexed to, uint256 value);

    // WalletFactory
    function deploy(address owner, bytes32 salt) returns (address);
    function predict(address owner, bytes32 salt) returns (address);
}
