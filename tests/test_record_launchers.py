"""The recorder under real launchers: Open MPI, MPICH, and a Slurm of one node on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import time

import pytest
from recording import PYTHON, RECORD, finish, rows, start, until

pytestmark = pytest.mark.slow

MPI = {
    "mpirun.openmpi": [
        "--oversubscribe",
        "--allow-run-as-root",
        "--mca",
        "oob_tcp_if_include",
        "lo",
    ],
    "mpiexec.mpich": ["-iface", "lo"],
}
# Says its job's name, and runs until the file `go` is there.
JOB = "import os, sys, time\nprint(sys.argv[1])\nwhile not os.path.exists('go'): time.sleep(0.05)"


def needs(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{missing[0]} is not installed")


def run_two_jobs_at_once(folder, launcher, env=None):
    # MPICH's launcher fails if its standard input is closed just as its ranks end.
    options = {"command": [*launcher, *RECORD], "env": env, "stdin": subprocess.DEVNULL}
    jobs = [start(folder, "--", PYTHON, "-c", JOB, name, **options) for name in "ab"]
    until(lambda: sum(bool(rows(path)) for path in folder.glob("*/memory_*.csv")) == 6)
    (folder / "go").touch()
    assert [" ".join(finish(job)).count("Open ") for job in jobs] == [1, 1]
    outputs = [
        "".join(path.read_text() for path in recording.glob("stdout_*")).split()
        for recording in folder.glob("profview-run*")
    ]
    assert sorted(outputs) == [["a"] * 3, ["b"] * 3]


@pytest.mark.parametrize("launcher", MPI)
def test_two_mpi_jobs_in_one_folder_never_mix(tmp_path, launcher):
    needs(launcher)
    run_two_jobs_at_once(tmp_path, [launcher, *MPI[launcher], "-n", "3"])


@pytest.mark.parametrize(
    ("launcher", "compiler"),
    [("mpirun.openmpi", "mpicc.openmpi"), ("mpiexec.mpich", "mpicc.mpich")],
)
def test_an_mpi_program_reaches_its_launcher_and_its_failure_is_reported(
    tmp_path, launcher, compiler
):
    needs(launcher, compiler)
    (tmp_path / "job.c").write_text(
        "#include <mpi.h>\n#include <stdio.h>\n#include <unistd.h>\nint main() { int one = 1, sum;"
        "MPI_Init(0, 0); MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);"
        'printf("%d\\n", sum); sleep(1); MPI_Finalize(); return 7; }'
    )
    subprocess.run([compiler, "job.c", "-o", "job"], cwd=tmp_path, check=True)
    local = {"OMPI_MCA_btl": "self,vader", "OMPI_MCA_pml": "ob1", "UCX_TLS": "sm,self"}
    command = [launcher, *MPI[launcher], "-n", "2", *RECORD]
    out, errors = finish(start(tmp_path, "--", "./job", command=command, env=local), 7)
    assert (out.split()[:2], errors.count("Open ")) == (["2", "2"], 1)


@pytest.mark.parametrize(("last", "status"), [("0", 1), ("7", 7)])
def test_a_gate_waits_for_the_last_rank_and_yields_to_a_failure(tmp_path, last, status):
    needs("mpirun.openmpi")
    job = (
        "import os, sys, time\nrank = os.environ['OMPI_COMM_WORLD_RANK']\n"
        "time.sleep(0.5 + int(rank))\nopen(rank, 'w')\nsys.exit(int(rank) * int(sys.argv[1]))"
    )
    command = ["mpirun.openmpi", *MPI["mpirun.openmpi"], "-n", "2", *RECORD]
    words = ["--no-report", "--max-memory", "1KiB", "--", PYTHON, "-c", job, last]
    _, errors = finish(start(tmp_path, *words, command=command, stdin=subprocess.DEVNULL), status)
    assert errors.count("--max-memory: ") == 1
    assert (tmp_path / "1").exists()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """The variables for a cluster that lasts as long as these tests."""
    needs("slurmctld", "slurmd", "srun")
    if os.getuid():
        pytest.skip("slurmd starts jobs only as root")
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0]
    settings = f"""
        ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmUser={getpass.getuser()}
        SlurmctldPort={free_port()} SlurmdPort={free_port()} AuthType=auth/none CredType=cred/none
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny MailProg=/bin/true
        StateSaveLocation={folder} SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/controller.pid SlurmdPidFile={folder}/node.pid
        ProctrackType=proctrack/linuxproc TaskPlugin=task/none SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU SlurmdParameters=config_overrides
        SchedulerParameters=batch_sched_delay=0
    """.split()
    nodes = [
        f"NodeName={host} NodeAddr=127.0.0.1 CPUs=8",
        "PartitionName=all Nodes=ALL Default=YES",
    ]
    (folder / "slurm.conf").write_text("\n".join([*settings, *nodes, ""]))
    variables = {"SLURM_CONF": str(folder / "slurm.conf")}
    daemons = [
        subprocess.Popen([name, "-D"], env=os.environ | variables, stderr=subprocess.DEVNULL)
        for name in ("slurmctld", "slurmd")
    ]
    try:
        until(lambda: "idle" in ask(variables, "sinfo", "--noheader"))
        yield variables
    finally:
        for daemon in daemons:
            daemon.kill()
            daemon.wait()


def ask(variables, *command, **options):
    options |= {"env": os.environ | variables, "capture_output": True, "text": True}
    return subprocess.run(command, timeout=120, check=False, **options).stdout


def test_two_slurm_jobs_in_one_folder_never_mix(tmp_path, slurm):
    run_two_jobs_at_once(tmp_path, ["srun", "-n", "3"], slurm)


@pytest.mark.parametrize("launcher", MPI)
def test_mpirun_inside_a_slurm_job(tmp_path, slurm, launcher):
    needs(launcher)
    flags = [*MPI[launcher], *(["--bind-to", "none"] if "openmpi" in launcher else [])]
    run_two_jobs_at_once(tmp_path, ["salloc", "-n", "3", launcher, *flags, "-n", "3"], slurm)


def test_a_report_appears_inside_srun_pty(tmp_path, slurm):
    ours, theirs = os.openpty()
    script = 'test "$SLURM_PROCID" != 0 || "$@" -- "$0" -c "import time; time.sleep(1)"'
    command = ["srun", "-n", "2", "--pty", "sh", "-c", script, PYTHON, *RECORD]
    job = start(tmp_path, command=command, env=slurm, stdin=theirs, stdout=theirs)
    os.close(theirs)
    seen = b""
    while b"Open " not in seen:
        seen += os.read(ours, 4096)
    finish(job)
    os.close(ours)


def test_scancel_signals_a_job_once_and_a_requeued_job_starts(tmp_path, slurm):
    (tmp_path / "job.py").write_text(
        "import os, signal, time\n"
        "signal.signal(signal.SIGUSR1, lambda *_: print('got', flush=True))\n"
        "print('up', flush=True)\nwhile 'SLURM_RESTART_COUNT' not in os.environ: time.sleep(0.05)"
    )
    line = f"srun -n 2 {' '.join(RECORD)} -o run -- {PYTHON} job.py"
    job = ask(slurm, "sbatch", "--parsable", "-n", "2", "--wrap", line, cwd=tmp_path).strip()

    def said(recording):
        return "".join(path.read_text() for path in tmp_path.glob(f"{recording}/stdout_*")).split()

    until(lambda: said("run") == ["up"] * 2)
    ask(slurm, "scancel", "--signal=USR1", job)
    until(lambda: said("run").count("got") >= 2)
    ask(slurm, "scontrol", "requeue", job)
    until(lambda: "PENDING" in ask(slurm, "squeue", "--format=%T"))
    # Slurm refuses to start a job in the second in which it revoked that job's credential.
    time.sleep(1)
    ask(slurm, "scontrol", "update", f"JobId={job}", "StartTime=now")
    until(lambda: said("run-2") == ["up"] * 2 and not ask(slurm, "squeue", "--noheader"))
    assert said("run") == ["up", "got"] * 2
