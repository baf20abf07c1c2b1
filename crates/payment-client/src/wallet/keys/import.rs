//! Reading a secret key or a recovery phrase, as people paste them.

use bip39::{Language, Mnemonic};
use stellar_agent_chain::Keypair;
use stellar_agent_protocol::Address;
use zeroize::Zeroizing;

/// SEP-5 derives account `n` at `m/44'/148'/n'`.
const STELLAR_PATH: [u32; 2] = [44, 148];
/// The top bit of an index marks it as hardened.
const ACCOUNTS: u32 = 1 << 31;
const SECRET_KEY_CHARS: usize = 56;

/// The text is neither a secret key nor a recovery phrase. None of it is repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// There is no text.
    #[error("nothing was given; expected an S… secret key or a recovery phrase")]
    Empty,
    /// It is public.
    #[error("that is an address; importing needs its secret key, which starts with S")]
    Address,
    /// It is one word, and no key.
    #[error("that is not a secret key (56 characters, starting with S); check it for a typo")]
    SecretKey,
    /// A phrase has a few fixed lengths.
    #[error("a recovery phrase has 12, 15, 18, 21 or 24 words, and this has {0}")]
    WordCount(usize),
    /// The word at this place, counted from 1, is misspelt.
    #[error("word {0} is not in the English list of recovery words; check its spelling")]
    UnknownWord(usize),
    /// Each word is valid, but not the whole.
    #[error("those words do not make a recovery phrase; check each one, and their order")]
    Checksum,
    /// Numbers are given, but not each of 1, 2, 3… once.
    #[error("the words' numbers have a gap or a repeat; paste the words alone, in order")]
    Numbering,
    /// SEP-5 has no such account.
    #[error("the account number must be below {ACCOUNTS}")]
    Account,
    /// A secret key has only one account.
    #[error("an account number or a phrase passphrase needs a recovery phrase, not a secret key")]
    NotAPhrase,
}

/// The key that `text` holds: an `S…` secret key, or an English SEP-5 recovery phrase.
///
/// Case, quotes, commas and line breaks make no difference, and numbered words are put in order.
/// Most wallets use `account` 0 of a phrase, and an empty `phrase_passphrase`.
///
/// ```
/// # use stellar_agent_payment_client::parse_secret;
/// let phrase = "illness spike retreat truth genius clock brain pass fit cave bargain toe";
/// let address = parse_secret(phrase, 0, "")?.account().to_string();
/// assert_eq!(address, "GDRXE2BQUC3AZNPVFSCEZ76NJ3WWL25FYFK6RGZGIEKWE4SOOHSUJUJ6");
/// # Ok::<(), stellar_agent_payment_client::ImportError>(())
/// ```
pub fn parse_secret(
    text: &str,
    account: u32,
    phrase_passphrase: &str,
) -> Result<Keypair, ImportError> {
    let pieces: Vec<_> =
        text.split(|c: char| !c.is_alphanumeric()).filter(|piece| !piece.is_empty()).collect();
    let mut joined = Zeroizing::new(pieces.concat());
    joined.make_ascii_uppercase();
    if let Ok(key) = joined.parse() {
        let is_plain = account == 0 && phrase_passphrase.is_empty();
        return is_plain.then_some(key).ok_or(ImportError::NotAPhrase);
    }
    match pieces.len() {
        0 => Err(ImportError::Empty),
        _ if joined.parse::<Address>().is_ok() => Err(ImportError::Address),
        1 => Err(ImportError::SecretKey),
        2..12 if joined.len() == SECRET_KEY_CHARS && joined.starts_with('S') => {
            Err(ImportError::SecretKey)
        }
        _ => derive(&ordered_words(&pieces)?, account, phrase_passphrase),
    }
}

