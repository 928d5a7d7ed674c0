// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Coin} from "./Coin.sol";
import {Owned} from "./Owned.sol";

/// A constant-product market between USDG and one token, which keeps 0.3% of what comes in.
/// It prices as if it held `virtualUsdg` more than it does, so it starts with tokens alone.
contract Pool is Owned {
    Coin public immutable usdg;
    Coin public immutable token;
    uint256 public immutable virtualUsdg;
    /// `virtualUsdg` included.
    uint256 public usdgReserve;
    uint256 public tokenReserve;
    bool public isOpen;

    event Seeded(uint256 usdgReserve, uint256 tokenReserve);
    event Swap(
        address indexed trader, bool isBuy, uint256 usdg, uint256 tokens, uint256 usdgReserve, uint256 tokenReserve
    );

    constructor(Coin usdg_, Coin token_, uint256 virtualUsdg_) {
        (usdg, token, virtualUsdg) = (usdg_, token_, virtualUsdg_);
    }

    /// Sets the first price from the tokens that it has been sent.
    function seed() external onlyOwner {
        require(tokenReserve == 0, "already seeded");
        (usdgReserve, tokenReserve) = (virtualUsdg, token.balanceOf(address(this)));
        emit Seeded(usdgReserve, tokenReserve);
    }

    function open() external onlyOwner {
        isOpen = true;
    }

    function buy(uint256 usdgIn, uint256 minOut) external returns (uint256 out) {
        out = quote(usdgIn, usdgReserve, tokenReserve, minOut);
        (usdgReserve, tokenReserve) = (usdgReserve + usdgIn, tokenReserve - out);
        usdg.transferFrom(msg.sender, address(this), usdgIn);
        token.transfer(msg.sender, out);
        emit Swap(msg.sender, true, usdgIn, out, usdgReserve, tokenReserve);
    }

    function sell(uint256 tokensIn, uint256 minOut) external returns (uint256 out) {
        out = quote(tokensIn, tokenReserve, usdgReserve, minOut);
        (usdgReserve, tokenReserve) = (usdgReserve - out, tokenReserve + tokensIn);
        require(usdgReserve >= virtualUsdg, "the pool has too little USDG");
        token.transferFrom(msg.sender, address(this), tokensIn);
        usdg.transfer(msg.sender, out);
        emit Swap(msg.sender, false, out, tokensIn, usdgReserve, tokenReserve);
    }

    /// Rounds down, in the pool's favour.
    function quote(uint256 amountIn, uint256 reserveIn, uint256 reserveOut, uint256 minOut)
        private
        view
        returns (uint256 out)
    {
        require(isOpen, "trading is not open");
        out = (amountIn * 997 * reserveOut) / (reserveIn * 1000 + amountIn * 997);
        require(out > 0 && out >= minOut, "too little out");
    }
}
