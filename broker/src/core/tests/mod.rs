//! The broker on a simulated disk: power cuts, a full or slow disk, and retention.

mod edges;
mod machine;
mod power_cuts;
mod saving;
