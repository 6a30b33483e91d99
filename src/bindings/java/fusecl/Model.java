package fusecl;

import java.nio.ByteBuffer;

/** An ONNX model, which any number of threads and sessions may share. */
public final class Model extends Handle {
    /** The library reads these for as long as a session lives, so each session holds on to them too. */
    final ByteBuffer bytes;

    /** If the file is cut short or overwritten later, a run that must compile throws with the status IO_ERROR. */
    public Model(String path) {
        bytes = null;
        adopt(load(encode(path)));
    }

    /** Part of an open file, such as an uncompressed asset, which must not change. The descriptor may be closed. */
    public Model(int descriptor, long offset, long length) {
        bytes = null;
        adopt(loadDescriptor(descriptor, offset, length));
    }

    /** The remaining bytes of a direct buffer. They are not copied, and must not change. */
    public Model(ByteBuffer buffer) {
        bytes = Tensor.direct(buffer);
        adopt(loadMemory(bytes));
    }

    public synchronized String[] inputNames() {
        return names(false);
    }

    public synchronized String[] outputNames() {
        return names(true);
    }

    private String[] names(boolean outputs) {
        String[] names = new String[count(pointer(), outputs)];
        for (int i = 0; i < names.length; i++) {
            names[i] = decode(nameOf(pointer(), outputs, i));
        }
        return names;
    }

    private static native long load(byte[] path);

    private static native long loadDescriptor(int descriptor, long offset, long length);

    private static native long loadMemory(ByteBuffer bytes);

    private static native int count(long model, boolean outputs);

    private static native byte[] nameOf(long model, boolean outputs, int index);

    @Override
    native void release(long model);
}
