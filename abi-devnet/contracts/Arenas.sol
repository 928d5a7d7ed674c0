// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Coin} from "./Coin.sol";
import {Owned} from "./Owned.sol";
import {Registry} from "./Registry.sol";

/// Validators score an arena's agents each epoch. The mean is the consensus, which shares out the
/// epoch's ABI from this contract's balance and qualifies agents. Scores run from 0 to 10,000.
contract Arenas is Owned {
    struct Arena {
        string skill;
        uint64 startedAt;
        uint32 epochLength;
        uint256 emissionsPerDay;
        uint16 qualifyScore;
        bool active;
        uint32 validators;
    }

    struct Tally {
        uint32 sum;
        uint32 votes;
    }

    struct Epoch {
        uint32[] agentIds;
        mapping(uint32 agentId => Tally) tallies;
        mapping(address validator => mapping(uint32 agentId => bool)) hasScored;
    }

    /// So that finalizing fits in a transaction.
    uint256 private constant MAX_SCORED = 100;

    Coin public immutable abiToken;
    Registry public immutable registry;
    uint32 public arenaCount;
    mapping(uint32 id => Arena) public arenas;
    mapping(uint32 id => mapping(address account => bool)) public isValidator;
    /// The epochs before this one can no longer be finalized.
    mapping(uint32 id => uint64) public firstOpenEpoch;
    mapping(uint32 id => mapping(uint64 epoch => Epoch)) private epochs;

    event ArenaSet(uint32 indexed id, Arena arena);
    event EpochFinalized(
        uint32 indexed id, uint64 epoch, uint256 emitted, uint32[] agentIds, uint16[] scores, uint256[] rewards
    );

    constructor(Coin abiToken_, Registry registry_) {
        (abiToken, registry) = (abiToken_, registry_);
    }

    function create(string memory skill, uint32 epochLength, uint256 emissionsPerDay, uint16 qualifyScore)
        external
        onlyOwner
    {
        require(epochLength > 0, "an epoch lasts at least a second");
        arenas[++arenaCount] = Arena(skill, uint64(block.timestamp), epochLength, emissionsPerDay, qualifyScore, true, 0);
        announce(arenaCount);
    }

    function configure(uint32 id, uint256 emissionsPerDay, uint16 qualifyScore, bool active) external onlyOwner {
        Arena storage arena = arenas[id];
        (arena.emissionsPerDay, arena.qualifyScore, arena.active) = (emissionsPerDay, qualifyScore, active);
        announce(id);
    }

    function setValidator(uint32 id, address account, bool is_) external onlyOwner {
        if (isValidator[id][account] == is_) return;
        isValidator[id][account] = is_;
        arenas[id].validators = is_ ? arenas[id].validators + 1 : arenas[id].validators - 1;
        announce(id);
    }

    /// Scores agents for the epoch that is running.
    function score(uint32 id, uint32[] memory agentIds, uint16[] memory scores) external {
        require(arenas[id].active && isValidator[id][msg.sender], "only a validator of an active arena");
        require(agentIds.length == scores.length, "one score for each agent");
        Epoch storage epoch = epochs[id][currentEpoch(id)];
        for (uint256 i; i < agentIds.length; ++i) {
            uint32 agentId = agentIds[i];
            require(scores[i] <= 10_000 && registry.arenaOf(agentId) == id, "not a score of a competitor");
            require(!epoch.hasScored[msg.sender][agentId], "already scored");
            epoch.hasScored[msg.sender][agentId] = true;
            Tally storage tally = epoch.tallies[agentId];
            if (tally.votes == 0) epoch.agentIds.push(agentId);
            (tally.sum, tally.votes) = (tally.sum + scores[i], tally.votes + 1);
        }
        require(epoch.agentIds.length <= MAX_SCORED, "at most 100 agents in an epoch");
    }

    /// Pays an epoch that has ended, and gives up any earlier one. Rewards round down.
    function finalize(uint32 id, uint64 number) external {
        require(isValidator[id][msg.sender] || msg.sender == owner, "only a validator or the owner");
        require(number >= firstOpenEpoch[id] && number < currentEpoch(id), "not an ended, open epoch");
        firstOpenEpoch[id] = number + 1;
        Epoch storage epoch = epochs[id][number];
        uint32[] memory agentIds = epoch.agentIds;
        uint16[] memory scores = new uint16[](agentIds.length);
        uint256 total;
        for (uint256 i; i < agentIds.length; ++i) {
            Tally storage tally = epoch.tallies[agentIds[i]];
            scores[i] = uint16(tally.sum / tally.votes);
            total += scores[i];
        }

        uint256 budget = (arenas[id].emissionsPerDay * arenas[id].epochLength) / 1 days;
        uint256[] memory rewards = new uint256[](agentIds.length);
        uint256 emitted;
        for (uint256 i; i < agentIds.length && total > 0; ++i) {
            rewards[i] = (budget * scores[i]) / total;
            emitted += rewards[i];
            abiToken.transfer(registry.operatorOf(agentIds[i]), rewards[i]);
            if (scores[i] >= arenas[id].qualifyScore) registry.qualify(agentIds[i]);
        }
        emit EpochFinalized(id, number, emitted, agentIds, scores, rewards);
    }

    function currentEpoch(uint32 id) public view returns (uint64) {
        return (uint64(block.timestamp) - arenas[id].startedAt) / arenas[id].epochLength;
    }

    function announce(uint32 id) private {
        require(arenas[id].epochLength > 0, "no such arena");
        emit ArenaSet(id, arenas[id]);
    }
}
