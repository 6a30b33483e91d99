package fusecl;

import java.nio.charset.StandardCharsets;

/** Something of the C library's. Handles may be closed in any order, more than once, and from any thread. */
public abstract class Handle implements AutoCloseable {
    static {
        System.loadLibrary("fusecl-jni");
    }

    private long pointer;
    private boolean calling, closeAfterCall;

    Handle() {}

    abstract void release(long pointer);

    /** Waits for a call that is using it. From a callback of that call, it takes effect as the call ends. */
    @Override
    public final synchronized void close() {
        closeAfterCall = calling;
        if (calling) {
            return;
        }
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

    /** Starts a call that may call back. The lock does not keep a callback out, since it is on the same thread. */
    final void beginCall() {
        if (calling) {
            throw new IllegalStateException("a callback must not call its " + getClass().getSimpleName());
        }
        calling = true;
    }

    final void endCall() {
        calling = false;
        if (closeAfterCall) {
            close();
        }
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
