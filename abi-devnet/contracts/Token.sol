// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// What USDG and USDC share: ERC-20 and EIP-3009. For tests only: anyone may mint, freeze and pause.
/// It has no constructor, so its code can be placed at any address and then initialised.
abstract contract Token {
    /// Why a call is refused. Each token words these in its own way.
    enum Fault {
        Paused,
        Frozen,
        Early,
        Late,
        NotPayee,
        Balance,
        Allowance,
        ZeroAddress
    }

    /// One slot, so that the freeze check costs no extra cold read.
    struct Account {
        uint248 balance;
        bool frozen;
    }

    struct Authorization {
        address from;
        address to;
        uint256 value;
        uint256 validAfter;
        uint256 validBefore;
        bytes32 nonce;
    }

    bytes32 private constant DOMAIN =
        keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
    bytes32 private constant TRANSFER = keccak256(
        "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
    );
    bytes32 private constant RECEIVE = keccak256(
        "ReceiveWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
    );
    bytes32 private constant CANCEL = keccak256("CancelAuthorization(address authorizer,bytes32 nonce)");

    string public name;
    string public symbol;
    string internal domainVersion;
    bytes32 public DOMAIN_SEPARATOR; // solhint-disable-line var-name-mixedcase
    /// DOMAIN_SEPARATOR, or zero while paused: a payment then reads one cold slot for both.
    bytes32 private liveDomain;
    uint8 public decimals;
    uint256 public totalSupply;
    mapping(address => Account) internal accounts;
    mapping(address owner => mapping(address spender => uint256)) public allowance;
    mapping(address authorizer => mapping(bytes32 nonce => bool)) public authorizationState;

    event Transfer(address indexed from, address indexed to, uint256 value);
    event Approval(address indexed owner, address indexed spender, uint256 value);
    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);
    event AuthorizationCanceled(address indexed authorizer, bytes32 indexed nonce);

    // Controls for tests.

    function initialize(string memory name_, string memory symbol_, string memory version_, uint8 decimals_) external {
        (name, symbol, domainVersion, decimals) = (name_, symbol_, version_, decimals_);
        DOMAIN_SEPARATOR = keccak256(
            abi.encode(DOMAIN, keccak256(bytes(name_)), keccak256(bytes(version_)), block.chainid, address(this))
        );
        liveDomain = DOMAIN_SEPARATOR;
    }

    function mint(address[] calldata holders, uint248 value) external {
        for (uint256 i; i < holders.length; ++i) {
            totalSupply += value;
            accounts[holders[i]].balance += value;
            emit Transfer(address(0), holders[i], value);
        }
    }

    function setFrozen(address account, bool frozen) external {
        accounts[account].frozen = frozen;
    }

    function setPaused(bool paused_) external {
        liveDomain = paused_ ? bytes32(0) : DOMAIN_SEPARATOR;
    }

    function paused() public view returns (bool) {
        return liveDomain == 0;
    }

    // ERC-20.

    function balanceOf(address account) external view returns (uint256) {
        return accounts[account].balance;
    }

    function approve(address spender, uint256 value) external returns (bool) {
        checkOpen(msg.sender, spender);
        allowance[msg.sender][spender] = value;
        emit Approval(msg.sender, spender, value);
        return true;
    }

    function transfer(address to, uint256 value) external returns (bool) {
        checkOpen(msg.sender, to);
        move(msg.sender, to, value);
        return true;
    }

    function transferFrom(address from, address to, uint256 value) external returns (bool) {
        checkOpen(from, to);
        if (accounts[msg.sender].frozen) refuse(Fault.Frozen);
        if (allowance[from][msg.sender] < value) refuse(Fault.Allowance);
        allowance[from][msg.sender] -= value;
        move(from, to, value);
        return true;
    }

    // EIP-3009.

    function transferWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        uint8 v,
        bytes32 r,
        bytes32 s
    ) external {
        pay(Authorization(from, to, value, validAfter, validBefore, nonce), abi.encodePacked(r, s, v));
    }

    function transferWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        bytes memory signature
    ) external {
        pay(Authorization(from, to, value, validAfter, validBefore, nonce), signature);
    }

    function receiveWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        uint8 v,
        bytes32 r,
        bytes32 s
    ) external {
        collect(Authorization(from, to, value, validAfter, validBefore, nonce), abi.encodePacked(r, s, v));
    }

    function receiveWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        bytes memory signature
    ) external {
        collect(Authorization(from, to, value, validAfter, validBefore, nonce), signature);
    }

    function cancelAuthorization(address authorizer, bytes32 nonce, uint8 v, bytes32 r, bytes32 s) external {
        cancelAuthorization(authorizer, nonce, abi.encodePacked(r, s, v));
    }

    function cancelAuthorization(address authorizer, bytes32 nonce, bytes memory signature) public {
        if (paused()) refuse(Fault.Paused);
        if (spend(authorizer, nonce, keccak256(abi.encode(CANCEL, authorizer, nonce)), signature)) {
            emit AuthorizationCanceled(authorizer, nonce);
        }
    }

    // Where the tokens differ.

    /// Always reverts.
    function refuse(Fault fault) internal pure virtual;

    /// Reverts, or lets the call end without moving anything.
    function onUsedNonce(address authorizer, bytes32 nonce) internal virtual;

    /// Reverts unless `signer` approves `digest`.
    function checkSignature(address signer, bytes32 digest, bytes memory signature) internal view virtual;

    // Shared steps.

    function pay(Authorization memory a, bytes memory signature) internal {
        execute(TRANSFER, a, signature);
    }

    function collect(Authorization memory a, bytes memory signature) private {
        if (a.to != msg.sender) refuse(Fault.NotPayee);
        execute(RECEIVE, a, signature);
    }

    function execute(bytes32 typeHash, Authorization memory a, bytes memory signature) private {
        checkOpen(a.from, a.to);
        if (block.timestamp <= a.validAfter) refuse(Fault.Early);
        if (block.timestamp >= a.validBefore) refuse(Fault.Late);
        if (spend(a.from, a.nonce, keccak256(abi.encode(typeHash, a)), signature)) {
            emit AuthorizationUsed(a.from, a.nonce);
            move(a.from, a.to, a.value);
        }
    }

    /// Marks a nonce as used. The nonce is tested before the signature, as on both real tokens.
    function spend(address signer, bytes32 nonce, bytes32 structHash, bytes memory signature)
        private
        returns (bool fresh)
    {
        mapping(bytes32 => bool) storage used = authorizationState[signer];
        fresh = !used[nonce];
        if (fresh) {
            checkSignature(signer, keccak256(abi.encodePacked(hex"1901", liveDomain, structHash)), signature);
            used[nonce] = true;
        } else {
            onUsedNonce(signer, nonce);
        }
    }

    function checkOpen(address from, address to) private view {
        if (paused()) refuse(Fault.Paused);
        if (accounts[from].frozen || accounts[to].frozen) refuse(Fault.Frozen);
    }

    function move(address from, address to, uint256 value) private {
        if (to == address(0)) refuse(Fault.ZeroAddress);
        Account storage payer = accounts[from];
        if (payer.balance < value) refuse(Fault.Balance);
        payer.balance -= uint248(value);
        accounts[to].balance += uint248(value);
        emit Transfer(from, to, value);
    }
}
