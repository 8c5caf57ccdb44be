/* Usage: scan MODEL.onnx
 *
 * Compiles a model with an installed libdecrest-tools, and counts its superlayers: the
 * uninterrupted sequences of ops on the NPU's matrix unit. */
#include <decrest/scan.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    decrest_scan_result *result;
    decrest_error err;
    if (decrest_scan(argc > 1 ? argv[1] : "", &(decrest_target){.no_cache = true}, &result, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    printf("superlayers: %zu\n", result->schedules->superlayer_count);
    decrest_free(result);
    return 0;
}
