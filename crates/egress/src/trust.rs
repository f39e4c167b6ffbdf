//! The certificate authorities that the host trusts, for the cell and for connections made on its behalf.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::Rules;
use crate::authority::Authority;

const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];
/// Where an administrator adds a company's own. Node and certifi have their own lists, and would miss these.
const LOCAL_FOLDERS: [&str; 2] = ["/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"];
const END: &str = "-----END CERTIFICATE-----";

/// What a cell needs besides the system's files, as PEM.
pub struct Trust {
    /// For the variables in [`Self::BUNDLE_VARIABLES`].
    pub bundle: String,
    /// For [`Self::NODE_VARIABLE`], which adds to Node's own list.
    pub additions: String,
    /// The file that the bundle should cover, for clients that read no variable.
    pub system_file: Option<PathBuf>,
}

struct OnHost {
    system_file: Option<PathBuf>,
    system: Vec<String>,
    additions: BTreeSet<String>,
    /// Whether any client has been told to trust something.
    is_adjusted: bool,
}

static ON_HOST: LazyLock<OnHost> = LazyLock::new(|| {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    let system_file = SYSTEM_BUNDLES.iter().map(PathBuf::from).find(|file| file.exists()).unwrap_or_default();
    let named: BTreeSet<PathBuf> =
        Trust::BUNDLE_VARIABLES.into_iter().filter_map(variable).map(PathBuf::from).collect();
    let folders = variable("SSL_CERT_DIR").unwrap_or_default();
    let folders = std::env::split_paths(&folders).filter(|folder| Some(folder.as_path()) != system_file.parent());
    let in_folders = folders.chain(LOCAL_FOLDERS.map(PathBuf::from)).flat_map(|folder| files_in(&folder, 2));

    let system = certificates(&system_file);
    let in_named = named.iter().filter(|file| **file != system_file).flat_map(|file| certificates(file));
    let mut additions: BTreeSet<_> = in_named.filter(|certificate| !system.contains(certificate)).collect();
    additions.extend(
        in_folders.chain(variable(Trust::NODE_VARIABLE).map(PathBuf::from)).flat_map(|file| certificates(&file)),
    );
    OnHost {
        system_file: system_file.canonicalize().ok(),
        is_adjusted: !additions.is_empty() || !named.is_empty(),
        system,
        additions,
    }
});

impl Trust {
    pub const BUNDLE_VARIABLES: [&str; 6] =
        ["AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"];
    pub const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

    /// `None` if clients' own lists will do.
    pub fn new(rules: &Rules) -> Result<Option<Self>, String> {
        let intercepts =
            rules.only_get || rules.tap.is_some() || rules.secrets.iter().any(|secret| !secret.hosts.is_empty());
        let own = intercepts.then(Authority::get).transpose()?.map(Authority::pem);
        Ok((intercepts || ON_HOST.is_adjusted).then(|| Self {
            system_file: ON_HOST.system_file.clone(),
            bundle: own.iter().chain(&ON_HOST.additions).chain(&ON_HOST.system).map(String::as_str).collect(),
            additions: ON_HOST.additions.iter().chain(&own).map(String::as_str).collect(),
        }))
    }
}

pub(crate) fn client() -> Result<Arc<ClientConfig>, rustls::Error> {
    static CONFIG: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> = LazyLock::new(|| {
        let (mut roots, all) = (RootCertStore::empty(), ON_HOST.system.iter().chain(&ON_HOST.additions));
        roots.add_parsable_certificates(all.filter_map(|pem| CertificateDer::from_pem_slice(pem.as_bytes()).ok()));
        let builder =
            ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth().into())
    });
    CONFIG.clone()
}

fn files_in(path: &Path, depth: usize) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) if depth > 0 => entries.flatten().flat_map(|entry| files_in(&entry.path(), depth - 1)).collect(),
        _ => path.is_file().then(|| path.to_owned()).into_iter().collect(),
    }
}

/// Only these blocks, since such a file may hold a private key too.
fn certificates(file: &Path) -> Vec<String> {
    let bytes = std::fs::read(file).unwrap_or_default();
    let block = |part: &str| Some(format!("{}\n", &part[part.rfind("-----BEGIN CERTIFICATE-----")?..]));
    String::from_utf8_lossy(&bytes).split_inclusive(END).filter(|part| part.ends_with(END)).filter_map(block).collect()
}
