//! The real kubectl, for checks against what Go reads and writes.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use crate::assets::packages::KUBECTL;
use crate::error::{Context, Error, Result};

/// It sees nothing of the user's environment: `home` has its `kubeconfig` and takes its cache.
pub(crate) async fn run(
    home: &Path,
    variables: &[(&str, &str)],
    args: &[&str],
    input: &[u8],
) -> Result<String> {
    let action = "run kubectl";
    let mut stdin = tempfile::tempfile_in(home).to(action)?;
    stdin.write_all(input).and_then(|()| stdin.rewind()).to(action)?;
    let mut command = Command::new(KUBECTL.binary("kubectl").await?);
    command.args(args).env_clear().env("HOME", home).env("KUBECONFIG", home.join("kubeconfig")).stdin(stdin);
    command.envs(variables.iter().copied());
    let output = tokio::task::spawn_blocking(move || command.output()).await.to(action)?.to(action)?;
    if !output.status.success() {
        return Err(Error::new(format!(
            "kubectl failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    String::from_utf8(output.stdout).to("read kubectl's output")
}
