//! The errors and violations that every interface reports.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! error_codes {
    ($($variant:ident = $name:literal, $exit:literal, $http:literal;)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum ErrorCode {
            $($variant,)*
            /// A code of the skill's own.
            Custom(Box<str>),
        }

        impl ErrorCode {
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Custom(name) => name,
                }
            }

            pub fn exit_status(&self) -> u8 {
                match self {
                    $(Self::$variant => $exit,)*
                    Self::Custom(_) => 2,
                }
            }

            /// A request that is too large to read is the one exception: `RESOURCE_EXHAUSTED` with 413.
            pub fn http_status(&self) -> u16 {
                match self {
                    $(Self::$variant => $http,)*
                    Self::Custom(_) => 502,
                }
            }

            /// Reads a code that a skill reported. Only `UPPER_SNAKE` names are codes.
            pub fn parse(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => is_upper_snake(name).then(|| Self::Custom(name.into())),
                }
            }
        }
    };
}

error_codes! {
    InvalidInput = "INVALID_INPUT", 1, 400;
    InvalidManifest = "INVALID_MANIFEST", 1, 400;
    SkillNotFound = "SKILL_NOT_FOUND", 1, 404;
    InvalidOutput = "INVALID_OUTPUT", 2, 422;
    ExecutionFailed = "EXECUTION_FAILED", 2, 502;
    Timeout = "TIMEOUT", 2, 504;
    ResourceExhausted = "RESOURCE_EXHAUSTED", 2, 507;
    RateLimitExceeded = "RATE_LIMIT_EXCEEDED", 2, 429;
    Cancelled = "CANCELLED", 2, 499;
    ServiceUnavailable = "SERVICE_UNAVAILABLE", 2, 503;
    DependencyMissing = "DEPENDENCY_MISSING", 2, 503;
    SandboxUnavailable = "SANDBOX_UNAVAILABLE", 2, 503;
    UnexpectedError = "UNEXPECTED_ERROR", 2, 500;
    PermissionDenied = "PERMISSION_DENIED", 3, 403;
    NetworkDenied = "NETWORK_DENIED", 3, 403;
    CommandNotAllowed = "COMMAND_NOT_ALLOWED", 3, 403;
    SignatureInvalid = "SIGNATURE_INVALID", 3, 403;
    Unauthenticated = "UNAUTHENTICATED", 3, 401;
}

fn is_upper_snake(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_')
}

impl Serialize for ErrorCode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for ErrorCode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("expected an error code"))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    pub retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Value>>,
    /// Command-line flags that would let the call through. An interface turns them into its own hint.
    #[serde(skip)]
    pub remedy: Box<[String]>,
    /// When a call that was refused for overload is worth making again.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            retryable: false,
            hint: None,
            details: None,
            remedy: Box::default(),
            retry_after: None,
        }
    }

    /// A failure of ours rather than of the skill or the caller.
    pub fn unexpected(action: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorCode::UnexpectedError, format!("cannot {action}: {cause}"))
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn with_details(self, details: Value) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }

    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retryable: true, retry_after: Some(wait), ..self }
    }

    pub fn with_remedy(self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { remedy: flags.into_iter().map(Into::into).collect(), ..self }
    }
}

/// A mistake in what the caller gave.
pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidInput, message)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code.as_str(), self.message)
    }
}

impl std::error::Error for Error {}

/// Something a skill tried and the sandbox denied.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Violation {
    pub kind: ViolationKind,
    pub target: String,
    /// Where a protected file that the call created was moved.
    #[serde(rename = "movedTo", skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
}

impl Violation {
    pub fn new(kind: ViolationKind, target: impl fmt::Display) -> Self {
        Self { kind, target: target.to_string(), moved_to: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ViolationKind {
    Read,
    Write,
    Exec,
    Network,
}
