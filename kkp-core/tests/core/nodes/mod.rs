//! The machine controller with Nodes. The cloud is a map in memory, and the kubelet the test kit's stand-in.

mod fixture;
mod joining;
mod leaving;
mod sweeps;
