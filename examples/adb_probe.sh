#!/bin/sh
# A command that `decrest sweep` calls at each supply voltage. It runs inferences on a phone
# over adb, and prints their latencies and the phone's state. It has not run on a phone.
#
#     decrest sweep ... --command 'examples/adb_probe.sh /data/local/tmp/runner'
#
# The runner is your program on the phone. It runs $DECREST_RUNS inferences of $DECREST_VARIANT,
# starts one every $DECREST_PERIOD_US microseconds, and prints "latency_ms = N" for each.
# Use adb over Wi-Fi: USB would feed current into the supply. ANDROID_SERIAL selects the phone.
set -eu
: "${1:?expected the path of the runner on the phone}"

# adb passes one string to the phone's shell, so each value is quoted for that shell.
quote_argument() {
    printf "'%s' " "$(printf %s "$1" | sed "s/'/'\\\\''/g")"
}

if [ "$DECREST_RUNS" -gt 0 ]; then
    remote_command="env "
    for argument in "DECREST_RUNS=$DECREST_RUNS" "DECREST_VARIANT=$DECREST_VARIANT" \
        "DECREST_PERIOD_US=$DECREST_PERIOD_US" "$@"; do
        remote_command=$remote_command$(quote_argument "$argument")
    done
    adb shell "$remote_command"
fi

# Thermal zones and frequency files differ by vendor. Unreadable ones are omitted.
state=$(adb shell "cd $(quote_argument "${PROBE_SYSFS:-/sys}")"'
    dumpsys battery || exit
    print_value() { [ -r "$2" ] && echo "$1: $(cat "$2")"; }
    for zone in class/thermal/thermal_zone*; do
        case $(cat "$zone/type" 2>/dev/null) in nsp*) print_value npu_mc "$zone/temp" ;; esac
    done
    print_value cpu_khz devices/system/cpu/cpufreq/policy0/scaling_cur_freq
    print_value gpu_hz class/kgsl/kgsl-3d0/devfreq/cur_freq
    true')

case $state in *"UPDATES STOPPED"*)
    echo "the battery's state is overridden, and would hide a charger; run: dumpsys battery reset" >&2
    exit 1
    ;;
esac

printf '%s\n' "$state" | tr -d '\r' | awk -F ': *' '
    { sub(/^ +/, "", $1) }
    $1 ~ / powered$/           { print "external_power = " ($2 != "false") }
    $1 == "level"              { level = $2 }
    $1 == "scale" && $2 > 0    { print "battery_percent = " 100 * level / $2 }
    $1 == "temperature"        { print "temperature_c = " $2 / 10 }
    $1 == "npu_mc" && $2 > 0   { print "temperature_c = " $2 / 1000 }
    $1 == "cpu_khz" && $2 > 0  { print "cpu_mhz = " $2 / 1000 }
    $1 == "gpu_hz" && $2 > 0   { print "gpu_mhz = " $2 / 1000000 }'
