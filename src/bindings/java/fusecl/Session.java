package fusecl;

import java.nio.ByteBuffer;
import java.util.Arrays;

/** A model on a device. Any thread may call it, and calls take turns. */
public final class Session extends Handle {
    public interface Progress {
        /**
         * Told the share of a compile, or of tuning, that is done. False cancels, and so does an exception, which
         * reaches the caller. It must not call the library.
         */
        boolean report(double done);
    }

    /** As fusecl_session_options. */
    public static final class Options {
        public String schedule, precision;
        public int flushSteps;
        public Progress progress;
        /** For random operators. With null, each session draws afresh. */
        public Long seed;
    }

    /** The sizes that one dimension of an input takes, as fusecl_range. Both ends are included. */
    public static final class Range {
        final long[] fields;

        public Range(int input, int axis, long least, long most) {
            this(input, axis, least, most, 1);
        }

        public Range(int input, int axis, long least, long most, long step) {
            fields = new long[] {input, axis, least, most, step};
        }
    }

    private static final int RANGE_FIELDS = 5;

    private final Progress progress;
    private final Tensor[] outputs;

    public Session(Device device, Model model, Options options) {
        progress = options.progress;
        Long seed = options.seed;
        outputs = new Tensor[model.outputNames().length];
        synchronized (device) {
            synchronized (model) {
                adopt(create(device.pointer(), model.pointer(), model.bytes, encode(options.schedule),
                        encode(options.precision), Math.max(options.flushSteps, 0), progress != null,
                        seed != null, seed != null ? seed : 0));
            }
        }
    }

    /**
     * Runs the model and waits for it. The first run compiles. Inputs are in the model's order, and those with a
     * default may be null or left off. The next run overwrites the tensors that are returned.
     */
    public synchronized Tensor[] run(Tensor... inputs) {
        beginCall();
        try {
            feed(inputs);
            runFed(pointer(), progress);
            return collect();
        } finally {
            endCall();
        }
    }

    private Tensor[] collect() {
        for (int k = 0; k < outputs.length; k++) {
            Tensor.Type type = Tensor.Type.of(outputType(pointer(), k));
            long[] shape = outputShape(pointer(), k);
            if (outputs[k] == null || outputs[k].type != type || !Arrays.equals(outputs[k].shape, shape)) {
                outputs[k] = new Tensor(type, shape);
            }
            copyOutput(pointer(), k, outputs[k].elements);
        }
        return outputs.clone();
    }

    /**
     * Compiles ahead, so that the first run within these ranges is fast too. As in fusecl_session_prepare, any
     * example may be null or left off.
     */
    public synchronized void prepare(Range[] ranges, Tensor... examples) {
        long[] fields = new long[RANGE_FIELDS * ranges.length];
        for (int k = 0; k < ranges.length; k++) {
            System.arraycopy(ranges[k].fields, 0, fields, RANGE_FIELDS * k, RANGE_FIELDS);
        }
        beginCall();
        try {
            feed(examples);
            prepareFed(pointer(), progress, fields);
        } finally {
            endCall();
        }
    }

    /** Gives back the memory that has grown with the runs. Tensors that they returned are now the caller's. */
    public synchronized void trim() {
        beginCall();
        try {
            giveBack(pointer());
            Arrays.fill(outputs, null);
        } finally {
            endCall();
        }
    }

    /** As fusecl_session_verify. Null if all is well, else the first difference or overflow. */
    public synchronized String verify(Tensor... inputs) {
        beginCall();
        try {
            feed(inputs);
            return decode(verifyFed(pointer(), progress));
        } finally {
            endCall();
        }
    }

    /** As fusecl_session_tune. */
    public synchronized void tune(double seconds, Tensor... inputs) {
        beginCall();
        try {
            feed(inputs);
            tuneFed(pointer(), progress, seconds);
        } finally {
            endCall();
        }
    }

    private void feed(Tensor[] inputs) {
        setInputCount(pointer(), inputs.length);
        for (int i = 0; i < inputs.length; i++) {
            Tensor input = inputs[i];
            if (input == null) {
                setInput(pointer(), i, 0, null, null);
            } else {
                setInput(pointer(), i, input.type.number, input.shape, input.elements);
            }
        }
    }

    private static native long create(long device, long model, ByteBuffer modelBytes, byte[] schedule,
            byte[] precision, int flushSteps, boolean reports, boolean hasSeed, long seed);

    private static native void setInputCount(long session, int count);

    private static native void setInput(long session, int index, int type, long[] shape, ByteBuffer elements);

    private static native void runFed(long session, Progress progress);

    private static native void prepareFed(long session, Progress progress, long[] ranges);

    private static native void giveBack(long session);

    private static native byte[] verifyFed(long session, Progress progress);

    private static native void tuneFed(long session, Progress progress, double seconds);

    private static native int outputType(long session, int index);

    private static native long[] outputShape(long session, int index);

    private static native void copyOutput(long session, int index, ByteBuffer elements);

    @Override
    native void release(long session);
}
