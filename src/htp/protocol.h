/* The interface between the library and its helper process, decrest-htp, which runs the compiler
 * and emulator of Qualcomm's NPU (HTP).
 *
 *     decrest-htp compile DIRECTORY ORT PLUGIN OPTION...
 *     decrest-htp emulate DIRECTORY ORT PLUGIN OPTION... -- CONTEXT_MODEL INPUT...
 *
 * DIRECTORY is the helper's working directory. ORT and PLUGIN are the paths of ONNX Runtime and of
 * its QNN execution provider, and each OPTION is a KEY=VALUE for that provider.
 *
 * The exit code is a decrest_status or DC_HELPER_WRITE_FAILED. After a failure, the last line on
 * stderr is the error message. The helper does not know the caller's names for options (flags or
 * struct fields), so the parent appends any remedy that names one. */
#ifndef DC_HTP_PROTOCOL_H
#define DC_HTP_PROTOCOL_H

#define DC_HELPER_NAME "decrest-htp"

/* The exit code when ONNX Runtime could not write a file in DIRECTORY. */
enum { DC_HELPER_WRITE_FAILED = 100 };

/* `compile` reads the tagged model, whose node names end with their indices. It writes an EPContext
 * model, which holds the compiled graphs, and a schematic (a text dump) of each graph. */
#define DC_TAGGED_MODEL_FILE "probe.onnx"
#define DC_CONTEXT_FILE "context.onnx"

/* `emulate` writes a dc_fingerprint, a digest of the outputs. The count of input samples is limited
 * because one takes about a minute on a large model. */
#define DC_FINGERPRINT_FILE "fingerprint"
enum { DC_MAX_EMULATED_SAMPLES = 4 };

#endif
