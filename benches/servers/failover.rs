//! From SIGKILL of the leader until the standby leads, at default settings.

use std::time::Duration;

use anyhow::Result;
use kkp_testkit::ControlPlane;

use crate::child::Child;
use crate::measure::Samples;

pub(crate) async fn run() -> Result<()> {
    let (plane, mut samples) = (ControlPlane::start().await?, Samples::default());
    let start = || Child::start("replica", &plane.access().kubeconfig(), &[]);
    let mut leader = start()?;
    leader.arrival().await?;
    // The pauses shift the standby's polls and the kill against the leader's renewals.
    for pause in [300, 1100, 1900].map(Duration::from_millis) {
        tokio::time::sleep(pause).await;
        let standby = start()?;
        tokio::time::sleep(pause * 2).await;
        leader = standby;
        samples.time(leader.arrival()).await?;
    }
    println!("Fail-over after SIGKILL: {samples}");
    Ok(())
}
