// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Signatures} from "./Signatures.sol";
import {Token} from "./Token.sol";

/// Behaves as Circle's USDC (FiatToken 2.2) does, down to its revert strings.
contract Usdc is Token {
    function version() external view returns (string memory) {
        return domainVersion;
    }

    function isBlacklisted(address account) external view returns (bool) {
        return accounts[account].frozen;
    }

    function refuse(Fault fault) internal pure override {
        if (fault == Fault.Paused) revert("Pausable: paused");
        if (fault == Fault.Frozen) revert("Blacklistable: account is blacklisted");
        if (fault == Fault.Early) revert("FiatTokenV2: authorization is not yet valid");
        if (fault == Fault.Late) revert("FiatTokenV2: authorization is expired");
        if (fault == Fault.NotPayee) revert("FiatTokenV2: caller must be the payee");
        if (fault == Fault.Balance) revert("ERC20: transfer amount exceeds balance");
        if (fault == Fault.Allowance) revert("ERC20: transfer amount exceeds allowance");
        if (fault == Fault.ZeroAddress) revert("ERC20: transfer to the zero address");
    }

    function onUsedNonce(address, bytes32) internal pure override {
        revert("FiatTokenV2: authorization is used or canceled");
    }

    /// A signer with code is asked through ERC-1271 alone, an EIP-7702 account included.
    function checkSignature(address signer, bytes32 digest, bytes memory signature) internal view override {
        bool valid =
            signer.code.length > 0 ? Signatures.byWallet(signer, digest, signature) : recover(digest, signature) == signer;
        require(valid, "FiatTokenV2: invalid signature");
    }

    function recover(bytes32 digest, bytes memory signature) private pure returns (address signer) {
        require(signature.length == 65, "ECRecover: invalid signature length");
        (bytes32 r, bytes32 s, uint8 v) = Signatures.split(signature);
        require(uint256(s) <= Signatures.MAX_S, "ECRecover: invalid signature 's' value");
        require(v == 27 || v == 28, "ECRecover: invalid signature 'v' value");
        signer = ecrecover(digest, v, r, s);
        require(signer != address(0), "ECRecover: invalid signature");
    }
}
