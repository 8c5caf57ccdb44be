/* Fault injection for decrest's allocations and writes, through the linker's --wrap. Calls inside
 * ONNX Runtime and Jansson are not affected. */
#ifndef FAULTS_H
#define FAULTS_H

#include <stdbool.h>

typedef enum {
    FAULT_ALLOCATION,
    FAULT_WRITE, /* ENOSPC from create, write, flush or rename */
} fault_kind;

/* Injects a failure into call `call_number` of `kind`, counting from 1 over all threads. */
void fault_arm(fault_kind kind, long call_number);

/* Returns whether the fault was triggered. */
bool fault_disarm(void);

/* If not NULL, only calls for which it returns true are counted. */
extern bool (*fault_filter)(void);

/* Declares real_NAME, and begins the definition of the wrapper that replaces NAME. */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                     \
    type wrapped_##name(__VA_ARGS__)

#endif
