//! Lets the names of another broker's groups and topics be decoded, such as `billing.orders`.
//!
//! A gateway shares its policy, reports and routes with a broker, whose names must follow
//! RocketMQ's rules. serde cannot pass an option down to a field, so the option is set around it.

tokio::task_local! {
    static ALLOWED: ();
}

pub(super) fn are_allowed() -> bool {
    ALLOWED.try_with(|()| ()).is_ok()
}

pub(crate) fn allow<T>(decode: impl FnOnce() -> T) -> T {
    ALLOWED.sync_scope((), decode)
}

pub(crate) fn allow_in_task<F: Future>(task: F) -> impl Future<Output = F::Output> {
    ALLOWED.scope((), task)
}
