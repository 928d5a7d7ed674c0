//! What a payer signs, the forms that its signature takes, and the call that spends it.

use abi_core::chain::Signer;
use abi_core::{Asset, Refusal, Transfer};
use alloy_primitives::{Address, B256, Bytes, Keccak256, U256, b256, keccak256};
use alloy_sol_types::{SolCall, SolValue, eip712_domain};

use super::contracts::{transferWithAuthorization_0Call, transferWithAuthorization_1Call};
use super::key::recover;

/// The hash of `TransferWithAuthorization(address from,address to,uint256 value,uint256
/// validAfter,uint256 validBefore,bytes32 nonce)`.
const TRANSFER_TYPE: B256 =
    b256!("0x7c7c6cdb67a18743f49ec6fa9b35f50d52ed05cbed4cc592e13b44501c1a2267");

const ERC6492_SUFFIX: B256 =
    b256!("0x6492649264926492649264926492649264926492649264926492649264926492");

const MAX_SIGNATURE_BYTES: usize = 8 * 1024;

/// The EIP-712 hash that a payer signs to make this transfer. `None` if the asset or an account is
/// not of an EVM network.
pub fn signing_hash(asset: &Asset, transfer: &Transfer) -> Option<B256> {
    let chain_id = asset.network.chain_id()?;
    let domain = domain_separator(&asset.name, &asset.version, chain_id, asset.address.evm()?);
    Some(Authorization::new(transfer)?.hash(domain))
}

pub(super) fn domain_separator(name: &str, version: &str, chain_id: u64, token: Address) -> B256 {
    let domain = eip712_domain! {
        name: name.to_owned(),
        version: version.to_owned(),
        chain_id: chain_id,
        verifying_contract: token,
    };
    domain.separator()
}

pub(super) fn authenticate(domain: B256, transfer: &Transfer) -> Result<Signer, Refusal> {
    let authorization = Authorization::new(transfer).ok_or(Refusal::Payload)?;
    if transfer.signature.len() > MAX_SIGNATURE_BYTES {
        return Err(Refusal::Payload);
    }
    if recover(&transfer.signature, authorization.hash(domain)) == Some(authorization.payer) {
        return Ok(Signer::Key);
    }
    WalletSignature::read(&transfer.signature).map(|_| Signer::Wallet).ok_or(Refusal::Signature)
}

/// A transfer between EVM accounts.
#[derive(Clone, Copy)]
pub(super) struct Authorization<'a> {
    pub(super) transfer: &'a Transfer,
    pub(super) payer: Address,
    pub(super) recipient: Address,
}

impl<'a> Authorization<'a> {
    pub(super) fn new(transfer: &'a Transfer) -> Option<Self> {
        Some(Self { transfer, payer: transfer.from.evm()?, recipient: transfer.to.evm()? })
    }

    pub(super) fn hash(self, domain: B256) -> B256 {
        let Transfer { amount, valid_after, valid_before, nonce, .. } = *self.transfer;
        let mut fields = Keccak256::new();
        fields.update(TRANSFER_TYPE);
        fields.update(self.payer.into_word());
        fields.update(self.recipient.into_word());
        for number in [amount.0, valid_after, valid_before] {
            fields.update(U256::to_be_bytes::<32>(&number));
        }
        fields.update(nonce);

        let mut message = [0; 66];
        message[..2].copy_from_slice(b"\x19\x01");
        message[2..34].copy_from_slice(domain.as_slice());
        message[34..].copy_from_slice(fields.finalize().as_slice());
        keccak256(message)
    }

    /// The call to the token. 65 bytes go to the (v, r, s) overload, which every EIP-3009 token has.
    pub(super) fn call(self, signature: &Bytes, signer: Signer) -> Bytes {
        let Transfer { amount, valid_after, valid_before, nonce, .. } = *self.transfer;
        let (from, to, value) = (self.payer, self.recipient, amount.0);
        let data = match signature.as_chunks::<32>() {
            (&[r, s], &[v]) => {
                // What v means to a wallet is the wallet's business.
                let v = if signer != Signer::Wallet && v < 27 { v + 27 } else { v };
                let (r, s) = (r.into(), s.into());
                let arguments = (from, to, value, valid_after, valid_before, nonce, v, r, s);
                transferWithAuthorization_0Call::new(arguments).abi_encode()
            }
            _ => {
                let signature = signature.clone();
                let arguments = (from, to, value, valid_after, valid_before, nonce, signature);
                transferWithAuthorization_1Call::new(arguments).abi_encode()
            }
        };
        data.into()
    }
}

/// A signature with its ERC-6492 wrapper, if it had one, taken off.
pub(super) struct WalletSignature {
    /// The factory, and the call to it that deploys the wallet.
    pub(super) deployment: Option<(Address, Bytes)>,
    pub(super) inner: Bytes,
}

impl WalletSignature {
    /// `None` for a wrapper that does not decode.
    pub(super) fn read(signature: &Bytes) -> Option<Self> {
        let Some(wrapped) = signature.strip_suffix(ERC6492_SUFFIX.as_slice()) else {
            return Some(Self { deployment: None, inner: signature.clone() });
        };
        let (factory, call, inner) = <(Address, Bytes, Bytes)>::abi_decode_params(wrapped).ok()?;
        Some(Self { deployment: Some((factory, call)), inner })
    }
}
