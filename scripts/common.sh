# What the scripts in this folder share. Sourced, never run.
# shellcheck shell=bash

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
BUILD_DIR=$(realpath -m "${BUILD_DIR:-$root/build}")
export BUILD_DIR
jobs=${JOBS:-$(nproc)}
venv=${ONNXRUN_VENV:-$BUILD_DIR/venv}
bench_venv=${ONNXRUN_BENCH_VENV:-$BUILD_DIR/bench-venv}

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$@"
    exit 2
}

# logged FILE COMMAND...: shows the command's output only if it fails.
logged() {
    local log=$1
    shift
    mkdir -p "$(dirname "$log")"
    "$@" >"$log" 2>&1 || {
        tail -n 40 "$log" >&2
        die "$1 failed; its output is in $log"
    }
}

# Prints those of the named Debian packages that are missing. Elsewhere than on Debian and its
# relatives, it is left to configure, or to the missing command, to say what is needed.
missing_packages() {
    command -v apt-get >/dev/null || return 0
    local installed package
    installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' "$@" 2>/dev/null) || true
    for package in "$@"; do
        grep -qxF "installed $package" <<<"$installed" || echo "$package"
    done
}

install_packages() {
    local missing as_root=()
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]} > 0)) || return 0

    say "installing ${missing[*]}"
    if (($(id -u) != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    # One unreachable source fails the update, though the others may have all that is needed.
    "${as_root[@]}" apt-get -qq update >&2 || say "apt-get update failed; trying the old lists"
    logged "$BUILD_DIR/apt.log" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -y --no-install-recommends -o DPkg::Lock::Timeout=300 install "${missing[@]}"
}

optional_packages=(libpng-dev libjpeg-dev libzip-dev libtiff-dev libwebp-dev libopenjp2-7-dev
    libpcre2-dev libsndfile1-dev libsamplerate0-dev libarchive-dev nettle-dev libopenmpi-dev)

# A release tarball has configure and the generated C, and a checkout has neither.
is_checkout() {
    [[ ! -f $root/onnx/onnx-ml.pb-c.c ]]
}

install_build_packages() {
    install_packages gcc libc6-dev make autoconf automake libtool pkgconf libprotobuf-c-dev \
        zlib1g-dev libjansson-dev libutf8proc-dev libcunit1-dev "${optional_packages[@]}"
    if is_checkout; then
        install_packages protobuf-c-compiler
        python3 -m pip --version &>/dev/null || install_packages python3 python3-pip ca-certificates
    fi
}

# The builds with sanitizers use Clang, so that it too is held to building without a warning.
install_clang() {
    install_build_packages
    install_packages clang libclang-rt-dev llvm
}

# shellcheck disable=SC2034 # For the scripts that source this.
address_flags='-gline-tables-only -O1 -fsanitize=address,undefined -fno-sanitize-recover=all'

# configure_in FOLDER [ARGUMENT...]: configures, unless the folder already has these arguments.
# With no arguments, a configured folder stays as it is.
configure_in() {
    local folder=$1
    shift
    if [[ ! -f $root/configure || ! -f $root/Makefile.in ]]; then
        logged "$folder/autoreconf.log" autoreconf --install "$root"
    fi
    local record=$folder/configure.arguments
    if [[ -f $folder/Makefile && -f $record ]] && [[ $# == 0 || $(<"$record") == "${*@Q}" ]]; then
        return 0
    fi
    say "configuring $folder"
    rm -f "$record"
    # A relative path keeps the checkout's place out of the objects, and so out of ccache's keys.
    logged "$folder/configure.log" env --chdir="$folder" \
        "$(realpath -m --relative-to="$folder" "$root")/configure" "$@"
    echo "${*@Q}" >"$record"
}

# make_in FOLDER [ARGUMENT...]
make_in() {
    make --no-print-directory -j"$jobs" -C "$@"
}

# make_programs FOLDER TARGET...: one at a time, since `all` runs a make of its own, and since no
# other target makes the generated sources first.
make_programs() {
    local target
    for target in generated "${@:2}"; do
        make_in "$1" --silent "$target"
    done
}

# has_python_headers PYTHON
has_python_headers() {
    "$1" -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null
}

# make_python_package PYTHON: lays the package out in $BUILD_DIR/site-packages, once the library is built.
make_python_package() {
    has_python_headers "$1" || install_packages python3-dev
    make_in "$BUILD_DIR" --silent python-package PYTHON="$1" >&2
}

install_python_venv() {
    python3 -c 'import ensurepip' &>/dev/null || install_packages python3-venv ca-certificates
}

# make_venv FOLDER REQUIREMENTS...: makes it anew, unless it already has what those files pin.
make_venv() {
    local folder=$1 wanted
    shift
    wanted=$(cat "$@")
    if [[ -f $folder/installed.txt && $(<"$folder/installed.txt") == "$wanted" ]]; then
        return 0
    fi
    install_python_venv
    say "installing Python packages into $folder"
    logged "$BUILD_DIR/pip.log" python3 -m venv --clear "$folder"
    logged "$BUILD_DIR/pip.log" "$folder/bin/python" -m pip install "${@/#/--requirement=}"
    echo "$wanted" >"$folder/installed.txt"
}

# Makes $venv hold the pinned Python packages. One that ONNXRUN_VENV names is used as it is.
prepare_venv() {
    if [[ -n ${ONNXRUN_VENV:-} ]]; then
        [[ -x $venv/bin/python ]] || die "ONNXRUN_VENV: $venv is not a virtual environment"
        return 0
    fi
    make_venv "$venv" "$root/requirements.txt" "$root/requirements-test.txt"
}

# The same for $bench_venv, with the exporters and the peers, and for ONNXRUN_BENCH_VENV.
prepare_bench_venv() {
    if [[ -n ${ONNXRUN_BENCH_VENV:-} ]]; then
        [[ -x $bench_venv/bin/python ]] ||
            die "ONNXRUN_BENCH_VENV: $bench_venv is not a virtual environment"
        return 0
    fi
    if [[ ! -x $bench_venv/bin/pip ]]; then
        install_python_venv
        say "installing Python packages into $bench_venv (several GB, most of it PyTorch)"
        logged "$BUILD_DIR/bench-pip.log" python3 -m venv --clear "$bench_venv"
    fi
    logged "$BUILD_DIR/bench-pip.log" "$bench_venv/bin/python" -m pip install \
        -r "$root/bench/requirements.txt"
}

# has_werror FOLDER: whether that build treats warnings as errors.
has_werror() {
    grep -qs '^WERROR_CFLAGS = -Werror' "$1/Makefile"
}
