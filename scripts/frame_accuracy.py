"""Holds the frame that `record --profile-loop` gives against each application's own stopwatch.

python scripts/frame_accuracy.py

The models are stand-ins that sleep. Each loop must be within 5%, or have no frame.
"""

import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import tidlperf

TOLERANCE = 0.05
RUNTIME = """
import time
class InferenceSession:
    def __init__(self, ms, options, providers, provider_options): self.seconds = ms / 1000
    def run(self): time.sleep(self.seconds)
"""
START = """
import concurrent.futures, itertools, multiprocessing, threading, time, onnxruntime
def model(name, ms):
    return onnxruntime.InferenceSession(ms, None, ["TIDLExecutionProvider"], [{"artifacts_folder": name}])
def wait(ms): time.sleep(ms / 1000)
def work(ms):
    until = time.perf_counter() + ms / 1000
    while time.perf_counter() < until: pass
laps = []
def lap(): laps.append(time.perf_counter())
detector, classifier = model("detector", 10), model("classifier", 3)
"""
END = "\nprint((laps[-1] - laps[2]) / (len(laps) - 3) * 1000)\n"
# Each has its source, and whether its calls settle what a frame is.
LOOPS = {
    "a plain loop": ("for _ in range(40): lap(); wait(8); detector.run(); work(3)", True),
    "a detector, then 8 crops": (
        """
        for _ in range(16):
            lap(); wait(5); detector.run()
            for crop in range(8):
                work(4); classifier.run()
        """,
        True,
    ),
    "a detector, then a crop for each object": (
        """
        for frame in range(40):
            lap(); work(2); detector.run()
            for crop in range(1 + frame % 4):
                work(2); classifier.run()
        """,
        True,
    ),
    "four cameras in turn": (
        """
        for _ in range(14):
            lap()
            for camera in range(4):
                wait(8); detector.run(); work(3)
        """,
        False,
    ),
    "four cameras, written out": (
        """
        def look(): wait(5); detector.run()
        for _ in range(14):
            lap()
            look(); look()
            look()
            look()
        """,
        True,
    ),
    "ten warm-up calls": (
        """
        for _ in range(10): detector.run()
        for _ in range(16): lap(); wait(40); detector.run(); work(10)
        """,
        True,
    ),
    "a warm-up inside the loop": (
        """
        for frame in range(50):
            if frame >= 8: lap(); wait(20)
            detector.run()
        """,
        True,
    ),
    "three worker threads": (
        """
        def worker(own):
            for _ in range(20): wait(20); own.run(); lap()
        threads = [threading.Thread(target=worker, args=[model("detector", 10)]) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        """,
        False,
    ),
    "three workers, whose models have no name": (
        """
        def worker(own):
            for _ in range(20): wait(20); own.run(); lap()
        threads = [threading.Thread(target=worker, args=[model("", 10)]) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        """,
        False,
    ),
    "a pool of threads on one session": (
        """
        def job(_): wait(20); detector.run(); lap()
        list(concurrent.futures.ThreadPoolExecutor(3).map(job, range(60)))
        """,
        False,
    ),
    "three worker processes": (
        """
        def job(_): wait(20); detector.run()
        for _ in multiprocessing.get_context("fork").Pool(3).imap(job, range(60)): lap()
        """,
        False,
    ),
    "one worker, warmed up by the main thread": (
        """
        def worker():
            for _ in range(30): lap(); wait(10); detector.run()
        [detector.run() for _ in range(3)]
        thread = threading.Thread(target=worker); thread.start(); thread.join()
        """,
        True,
    ),
    "four tiles": (
        """
        for _ in range(20):
            lap(); wait(25)
            results = [classifier.run() for tile in range(4)]
        """,
        True,
    ),
    "tiles through map": (
        "for _ in range(20): lap(); wait(25); list(map(lambda _: classifier.run(), range(4)))",
        False,
    ),
    "a detector on every fifth frame": (
        """
        for frame in range(53):
            lap(); wait(8)
            if frame % 5 == 0:
                detector.run()
            classifier.run()
        """,
        True,
    ),
    "only every fifth frame": (
        """
        for frame in range(60):
            lap(); wait(8)
            if frame % 5:
                continue
            detector.run()
        """,
        False,
    ),
    "a detection, then five tracked frames": (
        """
        for _ in range(12):
            wait(8); detector.run()
            for frame in range(5):
                lap(); wait(8); classifier.run()
        """,
        False,
    ),
    "three videos": (
        """
        for video in range(3):
            wait(40)
            for frame in range(20):
                lap(); work(5); detector.run()
        """,
        False,
    ),
    "a camera that is opened again": (
        """
        for attempt in range(1):
            while True:
                lap(); ok = len(laps) < 40
                if not ok:
                    break
                wait(8); detector.run()
        """,
        True,
    ),
    "a list of steps": (
        """
        for _ in range(40):
            for step in (lap, lambda: wait(8), detector.run):
                step()
        """,
        True,
    ),
    "a list of models": (
        """
        for _ in range(30):
            lap(); wait(2)
            for each in (detector, classifier):
                work(2); each.run()
        """,
        True,
    ),
    "a generator": (
        """
        def results():
            for _ in range(40):
                wait(6)
                yield detector.run()
        for result in results():
            lap(); work(4)
        """,
        True,
    ),
    "a pause after the first frames": (
        """
        for frame in range(50):
            if frame == 4: wait(700)
            if frame >= 4: lap()
            wait(5); detector.run()
        """,
        True,
    ),
}


def recorded(source, folder):
    """The stopwatch's frame, and the recording."""
    (folder / "onnxruntime.py").write_text(RUNTIME)
    (folder / "app.py").write_text(START + textwrap.dedent(source) + END)
    log = folder / "loop.txt"
    log.unlink(missing_ok=True)
    command = [sys.executable, "-m", "tidlperf", "record", "--profile-loop", "-o", log, "--", sys.executable]
    done = subprocess.run([*command, folder / "app.py"], capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1]), log


def main():
    wrong = 0
    print(f"{'The loop':42}{'True, ms':>10}{'Reported':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for name, (source, _) in LOOPS.items():
            true_ms, log = recorded(source, Path(folder))
            frame_ms = tidlperf.load(log).application.frame_ms
            is_wrong = frame_ms is not None and abs(frame_ms / true_ms - 1) > TOLERANCE
            shown = "no frame" if frame_ms is None else f"{frame_ms:.1f}"
            print(f"{name:42}{true_ms:10.1f}{shown:>10}{'  WRONG' if is_wrong else ''}")
            wrong += is_wrong
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
