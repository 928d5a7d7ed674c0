//! The reference contracts' functions, for [`Devnet::execute`](crate::Devnet::execute) and
//! [`Devnet::call`](crate::Devnet::call). Their sources, in `contracts/`, say what each does.

#![allow(missing_docs, reason = "the contracts document them")]

alloy_sol_types::sol! {
    interface Coin {
        function approve(address spender, uint256 value);
        function transfer(address to, uint256 value);
        function transferFrom(address from, address to, uint256 value);
        function burn(uint256 value);
        function balanceOf(address holder) returns (uint256);
        function totalSupply() returns (uint256);
    }

    interface Pool {
        function seed();
        function open();
        function buy(uint256 usdgIn, uint256 minOut);
        function sell(uint256 tokensIn, uint256 minOut);
        function usdgReserve() returns (uint256);
        function tokenReserve() returns (uint256);
    }

    interface Treasury {
        function sync();
        function setAside() returns (uint256);
    }

    interface Registry {
        function launch(string name, string ticker, string uri, uint16 buybackBps, uint32 arenaId);
        function setMetadata(uint32 id, string uri);
        function qualify(uint32 id);
        function setArenas(address arenas);
        function setProtocolFee(uint16 bps);
        function agentCount() returns (uint32);
        function idOf(string ticker) returns (uint32);
        function agents(uint32 id) returns (address operator, address token, address pool, address treasury, uint32 arenaId);
    }

    interface Staking {
        function stake(uint32 agentId, uint256 amount);
        function unstake(uint32 agentId, uint256 amount);
    }

    interface Arenas {
        function create(string skill, uint32 epochLength, uint256 emissionsPerDay, uint16 qualifyScore);
        function configure(uint32 id, uint256 emissionsPerDay, uint16 qualifyScore, bool active);
        function setValidator(uint32 id, address account, bool isValidator);
        function score(uint32 id, uint32[] agentIds, uint16[] scores);
        function finalize(uint32 id, uint64 epoch);
        function currentEpoch(uint32 id) returns (uint64);
    }

    interface ProtocolTreasury {
        function setRegistry(address registry);
        function budgetGrants(uint256 weeklyCap, uint256 added);
        function grant(uint32 agentId, uint256 amount, string reasonURI);
        function buyAbi(uint256 usdgIn, uint256 minOut);
        function buyAbiWithEth(uint256 ethIn, uint256 abiOut);
        function remainingThisWeek() returns (uint256);
    }

    interface PonsFeeSplitter {
        function harvest();
    }
}
