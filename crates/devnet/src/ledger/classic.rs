//! The classic operations that a wallet needs.
#![expect(clippy::result_large_err, reason = "success and failure are the same XDR type")]

use stellar_xdr::{
    AccountId, AccountMergeResult, Asset, ChangeTrustAsset, ChangeTrustOp, ChangeTrustResult,
    ClaimAtom, ClaimOfferAtom, ContractEvent, CreateAccountOp, CreateAccountResult,
    InvokeHostFunctionResult, LedgerEntryData, Memo, MuxedAccount, OperationBody, OperationResult,
    OperationResultTr, PathPaymentStrictReceiveOp, PathPaymentStrictReceiveResult,
    PathPaymentStrictReceiveResultSuccess, PathPaymentStrictSendOp, PathPaymentStrictSendResult,
    PathPaymentStrictSendResultSuccess, PaymentOp, PaymentResult, SimplePaymentResult,
    TrustLineEntry, VecM,
};

use super::{
    accounts::{self, Unmovable},
    events,
    rules::{Rules, XLM_PER_USDC},
    state::Draft,
};
use crate::codec;

/// The result an operation has before it runs: `Ok` if it is well formed and supported.
pub fn check(body: &OperationBody, source: &AccountId) -> Result<OperationResult, OperationResult> {
    macro_rules! verdict {
        ($valid:expr, $operation:ident, $result:ident) => {
            match $valid {
                true => Ok(OperationResultTr::$operation($result::default())),
                false => Err(OperationResultTr::$operation($result::Malformed)),
            }
        };
    }
    let all_valid = |from, path: &[Asset], to| [from, to].into_iter().chain(path).all(is_valid);
    let verdict = match body {
        OperationBody::CreateAccount(op) => verdict!(
            op.starting_balance >= 0 && op.destination != *source,
            CreateAccount,
            CreateAccountResult
        ),
        OperationBody::AccountMerge(into) => {
            verdict!(into.clone().account_id() != *source, AccountMerge, AccountMergeResult)
        }
        OperationBody::Payment(op) => {
            verdict!(op.amount > 0 && is_valid(&op.asset), Payment, PaymentResult)
        }
        OperationBody::ChangeTrust(op) => {
            let asset = trusted_asset(op).ok_or(OperationResult::OpNotSupported)?;
            let is_foreign = accounts::issuer(&asset).is_some_and(|issuer| issuer != source);
            verdict!(
                op.limit >= 0 && is_foreign && is_valid(&asset),
                ChangeTrust,
                ChangeTrustResult
            )
        }
        OperationBody::PathPaymentStrictSend(op) => verdict!(
            op.send_amount.min(op.dest_min) > 0
                && all_valid(&op.send_asset, &op.path, &op.dest_asset),
            PathPaymentStrictSend,
            PathPaymentStrictSendResult
        ),
        OperationBody::PathPaymentStrictReceive(op) => verdict!(
            op.send_max.min(op.dest_amount) > 0
                && all_valid(&op.send_asset, &op.path, &op.dest_asset),
            PathPaymentStrictReceive,
            PathPaymentStrictReceiveResult
        ),
        OperationBody::InvokeHostFunction(_) => {
            verdict!(true, InvokeHostFunction, InvokeHostFunctionResult)
        }
        _ => return Err(OperationResult::OpNotSupported),
    };
    verdict.map(OperationResult::OpInner).map_err(OperationResult::OpInner)
}

/// Names what the devnet lacks.
pub fn unsupported(body: &OperationBody) -> String {
    let detail = match body {
        OperationBody::ChangeTrust(_) => " for pool shares",
        _ => "",
    };
    format!("the devnet does not support the operation {}{detail}", body.name())
}

fn is_valid(asset: &Asset) -> bool {
    let (code, shortest) = match asset {
        Asset::Native => return true,
        Asset::CreditAlphanum4(credit) => (&credit.asset_code.0[..], 1),
        Asset::CreditAlphanum12(credit) => (&credit.asset_code.0[..], 5),
    };
    let length = code.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    length >= shortest && code[length..].iter().all(|byte| *byte == 0)
}

fn trusted_asset(op: &ChangeTrustOp) -> Option<Asset> {
    match &op.line {
        ChangeTrustAsset::Native => Some(Asset::Native),
        ChangeTrustAsset::CreditAlphanum4(it) => Some(Asset::CreditAlphanum4(it.clone())),
        ChangeTrustAsset::CreditAlphanum12(it) => Some(Asset::CreditAlphanum12(it.clone())),
        ChangeTrustAsset::PoolShare(_) => None,
    }
}

