//! Damaged documents, from a seed.

use stellar_agent_fuzz::{mutants, targets::OPENAPI};

use super::{CONFIG, manifest};
use crate::world::Folder;

#[tokio::test]
async fn init_writes_a_config_that_the_gateway_accepts_or_none() {
    let mut written = 0;
    for (seed, document) in mutants(&(OPENAPI.samples)(), 60) {
        println!("FUZZ_SEED={seed}");
        let folder = Folder::new();
        folder.write("api", document);
        let ran = folder.kit(&["init", "--json", "--openapi", "api"]).spawn().end().await;
        if ran.code == Some(0) {
            assert!(!manifest(&folder).services.is_empty());
            written += 1;
        } else {
            assert_eq!((ran.code, folder.path(CONFIG).exists()), (Some(1), false));
        }
    }
    assert!(written > 0);
}
