//! HTTP header names, in lowercase.

/// Request: the [`JobId`](crate::JobId) that the buyer chose.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// Request: the [`JobToken`](crate::JobToken).
pub const JOB_TOKEN: &str = "job-token";
/// 402 response: a [`PaymentRequired`](crate::x402::PaymentRequired).
pub const PAYMENT_REQUIRED: &str = "payment-required";
/// Request: a [`PaymentPayload`](crate::x402::PaymentPayload).
pub const PAYMENT_SIGNATURE: &str = "payment-signature";
/// Response: a [`SettleResponse`](crate::x402::SettleResponse).
pub const PAYMENT_RESPONSE: &str = "payment-response";

/// The request headers that a CORS preflight should allow (J17).
pub const CORS_ALLOWED: [&str; 4] = ["content-type", IDEMPOTENCY_KEY, JOB_TOKEN, PAYMENT_SIGNATURE];
/// The response headers that CORS should expose (J17).
pub const CORS_EXPOSED: [&str; 4] = [PAYMENT_REQUIRED, PAYMENT_RESPONSE, "location", "retry-after"];
