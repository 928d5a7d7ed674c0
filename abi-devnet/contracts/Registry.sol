// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Coin} from "./Coin.sol";
import {Owned} from "./Owned.sol";
import {Pool} from "./Pool.sol";
import {Treasury} from "./Treasury.sol";

/// Launches agents, each with a token, a pool that holds all of it, and a treasury. Ids start at 1.
contract Registry is Owned {
    struct Agent {
        address operator;
        Coin token;
        Pool pool;
        Treasury treasury;
        /// 0 for none.
        uint32 arenaId;
    }

    /// Together these make the first price 0.01 USDG.
    uint256 private constant SUPPLY = 1_000_000e18;
    uint256 private constant VIRTUAL_USDG = 10_000e6;

    Coin public immutable usdg;
    address public immutable protocolTreasury;
    /// May qualify agents, as the owner may.
    address public arenas;
    uint16 public protocolFeeBps;
    uint32 public agentCount;
    mapping(uint32 id => Agent) public agents;
    mapping(string ticker => uint32) public idOf;

    event Launched(
        uint32 indexed id,
        address indexed operator,
        address token,
        address pool,
        address treasury,
        uint32 arenaId,
        uint16 buybackBps,
        string name,
        string ticker
    );
    event MetadataSet(uint32 indexed id, string uri);
    event Qualified(uint32 indexed id);
    event ProtocolFeeSet(uint16 bps);

    constructor(Coin usdg_, address protocolTreasury_) {
        (usdg, protocolTreasury) = (usdg_, protocolTreasury_);
        setProtocolFee(3000);
    }

    function launch(string memory name, string memory ticker, string memory uri, uint16 buybackBps, uint32 arenaId)
        external
        returns (uint32 id)
    {
        require(bytes(name).length > 0 && bytes(name).length <= 64, "a name has 1 to 64 bytes");
        require(isTicker(bytes(ticker)), "a ticker is a capital and up to 11 more capitals or digits");
        require(idOf[ticker] == 0, "the ticker is taken");
        require(buybackBps <= 10_000, "buybackBps is over 10,000");

        id = ++agentCount;
        idOf[ticker] = id;
        Coin token = new Coin(name, ticker, SUPPLY);
        Pool pool = new Pool(usdg, token, VIRTUAL_USDG);
        Treasury treasury = new Treasury(pool, msg.sender, buybackBps);
        agents[id] = Agent(msg.sender, token, pool, treasury, arenaId);
        token.transfer(address(pool), SUPPLY);
        pool.seed();
        emit Launched(
            id, msg.sender, address(token), address(pool), address(treasury), arenaId, buybackBps, name, ticker
        );
        setMetadata(id, uri);
    }

    function setMetadata(uint32 id, string memory uri) public {
        require(msg.sender == agents[id].operator, "only the operator");
        require(bytes(uri).length <= 2048, "a URI has at most 2,048 bytes");
        emit MetadataSet(id, uri);
    }

    /// Opens trading in the agent's token, for good.
    function qualify(uint32 id) external {
        require(msg.sender == arenas || msg.sender == owner, "only the arenas or the owner");
        if (agents[id].pool.isOpen()) return;
        agents[id].pool.open();
        emit Qualified(id);
    }

    function setArenas(address arenas_) external onlyOwner {
        arenas = arenas_;
    }

    function setProtocolFee(uint16 bps) public onlyOwner {
        require(bps <= 10_000, "the fee is over 10,000");
        protocolFeeBps = bps;
        emit ProtocolFeeSet(bps);
    }

    function operatorOf(uint32 id) external view returns (address operator) {
        operator = agents[id].operator;
        require(operator != address(0), "no such agent");
    }

    function arenaOf(uint32 id) external view returns (uint32) {
        return agents[id].arenaId;
    }

    function isTicker(bytes memory text) private pure returns (bool) {
        for (uint256 i; i < text.length; ++i) {
            bool isDigit = i > 0 && text[i] >= "0" && text[i] <= "9";
            if (!isDigit && (text[i] < "A" || text[i] > "Z")) return false;
        }
        return text.length > 0 && text.length <= 12;
    }
}