/// Wallets show numbered words in columns, which a copy reads across.
fn ordered_words(pieces: &[&str]) -> Result<Zeroizing<String>, ImportError> {
    let (mut numbers, mut words) = (Vec::new(), Vec::new());
    for piece in pieces {
        let word = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        numbers.extend(piece[..piece.len() - word.len()].parse::<usize>());
        words.extend((!word.is_empty()).then_some(word));
    }
    if !numbers.is_empty() {
        let is_paired = numbers.len() == words.len();
        let mut numbered: Vec<_> = numbers.into_iter().zip(words).collect();
        numbered.sort_by_key(|&(number, _)| number);
        if !is_paired || !numbered.iter().map(|&(number, _)| number).eq(1..=numbered.len()) {
            return Err(ImportError::Numbering);
        }
        words = numbered.into_iter().map(|(_, word)| word).collect();
    }
    let mut phrase = Zeroizing::new(words.join(" "));
    phrase.make_ascii_lowercase();
    Ok(phrase)
}

fn derive(phrase: &str, account: u32, passphrase: &str) -> Result<Keypair, ImportError> {
    if account >= ACCOUNTS {
        return Err(ImportError::Account);
    }
    let mnemonic = Mnemonic::parse_in(Language::English, phrase).map_err(|error| match error {
        bip39::Error::BadWordCount(count) => ImportError::WordCount(count),
        bip39::Error::UnknownWord(index) => ImportError::UnknownWord(index + 1),
        _ => ImportError::Checksum,
    })?;
    let seed = Zeroizing::new(mnemonic.to_seed(passphrase));
    let [purpose, coin] = STELLAR_PATH;
    let key = slip10_ed25519::derive_ed25519_private_key(&*seed, &[purpose, coin, account]);
    Ok(Keypair::from_seed(&Zeroizing::new(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    // SEP-5's first test vector.
    const PHRASE: &str = "illness spike retreat truth genius clock brain pass fit cave bargain toe";
    const SECRET: &str = "SBGWSG6BTNCKCOB3DIFBGCVMUPQFYPA2G4O34RMTB343OYPXU5DJDVMN";
    const FIRST: &str = "GDRXE2BQUC3AZNPVFSCEZ76NJ3WWL25FYFK6RGZGIEKWE4SOOHSUJUJ6";
    const SECOND: &str = "GBAW5XGWORWVFE2XTJYDTLDHXTY2Q2MO73HYCGB3XMFMQ562Q2W2GJQX";

    fn address(text: &str, account: u32, passphrase: &str) -> Result<String, ImportError> {
        parse_secret(text, account, passphrase).map(|key| key.account().to_string())
    }

    #[test]
    fn every_way_to_paste_gives_the_same_key() {
        let columns = "1. illness\t7. brain\r\n2. spike\t8. pass\r\n3. retreat\t9. fit\r\n\
                       4. truth\t10. cave\r\n5. genius\t11bargain\r\n6) clock\t12: toe\r\n";
        for text in [
            format!("\u{feff}  {SECRET}\r\n"),
            format!("\"{}\"", SECRET.to_lowercase()),
            format!("{}\n{}", &SECRET[..40], &SECRET[40..]),
            PHRASE.to_uppercase().replace(' ', ",\u{a0} "),
            PHRASE.replace(' ', "\r\n"),
            columns.to_owned(),
        ] {
            assert_eq!(address(&text, 0, "").as_deref(), Ok(FIRST), "{text}");
        }
    }

    #[test]
    fn a_phrase_has_many_accounts() {
        assert_eq!(address(PHRASE, 1, "").as_deref(), Ok(SECOND));
        assert_ne!(address(PHRASE, 0, "extra").unwrap(), FIRST);
        assert_eq!(address(PHRASE, ACCOUNTS, ""), Err(ImportError::Account));
        assert_eq!(address(SECRET, 1, ""), Err(ImportError::NotAPhrase));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, error) in [
            (" \n".to_owned(), ImportError::Empty),
            (FIRST.to_owned(), ImportError::Address),
            (SECRET.replace('W', "X"), ImportError::SecretKey),
            (PHRASE.replace(" toe", ""), ImportError::WordCount(11)),
            (PHRASE.replace("truth", "trooth"), ImportError::UnknownWord(4)),
            (PHRASE.replace("illness spike", "spike illness"), ImportError::Checksum),
            (format!("1 {PHRASE}"), ImportError::Numbering),
        ] {
            assert_eq!(address(&text, 0, ""), Err(error), "{text}");
        }
    }
}
