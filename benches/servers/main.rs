//! Round trips, API-server load and memory, against real servers on loopback.
//!
//! `cargo bench -p kkp-benches --bench servers [-- NAME…]`, with the names below. A run of all redraws
//! `docs/speedup.svg`. The `soak` runs only when it is named alone.

mod admission;
mod chart;
mod child;
mod connections;
mod credentials;
mod drift;
mod failover;
mod fleet;
mod kubevirt;
mod large_fleet;
mod machines;
mod measure;
mod nodes;
mod soak;
mod state;
mod state_writes;

use anyhow::Result;

#[tokio::main]
async fn main() -> Result<()> {
    if let Ok(role) = std::env::var(child::ROLE) {
        return Box::pin(child::play(&role)).await;
    }
    let names: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let mut comparisons = Vec::new();
    if is_wanted("state") {
        comparisons.extend(Box::pin(state::run()).await?);
    }
    if is_wanted("state_writes") {
        Box::pin(state_writes::run()).await?;
    }
    if is_wanted("kubevirt") {
        comparisons.extend(Box::pin(kubevirt::run()).await?);
    }
    if is_wanted("connections") {
        Box::pin(connections::run()).await?;
    }
    if is_wanted("drift") {
        Box::pin(drift::run()).await?;
    }
    if is_wanted("credentials") {
        Box::pin(credentials::run()).await?;
    }
    if is_wanted("large_fleet") {
        Box::pin(large_fleet::run()).await?;
    }
    if is_wanted("machines") {
        Box::pin(machines::run()).await?;
    }
    if is_wanted("nodes") {
        Box::pin(nodes::run()).await?;
    }
    if is_wanted("admission") {
        Box::pin(admission::run()).await?;
    }
    if is_wanted("failover") {
        Box::pin(failover::run()).await?;
    }
    if names == ["soak"] {
        Box::pin(soak::run()).await?;
    }
    if names.is_empty() {
        std::fs::write(
            concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/speedup.svg"),
            chart::draw(&comparisons),
        )?;
    }
    Ok(())
}
