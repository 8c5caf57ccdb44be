/**
 * Runs ONNX models within a battery's limits. Start with {@link dev.decrest.CompiledModel}, or with
 * {@link dev.decrest.Governor} to keep your own ONNX Runtime session.
 */
package dev.decrest;
