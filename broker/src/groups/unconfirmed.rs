//! Results that a client may learn only after something has reached the disk.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::error::Error;

type Confirmation = BoxFuture<'static, Result<(), Error>>;

/// A result, and what to wait for before a client is told it. Usually there is nothing to wait for.
#[must_use]
pub(crate) struct Unconfirmed<T> {
    value: T,
    confirmation: Option<Confirmation>,
}

impl<T> Unconfirmed<T> {
    pub fn ready(value: T) -> Unconfirmed<T> {
        Unconfirmed { value, confirmation: None }
    }

    /// Also waits for `next`, after all that it waits for already.
    pub fn after(self, next: impl Future<Output = Result<(), Error>> + Send + 'static) -> Self {
        let confirmation: Confirmation = match self.confirmation {
            None => Box::pin(next),
            Some(first) => Box::pin(async move {
                first.await?;
                next.await
            }),
        };
        Unconfirmed { value: self.value, confirmation: Some(confirmation) }
    }

    /// Also waits for all that `other` waits for.
    pub fn and(self, other: Unconfirmed<()>) -> Self {
        match other.confirmation {
            Some(confirmation) => self.after(confirmation),
            None => self,
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Unconfirmed<U> {
        Unconfirmed { value: change(self.value), confirmation: self.confirmation }
    }

    /// Separates the value from the wait, for a caller that has more to do with the value first.
    pub fn split(self) -> (T, Unconfirmed<()>) {
        (self.value, Unconfirmed { value: (), confirmation: self.confirmation })
    }

    /// The value, if there is nothing to wait for.
    pub fn into_ready(self) -> Result<T, Self> {
        if self.confirmation.is_none() { Ok(self.value) } else { Err(self) }
    }

    /// For a caller that has just saved the groups itself, so that the outcome is known.
    pub fn confirmed_now(self) -> Result<T, Error> {
        let unsaved = || Err(Error::Inapplicable("the change has not been saved yet".to_owned()));
        tokio::task::coop::unconstrained(self.confirmed()).now_or_never().unwrap_or_else(unsaved)
    }

    pub async fn confirmed(self) -> Result<T, Error> {
        if let Some(confirmation) = self.confirmation {
            confirmation.await?;
        }
        Ok(self.value)
    }
}

impl Unconfirmed<()> {
    /// Waits for each of `parts`.
    pub fn all(parts: Vec<Unconfirmed<()>>) -> Unconfirmed<()> {
        let waits: Vec<_> = parts.into_iter().filter_map(|part| part.confirmation).collect();
        if waits.is_empty() {
            return Unconfirmed::ready(());
        }
        Unconfirmed::ready(()).after(async {
            for wait in waits {
                wait.await?;
            }
            Ok(())
        })
    }
}
