//! Runs the guard on a small released crate, with one change to it at a time.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;
use std::process::Command;

const MANIFEST: &str = r#"
[package]
name = "kkp-sample"
version = "0.1.0"
edition = "2024"
[features]
extra = []
[workspace]
"#;

const RELEASED: &str = "
mod old_home { pub struct Client { pub(crate) state: std::sync::Arc<u8> } }
pub use old_home::Client;
impl Client {
    pub fn close(&self) {}
    pub fn resize(&self, _size: u32) {}
    pub fn join(&self, _other: &Client) {}
}
pub trait Provider { fn name(&self); }
pub enum Recovery { Retry }
#[non_exhaustive] pub enum Kind { Invalid }
";

fn output(folder: &Path, program: &str, arguments: &[&str]) -> (bool, String) {
    let mut command = Command::new(program);
    let output = command.args(arguments).current_dir(folder).env_remove("CARGO_TARGET_DIR").output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Whether the guard passes the released crate with `old` replaced by `new`, and what it prints.
fn guard_after(old: &str, new: &str) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    fs::create_dir(root.join("src")).unwrap();
    fs::create_dir(root.join(".ci")).unwrap();
    fs::write(root.join("Cargo.toml"), MANIFEST).unwrap();
    fs::write(root.join("src/lib.rs"), RELEASED).unwrap();
    fs::write(root.join(".ci/releases"), "HEAD\n").unwrap();
    let commit = ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=release"];
    for arguments in [&["init"][..], &["add", "."], &commit] {
        assert!(output(root, "git", arguments).0);
    }
    assert!(RELEASED.contains(old));
    fs::write(root.join("src/lib.rs"), RELEASED.replace(old, new)).unwrap();
    output(root, env!("CARGO_BIN_EXE_api-guard"), &[])
}

#[test]
fn additions_and_moves_pass() {
    for (old, new) in [
        ("pub fn close", "pub fn open(&self) {} pub fn close"),
        ("fn name(&self);", "fn name(&self); fn forget(&self) {}"),
        ("Invalid", "Invalid, Denied"),
        ("old_home", "new_home"),
        ("&Client", "&Self"),
    ] {
        let (passes, printed) = guard_after(old, new);
        assert!(passes, "{new}: {printed}");
    }
}

#[test]
fn each_kind_of_break_fails_and_is_named() {
    for (old, new, expected) in [
        ("pub fn close(&self) {}", "", "removed or changed: pub fn kkp_sample::Client::close"),
        ("u32", "u64", "removed or changed: pub fn kkp_sample::Client::resize(&self, u32)"),
        (
            "std::sync::Arc",
            "std::rc::Rc",
            "removed or changed: impl core::marker::Send for kkp_sample::Client",
        ),
        ("pub fn close", "#[cfg(feature = \"extra\")] pub fn close", "close(&self)\n    in kkp-sample[]\n"),
        ("fn name(&self);", "fn name(&self); fn forget(&self);", "users must now name `forget`"),
        ("Retry", "Retry, Reread", "users must now name `Reread`"),
    ] {
        let (passes, printed) = guard_after(old, new);
        assert!(!passes && printed.contains(expected), "{new}: {printed}");
    }
}
