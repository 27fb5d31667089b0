"""Runs exported models in the engines that they are for. Each takes a Polars frame."""

import contextlib
import datetime
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import psycopg

_POSTGRES_TYPES = {
    pl.Float64: "float8",
    pl.Float32: "real",
    pl.Int64: "bigint",
    pl.Int32: "int",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Time: "time",
    pl.Duration: "interval",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def query(expressions):
    listed = [expressions] if isinstance(expressions, str) else expressions
    return f"SELECT {', '.join(listed)} FROM t ORDER BY row_number"


def as_scores(rows):
    scores = np.array(rows, float)
    return scores[:, 0] if scores.shape[1] == 1 else scores


def run_duckdb(expressions, frame):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'")
        database.register("t", frame.with_row_index("row_number").to_arrow())
        return as_scores(database.execute(query(expressions)).fetchall())


def run_sqlite(expressions, frame):
    frame = frame.with_row_index("row_number")

    def cell(value):
        return str(value) if isinstance(value, datetime.date | datetime.time) else value

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(quoted, frame.columns))})")
        rows = [[cell(value) for value in row] for row in frame.rows()]
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * frame.width)})", rows)
        return as_scores(database.execute(query(expressions)).fetchall())


def postgres_programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return Path(found[0]).parent if found[0] else None


@contextlib.contextmanager
def postgres():
    """Starts a server on loopback, and gives a function like the others."""
    programs, user = postgres_programs(), "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:  # The server refuses to run as root.
            shutil.chown(folder, user)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()

        def call(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "tests", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F -c jit=off -c timezone=Asia/Tokyo"
        call("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            address = f"host=127.0.0.1 port={port} user=tests dbname=postgres"
            with psycopg.connect(address) as database:
                yield lambda expressions, frame: run_postgres(database, expressions, frame)
        finally:
            call("pg_ctl", "-w", "-m", "immediate", "stop")


def run_postgres(database, expressions, frame):
    frame = frame.with_row_index("row_number").cast({"row_number": pl.Int64})

    def column(name, dtype):
        if dtype == pl.Datetime:
            return f"{quoted(name)} timestamp{'tz' if dtype.time_zone else ''}"
        kind = "bigint" if dtype.is_integer() else "text"
        return f"{quoted(name)} {_POSTGRES_TYPES.get(dtype.base_type(), kind)}"

    with database.transaction(force_rollback=True), database.cursor() as cursor:
        cursor.execute(
            f"CREATE TABLE t ({', '.join(column(*own) for own in frame.schema.items())})"
        )
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
        return as_scores(cursor.execute(query(expressions)).fetchall())


def onnx_outputs(graph, frame):
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    missing = session.get_modelmeta().custom_metadata_map["missing_text"]

    def feed(name, kind):
        dtype = {"tensor(float)": np.float32, "tensor(double)": np.float64}.get(kind)
        if isinstance(frame, np.ndarray):
            return frame.astype(dtype)
        column = frame[name]
        if column.dtype == pl.Time:
            return np.c_[column.to_physical().to_numpy() / 1e9]
        if column.dtype.is_temporal():
            ticks = column.cast(pl.Datetime("us") if column.dtype == pl.Date else column.dtype)
            whole, rest = np.divmod(ticks.to_physical().to_numpy(), 10**6)
            return np.c_[whole + rest / 1e6]
        if kind == "tensor(string)":
            return np.c_[column.cast(pl.String).fill_null(missing).to_numpy()]
        if kind == "tensor(int64)":
            return np.c_[column.fill_null(-(2**63)).to_numpy()]
        return np.c_[column.cast(pl.Float64).to_numpy().astype(dtype)]

    inputs = {own.name: feed(own.name, own.type) for own in session.get_inputs()}
    return dict(
        zip([own.name for own in session.get_outputs()], session.run(None, inputs), strict=True)
    )


def run_onnx(graph, frame):
    outputs = onnx_outputs(graph, frame)
    scores = list(outputs.values())[-1]
    return as_scores(scores[:, 1:] if len(outputs) == 2 and scores.shape[1] == 2 else scores)