/// The three payment results spell these failures alike, but share no type.
macro_rules! payment_failure {
    ($result:ident) => {
        |why| match why {
            Unmovable::Underfunded => $result::Underfunded,
            Unmovable::SourceHasNoTrustline => $result::SrcNoTrust,
            Unmovable::NoDestination => $result::NoDestination,
            Unmovable::NoTrustline => $result::NoTrust,
            Unmovable::LineFull => $result::LineFull,
        }
    };
}

/// One operation being applied. After a failure the caller rolls the draft back.
pub struct Application<'a> {
    pub rules: &'a Rules,
    pub draft: &'a mut Draft,
    pub source: &'a AccountId,
    pub memo: &'a Memo,
    pub events: Vec<ContractEvent>,
}

impl Application<'_> {
    pub fn run(&mut self, body: &OperationBody) -> Result<OperationResult, OperationResult> {
        fn wrap<T>(
            result: Result<T, T>,
            kind: fn(T) -> OperationResultTr,
        ) -> Result<OperationResult, OperationResult> {
            let inner = |result| OperationResult::OpInner(kind(result));
            result.map(inner).map_err(inner)
        }
        use {OperationBody as Op, OperationResultTr as Kind};
        match body {
            Op::CreateAccount(op) => wrap(self.create_account(op), Kind::CreateAccount),
            Op::AccountMerge(into) => wrap(self.merge(into), Kind::AccountMerge),
            Op::Payment(op) => wrap(self.payment(op), Kind::Payment),
            Op::ChangeTrust(op) => wrap(self.change_trust(op), Kind::ChangeTrust),
            Op::PathPaymentStrictSend(op) => wrap(self.send(op), Kind::PathPaymentStrictSend),
            Op::PathPaymentStrictReceive(op) => {
                wrap(self.receive(op), Kind::PathPaymentStrictReceive)
            }
            _ => Err(OperationResult::OpNotSupported),
        }
    }

    fn create_account(
        &mut self,
        op: &CreateAccountOp,
    ) -> Result<CreateAccountResult, CreateAccountResult> {
        if accounts::account(&self.draft.entries, &op.destination).is_some() {
            return Err(CreateAccountResult::AlreadyExist);
        }
        if op.starting_balance < accounts::reserve(0) {
            return Err(CreateAccountResult::LowReserve);
        }
        let debited = self.draft.debit(self.source, &Asset::Native, op.starting_balance);
        debited.map_err(|_| CreateAccountResult::Underfunded)?;
        self.draft.create_account(&op.destination, op.starting_balance);
        self.emit_delivery(&Asset::Native, &op.destination.clone().into(), op.starting_balance);
        Ok(CreateAccountResult::Success)
    }

    fn merge(&mut self, into: &MuxedAccount) -> Result<AccountMergeResult, AccountMergeResult> {
        let (entries, destination) = (&self.draft.entries, into.clone().account_id());
        accounts::account(entries, &destination).ok_or(AccountMergeResult::NoAccount)?;
        let source =
            accounts::account(entries, self.source).ok_or(AccountMergeResult::NoAccount)?;
        let (key, balance) = (source.to_key().into(), source.balance);
        if source.num_sub_entries > 0 {
            return Err(AccountMergeResult::HasSubEntries);
        }
        // Created again in this ledger, the account would repeat its sequence numbers.
        if source.seq_num >= self.draft.starting_sequence() {
            return Err(AccountMergeResult::SeqnumTooFar);
        }
        let credited = self.draft.credit(&destination, &Asset::Native, balance);
        credited.map_err(|_| AccountMergeResult::DestFull)?;
        self.draft.remove(&key);
        self.emit_delivery(&Asset::Native, into, balance);
        Ok(AccountMergeResult::Success(balance))
    }

    fn payment(&mut self, op: &PaymentOp) -> Result<PaymentResult, PaymentResult> {
        self.deliver((&op.asset, op.amount), (&op.asset, op.amount), &op.destination)
            .map_err(payment_failure!(PaymentResult))?;
        Ok(PaymentResult::Success)
    }

    fn change_trust(&mut self, op: &ChangeTrustOp) -> Result<ChangeTrustResult, ChangeTrustResult> {
        let asset = trusted_asset(op).ok_or(ChangeTrustResult::Malformed)?;
        let entries = &self.draft.entries;
        match accounts::trustline(entries, self.source, &asset).cloned() {
            Some(line) if op.limit < line.balance => return Err(ChangeTrustResult::InvalidLimit),
            Some(line) if op.limit == 0 => {
                self.draft.remove(&line.to_key().into());
                self.draft.update_account(self.source, |account| account.num_sub_entries -= 1);
            }
            Some(line) => {
                let line = TrustLineEntry { limit: op.limit, ..line };
                self.draft.put(LedgerEntryData::Trustline(line), None);
            }
            None if op.limit == 0 => return Err(ChangeTrustResult::InvalidLimit),
            None => {
                let issuer = accounts::issuer(&asset).and_then(|id| accounts::account(entries, id));
                issuer.ok_or(ChangeTrustResult::NoIssuer)?;
                accounts::account(entries, self.source)
                    .filter(|it| it.balance >= accounts::reserve(it.num_sub_entries + 1))
                    .ok_or(ChangeTrustResult::LowReserve)?;
                self.draft.create_trustline(self.source, &asset, op.limit);
            }
        }
        Ok(ChangeTrustResult::Success)
    }

    fn send(
        &mut self,
        op: &PathPaymentStrictSendOp,
    ) -> Result<PathPaymentStrictSendResult, PathPaymentStrictSendResult> {
        use PathPaymentStrictSendResult as Outcome;
        let price = self.price(&op.send_asset, &op.path, &op.dest_asset);
        let received = op.send_amount / price.ok_or(Outcome::TooFewOffers)?;
        if received < op.dest_min {
            return Err(Outcome::UnderDestmin);
        }
        let (offers, last) = self
            .deliver((&op.send_asset, op.send_amount), (&op.dest_asset, received), &op.destination)
            .map_err(payment_failure!(Outcome))?;
        Ok(Outcome::Success(PathPaymentStrictSendResultSuccess { offers, last }))
    }

    fn receive(
        &mut self,
        op: &PathPaymentStrictReceiveOp,
    ) -> Result<PathPaymentStrictReceiveResult, PathPaymentStrictReceiveResult> {
        use PathPaymentStrictReceiveResult as Outcome;
        let price = self.price(&op.send_asset, &op.path, &op.dest_asset);
        let sent = op.dest_amount.checked_mul(price.ok_or(Outcome::TooFewOffers)?);
        let sent = sent.filter(|sent| *sent <= op.send_max).ok_or(Outcome::OverSendmax)?;
        let (offers, last) = self
            .deliver((&op.send_asset, sent), (&op.dest_asset, op.dest_amount), &op.destination)
            .map_err(payment_failure!(Outcome))?;
        Ok(Outcome::Success(PathPaymentStrictReceiveResultSuccess { offers, last }))
    }

    /// Units of `from` per unit of `to`. The only offer is the issuer's, of USDC for XLM.
    fn price(&self, from: &Asset, path: &[Asset], to: &Asset) -> Option<i64> {
        let mut hops: Vec<_> = [from].into_iter().chain(path).chain([to]).collect();
        hops.dedup();
        match hops[..] {
            [_] => Some(1),
            [Asset::Native, bought] if *bought == self.rules.usdc => Some(XLM_PER_USDC),
            _ => None,
        }
    }

    fn deliver(
        &mut self,
        (sent_asset, sent): (&Asset, i64),
        (asset, amount): (&Asset, i64),
        to: &MuxedAccount,
    ) -> Result<(VecM<ClaimAtom>, SimplePaymentResult), Unmovable> {
        let destination = to.clone().account_id();
        self.draft.credit(&destination, asset, amount)?;
        self.draft.debit(self.source, sent_asset, sent)?;
        let mut offers = Vec::new();
        if sent_asset != asset {
            let (rules, seller) = (self.rules, &self.rules.usdc_issuer);
            self.draft.credit(seller, sent_asset, sent)?;
            let trade = |asset, from, to: &AccountId, amount| {
                events::movement(rules, asset, from, &to.clone().into(), amount, &Memo::None)
            };
            self.events.push(trade(sent_asset, self.source, seller, sent));
            self.events.push(trade(asset, seller, self.source, amount));
            offers.push(ClaimAtom::OrderBook(ClaimOfferAtom {
                seller_id: seller.clone(),
                offer_id: 1,
                asset_sold: asset.clone(),
                amount_sold: amount,
                asset_bought: sent_asset.clone(),
                amount_bought: sent,
            }));
        }
        self.emit_delivery(asset, to, amount);
        Ok((codec::list(offers), SimplePaymentResult { destination, asset: asset.clone(), amount }))
    }

    fn emit_delivery(&mut self, asset: &Asset, to: &MuxedAccount, amount: i64) {
        self.events.push(events::movement(self.rules, asset, self.source, to, amount, self.memo));
    }
}
