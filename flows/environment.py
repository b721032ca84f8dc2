"""Variables that Prefect, Ray and MLflow read when they are imported."""

import os
import secrets

from slideseek.configs.home import home_folder
from slideseek.configs.privacy import turn_telemetry_off

_DEFAULTS = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # a server still gets the logs
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # the default waits four minutes for a server that has gone
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # it would upload the working folder, slides and all
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_EMBEDDED_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps every port on loopback
    "RAY_AUTH_MODE": "token",
    "RAY_idle_worker_killing_time_threshold_ms": "600000",  # a worker takes a second to start
    # Ray prints warnings past four times this many workers, and waiting explorers outnumber a small machine's cores.
    "RAY_worker_maximum_startup_concurrency": str(max(8, os.cpu_count() or 1)),
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_metrics_collection": "0",
    # Workers reuse the memory of one field for the next, instead of having the system fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


def prepare_environment() -> None:
    turn_telemetry_off()
    defaults = _DEFAULTS | {"PREFECT_HOME": str(home_folder("prefect"))}
    if not os.environ.get("RAY_ADDRESS") and "RAY_RAYLET_PID" not in os.environ:
        defaults |= _EMBEDDED_RAY | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
