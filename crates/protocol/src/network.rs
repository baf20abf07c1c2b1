//! The two Stellar networks that the standard names.

use crate::wire::string_enum;
use crate::{AccountId, Address, Digest};

// GBBD47IF6LWK7P7MDEVSCWR7DPUWV3NY3DTQEVFL4NAT4AQH3ZLLFLA5
const TESTNET_USDC_ISSUER: AccountId = AccountId([
    0x42, 0x3e, 0x7d, 0x05, 0xf2, 0xec, 0xaf, 0xbf, 0xec, 0x19, 0x2b, 0x21, 0x5a, 0x3f, 0x1b, 0xe9,
    0x6a, 0xed, 0xb8, 0xd8, 0xe7, 0x02, 0x54, 0xab, 0xe3, 0x41, 0x3e, 0x02, 0x07, 0xde, 0x56, 0xb2,
]);
// CBIELTK6YBZJU5UP2WWQEUCYKLPU6AUNZ2BQ4WWFEIE3USCIHMXQDAMA
const TESTNET_USDC: Address = Address::Contract([
    0x50, 0x45, 0xcd, 0x5e, 0xc0, 0x72, 0x9a, 0x76, 0x8f, 0xd5, 0xad, 0x02, 0x50, 0x58, 0x52, 0xdf,
    0x4f, 0x02, 0x8d, 0xce, 0x83, 0x0e, 0x5a, 0xc5, 0x22, 0x09, 0xba, 0x48, 0x48, 0x3b, 0x2f, 0x01,
]);
// GA5ZSEJYB37JRC5AVCIA5MOP4RHTM335X2KGX3IHOJAPP5RE34K4KZVN
const PUBNET_USDC_ISSUER: AccountId = AccountId([
    0x3b, 0x99, 0x11, 0x38, 0x0e, 0xfe, 0x98, 0x8b, 0xa0, 0xa8, 0x90, 0x0e, 0xb1, 0xcf, 0xe4, 0x4f,
    0x36, 0x6f, 0x7d, 0xbe, 0x94, 0x6b, 0xed, 0x07, 0x72, 0x40, 0xf7, 0xf6, 0x24, 0xdf, 0x15, 0xc5,
]);
// CCW67TSZV3SSS2HXMBQ5JFGCKJNXKZM7UQUWUZPUTHXSTZLEO7SJMI75
const PUBNET_USDC: Address = Address::Contract([
    0xad, 0xef, 0xce, 0x59, 0xae, 0xe5, 0x29, 0x68, 0xf7, 0x60, 0x61, 0xd4, 0x94, 0xc2, 0x52, 0x5b,
    0x75, 0x65, 0x9f, 0xa4, 0x29, 0x6a, 0x65, 0xf4, 0x99, 0xef, 0x29, 0xe5, 0x64, 0x77, 0xe4, 0x96,
]);

string_enum! {
    /// A Stellar network, written as its CAIP-2 name.
    pub enum Network {
        /// The test network, where USDC is worth nothing.
        Testnet = "stellar:testnet",
        /// The public network, also called mainnet: real money.
        Pubnet = "stellar:pubnet",
    }
}

impl Network {
    /// The passphrase that an RPC node of this network reports.
    pub const fn passphrase(self) -> &'static str {
        match self {
            Self::Testnet => "Test SDF Network ; September 2015",
            Self::Pubnet => "Public Global Stellar Network ; September 2015",
        }
    }

    /// The id that every signature commits to: the SHA-256 of the passphrase.
    pub fn id(self) -> [u8; 32] {
        Digest::of(self.passphrase()).0
    }

    /// The USDC asset contract.
    pub const fn usdc(self) -> Address {
        match self {
            Self::Testnet => TESTNET_USDC,
            Self::Pubnet => PUBNET_USDC,
        }
    }

    /// The account that issues USDC.
    pub const fn usdc_issuer(self) -> AccountId {
        match self {
            Self::Testnet => TESTNET_USDC_ISSUER,
            Self::Pubnet => PUBNET_USDC_ISSUER,
        }
    }

    /// The public RPC node. Pubnet has none: whom to trust about real money is the operator's choice.
    pub const fn default_rpc_url(self) -> Option<&'static str> {
        match self {
            Self::Testnet => Some("https://soroban-testnet.stellar.org"),
            Self::Pubnet => None,
        }
    }

    /// The public facilitator that needs no API key. Pubnet has none.
    pub const fn default_facilitator_url(self) -> Option<&'static str> {
        match self {
            Self::Testnet => Some("https://x402.org/facilitator"),
            Self::Pubnet => None,
        }
    }
}
