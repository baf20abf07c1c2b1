use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A store with one request for each of `owners`, all found at second 0.
async fn store_with(owners: &[u8]) -> Store {
    let store = Store::open(&Location::Memory).await.unwrap();
    for (position, owner) in (0u8..).zip(owners) {
        let mut request = Request::new(Digest([position; 32]), at(0));
        request.owner = Some(Address::Account([*owner; 32]));
        store.insert(position.into(), request).await.unwrap();
    }
    store
}

#[tokio::test]
async fn owners_take_turns_and_each_is_served_oldest_first() {
    let store = store_with(&[1, 1, 1, 1, 2, 2, 3]).await;
    assert_eq!(store.next_position().await.unwrap(), 7);
    let mut served = Vec::new();
    for second in 1.. {
        let Some(mut request) = store.line(at(second), 1).await.unwrap().pop() else { break };
        served.push(request.hash.0[0]);
        request.refuse("done");
        store.end_turn(&request, at(second)).await.unwrap();
    }
    assert_eq!(served, [0, 4, 6, 1, 5, 2, 3]);
}

#[tokio::test]
async fn a_request_that_waits_holds_up_no_other_and_newcomers_queue_behind_it() {
    let store = store_with(&[1, 1]).await;
    let line = async |second| {
        let line = store.line(at(second), 10).await.unwrap();
        line.iter().map(|request| request.hash.0[0]).collect::<Vec<_>>()
    };
    let mut first = store.get(Digest([0; 32])).await.unwrap().unwrap();
    first.wait_until(at(60), "not up yet");
    store.end_turn(&first, at(1)).await.unwrap();
    assert_eq!(line(59).await, [1]);

    store.insert(2, Request::new(Digest([2; 32]), at(61))).await.unwrap();
    assert_eq!(line(61).await, [0, 2]);
}

#[tokio::test]
async fn a_request_is_read_back_whole_and_an_answer_is_final() {
    let store = store_with(&[1]).await;
    let mut request = store.get(Digest([0; 32])).await.unwrap().unwrap();
    let receipt = Digest([9; 32]);
    (request.agent_id, request.asked_url) = (Some(3), Some("https://a.test/m".into()));
    request.publish(receipt, at(5));
    request.sent = Some(Sent { envelope: "AAAA".into(), since_ledger: 12 });
    store.save(&request).await.unwrap();
    assert_eq!(store.next_to_publish(at(5)).await.unwrap().as_ref(), Some(&request));
    assert!(!store.is_anchored(receipt).await.unwrap());

    let stale = request.clone();
    request.answered_with(receipt);
    store.save(&request).await.unwrap();
    store.save(&stale).await.unwrap();
    assert_eq!(store.next_to_publish(at(5)).await.unwrap(), None);
    assert!(store.is_anchored(receipt).await.unwrap());
}

#[tokio::test]
async fn the_daily_limit_holds_under_a_race_and_rolls() {
    let store = store_with(&[]).await;
    let payee = Payee { address: Address::Account([1; 32]), is_wallet: false };
    let amount = Amount::from_units(30);
    let spend = Spend { request: Digest([0; 32]), payee, amount };
    let reserve = |second| store.reserve(spend, Amount::from_units(100), at(second));

    let raced = futures_util::future::try_join_all((0..10).map(|_| reserve(10))).await.unwrap();
    assert_eq!(raced.into_iter().filter(|&reserved| reserved).count(), 3);
    assert!(!reserve(86_409).await.unwrap());
    assert!(reserve(86_410).await.unwrap());

    assert_eq!(store.last_paid(payee, spend.request).await.unwrap(), None);
    assert_eq!(store.last_paid(payee, Digest([1; 32])).await.unwrap(), Some(at(86_410)));
    let wallet = Payee { is_wallet: true, ..payee };
    assert_eq!(store.last_paid(wallet, Digest([1; 32])).await.unwrap(), None);
}
