//! Keeps user data out of the Engine's error texts, which may quote any part of it, plain or in base64.

use std::collections::VecDeque;
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_core::__private::sync::lock;

use super::ids::TaskId;

const MARK: &str = "[REDACTED]";
/// A run of this many bytes that the script has too counts as a quote.
const QUOTE: usize = 12;
/// A word this long is no prose, unless it is one of the Engine's identifiers.
const LONGEST_WORD: usize = 22;
const SCRIPT_STARTS: [&str; 4] = ["#cloud-config", "#!/", "\"ignition\"", "\n"];
const MOST_TASKS: usize = 256;

/// The scripts of the latest tasks, in base64. A task's errors come later than its order.
#[derive(Default)]
pub(super) struct Scripts(Mutex<VecDeque<(TaskId, String)>>);

impl Scripts {
    pub(super) fn remember(&self, task: &TaskId, script: &str) {
        let mut scripts = lock(&self.0);
        scripts.truncate(MOST_TASKS - 1);
        scripts.push_front((task.clone(), script.into()));
    }

    pub(super) fn of(&self, task: &TaskId) -> Option<String> {
        lock(&self.0).iter().find(|(known, _)| known == task).map(|(_, script)| script.clone())
    }

    pub(super) fn forget(&self, task: &TaskId) {
        lock(&self.0).retain(|(known, _)| known != task);
    }
}

/// Hides what `script`, in base64, has too, and whatever looks like a script or a token where that is not known.
pub(super) fn without_script(text: &str, script: Option<&str>) -> String {
    let end = SCRIPT_STARTS.iter().filter_map(|start| text.find(start)).min();
    let shown = &text[..end.unwrap_or(text.len())];
    let encoded = script.unwrap_or_default().as_bytes();
    let plain = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let has = |part: &[u8]| {
        [encoded, &plain].iter().any(|script| script.windows(part.len()).any(|own| own == part))
    };
    let mut is_quoted = vec![false; shown.len()];
    for (start, _) in shown.as_bytes().windows(QUOTE).enumerate().filter(|(_, run)| has(run)) {
        is_quoted[start..start + QUOTE].fill(true);
    }
    let mut words = Vec::new();
    let mut start = 0;
    for word in shown.split(' ') {
        let is_secret = is_quoted[start..start + word.len()].contains(&true) || looks_like_token(word, has);
        words.push(if is_secret { MARK } else { word });
        start += word.len() + 1;
    }
    words.extend(end.map(|_| MARK));
    words.dedup_by(|word, before| *word == MARK && *before == MARK);
    words.join(" ")
}

fn looks_like_token(word: &str, is_in_script: impl Fn(&[u8]) -> bool) -> bool {
    let word = word.trim_matches(|letter: char| !letter.is_alphanumeric());
    let is_identifier = word.len() == 32 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
    has_digit
        && ((word.len() > LONGEST_WORD && !is_identifier)
            || (word.len() >= 6 && is_in_script(word.as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_script_gets_through_and_prose_does() {
        let script = BASE64_STANDARD.encode("#cloud-config\npassword: correct horse\npin: hunter2\n");
        let partly_encoded = format!("bad script {}...", &script[4..24]);
        for (text, is_known, expected) in [
            ("unknown disk type", true, "unknown disk type"),
            ("near 'password: correct horse' in line 2", true, "near [REDACTED] in line 2"),
            ("cannot parse hunter2.", true, "cannot parse [REDACTED]"),
            (&partly_encoded, true, "bad script [REDACTED]"),
            ("failed:#cloud-config password: x", false, "failed: [REDACTED]"),
            ("token abcdef.0123456789abcdef failed", false, "token [REDACTED] failed"),
            ("no VM 0123456789abcdef0123456789abcdef", false, "no VM 0123456789abcdef0123456789abcdef"),
        ] {
            assert_eq!(without_script(text, is_known.then_some(&script)), expected);
        }
    }
}
