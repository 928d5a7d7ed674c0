//! The parts of other contracts' interfaces that are used here.

use alloy_primitives::{Address, address};
use alloy_sol_types::sol;

/// Multicall3 has this address on every chain.
pub(super) const MULTICALL3: Address = address!("0xcA11bde05977b3631167028862bE2a173976CA11");

sol! {
    function name() returns (string);
    function version() returns (string);
    function decimals() returns (uint8);
    function DOMAIN_SEPARATOR() returns (bytes32);
    function paused() returns (bool);
    function isFrozen(address account) returns (bool);
    function isBlacklisted(address account) returns (bool);
    function authorizationState(address authorizer, bytes32 nonce) returns (bool);

    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore,
        bytes32 nonce, uint8 v, bytes32 r, bytes32 s
    );
    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore,
        bytes32 nonce, bytes signature
    );

    event Transfer(address indexed from, address indexed to, uint256 value);
    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);
    event AuthorizationCanceled(address indexed authorizer, bytes32 indexed nonce);

    function isValidSignature(bytes32 hash, bytes signature) returns (bytes4);

    struct Call {
        address target;
        bytes data;
    }
    function tryAggregate(bool requireSuccess, Call[] calls);
}
