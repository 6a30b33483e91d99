package fusecl;

/** A failure in the library, with its message. Every handle is as good as before. */
public final class FuseclException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** In the order of fusecl_status. */
    public enum Status {
        OK, INVALID_ARGUMENT, INVALID_MODEL, UNSUPPORTED, OUT_OF_MEMORY, IO_ERROR, NO_DEVICE, DEVICE_ERROR, CANCELLED
    }

    public final Status status;

    FuseclException(int status, byte[] message) {
        super(Handle.decode(message));
        this.status = Status.values()[status];
    }
}
