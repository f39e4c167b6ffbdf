use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use serde_json::{Value, json};
pub use skillcell_contract::ErrorCode::{self, *};
pub use skillcell_harness::*;

const PATIENCE: Duration = Duration::from_secs(120);

/// Logs `ran`, and answers with its input, which the protocol reads as a failure if it is `{"error": …}`.
pub const ECHO: &str = "read -r input; echo ran >&2; printf '%s' \"$input\"";

/// A folder with `skills`, the workspace `work`, and `state`.
pub struct Bench {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
    pub work: PathBuf,
    pub harness: Arc<Harness>,
}

/// A call on another thread. Once it runs, it keeps its slot until it is finished.
pub struct Held {
    pub cancel: Arc<Cancel>,
    started: mpsc::Receiver<()>,
    gate: mpsc::Sender<()>,
    thread: JoinHandle<(Result<Value, Error>, Meta)>,
}

impl Bench {
    pub fn new(limits: &str) -> Self {
        // Each waiting call has descriptors of its own.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("work")).unwrap();
        std::fs::write(root.join("limits.yaml"), limits).unwrap();
        let serving = Serving { warm_memory_bytes: Some(0), limits: Limits::read(&root.join("limits.yaml")).unwrap() };
        let harness = Harness::serving(root.join("state"), serving).unwrap().into();
        Self { _folder: folder, work: root.join("work"), root, harness }
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.root.join(name).parent().unwrap()).unwrap();
        std::fs::write(self.root.join(name), contents).unwrap();
    }

    pub fn put(&self, folder: &str, identity: &str, keys: &str, code: &str) {
        let (name, version) = identity.split_once('@').unwrap_or((identity, "1.0.0"));
        let schema = if keys.contains("inputSchema") { "" } else { "inputSchema: {}" };
        let manifest =
            format!("name: {name}\nversion: {version}\nentryPoint: a.sh\ntimeoutMs: 300000\n{schema}\n{keys}");
        self.write(&format!("{folder}/skill.yaml"), manifest);
        self.write(&format!("{folder}/a.sh"), code);
    }

    pub fn skill(&self, name: &str, keys: &str, code: &str) -> Skill {
        self.put(&format!("skills/{name}"), name, keys, code);
        Contract::load(&self.root.join("skills").join(name)).unwrap().into()
    }

    pub fn catalogue(&self, previous: Option<&Catalogue>) -> Catalogue {
        Catalogue::load(
            &self.harness,
            &Served { folders: vec![self.root.join("skills")], ..Served::default() },
            previous,
        )
    }

    pub fn by<'a>(&'a self, caller: &'a str) -> Call<'a> {
        Call { workspace: Some(&self.work), ..Call::new(caller) }
    }

    /// The reply, and how many times a skill logged `ran`.
    pub fn count(&self, skill: &Skill, input: Value, call: Call<'_>) -> (Reply, u32) {
        let runs = AtomicU32::new(0);
        let on_log = |meta: &Meta, line: &LogLine| {
            runs.fetch_add(u32::from(line.message == "ran"), Ordering::Relaxed);
            (call.on_log)(meta, line);
        };
        (self.harness.call(skill, input, &Call { on_log: &on_log, ..call }), runs.into_inner())
    }

    pub fn call(&self, skill: &Skill, caller: &str) -> Result<Value, Error> {
        self.harness.call(skill, json!({}), &self.by(caller)).outcome
    }

    pub fn start(&self, skill: &Skill, caller: &'static str, key: Option<&'static str>) -> Held {
        let ((announce, started), (gate, wait)) = (mpsc::channel(), mpsc::channel());
        let cancel = Arc::new(Cancel::new().unwrap());
        let (harness, skill, work, flag) = (self.harness.clone(), skill.clone(), self.work.clone(), cancel.clone());
        let thread = std::thread::spawn(move || {
            let wait = std::sync::Mutex::new(wait);
            let on_log = |_: &Meta, _: &LogLine| _ = (announce.send(()), wait.lock().unwrap().recv());
            let call = Call {
                workspace: Some(&work),
                cancel: Some(&flag),
                on_log: &on_log,
                idempotency_key: key,
                ..Call::new(caller)
            };
            let reply = harness.call(&skill, json!({}), &call);
            (reply.outcome, reply.meta)
        });
        Held { cancel, started, gate, thread }
    }

    pub fn running(&self, skill: &Skill, caller: &'static str) -> Held {
        self.start(skill, caller, None).runs()
    }

    pub fn queued(&self, skill: &Skill, caller: &'static str) -> Held {
        let before = self.harness.waiting();
        let held = self.start(skill, caller, None);
        self.await_waiting(before + 1);
        held
    }

    #[track_caller]
    pub fn await_waiting(&self, count: u32) {
        let deadline = Instant::now() + PATIENCE;
        while self.harness.waiting() != count {
            assert!(Instant::now() < deadline, "{} calls wait, not {count}", self.harness.waiting());
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn audit(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.root.join("state/audit.jsonl")).unwrap();
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|line| line["event"] == "end")
            .collect()
    }
}

impl Held {
    #[track_caller]
    pub fn runs(self) -> Self {
        self.started.recv_timeout(PATIENCE).expect("the call runs");
        self
    }

    pub fn finish(self) -> (Result<Value, Error>, Meta) {
        drop(self.gate);
        self.thread.join().unwrap()
    }

    #[track_caller]
    pub fn succeeds(self) {
        assert_eq!(self.finish().0.unwrap(), json!({}));
    }
}

pub fn code(outcome: &Result<Value, Error>) -> Option<ErrorCode> {
    outcome.as_ref().err().map(|error| error.code.clone())
}

/// The input that makes [`ECHO`] fail.
pub fn failure(code: &str, retryable: bool) -> Value {
    json!({ "error": { "code": code, "message": "as asked", "retryable": retryable } })
}

#[track_caller]
pub fn assert_has(text: impl std::fmt::Display, part: &str) {
    assert!(text.to_string().contains(part), "expected {part:?} in: {text}");
}
