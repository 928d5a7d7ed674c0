// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

// Nothing here is ever deployed. The constructors run inside an eth_call that has no `to`.

uint256 constant GETTER_GAS = 200_000;
uint256 constant REPORT_SIZE = 37;
address constant ARB_SYS = address(100);

bytes4 constant ARB_BLOCK_NUMBER = bytes4(keccak256("arbBlockNumber()"));
bytes4 constant AUTHORIZATION_STATE = bytes4(keccak256("authorizationState(address,bytes32)"));
bytes4 constant BALANCE_OF = bytes4(keccak256("balanceOf(address)"));
bytes4 constant IS_VALID_SIGNATURE = bytes4(keccak256("isValidSignature(bytes32,bytes)"));
bytes4 constant PAUSED = bytes4(keccak256("paused()"));

/// The calls of one payment.
struct Trial {
    address payer;
    uint256 gasCap;
    /// Called with `deployment` if the payer has no code. Zero for none.
    address factory;
    bytes deployment;
    bytes transfer;
    /// The ERC-1271 call that tells why a wallet's transfer failed. Empty for a plain key.
    bytes question;
}

enum Outcome {
    Skipped,
    Returned,
    Failed,
    /// The transfer failed, though the wallet approves the signature.
    Vouched,
    /// No wallet approves the signature.
    Disowned
}

/// Calls a one-word getter with its account, if it takes one. A failure ends the whole eth_call.
function read(address token, bytes4 selector, address account) view returns (uint256 word) {
    assembly ("memory-safe") {
        mstore(0, selector)
        mstore(4, account)
        let ok := staticcall(GETTER_GAS, token, 0, 36, 0, 32)
        if or(iszero(ok), lt(returndatasize(), 32)) { revert(0, 0) }
        word := mload(0)
    }
}

/// Makes a trial's calls, then undoes them by reverting with its report: the outcome (1 byte), the
/// gas used (4) and the payer's balance afterwards (32).
contract Rehearsal {
    constructor(address token, Trial memory trial) {
        (Outcome outcome, uint256 used) = run(token, trial);
        bytes memory report = abi.encodePacked(outcome, uint32(used), read(token, BALANCE_OF, trial.payer));
        assembly ("memory-safe") {
            revert(add(report, 32), mload(report))
        }
    }

    function run(address token, Trial memory trial) private returns (Outcome, uint256) {
        bool isWallet = trial.question.length > 0;
        bool ok;
        uint256 deploying;
        if (isWallet && trial.payer.code.length == 0) {
            (ok, deploying,) = attempt(trial.factory, trial.deployment, trial.gasCap);
            if (!ok || deploying >= trial.gasCap) return (Outcome.Failed, deploying);
            // Or a plain key could have the relayer pay for someone else's deployment.
            if (trial.payer.code.length == 0) return (Outcome.Disowned, deploying);
        }

        uint256 paying;
        (ok, paying,) = attempt(token, trial.transfer, trial.gasCap - deploying);
        if (ok || !isWallet) return (ok ? Outcome.Returned : Outcome.Failed, deploying + paying);

        (bool answered, uint256 asking, bytes32 answer) = attempt(trial.payer, trial.question, trial.gasCap - deploying);
        bool approves = answered && answer == bytes32(IS_VALID_SIGNATURE);
        return (approves ? Outcome.Vouched : Outcome.Disowned, deploying + (paying > asking ? paying : asking));
    }

    function attempt(address target, bytes memory data, uint256 cap)
        private
        returns (bool ok, uint256 used, bytes32 answer)
    {
        // A node's low gas cap must not pass for the payment's failure.
        require(gasleft() > cap + cap / 32 + 10_000);
        assembly ("memory-safe") {
            mstore(0, 0)
            used := gas()
            ok := call(cap, target, 0, add(data, 32), mload(data), 0, 32)
            used := sub(used, gas())
            answer := mload(0)
        }
    }
}

