//! Finding and reading the files that hold accounts.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::AclError;
use crate::config::{Settings, text};

/// Room for some ten thousand accounts.
pub(super) const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;
/// The most entries under `acl/`. It also ends a loop of links.
const MAX_ENTRIES: usize = 1024;

const FILE: &str = "plain_acl.yml";
const FOLDER: &str = "acl";

/// `$ROCKETMQ_HOME/conf` if it holds accounts, or else the settings file's folder if that does.
pub(crate) fn default_folder(settings_file: Option<&Path>) -> Option<PathBuf> {
    let home = env::var_os("ROCKETMQ_HOME").filter(|home| !home.is_empty());
    let beside = settings_file.and_then(Path::parent).map(|folder| match folder {
        _ if folder.as_os_str().is_empty() => PathBuf::from("."),
        _ => folder.to_owned(),
    });
    let in_home = home.map(|home| Path::new(&home).join("conf"));
    [in_home, beside]
        .into_iter()
        .flatten()
        .find(|folder| folder.join(FILE).exists() || folder.join(FOLDER).is_dir())
}

/// The text of every file, in the order in which they count.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Sources {
    pub(super) files: Vec<(PathBuf, String)>,
}

impl Sources {
    /// There are none unless `aclEnable` is on.
    pub fn read(settings: &Settings) -> Result<Sources, AclError> {
        if !settings.acl_enable {
            return Ok(Sources::default());
        }
        let path =
            settings.acl_path.clone().or_else(|| default_folder(None)).ok_or(AclError::NoFile)?;
        let paths = if path.is_dir() {
            let folder = path.join(FOLDER);
            let mut paths = yaml_files(&folder).map_err(unreadable(&folder))?;
            let main_file = path.join(FILE);
            // With no other file, a missing main file must be reported.
            if paths.is_empty() || main_file.exists() {
                paths.push(main_file);
            }
            paths
        } else {
            vec![path]
        };
        let files = paths.into_iter().map(|path| {
            let text = text::read(&path, MAX_FILE_BYTES).map_err(unreadable(&path))?;
            Ok((path, text))
        });
        Ok(Sources { files: files.collect::<Result<_, _>>()? })
    }
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> AclError {
    move |cause| AclError::Unreadable { path: path.to_owned(), cause }
}

/// The YAML files at any depth, by name.
fn yaml_files(root: &Path) -> io::Result<Vec<PathBuf>> {
    if !root.is_dir() {
        return Ok(Vec::new());
    }
    let mut files = Vec::new();
    let mut entries = 0;
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            entries += 1;
            if entries > MAX_ENTRIES {
                return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} entries")));
            }
            let entry = entry?;
            let path = entry.path();
            let name = entry.file_name().to_string_lossy().to_lowercase();
            // Editors and Kubernetes keep their own copies under hidden names.
            if name.starts_with('.') {
                continue;
            } else if path.is_dir() {
                folders.push(path);
            } else if name.ends_with(".yml") || name.ends_with(".yaml") {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}
