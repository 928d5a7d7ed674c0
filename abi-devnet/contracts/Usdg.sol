// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Signatures} from "./Signatures.sol";
import {Token} from "./Token.sol";

/// Behaves as Paxos's USDG does. Above all, a used nonce succeeds and moves nothing.
contract Usdg is Token {
    event AuthorizationAlreadyUsed(address indexed authorizer, bytes32 indexed nonce);

    error AddressFrozen();
    error ArgumentLengthMismatch();
    error AuthorizationExpired();
    error AuthorizationInvalid();
    error CallerMustBePayee();
    error ContractPaused();
    error FacetNotFound();
    error InsufficientAllowance();
    error InsufficientFunds();
    error InvalidSignature();
    error ZeroAddress();

    /// Any function that it lacks, such as `version()` and `isBlacklisted(address)`.
    fallback() external {
        revert FacetNotFound();
    }

    function isFrozen(address account) external view returns (bool) {
        return accounts[account].frozen;
    }

    function transferWithAuthorizationBatch(
        address[] memory from,
        address[] memory to,
        uint256[] memory value,
        uint256[] memory validAfter,
        uint256[] memory validBefore,
        bytes32[] memory nonce,
        uint8[] memory v,
        bytes32[] memory r,
        bytes32[] memory s
    ) external {
        if (r.length != v.length || s.length != v.length) revert ArgumentLengthMismatch();
        bytes[] memory signature = new bytes[](v.length);
        for (uint256 i; i < v.length; ++i) {
            signature[i] = abi.encodePacked(r[i], s[i], v[i]);
        }
        transferWithAuthorizationBatch(from, to, value, validAfter, validBefore, nonce, signature);
    }

    function transferWithAuthorizationBatch(
        address[] memory from,
        address[] memory to,
        uint256[] memory value,
        uint256[] memory validAfter,
        uint256[] memory validBefore,
        bytes32[] memory nonce,
        bytes[] memory signature
    ) public {
        uint256 n = from.length;
        if (
            to.length != n || value.length != n || validAfter.length != n || validBefore.length != n
                || nonce.length != n || signature.length != n
        ) revert ArgumentLengthMismatch();
        for (uint256 i; i < n; ++i) {
            pay(Authorization(from[i], to[i], value[i], validAfter[i], validBefore[i], nonce[i]), signature[i]);
        }
    }

    function refuse(Fault fault) internal pure override {
        if (fault == Fault.Paused) revert ContractPaused();
        if (fault == Fault.Frozen) revert AddressFrozen();
        if (fault == Fault.Early) revert AuthorizationInvalid();
        if (fault == Fault.Late) revert AuthorizationExpired();
        if (fault == Fault.NotPayee) revert CallerMustBePayee();
        if (fault == Fault.Balance) revert InsufficientFunds();
        if (fault == Fault.Allowance) revert InsufficientAllowance();
        if (fault == Fault.ZeroAddress) revert ZeroAddress();
    }

    function onUsedNonce(address authorizer, bytes32 nonce) internal override {
        emit AuthorizationAlreadyUsed(authorizer, nonce);
    }

    /// The key comes first, so an EIP-7702 account's own signature passes whatever its delegate says.
    function checkSignature(address signer, bytes32 digest, bytes memory signature) internal view override {
        if (!Signatures.byKey(signer, digest, signature) && !Signatures.byWallet(signer, digest, signature)) {
            revert InvalidSignature();
        }
    }
}
