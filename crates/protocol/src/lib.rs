//! Provider Standard v1 and x402 v2 messages, their JSON Schemas and their rules.
