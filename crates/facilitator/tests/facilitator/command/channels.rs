//! Creating channels from one key, and merging them back.

use stellar_agent_chain::{Rpc, TransactionBuilder, operation};
use stellar_agent_protocol::Timestamp;

use super::*;
use crate::support::PRICE;

#[tokio::test]
async fn one_key_sets_everything_up_and_a_merge_returns_the_xlm() {
    let operator = Operator::new().await;
    let funds = operator.xlm();
    let running = operator.start(&mut operator.serve("--dev --channels 3")).await;
    assert_eq!(operator.channels(), [XLM; 3]);
    let verdict = operator.closing(running.settle(&operator.payment(PRICE).await)).await;
    assert_eq!(verdict["transaction"], operator.devnet.transfers()[0].hash.to_string());
    assert_eq!(operator.channels(), [XLM; 3]);
    operator.run(&mut operator.merge()).await.assert_failed(1, "stop it first");
    operator.run(&mut operator.serve("--dev")).await.assert_failed(1, "stop it first");
    running.stop().await;

    let before = operator.xlm();
    operator.start(&mut operator.serve("--dev --channels 3")).await.stop().await;
    assert_eq!(operator.xlm(), before);
    operator.start(&mut operator.serve("--dev --channels 21")).await.stop().await;
    assert_eq!(operator.xlm(), before - 18 * (XLM + 100));
    operator.start(&mut operator.serve("--dev --channels 1")).await.stop().await;

    operator.run(operator.merge().args(["--data", "elsewhere"])).await.assert_failed(1, "--data");
    let merged = operator.run(&mut operator.merge()).await.json();
    assert_eq!((&merged["merged"], &merged["returnedStroops"]), (&21.into(), &(21 * XLM).into()));
    assert!(operator.channels().is_empty());
    let settlement_fee = funds - before - 3 * (XLM + 100);
    assert_eq!(operator.xlm(), funds - settlement_fee - 2 * 21 * 100);
    assert_eq!(operator.run(&mut operator.merge()).await.json()["merged"], 0);
}

#[tokio::test]
async fn a_set_up_that_was_killed_goes_on_and_pays_for_each_channel_once() {
    let operator = Operator::new().await;
    let funds = operator.xlm();
    let mut killed = operator.serve("--dev --channels 130").spawn().unwrap();
    operator.devnet.wait_for_pending(1).await;
    killed.kill().await.unwrap();

    // The first batch is still queued when the next run signs its own.
    let mut command = operator.serve("--dev --channels 130");
    let mut resumed = command.stderr(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(resumed.stderr.take().unwrap()).lines();
    while !log.next_line().await.unwrap().unwrap().contains("creating 100") {}
    let mut stdout = BufReader::new(resumed.stdout.take().unwrap()).lines();
    assert!(operator.closing(stdout.next_line()).await.unwrap().is_some());
    assert_eq!(operator.channels(), [XLM; 130]);
    assert_eq!(operator.xlm(), funds - 130 * (XLM + 100));
}

#[tokio::test]
async fn pubnet_spends_nothing_without_a_yes() {
    let operator = Operator::on(Network::Pubnet).await;
    let funds = operator.xlm();
    operator.run(&mut operator.serve("--dev")).await.assert_failed(2, "refused on pubnet");
    let unasked = operator.run(&mut operator.serve("--open --channels 2")).await;
    unasked.assert_failed(1, "--yes");
    unasked.assert_failed(1, "takes 2 XLM");
    unasked.assert_failed(1, "at most 0.002 XLM");
    assert_eq!((operator.xlm(), operator.devnet.pending()), (funds, 0));

    operator.start(&mut operator.serve("--open --channels 2 --yes")).await.stop().await;
    assert_eq!(operator.channels(), [XLM; 2]);
    operator.start(&mut operator.serve("--open --channels 2")).await.stop().await;
}

#[tokio::test]
async fn pubnet_has_no_default_rpc() {
    let operator = Operator::on(Network::Pubnet).await;
    let refused = operator.run(operator.serve("--open --yes").env_remove("STELLAR_RPC_URL")).await;
    refused.assert_failed(2, "stellar:pubnet needs --rpc");
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn at_a_terminal_pubnet_asks_before_it_spends() {
    use tokio::io::AsyncWriteExt;

    let operator = Operator::on(Network::Pubnet).await;
    let serve = operator.serve("--open --channels 2");
    let serve = serve.as_std();
    let words = [serve.get_program()].into_iter().chain(serve.get_args());
    let line: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
    for (answer, last_words, channels) in [("\n", "declined", 0), ("y\n", "listening", 2)] {
        let mut terminal = Command::new("script");
        terminal.args(["-qec", &format!("exec {}", line.join(" ")), "/dev/null"]).env_clear();
        terminal.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
        terminal.current_dir(operator.data.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = terminal.kill_on_drop(true).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(answer.as_bytes()).await.unwrap();
        let mut screen = BufReader::new(child.stdout.take().unwrap()).lines();
        let shown =
            async { while !screen.next_line().await.unwrap().unwrap().contains(last_words) {} };
        operator.closing(shown).await;
        assert_eq!(operator.channels().len(), channels);

        // Killing `script` would leave the facilitator running, so it gets a Ctrl-C.
        let is_serving = channels > 0;
        if is_serving {
            child.stdin.as_mut().unwrap().write_all(b"\x03").await.unwrap();
        }
        assert_eq!(child.wait().await.unwrap().success(), is_serving);
    }
}

#[tokio::test]
async fn a_source_without_enough_xlm_is_told_how_much() {
    let mut operator = Operator::new().await;
    let rpc = Rpc::new(operator.devnet.rpc_url(), NETWORK).unwrap();
    let rich = std::mem::replace(&mut operator.source, Keypair::random());
    operator.run(&mut operator.serve("--dev")).await.assert_failed(1, "send it XLM first");

    let sequence = rpc.account(rich.account()).await.unwrap().unwrap().next_sequence();
    let gift = operation::create_account(operator.source.account(), 5 * XLM);
    let builder = TransactionBuilder::new(rich.account(), sequence, Timestamp::MAX).operation(gift);
    rpc.send_transaction(builder.sign(NETWORK, &[&rich]).await.unwrap().envelope()).await.unwrap();
    operator.devnet.close_ledger();
    let refused = operator.run(&mut operator.serve("--dev --channels 4")).await;
    refused.assert_failed(1, "has 5 XLM but needs 5.004 XLM");
}
