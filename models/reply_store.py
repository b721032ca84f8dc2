"""Replies kept on disk, so that an interrupted run pays for none twice."""

import json
import sqlite3
import threading
from dataclasses import asdict
from pathlib import Path

from slideseek.models.interface import Reply


class ReplyStore:
    """A scope groups the replies of one piece of work, so that they can be dropped when it is finished."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        try:
            self._database = _connect(path)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:  # damaged; it is only a cache
            path.unlink()
            self._database = _connect(path)

    def get(self, scope: str, key: str) -> Reply | None:
        with self._lock:
            row = self._database.execute("select reply from replies where scope=? and key=?", (scope, key)).fetchone()
        return Reply(**json.loads(row[0])) if row else None

    def put(self, scope: str, key: str, reply: Reply) -> None:
        with self._lock:
            self._database.execute("replace into replies values (?, ?, ?)", (scope, key, json.dumps(asdict(reply))))

    def drop(self, scope: str) -> None:
        with self._lock:
            self._database.execute("delete from replies where scope=?", (scope,))


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False, isolation_level=None, timeout=30)
    database.executescript(
        "pragma journal_mode=wal; pragma synchronous=normal;"
        "create table if not exists replies (scope text, key text, reply text, primary key (scope, key))"
    )
    return database
