// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// Lets whoever deployed a contract govern it.
abstract contract Owned {
    address public immutable owner = msg.sender;

    modifier onlyOwner() {
        require(msg.sender == owner, "only the owner");
        _;
    }
}
