//! `GET /v1/provider-network/contract`: what providers are promised, with the live config's figures.

use axum::{Router, routing::get};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::{
    Config, Network,
    providers::rules::{
        MAX_DESCRIPTION_CHARS, MAX_ID_CHARS, MAX_OFFERS, MAX_PRICE, MAX_SELECTORS, MAX_TITLE_CHARS,
        PRICE_STEP,
    },
    routing::{MAX_ANSWER_BYTES, RETRIES},
};

const PROVIDER: &str = "/v1/provider-network/providers/{provider_id}";

pub(crate) fn routes(network: &Network) -> Router {
    let text = Bytes::from(format!("{:#}\n", statement(&network.config, &network.public_url)));
    let answer = async || ([(CONTENT_TYPE, "application/json")], text);
    Router::new().route("/v1/provider-network/contract", get(answer))
}

fn statement(config: &Config, public_url: &str) -> Value {
    let minimum = config.payouts.sweep_min_minor;
    json!({
        "ok": true,
        "contract_version": "provider-network/v1",
        "product": config.name,
        "network": config.network,
        "summary": "You run a plain HTTP endpoint. This network sells what it does to agents, sends \
            you their paid calls, and pays you a share in USDC on Stellar.",
        "lifecycle": [
            "1. Register, and store the owner_secret. It is not shown again.",
            "2. You are pending, and get no calls. Run the self-test meanwhile.",
            "3. The operator activates you, once your payout_address can receive USDC.",
            "4. Paid calls arrive at your endpoint_url. Answer each with its output.",
            "5. The buyer is charged only for a delivered call, and your share is booked with it.",
            format!("6. A sweep pays you whenever {minimum} cents or more are available."),
        ],
        "registration": registration(config),
        "execution_contract": execution(config),
        "routing": routing(config),
        "economics": economics(config, public_url),
        "discovery": discovery(public_url),
        "operator_gated": [
            format!("status: POST {PROVIDER}/status with {{status, terms_version?}}"),
            format!("payouts: POST {PROVIDER}/payouts, then …/payouts/{{id}}/confirm or /cancel; \
                or …/payouts/execute, which sends the money too"),
            "sweep: POST /v1/provider-network/payouts/sweep; {dry_run: true} only reports",
            format!("removal: POST {PROVIDER}/remove"),
        ],
        "guidance": [
            "The same call can reach you twice. Remember each quote.quote_id, and repeat your answer.",
            "When you are too busy, answer 429 with Retry-After before doing any work.",
            "Failures cost you calls: they lower your rank, and a run of them takes you out.",
        ],
    })
}

