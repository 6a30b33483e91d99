package fusecl;

import java.nio.charset.StandardCharsets;

/** Something of the C library's. Handles may be closed in any order, more than once, and from any thread. */
public abstract class Handle implements AutoCloseable {
    static {
        System.loadLibrary("fusecl-jni");
    }

    private long pointer;

    Handle() {}

    abstract void release(long pointer);

    /** Waits for a call that is using it. */
    @Override
    public final synchronized void close() {
        if (pointer != 0) {
            release(pointer);
        }
        pointer = 0;
    }

    /** For a caller that holds this object's lock. */
    final long pointer() {
        if (pointer == 0) {
            throw new IllegalStateException("this " + getClass().getSimpleName() + " has been closed");
        }
        return pointer;
    }

    final synchronized void adopt(long pointer) {
        this.pointer = pointer;
    }

    // JNI's own strings are not quite UTF-8, so text crosses as bytes.

    static byte[] encode(String text) {
        if (text != null && text.indexOf(0) >= 0) {
            throw new IllegalArgumentException("a name has a NUL character in it");
        }
        return text == null ? null : (text + (char) 0).getBytes(StandardCharsets.UTF_8);
    }

    static String decode(byte[] text) {
        return text == null ? null : new String(text, StandardCharsets.UTF_8);
    }
}
