#!/bin/sh
# A command for `decrest split --measure`: it runs the model on an Android phone through adb, and
# records the phone's current with a Joulescope. It has not run on hardware.
#
#     decrest split model.onnx -o out.onnx --measure examples/measure_adb_joulescope.sh --peak 2
#
# It needs:
# - adb over Wi-Fi, since USB would power the phone and bypass the meter;
# - in $PHONE_FOLDER, decrest built for Android, with ONNX Runtime and its QNN plugin, as
#   `adb_decrest.sh status` installs them. To measure your own app,
#   replace the `decrest run` below;
# - `pip install pyjoulescope_driver pyjls`, and a Joulescope whose current range is on.
set -eu

PHONE_FOLDER=${PHONE_FOLDER:-/data/local/tmp/decrest} # with no spaces or quotes
SETTLE_S=${SETTLE_S:-30}                              # enough to load and compile the model
RECORD_S=${RECORD_S:-4}
RATE=${RATE:-10} # inferences per second: leave idle time between them

remote_directory=$PHONE_FOLDER/measure
adb shell "rm -rf $remote_directory && mkdir -p $remote_directory/outputs"
adb push "$DECREST_MODEL"* "$DECREST_INPUTS" "$remote_directory/" # * matches external data

input_options=
for file in "$DECREST_INPUTS"/*.npy; do
    input_options="$input_options --inputs inputs/${file##*/}"
done

# Enough runs to last until the recording ends, even if the model loads immediately.
run_count=$((RATE * (SETTLE_S + RECORD_S + 3)))
adb shell "cd $remote_directory && LD_LIBRARY_PATH=.. ../decrest run model.onnx --quiet \
    --units npu --place npu --mode performance --rate $RATE --runs $run_count \
    --save-outputs outputs $input_options" >/dev/null &
adb_pid=$!
sleep "$SETTLE_S"

# By default the recorder resets the meter, which would interrupt the phone's power.
pyjoulescope_driver record --open restore --duration "$RECORD_S" --signals current,voltage \
    "$DECREST_CAPTURE"
if [ ! -s "$DECREST_CAPTURE" ]; then # the recorder exits with 0 when it finds no meter
    echo "no Joulescope was found" >&2
    exit 1
fi

wait "$adb_pid"
adb pull "$remote_directory/outputs/." "$DECREST_OUTPUTS"
