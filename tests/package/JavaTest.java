import fusecl.Device;
import fusecl.FuseclException;
import fusecl.FuseclException.Status;
import fusecl.Model;
import fusecl.Session;
import fusecl.Tensor;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;

/** Run by java_test.py with: a cache folder, a descriptor, the model's offset in it, an echoing model and a random one. */
public class JavaTest {
    static final String DIGITS = "examples/digits.onnx";

    static void check(boolean condition) {
        if (!condition) {
            throw new AssertionError();
        }
    }

    static <T extends Throwable> T thrown(Class<T> kind, String words, Runnable action) {
        try {
            action.run();
        } catch (Throwable problem) {
            if (kind.isInstance(problem) && problem.getMessage().contains(words)) {
                return kind.cast(problem);
            }
            throw problem;
        }
        throw new AssertionError("nothing was thrown");
    }

    static ByteBuffer read(String path) throws Exception {
        byte[] bytes = Files.readAllBytes(Paths.get(path));
        return ByteBuffer.allocateDirect(bytes.length).put(bytes).flip();
    }

    static Tensor seven() throws Exception {
        ByteBuffer file = read("examples/digit.npy");
        return new Tensor(file.position(file.limit() - 256), Tensor.Type.FLOAT32, 1, 1, 8, 8);
    }

    static void classifies(Device device, Model model) throws Exception {
        check(Arrays.equals(model.inputNames(), new String[] {"pixels"}) && model.outputNames()[0].equals("digit"));
        try (Session session = new Session(device, model, new Session.Options())) {
            model.close();
            System.gc();
            Tensor digit = session.run(seven())[0];
            check(digit.type == Tensor.Type.INT64 && digit.shape()[0] == 1 && digit.buffer().getLong() == 7);
            check(session.run(seven())[0] == digit && session.verify(seven()) == null);
        }
    }

    static void followsShapesAndContents(Device device, String path) {
        try (Model model = new Model(path);
                Session session = new Session(device, model, new Session.Options())) {
            check(model.inputNames()[0].equals("\ud83d\ude00"));
            for (int size : new int[] {3, 3, 0, 5}) {
                Tensor x = new Tensor(Tensor.Type.INT32, size);
                for (int i = 0; i < size; i++) {
                    x.buffer().asIntBuffer().put(i, (int) System.nanoTime());
                }
                Tensor y = session.run(x)[0];
                check(y.shape()[0] == size && y.buffer().equals(x.buffer()));
            }
        }
    }

    static void preparesAndTrims(Device device, String path) {
        int[] reports = {0};
        Session.Options options = new Session.Options();
        options.progress = done -> ++reports[0] > 0;
        try (Model model = new Model(path);
                Session session = new Session(device, model, options)) {
            thrown(FuseclException.class, "from 9 to 2 in steps of 3",
                    () -> session.prepare(new Session.Range[] {new Session.Range(0, 0, 9, 2, 3)}));
            session.prepare(new Session.Range[] {new Session.Range(0, 0, 1, 99)});
            int prepared = reports[0];
            Tensor x = new Tensor(Tensor.Type.INT32, 50);
            x.buffer().putInt(7);
            Tensor before = session.run(x)[0];
            session.trim();
            Tensor after = session.run(x)[0];
            check(after != before && after.buffer().equals(x.buffer()) && prepared > 0 && reports[0] == prepared);
        }
    }

    static long draw(Device device, String path, Long seed) {
        Session.Options options = new Session.Options();
        options.seed = seed;
        try (Model model = new Model(path);
                Session session = new Session(device, model, options)) {
            return session.run()[0].buffer().getLong();
        }
    }

    static void failsCleanly(Device device) throws Exception {
        check(thrown(FuseclException.class, "n\u00f6ne.onnx", () -> new Model("n\u00f6ne.onnx")).status == Status.IO_ERROR);
        thrown(IllegalArgumentException.class, "direct", () -> new Model(ByteBuffer.allocate(4)));
        thrown(IllegalArgumentException.class, "has 3 bytes", () -> new Tensor(ByteBuffer.allocateDirect(3), Tensor.Type.INT32, 1));
        Device.Options absent = new Device.Options();
        absent.library = "libNone.so";
        check(thrown(FuseclException.class, "uses-native-library", () -> new Device(absent)).status == Status.NO_DEVICE);

        int[] calls = {0};
        Session.Options options = new Session.Options();
        options.progress = done -> {
            if (++calls[0] == 1) {
                throw new ArithmeticException("the application's own");
            }
            return calls[0] > 2;
        };
        Tensor seven = seven();
        try (Model model = new Model(DIGITS)) {
            Session session = new Session(device, model, options);
            thrown(ArithmeticException.class, "own", () -> session.run(seven));
            check(thrown(FuseclException.class, "cancelled", () -> session.run(seven)).status == Status.CANCELLED);
            thrown(FuseclException.class, "'pixels' is missing", () -> session.run((Tensor) null));
            thrown(FuseclException.class, "more inputs", () -> session.run(seven, seven));
            thrown(FuseclException.class, "float32", () -> session.run(new Tensor(Tensor.Type.INT8, 1, 1, 8, 8)));
            session.tune(1e-6, seven);
            check(session.run(seven)[0].buffer().getLong() == 7);
            session.close();
            session.close();
            thrown(IllegalStateException.class, "closed", () -> session.run(seven));
            options.precision = "fp7";
            thrown(FuseclException.class, "fp7", () -> new Session(device, model, options));
        }
    }

    static WeakReference<ByteBuffer> weak;

    /** A method of its own, since a shrinker drops the assignments of null that would let go of its variables. */
    static Session openFromBytes(Device device) throws Exception {
        ByteBuffer bytes = read(DIGITS);
        weak = new WeakReference<>(bytes);
        try (Model model = new Model(bytes)) {
            return new Session(device, model, new Session.Options());
        }
    }

    static void keepsItsBytesUntilItIsClosed(Device device) throws Exception {
        Session session = openFromBytes(device);
        System.gc();
        check(weak.get() != null && session.run(seven())[0].buffer().getLong() == 7);
        session.close();
        System.gc();
        check(weak.get() == null);
    }

    static void survivesItsCallback(Device device) throws Exception {
        Session[] session = {null};
        Tensor seven = seven();
        Session.Options options = new Session.Options();
        options.progress = done -> {
            thrown(IllegalStateException.class, "callback", () -> session[0].run(seven));
            session[0].close();
            return true;
        };
        try (Model model = new Model(DIGITS)) {
            session[0] = new Session(device, model, options);
            check(session[0].run(seven)[0].buffer().getLong() == 7);
            thrown(IllegalStateException.class, "closed", () -> session[0].run(seven));
        }
    }

    public static void main(String[] arguments) throws Exception {
        Device.Options options = new Device.Options();
        options.cacheFolder = arguments[0];
        try (Device device = new Device(options)) {
            check(!device.name().isEmpty());
            classifies(device, new Model(DIGITS));
            classifies(device, new Model(read(DIGITS)));
            classifies(device, new Model(Integer.parseInt(arguments[1]), Long.parseLong(arguments[2]), read(DIGITS).limit()));
            followsShapesAndContents(device, arguments[3]);
            preparesAndTrims(device, arguments[3]);
            check(draw(device, arguments[4], 0L) == draw(device, arguments[4], 0L));
            check(draw(device, arguments[4], null) != draw(device, arguments[4], null));
            failsCleanly(device);
            keepsItsBytesUntilItIsClosed(device);
            survivesItsCallback(device);
        }
    }
}