fn registration(config: &Config) -> Value {
    let (terms, routing) = (&config.registration, &config.routing);
    let cap = terms.max_revenue_share_bps;
    let mut modes = vec!["operator-bearer: Authorization: Bearer, with a token from the operator"];
    if terms.open {
        modes.push("open: no token, within the rate limit and the cap on pending providers");
    }
    json!({
        "endpoint": "POST /v1/provider-network/register",
        "auth": {
            "modes": modes,
            "open_registration_enabled": terms.open,
            "rate_limit": { "requests": terms.rate_limit, "window_seconds": terms.rate_window_seconds },
            "max_pending": terms.max_pending,
            "note": "Only its owner_secret updates a provider. No token stands in for it.",
        },
        "updates": "A key that you leave out keeps its value. Changing endpoint_url, task_refs, \
            tool_names, integration_ids, revenue_share_bps or payout_address makes an active \
            provider pending again. Nothing else does.",
        "body": {
            "provider_id": format!("Optional. Up to {MAX_ID_CHARS} letters, digits, dots, hyphens \
                and underscores. Default: a random id."),
            "owner_secret": "Needed for an update.",
            "label": format!("Optional. A name for people, of up to {MAX_TITLE_CHARS} characters."),
            "endpoint_url": "Needed at first. The https URL that takes your calls.",
            "task_refs": format!("Up to {MAX_SELECTORS} task refs. This list and the next two must \
                not all be empty."),
            "tool_names": format!("Up to {MAX_SELECTORS} tools, compared with body.tool_name."),
            "integration_ids": format!("Up to {MAX_SELECTORS} integrations."),
            "revenue_share_bps": format!("Your share in basis points, from 0 to {cap}. Default {}.",
                terms.default_revenue_share_bps.min(cap)),
            "offers": format!("Optional. Up to {MAX_OFFERS} prices of your own; [] removes them. \
                Each has a tool_name or a task_ref that you declared, a title of up to \
                {MAX_TITLE_CHARS} characters, and a price_usd that is a multiple of {} up to {}. It \
                may add a description of up to {MAX_DESCRIPTION_CHARS} characters, an input_schema \
                and an output_schema.", PRICE_STEP.usdc(), MAX_PRICE.usdc()),
            "payout_address": "A Stellar G…, M… or C… address. Needed before activation.",
            "payout_network": format!("Optional. Only {} is accepted.", config.network),
            "payout_asset": "Optional. Only USDC is accepted.",
            "auth_token": "Optional. Sent to your endpoint as a bearer token, and stored encrypted. \
                null removes it.",
            "ens_name": "Optional. A .eth name of a-z, 0-9 and hyphens; null removes it. List your \
                endpoint's origin in its org.x402.origins text record. Put your payout_address in \
                its address record for coin type 148, or as a stellar: entry in org.x402.payto. \
                While both hold, receipts carry the name.",
            "timeout_ms": format!("Optional. How long one attempt may take. Default {}; more than \
                {max} counts as {max}.", routing.timeout_ms_default, max = routing.timeout_ms_max),
        },
        "response": {
            "ok": true,
            "provider_id": "Your id.",
            "status": "pending",
            "owner_secret": "prvown_…, at the first registration only.",
            "provider": "Your record, without secrets.",
        },
    })
}

fn execution(config: &Config) -> Value {
    let routing = &config.routing;
    json!({
        "description": "Each call is one JSON request to your endpoint_url.",
        "request": {
            "method": "POST",
            "headers": {
                "content-type": "application/json",
                "authorization": "Bearer and your auth_token, if you gave one",
            },
            "body": {
                "command": "A label for the call.",
                "task_ref": "The task ref that is invoked; adapter.mcp.invoke if the service names none.",
                "tasks": "A list that holds this one task.",
                "body": "{tool_name, arguments}, where arguments is the buyer's input.",
                "account_id": "The buyer.",
                "quote": "The call's price, and its quote_id.",
                "authorization_context": "{ok, verification_mode, wallet_id, age_seconds, \
                    payment_payload}: plain facts of the payment, and nothing that was signed.",
            },
        },
        "endpoint_policy": "The URL must be https, hold no credentials, and lead to a public \
            address. The address is checked at registration and on each connection. A redirect is \
            a failure.",
        "execution_budget": format!("A call has {} ms for all its attempts, at every provider \
            together. One attempt has {} ms at most.", routing.execution_budget_ms, routing.timeout_ms_max),
        "response": {
            "on_success": format!("Answer 2xx, in {MAX_ANSWER_BYTES} bytes at most, with the output in \
                result.output, output_payload or output. One that is no object reaches the buyer as \
                {{output}}. Any other 2xx delivers nothing: nobody is charged or paid, and nobody \
                else is tried."),
            "example_success_bodies": [
                r#"{"result": {"output": {"words": 2}}}"#,
                r#"{"output_payload": {"words": 2}}"#,
            ],
            "on_failure": "Answer with a status outside 2xx.",
            "failure_semantics": {
                "failover_safe_statuses": [408, 429, 503],
                "note": format!("These statuses, a refused connection, and a failed name lookup or TLS \
                    handshake mean that you did no work, so the call may go to another provider, or \
                    to you up to {RETRIES} more times. After any other failure you may have done it, \
                    so the call ends there, uncharged."),
            },
            "timeout_ms_default": routing.timeout_ms_default,
        },
    })
}

