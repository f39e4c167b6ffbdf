//! Who is calling.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell_contract::Result;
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
        Caller {
            name,
            scopes: None,
            remote: false,
            workspace: self.options.workspace.as_deref().map(Arc::from),
            span: None,
        }
    }

    pub fn remote_caller(&self, name: &str, scopes: Option<Arc<[String]>>) -> Caller {
        let workspace = self.home.join(CALLERS).join(&sha256(name)[..32]).join("workspace");
        Caller { name: name.into(), scopes, remote: true, workspace: Some(workspace.into()), span: None }
    }
}
