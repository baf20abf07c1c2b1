//! What Prometheus sees.

use stellar_agent_protocol::x402::reason;

use super::*;
use crate::support::PRICE;

#[tokio::test]
async fn metrics_count_verdicts_and_the_fees_that_the_ledger_took() {
    let operator = Operator::new().await;
    let mut command = operator.serve("--dev --channels 2 --metrics-addr 127.0.0.1:0");
    let mut running = operator.start(command.stderr(Stdio::piped())).await;
    let mut log = BufReader::new(running.child.stderr.take().unwrap()).lines();
    let url = loop {
        let line = log.next_line().await.unwrap().unwrap();
        if let Some((_, url)) = line.split_once("metrics at ") {
            break url.to_owned();
        }
    };

    let (funds, payment) = (operator.xlm(), operator.payment(PRICE).await);
    let unaffordable = operator.payment(BUYERS_FUNDS.checked_add(PRICE).unwrap()).await;
    running.call("/verify", None, &payment).await;
    running.call("/verify", None, &unaffordable).await;
    assert_eq!(operator.closing(running.settle(&payment)).await["success"], true);

    let request = http::Request::get(url).body(Bytes::new()).unwrap();
    let limits = Limits { deadline: Duration::from_secs(120), max_body: 1 << 20 };
    let page = HttpClient::trusted().send(request, limits).await.unwrap().into_body();
    let page = str::from_utf8(&page).unwrap();
    for sample in [
        "channels 2".to_owned(),
        r#"verify_total{result="ok"} 1"#.to_owned(),
        format!(r#"verify_total{{result="{}"}} 1"#, reason::SIMULATION_FAILED),
        r#"settle_total{result="ok"} 1"#.to_owned(),
        r#"transactions_total{outcome="landed"} 1"#.to_owned(),
        "settle_seconds_count 1".to_owned(),
        format!("fees_stroops_total {}", funds - operator.xlm()),
    ] {
        assert!(page.contains(&format!("\nfacilitator_{sample}\n")), "no {sample} in {page}");
    }
    assert!(!page.contains(&*operator.source.expose_secret()));
}
