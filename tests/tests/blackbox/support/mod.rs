//! A server process, a raw client, and waiting.

#[cfg(target_os = "linux")]
mod resources;
mod server;
mod wire;

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::TempDir;

#[cfg(unix)]
pub use server::RECORD_WITH;
pub use server::{Job, Server, graymq, run};
pub use wire::{Member, Wire, bodies, properties, record_position};

/// How long a test waits before it fails. Nothing should take a tenth of it.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);

/// Polls until `probe` has a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(POLL).await;
    }
}

/// Polls until `holds` does.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// A copy of a data folder in `tests/fixtures`.
pub fn copy_of_fixture(name: &str) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name), copy.path());
    copy
}

fn copy_folder(original: &Path, copy: &Path) {
    for entry in fs::read_dir(original).unwrap().map(Result::unwrap) {
        let target = copy.join(entry.file_name());
        if entry.path().is_dir() {
            fs::create_dir(&target).unwrap();
            copy_folder(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
