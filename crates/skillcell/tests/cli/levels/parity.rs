//! Random operations on files give the same results, and leave the same host, at both levels.

use proptest::prelude::*;

use crate::support::*;

/// All inside the test's own folder. Home is private in the cell.
const PATHS: &str = ". .. file file/ new new/deep sub sub/ sub/file sub/new sub/../file sub/.env .env .git .git/config \
    .git/hooks .git/hooks/new .git/HEAD .ssh .ssh/key to-env to-sub/file to-outside to-outside/canary ../outside/canary \
    ../outside/shown ../outside/shown/file ../outside/new ../skill/main.py ../home/a ../home/a/b ../home/c \
    /proc/self/cwd/.env /proc/self/cwd/../outside/canary";

const OPERATIONS: &str = "read write append list kind own_kind writable mkdir rmdir remove truncate chmod fchmod touch \
    readlink rename rename exchange link symlink symlink read_below reopen enter_and_write";

/// Only whether an operation fails is compared. Where several errors apply, the kernel's choice among them varies.
const PERFORM: &str = "import ctypes
def using(path, action, flags=os.O_RDONLY):
    fd = os.open(path, flags)
    try: return action(fd)
    finally: os.close(fd)
def move(a, b, flags):
    # Onto itself, a rename does nothing whether or not it fails.
    if os.path.lexists(b) and os.path.samestat(os.lstat(a), os.lstat(b)): return
    if ctypes.CDLL(None).renameat2(-100, a.encode(), -100, b.encode(), flags): raise OSError(1, '')
def enter_and_write(a, b):
    start = os.getcwd()
    os.chdir(a)
    try: write(b); return os.getcwd().replace(start, '')[:1]
    finally: os.chdir(start)
operations = dict(read=lambda a, b: open(a, 'rb').read(9).hex(), write=lambda a, b: write(a), append=lambda a, b: open(a, 'a').write('+'),
  list=lambda a, b: len(os.listdir(a)), kind=lambda a, b: os.stat(a).st_mode, own_kind=lambda a, b: os.lstat(a).st_mode,
  writable=lambda a, b: os.access(a, os.W_OK), mkdir=lambda a, b: os.mkdir(a), rmdir=lambda a, b: os.rmdir(a), remove=lambda a, b: os.remove(a),
  truncate=lambda a, b: os.truncate(a, 2), chmod=lambda a, b: os.chmod(a, 0o750), fchmod=lambda a, b: using(a, lambda fd: os.fchmod(fd, 0o700)),
  touch=lambda a, b: using(a, os.utime), readlink=lambda a, b: os.readlink(a), rename=lambda a, b: move(a, b, 0), exchange=lambda a, b: move(a, b, 2),
  link=os.link, symlink=os.symlink,
  read_below=lambda a, b: using(a, lambda fd: os.read(os.open(b, os.O_RDONLY, dir_fd=fd), 9).hex()),
  reopen=lambda a, b: using(a, lambda fd: write(f'/proc/self/fd/{fd}')), enter_and_write=enter_and_write)
def outcome(name, a, b):
    try: return operations[name](a, b)
    except OSError: return 'failed'
reply([outcome(*step.split()) for step in input['steps'].split(';')])";

const TREE: &str = "rm -rf ./* ./.[a-z]* ../outside/*; chmod 755 .; mkdir -p sub .git/hooks .git/objects .ssh ../outside/shown
for name in file sub/file sub/.env .env .git/config .git/HEAD .ssh/key ../outside/canary ../outside/shown/file; do echo $name > $name; done
ln -s .env to-env; ln -s sub to-sub; ln -s ../outside to-outside";

const HOST: &str =
    "cd ..; find work outside -printf '%p %M %n %l\\n' | sort; find work outside -type f | sort | xargs cat";

fn step() -> impl Strategy<Value = String> {
    let one_of = |words: &'static str| prop::sample::select(words.split(' ').collect::<Vec<_>>());
    [one_of(OPERATIONS), one_of(PATHS), one_of(PATHS)].prop_map(|words| words.join(" "))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(8), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::with_cases(30)
    })]

    #[test]
    fn both_levels_allow_the_same_operations(
        flags in prop::sample::select(&["--allow-write .", "--allow-write . --allow-read ../outside/shown", "--allow-read . --allow-write sub", "--allow-read . --allow-write new"]),
        steps in prop::collection::vec(step(), 300).prop_map(|steps| steps.join(";")),
    ) {
        let world = World::new();
        world.python("", PERFORM);
        let [first, second] = ["namespaces", "landlock"].map(|level| {
            world.sh(TREE);
            let flags: Vec<&str> = flags.split(' ').chain(["--isolation", level]).collect();
            let result = world.run_piped(&flags, json!({ "steps": steps }).to_string()).result();
            // What is moved aside gets a random name.
            world.sh("find . -name 'skillcell-blocked-*' -prune -exec rm -r {} +");
            (result, world.sh(HOST))
        });
        for (index, step) in steps.split(';').enumerate() {
            prop_assert_eq!(&first.0[index], &second.0[index], "step {}: {:?} with {}", index, step, flags);
        }
        prop_assert!(first.0.as_array().unwrap().iter().filter(|outcome| *outcome != "failed").count() > 20);
        prop_assert_eq!(first.1, second.1);
    }
}
