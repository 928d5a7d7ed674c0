// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Owned} from "./Owned.sol";
import {Pool} from "./Pool.sol";
import {Registry} from "./Registry.sol";

/// Collects the protocol's fees, turns them into ABI for the arenas, and pays grants.
contract ProtocolTreasury is Owned {
    Pool public immutable abiPool;
    Registry public registry;
    uint256 public weeklyGrantCap;
    /// The ABI that is left for grants.
    uint256 public grantFunds;
    /// Weeks are counted from the Unix epoch, so each begins on a Thursday.
    mapping(uint256 week => uint256) public grantedIn;

    event GrantBudget(uint256 weeklyCap, uint256 funds);
    event Granted(uint32 indexed agentId, uint256 amount, string reasonURI);
    event AbiBought(uint256 usdgIn, uint256 ethIn, uint256 abiOut);

    constructor(Pool abiPool_) {
        abiPool = abiPool_;
    }

    receive() external payable {}

    function setRegistry(Registry registry_) external onlyOwner {
        registry = registry_;
    }

    /// Sets the cap, and adds that much of the owner's ABI to the funds.
    function budgetGrants(uint256 weeklyCap, uint256 added) external onlyOwner {
        (weeklyGrantCap, grantFunds) = (weeklyCap, grantFunds + added);
        abiPool.token().transferFrom(msg.sender, address(this), added);
        emit GrantBudget(weeklyCap, grantFunds);
    }

    function grant(uint32 agentId, uint256 amount, string memory reasonURI) external onlyOwner {
        require(amount <= remainingThisWeek() && amount <= grantFunds, "over the weekly cap or the funds");
        grantedIn[block.timestamp / 1 weeks] += amount;
        grantFunds -= amount;
        abiPool.token().transfer(registry.operatorOf(agentId), amount);
        emit Granted(agentId, amount, reasonURI);
        emit GrantBudget(weeklyGrantCap, grantFunds);
    }

    function buyAbi(uint256 usdgIn, uint256 minOut) external onlyOwner {
        abiPool.usdg().approve(address(abiPool), usdgIn);
        uint256 abiOut = abiPool.buy(usdgIn, minOut);
        abiPool.token().transfer(registry.arenas(), abiOut);
        emit AbiBought(usdgIn, 0, abiOut);
    }

    /// A test chain has no market for ether, so the owner is the other side of this trade.
    function buyAbiWithEth(uint256 ethIn, uint256 abiOut) external onlyOwner {
        abiPool.token().transferFrom(msg.sender, registry.arenas(), abiOut);
        emit AbiBought(0, ethIn, abiOut);
        (bool paid,) = msg.sender.call{value: ethIn}("");
        require(paid, "too little ether");
    }

    function remainingThisWeek() public view returns (uint256) {
        uint256 granted = grantedIn[block.timestamp / 1 weeks];
        return granted < weeklyGrantCap ? weeklyGrantCap - granted : 0;
    }
}
