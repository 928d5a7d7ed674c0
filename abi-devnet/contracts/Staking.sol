// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Coin} from "./Coin.sol";
import {Registry} from "./Registry.sol";

/// Holds ABI that people put behind an agent, until they take it back.
contract Staking {
    Coin public immutable abiToken;
    Registry public immutable registry;
    mapping(uint32 agentId => uint256) public stakedOn;
    mapping(uint32 agentId => mapping(address staker => uint256)) public stakeOf;

    event StakeChanged(uint32 indexed agentId, address indexed staker, uint256 stakedOnAgent);

    constructor(Coin abiToken_, Registry registry_) {
        (abiToken, registry) = (abiToken_, registry_);
    }

    function stake(uint32 agentId, uint256 amount) external {
        registry.operatorOf(agentId);
        stakeOf[agentId][msg.sender] += amount;
        stakedOn[agentId] += amount;
        abiToken.transferFrom(msg.sender, address(this), amount);
        emit StakeChanged(agentId, msg.sender, stakedOn[agentId]);
    }

    function unstake(uint32 agentId, uint256 amount) external {
        require(amount > 0 && stakeOf[agentId][msg.sender] >= amount, "not that much staked");
        stakeOf[agentId][msg.sender] -= amount;
        stakedOn[agentId] -= amount;
        abiToken.transfer(msg.sender, amount);
        emit StakeChanged(agentId, msg.sender, stakedOn[agentId]);
    }
}
