//! What a report may quote of an error's own words.
//!
//! People send reports to each other, and an error may repeat a command line or an address with a
//! password in it. Those parts are left out.

use crate::import::text::lines::pattern;

/// A longer message is cut to this many characters.
const MAX_CHARACTERS: usize = 300;

// Python's `subprocess` quotes the whole command.
pattern!(COMMAND = r"^(.*?Command )'.*'( (?:returned|timed out|died).*)?");
pattern!(OPTION = r#"^(.*?[\s'"]--?[A-Za-z][\w-]*)[= ]"#);
pattern!(ADDRESS = r"^(\S*?://)(?:[^/\s]*@)?([^?\s]*)");
pattern!(SECRET = r"(?i)^(\S*(?:key|token|secret|passw)\w*=)");

/// `words` without commands, the values of options, and the private parts of addresses.
pub fn quotable(words: &str) -> String {
    let words: String = words.trim().chars().take(8 * MAX_CHARACTERS).collect();
    let words = match (COMMAND.groups(&words), OPTION.groups(&words)) {
        (Some([before, after]), _) => format!("{before}…{after}"),
        (_, Some([before])) => format!("{before} …"),
        _ => words,
    };
    let word = |word: &str| match (ADDRESS.groups(word), SECRET.groups(word)) {
        (Some([scheme, path]), _) => format!("{scheme}{path}"),
        (_, Some([name])) => format!("{name}…"),
        _ => word.into(),
    };
    let words = words.split_whitespace().map(word).collect::<Vec<_>>().join(" ");
    match words.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}…", &words[..end]),
        None => words,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_parts_are_left_out() {
        for (words, quoted) in [
            (
                "Command '['a', 's3cret']' returned non-zero exit status 1.",
                "Command … returned non-zero exit status 1.",
            ),
            (
                "error: unrecognized arguments: --key=s3cret x",
                "error: unrecognized arguments: --key …",
            ),
            ("403 for url: https://me:s3cret@a.org/b?sig=s3cret", "403 for url: https://a.org/b"),
            ("bad API_TOKEN=s3cret given", "bad API_TOKEN=… given"),
            ("axis -1 is out of bounds for n=3", "axis -1 is out of bounds for n=3"),
        ] {
            assert_eq!(quotable(words), quoted);
        }
        assert_eq!(quotable(&"é".repeat(9000)).chars().count(), MAX_CHARACTERS + 1);
    }
}
