//! Runs the `console` blocks of the manual, each page as one terminal session.
//!
//! A line that starts with `$ ` is a command, which must succeed, and the lines after it are what it
//! prints: `...` stands for any text, and spacing does not count. `graymq serve ... &` starts a
//! server on free ports, which then replace the default ones in the page. Any other command that
//! ends in `&` is a job, and `kill %N` ends the Nth. The page's first TOML block is the file
//! `scenario.toml`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::{Job, Server, graymq, run};

const DEFAULT_ADDRESSES: [(&str, &str, &str); 5] = [
    ("127.0.0.1:9876", "normal", "namesrv"),
    ("127.0.0.1:9877", "gray", "namesrv"),
    ("127.0.0.1:10911", "normal", "broker"),
    ("127.0.0.1:10921", "gray", "broker"),
    ("127.0.0.1:9870", "normal", "http"),
];

#[tokio::test]
async fn configuration() {
    run_page("docs/configuration.md").await;
}

#[tokio::test]
async fn testing() {
    run_page("docs/testing.md").await;
}

/// The interop suites run these files.
#[test]
fn the_go_and_java_examples_are_parts_of_real_tests() {
    let read = |path| fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let sources = [
        "interop/go/example/orders_test.go",
        "interop/java/clients/src/test/java/io/graymq/interop/BillingExampleTest.java",
        "interop/java/spring/src/test/java/io/graymq/interop/spring/ExtensionPropertiesTest.java",
    ];
    let page = read("../docs/testing.md");
    let examples = page
        .split("```")
        .filter_map(|block| block.strip_prefix("go\n").or(block.strip_prefix("java\n")));
    let examples: Vec<_> = examples.collect();
    assert_eq!(examples.len(), sources.len());
    for (example, source) in examples.into_iter().zip(sources) {
        assert!(squeeze(&read(source)).contains(&squeeze(example)), "{source} lacks:\n{example}");
    }
}

#[tokio::test]
async fn lanes() {
    run_page("docs/lanes.md").await;
}

#[tokio::test]
async fn releases() {
    run_page("docs/releases.md").await;
}

#[tokio::test]
async fn scenarios() {
    run_page("docs/scenarios.md").await;
}

#[tokio::test]
async fn readme() {
    run_page("README.md").await;
}

#[test]
fn the_architecture_page_names_files_that_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let paths: Vec<_> = page.split('`').filter(|part| part.contains("/src/")).collect();
    assert!(!paths.is_empty());
    for path in paths {
        assert!(root.join(path).exists(), "{path}");
    }
}

async fn run_page(page: &str) {
    let text =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(page)).unwrap();
    let blocks = text.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(!steps.is_empty(), "{page} has no commands");
    let mut terminal = Terminal::open();
    if let Some((toml, _)) =
        text.split_once("```toml\n").and_then(|(_, rest)| rest.split_once("```"))
    {
        fs::write(terminal.folder.path().join("scenario.toml"), toml).unwrap();
    }
    for step in steps {
        let step = terminal.with_real_addresses(step);
        let (command, expected) = step.split_once('\n').unwrap_or((&step, ""));
        let printed = terminal.enter(command).await;
        assert!(
            matches(expected, &printed),
            "{page}: `{command}` printed:\n{printed}\nand not:\n{expected}"
        );
    }
}

fn matches(expected: &str, printed: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    wildmatch::WildMatchPattern::<'\0', '\u{1}'>::new(&squeeze(expected).replace("...", "\0"))
        .matches(&squeeze(printed))
}

struct Terminal {
    /// The server counts as a job, as it does in a shell, and is `None` here.
    jobs: Vec<Option<Job>>,
    server: Option<Server>,
    folder: TempDir,
}

impl Terminal {
    fn open() -> Terminal {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(graymq().get_program(), folder.path().join("graymq")).unwrap();
        Terminal { folder, server: None, jobs: Vec::new() }
    }

    fn with_real_addresses(&self, text: &str) -> String {
        let Some(server) = &self.server else { return text.to_owned() };
        DEFAULT_ADDRESSES.iter().fold(text.to_owned(), |text, (default, lane, role)| {
            text.replace(default, &server.address(lane, role))
        })
    }

    async fn enter(&mut self, line: &str) -> String {
        let line = line.split_once("  # ").map_or(line, |(command, _comment)| command).trim();
        if let Some(job) = line.strip_suffix('&') {
            let child = match job.strip_prefix("graymq serve") {
                Some(flags) => {
                    self.server =
                        Some(Server::on_disk(&flags.split_whitespace().collect::<Vec<_>>()).await);
                    None
                }
                None => Some(Job(self
                    .shell(&format!("exec env {job}"))
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap())),
            };
            self.jobs.push(child);
        } else if let Some(number) = line.strip_prefix("kill %") {
            let mut job = self.jobs[number.parse::<usize>().unwrap() - 1].take().unwrap();
            kill_process(Pid::from_child(&job.0), Signal::TERM).unwrap();
            job.0.wait().unwrap();
        } else {
            return run(&mut self.shell(line), 0);
        }
        String::new()
    }

    fn shell(&self, line: &str) -> Command {
        let path = format!("{}:{}", self.folder.path().display(), env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell
            .args(["-c", line])
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", path);
        shell.envs(self.server.iter().flat_map(|server| {
            [("GRAYMQ_SERVER", server.url()), ("NAMESRV_ADDR", server.address("normal", "namesrv"))]
        }));
        shell
    }
}
