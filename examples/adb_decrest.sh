#!/bin/sh
# Runs `decrest run`, `ab-test` or `status` on an Android device through adb. It has been tested
# only against a fake adb.
#
#     LIBRARIES=android-libraries examples/adb_decrest.sh ab-test out.onnx --report ab.html
#
# It pushes the program, the libraries and each file that an argument names, with a model's
# external data and context files. Then it runs the command, and pulls its output files, also after
# an interruption.
#
# PROGRAM           decrest built for the device; by default that of `cmake --preset android`
# LIBRARIES         a directory with ONNX Runtime, its QNN plugin and QNN, as .so or .aar files.
#                   They stay on the device, so only the first call needs it
# DEVICE_DIRECTORY  the working directory on the device
# ANDROID_SERIAL    selects one of several devices, as for adb
set -eu

PROGRAM=${PROGRAM:-$(dirname "$0")/../build/android/decrest}
DEVICE_DIRECTORY=${DEVICE_DIRECTORY:-/data/local/tmp/decrest}
NEWLINE='
'

fail() {
    echo "$0: $1" >&2
    exit 2
}

# Quotes a word for the device's shell.
quote() {
    printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"
}

run_on_device() {
    adb shell "cd $(quote "$DEVICE_DIRECTORY") && $1" </dev/null
}

push_file() {
    adb push "$1" "$DEVICE_DIRECTORY/$2" >&2 </dev/null
}

push_libraries() {
    for archive in "$1"/*.aar; do
        [ ! -f "$archive" ] || unzip -qjo "$archive" 'jni/arm64-v8a/*.so' -d "$temporary_directory"
    done
    for library in "$1"/*.so "$temporary_directory"/*.so; do
        [ ! -f "$library" ] || push_file "$library" "${library##*/}"
    done
}

add_argument() {
    command_line="$command_line $(quote "$1")"
}

# Adds an argument, and pushes the file that it names as FILE, NAME=FILE or MODEL:FILE. Each file
# has its own directory, since two may have one name.
add_input() {
    for path in "$1" "${1#*=}" "${1#*=*=}" "${1#*:}"; do
        [ -f "$path" ] || continue
        input_count=$((input_count + 1))
        remote_path=inputs/$input_count/${path##*/}
        push_file "$path" "$remote_path"
        for companion in "$path"[._]data "$path"*.bin "$path.fused.onnx" "${path%.*}"_qnn*.bin; do
            [ ! -f "$companion" ] || push_file "$companion" "inputs/$input_count/${companion##*/}"
        done
        add_argument "${1%"$path"}$remote_path"
        return
    done
    add_argument "$1"
}

# Adds the option $1, whose file or directory will be pulled to $2.
add_output() {
    add_argument "$1"
    add_argument "outputs/$(basename "$2")"
    output_paths=$output_paths$2$NEWLINE
}

# The device still has the result file if the last call could not pull it. That copy is the newer.
add_result_file() {
    add_output --output "$1"
    if [ -f "$1" ] && ! run_on_device "test -e $(quote "outputs/${1##*/}")"; then
        push_file "$1" "outputs/${1##*/}"
    fi
}

add_arguments() {
    result_path=
    while [ $# -gt 0 ]; do
        case $1 in
        --output=* | -o=*) result_path=${1#*=} ;;
        -o?*) result_path=${1#-o} ;;
        --report=* | --timeline=* | --save-outputs=*) add_output "${1%%=*}" "${1#*=}" ;;
        -o | --output | --report | --timeline | --save-outputs)
            [ $# -gt 1 ] || fail "$1 has no value; expected a path"
            case $1 in
            -o | --output) result_path=$2 ;;
            *) add_output "$1" "$2" ;;
            esac
            shift
            ;;
        *.[oO][nN][nN][xX])
            model_name=${1##*/}
            add_input "$1"
            ;;
        *) add_input "$1" ;;
        esac
        shift
    done
}

# Removes each output from the device once it is on the host.
pull_outputs() {
    printf %s "$output_paths" | while IFS= read -r path; do
        remote_path=outputs/$(basename "$path")
        run_on_device "test -e $(quote "$remote_path")" || continue
        adb pull "$DEVICE_DIRECTORY/$remote_path" "$(dirname "$path")" >&2 </dev/null || exit 1
        run_on_device "rm -r $(quote "$remote_path")"
    done
}

case ${1:-} in
run | ab-test | status) command_name=$1 ;;
*) fail "the command is \"${1:-}\"; expected run, ab-test or status" ;;
esac
shift
[ -f "$PROGRAM" ] || fail "$PROGRAM does not exist; build the android preset, or set PROGRAM"
[ -d "${LIBRARIES:-.}" ] || fail "LIBRARIES is $LIBRARIES; expected a directory"

temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
adb shell "mkdir -p $(quote "$DEVICE_DIRECTORY/outputs")" </dev/null
push_file "$PROGRAM" decrest
run_on_device "chmod 755 decrest && rm -rf inputs"
[ -z "${LIBRARIES:-}" ] || push_libraries "$LIBRARIES"

command_line=$command_name output_paths='' model_name='' input_count=0
add_arguments "$@"
if [ "$command_name" = ab-test ] && [ -n "$result_path$model_name" ]; then
    add_result_file "${result_path:-$model_name.abtest}"
fi

trap : INT # Ctrl-C ends only adb, so that the blocks so far are pulled
status=0
# shellcheck disable=SC2016
environment='LD_LIBRARY_PATH="$PWD" ADSP_LIBRARY_PATH="$PWD" XDG_CACHE_HOME="$PWD/cache"'
run_on_device "$environment exec ./decrest $command_line" || status=$?
pull_outputs
exit "$status"
