//! The two rules of docs/architecture.md that the compiler does not check.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The modules in the page's table, from the lowest layer to the highest.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let table = page.split("| module |").nth(1).unwrap().split("\n\n").next().unwrap();
    let first_cells = table.lines().filter_map(|row| row.strip_prefix("| `")?.split(" |").next());
    first_cells.flat_map(|cell| cell.split(", ")).map(|name| name.replace('`', "")).collect()
}

/// Each file of a module, with its code but without its comments and tests.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return entries
            .filter(|path| path.file_stem().unwrap() != "tests")
            .flat_map(|path| sources(&path))
            .collect();
    }
    let path = path.with_extension("rs");
    let text = fs::read_to_string(&path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
    vec![(path, code.join("\n"))]
}

#[test]
fn a_module_imports_only_those_above_it_in_the_table() {
    let source = root().join("broker/src");
    let layers = layers();
    let lib = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared = lib.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';'));
    for module in declared {
        let index = layers.iter().position(|layer| layer == module);
        let allowed = &layers[..=index.unwrap_or_else(|| panic!("the page lacks {module}"))];
        for (path, code) in sources(&source.join(module)) {
            for rest in code.split("crate::").skip(1) {
                let used = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                assert!(allowed.iter().any(|layer| layer == used), "{path:?} imports {used}");
            }
        }
    }
}

#[test]
fn the_core_knows_no_client_language_and_no_wire_detail() {
    let record_layout = ["messages/layout.rs", "messages/message.rs"];
    for module in ["gray", "group", "groups", "core", "admin"] {
        for (path, code) in sources(&root().join("broker/src").join(module)) {
            if record_layout.iter().any(|file| path.ends_with(file)) {
                continue;
            }
            for word in ["graymq_remoting", "\"JAVA\"", ".sys_flag", "ResponseCode"] {
                assert!(!code.contains(word), "{path:?} has {word}");
            }
        }
    }
}
