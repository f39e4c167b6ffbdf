//! `skillcell pack` and `skillcell publish`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::Number;
use skillcell_contract::text::counted;
use skillcell_harness::{Harness, UndeclaredImport};
use skillcell_installer::{Installer, Options, Packed, Signing};
use skillcell_store::Facts;

use crate::output::{self, printable};

#[derive(Args)]
pub struct PackArguments {
    /// The skill's folder, or its manifest
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// The file to write, or a folder for it [default: NAME-VERSION.tgz]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Check the skill, and list what would be packed and left out
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    signing: SigningArguments,
}

#[derive(Args)]
pub struct PublishArguments {
    /// The skill's folder, or a package
    #[arg(value_name = "DIR|FILE", default_value = ".")]
    source: PathBuf,
    /// Where to [default: $SKILLCELL_REGISTRY, or else the first of the project's or of yours]
    #[arg(long, value_name = "NAME|ADDRESS")]
    registry: Option<String>,
    /// Allow a key other than the one that signed the latest version
    #[arg(long)]
    new_key: bool,
    /// Publish without running the skill's tests
    #[arg(long)]
    skip_tests: bool,
    /// Approve what the skill's tests ask for
    #[arg(short, long)]
    yes: bool,
    /// Check the skill and its version, but upload nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    signing: SigningArguments,
}

#[derive(Args)]
struct SigningArguments {
    /// An RSA private key to sign with [default: your own]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Limits for servers [default: the skill's policy.json]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// A vulnerability report, as `trivy fs --format json` writes it
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Attest the commit that it was built from
    #[arg(long, value_name = "ID")]
    commit: Option<String>,
    /// Attest the build that made it
    #[arg(long, value_name = "ID|URL")]
    build: Option<String>,
    /// Attest its tests' coverage
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    coverage: Option<Number>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl SigningArguments {
    fn signing(&self) -> Signing {
        let facts = Facts { commit: self.commit.clone(), build: self.build.clone(), coverage: self.coverage.clone() };
        Signing { key: self.key.clone(), policy: self.policy.clone(), report: self.report.clone(), facts }
    }
}

fn parse_percent(text: &str) -> Result<Number, &'static str> {
    let number = text.trim().trim_end_matches('%').parse::<Number>().ok();
    number.filter(|it| it.as_f64().is_some_and(|it| (0.0..=100.0).contains(&it))).ok_or("give a number from 0 to 100")
}

fn warn(imports: &[UndeclaredImport], critical: &[String]) {
    let findings =
        critical.iter().map(|finding| format!("{finding} is critical, so no install will accept this package"));
    let warnings = imports.iter().map(ToString::to_string).chain(findings);
    warnings.for_each(|warning| output::tell(&format!("warning: {}\n", printable(&warning))));
}

pub fn pack(harness: &Harness, PackArguments { folder, out, dry_run, signing }: &PackArguments) -> ExitCode {
    let installer = Installer::new(harness, Options::default());
    let packed = if *dry_run {
        installer.preview_pack(folder, &signing.signing())
    } else {
        installer.pack(folder, out.as_deref(), &signing.signing())
    };
    output::report(packed, signing.json, |packed| {
        let Packed { name, version, digest, files, left_out, .. } = packed;
        warn(&packed.undeclared_imports, &packed.critical);
        let listed = files.iter().filter(|_| *dry_run).map(|file| format!("  {}", file.display()));
        let left_out = left_out.iter().map(|it| format!("  {it}"));
        let count = format!("{}, {}", counted(files.len(), "file"), bytesize::ByteSize(packed.size));
        let done = packed.file.as_ref().map_or_else(
            || format!("would pack {name} {version}"),
            |it| format!("packed {name} {version} in {}", it.display()),
        );
        let lines =
            [format!("{done}: {count}"), format!("  digest {digest}")].into_iter().chain(listed).chain(left_out);
        lines.map(|line| printable(&line) + "\n").collect()
    })
}

pub fn publish(
    harness: &Harness,
    PublishArguments { source, registry, new_key, skip_tests, yes, dry_run, signing }: &PublishArguments,
) -> ExitCode {
    let installer = Installer::new(harness, Options { registry: registry.clone(), ..Options::default() });
    let test = |load: &skillcell_authoring::Load<'_>| {
        if *skip_tests { Ok(()) } else { crate::test::before_publishing(harness, load, *yes) }
    };
    output::report(installer.publish(source, &signing.signing(), *dry_run, *new_key, &test), signing.json, |it| {
        warn(&it.undeclared_imports, &it.critical);
        let (skill, registry) = (format!("{} {}", it.name, it.version), printable(&it.registry));
        let done = match (it.is_new, dry_run) {
            (true, false) => format!("published {skill} to {registry}"),
            (true, true) => format!("would publish {skill} to {registry}"),
            (false, _) => format!("{skill} is in {registry} already, with the same files"),
        };
        let signer = harness.store().describe_publisher(&it.publisher);
        let facts = [format!("digest {}", it.digest), format!("signed by {signer}")];
        let lines = facts.into_iter().chain(it.left_out.iter().filter(|it| it.is_notable()).map(ToString::to_string));
        done + "\n" + &lines.map(|line| format!("  {}\n", printable(&line))).collect::<String>()
    })
}
