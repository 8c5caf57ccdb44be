package dev.decrest;

/** An error from the native library. The message names the cause and the remedy. */
public final class DecrestException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The category of an error: {@code decrest_status} in C. */
    public enum Status {
        /** An argument or option is invalid. */
        BAD_ARGUMENT,
        /** A file is corrupt, unsupported or over a limit. */
        BAD_INPUT,
        /** A read or a write failed. */
        IO,
        NO_MEMORY,
        /** A library or a compute unit is unavailable. */
        MISSING,
        /** ONNX Runtime or the compiler rejected the model or its inputs. */
        REFUSED,
        UNVERIFIED,
        CANCELLED,
        BUSY
    }

    private final Status status;

    DecrestException(Status status, String message, Throwable cause) {
        super(message, cause);
        this.status = status;
    }

    public Status getStatus() {
        return status;
    }
}
