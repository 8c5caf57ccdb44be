package dev.decrest;

import android.content.res.AssetFileDescriptor;
import android.content.res.AssetManager;
import android.os.ParcelFileDescriptor;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.lang.reflect.Field;
import java.nio.file.Files;

/** Serves the files of the working directory as assets. */
final class FakeAssets extends AssetManager {
    private static final int OFFSET = 1234; // of an asset in its archive

    boolean isCompressed;
    int openDescriptorCount;

    @Override
    public InputStream open(String fileName) throws IOException {
        return new FileInputStream(fileName);
    }

    @Override
    public AssetFileDescriptor openFd(String fileName) throws IOException {
        File file = new File(fileName);
        if (isCompressed || !file.exists()) {
            throw new FileNotFoundException(fileName);
        }
        File archiveFile = File.createTempFile("base", ".apk", new File("."));
        RandomAccessFile archive = new RandomAccessFile(archiveFile, "rw");
        Files.delete(archiveFile.toPath());
        archive.seek(OFFSET);
        archive.write(Files.readAllBytes(file.toPath()));
        archive.writeBytes("the next member of the archive");
        int descriptor = getNumber(archive.getFD());
        openDescriptorCount++;
        return new AssetFileDescriptor() {
            @Override
            public ParcelFileDescriptor getParcelFileDescriptor() {
                return new ParcelFileDescriptor() {
                    @Override
                    public int getFd() {
                        return descriptor;
                    }
                };
            }

            @Override
            public long getStartOffset() {
                return OFFSET;
            }

            @Override
            public long getLength() {
                return file.length();
            }

            @Override
            public void close() throws IOException {
                openDescriptorCount--;
                archive.close();
            }
        };
    }

    private static int getNumber(FileDescriptor descriptor) {
        try {
            Field field = FileDescriptor.class.getDeclaredField("fd");
            field.setAccessible(true);
            return field.getInt(descriptor);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }
}
