//! The gray policy in a PostgreSQL database that several name servers share.
//!
//! It is one row with a version, replaced only by whoever has seen that version. No statement is
//! prepared and none listens, so a pooler in transaction mode will do.

mod url;

use std::error::Error;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio_postgres::Client;
use tokio_postgres::types::Type;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::url::DatabaseUrl;
use crate::storage::{FlagStore, MetadataError, StoreResult, VersionedPolicy};

/// How long the database may take over one use, connecting included.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The version of the table and of the JSON in it.
const FORMAT: i32 = 1;

/// Two name servers may start at once, and `IF NOT EXISTS` alone lets one of them fail.
const CREATE: &str = "
    BEGIN;
    SELECT pg_advisory_xact_lock(hashtext('graymq_policy'));
    CREATE TABLE IF NOT EXISTS graymq_policy (
        only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
        format integer NOT NULL,
        version bigint NOT NULL CHECK (version >= 0),
        policy text NOT NULL
    );
    COMMIT";
/// Asked first, so that an account which may not create tables can use one that exists.
const EXISTS: &str = "SELECT to_regclass('graymq_policy') IS NOT NULL";
const READ: &str =
    "SELECT format, version, CASE WHEN version <> $1 THEN policy END FROM graymq_policy";
const REPLACE: &str = "
    INSERT INTO graymq_policy AS stored (format, version, policy) VALUES ($1, $2, $3)
    ON CONFLICT (only_row) DO UPDATE SET format = $1, version = $2, policy = $3
    WHERE stored.version = $4";

type Fault = Box<dyn Error + Send + Sync>;

struct Connection {
    client: Client,
    _driver: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

pub(crate) struct Postgres {
    url: DatabaseUrl,
    /// Opened on first use, and again after any failure.
    connection: Mutex<Option<Connection>>,
}

impl Postgres {
    pub fn new(url: DatabaseUrl) -> Postgres {
        Postgres { url, connection: Mutex::default() }
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        let (client, driver) = self.url.config.connect(self.url.tls.clone()).await?;
        let connection =
            Connection { client, _driver: AbortOnDropHandle::new(tokio::spawn(driver)) };
        if !connection.client.query_typed_one(EXISTS, &[]).await?.try_get::<_, bool>(0)? {
            connection.client.batch_execute(CREATE).await?;
        }
        Ok(connection)
    }

    /// Lends the connection to `work`, which hands it back unless it fails.
    async fn with<T, F>(&self, work: impl FnOnce(Connection) -> F) -> Result<T, MetadataError>
    where
        F: Future<Output = Result<(Connection, T), Fault>>,
    {
        let mut slot = self.connection.lock().await;
        let open = slot.take().filter(|connection| !connection.client.is_closed());
        let attempt = async {
            match open {
                Some(connection) => work(connection).await,
                None => work(self.connect().await?).await,
            }
        };
        let silent = |_| Err(format!("no answer within {} s", TIMEOUT.as_secs()).into());
        let outcome = tokio::time::timeout(TIMEOUT, attempt).await.unwrap_or_else(silent);
        let (connection, value) = outcome.map_err(|fault| {
            // The driver's own text is only "db error" or the like.
            let causes =
                std::iter::successors(Some(&*fault as &dyn Error), |&error| error.source());
            let causes: Vec<_> = causes.map(ToString::to_string).collect();
            MetadataError::FlagStore(format!("{}: {}", self.url, causes.join(": ")))
        })?;
        *slot = Some(connection);
        Ok(value)
    }
}

async fn read(client: &Client, known: u64) -> Result<Option<VersionedPolicy>, Fault> {
    let Some(row) = client.query_typed_opt(READ, &[(&i64::try_from(known)?, Type::INT8)]).await?
    else {
        return Ok((known != 0).then(VersionedPolicy::default));
    };
    let format: i32 = row.try_get(0)?;
    if format > FORMAT {
        return Err(format!(
            "its table has format {format}, and this release reads up to format {FORMAT}; upgrade this name server"
        ).into());
    }
    let version = row.try_get::<_, i64>(1)?.try_into()?;
    let policy = row.try_get::<_, Option<&str>>(2)?.map(serde_json::from_str).transpose()?;
    Ok(policy.map(|policy| VersionedPolicy { version, policy }))
}

async fn replace(client: &Client, old: u64, new: &VersionedPolicy) -> Result<bool, Fault> {
    let (old, version) = (i64::try_from(old)?, i64::try_from(new.version)?);
    let policy = serde_json::to_string(&new.policy)?;
    let rows = client
        .execute_typed(
            REPLACE,
            &[
                (&FORMAT, Type::INT4),
                (&version, Type::INT8),
                (&policy, Type::TEXT),
                (&old, Type::INT8),
            ],
        )
        .await?;
    Ok(rows == 1)
}

impl FlagStore for Postgres {
    fn is_shared(&self) -> bool {
        true
    }

    fn read(&self, known: u64) -> StoreResult<'_, Option<VersionedPolicy>> {
        Box::pin(self.with(move |connection| async move {
            read(&connection.client, known).await.map(|read| (connection, read))
        }))
    }

    fn replace<'a>(&'a self, old: u64, new: &'a VersionedPolicy) -> StoreResult<'a, bool> {
        Box::pin(self.with(move |connection| async move {
            replace(&connection.client, old, new).await.map(|replaced| (connection, replaced))
        }))
    }
}
