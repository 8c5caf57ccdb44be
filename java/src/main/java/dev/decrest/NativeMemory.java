package dev.decrest;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.nio.ByteBuffer;
import java.util.HashSet;
import java.util.Set;

/**
 * An output that ONNX Runtime has allocated. It is freed once its buffer is unreachable. Each view
 * of a direct buffer references that buffer, on Android since API level 28.
 */
final class NativeMemory extends PhantomReference<ByteBuffer> {
    /** The collector does not see this memory, so a collection is requested after this much. */
    private static final long COLLECTION_INTERVAL_BYTES = 128L << 20;

    private static final ReferenceQueue<ByteBuffer> unreachable = new ReferenceQueue<>();
    private static final Set<NativeMemory> allocations = new HashSet<>();
    private static long bytesSinceCollection;

    static {
        Thread thread = new Thread(NativeMemory::freeUnreachable, "decrest-cleaner");
        thread.setDaemon(true);
        thread.start();
    }

    private final long owner;

    private NativeMemory(ByteBuffer buffer, long owner) {
        super(buffer, unreachable);
        this.owner = owner;
    }

    /** Takes ownership of a result of decrest_detach_output, unless it throws. */
    static void register(ByteBuffer buffer, long owner) {
        if (isCollectionDue(buffer.capacity())) {
            Runtime.getRuntime().gc();
        }
        synchronized (allocations) {
            allocations.add(new NativeMemory(buffer, owner));
        }
    }

    static int getAllocationCount() {
        synchronized (allocations) {
            return allocations.size();
        }
    }

    private static synchronized boolean isCollectionDue(int addedBytes) {
        boolean isDue = bytesSinceCollection >= COLLECTION_INTERVAL_BYTES;
        bytesSinceCollection = (isDue ? 0 : bytesSinceCollection) + addedBytes;
        return isDue;
    }

    private static void freeUnreachable() {
        while (true) {
            NativeMemory memory;
            try {
                memory = (NativeMemory) unreachable.remove();
            } catch (InterruptedException e) {
                continue; // nothing else would free the memory
            }
            synchronized (allocations) {
                allocations.remove(memory);
            }
            Native.freeMemory(memory.owner);
        }
    }
}
