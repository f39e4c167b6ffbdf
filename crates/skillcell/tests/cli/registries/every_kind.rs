//! What every kind promises.

use std::sync::Barrier;

use skillcell_registry::BESIDE;

use super::servers::TestRegistry;
use super::*;

struct Trial {
    server: TestRegistry,
    world: World,
}

impl Trial {
    fn of(start: fn(&World) -> TestRegistry) -> Self {
        let world = World::new();
        let trial = Self { server: start(&world), world };
        trial.a_release_comes_back_and_never_changes();
        trial.odd_names_and_versions_stay_apart();
        trial.publishers_of_different_releases_lose_nothing();
        trial
    }

    fn writer(&self) -> Registry {
        open(&self.world, &self.server.publish_to, &self.server.env)
    }

    fn reader(&self) -> Registry {
        open(&self.world, &self.server.install_from, &self.server.env)
    }

    fn sample(&self, id: &str, content: &str) -> Sample {
        Sample::new(&self.world, id, content)
    }

    #[track_caller]
    fn assert_holds<'a>(&self, samples: impl IntoIterator<Item = &'a Sample>) {
        let reader = self.reader();
        for sample in samples {
            assert!(reader.versions(&sample.name).unwrap().contains(&sample.version), "{}", sample.version);
            assert_eq!(sample.download(&self.world, &reader).unwrap(), sample.contents());
        }
    }

    fn at_once(&self, samples: &[Sample]) -> Vec<Result<Published>> {
        let start = Barrier::new(samples.len());
        let publish = |sample: &Sample| {
            let writer = self.writer();
            start.wait();
            sample.publish(&writer)
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = samples.iter().map(|sample| scope.spawn(|| publish(sample))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    fn a_release_comes_back_and_never_changes(&self) {
        let (writer, plain) = (self.writer(), self.sample("count@1.10.0", &"long ".repeat(200_000)));
        assert_eq!(versions(&self.reader(), "count"), [""; 0]);
        refused(plain.download(&self.world, &self.reader()), "SKILL_NOT_FOUND", "there is no count@1.10.0");
        let full =
            BESIDE.iter().fold(self.sample("count@1.9.0", "one"), |it, file| it.with(file, format!("[{file:?}]\r\n")));
        for sample in [&plain, &full] {
            assert_eq!(sample.publish(&writer).unwrap(), Published::New);
        }
        assert_eq!(self.sample("count@1.9.0", "one").publish(&writer).unwrap(), Published::Already);
        refused(self.sample("count@1.9.0", "two").publish(&writer), "INVALID_INPUT", "Raise the version");
        assert_eq!(versions(&writer, "count"), ["1.9.0", "1.10.0"]);
        self.assert_holds([&plain, &full]);
        refused(self.sample("count@2.0.0", "").download(&self.world, &self.reader()), "SKILL_NOT_FOUND", "count@2.0.0");
    }

    fn odd_names_and_versions_stay_apart(&self) {
        let longest = format!("{}@1.0.0-{}", "_".repeat(64), "x".repeat(122));
        let ids =
            ["_a@1.0.0+build.5", "_a@1.0.0", "_a@1.0.0-RC.1+x-y", "a--@0.0.0", "a___b@1.0.0", "-@1.0.0", &longest];
        let (samples, writer) = (ids.map(|id| self.sample(id, id)), self.writer());
        samples.iter().for_each(|sample| assert_eq!(sample.publish(&writer).unwrap(), Published::New));
        self.assert_holds(&samples);
        assert_eq!(versions(&self.reader(), "_a"), ["1.0.0-RC.1+x-y", "1.0.0", "1.0.0+build.5"]);
    }

    fn publishers_of_different_releases_lose_nothing(&self) {
        let samples = ["busy@1.0.0", "busy@1.0.1", "busy@1.0.2", "other@1.0.0"].map(|id| self.sample(id, id));
        self.at_once(&samples).into_iter().for_each(|outcome| assert_eq!(outcome.unwrap(), Published::New));
        self.assert_holds(&samples);
    }

    fn one_publisher_of_a_version_wins(&self) {
        let rivals = ["a", "b", "c"].map(|content| self.sample("raced@1.0.0", content));
        let (won, lost): (Vec<_>, Vec<_>) = rivals.iter().zip(self.at_once(&rivals)).partition(|(_, it)| it.is_ok());
        assert_eq!(won.len(), 1);
        self.assert_holds([won[0].0]);
        lost.into_iter().for_each(|(_, outcome)| _ = refused(outcome, "INVALID_INPUT", "with other content"));

        let twins = [(); 3].map(|()| self.sample("raced@2.0.0", "same"));
        let outcomes: Vec<_> = self.at_once(&twins).into_iter().map(Result::unwrap).collect();
        assert_eq!(outcomes.iter().filter(|outcome| **outcome == Published::New).count(), 1);
        let found = twins[0].download(&self.world, &self.reader()).unwrap();
        assert!(twins.iter().any(|twin| twin.contents() == found));
    }
}

#[test]
fn a_folder() {
    Trial::of(TestRegistry::folder).one_publisher_of_a_version_wins();
}

#[test]
fn a_static_host() {
    let trial = Trial::of(TestRegistry::static_host);
    refused(trial.sample("new@1.0.0", "").publish(&trial.reader()), "INVALID_INPUT", "can only be read");
}

#[test]
fn our_own_server() {
    Trial::of(TestRegistry::own).one_publisher_of_a_version_wins();
}

#[test]
fn a_git_repository() {
    Trial::of(TestRegistry::git).one_publisher_of_a_version_wins();
}

#[test]
fn a_bucket() {
    let trial = Trial::of(TestRegistry::s3);
    trial.one_publisher_of_a_version_wins();
    s3::keys_are_found_and_checked(&trial.world, &trial.server);
    s3::a_publish_that_was_cut_short_is_finished(&trial.world, &trial.server);
    crate::rollouts::files::replicas_share_callers_files(&trial.server.env);
}

/// It cannot settle a race for one version.
#[test]
fn an_oci_registry() {
    Trial::of(TestRegistry::oci);
}
