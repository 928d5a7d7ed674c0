// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// Receives ABI's creator fees in ether, and shares them between the team and the protocol.
contract PonsFeeSplitter {
    address public immutable team;
    address public immutable protocolTreasury;
    uint16 public immutable teamBps;

    event Harvested(uint256 toTeam, uint256 toProtocol);

    constructor(address team_, address protocolTreasury_, uint16 teamBps_) {
        require(teamBps_ <= 10_000, "teamBps is over 10,000");
        (team, protocolTreasury, teamBps) = (team_, protocolTreasury_, teamBps_);
    }

    receive() external payable {}

    /// Pays out all that has arrived. The team's share rounds down. Anyone may call it.
    function harvest() external {
        uint256 claimed = address(this).balance;
        if (claimed == 0) return;
        uint256 toTeam = (claimed * teamBps) / 10_000;
        emit Harvested(toTeam, claimed - toTeam);
        pay(protocolTreasury, claimed - toTeam);
        pay(team, toTeam);
    }

    function pay(address to, uint256 value) private {
        (bool paid,) = to.call{value: value}("");
        require(paid, "a recipient refused ether");
    }
}
