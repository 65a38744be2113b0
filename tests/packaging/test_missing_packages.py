"""What a build by pip does when Debian's packages are missing. The system's tools are stand-ins."""

import os
import subprocess
import sys

import pytest


@pytest.fixture
def build_as(root, tmp_path):
    """Builds where pkg-config finds nothing, and returns the errors and the calls of the tools."""

    def build(user, apt_status=0):
        calls = tmp_path / "calls"
        calls.touch()
        tools = {
            "id": f"echo {user}",
            "dpkg-query": "echo installed libpng-dev",
            "pkg-config": "exit 1",
            "sudo": f"echo sudo >>'{calls}'",
            "apt-get": f"echo \"$@\" >>'{calls}'; case $* in *libzip-dev*) exit {apt_status}; esac",
        }
        for name, script in tools.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        variables = {
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "BUILD_DIR": str(tmp_path / "build"),
            "ONNXRUN_CONFIGURE_FLAGS": "--stop-here",
        }
        result = subprocess.run(
            [root / "scripts/build-for-pip", sys.executable],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 2
        return result.stderr, calls.read_text()

    return build


def test_a_user_is_told_the_one_command_to_run(build_as):
    errors, calls = build_as(1000)
    (message,) = errors.splitlines()
    assert "sudo apt-get install" in message
    assert {"libprotobuf-c-dev", "libzip-dev"} <= set(message.split())
    assert not {"gcc", "libpng-dev"} & set(message.split())
    assert calls == ""


@pytest.mark.parametrize("apt_status", [0, 100])
def test_root_installs_them_and_goes_on_without_the_optional_ones(build_as, apt_status):
    errors, calls = build_as(0, apt_status)
    assert {"libprotobuf-c-dev", "libzip-dev"} <= set(calls.split())
    assert "sudo" not in calls
    assert ("building without some optional" in errors) == (apt_status != 0)
    assert "--stop-here" in errors
