//! Refuses a database URL that was given where a path belongs.
//!
//! Paths are shown in errors and logs, and a data folder is created under its name. With a URL, both
//! would give away the password in it.

pub(crate) fn refuse_url(path: &str) -> Result<(), &'static str> {
    let first_part = path.split(['/', '\\']).next().unwrap_or_default();
    // A Windows drive, as in `C:data@2`, is not a user's name.
    let has_user = first_part.rsplit_once('@').is_some_and(|(user, _)| user.find(':') > Some(1));
    let has_scheme = path.find("://") > Some(1);
    if has_scheme || has_user || path.to_ascii_lowercase().contains("password=") {
        return Err(
            "expected a path, found a URL or a connection string; a database goes in --flag-store",
        );
    }
    Ok(())
}
