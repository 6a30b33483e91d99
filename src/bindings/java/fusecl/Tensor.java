package fusecl;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * Dense, row-major elements in a direct ByteBuffer. It is Java's own memory, so there is nothing to close, and no
 * buffer can outlive what it points to. A run copies each tensor once, to or from the device's memory.
 */
public final class Tensor {
    /** Numbered as in ONNX. */
    public enum Type {
        FLOAT32(1, 4), UINT8(2, 1), INT8(3, 1), UINT16(4, 2), INT16(5, 2), INT32(6, 4), INT64(7, 8), BOOL(9, 1),
        FLOAT16(10, 2), FLOAT64(11, 8), UINT32(12, 4), UINT64(13, 8), BFLOAT16(16, 2);

        final int number, bytes;

        Type(int number, int bytes) {
            this.number = number;
            this.bytes = bytes;
        }

        static Type of(int number) {
            for (Type type : values()) {
                if (type.number == number) {
                    return type;
                }
            }
            throw new UnsupportedOperationException("an output has ONNX's element type " + number + ", which Java lacks");
        }
    }

    public final Type type;
    final long[] shape;
    final ByteBuffer elements;

    /** Full of zeros. */
    public Tensor(Type type, long... shape) {
        this(ByteBuffer.allocateDirect(bytesOf(type, shape)), type, shape);
    }

    /** On the remaining bytes of a direct buffer, such as a camera's frame, which are not copied. */
    public Tensor(ByteBuffer buffer, Type type, long... shape) {
        this.type = type;
        this.shape = shape.clone();
        elements = direct(buffer);
        if (elements.capacity() != bytesOf(type, this.shape)) {
            throw new IllegalArgumentException(
                    "the buffer has " + elements.capacity() + " bytes, and the tensor " + bytesOf(type, this.shape));
        }
    }

    public long[] shape() {
        return shape.clone();
    }

    /** A new view of the elements, in the machine's byte order. */
    public ByteBuffer buffer() {
        return elements.duplicate().order(ByteOrder.nativeOrder());
    }

    static ByteBuffer direct(ByteBuffer buffer) {
        if (!buffer.isDirect()) {
            throw new IllegalArgumentException("the buffer must be direct");
        }
        return buffer.slice();
    }

    private static int bytesOf(Type type, long[] shape) {
        long bytes = type.bytes;
        for (long size : shape) {
            if (size < 0 || size > Integer.MAX_VALUE || bytes * size > Integer.MAX_VALUE) {
                throw new IllegalArgumentException("a dimension is negative, or the tensor has 2 GiB or more");
            }
            bytes *= size;
        }
        return (int) bytes;
    }
}
