//! Being found: the Bazaar extension, OpenAPI, llms.txt and the page for people.

use axum::http::Request;
use serde_json::{Map, Value, json};
use stellar_agent_protocol::{
    Schema,
    x402::{self, PaymentRequired},
};
use stellar_agent_provider_kit::{Provider, Service, testing::Market};

use crate::world::{Call, Seller, World, echo, send};

fn with_example(service: Service) -> Service {
    service.example(json!({ "text": "it's <b>" }), json!({ "text": "it's <b>" }))
}

fn any_object(description: &str) -> Service {
    Service::new("echo", description, "0.01", async |input: Map<String, Value>, _| Ok(input))
}

#[tokio::test]
async fn the_bazaar_extension_describes_the_call_and_fits_its_own_schema() {
    let world = World::new().await;
    let by_reference = json!({
        "type": "object",
        "properties": { "text": { "$ref": "#/$defs/short" } },
        "$defs": { "short": { "type": "string", "maxLength": 9 } },
    });
    let seller = world.sell(with_example(echo().input_schema(by_reference))).await;
    let call = Call::new();
    let mut bazaar =
        call.unpaid(&seller).await.x402("payment-required")["extensions"]["bazaar"].take();
    assert_eq!(bazaar["info"]["input"]["body"]["text"], "it's <b>");
    assert_eq!(bazaar["info"]["output"]["example"]["text"], "it's <b>");

    // The facilitator is sent our own metadata, whatever the buyer echoes.
    call.paid(&seller, &world.payment().await).await.assert_job("succeeded", true);
    assert_eq!(world.facilitator.offers()[0]["paymentPayload"]["extensions"]["bazaar"], bazaar);

    let schema = Schema::compile(&bazaar["schema"]).unwrap();
    assert!(schema.validate(&bazaar["info"]).is_ok());
    bazaar["info"]["input"]["body"]["text"] = "far too long".into();
    assert!(schema.validate(&bazaar["info"]).is_err());
}

#[tokio::test]
async fn no_size_of_schema_or_text_pushes_a_header_past_4_kb() {
    let world = World::new().await;
    for (fields, example) in [(0, 0), (5, 0), (10, 0), (15, 100), (20, 400), (600, 0), (600, 9000)]
    {
        let properties: Map<_, _> =
            (0..fields).map(|n| (format!("field{n}"), json!({ "type": "string" }))).collect();
        let schema = json!({ "type": "object", "properties": properties });
        let example = json!({ "text": "é".repeat(example) });
        let service =
            any_object(&"長".repeat(1000)).input_schema(schema.clone()).output_schema(schema);
        let seller = world.sell(service.example(example.clone(), example)).await;

        let call = Call::new();
        let challenge: PaymentRequired =
            x402::decode_header(call.unpaid(&seller).await.header("payment-required")).unwrap();
        assert!(challenge.extensions.as_ref().unwrap().contains_key("bazaar"));
        let mut payment = world.payment().await;
        let signed = stellar_agent_chain::SignedPayment::decode(&payment.transaction).unwrap();
        let rpc =
            stellar_agent_chain::Rpc::new(world.devnet.rpc_url(), world.devnet.network()).unwrap();
        payment.transaction = signed.with_resources(&rpc).await.unwrap().to_base64();
        let echoed = x402::encode_header(&payment.payload().echoing(&challenge));
        assert!(echoed.len() + "payment-signature: ".len() < 4096, "{} bytes", echoed.len());

        let paid =
            send(call.request(&seller).header("payment-signature", echoed), call.input.clone())
                .await;
        paid.assert_job("succeeded", true);
        let refused = Call::new().paid(&seller, &payment).await;
        let head: usize =
            refused.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
        assert!(refused.status == 402 && head < 3500, "{head} bytes");
    }
}

#[tokio::test]
async fn openapi_and_llms_txt_agree_with_the_manifest() {
    let world = World::new().await;
    let recursive = json!({ "type": "object", "properties": { "child": { "$ref": "#" } } });
    let seller =
        world.sell(any_object("First line.\n# Not a heading").input_schema(recursive)).await;
    let get = async |path| send(Request::get(format!("{}{path}", seller.url)), "").await;

    let openapi = get("/openapi.json").await;
    assert_eq!(
        (openapi.header("access-control-allow-origin"), &openapi.body["openapi"]),
        ("*", &json!("3.1.0"))
    );
    let create = &openapi.body["paths"]["/services/echo/jobs"]["post"];
    assert_eq!(create["operationId"], "echo");
    let price = json!({ "mode": "fixed", "currency": "USD", "amount": "0.01" });
    assert_eq!(create["x-payment-info"], json!({ "price": price, "protocols": [{ "x402": {} }] }));
    assert!(create["requestBody"]["content"]["application/json"]["schema"]["$id"].is_string());
    assert_eq!(
        openapi.body["paths"]["/jobs/{jobId}/result"]["get"]["security"],
        json!([{ "jobToken": [] }])
    );

    let llms = get("/llms.txt").await;
    assert_eq!(llms.header("content-type"), "text/plain; charset=utf-8");
    let text = str::from_utf8(&llms.bytes).unwrap();
    assert!(
        text.starts_with("# Test\n") && text.contains(seller.provider.manifest_url()),
        "{text}"
    );
    assert!(text.contains("\n\n    stellar-pay pay "), "{text}");
    assert!(
        text.contains("0.01 USDC, charged before the work starts. First line. # Not a heading\n"),
        "{text}"
    );
}

#[tokio::test]
async fn the_documents_can_be_left_to_the_app() {
    let world = World::new().await;
    let listing = |url: &str| world.listing(url, [echo()]).discovery_documents(false);
    let own = axum::Router::new().route("/llms.txt", axum::routing::get(async || "mine"));
    let seller =
        Seller::start(world.settings(), listing, |it: &Provider| own.merge(it.router())).await;
    assert_eq!(send(Request::get(format!("{}/llms.txt", seller.url)), "").await.bytes, "mine");
}

#[tokio::test]
async fn the_page_shows_prices_and_a_command_and_text_stays_text() {
    let world = World::new().await;
    let seller = world.sell(with_example(any_object("<script>alert(1)</script>"))).await;
    let page = send(Request::get(&seller.url), "").await;
    let html = str::from_utf8(&page.bytes).unwrap();
    assert!(
        html.contains("0.01 USDC") && !html.contains("<script>") && !html.contains("<b>"),
        "{html}"
    );

    let command = |nth: usize| {
        let command = html.split("<pre>").nth(nth).unwrap().split_once("</pre>").unwrap().0;
        let command = [("&#34;", "\""), ("&#39;", "'"), ("&#60;", "<"), ("&#62;", ">")]
            .iter()
            .fold(command.to_owned(), |text, (entity, character)| text.replace(entity, character));
        shlex::split(&command).unwrap()
    };
    let (url, input) = (seller.provider.manifest_url(), r#"{"text":"it's <b>"}"#);
    assert_eq!(command(1), ["stellar-pay", "pay", url, "echo", input, "--dev"]);
    let words = command(2);
    assert_eq!(words[2], format!("{}/services/echo/jobs", seller.url));
    assert_eq!(words[6], input);
}

#[tokio::test]
async fn a_users_own_test_sees_failures_as_errors() {
    let market = Market::start([crate::world::on_success(echo())]).await.unwrap();
    let failure = market.call("echo", json!({ "text": "explain" })).await.unwrap_err();
    assert!(failure.to_string().contains("Only English"), "{failure}");
    assert_eq!(market.earnings().units(), 0);
}
