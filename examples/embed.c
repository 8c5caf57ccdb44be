/* Runs a fixed-shape model on the compute units that the runtime selects by profiling.
 * Usage: embed MODEL.onnx */
#include <decrest/runtime.h>

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    decrest_source source = {.path = argc > 1 ? argv[1] : NULL};
    decrest_runtime *runtime;
    decrest_request *request;
    decrest_error err;
    decrest_status status = decrest_open(&source, NULL, &runtime, &err);
    if (status == DECREST_OK)
        status = decrest_acquire(runtime, 0, &request, &err);
    for (int frame_index = 0; status == DECREST_OK && frame_index < 3; frame_index++) {
        for (size_t i = 0; i < request->input_count; i++)
            if (request->inputs[i].data) /* write the input frame here */
                memset(request->inputs[i].data, 0, request->inputs[i].size);
        status = decrest_run(runtime, request, &err);
        if (status == DECREST_OK)
            printf("%s[0] = %g, on the %s\n", request->outputs[0].name,
                   *(float *)request->outputs[0].data, request->spans[0].unit);
    }
    if (status != DECREST_OK)
        fprintf(stderr, "%s\n", err.message);
    decrest_close(runtime);
    return status != DECREST_OK;
}
