//! Work that a stand-in repeats for as long as it lives.

use std::time::Duration;

use tokio::task::JoinSet;

const PAUSE: Duration = Duration::from_millis(100);

/// Runs `round` again and again, until the result is dropped. A round that fails is simply followed by the next.
pub(super) fn repeat<F: Future<Output = kube::Result<()>> + Send>(
    round: impl Fn() -> F + Send + 'static,
) -> JoinSet<()> {
    JoinSet::from_iter([async move {
        loop {
            let _ = round().await;
            tokio::time::sleep(PAUSE).await;
        }
    }])
}
