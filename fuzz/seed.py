"""Writes small starting inputs for the fuzzer: a few records of every kind from each sample."""

import gzip
import sys
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

from logwriter import SAMPLES, Log, plain  # noqa: E402

RECORDS_OF_A_KIND = 8


def thinned(sample: str) -> bytes:
    """The sample's header, and the first few records of each kind."""
    log, data, seen = Log.read(sample), plain(sample), Counter[str]()
    parts = [log.header()]
    for (name, _), start, end in zip(
        log.records, [len(parts[0]), *log.ends], log.ends, strict=False
    ):
        seen[name] += 1
        parts += [data[start:end]] * (seen[name] <= RECORDS_OF_A_KIND and end - start < 300)
    return b"".join(parts)


def main() -> None:
    """Write one input for each text log, and for each finished sample from its first two nodes."""
    corpus = HERE / "corpus" / "load"
    corpus.mkdir(parents=True, exist_ok=True)
    for path in [*SAMPLES.glob("*/*.csv"), *SAMPLES.glob("*/*.txt")]:
        text = path.read_bytes()
        (corpus / f"{path.parent.name}-{path.name}").write_bytes(text[:2500] + text[-1500:])
    for folder in sorted(SAMPLES.glob("leg*")):
        if not (folder / "stderr.txt").exists():
            files = sorted(path for path in folder.iterdir() if path.suffix != ".json")[:2]
            logs = [thinned(f"{folder.name}/{path.name}") for path in files]
            (corpus / folder.name).write_bytes(b"".join(logs))
            (corpus / f"{folder.name}.gz").write_bytes(gzip.compress(logs[0]))


if __name__ == "__main__":
    main()
