"""A remote on an SFTP server, which runs on loopback and serves the test's own folder."""

import os
import socket
import threading
from pathlib import Path

import paramiko
import pytest

from evalstore import Store

pytestmark = pytest.mark.slow


class Login(paramiko.ServerInterface):
    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if password == "dummy-secret" else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


def answering(action):
    def answer(_, path, *more):
        try:
            found = action(Path("served", path.lstrip("/")), *more)
            return paramiko.SFTP_OK if found is None else found
        except OSError as error:
            return paramiko.SFTPServer.convert_errno(error.errno)

    return answer


def attributes(path):
    return paramiko.SFTPAttributes.from_stat(path.stat(), path.name)


def handle(path, flags, _):
    opened = paramiko.SFTPHandle(flags)
    opened.readfile = opened.writefile = os.fdopen(os.open(path, flags), "wb" if flags & os.O_WRONLY else "rb")
    opened.stat = lambda: attributes(path)
    return opened


class Files(paramiko.SFTPServerInterface):
    stat = lstat = answering(attributes)
    open = answering(handle)
    mkdir = answering(lambda path, _: path.mkdir())
    remove = answering(Path.unlink)
    posix_rename = answering(lambda path, to: path.rename(Path("served", to.lstrip("/"))) and None)
    list_folder = answering(lambda path: list(map(attributes, path.iterdir())))


def test_push_and_pull(store):
    key, transports = paramiko.RSAKey.generate(2048), []
    Path("served").mkdir()

    def serve():
        for _ in range(2):
            transports.append(transport := paramiko.Transport(listener.accept()[0]))
            transport.add_server_key(key)
            transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
            transport.start_server(server=Login())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"sftp://team:dummy-secret@127.0.0.1:{listener.getsockname()[1]}/evals"
        store.ingest(truth=["a", "b"], prediction=["a", "a"], name="m")
        pushed, other = store.push(url), Store("other.duckdb")
        pulled = other.pull(url)
    for transport in transports:
        transport.close()
    assert pushed.errors == pulled.errors == ()
    assert other.metrics("m").metrics["accuracy"] == 0.5
    assert "dummy-secret" not in f"{pushed.to_dict()}{pulled.to_dict()}"
