#!/usr/bin/env bash
# Usage: setup-debian.sh PACKAGE...
# Installs Debian packages as root. For anyone else, unpacks them into the cache folder.
set -euo pipefail
# shellcheck source=scripts/env.sh
. "$(dirname "$0")/env.sh"

have apt-get || die "install what Debian calls $*, and try again"

if [ "$(id -u)" = 0 ]; then
  say "Installing with apt-get: $*"
  # One unreachable repository need not be the one that has these packages.
  apt-get -qq update >&2 || true
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >/dev/null
  exit
fi

root=$RLOPT_CACHE/debian
say "Unpacking into $root, which needs no root: $*"
mkdir -p "$root/bin" "$root/apt/lists/partial" "$root/apt/archives/partial"
apt=(apt-get -qq -o "Dir::State::Lists=$root/apt/lists" -o "Dir::Cache=$root/apt"
  -o Debug::NoLocking=true)
"${apt[@]}" update >&2 || true
"${apt[@]}" install --download-only --no-install-recommends "$@" >&2
for package in "$root"/apt/archives/*.deb; do
  [ -f "$package" ] || die "apt-get found nothing to download for $*"
  dpkg-deb --extract "$package" "$root"
  rm "$package"
done

# Wrappers show the programs their libraries, so that no caller needs LD_LIBRARY_PATH.
libraries=$root/usr/lib/$(cc -print-multiarch):$root/usr/lib
for program in "$root"/usr/bin/*; do
  [ -x "$program" ] || continue
  wrapper=$root/bin/${program##*/}
  {
    echo '#!/usr/bin/env bash'
    printf 'export LD_LIBRARY_PATH=%q VALGRIND_LIB=%q\n' "$libraries" "$root/usr/libexec/valgrind"
    printf 'exec %q "$@"\n' "$program"
  } >"$wrapper.partial"
  chmod +x "$wrapper.partial"
  mv "$wrapper.partial" "$wrapper"
done
