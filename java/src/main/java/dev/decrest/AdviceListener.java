package dev.decrest;

/** Receives the governor's decisions. */
@FunctionalInterface
public interface AdviceListener {
    /**
     * Called with the first advice, and whenever its mode, constraint, NPU mode or one of its flags
     * changes. Calls arrive in order on a background thread, possibly after the model or governor
     * has been closed. The listener may call any method, including {@code close}.
     */
    void onAdviceChanged(Advice advice);
}