/// Reads all that a group of payments in one token depends on. In place of code it returns, packed:
///
///     height (8 bytes), time (8), each trial's report (37), paused (1), each recipient's frozen (1),
///     each payer's has-code (1), frozen (1) and balance (32), each authorization's spent (1)
///
/// The height comes first because code may not begin with 0xEF.
contract Lens {
    /// @param frozenGetter Zero if the token has none.
    /// @param recipients Packed addresses, as are `payers`.
    /// @param authorizations Packed pairs of a payer and a nonce.
    constructor(
        address token,
        bool pausable,
        bytes4 frozenGetter,
        Trial[] memory trials,
        bytes memory recipients,
        bytes memory payers,
        bytes memory authorizations
    ) {
        // Rehearsals come before reads, so that they meet cold storage as a transaction would.
        bytes memory head = abi.encodePacked(uint64(height()), uint64(block.timestamp));
        for (uint256 i; i < trials.length; ++i) {
            head = bytes.concat(head, rehearse(token, trials[i]));
        }
        head = abi.encodePacked(head, pausable && read(token, PAUSED, address(0)) != 0);

        // From here nothing is allocated, so the output grows in place.
        uint256 end;
        assembly ("memory-safe") {
            end := add(add(head, 32), mload(head))
        }
        unchecked {
            for (uint256 i; i < recipients.length; i += 20) {
                end = putFlag(end, isFrozen(token, frozenGetter, addressAt(recipients, i)));
            }
            for (uint256 i; i < payers.length; i += 20) {
                address payer = addressAt(payers, i);
                end = putFlag(end, payer.code.length > 0);
                end = putFlag(end, isFrozen(token, frozenGetter, payer));
                end = putWord(end, read(token, BALANCE_OF, payer));
            }
        }
        end = putSpentFlags(end, token, authorizations);
        assembly ("memory-safe") {
            return(add(head, 32), sub(end, add(head, 32)))
        }
    }

    /// On Nitro, `block.number` is the parent chain's.
    function height() private view returns (uint256) {
        if (ARB_SYS.code.length > 0) {
            (bool ok, bytes memory answer) = ARB_SYS.staticcall{gas: GETTER_GAS}(abi.encodePacked(ARB_BLOCK_NUMBER));
            if (ok && answer.length == 32) return uint256(bytes32(answer));
        }
        return block.number;
    }

    function rehearse(address token, Trial memory trial) private returns (bytes memory) {
        bool hasCode = trial.payer.code.length > 0;
        bool applies = trial.question.length > 0 ? hasCode || trial.factory != address(0) : !hasCode;
        if (applies) {
            // solhint-disable-next-line no-empty-blocks
            try new Rehearsal(token, trial) {}
            catch (bytes memory report) {
                require(report.length == REPORT_SIZE);
                return report;
            }
        }
        return new bytes(REPORT_SIZE);
    }

    function isFrozen(address token, bytes4 getter, address account) private view returns (bool) {
        return getter != 0 && read(token, getter, account) != 0;
    }

    /// This loop is the cost of one more payment, so it does nothing but the read.
    function putSpentFlags(uint256 end, address token, bytes memory pairs) private view returns (uint256) {
        bytes4 selector = AUTHORIZATION_STATE;
        assembly {
            // The call's 68 bytes overwrite the free memory pointer, which is not needed again.
            let last := add(add(pairs, 32), mload(pairs))
            for { let pair := add(pairs, 32) } lt(pair, last) { pair := add(pair, 52) } {
                mstore(0, selector)
                mstore(16, mload(pair))
                mstore(36, mload(add(pair, 20)))
                let ok := staticcall(GETTER_GAS, token, 0, 68, 0, 32)
                if or(iszero(ok), lt(returndatasize(), 32)) { revert(0, 0) }
                mstore8(end, gt(mload(0), 0))
                end := add(end, 1)
            }
        }
        return end;
    }

    function addressAt(bytes memory packed, uint256 offset) private pure returns (address account) {
        assembly ("memory-safe") {
            account := shr(96, mload(add(add(packed, 32), offset)))
        }
    }

    function putFlag(uint256 end, bool flag) private pure returns (uint256 next) {
        assembly ("memory-safe") {
            mstore8(end, flag)
            next := add(end, 1)
        }
    }

    function putWord(uint256 end, uint256 word) private pure returns (uint256 next) {
        assembly ("memory-safe") {
            mstore(end, word)
            next := add(end, 32)
        }
    }
}
