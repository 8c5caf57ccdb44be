package dev.decrest;

import android.content.Context;
import android.system.ErrnoException;
import android.system.Os;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.ReadableByteChannel;

/** The process's environment, the cache directory and assets, on Android. */
final class AndroidSupport {
    private AndroidSupport() {}

    /** Sets the variables that ONNX Runtime and Qualcomm's plugin read, unless they are set. */
    static void setEnvironment(Context context) {
        try {
            Os.setenv("ORT_DISABLE_TELEMETRY", "1", false);
            Os.setenv("ADSP_LIBRARY_PATH", context.getApplicationInfo().nativeLibraryDir, false);
        } catch (ErrnoException e) {
            throw new DecrestException(DecrestException.Status.NO_MEMORY, e.getMessage(), e);
        }
    }

    static File getCacheDirectory(Context context) {
        return new File(context.getCacheDir(), "decrest");
    }

    /** Returns a direct buffer whose remaining bytes are the asset. */
    static ByteBuffer readAsset(Context context, String name) throws IOException {
        try (InputStream stream = context.getAssets().open(name);
                ReadableByteChannel channel = Channels.newChannel(stream)) {
            // An asset's stream reports its whole uncompressed length as available.
            ByteBuffer bytes = ByteBuffer.allocateDirect(stream.available());
            while (bytes.hasRemaining()) {
                if (channel.read(bytes) < 0) {
                    break;
                }
            }
            bytes.flip();
            return bytes;
        }
    }

    static DecrestException wrapAssetError(String name, IOException cause) {
        return new DecrestException(DecrestException.Status.IO, name + ": cannot read this asset ("
                + cause + "); expected a path relative to src/main/assets", cause);
    }
}
