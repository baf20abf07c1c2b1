//! Getting a yes for a payment: at once, or later from the owner with `approve`.

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;
use stellar_agent_payment_client::{
    ApprovalId, Approved, Decision, PaymentClient, Quote, RequestPreview, Terms, Wallet,
    WalletError,
};

use super::output::{self, fields, log, one_line, print, print_json, table, usdc};
use super::{Session, prompt};

/// Enough to recognise an input, and too little to scroll the price off the screen.
const INPUT_CHARS: usize = 400;
const NAME_CHARS: usize = 200;
const PURPOSE: &str = "approve this payment";

const EXAMPLES: &str = "\
Examples:
  stellar-pay approve                 # the payments that wait for you
  stellar-pay approve 3f9a1c07be52    # then make the same call again, within 15 minutes";

/// Approve one call that an agent asked to pay for
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Approve {
    /// The request [default: list those that wait]
    id: Option<ApprovalId>,
    /// Answer yes to the question. The owner's passphrase is still needed, if one is set
    #[arg(long, short, requires = "id")]
    yes: bool,
}

/// The terms, with what a stranger chose first and the money last, next to the question.
pub fn terms(terms: &Terms, input: &str) -> String {
    let seller = [
        ("Service", one_line(&terms.service, NAME_CHARS)),
        ("Provider", one_line(&terms.provider, NAME_CHARS)),
        ("URL", one_line(&terms.manifest_url, NAME_CHARS)),
    ];
    let sent = match serde_json::from_str(input) {
        Ok(preview) if terms.is_resource() => request(&preview),
        _ => vec![("Input", excerpt(input, input.len()))],
    };
    let money = [
        ("Price", usdc(terms.price)),
        ("Charge", output::charge(terms.charge).to_owned()),
        ("Payee", terms.pay_to.to_string()),
        ("Network", output::network(terms.network).to_owned()),
    ];
    fields(seller.into_iter().chain(sent).chain(money))
}

fn request(preview: &RequestPreview) -> Vec<(&'static str, String)> {
    let (query, headers) =
        (preview.query.as_deref().unwrap_or_default(), preview.headers.join(", "));
    let parts = [
        ("Query", query, query.len()),
        ("Headers", &headers, headers.len()),
        ("Body", &preview.body, preview.body_bytes),
    ];
    let sent = parts.into_iter().filter(|&(.., bytes)| bytes > 0);
    sent.map(|(label, text, bytes)| (label, excerpt(text, bytes))).collect()
}

/// The start of a text of `bytes` bytes, and its size if there is more.
fn excerpt(text: &str, bytes: usize) -> String {
    let start = one_line(text, INPUT_CHARS);
    match text.chars().nth(INPUT_CHARS) {
        Some(_) => format!("{start} ({bytes} bytes in all)"),
        None => start,
    }
}

/// Holds the quote to the policy, and asks whoever must be asked. `yes` is `--yes`.
pub async fn obtain(
    session: &Session,
    wallet: &Wallet,
    client: &PaymentClient,
    quote: Quote,
    yes: bool,
) -> Result<Approved> {
    if client.assess(&quote).await? == Decision::Automatic {
        return Ok(quote.approve_automatically());
    }
    let quote = match client.approved_earlier(quote).await {
        Ok(approved) => return Ok(approved),
        Err(quote) => quote,
    };
    // With no terminal these lines go to a log, and a request's query or body may hold a key.
    let input =
        if prompt::has_terminal() { quote.input_to_approve() } else { quote.input().to_owned() };
    log(terms(quote.terms(), &input));
    if wallet.has_passphrase().await? && !session.can_reach_owner() {
        let id = wallet.request_approval(&quote).await?;
        bail!(
            "nothing was paid: this price needs the owner's approval; the owner can run \
             `stellar-pay approve {id}` in a terminal, and then this command pays once"
        );
    }
    ask(&format!("Pay {}?", usdc(quote.terms().price)), yes)?;
    Ok(match session.owner(wallet, PURPOSE).await? {
        Some(owner) => quote.approve_as(&owner),
        None => quote.approve(),
    })
}

fn ask(question: &str, yes: bool) -> Result<()> {
    ensure!(
        yes || prompt::has_terminal(),
        "nothing was paid: there is no terminal to ask on; add --yes to accept these terms"
    );
    ensure!(yes || prompt::confirm(question)?, "declined; nothing was paid");
    Ok(())
}

impl Approve {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        let Some(id) = self.id else { return list(&wallet, session.json).await };
        let request = wallet.approval(id).await?.ok_or(WalletError::UnknownApproval(id))?;
        log(terms(&request.terms, &request.input));
        ask(&format!("Approve one payment of {}?", usdc(request.terms.price)), self.yes)?;
        wallet.grant(id, session.owner(&wallet, PURPOSE).await?.as_ref()).await?;
        if session.json {
            return print_json(&json!({ "id": id, "terms": request.terms, "isGranted": true }));
        }
        print("Approved. The same call can now be paid, once.")
    }
}

async fn list(wallet: &Wallet, json: bool) -> Result<()> {
    let waiting = wallet.pending_approvals().await?;
    if json {
        return print_json(&waiting);
    }
    if waiting.is_empty() {
        log("No payment is waiting for approval.");
        return Ok(());
    }
    let rows = waiting.iter().map(|request| {
        let Terms { price, service, manifest_url, .. } = &request.terms;
        [request.id.to_string(), usdc(*price), one_line(service, 30), output::host(manifest_url)]
    });
    print(table(["REQUEST", "PRICE", "SERVICE", "HOST"], rows))
}
