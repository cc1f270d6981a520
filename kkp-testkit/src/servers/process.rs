//! Child processes and folders that cannot outlive this process.
//!
//! Each has a small shell beside it that reads a pipe from this process. The kernel closes the pipe
//! however this process ends, and the shell then kills the server or removes the folder.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use crate::error::{Context, Error, Result};
use crate::sync::lock;
use crate::wait::eventually;

const RUN_UNTIL_EOF: &str = r#"exec 3<&0; (read _ <&3; kill -9 $$) & exec "$@" </dev/null 3<&-"#;
const REMOVE_AT_EOF: &str = r#"trap '' INT TERM HUP; read _; sleep 1; rm -rf "$1""#;

/// A child process that logs to a file, and ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Server {
    child: Child,
    log: PathBuf,
}

impl Server {
    pub(crate) fn spawn(binary: &Path, args: &[String], env: &[(&str, &str)], dir: &Scratch) -> Result<Self> {
        let log = dir.path().join(binary.file_name().unwrap_or_default()).with_extension("log");
        let action = format!("start {}", binary.display());
        let output = File::create(&log).to(&action)?;
        let child = Command::new("/bin/sh")
            .args(["-c", RUN_UNTIL_EOF, "sh"])
            .arg(std::path::absolute(binary).to(&action)?)
            .args(args)
            .env_clear()
            .env("HOME", dir.path())
            .envs(env.iter().copied())
            .current_dir(dir.path())
            .stdin(Stdio::piped())
            .stdout(output.try_clone().to(&action)?)
            .stderr(output)
            .spawn()
            .to(&action)?;
        Ok(Self { child, log })
    }

    /// Waits until the server itself logs this. An open port could be that of another test's server.
    pub(crate) async fn logged(self, text: &str) -> Result<Self> {
        let log = self.log.clone();
        self.ready(async || fs::read_to_string(&log).is_ok_and(|lines| lines.contains(text))).await
    }

    /// Waits until `probe` passes, or fails with the end of the log if the server exits first.
    pub(crate) async fn ready(mut self, mut probe: impl AsyncFnMut() -> bool) -> Result<Self> {
        enum Startup {
            Ready,
            Exited,
        }
        let startup = eventually("a test server to start", async || match self.child.try_wait() {
            Ok(None) => probe().await.then_some(Startup::Ready),
            _ => Some(Startup::Exited),
        });
        if matches!(startup.await, Ok(Startup::Ready)) {
            return Ok(self);
        }
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(10)..].join("\n");
        Err(Error::new(format!("a test server did not start; {} ends with:\n{tail}", self.log.display())))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // `wait` closes the pipe first, which is the signal to stop.
        let _ = self.child.wait();
    }
}

/// A temporary folder that is removed even if this process is killed.
#[derive(Debug)]
pub(crate) struct Scratch {
    dir: tempfile::TempDir,
    remover: Child,
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("kkp-testkit-").tempdir().to("create a scratch folder")?;
        let remover = Command::new("/bin/sh")
            .args(["-c", REMOVE_AT_EOF, "sh"])
            .arg(dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .to("start /bin/sh")?;
        Ok(Self { dir, remover })
    }

    pub(crate) fn path(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn write(&self, name: &str, content: &str) -> Result<()> {
        fs::write(self.path().join(name), content).to(format!("write {name}"))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.remover.kill();
        let _ = self.remover.wait();
    }
}

/// The system may offer a port again until its server has bound it, so recent ones are passed over.
pub(crate) fn free_port() -> Result<u16> {
    static RECENT: Mutex<VecDeque<u16>> = Mutex::new(VecDeque::new());
    let mut recent = lock(&RECENT);
    loop {
        let port = TcpListener::bind("127.0.0.1:0")
            .and_then(|socket| socket.local_addr())
            .to("find a free port")?
            .port();
        if !recent.contains(&port) {
            recent.push_front(port);
            recent.truncate(256);
            return Ok(port);
        }
    }
}

/// Starts again if another process took a port between [`free_port`] and the server's own bind.
pub(crate) async fn retry_on_port_conflict<T>(start: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 0..3 {
        match start().await {
            Err(error) if error.to_string().contains("already in use") => {}
            outcome => return outcome,
        }
    }
    start().await
}