fn routing(config: &Config) -> Value {
    let routing = &config.routing;
    json!({
        "capability_matching": "Active providers are ranked by how they match: by tool first, then \
            by task ref, then by integration. Reputation decides between equals.",
        "health": {
            "description": "After unhealthy_threshold failures in a row you get no calls for the \
                cooldown. Then you get one, and delivering it makes you healthy. Answer bad input \
                with 400, 413 or 422: these leave your health as it is, and count against your \
                reputation once for each buyer until you next deliver.",
            "unhealthy_threshold": routing.unhealthy_threshold,
            "unhealthy_cooldown_ms": routing.unhealthy_cooldown_ms,
        },
        "reputation": {
            "description": "You start at 1. Each new outcome multiplies the weight of earlier ones \
                by recency_decay. Your record also shows the unweighted counts.",
            "routing_score": "(success + 2) / (success + failure + 2)",
            "recency_decay": routing.recency_decay,
        },
        "failover_max_candidates": routing.failover_max_candidates,
        "note": "Where the operator has pinned a target, it comes before registered providers, \
            except the one whose offer was bought.",
        "declared_tools": "Once you list tool_names, you get calls for no other tool. Where one of \
            the operator's providers serves a task ref, you get only the tools on it that you \
            listed. A call bought through your offer goes to you first.",
        "calls": "A call holds one task. Integration ids that begin with builtin. route nothing to \
            you, and you cannot register under an id of the operator's.",
    })
}

fn economics(config: &Config, public_url: &str) -> Value {
    json!({
        "pricing": format!("Your offer sets a call's price; without one, the operator's catalog \
            does. An x402 payment is raised to {} USDC if the price is lower. Credits are worth {} \
            USDC each, and a price is rounded up to whole credits. GET /v1/catalog lists your \
            offers under provider_offers.", config.min_payment_usd.usdc(), config.credits.value_usd.usdc()),
        "mcp_distribution": format!("An offer for a tool is also a tool of the MCP server at \
            {public_url}/mcp, listed after the network's own, unless one of those has its name."),
        "settlement": format!("Buyers pay in USDC on {}, over x402 or with prepaid credits, and \
            only for a call that was delivered. L402 and BOLT are not offered.", config.network),
        "revenue_share": "You earn revenue_share_bps / 10000 of your price or of what was \
            collected, whichever is less, in base units of 0.0000001 USDC. Each row shows \
            gross_atomic, provider_share_atomic and its settlement_basis.",
        "delivery_receipts": "The buyer gets a signed receipt (naxytra-delivery-receipt/1) with \
            your provider_id, the SHA-256 of the request and of your output, and the payment. It \
            says what was delivered, and nothing of its quality. The keys are at \
            GET /.well-known/delivery-receipt-keys.",
        "payouts": "Payouts are whole cents of USDC, and the rest stays in your balance. The \
            operator can also pay you below the sweep's minimum. Your books belong to your \
            registration: whoever takes your id after a removal starts from nothing.",
        "payout_sweep_min_minor": config.payouts.sweep_min_minor,
    })
}

fn discovery(public_url: &str) -> Value {
    json!({
        "authentication": "Send your owner_secret in x-provider-owner-secret, or as a bearer token.",
        "list": "GET /v1/provider-network/providers lists active providers with their health and \
            reputation. Pass next_after as ?after= for the next page.",
        "self": format!("GET {PROVIDER} shows one. Until you are active, it takes your secret."),
        "earnings": format!("GET {PROVIDER}/earnings shows its owner the payout_state, the settled \
            calls and the payouts."),
        "rotate_secret": format!("POST {PROVIDER}/rotate-secret gives its owner a new secret, and \
            ends the old one at once."),
        "name_check": format!("POST {PROVIDER}/name-check repeats the daily ENS check, once a minute \
            at most. The verdict is true (payee-bound), false (origin-not-listed, payto-not-listed, \
            name-expired, name-not-normalized) or inconclusive (resolution-failed, name-in-grace, \
            no-records, unsupported-name). An unreadable chain and off-chain records are inconclusive."),
        "self_test": format!("POST {PROVIDER}/self-test sends your endpoint an unpaid call with the \
            command provider.self_test, and keeps the outcome in last_self_test. An endpoint that \
            passes it is at {public_url}/providers/execute-reference.mjs."),
    })
}
