import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from tests.support.commands import cohort_rows, slideseek
from tests.support.slides import tissue_slide

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ["cli", "flows", "tasks", "models", "data_catalog", "configs"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    forbidden = [f"slideseek.{above}" for above in LAYERS[: LAYERS.index(layer)]]
    forbidden += [] if layer in ("cli", "flows") else ["prefect", "mlflow", "ray"]
    found = [
        (p.name, name) for p in (ROOT / layer).rglob("*.py") for name in imports(p) if name.startswith(tuple(forbidden))
    ]
    assert not found


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("slideseek.cli.main", {"numpy", "prefect", "ray", "torch", "pydantic"}),
        ("slideseek.flows.workers, slideseek.models.endpoint", {"torch", "transformers", "prefect", "mlflow"}),
    ],
)
def test_heavy_libraries_load_only_where_used(module, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())


def test_every_package_is_shipped_and_the_pins_hold_no_address():
    packages = {
        ".".join(("slideseek", *p.parent.relative_to(ROOT).parts)) for n in LAYERS for p in (ROOT / n).rglob("*.py")
    }
    assert set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]) == packages
    assert "://" not in (ROOT / "infra/constraints.txt").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_screens_a_slide_from_another_folder(tmp_path, source):
    project, environment, elsewhere = tmp_path / "project", tmp_path / "environment", tmp_path / "elsewhere"
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, project / layer, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", project], check=True)
        package = next((tmp_path / "dist").glob("*.whl"))
    else:
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "."],
        ):
            subprocess.run(["git", *command], cwd=project, check=True)
        package = f"git+file://{project}"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/pip", "install", "--no-deps", package], check=True)
    shutil.rmtree(project)
    # The dependencies come from this environment. A path entry does not run its editable install's hook.
    (next(environment.glob("lib/*/site-packages")) / "dependencies.pth").write_text(
        sysconfig.get_path("purelib") + os.linesep
    )
    elsewhere.mkdir()
    tissue_slide(elsewhere / "a.tiff")
    slideseek("screen", "a.tiff", "--out", "out", program=environment / "bin/slideseek", cwd=elsewhere)
    assert cohort_rows(elsewhere / "out")["a"]["status"] == "surveyed"
