"""Real servers on loopback, for as long as a block lasts."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support import free_port, wait_for


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return found or pytest.skip(f"{name} is not installed")


def kill_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def running(command, log, port=None, **options):
    """A program in a process group of its own, once it listens on `port`."""
    with Path(log).open("ab") as output:
        command = list(map(str, command))
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)

    def listens():
        assert process.poll() is None, Path(log).read_text(errors="replace")[-3000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        if port:
            wait_for(listens, f"{command[0]} to listen")
        yield process
    finally:
        kill_group(process)


@contextmanager
def redis_server():
    server, port = program("redis-server"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [server, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
        with running(command, f"{folder}/log", port):
            yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def postgres_server():
    initdb = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve()
    user, port = ({"user": "nobody"} if os.geteuid() == 0 else {}), free_port()  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        data = f"{folder}/data"
        create = [initdb, "-D", data, "-U", "dagster", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **user)
        command = [initdb.with_name("postgres"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
        with running(command, f"{folder}/log", port, cwd=folder, **user) as server:
            wait_for(lambda: "ready to accept" in Path(folder, "log").read_text(), "PostgreSQL")
            yield f"postgresql+psycopg2://dagster@127.0.0.1:{port}/postgres"
            server.send_signal(signal.SIGQUIT)  # Its children leave the process group.
            server.wait()


@contextmanager
def s3_server():
    """SeaweedFS with one bucket. Yields the URL of a store in it, and the variables that a client needs."""
    from pyarrow.fs import S3FileSystem

    weed = program("weed")
    keys = {"AWS_ACCESS_KEY_ID": "test-key-id", "AWS_SECRET_ACCESS_KEY": "test-secret-key"}
    names = ["master", "volume", "filer", "s3"]
    ports = {f"{name}.port{kind}": free_port() for name in names for kind in ("", ".grpc")}
    endpoint = f"127.0.0.1:{ports['s3.port']}"
    with tempfile.TemporaryDirectory() as folder:
        command = [weed, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=64", "-s3.port.iceberg=0"]
        command += ["-volume.minFreeSpace=100MiB", *(f"-{name}.localSocket={folder}/{name}" for name in names[2:])]
        command += [f"-{name}={port}" for name, port in ports.items()]
        with running(command, f"{folder}/log", ports["s3.port"], cwd=folder, env={**os.environ, **keys}):
            client = S3FileSystem(
                access_key=keys["AWS_ACCESS_KEY_ID"],
                secret_key=keys["AWS_SECRET_ACCESS_KEY"],
                endpoint_override=endpoint,
                scheme="http",
                region="us-east-1",
                allow_bucket_creation=True,
            )

            def takes_files():
                with suppress(OSError):
                    client.create_dir("evals")
                    with client.open_output_stream("evals/ready") as file:
                        return file.write(b"yes")

            wait_for(takes_files, "SeaweedFS", every=0.5)
            url = f"s3://evals/store?endpoint_override={endpoint}&scheme=http&region=us-east-1"
            yield url, {**keys, "AWS_EC2_METADATA_DISABLED": "true"}


@contextmanager
def mlflow_server():
    port, env = free_port(), {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    stores = ["--backend-store-uri", "sqlite:///m.db", "--serve-artifacts", "--artifacts-destination", "./art"]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1, *stores]
    with tempfile.TemporaryDirectory() as folder, running(command, f"{folder}/log", port, cwd=folder, env=env):
        yield f"http://127.0.0.1:{port}"
