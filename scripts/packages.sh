# shellcheck shell=bash
# Installs missing Debian packages, for the other scripts.

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

missing=()

# need FILE_OR_PROGRAM PACKAGE. A program counts only in the system's folders, where every user finds it.
need() { [ -e "$1" ] || PATH=/usr/local/bin:/usr/bin:/bin command -v "$1" >/dev/null || missing+=("$2"); }

install_missing() {
  [ "${#missing[@]}" -gt 0 ] || return 0
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# unpack PACKAGE FOLDER. For a package whose installation would start a server that is open to the network.
unpack() {
  [ ! -x "$2/usr/bin/$1" ] || return 0
  mkdir -p "$2"
  as_root apt-get update -qq
  (cd "$2" && apt-get download -qq "$1" && dpkg-deb -x "$1"_*.deb .)
}

# Builds skillcell, unless $SKILLCELL_UNDER_TEST names it.
find_program() {
  if [ -z "${SKILLCELL_UNDER_TEST:-}" ]; then
    built=$(cargo build --workspace --locked --message-format=json-render-diagnostics)
    SKILLCELL_UNDER_TEST=$(grep -o '"executable":"[^"]*/skillcell"' <<<"$built" | cut -d'"' -f4)
  fi
  export SKILLCELL_UNDER_TEST
}
