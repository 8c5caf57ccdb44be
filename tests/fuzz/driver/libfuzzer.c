#include "runner.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool is_fault_triggered;
    fuzz_run_input((dc_str){(const char *)data, size}, 0, &is_fault_triggered);
    return 0;
}
