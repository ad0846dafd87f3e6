"""Forwarding ports of the host's loopback to a sandbox's. A forward is a thread, and ends when agenc does."""

import os
import socket
import threading
from contextlib import suppress
from pathlib import Path

from agenc_es.system import processes
from agenc_es.system.sandbox import namespaces
from agenc_es.util.errors import BadInput

_LISTENING = "0A"
_forwards: dict[int, tuple[Path, socket.socket]] = {}  # by port: the session's folder, and the listener


def open_port(folder: Path, port: int, *, take_over: bool = True) -> None:
    """`folder` is the session's. Its sandbox is looked up for each connection, so it need not exist yet.

    With `take_over`, another session of this process gives the port up.
    """
    if port in forwarded(folder):
        return
    if take_over:
        close_port(port)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise BadInput(f"Port {port} cannot be forwarded: {cause}. Free it, or use another port.") from None
    _forwards[port] = folder, listener
    threading.Thread(target=_accept, args=(listener, folder, port), daemon=True).start()


def close_port(port: int) -> None:
    if port in _forwards:
        with _forwards.pop(port)[1] as listener, suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)  # this wakes the thread that accepts


def close_all(folder: Path) -> None:
    for port in forwarded(folder):
        close_port(port)


def forwarded(folder: Path) -> list[int]:
    return sorted(port for port, (owner, _) in _forwards.copy().items() if owner == folder)


def listening(folder: Path) -> list[int]:
    """The TCP ports that are listened on in the session's sandbox."""
    rows = []
    for table in ("tcp", "tcp6") if (init := _init(folder)) else ():
        with suppress(OSError):
            rows += [line.split() for line in Path(f"/proc/{init}/net/{table}").read_text().splitlines()]
    return sorted({int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING})


def _init(folder: Path) -> int | None:
    with suppress(OSError):
        return processes.pid_of((folder / "holder").read_text())
    return None


def _accept(listener: socket.socket, folder: Path, port: int) -> None:
    with suppress(OSError):
        while True:
            threading.Thread(target=_relay, args=(listener.accept()[0], folder, port), daemon=True).start()


def _relay(client: socket.socket, folder: Path, port: int) -> None:
    with client, suppress(OSError):
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                if init := _init(folder):
                    namespaces.run("connect", init, str(port), stdin=theirs.fileno())
            descriptors = socket.recv_fds(ours, 1, 1)[1]
        for descriptor in descriptors:  # there is none if nothing listens
            with socket.socket(fileno=descriptor) as service:
                (sending := threading.Thread(target=_pump, args=(client, service), daemon=True)).start()
                _pump(service, client)
                sending.join()


def _pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
