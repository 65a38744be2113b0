import subprocess

import pytest
from seeds import write_seeds


@pytest.fixture(scope="session")
def seeds(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz") / "seeds"
    write_seeds(folder, cases)
    return folder


@pytest.fixture(scope="session")
def replay(build_dir, root):
    """Maps each file to its status and message. A crash, a hang or a leak fails the test."""
    subprocess.run(["make", "-s", "-C", build_dir, "tests/replay"], check=True)

    def run(target, files):
        outcomes = {}
        for start in range(0, len(files), 2000):
            part = files[start : start + 2000]
            command = [build_dir / "tests/replay", target, *part]
            result = subprocess.run(command, cwd=root, capture_output=True, check=False)
            lines = result.stdout.decode(errors="replace").removesuffix("\n").split("\n")
            assert result.returncode == 0, f"{lines[-1]}\n{result.stderr.decode(errors='replace')}"
            for path, line in zip(part, lines, strict=True):
                _, status, message = line.split("\t", 2)
                outcomes[path] = int(status), message
        return outcomes

    return run
