//! Who is calling.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell_contract::{Agent, Result};
use skillcell_harness::{CALLERS, Call, Limits, Listing, Span};

use crate::Gateway;
use crate::util::{invalid, sha256};

#[derive(Clone, Debug)]
pub struct Caller {
    /// As the audit log names them. Jobs, warm cells and limits go by it.
    pub name: Arc<str>,
    /// `None` for the owner, who holds all.
    pub scopes: Option<Arc<[String]>>,
    /// A remote caller has a workspace of its own, and never names or learns the server's files.
    pub remote: bool,
    /// `None` is the current folder.
    pub workspace: Option<Arc<Path>>,
    /// The present request's place in a trace.
    pub span: Option<Span>,
    /// What it says that it is, for `compatibleWithAgent`.
    pub agent: Option<Arc<Agent>>,
    /// Another gateway sent the call, and has routed and counted it.
    pub is_forwarded: bool,
}

impl Caller {
    pub fn may_call(&self, listing: &Listing) -> bool {
        Call::may_call(self.scopes.as_deref(), listing)
    }

    /// The same caller in a client's root, unless it already has a workspace.
    pub fn with_root(&self, root: &Path) -> Self {
        Self { workspace: self.workspace.clone().or_else(|| Some(root.into())), ..self.clone() }
    }

    /// Where a remote caller's scratch files land, out of every skill's reach, on their way to its workspace.
    pub(crate) fn exports(&self) -> Option<PathBuf> {
        self.workspace.as_ref().filter(|_| self.remote).map(|workspace| workspace.with_file_name("exports"))
    }
}

/// Refuses limits for a name that no caller can have.
pub(crate) fn check_callers(limits: &Limits) -> Result<()> {
    let is_known = |name: &str| match name.split_once(':') {
        Some(("uid", number)) => number.parse::<u32>().is_ok(),
        Some(("token", name)) => !name.is_empty(),
        Some(("jwt", rest)) => rest.contains('#'),
        _ => name == "anonymous",
    };
    limits.named_callers().find(|name| !is_known(name)).map_or(Ok(()), |name| {
        let forms = "`token:NAME`, `jwt:ISSUER#SUBJECT`, `uid:NUMBER` or `anonymous`";
        Err(invalid(format!("the limits name the caller `{name}`, but a caller's name is {forms}")))
    })
}

impl Gateway {
    /// The user who started the gateway.
    pub fn local_caller(&self) -> Caller {
        let name = format!("uid:{}", rustix::process::getuid().as_raw()).into();
        let workspace = self.options.workspace.as_deref().map(Arc::from);
        Caller { name, scopes: None, remote: false, workspace, span: None, agent: None, is_forwarded: false }
    }

    pub fn remote_caller(&self, name: &str, scopes: Option<Arc<[String]>>) -> Caller {
        // Copies of a bucket's files stay apart from files that are nowhere else.
        let folder = if self.files.are_shared() { sha256(&format!("copy of {name}")) } else { sha256(name) };
        let workspace = self.home.join(CALLERS).join(&folder[..32]).join("workspace");
        Caller {
            name: name.into(),
            scopes,
            remote: true,
            workspace: Some(workspace.into()),
            span: None,
            agent: None,
            is_forwarded: false,
        }
    }
}
