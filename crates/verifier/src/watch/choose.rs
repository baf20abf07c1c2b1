//! Which manifest a request is about.

use stellar_agent_protocol::{AccountId, Digest, Hashed, Mode, Network, ValidationRequest, json};

use super::retry::Setback;

/// What the registry says that a request is.
#[derive(Debug, Clone, Copy)]
pub(super) struct Subject {
    pub hash: Digest,
    pub agent_id: u32,
    pub network: Network,
    pub validator: AccountId,
}

/// The manifest URL that `document` asks for. `None` if it is not this request's document.
pub(super) fn asked_url(document: &[u8], subject: Subject) -> Result<Option<String>, Setback> {
    let canonical = json::parse(document).and_then(|value| json::canonical(&value));
    let hashes = |bytes: &[u8]| Digest::of(bytes) == subject.hash;
    if !hashes(document) && !canonical.is_ok_and(|bytes| hashes(&bytes)) {
        return Ok(None);
    }
    let refused = |what| Err(Setback::Refused(format!("The request's document {what}.")));
    let Ok(request) = Hashed::<ValidationRequest>::read(document) else {
        return refused("is not a Provider Standard v1 validation request");
    };
    if request.agent_id != subject.agent_id {
        refused("names another agent")
    } else if request.network != subject.network {
        refused("names another network")
    } else if request.validator != subject.validator {
        refused("names another validator")
    } else {
        Ok(Some(request.manifest.url.clone()))
    }
}

/// The URL to check, which is always one that the agent's registration lists.
pub(super) fn manifest_url<'a>(
    asked: Option<&str>,
    listed: &[&'a str],
) -> Result<&'a str, Setback> {
    let chosen = match (asked, listed) {
        (_, []) => Err("lists no stellar-agent-services endpoint"),
        (Some(asked), _) => {
            let found = listed.iter().find(|url| **url == asked);
            found.ok_or("does not list the manifest URL that the request names")
        }
        (None, [only, rest @ ..]) if rest.iter().all(|url| url == only) => Ok(only),
        (None, _) => Err("lists several manifests, and the request's document cannot be read"),
    };
    let checked = chosen.and_then(|url| match Mode::Production.check_manifest_url(url) {
        Ok(()) => Ok(*url),
        Err(_) => Err("must list an https:// manifest URL without user info"),
    });
    checked.map_err(|what| Setback::NotReady(format!("The agent's registration {what}.")))
}

#[cfg(test)]
mod tests {
    use stellar_agent_protocol::Timestamp;

    use super::*;

    const URL: &str = "https://a.test/manifest.json";
    const OTHER: &str = "https://b.test/manifest.json";
    const VALIDATOR: AccountId = AccountId([7; 32]);

    fn subject(document: &[u8]) -> Subject {
        let hash = Digest::of(document);
        Subject { hash, agent_id: 4, network: Network::Testnet, validator: VALIDATOR }
    }

    fn document(agent: u32, network: Network, validator: AccountId) -> Vec<u8> {
        let request = ValidationRequest::new(agent, network, URL, validator, Timestamp::UNIX_EPOCH);
        Hashed::new(&request).unwrap().canonical().to_vec()
    }

    #[test]
    fn the_document_names_the_manifest_however_it_is_laid_out() {
        let document = document(4, Network::Testnet, VALIDATOR);
        let pretty = serde_json::to_vec_pretty(&json::parse(&document).unwrap()).unwrap();
        for served in [&document, &pretty] {
            assert_eq!(asked_url(served, subject(&document)), Ok(Some(URL.to_owned())));
        }
    }

    #[test]
    fn a_document_with_another_hash_is_ignored() {
        let document = document(4, Network::Testnet, VALIDATOR);
        assert_eq!(asked_url(&document, subject(b"another")), Ok(None));
        assert_eq!(asked_url(b"<html>", subject(&document)), Ok(None));
    }

    #[test]
    fn a_document_that_asks_for_something_else_is_refused() {
        for (document, expected) in [
            (document(5, Network::Testnet, VALIDATOR), "another agent"),
            (document(4, Network::Pubnet, VALIDATOR), "another network"),
            (document(4, Network::Testnet, AccountId([8; 32])), "another validator"),
            (br#"{"standard":"erc-8126"}"#.to_vec(), "not a Provider Standard"),
            (b"plain text".to_vec(), "not a Provider Standard"),
        ] {
            let verdict = asked_url(&document, subject(&document));
            assert!(matches!(&verdict, Err(Setback::Refused(why)) if why.contains(expected)));
        }
    }

    #[test]
    fn without_a_document_the_registration_must_list_one_manifest() {
        assert_eq!(manifest_url(None, &[URL]), Ok(URL));
        assert_eq!(manifest_url(None, &[URL, URL]), Ok(URL));
        assert_eq!(manifest_url(Some(OTHER), &[URL, OTHER]), Ok(OTHER));
        assert!(matches!(manifest_url(None, &[URL, OTHER]), Err(Setback::NotReady(_))));
        assert!(matches!(manifest_url(None, &[]), Err(Setback::NotReady(_))));
    }

    #[test]
    fn the_asked_url_must_be_listed_character_for_character() {
        for asked in [OTHER, "https://A.test/manifest.json", "https://a.test:443/manifest.json"] {
            assert!(matches!(manifest_url(Some(asked), &[URL]), Err(Setback::NotReady(_))));
        }
    }

    #[test]
    fn only_https_without_user_info_is_checked() {
        for url in ["http://a.test/m", "http://localhost/m", "https://me@a.test/m", "ipfs://m"] {
            assert!(matches!(manifest_url(Some(url), &[url]), Err(Setback::NotReady(_))));
        }
    }
}
