package fusecl;

/** An OpenCL device, which any number of threads may share. */
public final class Device extends Handle {
    /** As fusecl_device_options. */
    public static final class Options {
        public String name, cacheFolder, library;
        public boolean lowPriority;
        public long planCacheBytes;
    }

    /** On a phone without OpenCL, this throws with the status NO_DEVICE. */
    public Device(Options options) {
        adopt(open(encode(options.name), encode(options.cacheFolder), encode(options.library), options.lowPriority,
                options.planCacheBytes));
    }

    public synchronized String name() {
        return decode(nameOf(pointer()));
    }

    private static native long open(byte[] name, byte[] cacheFolder, byte[] library, boolean lowPriority,
            long planCacheBytes);

    private static native byte[] nameOf(long device);

    @Override
    native void release(long device);
}
