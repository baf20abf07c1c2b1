//! Configs and `.env` files as people save them, and writing the agent id into them.

use std::fs;

use serde_json::json;
use stellar_agent_gateway::ConfigFile;

use crate::world::{Folder, sample, with};

const ENCODINGS: [fn(&str) -> Vec<u8>; 5] = [
    |text| text.into(),
    |text| text.replace('\n', "\r\n").into(),
    |text| format!("\u{feff}{text}").into(),
    |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
];

#[test]
fn every_encoding_reads_alike_and_survives_saving_the_agent_id() {
    let config = with(sample(), "/provider/name", json!("Café"));
    let folder = Folder::holding(&config);
    let text = format!("{config:#}\n");
    let saved = |id| text.replace("\"Café\"", &format!("\"Café\",\n    \"agentId\": {id}"));
    for encode in ENCODINGS {
        fs::write(folder.config(), encode(&text)).unwrap();
        fs::write(folder.path(".env"), encode("T_FIRST=é\nT_SECOND=2\n")).unwrap();
        assert_eq!(folder.load().unwrap().manifest().provider.name, "Café");
        assert_eq!(folder.read().environment().get("T_FIRST"), Some("é"));
        for id in [7, 1234] {
            assert_eq!(folder.read().save_agent_id(id).unwrap(), folder.config());
            assert_eq!(fs::read(folder.config()).unwrap(), encode(&saved(id)));
            assert_eq!(folder.read().agent_id().unwrap(), Some(id));
        }
    }
}

#[test]
fn dotenv_values_are_taken_as_written() {
    let folder = Folder::holding(&sample());
    let dotenv = "# note\nT_A=pa$word\\n#1 # why\nexport T_B = 'it\"s # so'\nT_C=\"two\nlines\"\n\
                  T_D=Bearer abc\nT_E= # none\nT_F=1\nT_F=2\nPATH=shadowed";
    fs::write(folder.path(".env"), dotenv).unwrap();
    let file = folder.read();
    let values =
        ["T_A", "T_B", "T_C", "T_D", "T_E", "T_F"].map(|name| file.environment().get(name));
    let expected = ["pa$word\\n#1", "it\"s # so", "two\nlines", "Bearer abc", "", "2"];
    assert_eq!(values.map(Option::unwrap_or_default), expected);
    assert_eq!(file.environment().get("PATH").unwrap(), std::env::var("PATH").unwrap());
}

#[test]
fn a_broken_dotenv_line_is_named_but_not_shown() {
    let folder = Folder::holding(&sample());
    for broken in ["hunter2", "KEY=\"hunter2", "KEY='hunter2'x", "A KEY=hunter2"] {
        fs::write(folder.path(".env"), format!("A=1\n{broken}\nB=2\n")).unwrap();
        let shown = ConfigFile::read(folder.config()).unwrap_err().to_string();
        assert!(shown.contains(".env:2: ") && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn an_agent_id_that_is_a_variable_is_saved_in_dotenv() {
    let folder = Folder::holding(&with(sample(), "/provider/agentId", json!("env:T_AGENT")));
    let config = fs::read(folder.config()).unwrap();
    assert_eq!(folder.read().agent_id().unwrap(), None);
    assert_eq!(folder.read().save_agent_id(9).unwrap(), folder.path(".env"));
    for (before, after) in [
        ("A=1", "A=1\nT_AGENT=9\n"),
        ("T_AGENT=\r\nA=1\r\n", "T_AGENT=9\r\nA=1\r\n"),
        ("T_AGENT=  # later\n", "T_AGENT=9  # later\n"),
        ("export T_AGENT='3'\n", "export T_AGENT='9'\n"),
    ] {
        assert_eq!(folder.read().agent_id().unwrap(), Some(9));
        fs::write(folder.path(".env"), before).unwrap();
        folder.read().save_agent_id(9).unwrap();
        assert_eq!(fs::read_to_string(folder.path(".env")).unwrap(), after);
    }
    assert_eq!(fs::read(folder.config()).unwrap(), config);
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_permissions_and_edits_made_since_reading() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::holding(&sample());
    let (file, real) = (folder.read(), folder.path("real.json"));
    folder.save(&with(sample(), "/provider/name", json!("Edited")));
    fs::rename(folder.config(), &real).unwrap();
    symlink(&real, folder.config()).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();

    file.save_agent_id(5).unwrap();
    let provider = folder.load().unwrap().manifest().provider.clone();
    assert_eq!((provider.name.as_str(), provider.agent_id), ("Edited", Some(5)));
    assert!(folder.config().is_symlink());
    assert_eq!(fs::metadata(real).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_later_empty_line_in_dotenv_unsets_the_variable() {
    let folder = Folder::holding(&with(sample(), "/provider/agentId", json!("env:T_AGENT")));
    fs::write(folder.path(".env"), "T_AGENT=3\nT_AGENT=\n").unwrap();
    assert_eq!(folder.read().agent_id().unwrap(), None);
    folder.read().save_agent_id(9).unwrap();
    assert_eq!(folder.read().agent_id().unwrap(), Some(9));
}
