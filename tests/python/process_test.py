"""Exit, signals and forks, each in a process of its own."""

import subprocess
import sys
import textwrap

import pytest
from support.command import save_model

START = """
import fusecl, numpy, os, signal, sys, threading, time, traceback
device = fusecl.Device(cache=False)
feeds = {"x": numpy.ones(5_000_000, numpy.float32)}

def keep_running(action):
    def loop():
        while True:
            action()
            started.set()

    started = threading.Event()
    threading.Thread(target=loop, daemon=True).start()
    started.wait()
"""


@pytest.fixture
def python(tmp_path):
    def run(program):
        line = [sys.executable, "-B", "-Wignore::DeprecationWarning", "-c", START + textwrap.dedent(program)]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    save_model(str(tmp_path / "relu.onnx"), "(float[n] x) => (float[n] y) { y = Relu(x) }")
    return run


def test_python_exits_while_daemon_threads_work(python):
    python("""
        session = fusecl.Session("relu.onnx", device=device)
        keep_running(lambda: session.run(None, feeds))
        keep_running(lambda: fusecl.Tensor(feeds["x"], device).numpy())
        keep_running(lambda: fusecl.Session("relu.onnx", device=device).run(None, feeds))
    """)


@pytest.mark.parametrize("progress", [None, "float"])
def test_a_signal_that_comes_during_a_compile_cancels_it(python, progress):
    """It is raised in the callback, and not only once the call has ended."""
    program = f"""
        def interrupt():
            while sys._current_frames()[main].f_code.co_name != "invoke":
                time.sleep(0)
            signal.pthread_kill(main, signal.SIGINT)
            unlock.set()

        def hold(done):
            holding.set()
            unlock.wait()
            raise SystemExit

        # Another compile holds the device, so this one cannot begin before the signal.
        on_device = {{"x": fusecl.Tensor(feeds["x"], device)}}
        holding, unlock = threading.Event(), threading.Event()
        main = threading.get_ident()
        session = fusecl.Session("relu.onnx", device=device, progress={progress})
        other = fusecl.Session("relu.onnx", device=device, progress=hold)
        threading.Thread(target=other.run, args=(None, feeds)).start()
        holding.wait()
        sys.setswitchinterval(1000)  # so that the other thread gets in only during a call
        threading.Thread(target=interrupt).start()
        try:
            session.run(None, on_device)
        except KeyboardInterrupt as error:
            print("relay" in [frame.name for frame in traceback.extract_tb(error.__traceback__)])
        print(session.run(None, feeds)[0][0])
    """
    assert python(program) == "True\n1.0\n"


def test_the_child_of_a_fork_gets_an_error_and_exits(python):
    program = """
        def hold(done):
            inside.set()
            leave.wait()

        inside, leave = threading.Event(), threading.Event()
        session = fusecl.Session("relu.onnx", device=device, progress=hold)
        threading.Thread(target=session.run, args=(None, feeds)).start()
        inside.wait()
        if os.fork():
            status = os.wait()[1]
            leave.set()
            sys.exit(status != 0)
        try:
            session.run(None, feeds)
        except fusecl.DeviceError as error:
            print(error)
    """
    assert "spawn" in python(program)
