//! Advisory documents for tools, models and people, generated from the manifest (§2.5).

mod openapi;

use std::sync::OnceLock;

use askama::Template;
use bytes::Bytes;
use stellar_agent_protocol::{
    Charge, Network,
    manifest::{Manifest, Service},
};

use crate::catalog::Catalog;

/// Made when first asked for: an engine may have thousands of listings that nobody browses.
#[derive(Default)]
pub(crate) struct Documents {
    openapi: OnceLock<Bytes>,
    llms_txt: OnceLock<Bytes>,
    page: OnceLock<Bytes>,
}

impl Catalog {
    pub fn openapi(&self) -> Option<Bytes> {
        let make = || openapi::document(&self.manifest, &self.manifest_url).to_string().into();
        self.discovery_documents.then(|| self.documents.openapi.get_or_init(make).clone())
    }

    pub fn llms_txt(&self) -> Option<Bytes> {
        let make = || render(&LlmsTxt { of: Summary(self) });
        self.discovery_documents.then(|| self.documents.llms_txt.get_or_init(make).clone())
    }

    pub fn page(&self) -> Bytes {
        self.documents.page.get_or_init(|| render(&Page { of: Summary(self) })).clone()
    }
}

#[derive(Template)]
#[template(path = "llms.txt")]
struct LlmsTxt<'a> {
    of: Summary<'a>,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    of: Summary<'a>,
}

fn render(template: &impl Template) -> Bytes {
    template.render().expect("the templates only print text").into()
}

/// What both templates say of a catalog.
struct Summary<'a>(&'a Catalog);

impl Summary<'_> {
    fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    fn manifest_url(&self) -> &str {
        &self.0.manifest_url
    }

    fn has_documents(&self) -> bool {
        self.0.discovery_documents
    }

    fn network(&self) -> &'static str {
        match self.manifest().payment_option().network {
            Network::Testnet => "Stellar testnet (not real money)",
            Network::Pubnet => "Stellar mainnet",
        }
    }

    fn charge(&self, service: &Service) -> &'static str {
        match service.charge {
            Charge::OnSuccess => "charged only if it succeeds",
            Charge::Upfront => "charged before the work starts",
        }
    }

    /// Keeps a description's line breaks from making headings or list items.
    fn one_line(&self, text: &str) -> String {
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Buys one call, after asking.
    fn pay_command(&self, service: &Service) -> String {
        let (url, input) = (self.manifest_url(), example_input(service));
        let dev = url.starts_with("http://").then_some("--dev");
        shell_line(["stellar-pay", "pay", url, &service.name, &input].into_iter().chain(dev))
    }

    /// Asks for the price. It costs nothing.
    fn price_command(&self, service: &Service) -> String {
        let (url, input) = (self.manifest().create_job_url(&service.name), example_input(service));
        shell_line(["curl", "-i", &url, "-H", "Content-Type: application/json", "-d", &input])
    }
}

fn example_input(service: &Service) -> String {
    service.examples.first().map_or_else(|| "{}".to_owned(), |example| example.input.to_string())
}

fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // Only a NUL cannot be quoted, and JSON and URLs escape it.
    shlex::try_join(words).unwrap_or_default()
}
