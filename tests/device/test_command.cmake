# Runs each command of the device build PROGRAM in DIRECTORY, on the CPU. split.onnx is a small
# model of three Convs with one barrier.
file(REMOVE_RECURSE ${DIRECTORY})
file(MAKE_DIRECTORY ${DIRECTORY})
file(COPY_FILE ${CMAKE_CURRENT_LIST_DIR}/split.onnx ${DIRECTORY}/modèle-模型.onnx)

# Sets `json` to the output of the command with the arguments in ARGN.
function(run_command expected_status)
  execute_process(COMMAND ${EMULATOR} ${PROGRAM} ${ARGN} --json WORKING_DIRECTORY ${DIRECTORY}
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE errors)
  if(NOT status EQUAL expected_status)
    message(FATAL_ERROR "${ARGN}: status ${status}; expected ${expected_status}\n${errors}")
  endif()
  set(json "${output}" PARENT_SCOPE)
endfunction()

# ARGN is the path of a value in `json`.
function(assert_value expected)
  string(JSON actual GET "${json}" ${ARGN})
  if(NOT actual STREQUAL expected)
    message(FATAL_ERROR "${ARGN} is ${actual}; expected ${expected}\n${json}")
  endif()
endfunction()

function(assert_report name command)
  file(STRINGS ${DIRECTORY}/${name} lines REGEX "id=\"command\"[^>]*>${command}<")
  if(NOT lines)
    message(FATAL_ERROR "${name} is not a report of ${command}")
  endif()
endfunction()

file(WRITE ${DIRECTORY}/sys/class/power_supply/battery/type "Battery\n")
file(WRITE ${DIRECTORY}/sys/class/power_supply/battery/status "Discharging\n")
file(WRITE ${DIRECTORY}/sys/class/power_supply/battery/capacity "15\n")
run_command(0 status --sysfs sys)
assert_value(saver mode)

run_command(0 run modèle-模型.onnx --units cpu --runs 5 --report run.html)
assert_value(5 served)
assert_report(run.html run)
run_command(2 run modèle-模型.onnx --runs 0)
run_command(2 split)

set(test ab-test modèle-模型.onnx --unit cpu --block 0.05 --sysfs sys -o result.abtest)
run_command(0 ${test} --pairs 1)
assert_value(0 output_error)
file(APPEND ${DIRECTORY}/result.abtest "1,0,0,1") # an interrupted write
run_command(0 ${test} --pairs 2)
run_command(1 ${test} --rate 10)
assert_value(bad_input error status)
run_command(0 ab-test result.abtest --report ab.html)
assert_value(2 overall pair_count)
assert_value(15 bands 0 min_charge_percent)
assert_value(modèle-模型.onnx model_name)
assert_report(ab.html ab-test)
