#!/bin/sh
# A fake adb, whose device is this machine. It has the commands shell, push and pull.
set -eu
case $1 in
shell)
    shift
    cd /
    exec sh -c "$*"
    ;;
push) mkdir -p "${3%/*}" ;;
pull) [ -z "${FAKE_ADB_FAILS_PULL:-}" ] ;;
*) exit 1 ;;
esac
cp -R --no-preserve=mode "$2" "$3"
echo "$2: 1 file ${1}ed"
