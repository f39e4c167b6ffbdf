//! Installs an environment once, whatever else is running and wherever an earlier attempt stopped.

use std::cell::RefCell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use skillcell_contract::{Ecosystem, Error, ErrorCode, Package, Result, folders, text};
use skillcell_policy::Permit;
use skillcell_sandbox::Cancel;

use super::browser::Browser;
use super::shelf::{Shelf, read_record, remove, seal};
use super::step::Step;
use super::{Environment, FORMAT_VERSION, Record, names_in, npm, python};
use crate::{Interpreters, LogLine, Run};

const MAX_TIME: Duration = Duration::from_secs(30 * 60);
const WAITING_STEP: Duration = Duration::from_millis(25);

pub(super) struct Installation<'a> {
    pub(super) scope: &'a Permit<'a>,
    pub(super) interpreters: &'a Interpreters,
    pub(super) environment: &'a Environment,
    pub(super) cancel: Option<&'a Cancel>,
    pub(super) deadline: Instant,
    pub(super) on_log: &'a dyn Fn(LogLine),
}

enum Progress {
    Line(LogLine),
    Done(Result<()>),
}

pub(crate) fn install(run: &Run<'_>, environment: &Environment, on_log: &mut dyn FnMut(LogLine)) -> Result<()> {
    let &Run { permit: scope, interpreters, cancel, .. } = run;
    let latest = Instant::now() + MAX_TIME;
    let deadline = run.deadline.map_or(latest, |deadline| deadline.min(latest));
    let check_patience = || match () {
        () if cancel.is_some_and(Cancel::is_set) => Err(cancelled()),
        () if Instant::now() < deadline => Ok(()),
        () => Err(Error::new(ErrorCode::Timeout, "the skill's packages are still being installed")
            .with_retry_after(Duration::from_secs(5))),
    };
    let shelf = Shelf::of(environment)?;
    let mut note = Some("waiting for another call to install the skill's packages");
    while !shelf.try_lock()? {
        note.take().into_iter().for_each(|note| on_log(LogLine::new("info", note)));
        check_patience()?;
        std::thread::sleep(WAITING_STEP);
    }
    let Some(standing) = scope.standing(run.skill).filter(|_| run.is_served) else {
        let on_log = RefCell::new(on_log);
        let on_log = &|line| on_log.borrow_mut()(line);
        return Installation { scope, interpreters, environment, cancel, deadline, on_log }.complete(&shelf);
    };

    // A client that gives up sooner than an installation takes would otherwise never see the end of one.
    let (interpreters, environment, (progress, told)) = (interpreters.clone(), environment.clone(), mpsc::channel());
    let go_on = move || {
        let (interpreters, environment) = (&interpreters, &environment);
        let on_log = &|line| drop(progress.send(Progress::Line(line)));
        let done = standing.permit().and_then(|scope| {
            Installation { scope: &scope, interpreters, environment, cancel: None, deadline: latest, on_log }
                .complete(&shelf)
        });
        drop(shelf);
        drop(progress.send(Progress::Done(done)));
    };
    std::thread::Builder::new().spawn(go_on).map_err(|error| Error::unexpected("start a thread", error))?;
    loop {
        match told.recv_timeout(WAITING_STEP) {
            Ok(Progress::Done(done)) => return done,
            Ok(Progress::Line(line)) => on_log(line),
            Err(RecvTimeoutError::Timeout) => {}
            Err(error) => return Err(Error::unexpected("install the skill's packages", error)),
        }
        check_patience()?;
    }
}

