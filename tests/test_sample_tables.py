"""Samples from any table with a header, and the tables that must not be taken for samples."""

import pytest
from conftest import codes, message
from logwriter import MIB

import profview


@pytest.fixture
def read(tmp_path):
    def read(text, name="samples.log", **options):
        (tmp_path / name).write_text(text)
        return profview.load(tmp_path / name, **options)

    return read


def peaks(run):
    return sorted(run.memories["peak_bytes"])


def climb(header, row):
    return header + "\n" + "".join(row.format(at, 100 + 2 * at) + "\n" for at in range(40))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Time (s)  RSS (MiB)", "{0} {1}"),
        ("# elapsed_ms,step,rss_mib", "{0}000,7,{1}.0"),
        ("rss;t [s]", "{1},0 MiB;{0}"),
        ("timestamp host VmRSS[MiB]", "2026-03-09 14:02:{0:02} node7 {1}"),
        ("date,time,gpu,vram_used_mib", "2026-03-09,14:02:{0:02},3,{1}"),
        ("time;rss_kib", "{0} s;{1} MiB"),
        ("time[s] rss[MiB]", "{0} {1}\nthe RSS is fine"),
    ],
)
def test_own_columns_with_their_units_need_no_warning(read, header, row):
    run = read(climb(header, row))
    assert peaks(run) == [178 * MIB]
    assert run.growth["bytes_per_second"].item() == pytest.approx(2 * MIB)
    assert "assumed_columns" not in codes(run)


@pytest.mark.parametrize(
    ("header", "assumed"), [("time[s],rss_mb", "power of 1024"), ("time,rss_mib", "as seconds")]
)
def test_an_assumed_unit_is_a_warning(read, header, assumed):
    assert assumed in message(read(climb(header, "{0},{1}")), "assumed_columns")


@pytest.mark.parametrize("header", ["time,rss", "time,memory_mb"])
def test_an_unknown_unit_or_meaning_needs_columns(read, header):
    text = climb(header, "{0},{1}")
    with pytest.raises(profview.ProfviewError, match="--columns"):
        read(text)
    assert peaks(read(text, columns="time[s],rss[MB]")) == [178_000_000]


@pytest.mark.parametrize("size", ["1,200.5", "1.200,5", "1 200,5"])
def test_a_size_may_have_both_groups_and_a_fraction(read, size):
    assert peaks(read(f"time[s];rss[MiB]\n0;{size}\n")) == [1200.5 * MIB]


def test_a_spreadsheets_days_are_not_taken_for_seconds(read):
    text = climb("timestamp,rss_mib", "46100.{0:02},{1}")
    with pytest.raises(profview.ProfviewError, match="spreadsheet's days"):
        read(text)
    rate = read(text, columns="time[days],rss[MiB]").growth["bytes_per_second"].item()
    assert rate == pytest.approx(2 * MIB / 864)


@pytest.mark.parametrize(
    "text",
    ["time[s],rss[MiB]\n0,5\n1,#REF!\n", "# gpv sm mem fb\n0 1 2 3\n# gpu sm mem fb\n0 1 2 3\n"],
)
def test_a_row_that_is_lost_is_named(read, text):
    assert "skipped_line" in codes(read(text))


def test_the_lengths_of_steps_are_no_clock(read):
    run = read("time[s] rss[MiB]\n" + "".join(f"{9 - at % 3} {at + 1}\n" for at in range(40)))
    assert run.growth["bytes_per_second", "bytes_per_sample"].row(0) == (None, pytest.approx(MIB))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("written", "{1} MiB"),
        ("time size(MB) memory(MB)", "{0} {1} {1}"),
        ("Peak RSS (MiB) follows\nin a moment", "{0} {1} {1}"),
        ("pids", "4101 step {1}"),
        ("time[s] gpu vram_used_mib", "{0} 0 {1}"),
    ],
)
def test_what_a_job_prints_is_no_sample(tmp_path, header, row):
    (tmp_path / "stdout.txt").write_text(climb(header, row))
    (tmp_path / "ps.txt").write_text("PID RSS\n7 1024\n")
    assert peaks(profview.load(tmp_path)) == [MIB]


def test_pidstat_gives_no_threads_averages_or_other_reports(read):
    run = read(
        "14:02:05 UID TGID TID minflt/s majflt/s VSZ RSS %MEM Command\n"
        "14:02:07 2001 700 - 0,00 0,00 9,0G 1,5G 0,3% python a.py --key 7\n"
        "14:02:07 2001 - 701 0,00 0,00 9,0G 1,5G 0,3% |__python\n"
        "14:02:05 UID TGID TID %usr %system %guest %wait %CPU CPU Command\n"
        "14:02:07 2001 800 - 1 1 1 1 1 1 other\n"
        "Average: UID TGID TID minflt/s majflt/s VSZ RSS %MEM Command\n"
        "Average: 2001 900 - 0,00 0,00 9,0G 2,5G 0,3% python\n"
    )
    assert run.memories["name", "peak_bytes"].rows() == [("python a.py (pid 700)", 1536 * MIB)]


@pytest.mark.parametrize(
    "text",
    [
        "JobID|MaxRSS|State\n7||OUT_OF_MEMORY\n7.0|1.50G|OUT_OF_MEMORY\n",
        "     User JobID            MaxRSS      State \n"
        "--------- ------------ ---------- ---------- \n"
        "       me 7                       OUT_OF_ME+ \n"
        "          7.0               1.50G OUT_OF_ME+ \n",
    ],
)
def test_slurm_gives_each_steps_peak_and_still_its_failure(read, text):
    run = read(text)
    assert (peaks(run), "out_of_memory" in run.findings["code"]) == ([1536 * MIB], True)


def test_own_columns_of_processes_on_a_gpu_are_not_the_gpus(read):
    run = read("gpu,pid,command,vram_used_mib\n0,7,app,5\n0,8,app,9\n")
    assert run.memories["kind", "peak_bytes"].rows() == [
        ("gpu_process", 5 * MIB),
        ("gpu_process", 9 * MIB),
    ]


def test_rocm_smi_as_csv(read):
    header = "device,GPU use (%),VRAM Total Memory (B),VRAM Total Used Memory (B)\n"
    run = read(f"{header}card0,0,9000,100\ncard1,0,9000,300\n\n{header}card0,0,9000,200\n")
    assert run.memories["name", "peak_bytes", "capacity_bytes"].rows() == [
        ("GPU 0", 200, 9000),
        ("GPU 1", 300, 9000),
    ]


def test_vmstat_leaves_out_the_page_cache_and_names_its_unit(read):
    text = "r b swpd free buff cache si so bi bo in cs us sy id wa st\n" + "".join(
        f"1 0 0 {free} 0 {cache} 0 0 0 0 1 1 1 1 1 0 0\n" for free, cache in [(900, 0), (100, 700)]
    )
    assert "KiB" in message(read(text), "assumed_columns")
    assert peaks(read(text, columns="free[MiB]")) == [100 * MIB]


def test_mprof_has_children_and_no_arguments(read):
    run = read("CMDLINE python a.py --key 7\nMEM 2.5 1773064927.0\nCHLD 81 1.0 1773064927.0\n")
    assert sorted(run.memories["name", "peak_bytes"].rows()) == [
        ("child 81", MIB),
        ("python a.py", 5 * MIB // 2),
    ]
