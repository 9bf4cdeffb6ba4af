"""The metadata in pyproject.toml: dependencies, their markers and licences."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from conftest import ROOT
from packaging.licenses import canonicalize_license_expression
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REQUIREMENTS = [Requirement(line) for line in PROJECT["dependencies"]]
OPTIONAL_MODULES = {"sounddevice", "torch"}


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    modules = {module for path in ROOT.glob("asr/**/*.py") for module in list_imported_modules(path)}
    modules -= {"asr", *sys.stdlib_module_names, *OPTIONAL_MODULES}
    distributions = packages_distributions()
    imported = {canonicalize_name(distributions.get(module, [module])[0]) for module in modules}
    assert "llvmlite" in imported
    assert imported <= {canonicalize_name(requirement.name) for requirement in REQUIREMENTS}


@pytest.mark.parametrize("python_version", ["3.14", "3.15"])
@pytest.mark.parametrize(
    ("system", "machine", "version", "has_runtime", "av_specifier"),
    [
        ("linux", "x86_64", "#22-Ubuntu SMP PREEMPT_DYNAMIC", True, ">=19"),
        ("linux", "aarch64", "#1 SMP Debian 6.1.0-22", True, ">=19"),
        ("win32", "AMD64", "10.0.22631", True, ">=19"),
        ("darwin", "arm64", "Darwin Kernel Version 22.6.0: Mon Apr 22 20:49:37 PDT 2024", False, ">=15"),
        ("darwin", "arm64", "Darwin Kernel Version 23.4.0: Fri Mar 22 00:12:22 PDT 2024", True, ">=19"),
        ("darwin", "x86_64", "Darwin Kernel Version 24.1.0: Thu Oct 10 21:02:27 PDT 2024", False, ">=19"),
    ],
)
def test_markers_select_packages_that_have_a_wheel(python_version, system, machine, version, has_runtime, av_specifier):
    environment = {
        "python_version": python_version,
        "sys_platform": system,
        "platform_machine": machine,
        "platform_version": version,
    }
    selected = [item for item in REQUIREMENTS if not item.marker or item.marker.evaluate(environment)]
    assert any(item.name == "onnxruntime" for item in selected) == (has_runtime and python_version == "3.14")
    (av_requirement,) = (item for item in selected if item.name == "av")
    assert str(av_requirement.specifier).startswith(av_specifier)


def test_the_licence_expression_covers_the_models_and_each_notice():
    identifiers = set(canonicalize_license_expression(PROJECT["license"]).split(" AND "))
    summary = (ROOT / "models/LICENSE").read_text("utf-8")
    notices = dict(re.findall(r"^(LICENSE\.\S+) +(.*)", summary, re.MULTILINE))
    assert set(notices) == {path.name for path in ROOT.glob("models/LICENSE.*")}
    assert identifiers == {"MIT", "CC-BY-SA-4.0", *re.findall(r"\((\S+)\)", " ".join(notices.values()))}
    packaged = {path for pattern in PROJECT["license-files"] for path in ROOT.glob(pattern)}
    assert packaged >= {ROOT / "LICENSE", *ROOT.glob("models/LICENSE*")}
