// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// The marketplace that custom_decoder indexes.
contract Board {
    uint32 public sellers;

    event Listed(uint32 indexed id, address indexed seller, string handle, string profile);

    function list(string memory handle, string memory profile) external {
        emit Listed(++sellers, msg.sender, handle, profile);
    }
}