impl Installation<'_> {
    fn complete(&self, shelf: &Shelf) -> Result<()> {
        let folder = &self.environment.folder;
        if read_record(folder).is_some() {
            return Ok(());
        }
        shelf.prune();
        let started = Instant::now();
        let record = self.fill().and_then(|record| seal(folder, &record).map(|()| record).map_err(on_disk(folder)));
        let count = record.inspect_err(|_| remove(folder))?.packages.len();
        self.tell(format!("installed {} in {:.1} s", text::counted(count, "package"), started.elapsed().as_secs_f64()));
        Ok(())
    }

    fn fill(&self) -> Result<Record> {
        make_folder(self.work())?;
        let mut record = Record { format: FORMAT_VERSION, ..Record::default() };
        for (ecosystem, interpreter) in &self.environment.interpreters {
            let packages = self.scope.packages.iter().filter(|package| package.ecosystem == *ecosystem);
            let packages: Vec<Package> = packages.cloned().collect();
            self.tell(format!("installing {}", listed(&packages)));
            record.packages.extend(match ecosystem {
                Ecosystem::Npm => npm::install(self, interpreter, &packages, &mut record.refused_hosts)?,
                Ecosystem::Python => python::install(self, interpreter, packages)?,
            });
        }
        self.set_up()?;
        record.browser = Browser::prepare(self.environment, &record.packages)?;
        remove(&self.work());
        Ok(record)
    }

    fn set_up(&self) -> Result<()> {
        let (scope, environment) = (self.scope, self.environment);
        let Some((name, arguments)) = scope.contract.dependencies.setup.split_first() else { return Ok(()) };
        self.tell("running `setup`".into());
        let mut step = Step::for_scripts(self, &scope.skill_folder)?;
        scope.add_own_files(&mut step.programs.view)?;
        environment.add_to(&mut step.programs)?;
        step.programs.add_bundled()?;
        step.write(&make_folder(environment.data())?);
        make_folder(environment.data().join("bin"))?;
        step.programs.environment.extend(Browser::download_places(environment));
        step.programs.environment.push(("SKILL_DIR", scope.skill_folder.clone().into()));
        for name in environment.runtime.iter().filter_map(|path| path.to_str()).chain(scope.commands.iter().copied()) {
            step.programs.add_command(name)?;
        }
        // The shell finds it on the cell's PATH, and runs a script that lacks `#!`.
        let is_own_file = scope.contract.dependencies.setup_files.iter().any(|file| file == Path::new(name));
        let name = if is_own_file { format!("./{name}") } else { name.clone() };
        let command =
            ["/bin/sh", "-c", "exec \"$@\"", "setup", &name].into_iter().chain(arguments.iter().map(String::as_str));
        step.run("run `setup`", command, &[]).map(drop)
    }

    /// For what is needed only while installing.
    pub(super) fn work(&self) -> PathBuf {
        self.environment.folder.join("work")
    }

    /// An empty folder that no cell has seen.
    pub(super) fn new_folder(&self, purpose: &str) -> Result<PathBuf> {
        make_folder(self.work().join(format!("{purpose}{}", names_in(&self.work()).len())))
    }

    pub(super) fn copy_skill_file(&self, name: &Path, to: &Path) -> Result<()> {
        make_folder(to.parent().unwrap_or(to).to_owned())?;
        fs::write(to, super::read_skill_file(self.scope, name)?).map_err(on_disk(to))
    }

    pub(super) fn tell(&self, message: String) {
        (self.on_log)(LogLine::new("info", message));
    }
}

pub(super) fn listed(packages: &[Package]) -> String {
    let names: Vec<String> = packages.iter().map(Package::to_string).collect();
    text::shorten(&names.join(", "), 300).into_owned()
}

pub(super) fn make_folder(path: PathBuf) -> Result<PathBuf> {
    folders::make_folder(&path).map_err(on_disk(&path))?;
    Ok(path)
}

pub(super) fn on_disk(path: &Path) -> impl Fn(io::Error) -> Error + use<> {
    let action = format!("write {}", path.display());
    move |error| Error::unexpected(&action, error)
}

pub(super) fn cancelled() -> Error {
    Error::new(ErrorCode::Cancelled, "the call was cancelled while its packages were being installed")
}

pub(super) fn timed_out() -> Error {
    Error::new(ErrorCode::Timeout, "the skill's packages were not installed in time")
        .with_hint(format!("An installation has {} minutes.", MAX_TIME.as_secs() / 60))
}
