// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Coin} from "./Coin.sol";
import {Pool} from "./Pool.sol";

interface IRegistry {
    function protocolFeeBps() external view returns (uint16);
    function protocolTreasury() external view returns (address);
}

/// Where one agent is paid. Any USDG that arrives is revenue.
contract Treasury {
    uint256 private constant MIN_BUYBACK = 1e6;
    /// One buyback moves the price by less than the pool's fees on a round trip, so trading around it loses money.
    uint256 private constant POOL_FRACTION = 400;
    uint256 private constant COOL_DOWN = 1 minutes;

    IRegistry public immutable registry = IRegistry(msg.sender);
    Pool public immutable pool;
    address public immutable operator;
    uint16 public immutable buybackBps;
    /// The part of the balance that has been split, and waits to buy tokens.
    uint256 public setAside;
    /// The operator's share that USDG refused to move, as when the operator is frozen.
    uint256 public owed;
    uint256 public nextBuybackAt;

    event Revenue(uint256 protocolFee, uint256 buyback, uint256 operatorShare);
    event Buyback(uint256 usdgIn, uint256 tokensBurned);

    constructor(Pool pool_, address operator_, uint16 buybackBps_) {
        (pool, operator, buybackBps) = (pool_, operator_, buybackBps_);
    }

    /// Splits what has arrived since the last time, and buys back if that is due. Anyone may call it.
    /// The fee and the buyback's share of the rest round down, and the operator gets what is left.
    function sync() external {
        Coin usdg = pool.usdg();
        uint256 gross = usdg.balanceOf(address(this)) - setAside - owed;
        if (gross > 0) {
            uint256 fee = (gross * registry.protocolFeeBps()) / 10_000;
            uint256 buyback = ((gross - fee) * buybackBps) / 10_000;
            (setAside, owed) = (setAside + buyback, owed + gross - fee - buyback);
            usdg.transfer(registry.protocolTreasury(), fee);
            emit Revenue(fee, buyback, gross - fee - buyback);
        }
        if (owed > 0) payOperator(usdg);
        if (setAside >= MIN_BUYBACK && block.timestamp >= nextBuybackAt && pool.isOpen()) buyBack(usdg);
    }

    function payOperator(Coin usdg) private {
        uint256 share = owed;
        owed = 0;
        (bool paid,) = address(usdg).call(abi.encodeCall(Coin.transfer, (operator, share))); // solhint-disable-line avoid-low-level-calls
        // A call that failed has changed nothing, so it cannot have come back in.
        if (!paid) owed = share; // solhint-disable-line reentrancy
    }

    function buyBack(Coin usdg) private {
        uint256 most = pool.usdgReserve() / POOL_FRACTION;
        uint256 usdgIn = setAside < most ? setAside : most;
        (setAside, nextBuybackAt) = (setAside - usdgIn, block.timestamp + COOL_DOWN);
        usdg.approve(address(pool), usdgIn);
        uint256 bought = pool.buy(usdgIn, 0);
        pool.token().burn(bought);
        emit Buyback(usdgIn, bought);
    }
}
