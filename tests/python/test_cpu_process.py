"""What the CPU back end shares with its process: threads, and a compiler."""

import platform
from pathlib import Path

import pytest

from processes import compiler_with_a_hook, run_python

THREADS = """
import os, re
torch.set_num_threads(1)
with braze.FusionDefinition() as fd:
    fd.add_output(-fd.define_tensor([-1]))
x = torch.ones(1 << 22)
def new_threads(work):
    before = len(os.listdir("/proc/self/task"))
    work()
    return len(os.listdir("/proc/self/task")) - before
print(new_threads(lambda: fd.execute([x])))
torch.set_num_threads(3)
print(new_threads(lambda: fd.execute([x])), new_threads(x.neg))
print(len(set(re.findall(r"/\\S*/lib[gi]?omp[^/\\s]*", open("/proc/self/maps").read()))))
"""


@pytest.mark.parametrize("imports", ["import braze, torch", "import torch, braze"])
def test_kernels_run_on_pytorchs_threads(imports):
    with_one, with_three, for_pytorch, runtimes = map(int, run_python(imports + THREADS).stdout.split())
    assert (with_one, with_three, for_pytorch, runtimes) == (0, 2, 0, 1)


def test_a_missing_compiler_is_reported_once(tmp_path):
    script = """
import braze, numpy
for op in "neg", "sign":
    with braze.FusionDefinition() as fd:
        fd.add_output(getattr(fd.ops, op)(fd.define_tensor([-1])))
    inputs = [numpy.full(1, 3, "float32")]
    print(fd.execute(inputs)[0][0], fd.explain(inputs).segments[-1].scheduler)
"""
    done = run_python(script, BRAZE_CXX=tmp_path / "missing")
    assert done.stdout.splitlines() == ["-3.0 expr_eval", "1.0 expr_eval"]
    assert done.stderr.count("no working C++20 compiler") == 1


# Each build fails unless another starts before it has ended.
WAIT_FOR_ANOTHER = """
case "$*" in *-shared*)
  touch "$h.$$"
  for try in $(seq 600); do
    [ "$(ls "$h".* | wc -l)" -gt 1 ] && exec c++ "$@"
    sleep 0.1
  done
  echo "compiled alone"; exit 1
esac
"""


@pytest.mark.parametrize(
    ("expression", "enable", "corner"),
    [("o.sum(x, 0) + o.max(x)", "", 41), ("o.matmul(x, x)", "autotune,fuse_matmul", 40)],
    ids=["segments", "candidates"],
)
def test_kernels_compile_in_parallel(expression, enable, corner, tmp_path):
    script = f"""
import braze, numpy
with braze.FusionDefinition() as fd:
    o, x = fd.ops, fd.define_tensor([-1, -1])
    fd.add_output({expression})
print(int(fd.execute([numpy.ones((40, 40), "float32")])[0].flat[0]), braze.count_kernels() > 1)
"""
    compiler_with_a_hook(tmp_path, WAIT_FOR_ANOTHER)
    variables = {"BRAZE_CXX": tmp_path / "compiler", "BRAZE_CACHE_DIR": tmp_path, "NVFUSER_ENABLE": enable}
    assert run_python(script, OMP_NUM_THREADS=2, **variables).stdout == f"{corner} True\n"


NEGATING = """
import os, sys, braze, numpy
with braze.FusionDefinition() as fd:
    fd.add_output(-fd.define_tensor([-1]))
def negate():
    try:
        print(fd.execute([numpy.ones(1, "float32")])[0][0], braze.count_kernels())
    except braze.Error as error:
        print(error)
negate()
"""


@pytest.mark.parametrize("temporaries", ["", "~"])
def test_paths_as_a_quoting_shell_leaves_them(temporaries, tmp_path):
    compiler_with_a_hook(tmp_path, "")
    done = run_python(NEGATING, HOME=tmp_path, TMPDIR=temporaries, BRAZE_CXX="~/compiler", BRAZE_CACHE_DIR="~/cache")
    assert done.stdout == "-1.0 1\n"
    assert any((tmp_path / "cache/kernels").iterdir())


def test_a_full_disk_is_no_missing_compiler(tmp_path):
    script = f"""
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (0, -1))
{NEGATING}
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
negate()
"""
    done = run_python(script, BRAZE_CACHE_DIR=tmp_path)
    refusal, result = done.stdout.splitlines()
    assert "set TMPDIR to a folder with room" in refusal
    assert (result, done.stderr) == ("-1.0 1", "")


def test_a_compiler_without_room_is_asked_again(tmp_path):
    hook = compiler_with_a_hook(tmp_path, 'echo "No space left on device"; exit 1')
    done = run_python(NEGATING + "os.remove(sys.argv[1]); negate()", hook, BRAZE_CXX=tmp_path / "compiler")
    refusal, result = done.stdout.splitlines()
    assert "cannot write its files (No space left on device)" in refusal
    assert result == "-1.0 1"


# No chip has both AMD's XOP and AVX-512.
LACKING = "bdver2" if "avx512f" in Path("/proc/cpuinfo").read_text() else "skylake-avx512"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86's architectures")
@pytest.mark.parametrize(
    ("architecture", "message"),
    [(LACKING, f"'{LACKING}', but this CPU lacks"), ("avx9", "'avx9'; expected a value"), ("x86-64", "-1.0 1")],
)
def test_an_architecture_runs_or_is_refused(architecture, message):
    assert message in run_python(NEGATING, BRAZE_CPU_ARCH=architecture).stdout


FORKING = """
import os, signal, sys, threading, time, braze, numpy
with braze.FusionDefinition() as fd:
    x = fd.define_tensor([-1, -1])
    fd.add_output(fd.ops.matmul(x, x) if os.environ["NVFUSER_ENABLE"] else fd.ops.dropout(x, 0.5))
def run():
    return fd.execute([numpy.ones((40, 40), "float32")])[0].max()
def run_in_a_child():
    if (child := os.fork()) == 0:
        signal.alarm(100)
        os._exit(int(run()))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_a_child_forked_during_other_threads_calls_runs():
    script = """
run()
done = threading.Event()
def keep_running():
    while not done.is_set():
        run()
for _ in range(2):
    threading.Thread(target=keep_running).start()
for _ in range(100):
    run_in_a_child()
done.set()
"""
    assert run_python(FORKING + script, NVFUSER_ENABLE="").stdout.split() == ["2"] * 100


@pytest.mark.parametrize(
    ("step", "enable", "largest"),
    [("-dM", "", 2), ("-shared", "", 2), ("-shared", "autotune,fuse_matmul", 40)],
    ids=["probing", "building", "tuning"],
)
def test_a_child_forked_during_a_compile_runs(step, enable, largest, tmp_path):
    script = """
threading.Thread(target=run).start()
while os.path.exists(sys.argv[1]):
    time.sleep(0.01)
run_in_a_child()
open(sys.argv[1] + ".go", "w").close()
"""
    stall = f'case "$*" in *{step}*) rm -f "$h"; until [ -e "$h.go" ]; do sleep 0.05; done; esac'
    hook = compiler_with_a_hook(tmp_path, stall)
    variables = {"BRAZE_CXX": tmp_path / "compiler", "BRAZE_CACHE_DIR": tmp_path, "NVFUSER_ENABLE": enable}
    assert run_python(FORKING + script, hook, **variables).stdout == f"{largest}\n"
