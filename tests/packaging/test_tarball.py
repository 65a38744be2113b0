"""The release tarball."""

import os
import subprocess


def test_builds_without_python_or_protoc(build_dir, tmp_path):
    subprocess.run(["make", "-s", "-C", build_dir, "dist"], check=True)
    name = subprocess.check_output(["make", "-s", "-C", build_dir, "print-distdir"], text=True)
    name = name.strip()
    subprocess.run(["tar", "-xf", build_dir / f"{name}.tar.gz", "-C", tmp_path], check=True)

    broken = tmp_path / "broken"
    broken.mkdir()
    for tool in ("python", "python3", "protoc", "protoc-c", "autoconf", "automake"):
        (broken / tool).symlink_to("/bin/false")
    build = tmp_path / "build"
    build.mkdir()

    def run(*command):
        path = {"PATH": f"{broken}:{os.environ['PATH']}"}
        return subprocess.check_output(command, cwd=build, env=os.environ | path, text=True)

    # Unoptimised for speed. This is also the one build that lacks the optional libraries.
    optional = [
        "libpng",
        "libjpeg",
        "libtiff",
        "libwebp",
        "openjpeg",
        "libzip",
        "pcre2",
        "utf8proc",
    ]
    without = [f"--without-{library}" for library in (*optional, "cuda")]
    run(f"../{name}/configure", "CFLAGS=-O0", *without)
    run("make", f"-j{len(os.sched_getaffinity(0))}")
    assert name.removeprefix("onnxrun-") in run("./onnxrun", "--version")
    assert run("./onnxrun", "run", "builtin:fashion-mnist", "--random")
    on_gpu = [build / "onnxrun", "run", "builtin:fashion-mnist", "--random", "--device", "cuda"]
    refusal = subprocess.run(on_gpu, capture_output=True, text=True, check=False)
    assert refusal.returncode == 2
    assert "has no CUDA back end" in refusal.stderr
