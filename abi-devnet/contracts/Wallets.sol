// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IErc1271, Signatures} from "./Signatures.sol";

function verdict(bool approved) pure returns (bytes4) {
    return approved ? IErc1271.isValidSignature.selector : bytes4(0xffffffff);
}

function burnAllGas() pure {
    assembly ("memory-safe") {
        invalid()
    }
}

/// Approves its owner's signature of the raw digest. Bytes after the 65th are ignored, so that
/// tests can send the long signatures of real smart wallets.
contract OwnedWallet is IErc1271 {
    address public immutable owner;

    constructor(address owner_) {
        owner = owner_;
    }

    function isValidSignature(bytes32 digest, bytes calldata signature) external view returns (bytes4) {
        return verdict(signature.length >= 65 && Signatures.byKey(owner, digest, signature[:65]));
    }
}

/// Deploys an OwnedWallet at an address known beforehand, as ERC-6492 needs.
contract WalletFactory {
    /// Deploying twice is no error, as with ERC-4337 factories.
    function deploy(address owner, bytes32 salt) external returns (address wallet) {
        wallet = predict(owner, salt);
        if (wallet.code.length == 0) new OwnedWallet{salt: salt}(owner);
    }

    function predict(address owner, bytes32 salt) public view returns (address) {
        bytes32 codeHash = keccak256(bytes.concat(type(OwnedWallet).creationCode, abi.encode(owner)));
        return address(uint160(uint256(keccak256(abi.encodePacked(hex"ff", address(this), salt, codeHash)))));
    }
}

/// Burns all the gas that it is given.
contract GasBurner {
    fallback() external {
        burnAllGas();
    }
}

/// Approves anything in a simulation, where gas is free, and burns all the gas in a transaction.
contract TwoFacedWallet is IErc1271 {
    function isValidSignature(bytes32, bytes calldata) external view returns (bytes4) {
        if (tx.gasprice != 0) burnAllGas();
        return verdict(true);
    }
}

/// An EIP-7702 delegate that approves signatures by the account's own key.
contract OwnKeyDelegate is IErc1271 {
    function isValidSignature(bytes32 digest, bytes calldata signature) external view returns (bytes4) {
        return verdict(Signatures.byKey(address(this), digest, signature));
    }
}

/// An EIP-7702 delegate that approves nothing.
contract RefusingDelegate is IErc1271 {
    function isValidSignature(bytes32, bytes calldata) external pure returns (bytes4) {
        return verdict(false);
    }
}
