#!/bin/sh
# Unpacks a dependency of the cross-compiled tests into the directory $1, from the configured Debian
# mirror, without root. The last component of $1 selects the package:
#
#     cmocka    its source, because conda-forge has no build for these targets
#     jansson   its source, for the device build of the command
#     gconv     libc6 for arm64, because the cross compiler's copy lacks the UTF-16 iconv module
set -eu
apt_directory=$(realpath -m "$1.apt")
trap 'rm -rf "$apt_directory"' EXIT
mkdir -p "$apt_directory/lists/partial" "$1"

# shellcheck disable=SC2016
apt-get indextargets --format '$(REPO_URI) $(RELEASE) main' \
    'Origin: Debian' 'Label: Debian' 'Component: main' | sort -u |
    sed 's/.*/deb [arch=arm64] &\ndeb-src &/' >"$apt_directory/sources.list"
run_apt() {
    (cd "$apt_directory" && apt-get -qq -o Dir::Etc::SourceList="$apt_directory/sources.list" \
        -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$apt_directory/lists" \
        -o Dir::Cache="$apt_directory" -o APT::Architectures::=arm64 "$@")
}
run_apt update

if [ "${1##*/}" != gconv ]; then
    run_apt source --download-only "${1##*/}"
    tar -x -f "$apt_directory"/*.orig.tar.?z --strip-components 1 -C "$1"
else
    run_apt download libc6:arm64
    dpkg-deb -x "$apt_directory"/libc6_*.deb "$1"
fi
