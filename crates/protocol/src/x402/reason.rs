//! The reasons that x402 software gives for refusing a payment. Peers send others too.

/// The message is not x402 version 2.
pub const INVALID_X402_VERSION: &str = "invalid_x402_version";
/// The scheme is not `exact`.
pub const UNSUPPORTED_SCHEME: &str = "unsupported_scheme";
/// The payment and the requirements name different networks.
pub const NETWORK_MISMATCH: &str = "network_mismatch";
/// The network is not one that the facilitator serves.
pub const INVALID_NETWORK: &str = "invalid_network";
/// The payment is not an x402 message.
pub const INVALID_PAYLOAD: &str = "invalid_payload";
/// The requirements are malformed.
pub const INVALID_PAYMENT_REQUIREMENTS: &str = "invalid_payment_requirements";
/// The facilitator does not settle this asset.
pub const UNSUPPORTED_ASSET: &str = "unsupported_asset";
/// The payer holds less than the price.
pub const INSUFFICIENT_FUNDS: &str = "insufficient_funds";
/// The transaction failed or was rejected.
pub const INVALID_TRANSACTION_STATE: &str = "invalid_transaction_state";
/// The payment has already bought a job (P9).
pub const PAYMENT_ALREADY_USED: &str = "payment_already_used";
/// The buyer's `accepted` is not what the seller offers.
pub const NO_MATCHING_REQUIREMENTS: &str = "No matching payment requirements";
/// The transaction does not decode, or is a fee bump.
pub const MALFORMED: &str = "invalid_exact_stellar_payload_malformed";
/// The transaction is not exactly one contract call.
pub const WRONG_OPERATION: &str = "invalid_exact_stellar_payload_wrong_operation";
/// The transaction's or the operation's source is the facilitator.
pub const UNSAFE_TX_OR_OP_SOURCE: &str = "invalid_exact_stellar_payload_unsafe_tx_or_op_source";
/// The contract called is not the asset.
pub const WRONG_ASSET: &str = "invalid_exact_stellar_payload_wrong_asset";
/// The call is not `transfer` with three arguments.
pub const WRONG_FUNCTION_NAME: &str = "invalid_exact_stellar_payload_wrong_function_name";
/// The call's arguments have the wrong types.
pub const WRONG_FUNCTION_ARGS: &str = "invalid_exact_stellar_payload_wrong_function_args";
/// The transfer would spend the facilitator's money.
pub const FACILITATOR_IS_PAYER: &str = "invalid_exact_stellar_payload_facilitator_is_payer";
/// The transfer is not to `payTo`.
pub const WRONG_RECIPIENT: &str = "invalid_exact_stellar_payload_wrong_recipient";
/// The transfer is not of `amount`.
pub const WRONG_AMOUNT: &str = "invalid_exact_stellar_payload_wrong_amount";
/// The transfer fails in simulation: signature, balance, trustline, expiry or replay.
pub const SIMULATION_FAILED: &str = "invalid_exact_stellar_payload_simulation_failed";
/// The envelope's fee is below the resource fee.
pub const FEE_BELOW_MINIMUM: &str = "invalid_exact_stellar_payload_fee_below_minimum";
/// The fee is above the facilitator's cap.
pub const FEE_EXCEEDS_MAXIMUM: &str = "invalid_exact_stellar_payload_fee_exceeds_maximum";
/// The call emits an event that is not a transfer.
pub const EVENT_NOT_TRANSFER: &str = "invalid_exact_stellar_payload_event_not_transfer";
/// The call emits an event from no contract.
pub const EVENT_MISSING_CONTRACT_ID: &str =
    "invalid_exact_stellar_payload_event_missing_contract_id";
/// The call emits an event from another contract.
pub const EVENT_WRONG_ASSET: &str = "invalid_exact_stellar_payload_event_wrong_asset";
/// The call transfers nothing.
pub const NO_TRANSFER_EVENTS: &str = "invalid_exact_stellar_payload_no_transfer_events";
/// The call transfers more than once.
pub const MULTIPLE_TRANSFERS: &str = "invalid_exact_stellar_payload_multiple_transfers";
/// The transfer event names another payer.
pub const EVENT_WRONG_FROM: &str = "invalid_exact_stellar_payload_event_wrong_from";
/// The transfer event names another payee.
pub const EVENT_WRONG_TO: &str = "invalid_exact_stellar_payload_event_wrong_to";
/// The transfer event names another amount.
pub const EVENT_WRONG_AMOUNT: &str = "invalid_exact_stellar_payload_event_wrong_amount";
/// The call has no authorization entry.
pub const NO_AUTH_ENTRIES: &str = "invalid_exact_stellar_payload_no_auth_entries";
/// An authorization entry has credentials other than an address.
pub const UNSUPPORTED_CREDENTIAL_TYPE: &str =
    "invalid_exact_stellar_payload_unsupported_credential_type";
/// An authorization entry names the facilitator.
pub const FACILITATOR_IN_AUTH: &str = "invalid_exact_stellar_payload_facilitator_in_auth";
/// An authorization entry covers further calls.
pub const HAS_SUBINVOCATIONS: &str = "invalid_exact_stellar_payload_has_subinvocations";
/// The payer has not signed.
pub const MISSING_PAYER_SIGNATURE: &str = "invalid_exact_stellar_payload_missing_payer_signature";
/// Someone besides the payer has yet to sign.
pub const UNEXPECTED_PENDING_SIGNATURES: &str =
    "invalid_exact_stellar_payload_unexpected_pending_signatures";
/// The signature has expired.
pub const AUTH_ALREADY_EXPIRED: &str = "invalid_exact_stellar_payload_auth_already_expired";
/// The signature's nonce is spent.
pub const NONCE_REUSED: &str = "invalid_exact_stellar_payload_nonce_reused";
/// The signature outlives `maxTimeoutSeconds`.
pub const SIGNATURE_EXPIRATION_TOO_FAR: &str = "invalid_exact_stellar_signature_expiration_too_far";
/// The facilitator could not check the payment, which may be good.
pub const UNEXPECTED_VERIFY_ERROR: &str = "unexpected_verify_error";
/// Not sent: the payment failed verification.
pub const VERIFICATION_FAILED: &str = "verification_failed";
/// Not sent: no account was free to send it.
pub const SIGNER_SELECTION_FAILED: &str = "settle_exact_stellar_signer_selection_failed";
/// Not sent: the transaction could not be signed.
pub const TRANSACTION_SIGNING_FAILED: &str = "settle_exact_stellar_transaction_signing_failed";
/// Not sent: the fee bump could not be signed.
pub const FEE_BUMP_SIGNING_FAILED: &str = "settle_exact_stellar_fee_bump_signing_failed";
/// The network asked to try again later.
pub const TRANSACTION_SUBMISSION_RETRYABLE: &str =
    "settle_exact_stellar_transaction_submission_retryable";
/// The network did not take the transaction, or had it already.
pub const TRANSACTION_SUBMISSION_FAILED: &str =
    "settle_exact_stellar_transaction_submission_failed";
/// The transaction failed, or the facilitator stopped waiting. It may still land.
pub const TRANSACTION_FAILED: &str = "settle_exact_stellar_transaction_failed";
/// The transaction is not confirmed. It may still land.
pub const TRANSACTION_NOT_FINAL: &str = "settle_exact_stellar_transaction_not_final";
/// The transaction was sent and is not confirmed. It may still land.
pub const SETTLEMENT_PENDING: &str = "settlement_pending";
/// The outcome is unknown.
pub const UNEXPECTED_SETTLE_ERROR: &str = "unexpected_settle_error";
