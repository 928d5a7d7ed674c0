// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

interface IErc1271 {
    function isValidSignature(bytes32 digest, bytes calldata signature) external view returns (bytes4);
}

/// Signature checks that the tokens and the wallets share.
library Signatures {
    /// Half the order of secp256k1. Each signature has a twin whose `s` is above it.
    uint256 internal constant MAX_S = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0;

    /// Reads r, s and v from the first 65 bytes, which the caller has checked are there.
    function split(bytes memory signature) internal pure returns (bytes32 r, bytes32 s, uint8 v) {
        assembly ("memory-safe") {
            r := mload(add(signature, 32))
            s := mload(add(signature, 64))
            v := byte(0, mload(add(signature, 96)))
        }
    }

    /// Whether this is the signature of `signer`'s key: 65 bytes, low s, v of 27 or 28.
    function byKey(address signer, bytes32 digest, bytes memory signature) internal pure returns (bool) {
        if (signature.length != 65 || signer == address(0)) return false;
        (bytes32 r, bytes32 s, uint8 v) = split(signature);
        return uint256(s) <= MAX_S && ecrecover(digest, v, r, s) == signer;
    }

    /// Whether the code at `signer` approves. It gets all the gas, as on the real tokens.
    function byWallet(address signer, bytes32 digest, bytes memory signature) internal view returns (bool) {
        (bool ok, bytes memory answer) = signer.staticcall(abi.encodeCall(IErc1271.isValidSignature, (digest, signature)));
        return ok && answer.length >= 32 && bytes32(answer) == bytes32(IErc1271.isValidSignature.selector);
    }
}
