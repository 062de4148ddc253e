"""Runs each example of docs/stock-clients.md against a prompt server and a slow one. Usage: examples.py LEASEQ TOOLS"""

import contextlib
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redis

LEASEQ, TOOLS = sys.argv[1], Path(sys.argv[2])
# Longer than the 5 s after which redis-py sends a command again.
STALL_SECONDS = 7


@contextlib.contextmanager
def serving() -> Iterator[tuple[subprocess.Popen[str], int]]:
    with tempfile.TemporaryDirectory() as directory:
        command = [LEASEQ, "serve", "--dir", directory, "--listen", "127.0.0.1:0", "--log", "error"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield server, int(server.stdout.readline().rsplit(":")[-1])
            finally:
                server.kill()


def relay(listener: socket.socket, port: int, late: set[bytes]) -> None:
    """Passes bytes on. The first of each `late` command runs at once, but its reply is held back."""

    def pump(source: socket.socket, target: socket.socket, held: threading.Event, is_request: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if is_request and (verbs := {verb for verb in late if verb in data}):
                    late.difference_update(verbs)
                    held.set()
                elif not is_request and held.is_set():
                    held.clear()
                    time.sleep(STALL_SECONDS)
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    with contextlib.suppress(OSError):
        while True:
            client, server, held = listener.accept()[0], socket.create_connection(("127.0.0.1", port)), threading.Event()
            for arguments in [(client, server, held, True), (server, client, held, False)]:
                threading.Thread(target=pump, args=arguments, daemon=True).start()


def command_for(name: str, language: str, source: str) -> list[str]:
    """The example takes its port from its first argument, and is otherwise as the page has it."""
    if language == "python":
        return [sys.executable, "-c", "import sys\n" + source.replace("7411", "int(sys.argv[1])")]
    if language == "js":
        script = TOOLS / f"{name}.mjs"
        script.write_text(source.replace(':7411"', ':" + process.argv[2]').replace("7411", "Number(process.argv[2])"))
        return ["node", str(script)]
    crate = TOOLS / "redis-rs"
    (crate / "src").mkdir(parents=True, exist_ok=True)
    (crate / "Cargo.toml").write_text('[package]\nname = "example"\nedition = "2024"\n[workspace]\n[dependencies]\nredis = "1"\n')
    (crate / "src/main.rs").write_text(source.replace(':7411"', ':".to_owned() + &std::env::args().nth(1).unwrap()'))
    subprocess.run(["cargo", "build", "--quiet", "--target-dir", "target"], cwd=crate, check=True)
    return [str(crate / "target/debug/example")]


def check_example(name: str, command: list[str], is_slow: bool) -> None:
    late = {b"Q.PUT", b"Q.ACK", b"S.APPEND"} if is_slow else set()
    with serving() as (_, port), socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=(listener, port, late), daemon=True).start()
        printed = subprocess.check_output([*command, str(listener.getsockname()[1])], text=True, timeout=90)
        assert printed == "resize 42\n1 resized 42\n" and not late, (name, is_slow, printed, late)
        direct = redis.Redis(port=port)
        assert direct.execute_command("Q.PURGE", "jobs") == 0 and direct.execute_command("S.DROP", "audit") == 1, name


def check_put_across_a_stall() -> None:
    with serving() as (server, port):
        client = redis.Redis(port=port)
        client.execute_command("Q.DECLARE", "jobs")
        server.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        threading.Timer(STALL_SECONDS, server.send_signal, [signal.SIGCONT]).start()
        client.execute_command("Q.PUT", "jobs", "once")
        assert client.execute_command("Q.PURGE", "jobs") == 1


page = Path("docs/stock-clients.md").read_text()
examples = re.findall(r"^## (\S+)\n[^`]*```(\w+).*?\n(.*?)```", page, re.MULTILINE | re.DOTALL)
commands = {name: command_for(name, language, source) for name, language, source in examples}
assert list(commands) == ["redis-py", "ioredis", "node-redis", "redis-rs"], list(commands)
with ThreadPoolExecutor(9) as pool:
    checks = [pool.submit(check_example, *each, is_slow) for each in commands.items() for is_slow in (False, True)]
    for check in [*checks, pool.submit(check_put_across_a_stall)]:
        check.result()
print("the examples of", ", ".join(commands), "are ok")
