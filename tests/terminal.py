"""The installed command in a real pseudo-terminal, with an emulator to read its screen."""

import codecs
import os
import select
import signal
import sys
import time

import pyte

if sys.platform != "win32":
    import fcntl
    import pty
    import struct
    import termios


class Terminal:
    def __init__(self, command, size=(80, 24), **environment):
        self.screen, self.raw = pyte.Screen(*size), bytearray()
        self._stream, self._unread = pyte.Stream(self.screen), bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        environment = (
            os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | environment
        )
        environment |= {"COLUMNS": str(size[0]), "LINES": str(size[1])}
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)  # as in a new terminal, even under nohup
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
            os.execve(command[0], [str(part) for part in command], environment)
        self.status = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        self.hang_up()

    @property
    def text(self):
        self._stream.feed(self._decoder.decode(self._unread))
        self._unread.clear()
        return "\n".join(self.screen.display)

    def send(self, keys):
        os.write(self.fd, keys.encode())

    def read(self, seconds=0.02):
        """Whatever arrives next, if anything does in time."""
        try:
            ready = self.fd is not None and select.select([self.fd], [], [], seconds)[0]
            received = os.read(self.fd, 1 << 16) if ready else b""
        except OSError:  # the program has closed its end
            received = b""
        self.raw += received
        self._unread += received
        return received

    def until(self, words, seconds=60):
        deadline = time.monotonic() + seconds
        while words not in self.text:
            assert time.monotonic() < deadline, self.text
            while self.read() and len(self._unread) < 50_000:
                pass

    def hang_up(self):
        if self.fd is not None:
            os.close(self.fd)
            self.fd = None

    def wait(self, seconds=30):
        deadline = time.monotonic() + seconds
        while not (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            assert time.monotonic() < deadline, "it did not exit"
            self.read() or time.sleep(0.02)
        while self.read():
            pass
        self.status = os.waitstatus_to_exitcode(ended[1])
        return self.status
