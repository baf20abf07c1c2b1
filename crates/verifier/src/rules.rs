//! Every rule that the verifier can report, in words, with its fix.

use std::fmt;

macro_rules! rules {
    ($($variant:ident $id:literal $words:literal => $fix:literal)+) => {
        /// A rule of Provider Standard v1. Those without an id are cited by their section.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Rule {
            $(#[doc = $words] $variant,)+
        }

        impl Rule {
            /// Every rule.
            pub const ALL: [Self; [$($id),+].len()] = [$(Self::$variant),+];

            /// Its id, such as `P4`, or its section, such as `§5.5`. Rules may share a section.
            pub const fn id(self) -> &'static str {
                match self { $(Self::$variant => $id,)+ }
            }

            /// What it asks of a provider.
            pub const fn in_words(self) -> &'static str {
                match self { $(Self::$variant => $words,)+ }
            }

            /// What to change when it is broken.
            pub const fn fix(self) -> &'static str {
                match self { $(Self::$variant => $fix,)+ }
            }
        }
    };
}

rules! {
    M1 "M1" "The manifest is served over HTTPS, with status 200 and as application/json."
        => "Serve the file at this URL with Content-Type: application/json. For a server on your own machine, pass --dev."
    M3 "M3" "The manifest comes without a redirect, and is at most 256 KiB of UTF-8 JSON with no repeated key."
        => "Use the final URL, and write the file with a JSON serializer, with no byte order mark."
    M4 "M4" "The manifest should be cached for at most 300 seconds."
        => "Send Cache-Control: max-age=300, so that buyers soon see a new price or payee."
    M5 "M5" "baseUrl is an HTTPS URL on the manifest's origin, with no query, fragment or final slash."
        => "Set baseUrl to the public origin that serves the manifest, with a path if you need one."
    M6 "M6" "Every URL is HTTPS, at most 300 characters long, and has no user name or password."
        => "Replace the URL with a plain https:// one."
    M7 "M7" "Each service has a name of its own."
        => "Rename or remove the repeated service."
    M8 "M8" "The manifest follows version 1 of the standard."
        => "Set standard to stellar-agent-services/provider@1."
    M9 "M9" "The manifest is valid against the manifest JSON Schema."
        => "Correct the field at the JSON Pointer shown."
    X1 "X1" "Extension keys should be reverse-DNS names."
        => "Name the key after a domain of yours, such as com.example.sla."
    D3 "D3" "The x-payment-info of each operation in /openapi.json agrees with the manifest."
        => "Generate /openapi.json from the manifest, or stop serving it."
    S1 "S1" "A job's output matches the service's outputSchema."
        => "Check the output before the job succeeds, and correct the handler or the schema."
    S2 "S2" "On-success work should take at most half of maxTimeoutSeconds."
        => "Raise maxTimeoutSeconds, or charge upfront."
    S4 "S4" "Input and output schemas describe an object."
        => "Put \"type\": \"object\" at the schema's root, and move other values into a property."
    S5 "S5" "A schema is self-contained JSON Schema 2020-12."
        => "Copy what it refers to into $defs, start each $ref with #, and remove any other $schema."
    S6 "S6" "A schema is at most 32 KiB."
        => "Shorten its descriptions and enums, and share repeated parts through $defs."
    S7 "S7" "A schema should avoid if, then, else and patternProperties, and oneOf or allOf at its root."
        => "Use plain properties, or split the service in two."
    S9 "S9" "Each example matches the service's schemas."
        => "Correct the example or the schema."
    ChargeMode "§3.2" "A job is charged in the way that the manifest says."
        => "Take each job's charge from the service's entry in the manifest."
    SchemaCompiles "§3.3" "Each schema compiles, and can be checked in bounded time and memory."
        => "Correct the reference or pattern shown, and remove any $ref that leads back to itself."
    P1 "P1" "The manifest lists exactly one way to pay, without an amount."
        => "Keep one entry in payment.accepts, and put each price in its service."
    P2 "P2" "The payTo account exists and has an authorized USDC trustline."
        => "Fund the account with XLM and add a trustline to the network's USDC."
    P3 "P3" "A valid request without a payment gets 402, with an x402 version 2 PAYMENT-REQUIRED header."
        => "Answer 402 and put the challenge in that header, as base64 JSON. If the input was refused, add an example to the service."
    P4 "P4" "The challenge lists one way to pay: the manifest's, with the service's price."
        => "Build the challenge and the manifest from the same settings."
    P5 "P5" "The challenge's resource.url is the public create-job URL."
        => "Build it from baseUrl. Behind a proxy, the request's own host and scheme are not the public ones."
    P6 "P6" "The challenge should carry the Bazaar extension."
        => "Add extensions.bazaar, from the service's schemas and first example."
    P7 "P7" "A buyer signs only for a challenge that matches the manifest."
        => "Ask for the manifest's terms in every challenge."
    P8 "P8" "An input that fails inputSchema gets 400 invalid_input, never a 402."
        => "Check the input against inputSchema before asking for payment."
    P10 "P10" "The answer that completes settlement should carry PAYMENT-RESPONSE."
        => "Put the facilitator's settle response in that header, as base64 JSON."
    P11 "P11" "payTo is a Stellar address with a correct checksum."
        => "Copy the address from your wallet again."
    JobId "§5.2" "A job's id is the Idempotency-Key that created it."
        => "Use that header's value as jobId."
    BodyLimit "§5.4" "A body larger than maxInputBytes gets 413 payload_too_large."
        => "Check the size before anything else. The limit is 1 MiB unless the service states one."
    JobView "§5.5" "A job is answered with a well-formed job view."
        => "Compare the answer with job-view.schema.json."
    NoRedirect "§5.5" "The job endpoints never redirect."
        => "Answer at the very URLs under baseUrl. Look for a proxy that adds a slash or changes the host."
    JobState "§5.6" "A job keeps to the standard's states, charged fits its state, and a job with a valid input succeeds."
        => "Look up the job in your log. Set charged to true only once the payment has settled."
    PaymentReceipt "§5.7" "A charged job has a receipt with the terms of its payment."
        => "Fill in payment from the settled transfer: network, asset, amount, payTo, payer, transaction and settledAt."
    J5 "J5" "Repeating a request with the same id, token and input returns the same job, with no new charge."
        => "Look up the Idempotency-Key before asking for or settling a payment."
    J6 "J6" "A known job id with another input or token gets 422 idempotency_key_reused."
        => "Store the binding hash and the token's hash with the job, and compare both."
    J7 "J7" "A 409 carries Retry-After."
        => "Add Retry-After, in whole seconds."
    J8 "J8" "A finished job is answered with 200. Any other gets 202 with Retry-After, and on create-job with Location."
        => "Choose the status from the job's state, and set Location to the job's URL under baseUrl."
    J10 "J10" "A missing token, a wrong token and an unknown job all get the same 404 job_not_found."
        => "Send one fixed answer in all three cases, from both check-status and get-result."
    J14 "J14" "Output is shown only once a job has succeeded and is paid for."
        => "Leave output out of every other view, and out of check-status."
    J15 "J15" "A finished job stays readable for retentionSeconds."
        => "Store the job with its output, and return both from get-result."
    J16 "J16" "A receipt names the transaction that carried this job's payment, and the chain shows it."
        => "Report the hash of the transaction that settled this very payment, once it has succeeded."
    J17 "J17" "Browsers on any origin should be able to read the manifest and call the job endpoints."
        => "Send Access-Control-Allow-Origin: *. Expose PAYMENT-REQUIRED, PAYMENT-RESPONSE, Location and Retry-After. In the preflight, allow Content-Type, Idempotency-Key, Job-Token and PAYMENT-SIGNATURE."
    Q1 "Q1" "Under load, an unpaid request gets 402, or 429 or 503 with Retry-After, within 30 seconds."
        => "Turn away what you cannot take with 503 unavailable and Retry-After, in whole seconds."
    Q3 "Q3" "A paid request is accepted, or is turned away with Retry-After and never charged."
        => "Check capacity again on the paid request, before claiming or settling the payment."
    Q4 "Q4" "Load never fails a job that was accepted."
        => "Accept no more jobs than you can finish and settle in time."
    Q5 "Q5" "A queued job shows its place in the queue."
        => "Add queue, with position and estimatedStartAt, to the view of a queued job."
    Q7 "Q7" "check-status and get-result should keep answering at capacity."
        => "Leave the two reads out of your capacity and rate limits."
    E1 "E1" "Every error but 402 is application/problem+json, with a known code that goes with its status."
        => "Replace the error pages of your framework and proxy with problem documents."
    E2 "E2" "No answer repeats a job token or a signed payment."
        => "Stop copying request headers into answers and error messages."
    RetryAfter "§6" "A 429 or 503 carries Retry-After."
        => "Add Retry-After, in whole seconds."
    I1 "I1" "The agent's 8004 registration lists this manifest. It should also list baseUrl and set x402."
        => "In a data: or https: registration file, list {\"name\": \"stellar-agent-services\", \"endpoint\": MANIFEST_URL, \"version\": \"1\"} and {\"name\": \"web\", \"endpoint\": BASE_URL} under services, and set x402 to true."
    I2 "I2" "provider.agentId is an agent in the 8004 identity registry."
        => "Register on the manifest's network, and use the id that the registry returns."
    I3 "I3" "The agent's wallet is the manifest's payTo."
        => "Call set_agent_wallet with payTo, or change payTo to the agent's wallet."
    NoSecretKey "§10" "No answer holds a Stellar secret key."
        => "Move the funds of that key to a new one now, and remove it from the server. A provider needs no key."
}

impl Rule {
    /// The rule with this id, or the first of this section.
    pub fn from_id(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|rule| rule.id() == id)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}
